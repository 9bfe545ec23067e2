//! Stands in for every node's kubelet: it keeps the Node ready, and says that its pods run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::wait::keep_doing;
use crate::{Api, kind, lock, text};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    pub cpus: u32,
    pub memory_gib: u32,
}

impl Hardware {
    pub const SMALL: Self = Self { cpus: 2, memory_gib: 4 };

    /// The sizes that tests use at Hetzner. Any other is small, as most clouds' usual one is.
    pub fn of_size(size: &str) -> Self {
        match size {
            "cx33" => Self { cpus: 4, memory_gib: 8 },
            "cx43" => Self { cpus: 8, memory_gib: 16 },
            _ => Self::SMALL,
        }
    }
}

pub struct Registration {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: Value,
    pub taints: Vec<Value>,
    pub address: String,
    pub external_address: Option<String>,
    pub version: String,
    pub hardware: Hardware,
    /// The kubelet's flags, as `name=value`.
    pub flags: Vec<String>,
}

pub struct Kubelets {
    api: Api,
    running: Mutex<Vec<std::sync::Weak<Kubelet>>>,
}

/// Runs until it is dropped. Like a real one, it does not register again if its Node is deleted.
pub struct Kubelet {
    name: String,
    pub node_uid: String,
    status: Value,
    last_beat: Mutex<Option<Instant>>,
}

impl Kubelets {
    pub fn new(api: Api) -> Arc<Self> {
        let kubelets = Arc::new(Self { api, running: Mutex::default() });
        keep_doing(&kubelets, Self::tend);
        kubelets
    }

    /// Labels and taints are only set on a Node that is new.
    pub fn start(&self, node: Registration) -> Result<Arc<Kubelet>, String> {
        let status = status(&node);
        let Registration { name, mut labels, annotations, taints, .. } = node;
        for (key, value) in [("hostname", name.as_str()), ("os", "linux"), ("arch", "amd64")] {
            labels.insert(format!("kubernetes.io/{key}"), value.to_owned());
        }
        let object = json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "spec": {"taints": taints},
        });
        let object = match self.api.request("POST", kind::NODE.0, Some(object)) {
            Err((409, _)) => self.api.request("GET", &format!("{}/{name}", kind::NODE.0), None),
            reply => reply,
        };
        let node_uid = text(&object.map_err(|(_, why)| why)?, "/metadata/uid").to_owned();
        let kubelet = Arc::new(Kubelet { name, node_uid, status, last_beat: Mutex::default() });
        lock(&self.running).push(Arc::downgrade(&kubelet));
        Ok(kubelet)
    }

    /// A request that fails is made again on the next round.
    fn tend(&self) {
        let running: Vec<_> = lock(&self.running).iter().filter_map(|it| it.upgrade()).collect();
        for kubelet in &running {
            let mut last_beat = lock(&kubelet.last_beat);
            if last_beat.is_none_or(|beat| beat.elapsed() >= HEARTBEAT) {
                *last_beat = kubelet.beat(&self.api).map(|()| Instant::now()).ok();
            }
        }
        let Ok(pods) = self.api.request("GET", "/api/v1/pods?resourceVersion=0", None) else {
            return;
        };
        for pod in pods["items"].as_array().into_iter().flatten() {
            if running.iter().any(|kubelet| kubelet.name == text(pod, "/spec/nodeName")) {
                tend_pod(&self.api, pod).ok();
            }
        }
    }
}

impl Kubelet {
    fn beat(&self, api: &Api) -> Result<(), (u16, String)> {
        let path = format!("{}/{}", kind::NODE.0, self.name);
        let node = match api.request("GET", &path, None) {
            Ok(node) if text(&node, "/metadata/uid") == self.node_uid => node,
            Ok(_) | Err((404, _)) => return Ok(()),
            Err(error) => return Err(error),
        };
        let now = Timestamp::now();
        if !is_ready(&node) {
            let mut status = self.status.clone();
            let now = format!("{now:.0}");
            status["conditions"] = json!([{
                "type": "Ready", "status": "True", "reason": "KubeletReady",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            }]);
            api.request("PATCH", &format!("{path}/status"), Some(json!({"status": status})))?;
        }
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": self.name},
            "spec": {"holderIdentity": self.name, "renewTime": format!("{now:.6}")},
        });
        api.request("PATCH", &format!("{LEASES}/{}", self.name), Some(lease.clone()))
            .or_else(|_| api.request("POST", LEASES, Some(lease)))
            .map(drop)
    }
}

/// Of a Node or a pod.
pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

fn status(node: &Registration) -> Value {
    // The kernel keeps some of a machine's memory.
    let (cpus, memory) = (node.hardware.cpus, node.hardware.memory_gib * 970);
    let capacity = json!({"cpu": cpus.to_string(), "memory": format!("{memory}Mi"), "pods": "110"});
    let flag = |name: &str, key: &str, unit: &str| -> u32 {
        let values = node.flags.iter().filter_map(|flag| flag.strip_prefix(name));
        let amount =
            values.flat_map(|it| it.split(',')).filter_map(|it| it.strip_prefix(key)).next_back();
        amount.map_or(0, |it| it.trim_end_matches(unit).parse().expect("an amount"))
    };
    let cpu = cpus * 1000 - flag("kube-reserved=", "cpu=", "m");
    let memory = memory
        - flag("kube-reserved=", "memory=", "Mi")
        - flag("eviction-hard=", "memory.available<", "Mi");
    let allocatable =
        json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi"), "pods": "110"});
    let mut addresses = vec![json!({"type": "InternalIP", "address": node.address})];
    addresses.extend(
        node.external_address.iter().map(|it| json!({"type": "ExternalIP", "address": it})),
    );
    json!({
        "capacity": capacity, "allocatable": allocatable, "addresses": addresses,
        "nodeInfo": {
            "kubeletVersion": node.version, "architecture": "amd64", "operatingSystem": "linux",
        },
    })
}

fn tend_pod(api: &Api, pod: &Value) -> Result<Value, (u16, String)> {
    let (namespace, name) = (text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
    if !text(pod, "/metadata/deletionTimestamp").is_empty() {
        return api.request("DELETE", &path, Some(json!({"gracePeriodSeconds": 0})));
    }
    if is_ready(pod) {
        return Ok(Value::Null);
    }
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True"}));
    let status = json!({"status": {"phase": "Running", "conditions": conditions}});
    api.request("PATCH", &format!("{path}/status"), Some(status))
}
