//! Makes a machine in steps, each of which a repeat can tell from the VM itself.
//!
//! A VM has no name or tags until the task that makes it ends, and copying a disk can take any
//! time. So the VM is made without a disk, and is Geass's for all to see before anything slow begins.

use geass_sdk::prelude::*;

use crate::api::{after_write, property};
use crate::cluster::{self, Guest};
use crate::id::{Id, SETTING_UP, Tags};
use crate::seeds::{self, Seed};
use crate::sizes::{Room, Shape};
use crate::tasks::{self, Progress, Setback, Step};
use crate::vm::{self, BOOT_DISK, Found, Vm};
use crate::{access, images};

const SEED_DRIVE: &str = "ide2";
/// How many VMIDs to lose to other callers before giving up.
const RACES: usize = 3;
/// Copy, resize and start, and the one that ends the set-up.
const STEPS: usize = 4;

/// The free VMIDs of the range, from a place that is the same for every repeat of the attempt.
///
/// Proxmox's own choice is the lowest free id, which the next VM of anybody's gets again. A stop or
/// a destroy names only the VMID, and one that arrived late would then hit that VM.
fn free_vmids(request: &CreateRequest, guests: &[Guest]) -> Result<Vec<u32>> {
    let range = request.required_setting("vmidRange")?;
    let ends = range
        .split_once('-')
        .and_then(|(a, b)| Some((a.parse::<u32>().ok()?, b.parse::<u32>().ok()?)));
    let Some((first, last)) = ends.filter(|(first, last)| first <= last) else {
        return Err(Error::invalid(format!("vmidRange {range} must start with its lower end")));
    };
    let chance = u32::from_str_radix(&text::hash(&request.attempt.token("vmid"), 8), 16);
    let start = first + chance.unwrap_or_default() % (last - first + 1);
    let all = (start..=last).chain(first..start);
    Ok(all.filter(|vmid| guests.iter().all(|guest| guest.vmid != *vmid)).take(RACES).collect())
}

/// Asks for a VM without drives, and gives its id unless Proxmox says that none was made.
fn claim(api: &Api, request: &CreateRequest, guests: &[Guest]) -> Result<Id> {
    let (node, shape) = (request.region()?, Shape::parse(&request.size)?);
    Room::of(&cluster::node(api, node)?, guests)?.require(shape)?;
    let source = images::source(api, node, request)?;
    let vlan = request.setting("vlan").map(|tag| format!(",tag={tag}")).unwrap_or_default();
    let vmids = free_vmids(request, guests)?;
    let mut refusal = Error::new(ErrorKind::Quota, "every VMID of the setting vmidRange is in use");
    for vmid in vmids {
        let id = Id::new(request, node, vmid);
        let body = json!({
            "vmid": vmid,
            "name": request.name,
            "tags": Tags::of_new(&id, request).to_string(),
            "smbios1": format!("uuid={}", id.uuid()),
            "cores": shape.vcpus,
            "memory": shape.memory_mib(),
            "cpu": request.required_setting("cpuType")?,
            "net0": format!("virtio,bridge={}{vlan}", request.required_setting("bridge")?),
            "bios": source.bios,
            "ostype": "l26",
            "scsihw": "virtio-scsi-single",
            // Cloud images write their console there, and some do not boot without it.
            "serial0": "socket",
            "agent": "1",
        });
        match tasks::run(api, api.post(path!("/nodes/{}/qemu", node), &body)) {
            Ok(_) => return Ok(id),
            Err(Setback::Call(error)) if error.mentions("already exists") => refusal = error,
            Err(setback) => return Err(setback.into()),
        }
        // A request of this attempt's that was held up may be what took the VMID.
        if !matches!(vm::locate(api, &id)?, Found::Nothing) {
            return Err(refusal.after_write());
        }
    }
    Err(refusal)
}

/// `4G`, `3584M` or a number of bytes.
fn bytes_of(size: &str) -> Option<f64> {
    let number = size.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "K", "M", "G", "T"].iter().position(|unit| size.strip_prefix(number) == Some(unit))?;
    Some(number.parse::<f64>().ok()? * (1u64 << (10 * power)) as f64)
}

fn add_drives(api: &Api, vm: &Vm, request: &CreateRequest) -> Step {
    let seed = Seed::new(&vm.id, vm.labels());
    // A seed that is there has the host key of the first request, which is the one that counts.
    if seeds::find(api, &vm.id)?.is_none() && seed.upload(api, request)? == Progress::NotYet {
        return Ok(Progress::NotYet);
    }
    let mut body = json!({ "boot": format!("order={BOOT_DISK}") });
    body[SEED_DRIVE] = json!(format!("{},media=cdrom", seed.volume()?));
    if vm.config.get(BOOT_DISK).is_none() {
        let (storage, source) =
            (request.required_setting("storage")?, images::source(api, &vm.node, request)?);
        body[BOOT_DISK] =
            json!(format!("{storage}:0,import-from={},discard=on,iothread=1", source.volume));
    }
    tasks::run(api, vm.change(api, "POST", "/config", body))
}

/// Takes the next step. The last one takes the tag `SETTING_UP` off.
fn step(api: &Api, vm: &Vm, request: &CreateRequest) -> Step {
    let (Some(disk), Some(_)) = (vm.config.get(BOOT_DISK), vm.config.get(SEED_DRIVE)) else {
        return add_drives(api, vm, request);
    };
    let wanted = format!("{}G", request.required_setting("diskGb")?);
    if property(disk, "size").and_then(bytes_of) < bytes_of(&wanted) {
        let body = json!({ "disk": BOOT_DISK, "size": wanted });
        return tasks::run(api, vm.change(api, "PUT", "/resize", body));
    }
    if vm.status(api)? != "running" {
        return tasks::run(api, api.post(vm.path("/status/start"), &json!({})));
    }
    let body = json!({ "tags": vm.tags().without(SETTING_UP).to_string(), "onboot": 1 });
    tasks::run(api, vm.change(api, "PUT", "/config", body))
}

/// How the last step of a VM that is being set up has ended.
fn last_step(api: &Api, vm: &Vm) -> Step {
    tasks::last_of_set_up(api, &vm.node, vm.id.vmid, vm.created_at().unwrap_or_default())
}

fn after(machine: Machine, step: Step) -> Result<Machine> {
    match step {
        Ok(_) => Ok(machine),
        Err(Setback::Failed(failure)) => Ok(machine.failure(failure)),
        Err(Setback::Call(error)) => machine.after_step(Err(error)),
    }
}

/// The machine, with the reason if a step of its set-up has failed.
pub fn explained(api: &Api, vm: &Vm) -> Result<Machine> {
    match vm.describe(api)? {
        machine if machine.incomplete => after(machine, last_step(api, vm)),
        machine => Ok(machine),
    }
}

/// Takes the steps that are left, until one has to be waited for.
fn set_up(api: &Api, id: &Id, request: &CreateRequest, is_new: bool) -> Result<Machine> {
    let bare = |state| id.machine(state, request.labels.clone()).size(&request.size);
    for steps_taken in 0..=STEPS {
        let vm = match vm::locate(api, id)? {
            Found::Ours(vm) => vm,
            Found::Unmarked => break,
            // The request was refused because of a lock, or its task failed after the wait.
            Found::Nothing if is_new => {
                return Err(Error::unavailable(format!("VM {} was not made", id.vmid)));
            }
            Found::Nothing => {
                return Ok(
                    seeds::find(api, id)?.map_or_else(|| bare(State::Gone), |it| it.machine())
                );
            }
        };
        let mut machine = vm.machine("", None);
        machine.labels = vm.labels();
        if !request.is_for(&machine.labels) {
            return Ok(machine);
        }
        if !machine.incomplete {
            // A machine that this call started has no address yet.
            return if steps_taken == 0 { vm.describe(api) } else { Ok(machine) };
        }
        let ready =
            if steps_taken == 0 && !is_new { last_step(api, &vm) } else { Ok(Progress::Done) };
        match ready
            .and_then(|it| if it == Progress::Done { step(api, &vm, request) } else { Ok(it) })
        {
            Ok(Progress::Done) if steps_taken < STEPS => {}
            outcome => return after(machine, outcome),
        }
    }
    Ok(bare(State::Pending).incomplete(true))
}

pub fn create(api: &Api, request: &CreateRequest) -> Result<Created> {
    if let Some(id) = request.known_machine().as_ref().and_then(Id::of) {
        return request.found(set_up(api, &id, request, false).map_err(after_write)?);
    }
    let (id, is_new) = {
        // Each create must see the memory and the VMID that the one before it took.
        let _lock = host::lock(format!("node/{}", request.region()?));
        access::require_sight(api)?;
        let guests = cluster::guests(api)?;
        let marked = guests.iter().filter_map(|guest| guest.id().zip(guest.machine()));
        match request.pick(marked, |(_, machine)| machine.clone()) {
            Some((id, _)) => (id, false),
            None => {
                request.attempt.require_settled()?;
                (claim(api, request, &guests)?, true)
            }
        }
    };
    request.found(set_up(api, &id, request, is_new).map_err(after_write)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn disk_sizes_compare_across_units() {
        assert!(bytes_of("3584M") < bytes_of("4G") && bytes_of("4G") < bytes_of("0.5T"));
        assert_eq!(bytes_of("1073741824"), bytes_of("1G"));
    }
}
