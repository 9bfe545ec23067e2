use geass_model::Name;
use geass_resources::GeassNodePool;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::removals::{orphans, teardown};
use crate::consent::Effect;
use crate::kubernetes::{Kubernetes, Removal};
use crate::nodes::departure::{self, Workloads};
use crate::nodes::remove::{mark, warn_of_abandoned};
use crate::{App, Operation, Result};

/// Deletes a pool, its nodes and their machines.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Delete {
    pub name: Name,
    /// Leaves its machines at the cloud, where they go on billing.
    #[serde(default)]
    pub abandon_instance: bool,
    /// Ends each drain after five minutes, whatever a disruption budget says.
    #[serde(default)]
    pub ignore_disruption_budgets: bool,
    #[serde(default)]
    pub wait: bool,
    pub consent: Option<String>,
}

impl Operation for Delete {
    type Response = Removal;

    async fn run(self, app: &App) -> Result<Removal> {
        let (kubernetes, name) = (app.kubernetes().await?, self.name.as_str());
        let pool: GeassNodePool = kubernetes.get(name).await?;
        let cluster = Workloads::read(&kubernetes).await?;
        let members = || cluster.objects.members.iter().filter(|node| node.pool() == Some(name));
        let nodes: Vec<_> =
            members().map(|it| cluster.departure(it)).chain(orphans(&pool)).collect();
        let token = departure::token(&pool, &nodes);
        let effect = Effect::DeletePool {
            name: name.to_owned(),
            cluster: kubernetes.to_string(),
            nodes,
            teardown: teardown(&pool, self.abandon_instance),
            ignore_disruption_budgets: self.ignore_disruption_budgets,
        };
        app.changes.require_consent(self.consent.as_deref(), token, effect)?;

        mark(&kubernetes, &pool, self.abandon_instance, self.ignore_disruption_budgets).await?;
        if self.abandon_instance {
            warn_of_abandoned(app, members());
        }
        let wait = self.wait.then_some(Kubernetes::MACHINE_LIMIT);
        kubernetes.remove(&pool, wait, |it| Some(&it.status.as_ref()?.message)).await
    }
}
