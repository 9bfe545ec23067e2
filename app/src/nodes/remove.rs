use geass_resources::{GeassNode, Role, marks};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::managed;
use crate::consent::{Effect, Teardown};
use crate::error::require_consent;
use crate::kubernetes::{Kubernetes, Removal};
use crate::{App, Error, Operation, Result};

/// Takes a node out of the cluster, and deletes its machine if Geass made it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Remove {
    pub name: String,
    /// Leaves its machine at the cloud, where it goes on billing.
    #[serde(default)]
    pub abandon_instance: bool,
    #[serde(default)]
    pub wait: bool,
    pub consent: Option<String>,
}

impl Operation for Remove {
    type Response = Removal;

    async fn run(self, app: &App) -> Result<Removal> {
        let (kubernetes, name) = (app.kubernetes().await?, self.name.as_str());
        let node = managed(&kubernetes, name).await?;
        let teardown = match (node.spec.role, &node.spec.cloud, self.abandon_instance) {
            (_, None, true) => {
                return Err(Error::usage(format!("{name} has no machine at a cloud to abandon")));
            }
            (Role::ControlPlane, ..) => Teardown::Untouched,
            (_, None, _) => Teardown::Uninstalled,
            (_, Some(_), true) => Teardown::Abandoned,
            (_, Some(_), false) => Teardown::Deleted,
        };
        let effect =
            Effect::RemoveNode { name: name.to_owned(), cluster: kubernetes.to_string(), teardown };
        require_consent(self.consent.as_deref(), node.uid().unwrap_or_default(), effect)?;

        if self.abandon_instance {
            let node: GeassNode = kubernetes.annotate(name, marks::ABANDON, "true").await?;
            if let Some(machine) = node.machine() {
                let id = machine.instance_id.as_deref().unwrap_or(name);
                app.warn(format!("the machine {id} is left; delete it at the cloud"));
            }
        }
        if let Some(pool) = node.pool() {
            app.note(format!("The pool {pool} makes another node if it needs one."));
        }
        let wait = self.wait.then_some(Kubernetes::MACHINE_LIMIT);
        kubernetes.remove(&node, wait, |it| Some(&it.status.as_ref()?.message)).await
    }
}
