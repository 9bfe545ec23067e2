use geass_resources::{GeassNode, NodeSpec, Placement};
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::view::{self, NodeView};
use crate::placement::{PlacementEdit, placement_on};
use crate::{App, Code, Error, Operation, Result};

/// Changes the region, zone and tags of any node, of the control plane too.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tag {
    pub name: String,
    pub placement: PlacementEdit,
    /// That of the node as it was read. If its placement has changed since, this is refused.
    pub version: Option<String>,
}

impl Operation for Tag {
    type Response = NodeView;

    async fn run(self, app: &App) -> Result<NodeView> {
        if self.placement == PlacementEdit::default() {
            return Err(Error::nothing_to_change());
        }
        let (kubernetes, name) = (app.kubernetes().await?, self.name.as_str());
        if let Some(found) = kubernetes.find::<GeassNode>(name).await? {
            if let Some(pool) = found.pool() {
                app.warn_of(
                    Code::PoolMemberChanged(pool.to_owned()),
                    format!("this changes {name} alone"),
                );
            }
            // Once a placement is set, the operator removes every tag that is not in it.
            let by_hand =
                kubernetes.find::<Node>(name).await?.map(|it| placement_on(&(&it).into()));
            let edit = |node: &mut GeassNode| {
                node.spec.placement = node.spec.placement.take().or_else(|| by_hand.clone());
                self.apply(&mut node.spec.placement)
            };
            kubernetes.change(name, edit).await?;
        } else {
            kubernetes.change(name, |node: &mut Node| self.mark(node)).await?;
        }
        app.changes.end_dry_run()?;
        app.note("Pods that run there stay; the change holds for those placed from now on.");
        view::one(&kubernetes, name).await
    }
}

impl Tag {
    fn apply(&self, placement: &mut Option<Placement>) -> Result<()> {
        let now = view::version(&placement.clone().unwrap_or_default());
        crate::version::check("node", self.version.as_deref(), &now)?;
        self.placement.apply(placement)
    }

    /// For a node without a `GeassNode`. Labels and taints that the edit does not concern stay as they are.
    fn mark(&self, node: &mut Node) -> Result<()> {
        let mut described = GeassNode::new("", NodeSpec::worker(""));
        described.spec.placement = Some(placement_on(&(&*node).into()));
        let old = described.marking();
        self.apply(&mut described.spec.placement)?;
        let new = described.marking();

        let labels = node.labels_mut();
        labels.retain(|key, _| new.labels.contains_key(key) || !old.labels.contains_key(key));
        labels.extend(new.labels.into_iter().filter(|(key, it)| old.labels.get(key) != Some(it)));
        let gone = old.taints.iter().filter(|taint| !new.taints.contains(taint));
        let added = new.taints.iter().filter(|taint| !old.taints.contains(taint));
        let taints = node.spec.get_or_insert_default().taints.get_or_insert_default();
        for changed in gone.chain(added.clone()) {
            taints.retain(|taint| (&taint.key, &taint.effect) != (&changed.key, &changed.effect));
        }
        taints.extend(added.cloned().map(|taint| Taint {
            key: taint.key,
            value: Some(taint.value),
            effect: taint.effect,
            ..Default::default()
        }));
        Ok(())
    }
}
