use geass_resources::GeassNodePool;
use kube::ResourceExt;

use crate::context::Context;
use crate::error::Result;
use crate::output::table;

/// Make and change groups of nodes that Geass adds and removes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass pools list")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the pools
    #[command(after_help = "Examples:
  geass pools list")]
    List,
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::List => list(context).await,
        }
    }
}

async fn list(context: &Context) -> Result<()> {
    let pools: Vec<GeassNodePool> = context.kubernetes().await?.list().await?;
    context.output.show(&pools, || table(["NAME"], pools.iter().map(|it| [it.name_any()])))
}
