//! The course of a removal: the timer, the drain, and its two ends.

use geass_planner::NodeCause;

use crate::world::*;

fn draining(seconds: u64) -> World {
    let nodes = [member("p-a"), node("p-a").cordoned_by_geass(seconds), node("other")];
    World::of([pool("p"), pod("web", "1", "1Gi").on("p-a")]).and(nodes)
}

#[test]
fn the_timer_runs_ten_minutes_and_starts_again_after_a_break() {
    let mut world = World::of([pool("p")]).joined(&["p-a"]);
    let first = world.plan();
    assert!(first.removes_nothing());
    assert_eq!((first.candidates["p-a"], first.look_again_at), (now(), Some(ahead(10 * MINUTE))));
    world.status().candidates = first.candidates;
    assert!(world.plans_at(ahead(10 * MINUTE - 1))[0].removes_nothing());
    let due = world.plans_at(ahead(10 * MINUTE)).remove(0);
    assert_eq!((due.drain, due.delete, due.desired_nodes), (vec!["p-a".to_owned()], vec![], 0));
    assert!(world.and([pod("web", "3", "1Gi").on("p-a")]).plan().candidates.is_empty());
}

#[test]
fn empty_nodes_go_ten_at_a_time_down_to_the_minimum_and_the_spares() {
    let names: Vec<_> = (0..12).map(|n| format!("p-{n}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let drained = |pool| World::of([pool]).joined(&names).overdue().plan().drain.len();
    assert_eq!(drained(pool("p")), 10);
    assert_eq!(drained(pool("p").spec("minNodes: 5")), 7);
    assert_eq!(drained(pool("p").scaling("spareNodes: 3")), 9);
}

#[test]
fn of_nodes_with_pods_only_the_least_used_goes_and_only_after_the_empty_ones() {
    let load = [
        pod("a", "900m", "1Mi").on("p-a"),
        pod("b", "300m", "1Mi").on("p-b"),
        pod("c", "600m", "1Mi").on("p-c"),
    ];
    let world = World::of([pool("p")]).joined(&["p-a", "p-b", "p-c"]).and(load);
    assert_eq!(world.clone().overdue().plan().drain, ["p-b"]);
    assert_eq!(world.clone().joined(&["p-d"]).overdue().plan().drain, ["p-d"]);
    assert_eq!(world.and([node("p-c").cordoned_by_geass(5)]).overdue().plan().drain, ["p-c"]);
}

#[test]
fn a_node_is_deleted_once_it_is_cordoned_and_its_last_pod_has_stopped() {
    let web = || pod("web", "1", "1Gi").on("p-a");
    assert_eq!(draining(5).plan().node("p-a"), NodeCause::Draining { pods: 1 });
    assert!(draining(5).and([web().deleted()]).plan().delete.is_empty());
    let done = draining(HOUR).and([web().owned_by("DaemonSet")]).plan();
    assert_eq!((done.delete, done.drain, done.put_back), (vec!["p-a".to_owned()], vec![], vec![]));
}

#[test]
fn a_node_that_will_not_empty_is_put_back_and_the_pool_waits() {
    assert_eq!(draining(10 * MINUTE - 1).plan().drain, ["p-a"]);
    let plan = draining(10 * MINUTE).joined(&["p-b"]).overdue().plan();
    assert!(
        plan.gave_up_draining && plan.removes_nothing() && !plan.candidates.contains_key("p-a")
    );
    assert_eq!(plan.put_back, ["p-a"]);

    let mut world = World::of([pool("p")]).joined(&["p-b"]).overdue();
    world.status().last_put_back_at = Some(ago(179));
    assert_eq!(world.plan().node("p-b"), NodeCause::RecentlyPutBack { until: ahead(1) });
    assert_eq!(world.plans_at(ahead(1))[0].drain, ["p-b"]);
}

#[test]
fn new_demand_takes_a_node_back_and_buys_nothing_while_the_scheduler_catches_up() {
    let world = draining(5).and([pod("next", "2", "1Gi")]);
    let plan = world.plan();
    assert!(plan.add == 0 && plan.removes_nothing() && !plan.gave_up_draining);
    assert_eq!(plan.put_back, ["p-a"]);
    assert_eq!(world.and([node("p-a")]).adds(), [0]);
}

#[test]
fn an_emptied_node_is_not_deleted_under_a_pod_whose_delay_runs() {
    let plan = draining(5).and([pod("web", "1", "1Gi").refused(1, "")]).plan();
    assert_eq!((plan.drain, plan.delete), (vec!["p-a".to_owned()], vec![]));
}

#[test]
fn a_drain_ends_when_its_grounds_are_gone() {
    for change in [
        pod("full", "3500m", "1Gi").on("other"),
        pod("web", "1", "1Gi").on("p-a").annotation("geass.dev/safe-to-evict", "false"),
        pool("p").spec("minNodes: 1"),
        node("p-a").cordoned_by_geass(5).spec("unschedulable: false"),
    ] {
        let plan = draining(5).and([change]).plan();
        assert!(plan.add == 0 && plan.removes_nothing());
        assert_eq!(plan.put_back, ["p-a"]);
    }
}

#[test]
fn room_promised_to_one_nodes_pods_is_not_promised_to_anothers() {
    let names = ["p-a", "p-b", "p-c"];
    let on = |name, node| pod(name, "1500m", "1Gi").on(node);
    let world = World::of([pool("p")]).joined(&names).and(names.map(|name| on(name, name)));
    assert_eq!(world.clone().overdue().plan().drain, ["p-c"]);

    let unbound = pod("p-c", "1500m", "1Gi").with("status: null");
    for moved in [unbound, on("p-c", "p-a")] {
        let plan = world.clone().and([member("p-c").deleted(), moved]).overdue().plan();
        assert!(plan.add == 0 && plan.removes_nothing(), "{plan:?}");
    }
}

#[test]
fn a_spare_node_is_no_room_for_a_drain_and_is_shielded_during_one() {
    let load = [pool("p").scaling("spareNodes: 1"), pod("web", "1", "1Gi").on("p-a")];
    let world = World::of(load).joined(&["p-a", "p-b"]);
    assert!(world.clone().overdue().plan().removes_nothing());

    let world = world.and([node("other")]).overdue();
    assert_eq!(
        (world.plan().drain, world.plan().shield),
        (vec!["p-a".to_owned()], vec!["p-b".to_owned()])
    );
    let world = world.and(["p-a", "p-b"].map(|name| node(name).cordoned_by_geass(5)));
    assert!(world.plan().put_back.is_empty() && world.plan().delete.is_empty());
    let done = world.and([pod("web", "1", "1Gi").on("other")]).plan();
    assert_eq!((done.add, done.delete.len(), done.put_back.len(), done.shield.len()), (0, 1, 1, 0));
}

#[test]
fn an_empty_node_of_an_earlier_size_makes_way_at_the_maximum() {
    let small =
        [member("p-a").spec("cloud: {size: small}"), node("p-a").status("allocatable: {cpu: '1'}")];
    let world = World::of([pool("p").spec("maxNodes: 1"), pod("web", "3", "1Gi")]).and(small);
    assert_eq!(world.overdue().plan().drain, ["p-a"]);
}

#[test]
fn a_drain_that_left_a_pod_without_room_is_not_repeated_until_there_is_more() {
    // The scheduler has spread the first two evicted pods, so the third fits on neither node.
    let placed = |[a, b, c]: [&str; 3]| {
        let pods = [("a", "300m", a), ("b", "300m", b), ("c", "1200m", c)];
        pods.map(|(name, cpu, node)| match node {
            "" => pod(name, cpu, "1Mi").refused(40, "Insufficient cpu"),
            node => pod(name, cpu, "1Mi").on(node),
        })
    };
    let busy = [pod("x", "2600m", "1Mi").on("p-b"), pod("y", "2600m", "1Mi").on("p-c")];
    let world = World::of([pool("p")]).joined(&["p-a", "p-b", "p-c"]).and(busy);
    let mut steady = world.clone().and(placed(["p-a"; 3])).overdue();
    assert_eq!(steady.plan().drain, ["p-a"]);

    let stuck =
        world.and(placed(["p-b", "p-c", ""])).and([node("p-a").cordoned_by_geass(5)]).plan();
    assert_eq!(stuck.put_back, ["p-a"]);
    steady.status().tight_drain = stuck.tight_drain;
    assert_eq!(steady.plan().node("p-a"), NodeCause::TooTightBefore { until: ahead(24 * HOUR) });
    assert_eq!(steady.plans_at(ahead(24 * HOUR))[0].drain, ["p-a"]);
    let roomier = steady.and([pod("x", "2000m", "1Mi").on("p-b")]).plan();
    assert_eq!((roomier.drain, roomier.tight_drain), (vec!["p-a".to_owned()], None));
}

#[test]
fn a_node_whose_pods_are_still_stopping_does_not_take_the_place_of_the_spare() {
    let cordoned = ["p-a", "p-b"].map(|name| node(name).cordoned_by_geass(5));
    let world =
        World::of([pool("p").scaling("spareNodes: 1"), node("other")]).joined(&["p-a", "p-b"]);
    let plan = world.and(cordoned).and([pod("web", "1", "1Gi").on("p-a").deleted()]).plan();
    assert_eq!((plan.drain, plan.shield), (vec!["p-a".to_owned()], vec!["p-b".to_owned()]));
    assert!(plan.delete.is_empty() && plan.put_back.is_empty());
}
