use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, DNS_LABEL, Reference, is_default};

/// The K3s cluster that nodes join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "geass.geass.dev", version = "v1alpha1", kind = "GeassCluster", namespaced)]
#[kube(status = "ClusterStatus", derive = "PartialEq", category = "geass")]
#[kube(doc = "The K3s cluster that nodes join.")]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Server","type":"string","jsonPath":".spec.serverURL"}"#)]
#[kube(printcolumn = r#"{"name":"Identity","type":"string","jsonPath":".spec.identity"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(oldSelf.identity) || !has(self.identity) || self.identity == oldSelf.identity",
    "message": "identity cannot change: the cluster's machines are labelled with it",
}]))]
pub struct ClusterSpec {
    /// Where nodes reach the K3s server, such as https://203.0.113.10:6443.
    #[serde(rename = "serverURL")]
    #[schemars(pattern("^https://[^\\s]+$"), length(max = 2048))]
    pub server_url: String,
    /// The Secret with the join token, under the key token, value or k3s-token. Unless it is an
    /// agent or bootstrap token, only its CA hash is used, and each join gets a bootstrap token.
    pub token_secret_ref: Reference,
    /// The K3s release to install when no control plane node reports one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The geass-cluster label of this cluster's machines. Left out, the operator fills in the one
    /// in use, or else one that follows from the Kubernetes cluster and this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DNS_LABEL), length(max = 63))]
    pub identity: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// The cluster's overlay is WireGuard, between the nodes' public addresses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub multi_site: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane_firewall: Option<ControlPlaneFirewall>,
}

/// A firewall in front of the control plane, which Geass opens for each machine and closes again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneFirewall {
    /// A connection at the cloud where the control plane runs.
    pub connection_ref: String,
    /// The firewall's id there.
    pub target: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ClusterStatus {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<ClusterPhase>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The identity in use. It is put back if the spec loses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClusterPhase {
    Pending,
    Ready,
}

impl GeassCluster {
    pub fn is_ready(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.phase == Some(ClusterPhase::Ready))
    }
}
