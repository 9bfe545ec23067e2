use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Timestamp, unknown_name};

/// What a cloud says of credentials that it accepts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Account {
    /// The account, project or tenant that they act on.
    #[serde(rename = "account")]
    pub name: String,
    /// When they stop working, where the cloud says.
    pub expires_at: Option<Timestamp>,
    /// Things that work now and are likely to fail later.
    pub warnings: Vec<String>,
}

/// A processor architecture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Arch {
    /// 64-bit x86.
    #[default]
    Amd64,
    /// 64-bit Arm.
    Arm64,
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "amd64" => Ok(Self::Amd64),
            "arm64" => Ok(Self::Arm64),
            _ => Err(unknown_name("architecture", text, ["amd64", "arm64"])),
        }
    }
}

/// A kind of machine that a cloud sells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Size {
    /// What `create` takes as its size.
    pub id: String,
    /// Virtual processors.
    pub vcpus: u32,
    /// Memory.
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u64,
    /// The disk that comes with it; 0 where the disk is chosen apart.
    #[serde(rename = "diskGB", default)]
    pub disk_gb: u64,
    /// The list price of an hour, without tax, where the cloud states one.
    pub hourly_price: Option<f64>,
    /// The currency of that price.
    pub currency: Option<String>,
    /// Its processors' architecture.
    #[serde(default)]
    pub arch: Arch,
    /// False when the cloud says that it is out of stock now.
    #[serde(default = "yes")]
    pub available: bool,
    /// What a public IPv4 address adds to each hour, where that is known; 0 if it is included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address_hourly_price: Option<f64>,
    /// What the default boot disk adds to each hour, where that is known; 0 if it is included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_hourly_price: Option<f64>,
    /// The GPUs that the machine sees. A part of one counts as one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub gpus: u32,
    /// Their model, in the cloud's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_model: Option<String>,
    /// False for processors that are shared or burstable; absent where that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dedicated_cpu: Option<bool>,
    /// The cloud still sells it, and has said that it will stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retiring: bool,
    /// When it stops, where the cloud says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retires_at: Option<Timestamp>,
}

fn yes() -> bool {
    true
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Size {
    /// The price of an hour with the address and the default disk, as far as those are known.
    pub fn full_hourly_price(&self) -> Option<f64> {
        let extras = [self.address_hourly_price, self.disk_hourly_price];
        Some(self.hourly_price? + extras.into_iter().flatten().sum::<f64>())
    }
}

/// Where a machine is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// On its way, or in a state that the driver does not know.
    #[default]
    Pending,
    /// Switched on.
    Running,
    /// Switched off or failed. It may still bill.
    Stopped,
    /// Being deleted, or only a disk or an address is left. It may still bill.
    Terminating,
    /// Nothing of it bills.
    Gone,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Terminating => "terminating",
            Self::Gone => "gone",
        })
    }
}

/// Why a cloud failed a machine after accepting it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Failure {
    /// What to do about it.
    pub kind: ErrorKind,
    /// The cloud's words.
    pub message: String,
}

impl Failure {
    /// A failure of that kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// A machine at a cloud. In JSON it has the shape of the webhook contract.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Machine {
    /// Stable, and enough to find it.
    pub id: String,
    /// The name that it was created with.
    pub name: String,
    /// Where it is in its life.
    pub state: State,
    /// Its public address, once it has one.
    #[serde(rename = "publicIPv4")]
    pub public_ipv4: Option<Ipv4Addr>,
    /// Its private address, if it has one.
    #[serde(rename = "privateIPv4")]
    pub private_ipv4: Option<Ipv4Addr>,
    /// Where it is.
    pub region: String,
    /// The id of its size.
    pub size: String,
    /// Geass's labels and the user's.
    pub labels: BTreeMap<String, String>,
    /// When the cloud made it.
    pub created_at: Option<Timestamp>,
    /// Why the cloud failed it after accepting it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Steps are left that only a repeated create takes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// The `providerID` by which the cloud's Kubernetes controller knows it.
    #[serde(rename = "providerID", default, skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// The zone of its region that it is in, at a cloud that has zones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
}

/// The answer to a create.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Created {
    /// The one machine of that cluster and name.
    pub machine: Machine,
    /// Another attempt made it, so it does not have this request's user data or host key.
    pub adopted: bool,
}

/// The answer to a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// Nothing of the machine bills.
    Gone,
    /// Ask again.
    InProgress,
}
