//! Keeps K3s's ServiceLB from publishing the address of a machine whose ports are closed.
//!
//! ServiceLB has no label that leaves one node out: once any node has its label, it uses only those
//! where that is `true`. So Geass labels all the others.

use geass_model::Manifest;
use geass_planner::Node;
use geass_resources::{CloudSpec, Distribution, Marking, marks};
use serde_json::json;

use super::rules::ports_of;
use crate::Operator;
use crate::cluster::flag;
use crate::store::{self, Kind, Request, found};

const LABEL: &str = "svccontroller.k3s.cattle.io/enablelb";

pub(super) async fn apply(operator: &Operator) -> store::Result<()> {
    for (name, wanted) in changes(operator) {
        let value = wanted.then_some("true");
        let patch = json!({"metadata": {"labels": {LABEL: value}, "annotations": {marks::SERVICE_LB: value}}});
        found(operator.send(Kind::Node, &name, Request::Merge(patch)).await)?;
    }
    Ok(())
}

/// Each node to label, or to take the label off.
fn changes(operator: &Operator) -> Vec<(String, bool)> {
    let connections = operator.view().connections.all();
    let drivers: Vec<_> = (connections.iter())
        .filter_map(|it| {
            Some((it.metadata.name.as_ref()?, operator.drivers.find(&it.spec.provider).ok()?))
        })
        .collect();
    let manifest = |spec: &CloudSpec| {
        drivers
            .iter()
            .find(|(name, _)| **name == spec.connection_ref)
            .map(|(_, it)| it.file.manifest())
    };
    let is_closed = |spec: &CloudSpec, has_ports: bool| {
        !has_ports
            && !manifest(spec)
                .is_some_and(|it: &Manifest| it.leaves_firewall_to_user(&spec.settings))
    };
    let view = operator.view();
    let closed_machine = |name: &str| {
        let member = view.members.get(name)?;
        // One of the shared firewall may have had its ports opened by hand.
        let is_named = member.machine().is_none_or(|machine| machine.firewall.is_some());
        (is_named && is_closed(member.spec.cloud.as_ref()?, !ports_of(&view, member).is_empty()))
            .then_some(member)
    };
    // By pools and not only by nodes, since each switch restarts ServiceLB's pods.
    let pools = view.pools.values().filter(|pool| {
        pool.spec.machines().iter().any(|it| is_closed(it, !pool.spec.ports.is_empty()))
    });
    let machines = view.members.keys().filter_map(|name| closed_machine(name));
    let mut markings =
        pools.map(|pool| pool.marking()).chain(machines.map(|member| member.marking()));

    let is_ours = |node: &Node| node.annotations.contains_key(marks::SERVICE_LB);
    let user_chooses =
        view.nodes.values().any(|node| node.labels.contains_key(LABEL) && !is_ours(node));
    let is_k3s = view.clusters.values().any(|it| it.distribution() == Some(Distribution::K3s));
    let is_disabled =
        |server: &Node| flag(server, "--disable").iter().any(|it| it.contains("servicelb"));
    let runs = is_k3s && !view.control_plane().any(|server| is_disabled(server));
    let is_needed = runs && markings.any(|marking| takes_any_pod(&marking));
    let wanted =
        view.nodes.values().map(|node| (node, is_needed && closed_machine(&node.name).is_none()));
    let differing = wanted.filter(|(node, wanted)| match user_chooses {
        true => false,
        false => *wanted != node.labels.contains_key(LABEL),
    });
    differing.map(|(node, wanted)| (node.name.clone(), wanted)).collect()
}

/// ServiceLB's pods tolerate only the taints of a control plane.
fn takes_any_pod(marking: &Marking) -> bool {
    marking.taints.iter().all(|taint| taint.effect == "PreferNoSchedule")
}
