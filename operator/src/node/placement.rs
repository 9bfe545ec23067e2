//! Keeps Geass's labels and taints on the Kubernetes node, and leaves all others alone.

use std::collections::BTreeMap;

use geass_planner::Node;
use geass_resources::{GeassNode, Marking, Taint, marks};
use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};

use super::context::{Context, Result};
use super::request::machine_labels;
use crate::cluster::overlay::{FLANNEL_ADDRESS, FLANNEL_ADDRESS_OVERWRITE};
use crate::store::{Kind, Request, found};

/// Whether a label or taint with this key is to be taken off when the node does not declare it.
fn is_ours(member: &GeassNode, key: &str) -> bool {
    match key {
        marks::STARTING => true,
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

/// A cloud's own controller has the last word on what and where a machine is. That of K3s or RKE2 only
/// writes its own name.
fn leave_to_controller(cx: &Context<'_>, node: &Node, wanted: &mut Marking) {
    let asked_for = cx.node.users_marking().labels;
    let is_known = |key: &String| {
        node.labels.get(key).is_some_and(|it| !["k3s", "rke2"].contains(&it.as_str()))
    };
    wanted.labels.retain(|key, _| {
        asked_for.contains_key(key) || key.starts_with("geass.dev/") || !is_known(key)
    });
}

/// Flannel advertises the address of an interface, and some clouds translate the public one. It reads
/// the overwrite only as it starts, so the address that its peers watch is corrected too.
fn flannel_annotations<'a>(cx: &'a Context<'_>, node: &Node) -> BTreeMap<&'static str, &'a str> {
    let advertised = node.annotations.get(FLANNEL_ADDRESS);
    match cx.address().filter(|_| cx.private_address().is_none() && node.is_starting()) {
        Some(address) if advertised.is_some_and(|it| it != address) => {
            [(FLANNEL_ADDRESS, address), (FLANNEL_ADDRESS_OVERWRITE, address)].into()
        }
        _ => BTreeMap::new(),
    }
}

/// A machine from before there were such labels has none in its status.
fn fill_in_labels(cx: &mut Context<'_>) {
    let (Some(spec), Some(machine)) = (&cx.node.spec.cloud, &mut cx.status.cloud) else { return };
    if !machine.labels.contains_key(marks::PROVIDER)
        && let Ok(cloud) = cx.operator.cloud(&spec.connection_ref)
    {
        let labels = machine_labels(
            cloud.connection.manifest(),
            machine.region.as_deref(),
            &machine.size,
            spec.spot,
        );
        machine.labels.extend(labels);
    }
}

pub(super) async fn apply(cx: &mut Context<'_>, is_starting: bool) -> Result {
    let Some(cached) = cx.kubernetes_node() else { return Ok(()) };
    // One faulty label would have the API server refuse every change, for ever.
    if let Err(why) = cx.node.spec.options.check() {
        return Err(cx.hold(why));
    }
    fill_in_labels(cx);
    let (member, mut wanted) = (&cx.node, cx.current().marking());
    leave_to_controller(cx, &cached, &mut wanted);
    wanted.taints.extend(is_starting.then(Taint::starting));
    let annotations = flannel_annotations(cx, &cached);
    let labels = label_changes(member, &wanted, &cached.labels);
    let stays = |taint: &Taint| !is_ours(member, &taint.key) || wanted.taints.contains(taint);
    let taints_are_right = cached.taints.iter().all(stays)
        && wanted.taints.iter().all(|taint| cached.taints.contains(taint));
    if labels.is_empty() && taints_are_right && annotations.is_empty() {
        return Ok(());
    }
    // Taints are replaced as one list, so it is read afresh and written only over that version.
    let stored = found(cx.operator.send(Kind::Node, &cx.name, Request::Get).await)?;
    let Some(stored) = stored else { return Ok(()) };
    let others = stored["spec"]["taints"].as_array().into_iter().flatten();
    let is_replaced = |it: &Value| {
        wanted.taints.iter().any(|own| it["key"] == own.key && it["effect"] == own.effect)
    };
    let others = others
        .filter(|it| !is_ours(member, it["key"].as_str().unwrap_or_default()) && !is_replaced(it));
    let taints: Vec<Value> =
        others.cloned().chain(wanted.taints.iter().map(|it| json!(it))).collect();
    let version = &stored["metadata"]["resourceVersion"];
    let patch = json!({
        "metadata": {"labels": labels, "annotations": annotations, "resourceVersion": version},
        "spec": {"taints": taints},
    });
    let patched = found(cx.operator.send(Kind::Node, &cx.name, Request::Merge(patch)).await)?;
    // Without waiting for the watch, so that the node's conditions are right from this pass on.
    if let Some(Ok(node)) = patched
        .filter(|_| cached.is_starting() != is_starting)
        .map(serde_json::from_value::<core::Node>)
    {
        cx.operator.observe(&cx.name, Some(Node::from(&node)));
    }
    Ok(())
}
