use geass_resources::GeassNode;
use kube::ResourceExt;

use crate::context::Context;
use crate::error::Result;
use crate::output::table;

/// Add, inspect and remove single nodes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass nodes list")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the nodes
    #[command(after_help = "Examples:
  geass nodes list")]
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
    let nodes: Vec<GeassNode> = context.kubernetes().await?.list().await?;
    context.output.show(&nodes, || table(["NAME"], nodes.iter().map(|it| [it.name_any()])))
}
