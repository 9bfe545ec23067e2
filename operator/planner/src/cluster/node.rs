use std::collections::BTreeMap;

use geass_model::Timestamp;
use geass_resources::{Taint, marks, timestamp};
use k8s_openapi::api::core::v1 as core;

use super::amounts;
use super::annotations::{annotation, keeps_node};
use crate::resources::{PODS_PER_NODE, Resources};

/// Kubernetes mirrors a cordon in this taint, a moment later.
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

const KEPT_ANNOTATIONS: [&str; 5] = [
    "flannel.alpha.coreos.com/",
    "projectcalico.org/IPv4",
    "k3s.io/node-args",
    "rke2.io/node-args",
    marks::SERVICE_LB,
];

/// What matters of a Kubernetes node. A heartbeat does not change it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    /// Without the one that mirrors `cordoned`.
    pub taints: Vec<Taint>,
    pub created_at: Option<Timestamp>,
    pub ready: bool,
    /// When `ready` last changed; or, with no such condition, when the node was made.
    pub ready_changed_at: Option<Timestamp>,
    pub cordoned: bool,
    /// Set while the cordon is Geass's.
    pub cordoned_by_geass_at: Option<Timestamp>,
    /// The kubelet's, such as `v1.34.3+k3s1`.
    pub version: String,
    pub external_addresses: Vec<String>,
    pub internal_addresses: Vec<String>,
    /// Those that describe the distribution and the pod network.
    pub annotations: BTreeMap<String, String>,
    pub pod_cidr: Option<String>,
    pub provider_id: Option<String>,
    /// A quantity that cannot be read. An API server lets none through; a file may have one.
    pub flaw: Option<String>,
    /// Someone lifted Geass's cordon and left its mark, which would claim their next cordon.
    pub stale_cordon_mark: bool,
    pub(crate) version_changed_at: Option<Timestamp>,
    pub(crate) cordoned_at: Option<Timestamp>,
    /// The annotation with which its owner keeps it.
    pub(crate) kept_by: Option<&'static str>,
    pub(crate) allocatable: Resources,
}

impl Node {
    /// Notes a change of version since `earlier`, the last sight of the same node. Kubernetes
    /// itself keeps no time for one.
    pub fn follow(&mut self, earlier: &Self, now: Timestamp) {
        let changed = !earlier.version.is_empty() && earlier.version != self.version;
        self.version_changed_at = if changed { Some(now) } else { earlier.version_changed_at };
    }

    /// Whether it still waits for the check of its pod network.
    pub fn is_starting(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == marks::STARTING)
    }

    /// Ready, and past that check.
    pub fn is_up(&self) -> bool {
        self.ready && !self.is_starting()
    }

    /// Whether it says what it offers.
    pub fn is_measured(&self) -> bool {
        self.allocatable.cpu > 0 && self.allocatable.memory > 0
    }
}

impl From<&core::Node> for Node {
    fn from(node: &core::Node) -> Self {
        let (no_spec, no_status) = Default::default();
        let spec: &core::NodeSpec = node.spec.as_ref().unwrap_or(&no_spec);
        let status: &core::NodeStatus = node.status.as_ref().unwrap_or(&no_status);
        let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        let created_at = node.metadata.creation_timestamp.as_ref().map(timestamp);
        let cordoned = spec.unschedulable == Some(true);
        let mark = annotation(&node.metadata, marks::CORDONED_AT);
        let (cordon, taints): (Vec<_>, Vec<_>) =
            spec.taints.iter().flatten().partition(|taint| taint.key == CORDON_TAINT);
        let addresses = |kind: &str| {
            let of_kind = status.addresses.iter().flatten().filter(|entry| entry.type_ == kind);
            of_kind.map(|entry| entry.address.clone()).collect()
        };
        let allocatable = allocatable(status);
        Self {
            name: node.metadata.name.clone().unwrap_or_default(),
            labels: node.metadata.labels.clone().unwrap_or_default(),
            taints: taints.into_iter().map(taint).collect(),
            created_at,
            ready: ready.is_some_and(|condition| condition.status == "True"),
            ready_changed_at: ready
                .and_then(|condition| condition.last_transition_time.as_ref().map(timestamp))
                .or(created_at),
            cordoned,
            cordoned_by_geass_at: mark.filter(|_| cordoned).and_then(|time| time.parse().ok()),
            version: status.node_info.iter().map(|info| info.kubelet_version.as_str()).collect(),
            external_addresses: addresses("ExternalIP"),
            internal_addresses: addresses("InternalIP"),
            annotations: (node.metadata.annotations.iter().flatten())
                .filter(|(key, _)| KEPT_ANNOTATIONS.iter().any(|start| key.starts_with(start)))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            pod_cidr: spec.pod_cidr.clone(),
            provider_id: spec.provider_id.clone(),
            flaw: allocatable.as_ref().err().cloned(),
            version_changed_at: None,
            cordoned_at: cordon
                .first()
                .filter(|_| cordoned)
                .and_then(|taint| taint.time_added.as_ref().map(timestamp)),
            stale_cordon_mark: mark.is_some() && !cordoned,
            kept_by: keeps_node(&node.metadata),
            allocatable: allocatable.unwrap_or_default(),
        }
    }
}

fn taint(taint: &core::Taint) -> Taint {
    let value = taint.value.clone().unwrap_or_default();
    Taint { key: taint.key.clone(), value, effect: taint.effect.clone() }
}

fn allocatable(status: &core::NodeStatus) -> Result<Resources, String> {
    let listed = status.allocatable.as_ref().or(status.capacity.as_ref());
    let mut allocatable = amounts(listed)?;
    if listed.is_some_and(|listed| !listed.contains_key("pods")) {
        allocatable.pods = PODS_PER_NODE;
    }
    Ok(allocatable)
}
