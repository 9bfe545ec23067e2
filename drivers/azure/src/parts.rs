//! A machine's interface, address and disk. Each is a resource of its own that can outlive the
//! machine, so each has a name that follows from the machine's, and its tags.

use geass_sdk::prelude::*;

use crate::api::{ADDRESS, DISK, Group, INTERFACE, Kind, Resource};

/// In the order in which Azure lets them be deleted.
pub const KINDS: [Kind; 3] = [INTERFACE, ADDRESS, DISK];

pub fn name(kind: Kind, machine: &str) -> String {
    let suffix = match kind {
        INTERFACE => "nic",
        ADDRESS => "ip",
        _ => "disk",
    };
    format!("{machine}-{suffix}")
}

/// The name of the machine that the cluster made this part for.
pub fn owner<'a>(kind: Kind, part: &'a Resource, cluster: &str) -> Option<&'a str> {
    let machine = part.tags.get(labels::NODE).filter(|_| part.tags.belong_to(cluster))?;
    part.name.eq_ignore_ascii_case(&name(kind, machine)).then_some(machine)
}

/// How a part shows once its machine is missing.
pub fn as_machine(machine: &str, part: &Resource) -> Machine {
    Machine::new(machine, State::Terminating, part.tags.clone()).region(&part.location)
}

/// The part that must be deleted next, of a machine that is missing.
pub fn first_left(group: &Group, cluster: &str, machine: &str) -> Result<Option<(Kind, Resource)>> {
    for kind in KINDS {
        let part = group.get(kind, &name(kind, machine))?;
        if let Some(part) = part.filter(|part| owner(kind, part, cluster).is_some()) {
            return Ok(Some((kind, part)));
        }
    }
    Ok(None)
}

/// Asks for the resource's deletion, unless that is under way or has to wait.
pub fn start_deleting(group: &Group, kind: Kind, resource: &Resource) -> Result<()> {
    if resource.provisioning() == "Deleting" {
        return Ok(());
    }
    match group.request("DELETE", kind, &resource.name).send_optional() {
        Err(error) if error.code.is_empty() => Err(error),
        Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::Unavailable) => {
            host::log(host::Level::Info, format!("{} must wait: {error}", resource.name));
            if error.status < 500 { Ok(()) } else { Err(error) }
        }
        outcome => outcome.map(drop),
    }
}

/// Deletes what Azure lets go within some seconds. True if nothing is left.
pub fn clear(group: &Group, cluster: &str, machine: &str) -> Result<bool> {
    let step = || match first_left(group, cluster, machine)? {
        Some((kind, part)) => start_deleting(group, kind, &part).map(|()| None),
        None => Ok(Some(())),
    };
    Ok(host::poll(Duration::from_secs(4), Duration::from_secs(8), step)?.is_some())
}
