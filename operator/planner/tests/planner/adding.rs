//! Which pods buy nodes, and how many.

use geass_planner::{NodeCause, Obstacle, PodCause};
use serde_json::json;

use crate::world::*;

fn six_pods() -> World {
    World::of([pool("p")]).and(pods(6, &pod("web", "1", "2Gi")))
}

#[test]
fn six_pods_of_one_cpu_and_two_gibibytes_add_two_nodes() {
    let plan = six_pods().plan();
    assert_eq!((plan.add, plan.desired_nodes, plan.pending_pods), (2, 2, 6));
    assert_eq!(json!(plan.node_offers), json!({"cpu": "3750m", "memory": "7492Mi", "pods": "110"}));
    assert_eq!(plan.pod("web-5"), PodCause::NewNode { pool: "p".into(), number: 2 });
}

#[test]
fn a_pod_buys_only_once_its_delay_is_over() {
    let world = World::of([pool("p"), pod("web", "1", "1Gi").refused(29, "")]);
    let plan = world.plan();
    assert_eq!((plan.add, plan.look_again_at), (0, Some(ahead(1))));
    assert_eq!(plan.pod("web"), PodCause::Delay { until: ahead(1) });
    assert_eq!(world.plans_at(ahead(1))[0].add, 1);
}

#[test]
fn a_node_on_its_way_is_a_whole_node() {
    assert_eq!(six_pods().and([coming("p-a")]).adds(), [1]);
    assert_eq!(six_pods().and([coming("p-a"), coming("p-b")]).adds(), [0]);
    let registered = node("p-a").ready("False", 5);
    assert_eq!(six_pods().and([coming("p-a"), registered]).adds(), [1]);
}

#[test]
fn a_node_that_is_going_failed_down_or_overdue_is_no_room() {
    let slow = coming("p-a").merged(json!({"status": {"phaseSince": ago(HOUR)}}));
    for member in
        [coming("p-a").deleted(), coming("p-a").status("phase: Failed"), member("p-a"), slow]
    {
        assert_eq!(six_pods().and([member]).adds(), [2]);
    }
}

#[test]
fn the_room_of_another_node_counts_for_three_minutes() {
    let beside = |seconds| six_pods().and([node("other").ready("True", seconds)]).adds();
    assert_eq!((beside(179), beside(180)), (vec![1], vec![2]));
}

#[test]
fn a_new_nodes_startup_taint_and_late_device_buy_no_second_node() {
    let gpu = pod("train", "1", "1Gi")
        .spec("containers: [{name: c, resources: {limits: {example.com/gpu: 1}}}]");
    let known = pool("p").status("observed: [{size: medium, allocatable: {cpu: '4', memory: 8Gi, pods: '110', example.com/gpu: '1'}}]");
    let world = World::of([known, gpu]);
    assert_eq!(world.adds(), [1]);
    let tainted = node("p-a")
        .ready("True", 1)
        .spec("taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]");
    assert_eq!(
        world.and([member("p-a"), tainted]).plan().pod("train"),
        PodCause::HasRoom { on: "p-a".into() }
    );
}

#[test]
fn the_smallest_ready_node_is_the_measure() {
    let full = |name| pod(name, "4", "1Gi").on(name);
    let small = node("p-b").status("allocatable: {memory: 5Gi}");
    let world = six_pods().joined(&["p-a", "p-b"]).and([small, full("p-a"), full("p-b")]);
    assert_eq!(world.adds(), [3]);
}

#[test]
fn a_pod_larger_than_a_node_is_named_in_the_message() {
    let plan = World::of([pool("burst")]).and(pods(2, &pod("big", "1", "16Gi"))).plan();
    assert_eq!((plan.add, plan.pending_pods), (0, 0));
    assert_eq!(
        plan.notices,
        ["2 pods need more than a node of pool burst offers (3.75 CPU and 7.3 GiB)"]
    );
}

#[test]
fn one_machine_finds_out_that_a_size_is_smaller_than_listed_and_the_pool_remembers() {
    let mut world = World::of([pool("p")]).and(pods(4, &pod("big", "1", "7Gi")));
    assert_eq!(world.adds(), [1]);
    assert_eq!(world.plan().pod("big-3"), PodCause::Measuring { pool: "p".into() });
    assert_eq!(world.clone().and([coming("p-a")]).adds(), [0]);

    let real = node("p-a").status("allocatable: {memory: 6800Mi}");
    let seen = world.clone().and([member("p-a"), real]).overdue().plan();
    assert_eq!((seen.add, seen.drain), (0, vec!["p-a".to_owned()]));

    world.status().observed = seen.observed;
    let later = world.plan();
    assert_eq!((later.add, &later.observed), (0, &world.status().observed));
    assert!(
        matches!(later.pod("big-0"), PodCause::TooLarge { resource, .. } if resource == "memory")
    );
}

#[test]
fn doubtful_pods_do_not_take_the_nodes_that_were_bought_for_others() {
    let world = six_pods().and(pods(4, &pod("big", "1", "7Gi")));
    assert_eq!(world.adds(), [3]);
    assert_eq!(world.and(["p-a", "p-b", "p-c"].map(coming)).adds(), [0]);
}

#[test]
fn a_size_that_the_cloud_does_not_list_is_measured_with_one_node() {
    let world = World::of([pool("p").with("status: null")]).and(pods(200, &pod("web", "1", "2Gi")));
    assert_eq!(world.adds(), [1]);
    assert!(world.plan().node_offers.is_empty());
    assert_eq!(world.and([coming("p-a")]).adds(), [0]);
}

#[test]
fn a_pod_that_the_scheduler_has_not_refused_buys_nothing() {
    let web = || pod("web", "1", "1Gi");
    for (pod, cause) in [
        (web().with("status: null"), PodCause::Untried),
        (web().spec("schedulingGates: [{name: quota}]"), PodCause::Gated),
        (web().status("nominatedNodeName: a"), PodCause::Nominated { on: "a".into() }),
    ] {
        let plan = World::of([pool("p"), pod]).plan();
        assert_eq!((plan.add, plan.pod("web")), (0, cause));
    }
    for pod in [web().deleted(), web().status("phase: Failed"), web().owned_by("DaemonSet")] {
        let plan = World::of([pool("p"), pod]).plan();
        assert_eq!((plan.add, plan.reasons), (0, vec![]));
    }
}

#[test]
fn a_nominated_pod_holds_its_room() {
    let world = World::of([pool("p"), node("a").ready("True", 5), pod("web", "3", "1Gi")]);
    assert_eq!(world.adds(), [0]);
    assert_eq!(world.and([pod("first", "3", "1Gi").status("nominatedNodeName: a")]).adds(), [1]);
}

#[test]
fn a_pod_from_a_file_tries_every_node_first() {
    let untried = pods(6, &pod("web", "1", "2Gi").with("status: null"));
    let mut world = World::of([pool("p"), node("other")]).and(untried);
    assert!(world.pods.iter_mut().all(|pod| pod.assume_waited()));
    assert_eq!(world.adds(), [1]);
}

#[test]
fn a_volume_that_no_new_node_reaches_buys_nothing_and_holds_nothing() {
    for (message, obstacle) in [
        (
            "0/2 nodes are available: 2 node(s) had volume node affinity conflict.",
            Obstacle::VolumeElsewhere,
        ),
        (
            "0/1 nodes are available: 1 node(s) didn't match PersistentVolume's node affinity.",
            Obstacle::VolumeElsewhere,
        ),
        (
            "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.",
            Obstacle::ClaimUnbound,
        ),
        ("persistentvolumeclaim \"x\" not found", Obstacle::ClaimUnbound),
    ] {
        let world = World::of([pool("p"), pod("db", "1", "1Gi").refused(HOUR, message)]);
        assert_eq!(
            (world.adds(), world.plan().pod("db")),
            (vec![0], PodCause::Blocked { obstacle })
        );
        assert_eq!(world.joined(&["p-a"]).overdue().plan().drain, ["p-a"]);
    }
}

#[test]
fn a_node_that_the_scheduler_will_not_use_is_bought_once_and_not_in_a_loop() {
    let bought = pool("p").merged(json!({"status": {"lastScaleUpAt": ago(HOUR)}}));
    let hidden_volume =
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had volume node affinity conflict.";
    for message in ["0/3 nodes are available: 3 a plugin said no.", hidden_volume] {
        let refused = pods(4, &pod("odd", "3", "1Gi").refused(HOUR, message));
        let plan =
            World::of([bought.clone()]).joined(&["p-a", "p-b"]).and(refused).overdue().plan();
        assert_eq!((plan.add, &plan.drain), (0, &vec!["p-b".to_owned()]), "{message}");
        assert_eq!(plan.node("p-a"), NodeCause::Promised { to: "default/odd-0".into() });
    }
}

#[test]
fn spare_nodes_are_kept_beyond_what_pods_take() {
    let spare = || World::of([pool("p").scaling("spareNodes: 2")]);
    assert_eq!(spare().adds(), [2]);
    assert_eq!(spare().joined(&["p-a"]).and([coming("p-b")]).adds(), [0]);
    assert_eq!(spare().joined(&["p-a", "p-b"]).and([pod("web", "1", "1Gi").on("p-a")]).adds(), [1]);
    assert_eq!(spare().and([coming("p-a"), coming("p-b"), pod("web", "1", "1Gi")]).adds(), [1]);
}

#[test]
fn the_nodes_of_the_minimum_are_room_and_spare_too() {
    assert_eq!(
        six_pods().and([pool("p").spec("minNodes: 3").scaling("spareNodes: 1")]).adds(),
        [3]
    );
}

#[test]
fn an_inventory_tries_one_free_server_and_then_expects_others_like_it() {
    let servers = || {
        World::of([inventory("p", &["p-a", "p-b", "p-c", "p-d"])])
            .and(pods(6, &pod("web", "1", "2Gi")))
    };
    let elsewhere = member("p-a").with("metadata: {labels: null}");
    assert_eq!(servers().plan().hosts, ["p-a"]);
    assert_eq!(servers().and([elsewhere]).plan().hosts, ["p-b"]);

    let joined =
        [member("p-a").spec("cloud: null"), node("p-a"), pod("full", "4", "1Gi").on("p-a")];
    let plan = servers().and(joined).plan();
    assert_eq!((plan.add, plan.hosts), (2, vec!["p-b".to_owned(), "p-c".to_owned()]));
}

#[test]
fn an_inventory_picks_the_server_that_is_known_to_be_large_enough() {
    let known = inventory("p", &["small", "large"]).status(
        "observed: [{size: small, allocatable: {cpu: '2', memory: 4Gi, pods: '110'}}, \
         {size: large, allocatable: {cpu: '16', memory: 64Gi, pods: '110'}}]",
    );
    assert_eq!(World::of([known.clone(), pod("big", "8", "1Gi")]).plan().hosts, ["large"]);
    assert_eq!(World::of([known, pod("huge", "32", "1Gi")]).adds(), [0]);
}
