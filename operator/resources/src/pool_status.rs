use std::collections::BTreeMap;

use geass_model::{Arch, Size, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, is_default};

/// This many machines in a row that fail to become nodes pause a pool.
pub const FAILURES_THAT_PAUSE: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PoolPhase {
    Pending,
    Ready,
    Scaling,
    Degraded,
    Paused,
    Suspended,
    Deleting,
}

/// How a pool is doing, and all that it remembers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct PoolStatus {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<PoolPhase>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The nodes that count toward maxNodes.
    #[serde(default)]
    pub nodes: u32,
    #[serde(default)]
    pub ready_nodes: u32,
    #[serde(default)]
    pub desired_nodes: u32,
    /// The pods that wait for room in this pool.
    #[serde(default)]
    pub pending_pods: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineChoice>,
    /// Why it buys nothing through some of its sources, by connection.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unusable_sources: BTreeMap<String, String>,
    /// Offers that the cloud lately refused or took back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<SetAside>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// The nodes that a roll has yet to replace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outdated_nodes: u32,
    /// Since when cheaper nodes could run its pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub consolidation_since: Option<Timestamp>,
    /// When a replacement was last bought in vain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_abandoned_at: Option<Timestamp>,
    /// Of the costs of a pool with sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// What a new node is expected to offer pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_offers: BTreeMap<String, String>,
    /// What real nodes were seen to offer. It outlasts them, so that a lesson is paid for once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<Observed>,
    /// The sum of the machines' list prices, where the cloud states them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_hourly_cost: Option<f64>,
    /// The most that the pool could cost, with its dearest fallback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub highest_hourly_cost: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_scale_up_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_scale_down_at: Option<Timestamp>,
    /// When a node that would not empty was last put back into service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_put_back_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tight_drain: Option<TightDrain>,
    /// The nodes that could be removed, and since when.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub candidates: BTreeMap<String, Timestamp>,
    /// Machines in a row that failed to become nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_failure_at: Option<Timestamp>,
    /// The failed nodes that are still listed and have been counted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counted_failures: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub paused_until: Option<Timestamp>,
    /// Machines with the pool's labels and no node, however new. They count toward maxNodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unowned_machines: u32,
    /// Those of them that have had no node for 20 minutes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orphans: Vec<Orphan>,
    /// Everywhere that the pool has asked for a machine. Orphans are looked for there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

pub const CAN_ADD_NODES: &str = "CanAddNodes";
pub const CAN_REMOVE_NODES: &str = "CanRemoveNodes";
pub const NETWORK_READY: &str = "NetworkReady";

impl PoolStatus {
    /// Of its costs and its cap.
    pub fn cost_currency(&self) -> Option<&str> {
        self.currency.as_deref().or_else(|| self.machine.as_ref()?.currency.as_deref())
    }

    /// A status without conditions, as in a file, goes by its phase.
    pub fn can(&self, condition: &str) -> bool {
        let by_phase = || match self.phase {
            None | Some(PoolPhase::Ready | PoolPhase::Scaling) => true,
            Some(phase) => phase == PoolPhase::Paused && condition == CAN_REMOVE_NODES,
        };
        self.conditions.holds(condition).unwrap_or_else(by_phase)
    }
}

/// The last drain that left pods without room, and how much the whole cluster had free then. No node
/// with pods is drained until it has more, or for a day.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TightDrain {
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub free_millicores: u64,
    #[serde(rename = "freeMemoryMiB")]
    pub free_memory_mib: u64,
}

/// An offer that is not bought for a while. A field that is left out stands for any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetAside {
    pub connection_ref: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spot: bool,
    #[schemars(with = "String")]
    pub until: Timestamp,
    /// What the cloud said.
    pub message: String,
}

impl std::fmt::Display for SetAside {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (size, spot) =
            (self.size.as_deref().unwrap_or("every size"), if self.spot { " (spot)" } else { "" });
        write!(f, "{size}{spot} at {}", self.connection_ref)?;
        self.region.iter().try_for_each(|region| write!(f, " in {region}"))
    }
}

impl SetAside {
    pub fn covers(&self, connection: &str, region: Option<&str>, size: &str, spot: bool) -> bool {
        (self.connection_ref == connection && self.spot == spot)
            && self.region.as_deref().is_none_or(|own| Some(own) == region)
            && self.size.as_ref().is_none_or(|own| own == size)
    }
}

/// What the pool's new nodes are made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Of the fields that a roll follows, and the version.
    pub hash: String,
    /// Only older nodes are replaced for their version: a newer one has the best that it can get.
    #[schemars(with = "String")]
    pub version_since: Timestamp,
    /// The Kubernetes version that new nodes get.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The pool had nodes before it had a revision. Those that differ stay until the next change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: bool,
}

/// The size and region of the pool's next machine, and what the cloud says of that size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineChoice {
    pub size: String,
    /// Set in a pool with sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection_ref: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spot: bool,
    /// Unset when the cloud does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_model: Option<String>,
    /// The disk that comes with the size.
    #[serde(rename = "diskGB", default, skip_serializing_if = "Option::is_none")]
    pub disk_gb: Option<u64>,
    /// What its address and its disk add to the hourly price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_hourly_price: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// Set while a fallback is in use: when the pool left its first choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub fallback_since: Option<Timestamp>,
    /// Unset when the cloud does not list the size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vcpus: Option<u32>,
    #[serde(rename = "memoryMiB", default, skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub arch: Option<Arch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_price: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// The cloud bills each started period of this length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billing_step_seconds: Option<u32>,
    /// The labels that will tell pods what and where it is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

impl MachineChoice {
    /// Takes over what the cloud says of the size.
    pub fn describe(&mut self, size: &Size, states_gpus: bool) {
        (self.vcpus, self.memory_mib) = (Some(size.vcpus), Some(size.memory_mib));
        self.arch = Some(size.arch);
        self.gpus = Some(size.gpus).filter(|count| states_gpus || *count > 0);
        self.gpu_model.clone_from(&size.gpu_model);
        self.disk_gb = Some(size.disk_gb).filter(|size| *size > 0);
        self.hourly_price = size.hourly_price.filter(|it| it.is_finite() && *it >= 0.0);
        let extras = [size.address_hourly_price, size.disk_hourly_price];
        self.extra_hourly_price = extras.into_iter().flatten().reduce(|a, b| a + b);
        self.currency.clone_from(&size.currency);
    }

    pub fn full_hourly_price(&self) -> Option<f64> {
        let price = self.hourly_price? + self.extra_hourly_price.unwrap_or(0.0);
        (price.is_finite() && price >= 0.0).then_some(price)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Observed {
    /// The size; with sources, CONNECTION/REGION/SIZE; in an inventory pool, the server's name.
    pub size: String,
    pub allocatable: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// The labels that others gave every such node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The keys of labels that were expected, and that a new node did not get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missed_labels: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    #[serde(rename = "instanceID")]
    pub instance_id: String,
    pub name: String,
    pub region: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    pub connection_ref: String,
    /// The identity that the machines were labelled with.
    #[schemars(with = "String")]
    pub cluster: geass_model::Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
}
