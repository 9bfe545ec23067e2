use geass_app::Result;
use geass_model::Name;

use super::{Store, local};
use crate::context::Context;
use crate::{input, output};

/// Allow what a new version of the connection's driver asks for
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections approve work")]
pub struct Approve {
    /// The connection
    name: Name,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Approve {
    pub async fn run(self, context: &Context, store: &Store) -> Result<()> {
        // What is stored is what was shown, even if another version arrives meanwhile.
        let name = &self.name;
        match store {
            Store::Local(local) => {
                let mut saved = local.get(name)?;
                let driver = context.driver_of(&saved)?;
                if self.consents(&saved.provider, &driver.awaiting_approval()).await? {
                    let asked = driver.file.manifest().permissions();
                    (saved, _) = local.change(name, |saved| Ok(saved.approved.replace(asked)))?;
                }
                local::show(context, name, &saved)
            }
            Store::Cluster(cluster) => {
                let connection = cluster.kubernetes.connection(context, name.as_str()).await?;
                let driver = connection.status.and_then(|it| it.driver).unwrap_or_default();
                if self.consents(&driver.id, &driver.awaiting_approval).await? {
                    return cluster.approve(context, name, &driver.digest).await;
                }
                cluster.show(context, name).await
            }
        }
    }

    /// `false` when there is nothing to approve.
    async fn consents(&self, driver: &str, more: &[String]) -> Result<bool> {
        if more.is_empty() {
            output::note("Its driver asks for nothing new.");
            return Ok(false);
        }
        output::note(format!("The {driver} driver now also asks to:"));
        for permission in more {
            output::note(output::printable(&format!("  + {permission}")));
        }
        input::require_consent(self.yes, "Allow that?").await.map(|()| true)
    }
}
