use geass_model::Name;
use geass_resources::{GeassNode, GeassNodePool, marks};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::consent::{Effect, Teardown};
use crate::error::require_consent;
use crate::kubernetes::{Kubernetes, Removal};
use crate::{App, Operation, Result};

/// Deletes a pool, its nodes and their machines.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Delete {
    pub name: Name,
    /// Leaves its machines at the cloud, where they go on billing.
    #[serde(default)]
    pub abandon_instance: bool,
    #[serde(default)]
    pub wait: bool,
    pub consent: Option<String>,
}

impl Operation for Delete {
    type Response = Removal;

    async fn run(self, app: &App) -> Result<Removal> {
        let (kubernetes, name) = (app.kubernetes().await?, self.name.as_str());
        let pool: GeassNodePool = kubernetes.get(name).await?;
        let mut nodes: Vec<GeassNode> = kubernetes.list().await?;
        nodes.retain(|node| node.pool() == Some(name));
        let effect = Effect::DeletePool {
            name: name.to_owned(),
            cluster: kubernetes.to_string(),
            nodes: nodes.iter().map(ResourceExt::name_any).collect(),
            teardown: match (&pool.spec.inventory, self.abandon_instance) {
                (Some(_), _) => Teardown::Uninstalled,
                (None, true) => Teardown::Abandoned,
                (None, false) => Teardown::Deleted,
            },
        };
        require_consent(self.consent.as_deref(), pool.uid().unwrap_or_default(), effect)?;

        if self.abandon_instance {
            kubernetes.annotate::<GeassNodePool>(name, marks::ABANDON, "true").await?;
            for id in nodes.iter().filter_map(|node| node.machine()?.instance_id.as_ref()) {
                app.warn(format!("the machine {id} is left; delete it at the cloud"));
            }
        }
        let wait = self.wait.then_some(Kubernetes::MACHINE_LIMIT);
        kubernetes.remove(&pool, wait, |it| Some(&it.status.as_ref()?.message)).await
    }
}
