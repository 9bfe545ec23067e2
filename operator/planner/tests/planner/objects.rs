//! What is kept of Kubernetes objects, and what is ignored.

use geass_planner::upgrade_under_way;
use geass_resources::Timeouts;
use serde_json::json;

use crate::world::*;

#[test]
fn a_running_pods_status_does_not_change_it() {
    let running = pod("web", "1", "1Gi").on("a");
    let churned = running.clone().annotation("any", "thing").status(
        "podIP: 10.0.0.1, conditions: [{type: Ready, status: 'False'}], containerStatuses: \
         [{name: main, restartCount: 7, ready: false, image: i, imageID: i, resources: {requests: {cpu: 1000m}}}]",
    );
    assert_eq!(running.to_pod(), churned.to_pod());
    assert_ne!(running.to_pod(), running.clone().status("phase: Succeeded").to_pod());
    assert_ne!(running.to_pod(), running.deleted().to_pod());
}

#[test]
fn a_reworded_refusal_does_not_change_a_pod() {
    let refused = |message| pod("web", "1", "1Gi").refused(MINUTE, message).to_pod();
    assert_eq!(
        refused("0/1 nodes are available: 1 Insufficient cpu."),
        refused("no nodes available")
    );
}

#[test]
fn a_heartbeat_does_not_change_a_node() {
    let mut beaten = node("a");
    beaten.0["status"]["conditions"][0]["lastHeartbeatTime"] = json!(now());
    assert_eq!(node("a").to_node(), beaten.to_node());
}

#[test]
fn a_cordon_is_geasses_only_with_its_mark() {
    assert_eq!(node("a").cordoned_by_geass(5).to_node().cordoned_by_geass_at, Some(ago(5)));
    assert_eq!(node("a").spec("unschedulable: true").to_node().cordoned_by_geass_at, None);
    let lifted = node("a").cordoned_by_geass(5).spec("unschedulable: false");
    assert_eq!(lifted.to_node().cordoned_by_geass_at, None);
}

#[test]
fn an_unreadable_quantity_is_a_flaw_and_buys_nothing() {
    let flawed = pod("web", "1", "2GB");
    assert!(flawed.to_pod().flaw.unwrap().starts_with("memory: \"2GB\""));
    assert_eq!(World::of([pool("p"), flawed]).adds(), [0]);
}

#[test]
fn an_upgrade_needs_versions_that_differ_and_a_node_that_was_touched() {
    let newer = || node("b").status("nodeInfo: {kubeletVersion: v1.35.0+k3s1}");
    let upgrading = |other: Object| {
        upgrade_under_way(&[&node("a").to_node(), &other.to_node()], now(), &Timeouts::DEFAULT)
    };
    let cordoned = json!({"spec": {"unschedulable": true, "taints": [
        {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": ago(MINUTE)},
    ]}});
    let joined = json!({"metadata": {"creationTimestamp": ago(2 * MINUTE)}});

    assert!(upgrading(newer().ready("True", 29 * MINUTE)));
    assert!(upgrading(newer().ready("Unknown", MINUTE)));
    assert!(upgrading(newer().merged(cordoned.clone())));
    assert!(!upgrading(newer().merged(cordoned).cordoned_by_geass(MINUTE)));
    assert!(!upgrading(newer().ready("True", 30 * MINUTE)), "a lasting skew");
    assert!(!upgrading(newer().merged(joined).ready("True", MINUTE)), "a new node");
    assert!(!upgrading(node("b").ready("True", MINUTE)), "a restart");
}

#[test]
fn a_change_of_version_alone_is_an_upgrade_for_half_an_hour() {
    let newer = node("b").status("nodeInfo: {kubeletVersion: v1.35.0+k3s1}");
    let (mut changed, mut later) = (newer.to_node(), newer.to_node());
    changed.follow(&node("b").to_node(), now());
    later.follow(&changed, ahead(MINUTE));
    assert_eq!(changed, later);
    let nodes = [&node("a").to_node(), &later];
    assert!(upgrade_under_way(&nodes, ahead(29 * MINUTE), &Timeouts::DEFAULT));
    assert!(!upgrade_under_way(&nodes, ahead(30 * MINUTE), &Timeouts::DEFAULT));
}

#[test]
fn a_reason_is_written_with_its_cause_and_its_message() {
    let plan = World::of([pool("p"), pod("db", "1", "1Gi").spec("tolerations: []")]).plan();
    let taint = "geass.dev/ephemeral=true:NoSchedule";
    let message =
        format!("pod default/db waits: it has no toleration for the pool's taint {taint}");
    let expected = json!({"pod": "default/db", "cause": "missing-toleration", "taint": taint, "message": message});
    assert_eq!(json!(plan.reasons), json!([expected]));
}
