use std::time::Duration;

use geass_app::machines::Patience;
use geass_app::store::ConnectionStore;
use geass_app::{Error, Result};
use geass_model::Name;
use serde_json::json;

use super::Store;
use crate::context::Context;
use crate::output;
use crate::progress::Progress;

const LIMIT: Duration = Duration::from_secs(600);
const MACHINES_NAMED: usize = 20;

/// Remove a connection and its credentials, once it has no machines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections remove work
  geass connections remove closed-account --force")]
pub struct Remove {
    /// The connection
    name: Name,
    /// Remove a local one without asking the cloud; its machines go on billing
    #[arg(long)]
    force: bool,
}

impl Remove {
    pub async fn run(self, context: &Context, store: &Store) -> Result<()> {
        let name = &self.name;
        let store = match store {
            Store::Local(_) => {
                self.remove_local(context).await?;
                ConnectionStore::Local
            }
            Store::Cluster(_) if self.force => {
                return Err(Error::usage(
                    "--force is for a local connection. In Kubernetes, first let its pools and \
                     nodes go, with --abandon-instance.",
                ));
            }
            Store::Cluster(cluster) => {
                cluster.remove(name).await?;
                ConnectionStore::Kubernetes
            }
        };
        let data = json!({"name": name, "store": store, "removed": true});
        context.output.show(&data, || format!("Removed the connection {name}."))
    }

    async fn remove_local(&self, context: &Context) -> Result<()> {
        let (name, home) = (&self.name, context.home()?);
        let store = home.connections();
        let journal = home.journal(&store.get(name)?.provider, name);
        let alone = store.hold_alone(name)?;
        let ever_created = !journal.clusters().is_ok_and(|clusters| clusters.is_empty());
        if self.force {
            store.remove(name)?;
            if ever_created {
                output::warn(format!(
                    "any machines of {name} go on billing. Its journal is kept: add {name} again \
                     to reach them."
                ));
            }
        } else if alone.is_none() {
            let message = format!("a machine is being created with {name}, so it is not removed");
            return Err(Error::conflict(message));
        } else {
            if ever_created {
                self.check_unused(context).await?;
            }
            store.remove(name)?;
            journal.erase()?;
        }
        Ok(())
    }

    async fn check_unused(&self, context: &Context) -> Result<()> {
        let name = &self.name;
        let progress = Progress::default();
        let find =
            async { context.machines(name)?.remaining(Patience::new(LIMIT, &progress)).await };
        let remaining =
            progress.run(LIMIT, "Nothing was removed.", find).await.map_err(|error| {
                error.advise(format!(
                    "Geass cannot tell whether {name} still has machines. Add --force to remove it \
                 all the same."
                ))
            })?;
        if remaining.is_empty() {
            return Ok(());
        }
        let lines = remaining.iter().take(MACHINES_NAMED).map(|(cluster, machine)| {
            format!("  {} ({}) in the cluster {cluster}", machine.name, machine.id)
        });
        let error = Error::conflict(format!("{name} still has machines ({}):", remaining.len()));
        Err(lines.fold(error, Error::advise).advise(
            "Delete them with `geass machines delete`, or add --force and leave them billing.",
        ))
    }
}
