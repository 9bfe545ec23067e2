//! The network that a machine's settings name.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;

use crate::api::{self, Project};

/// The paths of the network and of the subnetwork. Another project's subnetwork cannot be read, so
/// its network stays unknown.
pub struct Placement {
    pub network: Option<String>,
    pub subnetwork: Option<String>,
}

impl Placement {
    pub fn of(project: &Project, zone: &str, settings: &BTreeMap<String, String>) -> Result<Self> {
        let region = api::region_of(zone);
        let subnetworks = format!("regions/{region}/subnetworks");
        let subnetwork = settings.get("subnetwork").map(|it| project.path_of(&subnetworks, it));
        let network = match (settings.get("network"), &subnetwork) {
            (Some(network), _) => Some(network.clone()),
            (None, Some(path)) if project.holds(path) => {
                let path = path!("/regions/{}/subnetworks/{}", region, text::last_segment(path));
                Some(project.api.get(path).member("network")?)
            }
            (None, Some(_)) => None,
            (None, None) => Some("default".to_owned()),
        };
        Ok(Self { network: network.map(|it| project.path_of("global/networks", &it)), subnetwork })
    }

    /// Where firewall rules would go. If that is unknown, a path in the same project.
    pub fn firewall_network(&self) -> &str {
        self.network.as_ref().or(self.subnetwork.as_ref()).map_or("", String::as_str)
    }
}
