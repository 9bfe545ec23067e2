use geass_app::{Error, Result};
use geass_resources::{GeassNode, NodeSpec, Placement, marks};
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;

use super::view;
use crate::commands::placement::PlacementFlags;
use crate::context::Context;
use crate::output;

/// Change a node's region, zone and tags
///
/// Give only what changes. Pods that run there are not moved.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass nodes tag worker-1 --placement-region eu --tag ssd
  geass nodes tag worker-1 --compliance-tag hipaa --remove-tag ssd")]
pub struct Tag {
    /// Any node, of the control plane too
    name: String,
    #[command(flatten)]
    placement: PlacementFlags,
}

impl Tag {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self.placement.is_empty() {
            return Err(Error::usage(
                "nothing to change; `geass nodes tag --help` lists the flags",
            ));
        }
        let name = self.name.as_str();
        let kubernetes = context.kubernetes().await?;
        if let Some(found) = kubernetes.find::<GeassNode>(name).await? {
            if let Some(pool) = found.pool() {
                output::warn(format!(
                    "this changes {name} alone; `geass pools update {pool}` sets what new nodes get"
                ));
            }
            // Once a placement is set, the operator removes every tag that is not in it.
            let by_hand = kubernetes.find::<Node>(name).await?.as_ref().map(placement_on);
            let edit = |node: &mut GeassNode| {
                node.spec.placement = node.spec.placement.take().or_else(|| by_hand.clone());
                self.placement.apply(&mut node.spec.placement)
            };
            kubernetes.change(name, edit).await?;
        } else {
            kubernetes.change(name, |node: &mut Node| self.mark(node)).await?;
        }
        output::note("Pods that run there stay; the change holds for those placed from now on.");
        view::show(context, &kubernetes, name).await
    }

    /// For a node without a `GeassNode`. Labels and taints that no flag concerns stay as they are.
    fn mark(&self, node: &mut Node) -> Result<()> {
        let mut described = GeassNode::new("", NodeSpec::worker(""));
        described.spec.placement = Some(placement_on(node));
        let old = described.marking();
        self.placement.apply(&mut described.spec.placement)?;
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

/// The placement that a Kubernetes node's labels and taints amount to.
pub fn placement_on(node: &Node) -> Placement {
    let labels = node.labels();
    let taints = || node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let tag = |key: &String| {
        let name = key.strip_prefix(marks::TAG_PREFIX)?.to_owned();
        let taint = taints().find(|taint| taint.key == *key && taint.effect == "NoSchedule");
        let compliance = taint.is_some_and(|taint| taint.value.as_deref() == Some("compliance"));
        Some(geass_resources::Tag { name, reserved: taint.is_some(), compliance })
    };
    Placement {
        region: labels.get(marks::REGION).cloned(),
        zone: labels.get(marks::ZONE).cloned(),
        tags: labels.keys().filter_map(tag).collect(),
    }
}
