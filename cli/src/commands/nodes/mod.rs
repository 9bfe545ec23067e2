mod add;
mod remove;
mod tag;
pub mod view;

use geass_app::kubernetes::Kubernetes;
use geass_app::{Error, Result};
use geass_resources::{GeassNode, NodePhase, marks};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::context::Context;
use crate::waiting::{Wait, Waiting};

/// Add, inspect and remove single nodes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass nodes list
  geass nodes add worker-1 --address 203.0.113.20 --ssh-user ubuntu --ssh-key-file ./geass-worker")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the nodes, those that Geass did not add too
    #[command(after_help = "Examples:
  geass nodes list
  geass nodes list --pool burst")]
    List {
        /// Only this pool's
        #[arg(long, value_name = "NAME")]
        pool: Option<geass_model::Name>,
    },
    /// Show one node, with the logs of a machine that failed
    #[command(after_help = "Examples:
  geass nodes show worker-1")]
    Show {
        /// The node
        name: String,
    },
    Add(Box<add::Add>),
    Tag(tag::Tag),
    /// Try a failed node again
    #[command(after_help = "Examples:
  geass nodes retry worker-1 --wait")]
    Retry {
        /// The node
        name: String,
        /// Wait until it is ready, or fails again
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        waiting: Waiting,
    },
    Remove(remove::Remove),
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::List { pool } => view::list(context, pool.as_ref()).await,
            Command::Show { name } => {
                view::show(context, &context.kubernetes().await?, &name).await
            }
            Command::Add(command) => command.run(context).await,
            Command::Tag(command) => command.run(context).await,
            Command::Retry { name, wait, waiting } => retry(context, &name, wait, waiting).await,
            Command::Remove(command) => command.run(context).await,
        }
    }
}

/// The `GeassNode`. A Kubernetes node without one is not Geass's to change.
async fn managed(kubernetes: &Kubernetes, name: &str) -> Result<GeassNode> {
    match kubernetes.find(name).await? {
        Some(node) => Ok(node),
        None if kubernetes.find::<Node>(name).await?.is_some() => Err(Error::invalid(format!(
            "Geass did not add the node {name}, so it has no GeassNode; use kubectl for it"
        ))),
        None => kubernetes.get(name).await,
    }
}

async fn retry(context: &Context, name: &str, wait: bool, waiting: Waiting) -> Result<()> {
    let kubernetes = context.kubernetes().await?;
    let node = managed(&kubernetes, name).await?;
    if node.phase() != NodePhase::Failed || node.is_deleted() {
        return Err(Error::conflict(format!(
            "the node {name} is {:?}, and only a Failed one can be tried again",
            view::phase(&node)
        )));
    }
    let node = kubernetes.ask_operator(name, marks::RETRY, waiting).await?;
    if wait {
        wait_until_ready(&kubernetes, &node, waiting).await?;
    }
    view::show(context, &kubernetes, name).await
}

async fn wait_until_ready(
    kubernetes: &Kubernetes,
    node: &GeassNode,
    waiting: Waiting,
) -> Result<()> {
    let name = node.name_any();
    let message = |node: &GeassNode| node.status.clone().unwrap_or_default().message;
    let reason = |now: &GeassNode| match (now.phase(), message(now)) {
        (NodePhase::Ready | NodePhase::Failed, _) => None,
        (phase, text) if text.is_empty() => Some(format!("{name} is {phase:?}")),
        (phase, text) => Some(format!("{name} is {phase:?}: {text}")),
    };
    let node = kubernetes.wait_until(node, waiting.for_machines(), reason).await?;
    if node.phase() == NodePhase::Ready {
        return Ok(());
    }
    let failure = format!("the node {name} failed: {}", message(&node));
    Err(Error::new(geass_model::ErrorKind::Unavailable, failure).advise(format!(
        "`geass nodes show {name}` tells more, and `geass nodes retry {name}` tries again."
    )))
}
