//! Pools that do not autoscale.

use geass_planner::PodCause;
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
fn nodes_that_are_not_up_go_first_and_then_the_newest() {
    let made = |name, seconds| {
        member(name).merged(json!({"metadata": {"creationTimestamp": ago(seconds)}}))
    };
    let bare = pod("bare", "1", "1Gi").on("p-a").with("metadata: {ownerReferences: null}");
    let members =
        [made("p-a", 10), made("p-b", 20), made("p-c", 30).status("phase: Joining"), bare];
    let deleted = |nodes| fixed(nodes).joined(&["p-a", "p-b"]).and(members.clone()).plan().delete;
    assert_eq!(deleted(2), ["p-c"]);
    assert_eq!(deleted(1), ["p-c", "p-a"]);
}

#[test]
fn switching_autoscaling_off_ends_a_drain() {
    let plan = fixed(1).and([member("p-a"), node("p-a").cordoned_by_geass(5)]).plan();
    assert!(plan.add == 0 && plan.removes_nothing());
    assert_eq!(plan.put_back, ["p-a"]);
}
