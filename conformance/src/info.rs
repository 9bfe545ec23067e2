//! What a simulation says of itself. `docs/simulations.md` describes each field.

use std::collections::BTreeMap;

use geass_model::firewall::PortRange;
use serde::{Deserialize, Serialize};

pub(crate) type Settings = BTreeMap<String, String>;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Info {
    pub controls: Vec<String>,
    #[serde(skip_serializing)]
    pub credentials: BTreeMap<String, String>,
    pub region: Option<String>,
    pub size: String,
    pub settings: Settings,
    pub other_region: Option<String>,
    pub other_settings: Option<Settings>,
    #[serde(skip_serializing)]
    pub regions_needing_settings: Vec<String>,
    pub other_size: Option<String>,
    pub arm64_size: Option<String>,
    pub image: Option<String>,
    #[serde(skip_serializing)]
    pub decoy_images: Vec<String>,
    #[serde(skip_serializing)]
    pub sample_settings: Settings,
    #[serde(skip_serializing)]
    pub firewall_settings: Vec<String>,
    #[serde(skip_serializing)]
    pub user_data_settings: Vec<String>,
    pub private_settings: Settings,
    pub control_plane_firewall: Option<ControlPlaneFirewall>,
    #[serde(skip_serializing)]
    pub open_ports: Vec<PortRange>,
    #[serde(skip_serializing)]
    pub quirks: Vec<String>,
}

impl Info {
    pub(crate) fn amd64_sizes(&self) -> impl Iterator<Item = &String> {
        [&self.size].into_iter().chain(&self.other_size)
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct ControlPlaneFirewall {
    pub target: String,
    pub region: Option<String>,
}

#[derive(Default, Deserialize)]
pub(crate) struct Ledger {
    pub billing: Vec<Billed>,
    #[serde(default)]
    pub foreign: Vec<Foreign>,
    #[serde(default)]
    pub hazards: Vec<String>,
    pub firewalls: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(crate) struct Billed {
    pub kind: String,
    pub id: serde_json::Value,
    pub name: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Foreign {
    pub id: serde_json::Value,
    pub revision: serde_json::Value,
}

/// A machine as the cloud holds it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Inspected {
    pub running: bool,
    pub region: Option<String>,
    pub size: String,
    pub arch: String,
    pub image_arch: String,
    pub image: Option<String>,
    pub spot: bool,
    pub labels: Option<BTreeMap<String, String>>,
    pub user_data: String,
    #[serde(rename = "publicIPv4")]
    pub public_ipv4: Option<String>,
    #[serde(rename = "privateIPv4")]
    pub private_ipv4: Option<String>,
    pub settings: Settings,
    pub disk_gb: Option<u64>,
}
