mod create;
mod view;

use std::path::PathBuf;
use std::time::Duration;

use geass_app::clusters::{self, OperatorSource};
use geass_app::store::ConnectionStore;
use geass_app::{Error, Result};
use geass_model::Name;

use super::operator::describe_rotation;
use crate::context::Context;
use crate::input;
use crate::output::joined;

const RESUME: &str = "Run the same command again to go on. Until then, its machines bill.";

/// Create, upgrade and delete K3s clusters with an autoscaling pool
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass clusters create prod --connection work
  geass clusters kubeconfig prod --path
  geass clusters delete prod")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
    /// When to stop waiting
    #[arg(long, global = true, value_name = "TIME", default_value = "45m", value_parser = input::timeout)]
    timeout: Duration,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "The operator")]
struct OperatorFlags {
    /// A geass for the servers' Linux [default: this program]
    #[arg(long, value_name = "PATH")]
    operator_binary: Option<PathBuf>,
    /// Or an image that the servers pull
    #[arg(long, value_name = "REFERENCE", conflicts_with = "operator_binary")]
    operator_image: Option<String>,
}

impl From<&OperatorFlags> for OperatorSource {
    fn from(flags: &OperatorFlags) -> Self {
        let OperatorFlags { operator_binary, operator_image } = flags.clone();
        Self { operator_binary, operator_image }
    }
}

#[derive(clap::Subcommand)]
enum Command {
    Create(Box<create::Create>),
    /// List the clusters that were made from this store
    #[command(after_help = "Examples:
  geass clusters list")]
    List,
    /// Show a cluster's servers, and how to log in to them
    #[command(after_help = "Examples:
  geass clusters show prod")]
    Show {
        name: Name,
    },
    /// Print a cluster's kubeconfig, which is the administrator's
    #[command(after_help = "Examples:
  geass clusters kubeconfig prod
  geass clusters kubeconfig prod --path")]
    Kubeconfig {
        name: Name,
        /// Print only where the file is, for KUBECONFIG
        #[arg(long)]
        path: bool,
        /// Read it from a server again; its certificate lasts a year
        #[arg(long)]
        refresh: bool,
    },
    /// Upgrade K3s one server at a time, bring the operator to this Geass, and roll the pools
    #[command(after_help = "Examples:
  geass clusters upgrade prod --k3s-version v1.35.1+k3s1
  geass clusters upgrade prod")]
    #[command(arg = crate::dry_run::flag())]
    Upgrade {
        name: Name,
        /// At most one minor version ahead [default: only the operator changes]
        #[arg(long = "k3s-version", visible_alias = "kubernetes-version", value_name = "VERSION")]
        k3s_version: Option<String>,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        operator: OperatorFlags,
    },
    /// Replace the SSH keys of the servers and of the nodes
    #[command(after_help = "Examples:
  geass clusters rotate-ssh-key prod")]
    #[command(arg = crate::dry_run::flag())]
    RotateSshKey {
        name: Name,
    },
    /// Delete a cluster with every machine that it bought, even if its API is dead
    #[command(after_help = "Examples:
  geass clusters delete prod")]
    #[command(arg = crate::dry_run::flag())]
    Delete {
        name: Name,
        /// Forget it even if your own server, or a connection that only it has, is out of reach
        #[arg(long)]
        force: bool,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        if context.target.store == Some(ConnectionStore::Kubernetes) {
            return Err(Error::usage(
                "`geass clusters` uses a local connection and its own kubeconfigs; leave out \
                 --kube, --kubeconfig, --context and --namespace",
            ));
        }
        let context = &context.limited(self.timeout, RESUME);
        match self.command {
            Command::Create(command) => command.run(context).await,
            Command::List => context.show(clusters::List {}, |all| view::list(all)).await,
            Command::Show { name } => context.show(clusters::Show { name }, view::describe).await,
            Command::Kubeconfig { name, path, refresh } => {
                let found = context.run(clusters::GetKubeconfig { name, refresh }).await?;
                let place = found.path.display().to_string();
                match path {
                    true => {
                        context.output.show(&serde_json::json!({"path": place}), || place.clone())
                    }
                    false => context.output.show(&found, || found.kubeconfig.trim_end().to_owned()),
                }
            }
            Command::Upgrade { name, k3s_version, yes, operator } => {
                let request = |consent| clusters::Upgrade {
                    name: name.clone(),
                    version: k3s_version.clone(),
                    operator: (&operator).into(),
                    consent,
                };
                context.confirm_and_show(yes, request, view::describe).await
            }
            Command::RotateSshKey { name } => {
                context.show(clusters::RotateSshKey { name }, describe_rotation).await
            }
            Command::Delete { name, force, yes } => {
                let request = |consent| clusters::Delete { name: name.clone(), force, consent };
                let text = |it: &clusters::Deleted| match it.machines.len() {
                    0 => format!("The cluster {} is gone.", it.name),
                    _ => format!("The cluster {} is gone, with {}.", it.name, joined(&it.machines)),
                };
                context.confirm_and_show(yes, request, text).await
            }
        }
    }
}
