//! A service answers every request while its pool is rolled and then consolidated.

use geass_test_cluster::{Distribution, IMAGE, TestCluster, kind, text, wait_until};
use serde_json::{Value, json};

use super::set_up::{Pool, with_commands};
use crate::support::*;

const REPLICAS: usize = 4;

/// Two pods fill a real node. Like any service, one goes on answering until its address is withdrawn.
fn shop() -> String {
    let labels = json!({"app": "shop"});
    let container = json!({
        "name": "web", "image": IMAGE, "resources": {"requests": {"cpu": "800m"}},
        "command": ["sh", "-c", "mkdir /www; hostname >/www/index.html; exec httpd -f -p 8080 -h /www"],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2, "timeoutSeconds": 10},
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", "8"]}}},
    });
    let pod = json!({
        "nodeSelector": {"geass.dev/pool": "any"}, "terminationGracePeriodSeconds": 9,
        "tolerations": [{"key": "geass.dev/ephemeral", "operator": "Exists"}], "containers": [container],
    });
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "shop"},
        "spec": {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "shop"},
        "spec": {"selector": labels, "ports": [{"port": 8080}]},
    });
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "shop"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels}},
    });
    format!("{deployment}\n{service}\n{budget}")
}

fn members(cluster: &TestCluster) -> Vec<Value> {
    let mut all = cluster.api.list(kind::GEASS_NODE);
    all.retain(|node| node["metadata"]["labels"]["geass.dev/pool"] == "any");
    all
}

/// One after another, since each may take a while.
fn wait_until_replaced(cluster: &TestCluster, old: &[String]) {
    for left in (0..old.len()).rev() {
        wait_until("a node to be replaced", || {
            names(&members(cluster)).iter().filter(|it| old.contains(it)).count() <= left
        });
    }
    wait_for_pods(cluster, "shop", REPLICAS);
}

#[test]
fn a_service_answers_every_request_through_a_roll_and_a_consolidation() {
    with_commands(Distribution::K3S_WIREGUARD, |nodes, geass| {
        let (cluster, cloud) = (&nodes.cluster, nodes.cloud("hetzner"));
        let clients = Pool::add(nodes, &cloud, "client", 1, json!({}));
        geass.run(
            "pools create any --source hetzner --allow-size cx33 --max 5 --autoscale --scale-up-delay-seconds 5 \
             --scale-down-after-minutes 1 --scale-down-delay-after-add-minutes 1",
        ).ok();
        cluster.api.apply(&shop()).unwrap();
        let client = clients.members().remove(0).pod;
        wait_for_pods(cluster, "shop", REPLICAS);
        let service = cluster.api.get(kind::SERVICE, "shop").unwrap();
        let request =
            format!("timeout 20 wget -qO- http://{}:8080/", text(&service, "/spec/clusterIP"));
        let on_client =
            |script: &str| cluster.api.kubectl(&["exec", &client, "--", "sh", "-c", script], "");
        wait_until("the service to answer", || {
            on_client(&format!("for n in $(seq 30); do {request} || exit; done")).is_ok()
        });
        on_client(&format!("(while sleep 0.2; do {request} || echo failed $(date); done) >/answers 2>&1 </dev/null &")).unwrap();

        let first = names(&members(cluster));
        assert_has(&geass.run("pools roll any").ok(), "replaces 2 of");
        wait_until_replaced(cluster, &first);
        let rolled = names(&members(cluster));
        geass.run("pools update any --allow-size cx23,cx33").ok();
        assert_eq!(
            serde_json::from_str::<Value>(&geass.run("pools show any -o json").ok()).unwrap()["outdated"],
            json!({})
        );
        wait_until_replaced(cluster, &rolled);
        wait_for_ready_nodes(cluster, "any", 2);
        assert!(members(cluster).iter().all(|node| node["spec"]["cloud"]["size"] == "cx23"));

        let answers = on_client("cat /answers").unwrap();
        assert_eq!(answers.lines().find(|line| !line.starts_with("shop-")), None);
        let pods = std::collections::BTreeSet::from_iter(answers.lines());
        assert!(pods.len() >= 3 * REPLICAS - 1, "{pods:?}");
        println!("{} requests, answered by {} pods", answers.lines().count(), pods.len());
        assert_has(&geass.run("pools spending").ok(), "This is an estimate");
        cluster.api.delete(kind::BUDGET, "shop");
        delete_and_wait(cluster, kind::POOL, "any");
        clients.delete_and_assert_nothing_is_left();
    });
}
