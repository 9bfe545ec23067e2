//! The Geass driver for Amazon EC2. A machine's id is `region/instance-id`.

mod api;
mod catalogue;
mod firewalls;
mod groups;
mod instances;
mod launch;
mod listings;
mod prices;
mod spot;
mod xml;

use geass_sdk::offers::{Image, Interruption, PriceList, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::firewalls::Vpc;

struct Aws;

export_driver!(Aws);

#[derive(Deserialize)]
struct Caller {
    #[serde(rename = "GetCallerIdentityResult")]
    identity: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Identity {
    account: String,
    arn: String,
}

impl Driver for Aws {
    fn new() -> Result<Self> {
        Ok(Self)
    }

    fn verify(&self) -> Result<Account> {
        let region = host::default_region();
        let region = text::required_region(region.as_deref())?;
        let Caller { identity } = api::sts(region, "GetCallerIdentity").send()?;
        let account = Account::new(identity.account)
            .warn_if(
                identity.arn.ends_with(":root"),
                "This key is the root user's and may do anything. Give Geass an IAM user of its own.",
            )
            .warn_if(
                host::field("accessKeyId").is_some_and(|id| id.starts_with("ASIA")),
                "These credentials are temporary, and AWS does not say when they end. Machines \
                 cannot be deleted with them after that.",
            );
        match launch::dry_run(region) {
            Ok(()) => Ok(account),
            Err(error) => {
                match error.kind {
                    ErrorKind::Permission => Ok(account
                        .warn(format!("This key may not launch instances in {region}: {error}"))),
                    ErrorKind::Invalid | ErrorKind::Capacity | ErrorKind::Quota => Ok(account
                        .warn(format!("A launch could not be tried with a dry run: {error}"))),
                    ErrorKind::Credentials => Err(error.with_advice(format!(
                        "STS accepts the key, so check that the account has enabled {region}"
                    ))),
                    _ => Err(error),
                }
            }
        }
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        catalogue::sizes(text::required_region(region)?)
    }

    fn prices(&self, region: Option<&str>) -> Result<PriceList> {
        prices::list(text::required_region(region)?)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        listings::regions(text::required_region(host::default_region().as_deref())?)
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        listings::images(text::required_region(region)?)
    }

    fn interruptions(&self, machines: &[MachineRef]) -> Result<Vec<Interruption>> {
        spot::interruptions(machines)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let region = request.region()?;
        let mut node = Labels::of_cluster(&request.cluster);
        node.insert(labels::NODE, &request.name);
        match request.pick(instances::tagged(region, &node)?, Machine::clone) {
            Some(machine) => request.found(machine),
            None => launch::launch(region, request).map(|machine| request.made(machine)),
        }
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Some((region, id)) = machine.region_and_id() else { return Ok(None) };
        match instances::by_id(region, id)? {
            // A terminated instance loses its tags before it leaves the listings.
            Some(found) if found.state != State::Gone => machine.claim(found).map(Some),
            gone => Ok(gone),
        }
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let mut machines = Vec::new();
        for region in request.regions()? {
            machines.extend(request.select(instances::tagged(region, &request.selector())?));
        }
        machines.retain(|machine| machine.state != State::Gone);
        Ok(machines)
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(found) = self.get(machine)? else { return Ok(Deletion::NotFound) };
        match found.state {
            State::Gone => Ok(Deletion::Gone),
            State::Terminating => Ok(Deletion::InProgress),
            _ => {
                let call = api::ec2(&found.region, "TerminateInstances");
                match call.with("InstanceId.1", text::last_segment(&found.id)).send::<Value>() {
                    Err(error) if !error.not_found => Err(error),
                    _ => Ok(Deletion::InProgress),
                }
            }
        }
    }

    fn open_control_plane(&self, request: &AccessRequest) -> Result<()> {
        groups::set_access(request, true)
    }

    fn close_control_plane(&self, request: &AccessRequest) -> Result<()> {
        groups::set_access(request, false)
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        Vpc::of(request)?.apply(&request.firewall)
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        Vpc::of(request)?.remove(&request.firewall)
    }
}
