//! What a pod asks of a node, and of the pods around it.

use geass_planner::{NodeCause, Obstacle, PodCause};

use crate::world::*;

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn web() -> Object {
    pod("web", "100m", "100Mi").label("app", "web")
}

fn placed() -> Object {
    pool("p").spec("placement: {region: eu, zone: a, tags: [{name: fast}]}")
}

fn nodes_for(count: usize, pod: Object) -> u32 {
    World::of([placed()]).and(pods(count, &pod)).plan().add
}

fn peer_rule(pod: Object, kind: &str, app: &str, key: &str) -> Object {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
    pod.spec(&format!("affinity: {{{kind}: {{{REQUIRED}: [{term}]}}}}"))
}

fn spread(key: &str, more: &str) -> Object {
    web().spec(&format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: {key}, \
         whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: web}}}}, {more}}}]"
    ))
}

#[test]
fn a_node_selector_sees_the_pools_placement_and_the_machine() {
    for (selector, nodes) in [
        ("topology.kubernetes.io/region: eu, tag.geass.dev/fast: 'true'", 1),
        ("kubernetes.io/os: linux, kubernetes.io/arch: amd64, geass.dev/pool: p", 1),
        ("topology.kubernetes.io/region: us", 0),
        ("kubernetes.io/arch: arm64", 0),
        ("kubernetes.io/hostname: p-a", 0),
    ] {
        assert_eq!(
            nodes_for(1, web().spec(&format!("nodeSelector: {{{selector}}}"))),
            nodes,
            "{selector}"
        );
    }
    let arm = web().spec("nodeSelector: {kubernetes.io/arch: arm64}");
    let cause = PodCause::NodeSelector { requires: "kubernetes.io/arch=arm64".into() };
    assert_eq!(World::of([pool("p"), arm.clone()]).plan().pod("web"), cause);
    assert_eq!(World::of([pool("p").status("machine: {arch: arm64}"), arm]).adds(), [1]);
}

#[test]
fn one_term_of_a_node_affinity_must_hold() {
    let term = |rule: &str| format!("{{matchExpressions: [{{key: {ZONE}, {rule}}}]}}");
    for (terms, nodes) in [
        (term("operator: In, values: ['1', '2']"), 1),
        (term("operator: NotIn, values: ['2']"), 0),
        (term("operator: Exists"), 1),
        (term("operator: DoesNotExist"), 0),
        (term("operator: Gt, values: ['1']"), 1),
        (term("operator: Lt, values: ['2']"), 0),
        (format!("{}, {}", term("operator: DoesNotExist"), term("operator: Exists")), 1),
        ("{}".to_owned(), 0),
        ("{matchFields: [{key: metadata.name, operator: In, values: [a]}]}".to_owned(), 0),
    ] {
        let pod = web().spec(&format!(
            "affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{terms}]}}}}}}"
        ));
        assert_eq!(
            World::of([pool("p").spec("placement: {zone: '2'}"), pod]).adds(),
            [nodes],
            "{terms}"
        );
    }
}

#[test]
fn each_taint_needs_its_toleration() {
    for (toleration, nodes) in [
        ("{operator: Exists}", 1),
        ("{key: geass.dev/ephemeral, value: 'true', effect: NoSchedule}", 1),
        ("{key: geass.dev/ephemeral, value: 'false'}", 0),
        ("{key: geass.dev/ephemeral, operator: Exists, effect: NoExecute}", 0),
        ("{key: other, operator: Exists}", 0),
    ] {
        assert_eq!(
            nodes_for(1, web().spec(&format!("tolerations: [{toleration}]"))),
            nodes,
            "{toleration}"
        );
    }
    assert_eq!(
        World::of([pool("p").spec("storage: Allow"), web().spec("tolerations: []")]).adds(),
        [1]
    );
    let reserved = pool("p").spec("placement: {tags: [{name: pci, compliance: true}]}");
    let taint = "tag.geass.dev/pci=compliance:NoSchedule".to_owned();
    assert_eq!(
        World::of([reserved, web()]).plan().pod("web"),
        PodCause::MissingToleration { taint }
    );
}

#[test]
fn a_pod_reserves_what_the_scheduler_reckons() {
    let init = |cpu: &str| format!("{{name: i, resources: {{requests: {{cpu: {cpu}}}}}}}");
    let sidecar = "{name: s, restartPolicy: Always, resources: {requests: {cpu: 2}}}";
    for (spec, reserved) in [
        (format!("initContainers: [{}, {}]", init("5"), init("6")), "6"),
        (format!("initContainers: [{}]", init("1")), "4"),
        (format!("initContainers: [{sidecar}]"), "6"),
        (format!("initContainers: [{sidecar}, {}]", init("7")), "9"),
        (format!("initContainers: [{}, {sidecar}]", init("7")), "7"),
        ("overhead: {cpu: 250m}".to_owned(), "4250m"),
        ("resources: {requests: {cpu: 5}}, overhead: {cpu: 1}".to_owned(), "6"),
        ("resources: {limits: {cpu: 9}}".to_owned(), "4"),
        ("containers: [{name: a}], resources: {limits: {cpu: 9}}".to_owned(), "9"),
        ("containers: [{name: a, resources: {limits: {cpu: 8}}}]".to_owned(), "8"),
        (
            "containers: [{name: a, resources: {limits: {cpu: 8}, requests: {cpu: 5}}}]".to_owned(),
            "5",
        ),
    ] {
        let cause = World::of([pool("p"), pod("web", "4", "1Gi").spec(&spec)]).plan().pod("web");
        let expected = PodCause::TooLarge {
            resource: "cpu".into(),
            needs: reserved.into(),
            offers: "3750m".into(),
        };
        assert_eq!(cause, expected, "{spec}");
    }
}

#[test]
fn daemon_sets_take_their_share_of_each_node_that_they_would_run_on() {
    let agent = || pod("agent", "1", "100Mi");
    let with = |daemon| {
        World::of([pool("p"), daemon_set(daemon)]).and(pods(6, &pod("web", "1", "1Gi"))).adds()
    };
    assert_eq!(with(agent()), [3]);
    assert_eq!(with(agent().spec("tolerations: []")), [2]);
    assert_eq!(with(agent().spec("nodeSelector: {gpu: 'yes'}")), [2]);
}

#[test]
fn a_daemon_set_is_counted_once_on_a_new_node_whether_or_not_its_pod_is_there() {
    let agent = pod("agent", "1", "100Mi").owned_by("DaemonSet");
    let fresh = [pool("p"), daemon_set(agent.clone()), member("p-a"), node("p-a").ready("True", 5)];
    for there in [None, Some(agent.on("p-a"))] {
        let adds = |count| {
            World::of(fresh.clone())
                .and(there.clone())
                .and(pods(count, &pod("web", "1", "1Gi")))
                .adds()
        };
        assert_eq!((adds(3), adds(4)), (vec![0], vec![1]));
    }
}

#[test]
fn a_host_port_is_taken_once_on_a_node() {
    let listening = |port: &str| {
        web().spec(&format!("containers: [{{name: c, ports: [{{containerPort: 80, {port}}}]}}]"))
    };
    assert_eq!(nodes_for(3, listening("hostPort: 80")), 3);
    assert_eq!(nodes_for(3, listening("")), 1);
    assert_eq!(nodes_for(3, listening("").spec("hostNetwork: true")), 3);

    let beside = |port| {
        World::of([
            pool("p"),
            daemon_set(listening("hostPort: 80, hostIP: 10.0.0.1")),
            listening(port),
        ])
        .plan()
    };
    assert_eq!(beside("hostPort: 80").pod("web"), PodCause::HostPort { port: "80/TCP".into() });
    assert_eq!(beside("hostPort: 80, protocol: UDP").add, 1);
    assert_eq!(beside("hostPort: 80, hostIP: 10.0.0.2").add, 1);
}

#[test]
fn an_extended_resource_counts_once_a_node_has_shown_it() {
    let train = web().spec("containers: [{name: c, resources: {limits: {example.com/gpu: 1}}}]");
    assert_eq!(nodes_for(1, train.clone()), 0);
    let gpus = node("p-a").status("allocatable: {example.com/gpu: 2}");
    assert_eq!(World::of([pool("p"), member("p-a"), gpus]).and(pods(5, &train)).adds(), [2]);
}

#[test]
fn a_request_for_disk_is_met_before_any_node_is_known() {
    let scratch = |size: &str| {
        web().spec(&format!("containers: [{{name: c, resources: {{requests: {{cpu: 3, ephemeral-storage: {size}}}}}}}]"))
    };
    assert_eq!((nodes_for(3, scratch("1Gi")), nodes_for(3, scratch("500Gi"))), (3, 1));
}

#[test]
fn a_node_takes_at_most_110_pods() {
    let tiny = || pod("tiny", "0", "0");
    assert_eq!((nodes_for(110, tiny()), nodes_for(111, tiny())), (1, 2));
}

#[test]
fn anti_affinity_takes_a_place_for_each_pod() {
    assert_eq!(nodes_for(3, peer_rule(web(), "podAntiAffinity", "web", HOST)), 3);
    let by_zone = World::of([placed()])
        .and(pods(3, &peer_rule(web(), "podAntiAffinity", "web", ZONE)))
        .plan();
    assert_eq!(
        (by_zone.add, by_zone.pod("web-2")),
        (1, PodCause::PodAntiAffinity { key: ZONE.into() })
    );
}

#[test]
fn a_running_pods_anti_affinity_keeps_others_of_its_namespace_out() {
    let loner = peer_rule(pod("loner", "1", "1Gi"), "podAntiAffinity", "web", ZONE).on("old");
    let world = || World::of([placed(), node("old").label(ZONE, "a"), loner.clone()]);
    assert_eq!(world().and([web()]).adds(), [0]);
    assert_eq!(world().and([web().with("metadata: {namespace: other}")]).adds(), [1]);
}

#[test]
fn affinity_buys_only_where_the_other_pod_is_or_will_be() {
    let cache = || pod("cache", "50m", "50Mi").label("app", "cache");
    let beside = |key| {
        World::of([
            placed(),
            node("old").label(ZONE, "a"),
            peer_rule(web(), "podAffinity", "cache", key),
        ])
    };
    assert_eq!(
        beside(HOST).and([cache().on("old")]).plan().pod("web"),
        PodCause::PodAffinity { key: HOST.into() }
    );
    assert_eq!(beside(ZONE).and([cache().on("old")]).adds(), [1]);
    assert_eq!(beside(ZONE).adds(), [0]);
    assert_eq!(beside(HOST).and([cache()]).plan().pending_pods, 2);
    assert_eq!(nodes_for(60, peer_rule(web(), "podAffinity", "web", HOST)), 1);
}

#[test]
fn spread_over_hosts_counts_a_full_node_that_has_none() {
    let beside =
        |pod: Object, other: Object| World::of([pool("p"), other]).and(pods(3, &pod)).adds();
    let tainted = || node("old").spec("taints: [{key: k, effect: NoSchedule}]");
    assert_eq!(beside(spread(HOST, ""), tainted()), [3]);
    assert_eq!(beside(spread(HOST, "nodeTaintsPolicy: Honor"), tainted()), [1]);
    assert_eq!(
        beside(spread(HOST, "").spec("nodeSelector: {geass.dev/pool: p}"), node("old")),
        [1]
    );
    assert_eq!(nodes_for(5, spread(HOST, "minDomains: 3")), 3);
}

#[test]
fn spread_over_zones_buys_only_in_a_zone_that_may_have_more() {
    let zones = [node("a").label(ZONE, "a"), node("b").label(ZONE, "b"), web().on("a")];
    let waiting = spread(ZONE, "").with("metadata: {name: next}");
    let in_zone = |placement: &str| {
        World::of([pool("p").spec(placement), waiting.clone()]).and(zones.clone()).plan()
    };
    assert_eq!(in_zone("placement: {zone: b}").add, 1);
    assert_eq!(in_zone("placement: {zone: a}").pod("next"), PodCause::Spread { key: ZONE.into() });
    assert_eq!(in_zone("").add, 0);
}

#[test]
fn pods_that_must_be_apart_are_not_moved_together() {
    for rule in [peer_rule(web(), "podAntiAffinity", "web", HOST), spread(HOST, "minDomains: 2")] {
        let apart = pods(2, &rule).into_iter().zip(["p-a", "p-b"]).map(|(pod, node)| pod.on(node));
        let plan = World::of([pool("p")]).joined(&["p-a", "p-b"]).and(apart).overdue().plan();
        assert_eq!(plan.node("p-a"), NodeCause::NoRoomElsewhere { by: "default/web-0".into() });
        assert!(plan.removes_nothing());
    }
}

#[test]
fn a_pod_that_cannot_be_judged_neither_buys_nor_moves() {
    let by_team = format!(
        "affinity: {{podAffinity: {{{REQUIRED}: [{{topologyKey: {HOST}, labelSelector: {{}}, namespaceSelector: {{matchLabels: {{team: a}}}}}}]}}}}"
    );
    for (spec, obstacle) in [
        ("resourceClaims: [{name: gpu}]", Obstacle::DeviceClaim),
        (&by_team, Obstacle::NamespaceLabels),
    ] {
        assert_eq!(
            World::of([pool("p"), web().spec(spec)]).plan().pod("web"),
            PodCause::Blocked { obstacle }
        );
        let running =
            World::of([pool("p"), node("other"), web().spec(spec).on("p-a")]).joined(&["p-a"]);
        assert!(running.overdue().plan().removes_nothing());
    }
}
