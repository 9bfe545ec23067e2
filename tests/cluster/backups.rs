//! Restores on the real API server, whose garbage collector runs.

use geass_test_cluster::{Cloud, TestCluster, kind, text, wait_until};
use serde_json::{Value, json};

use crate::support::*;

const ALL: &str = "secrets,geass";

fn kubectl(cluster: &TestCluster, line: &str, input: &str) -> String {
    let words: Vec<_> = line.split(' ').chain(["--namespace=geass-system"]).collect();
    cluster.api.kubectl(&words, input).unwrap_or_else(|why| panic!("{line}: {why}"))
}

fn saved(cluster: &TestCluster, kinds: &str) -> Vec<Value> {
    let list: Value =
        serde_json::from_str(&kubectl(cluster, &format!("get {kinds} --output=json"), "")).unwrap();
    list["items"].as_array().unwrap().clone()
}

/// With no operator running.
fn lose(cluster: &TestCluster, kinds: &str) {
    for name in kubectl(cluster, &format!("get {kinds} --output=name"), "").lines() {
        kubectl(
            cluster,
            &format!(r#"patch {name} --type=merge --patch={{"metadata":{{"finalizers":null}}}}"#),
            "",
        );
        kubectl(cluster, &format!("delete {name} --ignore-not-found"), "");
    }
}

/// What the operator has made again meanwhile stays as it is.
fn apply(cluster: &TestCluster, objects: &[Value]) {
    for object in objects {
        if let Err(why) = cluster.api.kubectl(&["apply", "--filename=-"], &object.to_string()) {
            assert!(
                why.contains("Conflict") || why.contains("AlreadyExists") || why.contains("uid"),
                "{why}"
            );
        }
    }
}

fn expect_the_same(cluster: &TestCluster, cloud: &Cloud, machines: &[String]) {
    wait_for_ready_nodes(cluster, "data", 2);
    assert_eq!((cloud.billing(), cloud.ever_made().len()), (machines.to_vec(), 2));
    assert_eq!(names(&cluster.api.list(kind::GEASS_NODE)).len(), 2);
}

#[test]
fn every_kind_of_restore_keeps_the_same_machines() {
    installed(|cluster, geass| {
        let operator = geass.operator("");
        let cloud = cluster.cloud("Hetzner");
        cluster.api.apply(&cloud.connection("cloud")).unwrap();
        let manifest = fixed_pool(
            "data",
            "cx23",
            2,
            json!({"storage": "Allow", "maxNodes": 4, "orphanPolicy": "Delete"}),
        );
        cluster.api.apply(&manifest).unwrap();
        let pool = wait_for_ready_nodes(cluster, "data", 2);
        let machines = cloud.billing();
        drop(operator);

        // A backup of release 1.0.0, whose nodes name the pool's UID. Kubernetes collects them.
        let mut backup = saved(cluster, ALL);
        let owner = json!({"apiVersion": pool["apiVersion"], "kind": pool["kind"], "name": "data", "uid": pool["metadata"]["uid"], "controller": true});
        for node in backup.iter_mut().filter(|it| it["kind"] == "GeassNode") {
            node["metadata"]["ownerReferences"] = json!([owner]);
        }
        lose(cluster, ALL);
        apply(cluster, &backup);
        wait_until("the garbage collector", || {
            cluster
                .api
                .list(kind::GEASS_NODE)
                .iter()
                .all(|it| it["metadata"]["deletionTimestamp"].is_string())
        });
        let operator = geass.operator("");
        expect_the_same(cluster, &cloud, &machines);
        drop(operator);

        // Today's backup, in both orders, under a running operator.
        for _ in 0..2 {
            backup = if backup[0]["kind"] == "Secret" {
                saved(cluster, ALL).into_iter().rev().collect()
            } else {
                saved(cluster, ALL)
            };
            lose(cluster, ALL);
            let _operator = geass.operator("");
            apply(cluster, &backup);
            expect_the_same(cluster, &cloud, &machines);
        }

        // Manifests alone: no node, no key, and no identity.
        let mut manifests = saved(cluster, "geassclusters,geasscloudconnections");
        for object in &mut manifests {
            object["metadata"] =
                json!({"name": object["metadata"]["name"], "namespace": "geass-system"});
            object["spec"].as_object_mut().unwrap().remove("identity");
        }
        lose(cluster, "geass");
        machines
            .iter()
            .for_each(|name| cluster.api.delete(kind::SECRET, &format!("{name}-hostkey")));
        apply(cluster, &manifests);
        cluster.api.apply(&manifest).unwrap();
        let _operator = geass.operator("");
        expect_the_same(cluster, &cloud, &machines);

        // `kubectl replace` drops finalizers, and the identity that the manifest lacks.
        let mut node = cluster.api.get(kind::GEASS_NODE, &machines[0]).unwrap();
        node["metadata"] = json!({"name": machines[0], "namespace": "geass-system", "labels": node["metadata"]["labels"]});
        for object in manifests.iter().chain([&node]) {
            kubectl(cluster, "replace --filename=-", &object.to_string());
        }
        for (kind, name) in [
            (kind::CLUSTER, "default"),
            (kind::CONNECTION, "cloud"),
            (kind::GEASS_NODE, &machines[0]),
        ] {
            cluster.api.wait(kind, name, |it| it["metadata"]["finalizers"][0].is_string());
        }
        cluster.api.wait(kind::CLUSTER, "default", |it| !text(it, "/spec/identity").is_empty());
        expect_the_same(cluster, &cloud, &machines);
        delete_and_wait(cluster, kind::POOL, "data");
        assert_eq!(cloud.billing(), [""; 0]);
    });
}

#[test]
fn an_older_etcd_keeps_the_machines_that_it_does_not_know() {
    installed(|cluster, geass| {
        let operator = geass.operator("");
        let cloud = cluster.cloud("Hetzner");
        cluster.api.apply(&cloud.connection("cloud")).unwrap();
        cluster
            .api
            .apply(&fixed_pool("data", "cx23", 1, json!({"storage": "Allow", "maxNodes": 4})))
            .unwrap();
        wait_for_ready_nodes(cluster, "data", 1);
        drop(operator);
        cluster.api.patch(kind::POOL, "data", json!({"spec": {"minNodes": 2}}));
        cluster.save_etcd("older.db");

        let operator = geass.operator("");
        wait_for_ready_nodes(cluster, "data", 2);
        let machines = cloud.billing();
        drop(operator);
        cluster.restore_etcd("older.db");
        assert_eq!(cluster.api.list(kind::GEASS_NODE).len(), 1);

        let _operator = geass.operator("");
        for name in &machines {
            cluster
                .api
                .wait(kind::GEASS_NODE, name, |it| it["status"]["cloud"]["state"] == "running");
        }
        cluster.api.wait(kind::POOL, "data", |it| {
            it["status"]["nodes"] == 2 && it["status"]["phase"] != "Pending"
        });
        assert_eq!((cloud.billing(), cloud.ever_made().len()), (machines, 2));
        delete_and_wait(cluster, kind::POOL, "data");
        assert_eq!(cloud.billing(), [""; 0]);
    });
}
