//! The Geass driver for Google Compute Engine. A region is a zone, and a machine's id is `zone/name`.

mod api;
mod firewalls;
mod insert;
mod instances;
mod listings;
mod operations;
mod placement;
mod preemptions;
mod prices;
mod rules;
mod sizes;
mod skus;
mod verify;

use geass_sdk::offers::{Image, Interruption, PriceList, Region};
use geass_sdk::prelude::*;

use crate::api::Project;
use crate::instances::zone_and_name;
use crate::operations::Operation;
use crate::placement::Placement;
use crate::rules::Scope;

struct Gcp(Project);

export_driver!(Gcp);

impl Driver for Gcp {
    fn new() -> Result<Self> {
        Project::new().map(Self)
    }

    fn verify(&self) -> Result<Account> {
        verify::account(&self.0)
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        sizes::sold_in(&self.0, text::required_region(region)?)
    }

    fn prices(&self, region: Option<&str>) -> Result<PriceList> {
        prices::list(&self.0, text::required_region(region)?)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        listings::zones(&self.0)
    }

    fn images(&self, _region: Option<&str>) -> Result<Vec<Image>> {
        listings::images(&self.0)
    }

    fn interruptions(&self, machines: &[MachineRef]) -> Result<Vec<Interruption>> {
        preemptions::of(&self.0, machines)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        // A name is unique only in its zone, so the look-up goes by labels through all of them.
        let mut node = Labels::of_cluster(&request.cluster);
        node.insert(labels::NODE, &request.name);
        match request.pick(instances::labelled(&self.0, &node)?, |it| it.machine(&self.0)) {
            Some(instance) => request.found(instance.explained(&self.0)?),
            None => insert::insert(&self.0, request),
        }
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Some((zone, name)) = zone_and_name(machine) else { return Ok(None) };
        if let Some(instance) = instances::by_name(&self.0, zone, name)? {
            machine.check_owner(&instance.labels)?;
            return instance.explained(&self.0).map(Some);
        }
        // An insert that fails leaves a plain 404, and the reason in its operation.
        let Some(operation) = operations::latest(&self.0, zone, name)? else { return Ok(None) };
        if !operation.is_done() {
            let message =
                format!("Google shows no {name}, and has not finished an operation on it");
            return Err(Error::unavailable(message).with_retry_after(Duration::from_secs(2)));
        }
        let failure = operation.failure().filter(|_| operation.is("insert"));
        let gone = Machine::new(&machine.id, State::Gone, Labels::default()).region(zone);
        Ok(failure.map(|failure| gone.failure(failure)))
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let instances = instances::labelled(&self.0, &request.selector())?;
        let wanted = instances.iter().filter(|instance| request.wants(&instance.labels));
        wanted
            .map(|it| if request.details { it.explained(&self.0) } else { Ok(it.machine(&self.0)) })
            .collect()
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some((zone, name)) = zone_and_name(machine) else { return Ok(Deletion::NotFound) };
        let Some(instance) = instances::by_name(&self.0, zone, name)? else {
            // An insert may yet make it, and a delete may still have its disk to remove.
            let busy = operations::latest(&self.0, zone, name)?.is_some_and(|it| !it.is_done());
            return Ok(if busy { Deletion::InProgress } else { Deletion::NotFound });
        };
        machine.check_owner(&instance.labels)?;
        if instance.explained(&self.0)?.state == State::Terminating {
            return Ok(Deletion::InProgress);
        }
        let delete = self.0.api.delete(path!("/zones/{}/instances/{}", zone, name));
        match delete.optional::<Operation>().map(|accepted| accepted?.failure()) {
            Err(error) | Ok(Some(error)) if error.code != "resourceNotReady" => Err(error),
            _ => Ok(Deletion::InProgress),
        }
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        let placement = Placement::of(&self.0, request.region()?, &request.settings)?;
        let scope = Scope::lock(&self.0, placement.firewall_network(), &request.firewall);
        firewalls::apply(&scope, &request.firewall)
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        let placement = Placement::of(&self.0, request.region()?, &request.settings)?;
        let scope = Scope::lock(&self.0, placement.firewall_network(), &request.firewall);
        firewalls::remove(&scope)
    }
}
