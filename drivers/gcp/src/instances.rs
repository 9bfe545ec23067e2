use std::collections::BTreeMap;

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Project};
use crate::operations;
use crate::rules::Scope;

const NAME_LIMIT: usize = 63;

/// It leaves out `metadata`, where Google repeats the user data.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    name: String,
    zone: String,
    status: String,
    machine_type: String,
    creation_timestamp: String,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    network_interfaces: Value,
    #[serde(default)]
    tags: Value,
}

/// An instance's name must start with a letter, and a node's need not.
pub fn name_for(node: &str) -> String {
    if node.starts_with(|c: char| c.is_ascii_lowercase()) {
        return node.to_owned();
    }
    text::shorten(&format!("n{node}-{}", text::hash(node, 6)), NAME_LIMIT)
}

pub fn zone_and_name(machine: &MachineRef) -> Option<(&str, &str)> {
    machine.region_and_id().filter(|(_, name)| is_name(name))
}

fn is_name(name: &str) -> bool {
    name.len() <= NAME_LIMIT
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

pub fn machine(project: &Project, zone: &str, name: &str, state: State, labels: Labels) -> Machine {
    Machine::new(format!("{zone}/{name}"), state, labels)
        .region(zone)
        .provider_id(format!("gce://{}/{zone}/{name}", project.id))
}

impl Instance {
    pub fn is_behind(&self, firewall: &Scope) -> bool {
        let any = |list: &Value, test: &dyn Fn(&Value) -> bool| {
            list.as_array().is_some_and(|items| items.iter().any(test))
        };
        any(&self.tags["items"], &|tag| *tag == firewall.tag)
            && any(&self.network_interfaces, &|interface| firewall.contains(interface))
    }

    pub fn machine(&self, project: &Project) -> Machine {
        let state = match self.status.as_str() {
            "RUNNING" => State::Running,
            // TERMINATED is stopped, with its disk.
            "PENDING_STOP" | "STOPPING" | "DEPROVISIONING" | "STOPPED" | "SUSPENDING"
            | "SUSPENDED" | "TERMINATED" => State::Stopped,
            _ => State::Pending,
        };
        let zone = text::last_segment(&self.zone);
        let address = |at| self.network_interfaces.pointer(at)?.as_str().map(str::to_owned);
        machine(project, zone, &self.name, state, self.labels.clone())
            .size(text::last_segment(&self.machine_type))
            .public_ipv4(address("/0/accessConfigs/0/natIP"))
            .private_ipv4(address("/0/networkIP"))
            .created_at(&self.creation_timestamp)
    }

    /// A stop, a delete and the undoing of a failed insert look alike, except by their operation.
    pub fn explained(&self, project: &Project) -> Result<Machine> {
        let mut machine = self.machine(project);
        if machine.state == State::Stopped
            && let Some(operation) = operations::latest(project, &machine.region, &self.name)?
        {
            if operation.is("delete") && !operation.is_done() {
                machine.state = State::Terminating;
            } else if operation.is("insert") {
                machine.failure = operation.failure();
            }
        }
        Ok(machine)
    }
}

pub fn by_name(project: &Project, zone: &str, name: &str) -> Result<Option<Instance>> {
    // A missing project has the same reason, and only the message names what is missing.
    let instance = project.api.get(path!("/zones/{}/instances/{}", zone, name)).json();
    if_exists(instance, |error| error.mentions("/instances/"))
}

/// The instances with these labels, in every zone.
pub fn labelled(project: &Project, labels: &Labels) -> Result<Vec<Instance>> {
    #[derive(Deserialize)]
    struct Zone {
        #[serde(default)]
        instances: Vec<Instance>,
    }

    let terms: Vec<String> =
        labels.iter().map(|(key, value)| format!("(labels.{key} = \"{value}\")")).collect();
    let filter = (!terms.is_empty()).then(|| terms.join(" "));
    let listing = project.api.get("/aggregated/instances").query_if("filter", filter);
    let zones = api::pages::<BTreeMap<String, Zone>>(listing)?.into_iter().flatten();
    Ok(zones.flat_map(|(_, zone)| zone.instances).collect())
}

pub fn all(project: &Project) -> Result<Vec<Instance>> {
    labelled(project, &Labels::default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_gets_a_name_of_its_own_that_google_takes() {
        assert_eq!(name_for("web-1"), "web-1");
        assert_ne!(name_for("7"), name_for("n7"));
        assert!(is_name(&name_for("7")) && is_name(&name_for(&"7".repeat(63))));
    }
}
