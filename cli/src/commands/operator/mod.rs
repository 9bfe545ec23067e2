mod init;

use crate::context::Context;
use crate::error::Result;

/// Install and run the Kubernetes operator
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass operator init --server-url https://203.0.113.10:6443 --token-file ./node-token")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Init(init::Init),
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::Init(command) => command.run(context).await,
        }
    }
}
