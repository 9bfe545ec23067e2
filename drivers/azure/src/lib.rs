//! The Geass driver for Microsoft Azure. A machine's id is its name, which is unique in the group.

mod api;
mod create;
mod firewalls;
mod listings;
mod machines;
mod parts;
mod prices;
mod sizes;
mod verify;

use geass_sdk::offers::{Image, PriceList, Region};
use geass_sdk::prelude::*;

use crate::api::{Group, MACHINE};
use crate::firewalls::Firewall;

const NAME_LIMIT: usize = 64;

struct Azure(Group);

export_driver!(Azure);

fn name_of(machine: &MachineRef) -> Option<&str> {
    Some(machine.id.as_str()).filter(|id| text::is_plain(id) && id.len() <= NAME_LIMIT)
}

impl Driver for Azure {
    fn new() -> Result<Self> {
        Group::new().map(Self)
    }

    fn verify(&self) -> Result<Account> {
        verify::account(&self.0)
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        sizes::sold_in(&self.0, text::required_region(region)?)
    }

    fn prices(&self, region: Option<&str>) -> Result<PriceList> {
        prices::list(text::required_region(region)?)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        listings::locations(&self.0)
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        listings::images(&self.0, text::required_region(region)?)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        create::create(&self.0, request)
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Some(name) = name_of(machine) else { return Ok(None) };
        if let Some(vm) = machines::read(&self.0, name)? {
            machine.check_owner(&vm.tags)?;
            return machines::with_addresses(&self.0, &vm).map(Some);
        }
        let left = parts::first_left(&self.0, &machine.cluster, name)?;
        Ok(left.map(|(_, part)| parts::as_machine(name, &part)))
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        machines::list(&self.0, request)
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(name) = name_of(machine) else { return Ok(Deletion::NotFound) };
        let next = match self.0.get(MACHINE, name)? {
            Some(vm) => machine.check_owner(&vm.tags).map(|()| Some((MACHINE, vm)))?,
            None => parts::first_left(&self.0, &machine.cluster, name)?,
        };
        let Some((kind, resource)) = next else { return Ok(Deletion::NotFound) };
        parts::start_deleting(&self.0, kind, &resource).map(|()| Deletion::InProgress)
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        Firewall::lock(&self.0, request.region()?, &request.firewall).apply()
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        Firewall::lock(&self.0, request.region()?, &request.firewall).remove()
    }
}
