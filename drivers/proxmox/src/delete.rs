//! Takes a machine apart: marks it, stops it, and deletes its seed and then the VM.

use geass_sdk::prelude::*;

use crate::id::{DELETING, Id};
use crate::seeds::{self, Seed};
use crate::tasks::{self, Progress, Step};
use crate::vm::{self, BOOT_DISK, Found, Vm};

/// The seed of a machine whose VM has gone.
pub fn left_by(api: &Api, id: &Id, machine: &MachineRef) -> Result<Option<Seed>> {
    seeds::find(api, id)?.map(|seed| machine.check_owner(&seed.labels).map(|()| seed)).transpose()
}

/// Proxmox destroys every disk that is named after the VM, and can detach none without deleting it.
fn check_for_a_persons_wishes(vm: &Vm) -> Result<()> {
    let vmid = vm.id.vmid;
    if vm.config.is_set("protection") {
        return Err(Error::conflict(format!(
            "VM {vmid} is protected; turn Protection off in its options to delete it"
        )));
    }
    let own_name = format!("vm-{vmid}-");
    let mut doomed = vm.config.disks().filter(|(key, volume)| {
        let name = volume.rsplit([':', '/']).next().unwrap_or_default();
        *key != BOOT_DISK && name.starts_with(&own_name)
    });
    match doomed.next() {
        Some((key, volume)) => Err(Error::conflict(format!(
            "VM {vmid} has the disk {volume} ({key}), which Geass did not make and Proxmox would \
             destroy with it; reassign that disk to another VM, or remove it"
        ))),
        None => Ok(()),
    }
}

fn take_apart(api: &Api, vm: &Vm) -> Step {
    check_for_a_persons_wishes(vm)?;
    if let Some(lock) = vm.config.get("lock") {
        host::log(host::Level::Info, format!("VM {} is locked ({lock})", vm.id.vmid));
        return Ok(Progress::NotYet);
    }
    let steps: [&dyn Fn() -> Step; _] = [
        // It keeps a repeated create from starting the VM again.
        &|| match vm.tags() {
            tags if tags.has(DELETING) => Ok(Progress::Done),
            tags => {
                let body = json!({ "tags": tags.with(DELETING).to_string(), "onboot": 0 });
                tasks::run(api, vm.change(api, "PUT", "/config", body))
            }
        },
        &|| tasks::run(api, api.post(vm.path("/status/stop"), &json!({}))),
        &|| Seed::new(&vm.id, vm.labels()).delete(api, &vm.node),
        &|| {
            let destroy = api.delete(vm.path("")).query("purge", 1);
            tasks::run(api, destroy.query("destroy-unreferenced-disks", 1))
        },
    ];
    for step in steps {
        if step()? == Progress::NotYet {
            return Ok(Progress::NotYet);
        }
    }
    Ok(Progress::Done)
}

pub fn delete(api: &Api, machine: &MachineRef) -> Result<Deletion> {
    let Some(id) = Id::of(machine) else { return Ok(Deletion::NotFound) };
    let mut when_none_is_left = Deletion::NotFound;
    match vm::locate(api, &id)? {
        Found::Unmarked => return Ok(Deletion::InProgress),
        Found::Ours(vm) => {
            machine.check_owner(&vm.labels())?;
            match take_apart(api, &vm).map_err(Error::from) {
                Ok(Progress::Done) => when_none_is_left = Deletion::Gone,
                // An earlier call's destroy has ended meanwhile.
                Err(error) if !error.mentions(".conf' does not exist") => return Err(error),
                _ => return Ok(Deletion::InProgress),
            }
        }
        Found::Nothing => {}
    }
    match left_by(api, &id, machine)? {
        Some(seed) => Ok(seed.delete(api, &id.node).map(|_| Deletion::InProgress)?),
        None => Ok(when_none_is_left),
    }
}
