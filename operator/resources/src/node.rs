use std::collections::BTreeMap;

use geass_model::firewall::PortRange;
use geass_model::{Attempt, Name, Timestamp};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::network::PortText;
use crate::{
    Conditions, Marking, NodeOptions, OpenPort, Placement, Reference, Storage, is_default, marks,
};

/// One server of the cluster: one that you bring, or a machine that Geass makes at a cloud.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "geass.geass.dev", version = "v1alpha1", kind = "GeassNode", namespaced)]
#[kube(status = "NodeStatus", derive = "PartialEq", category = "geass")]
#[kube(doc = "One server of the cluster. Its name is the name of the Kubernetes node.")]
#[kube(printcolumn = r#"{"name":"Role","type":"string","jsonPath":".spec.role"}"#)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Machine","type":"string","jsonPath":".status.cloud.instanceID"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.cloud) == has(oldSelf.cloud) && self.role == oldSelf.role",
        "message": "role cannot change, and cloud cannot be added or taken away: make another node",
    },
    {"rule": "!has(self.cloud) || self.role == 'Worker'", "message": "only a Worker can have cloud"},
]))]
pub struct NodeSpec {
    pub role: Role,
    /// With the role ControlPlane: a node that exists already, and that Geass only labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: bool,
    /// The address or host name at which SSH reaches a server that you bring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eip: Option<String>,
    #[serde(default = "ssh_port")]
    #[schemars(range(min = 1))]
    pub ssh_port: u16,
    /// root, or a user with passwordless sudo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh_user: Option<String>,
    /// The Secret with the private key, and optionally with known_hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh_key_secret_ref: Option<Reference>,
    /// Without known_hosts, the host key to accept, such as SHA256:jbAt...
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_key_fingerprint: Option<String>,
    /// The GeassCluster to join.
    pub cluster_ref: Reference,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    #[serde(default = "allow_storage")]
    pub storage: Storage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud: Option<CloudSpec>,
    #[serde(flatten)]
    pub options: NodeOptions,
}

pub(crate) fn ssh_port() -> u16 {
    22
}

fn allow_storage() -> Storage {
    Storage::Allow
}

impl NodeSpec {
    /// A worker of that cluster, with nothing else set.
    pub fn worker(cluster: &str) -> Self {
        Self {
            role: Role::Worker,
            default: false,
            eip: None,
            ssh_port: ssh_port(),
            ssh_user: None,
            ssh_key_secret_ref: None,
            cluster_ref: Reference::to(cluster),
            placement: None,
            storage: allow_storage(),
            cloud: None,
            host_key_fingerprint: None,
            options: NodeOptions::default(),
        }
    }
}

/// A Worker is joined over SSH. A ControlPlane is only waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    ControlPlane,
    Worker,
}

/// The machine to make. A change applies to the node's next machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloudSpec {
    /// The GeassCloudConnection that makes it.
    #[schemars(length(min = 1, max = 253), extend("x-kubernetes-validations" = [{
        "rule": "self == oldSelf",
        "message": "connectionRef cannot change: only that connection can delete the machine",
    }]))]
    pub connection_ref: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[schemars(length(min = 1))]
    pub size: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spot: bool,
    #[serde(default)]
    pub address_type: AddressType,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    /// Ports to open, besides those that the cluster needs. A change applies at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub ports: Vec<OpenPort>,
    /// The Secret with a cloud-config or a script for the first boot, under the key user-data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_data_secret_ref: Option<Reference>,
}

/// Which of a machine's addresses Geass reaches it on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AddressType {
    #[default]
    Public,
    Private,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodePhase {
    #[default]
    Pending,
    Creating,
    Joining,
    Ready,
    Failed,
    Deleting,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct NodeStatus {
    #[serde(default)]
    pub phase: NodePhase,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Launched (for a machine), Joined and Ready.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The Kubernetes node, once it has been Ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// When the node entered its phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub phase_since: Option<Timestamp>,
    /// Geass has logged in to install the node, so removal has something to undo.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install_started: bool,
    /// The server runs ufw or firewalld, whose rules Geass keeps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_host_firewall: bool,
    /// When the last install ended well. Unset while one is due or under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub installed_at: Option<Timestamp>,
    /// When the present server first became a Ready node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub ready_at: Option<Timestamp>,
    /// Set from before the first request to the cloud until nothing of the machine bills.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud: Option<CloudStatus>,
    /// Why the cloud gives no machine now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub problem_since: Option<Timestamp>,
    /// Machines in a row that the cloud took away before they became this node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_machines: u32,
    /// When every pod of a deleted node had been evicted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub evicted_at: Option<Timestamp>,
    /// The host key that Geass gave its machine at the first login; or the one that a server showed,
    /// while that waits for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
    /// The bootstrap token that was made for this join, until it is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bootstrap_token: Option<BootstrapToken>,
    /// The ends of a failed machine's logs, without secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logs: Option<Logs>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CloudStatus {
    #[serde(rename = "instanceID", default, skip_serializing_if = "Option::is_none")]
    pub instance_id: Option<String>,
    /// pending, running, stopped, terminating or gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub state: Option<geass_model::State>,
    #[serde(rename = "publicIPv4", default, skip_serializing_if = "Option::is_none")]
    pub public_ipv4: Option<String>,
    #[serde(rename = "privateIPv4", default, skip_serializing_if = "Option::is_none")]
    pub private_ipv4: Option<String>,
    /// The region that was asked for. Unset where the cloud chooses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    pub size: String,
    /// The identity that the machine is labelled with.
    #[schemars(with = "String")]
    pub cluster: Name,
    #[schemars(with = "AttemptSchema")]
    pub attempt: Attempt,
    /// When the cloud accepted the machine. Its bill starts about then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub accepted_at: Option<Timestamp>,
    /// It was found at the cloud, and not made for this node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: bool,
    /// A request changed something at the cloud, so a part of a machine may be left even with no id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub written: bool,
    /// The driver has steps left, which a repeated create takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete: bool,
    /// The machine is being deleted, and will not be used again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub releasing: bool,
    /// What holds up the deletion of a failed node's machine.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// The name of its firewall. Unset for the one that a cluster's machines share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub firewall: Option<Name>,
    #[serde(rename = "providerID", default, skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// The labels that tell pods what and where it is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

impl CloudStatus {
    pub fn new(cluster: Name, region: Option<String>, size: &str, attempt: Attempt) -> Self {
        Self {
            instance_id: None,
            state: None,
            public_ipv4: None,
            private_ipv4: None,
            region,
            size: size.to_owned(),
            cluster,
            attempt,
            accepted_at: None,
            adopted: false,
            written: false,
            incomplete: false,
            releasing: false,
            message: String::new(),
            access: None,
            firewall: None,
            provider_id: None,
            labels: BTreeMap::new(),
        }
    }
}

/// What makes a repeated create safe.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct AttemptSchema {
    key: String,
    started_at: String,
    /// No write of this attempt reaches the cloud later than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    sent_by: Option<String>,
    /// last or earlier: which write got no answer, and may yet take effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    unanswered: Option<String>,
}

/// The opening in the control plane's firewall. It is recorded before it is made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    pub connection_ref: String,
    pub target: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    pub address: String,
    pub api_port: u16,
    /// 51820/udp.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlay: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<PortText>")]
    pub other_ports: Vec<PortRange>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub opened: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Problem {
    Capacity,
    Quota,
}

/// Without its secret part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BootstrapToken {
    pub id: String,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Logs {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cloud_init: String,
    /// Of the agent or the kubelet, whatever the distribution.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub k3s: String,
}

impl GeassNode {
    pub fn pool(&self) -> Option<&str> {
        self.labels().get(marks::POOL).map(String::as_str)
    }

    pub fn phase(&self) -> NodePhase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    pub fn machine(&self) -> Option<&CloudStatus> {
        self.status.as_ref()?.cloud.as_ref()
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether it has a machine or may yet get one. Only a failed node whose machine is gone has not.
    pub fn counts_toward_maximum(&self) -> bool {
        self.phase() != NodePhase::Failed || self.machine().is_some()
    }

    pub fn hourly_price(&self) -> Option<f64> {
        let price: f64 = self.annotations().get(marks::HOURLY_PRICE)?.parse().ok()?;
        (price.is_finite() && price >= 0.0).then_some(price)
    }

    /// The names in an annotation that lists some.
    pub fn listed(&self, annotation: &str) -> impl Iterator<Item = &str> {
        let list = self.annotations().get(annotation).map_or("", String::as_str);
        list.split(',').filter(|name| !name.is_empty())
    }

    /// Whether the cloud is taking its present machine back.
    pub fn is_interrupted(&self) -> bool {
        let id = self.machine().and_then(|machine| machine.instance_id.as_ref());
        id.is_some() && id == self.annotations().get(marks::INTERRUPTED)
    }

    /// The first thing that is wrong with its options, with the cure.
    pub fn check(&self) -> Result<(), String> {
        self.spec.options.check()?;
        self.spec.cloud.iter().try_for_each(|cloud| OpenPort::rules(&cloud.ports).map(drop))
    }

    /// What its Kubernetes node carries.
    pub fn marking(&self) -> Marking {
        self.marking_with(self.machine().map(|machine| &machine.labels))
    }

    /// Without the labels that describe its machine.
    pub fn users_marking(&self) -> Marking {
        self.marking_with(None)
    }

    fn marking_with(&self, machine: Option<&BTreeMap<String, String>>) -> Marking {
        let spec = &self.spec;
        let mut marking =
            Marking::new(machine, &spec.options, spec.placement.as_ref(), spec.storage);
        for key in [marks::POOL, marks::AUTOSCALED] {
            marking.labels.extend(self.labels().get(key).map(|value| (key.into(), value.clone())));
        }
        marking
    }
}
