//! The Geass driver for Oracle Cloud. A machine's id is `region/ocid`.

mod api;
mod groups;
mod instances;
mod launch;
mod listings;
mod prices;
mod shapes;

use geass_sdk::offers::{Image, PriceList, Region};
use geass_sdk::prelude::*;

use crate::api::{ALLOW_DOMAINS, Compartment};
use crate::groups::{ALLOW_GROUPS, Firewall};

/// Where `verify` and `regions` ask when the connection has no default region.
const FALLBACK_REGION: &str = "us-ashburn-1";

struct Oci;

export_driver!(Oci);

fn claim(machine: &MachineRef) -> Result<Option<(Compartment, Machine)>> {
    let parts = machine.region_and_id().filter(|(_, id)| id.starts_with("ocid1.instance."));
    let Some((region, id)) = parts else { return Ok(None) };
    let compartment = Compartment::in_region(region)?;
    let found = instances::by_id(&compartment, id)?;
    found.map(|found| Ok((compartment, machine.claim(found)?))).transpose()
}

fn with_firewall<T>(request: &FirewallRequest, call: fn(&Firewall) -> Result<T>) -> Result<T> {
    let compartment = Compartment::in_region(request.region()?)?;
    let subnet = compartment.subnet(request.setting("subnetId").unwrap_or_default())?;
    call(&Firewall::lock(&compartment, &subnet.vcn_id, &request.firewall))
}

impl Driver for Oci {
    fn new() -> Result<Self> {
        Ok(Self)
    }

    fn verify(&self) -> Result<Account> {
        let region = host::default_region();
        let compartment = Compartment::in_region(region.as_deref().unwrap_or(FALLBACK_REGION))?;
        let listed = compartment.listing("/instances").query("limit", 1).json::<Vec<Value>>();
        listed.map_err(|error| match error.kind {
            ErrorKind::Credentials if region.is_none() => error.with_advice(format!(
                "unless the tenancy subscribes to {FALLBACK_REGION}, set the connection's region"
            )),
            ErrorKind::Permission => error.with_advice(
                "check compartmentOcid, and that the user may `manage instance-family` there",
            ),
            _ => error,
        })?;
        let knows_domains = match compartment.domains() {
            Err(error) if error.kind == ErrorKind::Permission => false,
            domains => domains.map(|_| true)?,
        };
        Ok(Account::new(compartment.id)
            .warn(format!(
                "Geass puts each machine in a network security group, and cannot check that it may \
                 make one. Unless the user may already, {ALLOW_GROUPS}."
            ))
            .warn(
                "A user that may only read passes this check and fails at the first machine: \
                 Oracle has no dry run.",
            )
            .warn_if(
                !knows_domains,
                format!(
                    "The user may not list the tenancy's availability domains: {ALLOW_DOMAINS}."
                ),
            ))
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        shapes::sizes(&Compartment::in_region(text::required_region(region)?)?)
    }

    fn prices(&self, region: Option<&str>) -> Result<PriceList> {
        prices::list(&Compartment::in_region(text::required_region(region)?)?)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        listings::regions(host::default_region().as_deref().unwrap_or(FALLBACK_REGION))
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        listings::images(&Compartment::in_region(text::required_region(region)?)?)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let compartment = Compartment::in_region(request.region()?)?;
        // By tags alone: anybody can change a display name.
        match request.pick(instances::all(&compartment)?, Machine::clone) {
            Some(machine) => request.found(instances::detailed(&compartment, machine)?),
            None => launch::launch(&compartment, request).map(|machine| request.made(machine)),
        }
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let found = claim(machine)?;
        found.map(|(compartment, found)| instances::detailed(&compartment, found)).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let mut machines = Vec::new();
        for region in request.regions()? {
            let compartment = Compartment::in_region(region)?;
            for machine in request.select(instances::all(&compartment)?) {
                match machine.state {
                    State::Gone => {}
                    _ if request.details => {
                        machines.push(instances::detailed(&compartment, machine)?);
                    }
                    _ => machines.push(machine),
                }
            }
        }
        Ok(machines)
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some((compartment, found)) = claim(machine)? else { return Ok(Deletion::NotFound) };
        match found.state {
            State::Gone => Ok(Deletion::Gone),
            State::Terminating => Ok(Deletion::InProgress),
            _ => {
                let path = path!("/instances/{}", text::last_segment(&found.id));
                // The instance was just read, so a 404 here means "not permitted".
                match compartment.api.delete(path).query("preserveBootVolume", false).send() {
                    Err(error) if error.status != 409 => Err(error),
                    _ => Ok(Deletion::InProgress),
                }
            }
        }
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        with_firewall(request, |firewall| firewall.apply())
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        with_firewall(request, |firewall| firewall.remove())
    }
}
