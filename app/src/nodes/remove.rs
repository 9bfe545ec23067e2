use geass_resources::{GeassNode, Requester, Role, marks};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::departure::{self, Workloads};
use super::managed;
use crate::consent::{Effect, Teardown};
use crate::kubernetes::{Kubernetes, Object, Removal};
use crate::{App, Error, Operation, Result};

/// Takes a node out of the cluster, and deletes its machine if Geass made it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Remove {
    pub name: String,
    /// Leaves its machine at the cloud, where it goes on billing.
    #[serde(default)]
    pub abandon_instance: bool,
    /// Ends the drain after five minutes, whatever a disruption budget says.
    #[serde(default)]
    pub ignore_disruption_budgets: bool,
    #[serde(default)]
    pub wait: bool,
    pub consent: Option<String>,
}

impl Operation for Remove {
    type Response = Removal;

    async fn run(self, app: &App) -> Result<Removal> {
        let (kubernetes, name) = (app.kubernetes().await?, self.name.as_str());
        let node = managed(&kubernetes, name).await?;
        if self.abandon_instance && node.spec.cloud.is_none() {
            return Err(Error::usage(format!("{name} has no machine at a cloud to abandon")));
        }
        let departure = Workloads::read(&kubernetes).await?.departure(&node);
        let token = departure::token(&node, std::slice::from_ref(&departure));
        let effect = Effect::RemoveNode {
            node: departure,
            cluster: kubernetes.to_string(),
            teardown: match (node.spec.role, &node.spec.cloud) {
                (Role::ControlPlane, _) => Teardown::Untouched,
                (_, None) => Teardown::Uninstalled,
                _ if self.abandon_instance => Teardown::Abandoned,
                _ => Teardown::Deleted,
            },
            ignore_disruption_budgets: self.ignore_disruption_budgets,
        };
        app.changes.require_consent(self.consent.as_deref(), token, effect)?;

        let node =
            mark(&kubernetes, &node, self.abandon_instance, self.ignore_disruption_budgets).await?;
        if self.abandon_instance {
            warn_of_abandoned(app, [&node]);
        }
        if let Some(pool) = node.pool() {
            app.note(format!("The pool {pool} makes another node if it needs one."));
        }
        let wait = self.wait.then_some(Kubernetes::MACHINE_LIMIT);
        kubernetes.remove(&node, wait, |it| Some(&it.status.as_ref()?.message)).await
    }
}

/// Tells the operator that a person asked for the removal of this very node or pool, and on which terms.
pub(crate) async fn mark<K: Object>(
    kubernetes: &Kubernetes,
    object: &K,
    abandon: bool,
    ignore_budgets: bool,
) -> Result<K> {
    let name = object.name_any();
    let annotations = [
        (marks::REMOVED_BY, Some(Requester::User.as_str())),
        (marks::ABANDON, abandon.then_some("true")),
        (marks::IGNORE_BUDGETS, ignore_budgets.then_some("true")),
    ];
    let annotate = |now: &mut K| {
        if now.uid() != object.uid() {
            return Err(Error::conflict(format!("{name} was replaced meanwhile; try again")));
        }
        let given =
            annotations.iter().filter_map(|(key, value)| Some(((*key).into(), (*value)?.into())));
        now.annotations_mut().extend(given);
        Ok(())
    };
    kubernetes.change(&name, annotate).await
}

pub(crate) fn warn_of_abandoned<'a>(app: &App, nodes: impl IntoIterator<Item = &'a GeassNode>) {
    for node in nodes.into_iter().filter(|_| !app.changes.is_dry_run()) {
        if let Some(machine) = node.machine() {
            let id = machine.instance_id.clone().unwrap_or_else(|| node.name_any());
            app.warn(format!("the machine {id} is left; delete it at the cloud"));
        }
    }
}
