//! What the planner understands of other controllers' objects and of other autoscalers' annotations.

use geass_planner::{Anchor, NodeCause, Obstacle, PodCause};
use serde_json::json;

use crate::world::*;

const AUTOSCALER: &str = "cluster-autoscaler.kubernetes.io";

/// Whether the node of this one pod goes, while another node has room.
fn fate(pod: Object, more: impl IntoIterator<Item = Object>) -> NodeCause {
    World::of([pool("p"), node("server"), pod.on("p-a")])
        .joined(&["p-a"])
        .and(more)
        .overdue()
        .plan()
        .node("p-a")
}

fn small() -> Object {
    pod("web", "100m", "100Mi").label("app", "web")
}

fn object(kind: &str, name: &str) -> Object {
    Object(json!({"kind": kind, "metadata": {"name": name}}))
}

#[test]
fn the_annotations_of_other_autoscalers_hold_and_release_pods() {
    let scratch = || small().spec("volumes: [{name: tmp, emptyDir: {}}]");
    let safe = format!("{AUTOSCALER}/safe-to-evict");
    let started = |seconds| small().merged(json!({"status": {"startTime": ago(seconds)}}));
    for (pod, anchor) in [
        (small().annotation(&safe, "False"), Some(Anchor::NotSafeForAutoscaler)),
        (small().annotation(&safe, "on-completion"), Some(Anchor::NotSafeForAutoscaler)),
        (small().annotation("karpenter.sh/do-not-disrupt", "true"), Some(Anchor::DoNotDisrupt)),
        (small().annotation("karpenter.sh/do-not-evict", "true"), Some(Anchor::DoNotDisrupt)),
        (
            started(HOUR).annotation("karpenter.sh/do-not-disrupt", "1h30m"),
            Some(Anchor::DoNotDisrupt),
        ),
        (started(2 * HOUR).annotation("karpenter.sh/do-not-disrupt", "1h30m"), None),
        (small().annotation(&safe, "false").annotation("geass.dev/safe-to-evict", "true"), None),
        (scratch().annotation(&safe, "true"), None),
        (scratch().annotation(&format!("{safe}-local-volumes"), "cache, tmp"), None),
        (scratch().annotation(&format!("{safe}-local-volumes"), "cache"), Some(Anchor::EmptyDir)),
        (scratch().spec("priority: -11"), None),
        (scratch().spec("priority: -10"), Some(Anchor::EmptyDir)),
    ] {
        let cause = fate(pod, []);
        match anchor {
            Some(anchor) => {
                assert_eq!(cause, NodeCause::Anchored { by: "default/web".into(), anchor })
            }
            None => assert!(cause.goes(), "{cause}"),
        }
    }
    for key in
        ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"]
    {
        assert_eq!(
            fate(small(), [node("p-a").annotation(key, "true")]),
            NodeCause::ScaleDownDisabled { annotation: key.into() }
        );
    }
    let patient = small().annotation(&format!("{AUTOSCALER}/pod-scale-up-delay"), "5m");
    assert_eq!(
        World::of([pool("p"), patient]).plan().pod("web"),
        PodCause::Delay { until: ahead(4 * MINUTE) }
    );
}

#[test]
fn no_drain_begins_that_a_budget_would_hold_or_that_would_fail_a_job() {
    let budget = |name, spec: &str| {
        object("PodDisruptionBudget", name)
            .spec(&format!("selector: {{matchLabels: {{app: web}}}}, {spec}"))
    };
    assert!(fate(small(), [budget("a", "maxUnavailable: 1")]).goes());
    assert!(matches!(
        fate(small(), [budget("a", "minAvailable: 100%")]),
        NodeCause::DisruptionBudget { .. }
    ));
    assert!(matches!(
        fate(small(), ["a", "b"].map(|it| budget(it, "maxUnavailable: 1"))),
        NodeCause::TwoBudgets { .. }
    ));
    assert!(
        fate(small(), [budget("a", "minAvailable: 1").with("metadata: {namespace: other}")]).goes()
    );

    let job = |spec: &str, failed: u32| {
        fate(
            small().owned_by("Job"),
            [object("Job", "owner").spec(spec).status(&format!("failed: {failed}"))],
        )
    };
    let ignoring = "podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}";
    assert!(job("", 5).goes() && job(&format!("backoffLimit: 0, {ignoring}"), 0).goes());
    assert!(
        [job("", 6), job("backoffLimit: 0", 0)]
            .iter()
            .all(|it| matches!(it, NodeCause::WouldFailJob { .. }))
    );
}

#[test]
fn two_drains_do_not_share_a_jobs_last_retry() {
    let pods = ["p-a", "p-b"].map(|node| pod(node, "100m", "100Mi").owned_by("Job").on(node));
    let drained = |retries: u32| {
        let job = object("Job", "owner").spec(&format!("backoffLimit: {retries}"));
        let busy = pod("busy", "1", "1Gi").on("server");
        let world =
            World::of([pool("p").spec("disruption: {maxNodes: 2}"), node("server"), busy, job]);
        world.joined(&["p-a", "p-b"]).and(pods.clone()).overdue().plan().drain.len()
    };
    assert_eq!((drained(1), drained(2)), (1, 2));
}

#[test]
fn any_resource_makes_a_node_busy_and_its_own_agents_do_not() {
    let with_gpu = node("p-a").status("allocatable: {nvidia.com/gpu: '1'}");
    let training =
        small().spec("containers: [{name: a, resources: {limits: {nvidia.com/gpu: '1'}}}]");
    assert_eq!(fate(training, [with_gpu]), NodeCause::Busy { percent: 100, threshold: 50 });
    let tied = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: \
                [{matchFields: [{key: metadata.name, operator: In, values: [p-a]}]}]}}}";
    let heavy = || pod("agent", "3", "1Gi");
    assert!(fate(heavy().owned_by("NodeAgent").spec(tied), []).goes());
    assert!(fate(heavy().annotation(&format!("{AUTOSCALER}/daemonset-pod"), "true"), []).goes());
    assert!(matches!(fate(small().spec(tied), []), NodeCause::NoRoomElsewhere { .. }));
}

fn database(number: usize, place: (&str, &str)) -> [Object; 2] {
    let name = format!("db-{number}");
    let term =
        json!({"matchExpressions": [{"key": place.0, "operator": "In", "values": [place.1]}]});
    let spec = json!({
        "claimRef": {"namespace": "default", "name": name}, "csi": {"driver": "disks", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let pod = pod(&name, "100m", "100Mi")
        .spec(&format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {name}}}}}]"));
    [object("PersistentVolume", &name).merged(json!({"spec": spec})), pod]
}

#[test]
fn a_volume_decides_the_region_even_by_its_drivers_own_label() {
    let pools = ["one", "two"].map(|name| {
        pool(name)
            .status(&format!("machine: {{labels: {{topology.kubernetes.io/region: {name}}}}}"))
    });
    let world = |place| World::of(pools.clone()).and(database(0, place));
    assert_eq!(world(("disks.example.com/location", "two")).adds(), [0, 1]);
    let plan = world(("disks.example.com/location", "three")).plan();
    assert_eq!(plan.pod("db-0"), PodCause::Blocked { obstacle: Obstacle::VolumeElsewhere });
}

#[test]
fn a_node_takes_only_as_many_volumes_as_it_can_attach() {
    let linux = ("kubernetes.io/os", "linux");
    let world = World::of([pool("p"), member("p-a"), node("p-a").label(linux.0, linux.1)])
        .and((0..5).flat_map(|it| database(it, linux)));
    assert_eq!(world.adds(), [0]);
    let limits = object("CSINode", "p-a")
        .spec("drivers: [{name: disks, nodeID: a, allocatable: {count: 2}}]");
    assert_eq!(world.and([limits]).adds(), [2]);
}

#[test]
fn a_label_is_learned_from_all_nodes_and_not_again_once_a_new_node_lacked_it() {
    let full = |name: &str, label: bool| {
        let node = if label { node(name).label("example.com/fast", "yes") } else { node(name) };
        [member(name), node, pod(name, "4", "1Gi").on(name)]
    };
    let start = || World::of([pool("p"), small().spec("nodeSelector: {example.com/fast: 'yes'}")]);
    let mut learned = start().and(full("p-a", true));
    assert_eq!(learned.adds(), [1]);
    learned.status().observed = learned.plan().observed;
    let mut from_zero = start();
    from_zero.status().observed = learned.plan().observed;
    assert_eq!(from_zero.adds(), [1]);
    let lacking = learned.clone().and(full("p-b", false)).plan();
    assert_eq!(lacking.add, 0);
    learned.status().observed = lacking.observed;
    assert_eq!(learned.adds(), [0]);
}
