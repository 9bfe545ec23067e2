use std::collections::BTreeMap;
use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, ControlPlaneNode, DNS_LABEL, Network, Overlay, Reference, is_default};

/// The cluster that nodes join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "geass.geass.dev", version = "v1alpha1", kind = "GeassCluster", namespaced)]
#[kube(status = "ClusterStatus", derive = "PartialEq", category = "geass")]
#[kube(doc = "The cluster that nodes join.")]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(
    printcolumn = r#"{"name":"Distribution","type":"string","jsonPath":".status.distribution"}"#
)]
#[kube(printcolumn = r#"{"name":"Overlay","type":"string","jsonPath":".status.overlay.plugin"}"#)]
#[kube(printcolumn = r#"{"name":"Identity","type":"string","jsonPath":".spec.identity"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(oldSelf.identity) || !has(self.identity) || self.identity == oldSelf.identity",
    "message": "identity cannot change: the cluster's machines are labelled with it",
}]))]
pub struct ClusterSpec {
    /// Left out, it is Script if there is a join script, and is otherwise read from the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution: Option<Distribution>,
    /// The Secret with a script that joins a server, under the key join; and optionally one that
    /// takes it out again, under leave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub join_script_secret_ref: Option<Reference>,
    /// Where nodes reach the control plane, such as https://203.0.113.10:6443. By default, the address
    /// of a control plane node.
    #[serde(rename = "serverURL", default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^https://[^\\s]+$"), length(max = 2048))]
    pub server_url: Option<String>,
    /// The Secret with an agent or bootstrap token, under the key token, value or k3s-token. Without
    /// one, each join gets a bootstrap token of its own. A server's token is never sent to a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_secret_ref: Option<Reference>,
    /// The release to install when no control plane node reports one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The geass-cluster label of this cluster's machines. Left out, the operator fills in the one
    /// in use, or else one that follows from the Kubernetes cluster and this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(DNS_LABEL), length(max = 63))]
    pub identity: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Cost,
}

/// How the cluster's pools count money.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Cost {
    /// No pool adds a machine that would take all of their machines together past this sum for an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_hourly: Option<f64>,
    /// Of that sum, and of the costs and caps of pools with sources. By default, USD.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[A-Z]{3}$"))]
    pub currency: Option<String>,
    /// US dollars for one unit of a currency, in place of the built-in rate.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rates: BTreeMap<String, f64>,
}

impl Cost {
    pub fn currency(&self) -> &str {
        self.currency.as_deref().unwrap_or("USD")
    }
}

/// What makes a server a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Distribution {
    K3s,
    #[serde(rename = "RKE2")]
    Rke2,
    Kubeadm,
    Script,
}

impl Distribution {
    /// K3s and RKE2 run the kubelet inside an agent, with settings, tokens and releases of its own.
    pub fn has_agent(self) -> bool {
        matches!(self, Self::K3s | Self::Rke2)
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::K3s => "K3s",
            Self::Rke2 => "RKE2",
            Self::Kubeadm => "kubeadm",
            Self::Script => "the join script",
        })
    }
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
    /// As the spec gives it, or as it was read from the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution: Option<Distribution>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlay: Option<Overlay>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub control_plane: Vec<ControlPlaneNode>,
    /// The API server's address, as the cluster itself gives it.
    #[serde(rename = "apiServer", default, skip_serializing_if = "Option::is_none")]
    pub api_server: Option<String>,
    /// The networks of pods and services, where the cluster shows them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pod_networks: Vec<String>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClusterPhase {
    Pending,
    Ready,
}

impl GeassCluster {
    pub fn distribution(&self) -> Option<Distribution> {
        self.status.as_ref()?.distribution
    }

    pub fn overlay(&self) -> Option<&Overlay> {
        self.status.as_ref()?.overlay.as_ref()
    }

    /// The names of the Secrets that it needs.
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        let references = self.spec.token_secret_ref.iter().chain(&self.spec.join_script_secret_ref);
        references.map(|reference| &reference.name)
    }

    pub fn is_ready(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.phase == Some(ClusterPhase::Ready))
    }
}
