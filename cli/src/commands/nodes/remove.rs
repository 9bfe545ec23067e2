use geass_app::{Error, Result};
use geass_resources::{GeassNode, Role, marks};
use serde_json::json;

use super::managed;
use crate::context::Context;
use crate::waiting::{Wait, Waiting};
use crate::{input, output};

/// Take a node out of the cluster, and delete its machine if Geass made it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass nodes remove worker-1
  geass nodes remove burst-x7k2p --yes --wait")]
pub struct Remove {
    /// The node
    name: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Wait until it is gone, and nothing of it bills
    #[arg(long)]
    wait: bool,
    /// Leave its machine at the cloud, where it goes on billing: for a connection that is lost
    #[arg(long)]
    abandon_instance: bool,
    #[command(flatten)]
    waiting: Waiting,
}

impl Remove {
    pub async fn run(self, context: &Context) -> Result<()> {
        let name = self.name.as_str();
        let kubernetes = context.kubernetes().await?;
        let node = managed(&kubernetes, name).await?;
        let fate = match (node.spec.role, &node.spec.cloud, self.abandon_instance) {
            (_, None, true) => {
                return Err(Error::usage(format!("{name} has no machine at a cloud to abandon")));
            }
            (Role::ControlPlane, ..) => "Only its GeassNode goes",
            (_, None, _) => "K3s is taken off the server, without a drain",
            (_, Some(_), true) => "Its machine is left, and goes on billing",
            (_, Some(_), false) => "It is drained, and its machine is deleted",
        };
        let question = format!("Remove the node {name} from {kubernetes}? {fate}.");
        input::require_consent(self.yes, &question).await?;

        if self.abandon_instance {
            let node: GeassNode = kubernetes.annotate(name, marks::ABANDON, "true").await?;
            if let Some(machine) = node.machine() {
                let id = machine.instance_id.as_deref().unwrap_or(name);
                output::warn(format!("the machine {id} is left; delete it at the cloud"));
            }
        }
        kubernetes.delete(&node).await?;
        if let Some(pool) = node.pool() {
            output::note(format!("The pool {pool} makes another node if it needs one."));
        }
        let wait = self.wait.then(|| self.waiting.for_machines());
        let gone = kubernetes.is_gone(&node, wait, |it| Some(&it.status.as_ref()?.message)).await?;
        let data = json!({"name": name, "state": if gone { "gone" } else { "deleting" }});
        context.output.show(&data, || match gone {
            true => format!("The node {name} is gone."),
            false => {
                format!("The node {name} is being removed; `geass nodes show {name}` follows it.")
            }
        })
    }
}
