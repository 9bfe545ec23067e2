//! What stops a pool from adding.

use geass_planner::PodCause;
use serde_json::json;

use crate::world::*;

/// Twenty pods that each need a node.
fn wanting(pool: Object) -> World {
    World::of([pool]).and(pods(20, &pod("web", "3", "1Gi")))
}

#[test]
fn a_step_adds_at_most_max_scale_up_and_steps_are_ten_seconds_apart() {
    let mut world = wanting(pool("p"));
    assert_eq!((world.plan().add, world.plan().desired_nodes), (5, 10));
    world.status().last_scale_up_at = Some(ago(9));
    assert_eq!((world.plan().add, world.plan().look_again_at), (0, Some(ahead(1))));
    assert_eq!(world.plans_at(ahead(1))[0].add, 5);
}

#[test]
fn a_step_that_is_not_full_goes_on() {
    let made = format!("metadata: {{creationTimestamp: '{}'}}", ago(1));
    let mut world = wanting(pool("p")).and(["p-a", "p-b"].map(|name| coming(name).with(&made)));
    world.status().last_scale_up_at = Some(ago(1));
    assert_eq!(world.plan().add, 3);
}

#[test]
fn every_machine_that_may_bill_counts_toward_the_maximum() {
    let failed = |name| coming(name).status("phase: Failed");
    let members =
        [coming("p-a"), member("p-b").deleted(), accepted(failed("p-c"), 60), failed("p-d")];
    let world = wanting(pool("p").spec("maxNodes: 6").status("unownedMachines: 2"));
    let plan = world.and(members).plan();
    assert_eq!((plan.add, plan.pending_pods), (1, 20));
    assert_eq!(plan.notices, ["18 pods cannot start and the pool is at its maximum of 6 nodes"]);
}

#[test]
fn the_cost_cap_counts_each_machine_at_its_own_price() {
    let capped = || wanting(pool("p").spec("maxHourlyCost: 0.3"));
    assert_eq!(capped().adds(), [3]);
    assert_eq!(capped().plan().pod("web-9"), PodCause::CostCap { cap: 0.3 });
    assert_eq!(capped().and([coming("p-a")]).adds(), [2]);
    assert_eq!(
        capped().and([coming("p-a").annotation("geass.dev/hourly-price", "0.15")]).adds(),
        [1]
    );
    assert_eq!(
        wanting(pool("p").spec("maxHourlyCost: 0.3").status("unownedMachines: 2")).adds(),
        [1]
    );
    let dear_fallback =
        pool("p").spec("maxHourlyCost: 0.3, minNodes: 1").status("machine: {hourlyPrice: 0.4}");
    assert_eq!(wanting(dear_fallback).adds(), [0]);
}

#[test]
fn a_cost_cap_with_no_price_adds_nothing() {
    let plan =
        wanting(pool("p").spec("maxHourlyCost: 5").status("machine: {hourlyPrice: null}")).plan();
    assert_eq!((plan.add, plan.pod("web-0")), (0, PodCause::PriceUnknown));
}

#[test]
fn a_stopped_pool_adds_and_removes_nothing_and_lifts_its_cordons() {
    let p = || pool("p").scaling("spareNodes: 5");
    let phases = ["Degraded", "Pending", "Suspended", "Deleting"]
        .map(|it| p().status(&format!("phase: {it}")));
    let others = [
        p().spec("suspend: true"),
        p().spec("minNodes: 11"),
        p().deleted(),
        p().spec("suspend: true").scaling("enabled: false"),
    ];
    for pool in phases.into_iter().chain(others) {
        let world =
            World::of([pool]).joined(&["p-a", "p-b"]).and([node("p-a").cordoned_by_geass(5)]);
        let plan = world.overdue().plan();
        assert!(plan.add == 0 && plan.removes_nothing(), "{plan:?}");
        assert_eq!(plan.put_back, ["p-a"]);
    }
}

#[test]
fn a_paused_pool_adds_nothing_but_still_sheds_idle_nodes() {
    let paused = || pool("p").status("phase: Paused");
    assert_eq!(wanting(paused()).adds(), [0]);
    assert_eq!(World::of([paused()]).joined(&["p-a"]).overdue().plan().drain, ["p-a"]);
}

#[test]
fn after_a_pause_one_machine_is_tried_at_a_time() {
    let failing = || wanting(pool("p").status("failures: 3"));
    assert_eq!(failing().adds(), [1]);
    assert_eq!(failing().and([coming("p-a")]).plan().pod("web-9"), PodCause::OneAtATime);
    assert_eq!(wanting(pool("p").status("failures: 2")).adds(), [5]);
}

#[test]
fn a_node_that_will_never_come_gives_way_to_the_fallback() {
    let waiting = |pool: Object, seconds| {
        World::of([pool, pod("web", "3", "1Gi"), stuck("p-a", seconds)]).plan()
    };
    let first = waiting(pool("p"), MINUTE);
    assert_eq!((first.add, first.pod("web")), (0, PodCause::WaitingForCapacity));

    let fallback = pool("p").merged(
        json!({"spec": {"fallbackSizes": ["large"]}, "status": {"machine": {"size": "large"}}}),
    );
    assert_eq!(waiting(fallback.clone(), 179).add, 0);
    assert_eq!(waiting(fallback, 180).add, 1);
}
