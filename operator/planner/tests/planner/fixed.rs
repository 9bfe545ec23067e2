//! Pools that do not autoscale.

use geass_planner::{Hold, NodeCause, PodCause};
use serde_json::json;

use crate::world::*;

fn fixed(nodes: u32) -> World {
    World::of([pool("p").spec(&format!("minNodes: {nodes}")).scaling("enabled: false")])
}

#[test]
fn it_has_exactly_its_minimum_whatever_waits() {
    let plan = fixed(7).and(pods(30, &pod("web", "3", "1Gi"))).plan();
    assert_eq!((plan.add, plan.desired_nodes, plan.pod("web-9")), (7, 7, PodCause::Fixed));
    let idle = fixed(2).joined(&["p-a", "p-b"]).overdue().plan();
    assert!(idle.add == 0 && idle.removes_nothing());
}

#[test]
fn a_lost_node_is_made_up_within_the_maximum_and_one_that_is_down_is_not() {
    let members = [member("p-a"), member("p-b").deleted(), member("p-c").status("phase: Failed")];
    assert_eq!(fixed(3).and(members.clone()).adds(), [2]);
    let plan = fixed(10).and(members).plan();
    assert_eq!(plan.add, 8);
    assert_eq!(
        plan.notices,
        ["1 node short of minNodes, and the pool is at its maximum of 10 nodes"]
    );
}

#[test]
fn nodes_that_are_not_up_go_first_and_then_the_emptiest_one_at_a_time() {
    let members = [
        member("p-d").status("phase: Joining"),
        pod("small", "1", "1Gi").on("p-a"),
        pod("large", "2", "1Gi").on("p-b"),
    ];
    let plan = |nodes| fixed(nodes).joined(&["p-a", "p-b", "p-c"]).and(members.clone()).plan();
    assert_eq!((plan(3).delete, plan(3).drain.len()), (vec!["p-d".to_owned()], 0));
    assert_eq!((plan(2).delete.len(), plan(2).drain.len()), (2, 0));
    assert_eq!((plan(0).delete.len(), plan(0).drain), (2, vec!["p-a".to_owned()]));
    assert_eq!(plan(0).node("p-b"), NodeCause::Surplus);
}

#[test]
fn all_that_keeps_a_node_keeps_it_in_a_fixed_pool_too() {
    let volume = |key: &str, value: &str, source: &str| {
        let requirement = json!({"key": key, "operator": "In", "values": [value]});
        let affinity =
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}});
        let spec = json!({source: {"path": "/data", "driver": "d", "volumeHandle": "h"}, "nodeAffinity": affinity});
        let volume: k8s_openapi::api::core::v1::PersistentVolume =
            serde_json::from_value(json!({"metadata": {"name": "pv"}, "spec": spec})).unwrap();
        let mut world = fixed(0).and([member("p-a"), node("p-a").label(key, value)]);
        world.volumes.push((&volume).into());
        world.plan()
    };
    for plan in [
        volume("kubernetes.io/hostname", "p-a", "local"),
        volume("topology.topolvm.io/node", "p-a", "csi"),
        volume("disk", "fast", "local"),
    ] {
        assert_eq!(plan.node("p-a"), NodeCause::Held { hold: Hold::Volume("pv".into()) });
        assert!(plan.removes_nothing() && plan.notices[0].contains("above minNodes"));
    }
    assert_eq!(volume("topology.kubernetes.io/zone", "a", "csi").delete, ["p-a"]);

    let bare = pod("bare", "1", "1Gi").on("p-a").with("metadata: {ownerReferences: null}");
    let pinned =
        member("p-a").with("metadata: {annotations: {geass.dev/scale-down-disabled: 'true'}}");
    let down = [member("p-a").spec("storage: Allow"), node("p-a").ready("False", HOUR)];
    for keeping in [&[bare][..], &[pinned], &down] {
        let plan = fixed(1)
            .joined(&["p-a", "p-b"])
            .and([pod("web", "3", "1Gi").on("p-b")])
            .and(keeping.to_vec())
            .plan();
        assert_eq!((plan.delete.len(), plan.drain), (0, vec!["p-b".to_owned()]));
    }
}

#[test]
fn switching_autoscaling_off_ends_a_drain() {
    let plan = fixed(1).and([member("p-a"), node("p-a").cordoned_by_geass(5)]).plan();
    assert!(plan.add == 0 && plan.removes_nothing());
    assert_eq!(plan.put_back, ["p-a"]);
}
