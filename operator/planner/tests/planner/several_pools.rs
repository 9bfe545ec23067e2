//! Two pools never both buy for one pod.

use crate::world::*;

fn both(a: Object) -> World {
    World::of([a, pool("b")]).and(pods(3, &pod("web", "3", "1Gi")))
}

#[test]
fn servers_come_first_then_the_cheaper_pool_then_the_name() {
    assert_eq!(both(pool("a")).adds(), [3, 0]);
    assert_eq!(both(pool("c")).adds(), [0, 3]);
    assert_eq!(both(pool("a").status("machine: {hourlyPrice: 0.2}")).adds(), [0, 3]);
    assert_eq!(both(inventory("z", &["one"])).adds(), [1, 0]);
}

#[test]
fn a_node_on_its_way_in_any_pool_is_room() {
    assert_eq!(both(pool("a")).and([coming("b-a"), coming("b-b")]).adds(), [1, 0]);
    assert_eq!(both(pool("fixed").spec("minNodes: 2").scaling("enabled: false")).adds(), [2, 1]);
}

#[test]
fn pods_beyond_one_step_stay_with_their_pool() {
    assert_eq!(both(pool("a").scaling("maxScaleUp: 1")).adds(), [1, 0]);
}

#[test]
fn a_pool_that_cannot_add_passes_the_pod_on() {
    assert_eq!(both(pool("a").spec("maxNodes: 1")).adds(), [1, 2]);
    assert_eq!(both(pool("a").spec("maxHourlyCost: 0.2")).adds(), [2, 1]);
    assert_eq!(both(pool("a").status("phase: Paused")).adds(), [0, 3]);
    assert_eq!(both(pool("a").status("machine: {vcpus: 2}")).adds(), [0, 3]);
    assert_eq!(both(pool("a")).and([stuck("a-a", 5)]).adds(), [0, 3]);
}

#[test]
fn a_pod_that_another_pool_helps_is_in_no_message() {
    for a in [pool("a").spec("maxNodes: 0"), pool("a").status("machine: {vcpus: 2}")] {
        let plan = both(a).plan();
        assert_eq!((plan.notices, plan.pending_pods), (vec![], 0));
    }
}

#[test]
fn a_server_in_two_inventories_is_joined_once() {
    let listing = |name| inventory(name, &["shared"]).spec("minNodes: 1");
    assert_eq!(World::of([listing("a"), listing("b")]).adds(), [1, 0]);
}

#[test]
fn two_pools_do_not_empty_their_nodes_into_each_other() {
    let load = ["a-a", "b-a"].map(|node| pod(node, "1", "1Gi").on(node));
    let plans = World::of([pool("a"), pool("b")])
        .joined(&["a-a", "b-a"])
        .and(load)
        .overdue()
        .plans_at(now());
    assert_eq!((plans[0].drain.len(), plans[1].drain.len()), (1, 0));
}
