//! The operator as a service: two replicas, their rights, their routes and their end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use geass_test_cluster::{
    CONTROL_PLANE, Cloud, Moment, Operator, TestCluster, holds_for, kind, text, wait_for,
    wait_until,
};
use serde_json::json;

use crate::support::*;

#[test]
fn two_replicas_give_one_node_one_machine() {
    installed(|cluster, geass| {
        // It has neither unique names nor idempotency tokens to prevent a second machine.
        let cloud = cluster.cloud("DigitalOcean");
        cluster.api.apply(&cloud.connection("cloud")).unwrap();
        let replica = |role: &str| {
            // The frozen leader's lease has to run out for real, or it could still lead on waking.
            let replica = Arc::new(geass.operator("--lease-seconds 30"));
            wait_until(role, || replica.get("/readyz").is_ok_and(|answer| answer.trim() == role));
            replica
        };
        let (first, second) = (replica("leading"), replica("standing by"));
        it_has_few_rights_and_runs_on_the_control_plane(cluster);
        assert_has(&second.get("/metrics").unwrap(), "geass_leader 0");
        assert_eq!(second.get("/healthz"), Ok("ok\n".into()));

        cluster.api.apply(&fixed_pool("web", "s-2vcpu-4gb", 2, json!({}))).unwrap();
        wait_for_ready_nodes(cluster, "web", 2);
        assert!(!second.get("/metrics").unwrap().contains("geass_driver_calls_total"));

        grow_while_the_leader_gets(cluster, &cloud, &first, "KILL", 3);
        let third = replica("standing by");
        grow_while_the_leader_gets(cluster, &cloud, &second, "STOP", 4);
        second.signal("CONT");
        assert_eq!(wait_for("the old leader to end", || second.exit()).code(), Some(1));
        assert_has(&second.log(), "could not renew its lease");

        a_machine_that_outlives_its_delete_keeps_its_record(cluster, &cloud);
        the_metrics_count_calls_and_errors(cluster, &cloud, &third);
        delete_and_wait(cluster, kind::POOL, "web");
        assert_eq!(cloud.billing(), [""; 0]);
        assert_eq!(cloud.most_machines_at_once(), 4);

        third.signal("TERM");
        assert_eq!(wait_for("a clean end", || third.exit()).code(), Some(0));
        assert_eq!(text(&cluster.api.list(kind::LEASE)[0], "/spec/holderIdentity"), "");
    });
}

fn it_has_few_rights_and_runs_on_the_control_plane(cluster: &TestCluster) {
    for (right, expected) in [
        ("get secrets --namespace=geass-system", true),
        ("get secrets --namespace=kube-system", false),
        ("create pods --namespace=geass-system", false),
        ("delete pods --namespace=default", false),
        ("create clusterrolebindings", false),
    ] {
        let line =
            format!("auth can-i {right} --as=system:serviceaccount:geass-system:geass-operator");
        let answer = cluster.api.kubectl(&Vec::from_iter(line.split(' ')), "");
        assert_eq!(answer.is_ok(), expected, "{right}");
    }
    wait_until("its Deployment's pod to be bound", || {
        let pods =
            cluster.api.request("GET", "/api/v1/namespaces/geass-system/pods", None).unwrap();
        pods["items"][0]["spec"]["nodeName"] == CONTROL_PLANE
    });
}

/// The signal comes after the cloud has made the machine, and before the leader has heard of it.
fn grow_while_the_leader_gets(
    cluster: &TestCluster,
    cloud: &Cloud,
    leader: &Arc<Operator>,
    signal: &'static str,
    nodes: u32,
) {
    let (leader, is_sent) = (leader.clone(), Arc::new(AtomicBool::new(false)));
    let sent = is_sent.clone();
    cloud.intercept(move |call| {
        let is_made =
            (call.moment, call.method, call.path) == (Moment::After, "POST", "/v2/droplets");
        if is_made && !sent.swap(true, Ordering::Relaxed) {
            leader.signal(signal);
        }
        None
    });
    cluster.api.patch(kind::POOL, "web", json!({"spec": {"minNodes": nodes, "maxNodes": nodes}}));
    wait_until("the leader to get its signal", || is_sent.load(Ordering::Relaxed));
    wait_for_ready_nodes(cluster, "web", nodes);
    assert_eq!(cloud.ever_made(), names(&cluster.api.list(kind::GEASS_NODE)));
}

fn a_machine_that_outlives_its_delete_keeps_its_record(cluster: &TestCluster, cloud: &Cloud) {
    let (machines, deletes) = (cloud.billing(), Arc::new(AtomicUsize::new(0)));
    let counted = deletes.clone();
    cloud.intercept(move |call| {
        (call.method == "DELETE").then(|| counted.fetch_add(1, Ordering::Relaxed)).map(|_| 204)
    });
    let start = Instant::now();
    cluster.api.delete(kind::GEASS_NODE, &machines[0]);
    wait_until("the delete to be tried again", || deletes.load(Ordering::Relaxed) >= 3);
    holds_for(2, "the record stays, and holds its place under the maximum", || {
        names(&cluster.api.list(kind::GEASS_NODE)) == machines
    });
    assert!(deletes.load(Ordering::Relaxed) as u64 <= 3 + 2 * start.elapsed().as_secs());

    cloud.intercept(|_| None);
    cluster.api.wait_until_gone(kind::GEASS_NODE, &machines[0]);
    assert!(!cloud.billing().contains(&machines[0]));
    wait_for_ready_nodes(cluster, "web", 4);
}

fn the_metrics_count_calls_and_errors(cluster: &TestCluster, cloud: &Cloud, leader: &Operator) {
    for revoked in [true, false] {
        cloud.control("revoke", json!({"on": revoked}));
        cluster.api.annotate(kind::CONNECTION, "cloud", "geass.dev/verify");
        cluster.api.wait(kind::CONNECTION, "cloud", |connection| {
            connection["status"]["available"] != revoked
                && connection["metadata"]["annotations"]["geass.dev/verify"].is_null()
        });
    }
    let metrics = leader.get("/metrics").unwrap();
    for line in [
        "geass_leader 1",
        r#"geass_driver_calls_total{connection="cloud",operation="create"} "#,
        r#"geass_driver_errors_total{connection="cloud",operation="verify",kind="credentials"} "#,
        r#"geass_budget_left{connection="cloud"} "#,
        r#"geass_pool_ready_nodes{pool="web"} 4"#,
    ] {
        assert_has(&metrics, line);
    }
}
