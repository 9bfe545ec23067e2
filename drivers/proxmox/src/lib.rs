//! The Geass driver for Proxmox VE. A region is a node, and a machine is a VM with its seed ISO.

mod access;
mod api;
mod cluster;
mod create;
mod delete;
mod id;
mod images;
mod iso;
mod seeds;
mod sizes;
mod storage;
mod tasks;
mod vm;

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;

use crate::id::Id;
use crate::sizes::Room;
use crate::vm::Found;

struct Proxmox(Api);

export_driver!(Proxmox);

impl Driver for Proxmox {
    fn new() -> Result<Self> {
        let url = host::required_field("url")?;
        Ok(Self(Api::new(format!("{}/api2/json", url.trim_end_matches('/')), api::explain)))
    }

    fn verify(&self) -> Result<Account> {
        access::verify(&self.0)
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        let node = cluster::node(&self.0, text::required_region(region)?)?;
        Ok(Room::of(&node, &cluster::guests(&self.0)?)?.sizes())
    }

    fn regions(&self) -> Result<Vec<Region>> {
        let region = |node: cluster::Node| {
            let size = node.maxcpu.zip(node.maxmem);
            let size = size.map(|(cpus, bytes)| format!("{cpus} processors, {} GiB", bytes >> 30));
            Region::new(&node.name, size.unwrap_or_default()).available(node.is_online())
        };
        Ok(cluster::nodes(&self.0)?.into_iter().map(region).collect())
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        images::all(&self.0, &cluster::node(&self.0, text::required_region(region)?)?.name)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        create::create(&self.0, request)
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Some(id) = Id::of(machine) else { return Ok(None) };
        match vm::locate(&self.0, &id)? {
            Found::Ours(vm) => {
                machine.check_owner(&vm.labels())?;
                create::explained(&self.0, &vm).map(Some)
            }
            Found::Unmarked => {
                let labels = Labels::of_cluster(&machine.cluster);
                Ok(Some(id.machine(State::Pending, labels).incomplete(true)))
            }
            Found::Nothing => Ok(delete::left_by(&self.0, &id, machine)?.map(|it| it.machine())),
        }
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let api = &self.0;
        access::require_sight(api)?;
        // Seeds come first. Each is made after its VM, so one without a VM has then outlived it.
        let mut seeds = Vec::new();
        for node in request.regions()? {
            seeds.extend(seeds::of_node(api, node)?);
        }
        let (guests, mut machines) = (cluster::guests(api)?, Vec::new());
        for (id, listed) in guests.iter().filter_map(|guest| guest.id().zip(guest.machine())) {
            if !request.wants(&listed.labels) {
                seeds.retain(|seed| seed.id != id);
                continue;
            }
            let machine = match request.details.then(|| vm::locate(api, &id)).transpose()? {
                Some(Found::Ours(vm)) => create::explained(api, &vm)?,
                Some(_) => continue,
                None => listed,
            };
            seeds.retain(|seed| seed.id != id);
            machines.push(machine);
        }
        for seed in seeds.iter().filter(|seed| request.wants(&seed.labels)) {
            // A VM whose tags a person took off keeps its seed.
            let has_vmid = guests.iter().any(|guest| guest.vmid == seed.id.vmid);
            if !(has_vmid && matches!(vm::locate(api, &seed.id)?, Found::Ours(_))) {
                machines.push(seed.machine());
            }
        }
        Ok(machines)
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        delete::delete(&self.0, machine)
    }
}
