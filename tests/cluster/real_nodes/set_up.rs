//! A cluster with the operator, and pools whose nodes each run a web server.

use std::sync::Arc;

use geass_test_cluster::{
    Cloud, Distribution, Geass, IMAGE, Machine, RealNodes, TestCluster, is_ready, kind,
    test_with_real_nodes, text, wait_for, wait_until,
};
use serde_json::{Value, json};

use crate::support::*;

/// The GeassCluster has an empty spec, so the operator reads everything from the cluster.
pub fn with_operator(distribution: Distribution, scenario: impl FnOnce(&RealNodes)) {
    with_commands(distribution, |nodes, _| scenario(nodes));
}

pub fn with_commands(distribution: Distribution, scenario: impl FnOnce(&RealNodes, &Geass)) {
    test_with_real_nodes(distribution, |nodes| {
        let geass = geass(&nodes.cluster);
        geass.install();
        nodes.cluster.api.apply(&resource("GeassCluster", "default", json!({}))).unwrap();
        let _operator = geass.operator("");
        scenario(nodes, &geass);
        assert_all_is_in_order(&nodes.cluster);
    });
}

pub struct Pool<'a> {
    pub cluster: &'a TestCluster,
    pub cloud: Arc<Cloud>,
    pub name: String,
    nodes: usize,
}

/// A node of a pool, and the web server's pod on it.
pub struct Member {
    pub name: String,
    pub machine: Arc<Machine>,
    pub public: String,
    pub private: Option<String>,
    pub pod: String,
    pub pod_address: String,
    /// The address of the pool's Service.
    pub service: String,
}

impl<'a> Pool<'a> {
    /// It has the cloud's usual size and the settings that the cloud cannot do without, unless `spec`
    /// gives others.
    pub fn add(
        nodes: &'a RealNodes,
        cloud: &Arc<Cloud>,
        name: &str,
        count: u32,
        mut spec: Value,
    ) -> Self {
        let (cluster, info) = (&nodes.cluster, cloud.info());
        spec["connectionRef"] = cloud.provider.as_str().into();
        let mut settings = info["settings"].as_object().cloned().unwrap_or_default();
        if spec["addressType"] == "Private" {
            settings.extend(info["privateSettings"].as_object().cloned().unwrap_or_default());
        }
        spec["settings"] = settings.into();
        let pool = fixed_pool(name, text(&info, "/size"), count, spec);
        let manifests = [cloud.connection(&cloud.provider), pool, web_server(name)];
        cluster.api.apply(&manifests.join("\n")).unwrap();
        Self { cluster, cloud: cloud.clone(), name: name.to_owned(), nodes: count as usize }
    }

    pub fn geass_nodes(&self) -> Vec<Value> {
        let mut all = self.cluster.api.list(kind::GEASS_NODE);
        all.retain(|node| node["metadata"]["labels"]["geass.dev/pool"] == self.name);
        all
    }

    pub fn pods(&self) -> Vec<Value> {
        let mut all = self.cluster.api.list(kind::POD);
        all.retain(|pod| pod["metadata"]["labels"]["app"] == self.name);
        all
    }

    /// Waits until every node is Ready and runs its pod.
    pub fn members(&self) -> Vec<Member> {
        wait_until(&format!("the nodes of {}", self.name), || {
            let nodes = self.geass_nodes();
            let in_phase = |phase| nodes.iter().filter(move |it| it["status"]["phase"] == phase);
            assert_eq!(in_phase("Failed").next().map(message), None, "{}", self.name);
            in_phase("Ready").count() == self.nodes
        });
        let pods = wait_for(&format!("the pods of {}", self.name), || {
            Some(self.pods()).filter(|pods| pods.len() == self.nodes && pods.iter().all(is_ready))
        });
        assert_eq!(
            self.cloud.ever_made().iter().filter(|it| it.starts_with(&self.name)).count(),
            self.nodes
        );
        let service = self.cluster.api.get(kind::SERVICE, &self.name).unwrap();
        let member = |pod: &Value| {
            let name = text(pod, "/spec/nodeName");
            let held = self.cloud.control("inspect", json!({"name": name}));
            Member {
                name: name.to_owned(),
                machine: self.cloud.machine(name),
                public: text(&held, "/publicIPv4").to_owned(),
                private: held["privateIPv4"].as_str().map(str::to_owned),
                pod: text(pod, "/metadata/name").to_owned(),
                pod_address: text(pod, "/status/podIP").to_owned(),
                service: text(&service, "/spec/clusterIP").to_owned(),
            }
        };
        pods.iter().map(member).collect()
    }

    pub fn delete(&self) {
        delete_and_wait(self.cluster, kind::POOL, &self.name);
    }

    /// For the last pool at its cloud.
    pub fn delete_and_assert_nothing_is_left(&self) {
        let firewalls = || self.cloud.ledger()["firewalls"].as_array().map(Vec::len);
        assert_ne!(firewalls(), Some(0), "{}", self.name);
        self.delete();
        assert_eq!(self.cloud.billing(), [""; 0]);
        wait_until(&format!("the firewall of {} to go", self.name), || {
            firewalls().unwrap_or(0) == 0
        });
        assert_eq!(self.cloud.ledger()["hazards"].as_array().into_iter().flatten().next(), None);
    }
}

/// A DaemonSet on the pool's nodes and its Service. A pod answers with its name, and logs the caller.
fn web_server(pool: &str) -> String {
    let serve = "mkdir /www; hostname >/www/index.html; exec httpd -f -vv -p 8080 -h /www";
    let labels = json!({"app": pool});
    let pod = json!({
        "nodeSelector": {"geass.dev/pool": pool},
        "tolerations": [{"key": "geass.dev/ephemeral", "operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "web", "image": IMAGE, "command": ["sh", "-c", serve]}],
    });
    let daemon_set = json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": pool},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    });
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": pool},
        "spec": {"selector": labels, "ports": [{"port": 8080}]},
    });
    format!("{daemon_set}\n{service}")
}
