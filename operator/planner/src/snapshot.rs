use std::collections::{BTreeMap, BTreeSet};

use geass_model::Timestamp;
use geass_resources::{GeassNode, GeassNodePool, Taint};
use k8s_openapi::api::{apps, core};

/// The whole cluster, as far as scaling depends on it.
#[derive(Default)]
pub struct Snapshot<'a> {
    pub pools: Vec<&'a GeassNodePool>,
    /// Every `GeassNode`, of a pool or not.
    pub members: Vec<&'a GeassNode>,
    pub nodes: Vec<&'a Node>,
    pub pods: Vec<&'a Pod>,
    pub daemon_sets: Vec<&'a DaemonSet>,
    /// The nodes that hold a copy of a Longhorn volume.
    pub nodes_with_volume_copies: BTreeSet<String>,
}

/// What matters of a Kubernetes node. A heartbeat does not change it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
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
}

/// What matters of a pod, in far less memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// Where it is bound.
    pub node: Option<String>,
    /// It has been asked to stop.
    pub terminating: bool,
    /// A DaemonSet's, static or finished: a drain leaves it.
    pub goes_with_node: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonSet {}

impl From<&core::v1::Node> for Node {
    fn from(_: &core::v1::Node) -> Self {
        Self::default()
    }
}

impl From<&core::v1::Pod> for Pod {
    fn from(_: &core::v1::Pod) -> Self {
        Self::default()
    }
}

impl From<&apps::v1::DaemonSet> for DaemonSet {
    fn from(_: &apps::v1::DaemonSet) -> Self {
        Self::default()
    }
}
