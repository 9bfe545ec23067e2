use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::{catalogue, name};

/// A listing gives `flavorId`, and every other reply a whole `flavor`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    id: String,
    name: String,
    status: String,
    region: String,
    #[serde(default, deserialize_with = "de::text")]
    created: String,
    flavor: Option<Flavor>,
    flavor_id: Option<String>,
    #[serde(default, deserialize_with = "de::or_default")]
    ip_addresses: Vec<Address>,
}

#[derive(Deserialize)]
struct Flavor {
    name: String,
    available: Option<bool>,
}

#[derive(Deserialize)]
struct Address {
    ip: String,
    #[serde(rename = "type")]
    kind: String,
    version: u8,
}

impl Instance {
    fn address(&self, kind: &str) -> Option<String> {
        let address = self.ip_addresses.iter().find(|it| it.version == 4 && it.kind == kind);
        address.map(|address| address.ip.clone())
    }

    /// `ERROR` comes with no reason, so the flavor's stock is the only hint.
    fn failure(&self) -> Option<Error> {
        let failed = "OVHcloud put the instance in the state ERROR, and gives no reason";
        (self.status == "ERROR").then(|| match &self.flavor {
            Some(Flavor { name, available: Some(false) }) => {
                Error::new(ErrorKind::Capacity, format!("{failed}; {name} is out of stock"))
            }
            _ => Error::unavailable(failed),
        })
    }

    /// It gets those of the labels that the caller `knows` which its name proves.
    pub fn into_machine(self, knows: &Labels) -> Machine {
        let state = match self.status.as_str() {
            "ACTIVE" => State::Running,
            "ERROR" | "SHUTOFF" | "STOPPED" | "PAUSED" | "SUSPENDED" | "SHELVED"
            | "SHELVED_OFFLOADED" => State::Stopped,
            "DELETING" => State::Terminating,
            "DELETED" | "SOFT_DELETED" => State::Gone,
            _ => State::Pending,
        };
        Machine::new(&self.id, state, name::labels(&self.name, knows))
            .region(&self.region)
            .public_ipv4(self.address("public"))
            .private_ipv4(self.address("private"))
            .provider_id(format!("openstack:///{}", self.id))
            .created_at(&self.created)
            .failure(self.failure())
            .size(self.flavor.map(|flavor| flavor.name).or(self.flavor_id).unwrap_or_default())
    }
}

/// The project's instances in every region. Their sizes are flavor ids until [`name_size`].
pub fn all(project: &Api, knows: &Labels) -> Result<Vec<Machine>> {
    let instances: Vec<Instance> = project.get("/instance").json()?;
    Ok(instances.into_iter().map(|instance| instance.into_machine(knows)).collect())
}

pub fn name_size(project: &Api, machine: Machine) -> Result<Machine> {
    Ok(match catalogue::flavor_names(project, &machine.region)?.remove(&machine.size) {
        Some(name) => machine.size(name),
        None => machine,
    })
}

pub fn by_id(project: &Api, id: &str, knows: &Labels) -> Result<Option<Machine>> {
    match project.get(path!("/instance/{}", id)).optional::<Instance>()? {
        Some(instance) => Ok(Some(instance.into_machine(knows))),
        // An unknown project is a 404 too, so only a listing that works proves absence.
        None => {
            let listed = all(project, knows)?.into_iter().find(|machine| machine.id == id);
            listed.map(|machine| name_size(project, machine)).transpose()
        }
    }
}
