mod dashboard;
mod image;
mod init;
mod manifests;
mod rotate;
mod run;

use geass_app::Result;

pub use self::rotate::describe_rotation;
use crate::context::Context;

/// Install and run the Kubernetes operator
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass operator manifests | kubectl apply --server-side -f -
  geass operator init --server-url https://203.0.113.10:6443 --token-file ./node-token")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Manifests(manifests::Manifests),
    Image(image::Image),
    Init(init::Init),
    RotateSshKey(rotate::RotateSshKey),
    RotateToken(rotate::RotateToken),
    Run(run::Run),
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::Manifests(command) => command.run(context),
            Command::Image(command) => command.run(context).await,
            Command::Init(command) => command.run(context).await,
            Command::RotateSshKey(command) => command.run(context).await,
            Command::RotateToken(command) => command.run(context).await,
            Command::Run(command) => command.run(context).await,
        }
    }
}
