mod build;
mod inspect;
mod install;
mod installed;
mod new;
mod push;
mod source;
mod trust;

use geass_app::Result;

use crate::context::Context;

/// Write, publish, install and inspect drivers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers new acme
  geass drivers inspect hetzner
  geass drivers install ./acme.wasm
  geass drivers list")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    New(new::New),
    Build(build::Build),
    Inspect(inspect::Inspect),
    Install(install::Install),
    List(installed::List),
    Remove(installed::Remove),
    Push(push::Push),
    Trust(trust::Trust),
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::New(command) => command.run(context),
            Command::Build(command) => command.run(context),
            Command::Inspect(command) => command.run(context),
            Command::Install(command) => command.run(context).await,
            Command::List(command) => command.run(context),
            Command::Remove(command) => command.run(context),
            Command::Push(command) => command.run(context).await,
            Command::Trust(command) => command.run(context),
        }
    }
}
