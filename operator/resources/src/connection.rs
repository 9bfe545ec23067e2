use geass_model::Timestamp;
use geass_model::manifest::Origins;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, Place, Spending, is_default};

/// The credentials with which Geass creates and deletes machines at a cloud.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "geass.geass.dev", version = "v1alpha1", kind = "GeassCloudConnection", namespaced)]
#[kube(status = "ConnectionStatus", derive = "PartialEq", category = "geass")]
#[kube(doc = "The credentials with which Geass creates and deletes machines at a cloud.")]
#[kube(printcolumn = r#"{"name":"Provider","type":"string","jsonPath":".spec.provider"}"#)]
#[kube(printcolumn = r#"{"name":"Available","type":"boolean","jsonPath":".status.available"}"#)]
#[kube(printcolumn = r#"{"name":"Account","type":"string","jsonPath":".status.account"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionSpec {
    /// A driver's id or display name, in any letter case. `geass providers` lists them.
    #[schemars(length(min = 1, max = 63))]
    pub provider: String,
    pub secret_ref: CredentialsRef,
    /// Machines need Compute. Left out, it is Compute at every cloud but AWS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub purposes: Vec<Purpose>,
    /// A connection that is scoped to a project never creates machines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The region of pools and nodes that name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// Sends every request to this address instead: a gateway, an emulator or a simulation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// PEM certificates to trust as well as the system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
    /// Approves all that the outside driver of this digest asks for. See status.driver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_digest: Option<String>,
    /// Origins that may get the credentials beside those of the first login. See status.origins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_origins: Vec<String>,
}

/// A Secret in the connection's namespace, whose keys are the driver's credential fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CredentialsRef {
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Purpose {
    Compute,
    Storage,
    Database,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ConnectionStatus {
    /// The cloud accepts the credentials, and the connection is not blocked.
    #[serde(default)]
    pub available: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the cloud last accepted the credentials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub verified_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The pools, nodes and clusters that hold it, as pool/NAME, node/NAME and cluster/NAME.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used_by: Vec<String>,
    /// Where its machines were last seen. They are looked for there even once nothing else leads there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
    /// Which version of the Secret and of the spec last proved to reach the recorded machines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proven_version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<DriverStatus>,
    /// Where the driver discovers its hosts, those that the cloud's login has named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origins: Option<Origins>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spending: Option<Spending>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DriverStatus {
    pub id: String,
    pub version: String,
    pub digest: String,
    /// A built-in driver is approved by upgrading Geass.
    #[serde(default, skip_serializing_if = "is_default")]
    pub built_in: bool,
    /// The hosts, calls and fields that an outside driver may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<String>,
    /// What it asks for beyond those. Set spec.approvedDigest to its digest to allow them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaiting_approval: Vec<String>,
}

/// The reasons of a connection's `Ready` condition.
pub mod ready_reason {
    pub const VERIFIED: &str = "Verified";
    pub const VERIFICATION_FAILED: &str = "VerificationFailed";
    pub const CREDENTIALS_MISSING: &str = "CredentialsMissing";
    pub const DRIVER_MISSING: &str = "DriverMissing";
    pub const NOT_FOR_MACHINES: &str = "NotForMachines";
    /// New credentials see none of the recorded machines.
    pub const MACHINES_NOT_VISIBLE: &str = "MachinesNotVisible";
}

/// Connections to these providers also serve buckets and databases, so Compute must be asked for.
const STORAGE_PROVIDERS: [&str; 2] = ["aws", "planetscale"];

impl GeassCloudConnection {
    /// A connection that has not been checked yet passes.
    pub fn check_can_create(&self) -> Result<(), String> {
        let name = self.name_any();
        self.check_for_machines()?;
        if self.metadata.deletion_timestamp.is_some() {
            return Err(format!("connection {name} is being deleted"));
        }
        match self.status.as_ref().filter(|status| !status.available) {
            Some(status) => Err(format!("connection {name}: {}", status.message)),
            None => Ok(()),
        }
    }

    /// Whether pools and nodes may name it, or else why not.
    pub fn check_for_machines(&self) -> Result<(), String> {
        let (name, spec) = (self.name_any(), &self.spec);
        if let Some(project) = spec.project.as_deref().filter(|project| !project.is_empty()) {
            return Err(format!(
                "connection {name} belongs to project {project}, and a project may not create \
                 machines: make a connection without spec.project"
            ));
        }
        let by_default = spec.purposes.is_empty()
            && !STORAGE_PROVIDERS.iter().any(|id| id.eq_ignore_ascii_case(&spec.provider));
        if by_default || spec.purposes.contains(&Purpose::Compute) {
            return Ok(());
        }
        Err(format!("connection {name} is not for compute: add Compute to its spec.purposes"))
    }
}
