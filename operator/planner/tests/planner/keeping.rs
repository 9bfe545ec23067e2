//! What keeps a node that is under-used.

use geass_planner::{Anchor, NodeCause};

use crate::world::*;

fn web() -> Object {
    pod("web", "1", "1Gi").on("p-a")
}

/// `p-a` would go, but for the changes.
fn changed(changes: impl IntoIterator<Item = Object>) -> World {
    World::of([pool("p"), node("other"), web()]).joined(&["p-a"]).and(changes).overdue()
}

fn kept_by(changes: impl IntoIterator<Item = Object>) -> Option<NodeCause> {
    let plan = changed(changes).plan();
    assert_eq!(plan.removes_nothing(), !plan.node("p-a").goes());
    Some(plan.node("p-a")).filter(|cause| !cause.goes())
}

#[test]
fn a_pod_that_may_lose_something_keeps_its_node_unless_it_is_marked_safe() {
    let volume = |source: &str| web().spec(&format!("volumes: [{{name: v, {source}}}]"));
    for (pod, expected) in [
        (web().with("metadata: {ownerReferences: null}"), Anchor::NoController),
        (volume("persistentVolumeClaim: {claimName: c}"), Anchor::VolumeClaim),
        (volume("ephemeral: {}"), Anchor::VolumeClaim),
        (volume("hostPath: {path: /data}"), Anchor::HostPath),
        (volume("emptyDir: {}"), Anchor::EmptyDir),
        (web().with("metadata: {namespace: kube-system}"), Anchor::SystemPod),
        (web().annotation("geass.dev/safe-to-evict", "False"), Anchor::NotSafeToEvict),
    ] {
        assert!(
            matches!(kept_by([pod.clone()]), Some(NodeCause::Anchored { anchor, .. }) if anchor == expected)
        );
        assert_eq!(kept_by([pod.annotation("geass.dev/safe-to-evict", "true")]), None);
    }
    assert_eq!(kept_by([volume("emptyDir: {medium: Memory}")]), None);
    assert_eq!(kept_by([volume("configMap: {name: c}")]), None);
}

#[test]
fn daemon_static_and_finished_pods_go_with_the_node() {
    let heavy = || pod("heavy", "3", "1Gi").on("p-a").with("metadata: {namespace: kube-system}");
    let mirror = heavy().annotation("kubernetes.io/config.mirror", "x");
    for pod in [heavy().owned_by("DaemonSet"), mirror, heavy().status("phase: Succeeded")] {
        assert_eq!(kept_by([pod]), None);
    }
}

#[test]
fn an_annotation_or_anothers_cordon_keeps_it() {
    let pinned = node("p-a").annotation("geass.dev/scale-down-disabled", "true");
    assert_eq!(
        kept_by([pinned]),
        Some(NodeCause::ScaleDownDisabled { annotation: "geass.dev/scale-down-disabled".into() })
    );
    let cordoned = node("p-a").spec("unschedulable: true");
    assert_eq!(kept_by([cordoned.clone()]), Some(NodeCause::Cordoned));
    assert!(changed([cordoned]).plan().put_back.is_empty());
}

#[test]
fn its_lifetime_runs_from_its_present_machine() {
    let aged = |minutes| {
        kept_by([
            pool("p").scaling("minNodeLifetimeMinutes: 55"),
            accepted(member("p-a"), minutes * MINUTE),
        ])
    };
    assert_eq!(aged(54), Some(NodeCause::TooYoung { until: ahead(MINUTE) }));
    assert_eq!(aged(55), None);
}

#[test]
fn a_volume_copy_keeps_it() {
    let mut world = changed([]);
    world.volume_copies.insert("p-a".into());
    assert_eq!(world.plan().node("p-a"), NodeCause::VolumeCopy);
}

#[test]
fn an_upgrade_keeps_it_and_a_lasting_skew_does_not() {
    let newer = || node("other").status("nodeInfo: {kubeletVersion: v1.35.0+k3s1}");
    assert_eq!(kept_by([newer().ready("True", 5 * MINUTE)]), Some(NodeCause::Upgrade));
    assert_eq!(kept_by([newer()]), None);
}

#[test]
fn the_higher_of_cpu_and_memory_is_held_against_the_threshold() {
    let using = |cpu, memory| kept_by([pod("web", cpu, memory).on("p-a")]);
    assert_eq!(using("1999m", "4095Mi"), None);
    assert_eq!(using("2", "1Gi"), Some(NodeCause::Busy { percent: 50, threshold: 50 }));
    assert_eq!(using("1", "6Gi"), Some(NodeCause::Busy { percent: 75, threshold: 50 }));
}

#[test]
fn its_pods_must_fit_on_a_node_that_would_take_them() {
    for change in [
        pod("full", "3500m", "1Gi").on("other"),
        pod("stopping", "3500m", "1Gi").on("other").deleted(),
        node("other").ready("Unknown", HOUR),
        node("other").spec("unschedulable: true"),
        node("other").spec("taints: [{key: k, effect: NoExecute}]"),
        node("other").status("allocatable: {pods: '0'}"),
        member("x-x").with("metadata: {name: other, labels: null}").deleted(),
        web().spec("nodeSelector: {topology.kubernetes.io/region: eu}"),
    ] {
        assert_eq!(
            kept_by([change]),
            Some(NodeCause::NoRoomElsewhere { by: "default/web".into() })
        );
    }
    assert_eq!(kept_by([node("other").spec("taints: [{key: k, effect: PreferNoSchedule}]")]), None);
}

#[test]
fn the_pool_holds_still_while_pods_wait_nodes_come_or_it_is_at_its_minimum() {
    let waiting = || pod("next", "3500m", "1Gi");
    assert_eq!(kept_by([waiting()]), Some(NodeCause::PodsWait));
    assert_eq!(kept_by([waiting(), pool("p").spec("maxNodes: 1")]), Some(NodeCause::PodsWait));
    assert_eq!(kept_by([pod("next", "1", "1Gi").refused(1, "")]), Some(NodeCause::PodsWait));
    assert_eq!(kept_by([coming("p-b")]), Some(NodeCause::NodeComing));
    assert_eq!(kept_by([pool("p").spec("minNodes: 1")]), Some(NodeCause::Minimum { nodes: 1 }));
    let added = |minutes| pool("p").status(&format!("lastScaleUpAt: '{}'", ago(minutes * MINUTE)));
    assert_eq!(kept_by([added(9)]), Some(NodeCause::RecentlyAdded { until: ahead(MINUTE) }));
    assert_eq!(kept_by([added(10)]), None);
}

#[test]
fn a_pod_that_the_pool_cannot_help_and_a_node_that_is_down_hold_nothing() {
    assert_eq!(kept_by([pod("huge", "64", "1Gi")]), None);
    assert_eq!(kept_by([pod("db", "1", "1Gi").spec("nodeSelector: {disk: ssd}")]), None);
    assert_eq!(kept_by([member("p-b"), node("p-b").ready("Unknown", HOUR)]), None);
}

#[test]
fn a_paid_hour_is_used_up_with_time_left_to_drain_and_delete() {
    let billed = |step: u64| {
        pool("p")
            .scaling("removeAtEndOfPaidHour: true")
            .status(&format!("machine: {{billingStepSeconds: {step}}}"))
    };
    let paid = |minutes| Some(NodeCause::PaidFor { until: ahead(minutes * MINUTE) });
    let with_pods = |minutes| kept_by([billed(HOUR), accepted(member("p-a"), minutes * MINUTE)]);
    assert_eq!(
        [20, 50, 56, 57, 61, 112].map(with_pods),
        [paid(30), None, None, paid(53), paid(49), None]
    );
    let empty = |minutes| {
        kept_by([billed(HOUR), accepted(member("p-a"), minutes * MINUTE), web().on("other")])
    };
    assert_eq!([50, 55, 58, 59].map(empty), [paid(5), None, None, paid(56)]);
    assert_eq!(kept_by([billed(1), accepted(member("p-a"), 20 * MINUTE)]), None);
}
