//! Rolls and consolidation: a new node is ready before the old one is drained.

use geass_planner::{Anchor, NodeCause, Outdated, Plan};
use serde_json::json;

use crate::choosing::{bought, shop, sourced};
use crate::world::*;

const REPLACES: &str = "geass.dev/replaces";

/// Two full nodes, made from the default image.
fn busy(pool: Object) -> World {
    World::of([pool])
        .joined(&["p-a", "p-b"])
        .and(["p-a", "p-b"].map(|node| pod(node, "3", "1Gi").on(node)))
}

fn new_image() -> Object {
    pool("p").spec("image: new")
}

fn replaced(plan: &Plan) -> Vec<String> {
    plan.machines.iter().flat_map(|it| it.replaces.clone()).collect()
}

fn successor(member: Object) -> Object {
    member.spec("cloud: {image: new}").annotation(REPLACES, "p-a")
}

#[test]
fn each_change_outdates_a_node_and_other_changes_do_not() {
    let revision = |version: &str, inherited: bool| json!({"status": {"revision": {"hash": "", "versionSince": ago(MINUTE), "version": version, "inherited": inherited}}});
    for (pool, why) in [
        (new_image(), Some(Outdated::Image)),
        (pool("p").spec("size: large"), Some(Outdated::Machine)),
        (pool("p").spec("spot: true"), Some(Outdated::Machine)),
        (pool("p").spec("settings: {disk: '80'}"), Some(Outdated::Settings)),
        (pool("p").spec("kubelet: {max-pods: '50'}"), Some(Outdated::Settings)),
        (pool("p").merged(revision("v1.35.0+k3s1", false)), Some(Outdated::Version)),
        (pool("p").spec("disruption: {maxNodeAgeHours: 2}"), Some(Outdated::Age)),
        (
            pool("p").annotation("geass.dev/roll-before", &now().to_string()),
            Some(Outdated::Requested),
        ),
        (pool("p").annotation("geass.dev/roll-before", &ahead(1).to_string()), None),
        (pool("p").spec("disruption: {maxNodeAgeHours: 3}"), None),
        (pool("p").spec("size: large, fallbackSizes: [medium]"), None),
        (new_image().spec("disruption: {rollOnChange: false}"), None),
        (new_image().merged(revision("v1.35.0+k3s1", true)), None),
    ] {
        let plan = busy(pool).plan();
        assert_eq!(
            (plan.outdated.get("p-a").copied(), replaced(&plan).len()),
            (why, usize::from(why.is_some()))
        );
        assert!(plan.removes_nothing());
    }
}

#[test]
fn the_old_node_is_drained_only_once_the_new_one_is_ready() {
    let waiting = busy(new_image()).and([successor(coming("p-n"))]).plan();
    assert_eq!(
        (waiting.add, waiting.node("p-a")),
        (0, NodeCause::AwaitsReplacement { by: "p-n".into() })
    );
    assert_eq!(waiting.node("p-b"), NodeCause::OthersFirst);

    let ready = busy(new_image()).and([successor(member("p-n")), node("p-n")]);
    assert_eq!((ready.plan().add, ready.plan().drain), (0, vec!["p-a".to_owned()]));
    let emptied = ready.and([node("p-a").cordoned_by_geass(5), pod("p-a", "3", "1Gi").on("p-n")]);
    assert_eq!(emptied.plan().delete, ["p-a"]);
}

#[test]
fn a_fixed_pool_keeps_its_replacement_and_at_its_maximum_removes_first_only_what_can_move() {
    let fixed = |most: u32| {
        new_image().spec(&format!("minNodes: 2, maxNodes: {most}")).scaling("enabled: false")
    };
    assert_eq!(replaced(&busy(fixed(3)).plan()), ["p-a"]);
    assert!(busy(fixed(3)).and([successor(coming("p-n"))]).plan().removes_nothing());
    let stuck = busy(fixed(2)).plan();
    assert!(stuck.removes_nothing() && stuck.notices[0].contains("maximum of 2"), "{stuck:?}");
    let light = busy(fixed(2)).and([pod("p-a", "1", "1Gi").on("p-a")]);
    assert_eq!(light.plan().drain, ["p-a"]);
    let going = light.and([node("p-a").cordoned_by_geass(5)]).plan();
    assert_eq!((going.drain, going.put_back), (vec!["p-a".to_owned()], vec![]));
}

#[test]
fn one_budget_limits_rolls_and_removals_and_a_window_closes_it() {
    let with = |budget: &str| new_image().spec(&format!("disruption: {{{budget}}}"));
    assert_eq!(replaced(&busy(with("maxNodes: 100%")).plan()), ["p-a", "p-b"]);
    let with_idle = busy(with("maxNodes: 2")).joined(&["p-c"]).overdue().plan();
    assert_eq!((with_idle.drain.len(), replaced(&with_idle).len()), (1, 1));
    let closed = busy(with("windows: [{from: '11:00', to: '13:00', maxNodes: 0}]"))
        .joined(&["p-c"])
        .overdue()
        .plan();
    assert!(closed.removes_nothing() && closed.add == 0);
    assert_eq!(
        (closed.node("p-a"), closed.look_again_at),
        (NodeCause::NoDisruptionNow, Some(ahead(HOUR)))
    );
}

#[test]
fn a_node_that_may_hold_data_is_replaced_only_on_request_and_never_with_a_volume_on_it() {
    let holding = |pool: Object| {
        busy(pool).and(["p-a", "p-b"].map(|name| member(name).spec("storage: Allow")))
    };
    assert_eq!(
        holding(new_image()).plan().node("p-a"),
        NodeCause::RolledOnRequest { why: Outdated::Image }
    );
    let mut asked = holding(pool("p").annotation("geass.dev/roll-before", &now().to_string()));
    assert_eq!(replaced(&asked.plan()), ["p-a"]);
    asked.volume_copies.insert("p-a".into());
    assert_eq!(replaced(&asked.plan()), ["p-b"]);
    let scratch = busy(new_image())
        .and([pod("p-a", "3", "1Gi").spec("volumes: [{name: a, emptyDir: {}}]").on("p-a")])
        .plan();
    assert_eq!(
        scratch.node("p-a"),
        NodeCause::Anchored { by: "default/p-a".into(), anchor: Anchor::EmptyDir }
    );
}

#[test]
fn a_replacement_that_cannot_finish_is_given_up_and_not_bought_again_at_once() {
    let ready = busy(new_image()).and([successor(member("p-n")), node("p-n")]);
    let filled = ready.clone().and([pod("late", "3", "1Gi").on("p-n")]).plan();
    assert_eq!(
        (filled.abandoned, filled.removes_nothing(), filled.release),
        (false, true, vec!["p-n".to_owned()])
    );
    let held = ready.and([node("p-a").cordoned_by_geass(11 * MINUTE)]).plan();
    assert_eq!((held.abandoned, held.put_back), (true, vec!["p-a".to_owned()]));
    let after = |seconds| {
        busy(new_image().merged(json!({"status": {"lastAbandonedAt": ago(seconds)}}))).adds()
    };
    assert_eq!((after(59 * MINUTE), after(HOUR)), (vec![0], vec![1]));
}

#[test]
fn a_spot_notice_drains_at_once_and_buys_for_the_pods() {
    let noticed = accepted(member("p-a"), HOUR)
        .status("cloud: {instanceID: i-1}")
        .annotation("geass.dev/interrupted", "i-1");
    let closed = pool("p").spec("disruption: {maxNodes: 0}");
    let plan = busy(closed.clone()).and([noticed.clone()]).plan();
    assert_eq!((plan.add, plan.drain), (1, vec!["p-a".to_owned()]));
    assert!(
        busy(closed).and([noticed.status("cloud: {instanceID: i-2}")]).plan().removes_nothing()
    );
}

/// Each node is its size, and the CPUs of its one pod.
fn running(pool: Object, nodes: &[(&str, u32, &str)]) -> World {
    let mut world = shop(pool, &[]);
    for ((size, cpus, used), name) in nodes.iter().zip(["p-a", "p-b", "p-c"]) {
        let room =
            format!("allocatable: {{cpu: {}m, memory: {}Gi}}", cpus * 1000 - 250, cpus * 2 - 1);
        let machine = member(name).spec(&format!("cloud: {{size: {size}, region: one}}"));
        world = world.and([machine, node(name).status(&room), pod(name, used, "1Gi").on(name)]);
    }
    world.status().consolidation_since = Some(ago(HOUR));
    world
}

#[test]
fn one_node_or_several_give_way_to_cheaper_ones_after_a_wait() {
    let mut oversized = running(sourced("p"), &[("large", 16, "3")]);
    let plan = oversized.plan();
    assert_eq!(
        (bought(&plan), replaced(&plan), plan.removes_nothing()),
        (vec!["medium".to_owned()], vec!["p-a".to_owned()], true)
    );
    assert_eq!(plan.cost.map(|it| (it.before, it.after)), Some((0.32, 0.1)));
    oversized.status().consolidation_since = None;
    assert_eq!(
        oversized.plan().node("p-a"),
        NodeCause::CheaperLater { percent: 69, until: ahead(10 * MINUTE) }
    );

    let merged = running(sourced("p"), &[("small", 2, "1200m"); 3]).plan();
    assert_eq!((bought(&merged), replaced(&merged).len()), (vec!["medium".to_owned()], 3));
}

#[test]
fn nothing_is_replaced_for_a_small_saving_or_against_a_setting() {
    for spec in [
        "disruption: {minSavingPercent: 70}",
        "disruption: {consolidate: false}",
        "maxNodes: 1",
        "maxHourlyCost: 0.4",
    ] {
        assert_eq!(running(sourced("p").spec(spec), &[("large", 16, "3")]).adds(), [0], "{spec}");
    }
    assert_eq!(running(sourced("p"), &[("medium", 4, "3")]).adds(), [0]);
}

#[test]
fn a_small_saving_waits_for_the_end_of_the_paid_hour() {
    let adds = |minutes: u64| {
        let pair = running(sourced("p"), &[("small", 2, "1200m"); 2]);
        let started = |name| {
            member(name)
                .spec("cloud: {size: small, region: one}")
                .merged(json!({"metadata": {"creationTimestamp": ago(minutes * MINUTE)}}))
        };
        let mut world = pair.and(["p-a", "p-b"].map(started));
        world.markets[0].billing_step_seconds = Some(3600);
        world.adds()
    };
    assert_eq!((adds(65), adds(105)), (vec![0], vec![1]));
}
