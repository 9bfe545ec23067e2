use std::collections::{BTreeMap, BTreeSet};

use geass_sdk::prelude::*;

use crate::api::{self, ADDRESS, Group, INTERFACE, MACHINE, Resource};
use crate::parts;

/// The virtual machine with its power state, which only a request for it alone gives.
pub fn read(group: &Group, name: &str) -> Result<Option<Resource>> {
    group.request("GET", MACHINE, name).query("$expand", "instanceView").optional()
}

/// The rest of the status code that starts with `prefix`, and its message.
fn status<'a>(vm: &'a Resource, prefix: &str) -> Option<(&'a str, &'a str)> {
    vm.properties.pointer("/instanceView/statuses")?.as_array()?.iter().find_map(|status| {
        let rest = status["code"].as_str()?.strip_prefix(prefix)?;
        Some((rest, status["message"].as_str().unwrap_or_default()))
    })
}

fn failure(vm: &Resource) -> Option<Error> {
    (vm.provisioning() == "Failed").then(|| match status(vm, "ProvisioningState/failed/") {
        Some((code, message)) => Error::new(
            api::kind_of(code, message).unwrap_or(ErrorKind::Unavailable),
            format!("{message} ({code})"),
        ),
        None => Error::unavailable("Azure failed to provision the machine"),
    })
}

/// The machine without its addresses.
pub fn bare(group: &Group, vm: &Resource) -> Machine {
    let state = match (vm.provisioning(), status(vm, "PowerState/")) {
        ("Deleting", _) => State::Terminating,
        ("Failed", _) => State::Stopped,
        // It is switched on before it is provisioned, and can still fail.
        ("Creating", _) => State::Pending,
        (_, Some(("running", _))) => State::Running,
        (_, Some(("stopping" | "stopped" | "deallocating" | "deallocated", _))) => State::Stopped,
        _ => State::Pending,
    };
    let name = vm.name.to_ascii_lowercase();
    Machine::new(&name, state, vm.tags.clone())
        .provider_id(group.provider_id(&name))
        .region(&vm.location)
        .size(vm.text("/hardwareProfile/vmSize").unwrap_or_default())
        .created_at(vm.text("/timeCreated").unwrap_or_default())
        .failure(failure(vm))
}

/// Follows the links from the machine to its interface, and from that to its public address.
pub fn with_addresses(group: &Group, vm: &Resource) -> Result<Machine> {
    let follow = |kind, link: Option<&str>| match link {
        Some(link) => group.get(kind, text::last_segment(link)),
        None => Ok(None),
    };
    let Some(interface) = follow(INTERFACE, vm.text("/networkProfile/networkInterfaces/0/id"))?
    else {
        return Ok(bare(group, vm));
    };
    let configured = |key| interface.text(&format!("/ipConfigurations/0/properties/{key}"));
    let address = follow(ADDRESS, configured("publicIPAddress/id"))?;
    Ok(bare(group, vm)
        .private_ipv4(configured("privateIPAddress").map(str::to_owned))
        .public_ipv4(address.and_then(|it| it.text("/ipAddress").map(str::to_owned))))
}

pub fn list(group: &Group, request: &ListRequest) -> Result<Vec<Machine>> {
    // Parts first: a machine made in between must not look like what is left of one.
    let mut left = BTreeMap::new();
    for kind in parts::KINDS {
        for part in group.all::<Resource>(kind)?.iter().filter(|it| request.wants(&it.tags)) {
            let cluster = part.tags.get(labels::CLUSTER).unwrap_or_default();
            if let Some(machine) = parts::owner(kind, part, cluster) {
                left.insert(machine.to_owned(), parts::as_machine(machine, part));
            }
        }
    }
    let vms: Vec<Resource> = group.all(MACHINE)?;
    let mut present: BTreeSet<String> = vms.iter().map(|vm| vm.name.to_ascii_lowercase()).collect();
    let mut machines = Vec::new();
    for vm in vms.iter().filter(|vm| request.wants(&vm.tags)) {
        if !request.details {
            machines.push(bare(group, vm));
        } else if let Some(vm) = read(group, &vm.name)? {
            machines.push(with_addresses(group, &vm)?);
        } else {
            present.remove(&vm.name.to_ascii_lowercase());
        }
    }
    machines.extend(left.into_values().filter(|machine| !present.contains(&machine.id)));
    Ok(machines)
}
