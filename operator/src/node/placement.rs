//! Keeps Geass's labels and taints on the Kubernetes node, and leaves all others alone.

use std::collections::BTreeMap;

use geass_resources::{GeassNode, Marking, Taint, marks};
use serde_json::{Value, json};

use super::context::{Context, Result};
use crate::store::{Kind, Request, found};

/// Whether a label or taint with this key is to be taken off when the node does not declare it.
fn is_ours(member: &GeassNode, key: &str) -> bool {
    match key {
        marks::STORAGE | marks::EPHEMERAL => member.spec.role == geass_resources::Role::Worker,
        marks::AUTOSCALED => member.pool().is_some(),
        _ => member.spec.placement.is_some() && key.starts_with(marks::TAG_PREFIX),
    }
}

/// Each label to set, or with `None` to take off.
fn label_changes<'a>(
    member: &GeassNode,
    wanted: &'a Marking,
    labels: &'a BTreeMap<String, String>,
) -> BTreeMap<&'a str, Option<&'a str>> {
    let surplus =
        labels.keys().filter(|key| is_ours(member, key) && !wanted.labels.contains_key(*key));
    let missing = wanted.labels.iter().filter(|(key, value)| labels.get(*key) != Some(value));
    let set = missing.map(|(key, value)| (key.as_str(), Some(value.as_str())));
    surplus.map(|key| (key.as_str(), None)).chain(set).collect()
}

pub(super) async fn apply(cx: &Context<'_>) -> Result {
    let Some(cached) = cx.kubernetes_node() else { return Ok(()) };
    let (member, wanted) = (&cx.node, cx.node.marking());
    let labels = label_changes(member, &wanted, &cached.labels);
    let stays = |taint: &Taint| !is_ours(member, &taint.key) || wanted.taints.contains(taint);
    let taints_are_right = cached.taints.iter().all(stays)
        && wanted.taints.iter().all(|taint| cached.taints.contains(taint));
    if labels.is_empty() && taints_are_right {
        return Ok(());
    }
    // Taints are replaced as one list, so it is read afresh and written only over that version.
    let stored = found(cx.operator.send(Kind::Node, &cx.name, Request::Get).await)?;
    let Some(stored) = stored else { return Ok(()) };
    let others = stored["spec"]["taints"].as_array().into_iter().flatten();
    let others = others.filter(|it| !is_ours(member, it["key"].as_str().unwrap_or_default()));
    let taints: Vec<Value> =
        others.cloned().chain(wanted.taints.iter().map(|it| json!(it))).collect();
    let version = &stored["metadata"]["resourceVersion"];
    let patch = json!({
        "metadata": {"labels": labels, "resourceVersion": version},
        "spec": {"taints": taints},
    });
    found(cx.operator.send(Kind::Node, &cx.name, Request::Merge(patch)).await)?;
    Ok(())
}
