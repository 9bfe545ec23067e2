use geass_app::Result;
use geass_model::Name;
use geass_resources::{GeassNode, GeassNodePool, marks};
use serde_json::json;

use crate::context::Context;
use crate::waiting::{Wait, Waiting};
use crate::{input, output};

/// Delete a pool, its nodes and their machines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass pools delete burst
  geass pools delete burst --yes --wait")]
pub struct Delete {
    /// The pool
    name: Name,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Wait until it is gone, and nothing of it bills
    #[arg(long)]
    wait: bool,
    /// Leave its machines at the cloud, where they go on billing: for a connection that is lost
    #[arg(long)]
    abandon_instance: bool,
    #[command(flatten)]
    waiting: Waiting,
}

impl Delete {
    pub async fn run(self, context: &Context) -> Result<()> {
        let name = self.name.as_str();
        let kubernetes = context.kubernetes().await?;
        let pool: GeassNodePool = kubernetes.get(name).await?;
        let mut nodes: Vec<GeassNode> = kubernetes.list().await?;
        nodes.retain(|node| node.pool() == Some(name));
        let fate = match (&pool.spec.inventory, self.abandon_instance) {
            (Some(_), _) => "K3s is taken off the servers, without a drain",
            (None, true) => "Their machines are left, and go on billing",
            (None, false) => "They are drained, and their machines are deleted",
        };
        let count = nodes.len();
        let question =
            format!("Delete the pool {name} of {kubernetes}, with its nodes ({count})? {fate}.");
        input::require_consent(self.yes, &question).await?;

        if self.abandon_instance {
            kubernetes.annotate::<GeassNodePool>(name, marks::ABANDON, "true").await?;
            let ids = nodes.iter().filter_map(|node| node.machine()?.instance_id.as_ref());
            ids.for_each(|id| {
                output::warn(format!("the machine {id} is left; delete it at the cloud"))
            });
        }
        kubernetes.delete(&pool).await?;
        let wait = self.wait.then(|| self.waiting.for_machines());
        let gone = kubernetes.is_gone(&pool, wait, |it| Some(&it.status.as_ref()?.message)).await?;
        let data = json!({"name": name, "state": if gone { "gone" } else { "deleting" }});
        context.output.show(&data, || match gone {
            true => format!("The pool {name} is gone."),
            false => {
                format!("The pool {name} is being deleted; `geass nodes list` shows what is left.")
            }
        })
    }
}
