//! The user's private networks. An instance joins one after it has started.

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Zone};
use crate::operations::perform;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Network {
    start_ip: Option<String>,
    #[serde(default)]
    pub leases: Vec<Lease>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Lease {
    pub instance_id: String,
    pub ip: String,
}

pub fn read(zone: &Zone, id: &str) -> Result<Option<Network>> {
    zone.api.get(path!("/private-network/{}", id)).optional()
}

/// The network that the request names, once it is known to give a machine an address.
pub fn chosen<'a>(zone: &Zone, request: &'a CreateRequest) -> Result<Option<&'a str>> {
    let Some(id) = request.setting("privateNetworkId") else {
        return match request.private_address {
            true => Err(Error::invalid("a private address needs the setting privateNetworkId")),
            false => Ok(None),
        };
    };
    match read(zone, id)? {
        Some(Network { start_ip: Some(_), .. }) => Ok(Some(id)),
        Some(_) => Err(Error::invalid(format!(
            "the private network {id} hands out no addresses; give it a range, or use a managed one"
        ))),
        None => Err(Error::invalid(format!("{} has no private network {id}", zone.name))),
    }
}

pub fn attach(zone: &Zone, network: &str, instance: &str) -> Result<()> {
    let body = json!({ "instance": { "id": instance } });
    let write = zone.api.put(path!("/private-network/{}:attach", network), &body);
    perform(zone, write).map(drop).map_err(api::raced)
}
