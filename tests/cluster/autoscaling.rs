//! A pool follows the load, with the real scheduler and the real eviction API.

use geass_test_cluster::{CONTROL_PLANE, Cloud, Geass, TestCluster, holds_for, kind, wait_until};
use serde_json::json;

use crate::support::*;

const POOL: &str = "
apiVersion: geass.geass.dev/v1alpha1
kind: GeassNodePool
metadata:
  name: peak
  namespace: geass-system
spec:
  connectionRef: cloud
  region: fsn1
  size: cx33
  fallbackSizes: [cx43]
  fallbackRegions: [hel1]
  storage: None
  minNodes: 0
  maxNodes: 5
  autoscaling:
    enabled: true
    minNodeLifetimeMinutes: 55
  orphanPolicy: Report
  placement:
    region: eu
    zone: hetzner-fsn1
";

#[test]
fn a_pool_follows_the_load() {
    installed(|cluster, geass| {
        let _operator = geass.operator("");
        let cloud = cluster.cloud("Hetzner");
        cluster.api.apply(&cloud.connection("cloud")).unwrap();
        cluster.api.apply(POOL).unwrap();
        let quickest = json!({
            "scaleUpDelaySeconds": 1, "scaleDownAfterMinutes": 1,
            "scaleDownDelayAfterAddMinutes": 1, "minNodeLifetimeMinutes": 0,
        });
        cluster.api.patch(kind::POOL, "peak", json!({"spec": {"autoscaling": quickest}}));
        wait_for_ready_nodes(cluster, "peak", 0);

        a_pod_that_no_node_would_help_buys_none(cluster, &cloud);
        let nodes = six_pods_add_exactly_two_nodes(cluster, &cloud);
        a_budget_holds_the_removal_of_a_spare_node(cluster, geass, &cloud, &nodes);

        delete_and_wait(cluster, kind::POOL, "peak");
        assert_eq!(cloud.billing(), [""; 0]);
        assert_eq!(cloud.ever_made(), nodes);
        assert_eq!(names(&cluster.api.list(kind::NODE)), [CONTROL_PLANE]);
    });
}

fn a_pod_that_no_node_would_help_buys_none(cluster: &TestCluster, cloud: &Cloud) {
    let intolerant = deployment("intolerant", 1, "1", "1Gi").replace("ephemeral", "other");
    cluster.api.apply(&format!("{intolerant}---\n{}", deployment("huge", 2, "5", "1Gi"))).unwrap();
    wait_for_message(
        cluster,
        kind::POOL,
        "peak",
        "2 pods need more than a node of pool peak offers",
    );
    wait_until("the pods to be told why", || {
        let events = cluster
            .api
            .kubectl(&["get", "events", "--field-selector=reason=NotAddingNode"], "")
            .unwrap();
        events.contains("pod/intolerant") && events.contains("it is too large")
    });
    holds_for(2, "no machine is bought", || cloud.ever_made().is_empty());
}

fn six_pods_add_exactly_two_nodes(cluster: &TestCluster, cloud: &Cloud) -> Vec<String> {
    cluster.api.apply(&deployment("web", 6, "1", "2Gi")).unwrap();
    let bound = wait_for_pods(cluster, "web", 6);
    let pool = wait_for_ready_nodes(cluster, "peak", 2);
    let nodes = cloud.ever_made();
    assert_eq!(bound, [0, 0, 0, 1, 1, 1].map(|index| nodes[index].clone()));
    assert_eq!(nodes.len(), 2);
    assert!(pool["status"]["estimatedHourlyCost"].as_f64().unwrap() > 0.0);

    let node = cluster.api.get(kind::NODE, &nodes[0]).unwrap();
    assert_eq!(taints(&node), ["geass.dev/ephemeral=true:NoSchedule"]);
    for (key, value) in [
        ("geass.dev/pool", "peak"),
        ("geass.dev/autoscaled", "true"),
        ("geass.dev/storage", "none"),
        ("topology.kubernetes.io/zone", "hetzner-fsn1"),
    ] {
        assert_eq!(node["metadata"]["labels"][key], value);
    }
    nodes
}

fn a_budget_holds_the_removal_of_a_spare_node(
    cluster: &TestCluster,
    geass: &Geass,
    cloud: &Cloud,
    nodes: &[String],
) {
    // A ReplicaSet that shrinks takes pods from its fullest nodes, which leaves one on each.
    cluster
        .api
        .apply(&format!("{}---\n{}", deployment("web", 6, "1", "2Gi"), strict_budget("web")))
        .unwrap();
    for replicas in (2..6).rev() {
        cluster.api.patch(kind::DEPLOYMENT, "web", json!({"spec": {"replicas": replicas}}));
        wait_for_pods(cluster, "web", replicas);
    }
    assert_eq!(wait_for_pods(cluster, "web", 2), nodes);

    wait_until("the budget to be the reason", || {
        geass.run("pools show peak").ok().matches("PodDisruptionBudget web allows no").count() == 2
    });
    // Longer than both of the pool's waits.
    holds_for(65, "no drain begins", || {
        cluster.api.list(kind::NODE).iter().all(|node| node["spec"]["unschedulable"] != true)
    });
    assert_eq!(wait_for_pods(cluster, "web", 2), nodes);
    assert_eq!(cloud.billing(), nodes);

    cluster.api.delete(kind::BUDGET, "web");

    wait_for_ready_nodes(cluster, "peak", 1);
    let staying = cloud.billing();
    assert_eq!(wait_for_pods(cluster, "web", 2), [staying[0].clone(), staying[0].clone()]);
    assert_eq!(staying.len(), 1);
}
