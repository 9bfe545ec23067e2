//! Instances, and how they read as machines.

use std::collections::{BTreeMap, BTreeSet};

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Reference, Zone};
use crate::{catalogue, networks};

/// On an instance: the private network that it must join.
const NETWORK: &str = "geass-network";
/// Goes before a value that starts with no letter, since Exoscale takes no digit there. No label of
/// Geass's or a user's has a plus sign.
const ESCAPE: &str = "v+";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Instance {
    pub id: String,
    #[serde(default)]
    state: String,
    #[serde(default)]
    created_at: String,
    #[serde(default)]
    labels: Labels,
    instance_type: Option<Reference>,
    public_ip: Option<String>,
    #[serde(default, deserialize_with = "de::or_default")]
    private_networks: Vec<Reference>,
}

/// The labels as Exoscale must hold them.
pub fn written(labels: &Labels, network: Option<&str>) -> Labels {
    let escaped = |value: &str| match value.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => value.to_owned(),
        false => format!("{ESCAPE}{value}"),
    };
    let all = labels.iter().chain(network.map(|id| (NETWORK, id)));
    all.map(|(key, value)| (key, escaped(value))).collect()
}

fn unescaped(value: &str) -> &str {
    value.strip_prefix(ESCAPE).unwrap_or(value)
}

/// What every call knows of an instance.
pub fn machine(zone: &Zone, id: &str, state: State, labels: Labels) -> Machine {
    Machine::new(format!("{}/{id}", zone.name), state, labels)
        .region(&zone.name)
        .provider_id(format!("exoscale://{id}"))
}

impl Instance {
    pub fn all(zone: &Zone) -> Result<Vec<Self>> {
        api::list(zone.api.get("/instance"), "instances")
    }

    /// The words of a 404 are not known, so only the list can confirm one.
    pub fn read(zone: &Zone, id: &str) -> Result<Option<Self>> {
        match zone.api.get(path!("/instance/{}", id)).optional()? {
            None => Ok(Self::all(zone)?.into_iter().find(|it| it.id == id)),
            found => Ok(found),
        }
    }

    pub fn labels(&self) -> Labels {
        let labels = self.labels.iter().filter(|(key, _)| *key != NETWORK);
        labels.map(|(key, value)| (key, unescaped(value))).collect()
    }

    pub fn state(&self) -> State {
        match self.state.as_str() {
            "running" | "migrating" => State::Running,
            "stopping" | "stopped" | "error" => State::Stopped,
            "destroying" | "expunging" => State::Terminating,
            "destroyed" => State::Gone,
            _ => State::Pending,
        }
    }

    /// The private network that it was made for, and whether it has joined it.
    fn network(&self) -> Option<(&str, bool)> {
        let id = unescaped(self.labels.get(NETWORK)?);
        Some((id, self.private_networks.iter().any(|it| it.id == id)))
    }

    pub fn network_to_join(&self) -> Option<&str> {
        let is_alive = matches!(self.state(), State::Pending | State::Running);
        self.network().filter(|(_, has_joined)| is_alive && !has_joined).map(|(id, _)| id)
    }

    /// Without its size and its private address, which take requests.
    pub fn outline(&self, zone: &Zone) -> Machine {
        let failure = Error::unavailable("Exoscale reports the instance's state as \"error\"");
        machine(zone, &self.id, self.state(), self.labels())
            .public_ipv4(self.public_ip.clone())
            .created_at(&self.created_at)
            .failure((self.state == "error").then_some(failure))
            .incomplete(self.network_to_join().is_some())
            .expect_started(&self.state)
    }
}

/// The machines in full, at one request for each private network.
pub fn describe(zone: &Zone, instances: &[Instance]) -> Result<Vec<Machine>> {
    if instances.is_empty() {
        return Ok(Vec::new());
    }
    let types = catalogue::types(zone)?;
    let joined = instances.iter().filter_map(Instance::network).filter(|(_, joined)| *joined);
    let mut addresses = BTreeMap::new();
    for (network, _) in BTreeSet::from_iter(joined) {
        let leases = networks::read(zone, network)?.into_iter().flat_map(|it| it.leases);
        addresses.extend(leases.map(|lease| ((network, lease.instance_id), lease.ip)));
    }
    let describe = |instance: &Instance| {
        let kind = instance.instance_type.as_ref().map_or("", |it| &it.id);
        let size = types.iter().find(|it| it.id == kind).map_or(kind.to_owned(), |it| it.name());
        let lease = instance.network().map(|(network, _)| (network, instance.id.clone()));
        let address = lease.and_then(|lease| addresses.get(&lease).cloned());
        instance.outline(zone).size(size).private_ipv4(address)
    };
    Ok(instances.iter().map(describe).collect())
}
