//! The Geass driver for Exoscale. A machine's id is `zone/uuid`.

mod api;
mod catalogue;
mod groups;
mod instances;
mod networks;
mod operations;

use geass_sdk::offers::{Image, PriceList, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::Zone;
use crate::instances::Instance;
use crate::operations::{Operation, create_failure};

/// With room for fewer instances than this, `verify` warns.
const LITTLE_ROOM: i64 = 5;
/// Long enough for the operation of a delete that is refused to say so.
const BRIEFLY: Duration = Duration::from_millis(500);

struct Exoscale;

export_driver!(Exoscale);

#[derive(Deserialize)]
struct Key {
    name: Option<String>,
    #[serde(rename = "org-id")]
    organisation: Option<String>,
}

/// A limit of -1 is none.
#[derive(Deserialize)]
struct Quota {
    resource: String,
    usage: i64,
    limit: i64,
}

/// For what is the same in every zone.
fn any_zone() -> Zone {
    Zone::new(host::default_region().as_deref().unwrap_or("ch-gva-2"))
}

fn locate(machine: &MachineRef) -> Option<(Zone, &str)> {
    let (zone, id) = machine.region_and_id()?;
    // The list that confirms a 404 has the id in lower case.
    (text::is_uuid(id) && id == id.to_lowercase()).then(|| (Zone::new(zone), id))
}

fn explained(zone: &Zone, instance: Instance) -> Result<Machine> {
    let failure = match instance.state() {
        State::Running => None,
        _ => create_failure(zone, &instance.id)?,
    };
    let mut machine = instances::describe(zone, &[instance])?.remove(0);
    machine.failure = failure.or(machine.failure);
    Ok(machine)
}

/// The instance that an earlier create of the request's name made.
fn find(zone: &Zone, request: &CreateRequest) -> Result<Option<Instance>> {
    let candidates = match request.known_machine() {
        Some(known) => Vec::from_iter(Instance::read(zone, text::last_segment(&known.id))?),
        None => Instance::all(zone)?,
    };
    Ok(request.pick(candidates, |instance| instance.outline(zone)))
}

fn finish(zone: &Zone, instance: Instance) -> Result<Machine> {
    let network = instance.network_to_join().filter(|_| instance.state() == State::Running);
    let Some(network) = network else { return explained(zone, instance) };
    let attached = networks::attach(zone, network, &instance.id);
    let newer = if attached.is_ok() { Instance::read(zone, &instance.id)? } else { None };
    explained(zone, newer.unwrap_or(instance))?.after_step(attached)
}

fn make(zone: &Zone, request: &CreateRequest) -> Result<Machine> {
    let kind = catalogue::instance_type(zone, &request.size)?;
    let template = catalogue::template(zone, request.image.as_deref())?;
    let disk = request.number("diskGb")?.unwrap_or(template.default_disk_gib());
    let network = networks::chosen(zone, request)?;
    let group = match request.setting("securityGroupId") {
        Some(own) => own.to_owned(),
        None => groups::ensure(zone, &firewall::desired(request))?,
    };
    let body = json!({
        "name": request.name,
        "instance-type": { "id": kind.id },
        "template": { "id": template.id },
        "disk-size": disk,
        "security-groups": [{ "id": group }],
        "labels": instances::written(&request.labels, network),
        "user-data": (!request.user_data.is_empty()).then(|| text::base64(&request.user_data)),
        "public-ip-assignment": "inet4",
    });
    let operation: Operation =
        zone.api.post("/instance", &body).json().map_err(|error| match error.not_found {
            true => error.with_advice(format!("check that the security group {group} exists")),
            false => error,
        })?;
    let id = operation.subject()?;
    operation.remember_as_create_of(id);
    Ok(instances::machine(zone, id, State::Pending, request.labels.clone())
        .size(&request.size)
        .incomplete(network.is_some()))
}

impl Driver for Exoscale {
    fn new() -> Result<Self> {
        Ok(Self)
    }

    fn verify(&self) -> Result<Account> {
        let zone = any_zone();
        // The catalogue needs no key, so reading it would prove nothing.
        Instance::all(&zone)?;
        let id = host::required_field("apiKey")?;
        let key = if_permitted(zone.api.get(path!("/api-key/{}", id)).optional::<Key>())?.flatten();
        let account = Account::new(match key {
            Some(Key { name: Some(name), organisation: Some(organisation) }) => {
                format!("{name} in organisation {organisation}")
            }
            key => key.and_then(|key| key.name).unwrap_or(id),
        });
        let account = account.warn_if(
            if_permitted(zone.api.get("/security-group").send())?.is_none(),
            "The key's role cannot list security groups, so each machine needs the setting securityGroupId.",
        );
        let quotas = if_permitted(api::list::<Quota>(zone.api.get("/quota"), "quotas"))?;
        let tight = quotas.into_iter().flatten().filter(|quota| {
            quota.resource == "instance"
                && quota.limit >= 0
                && quota.limit - quota.usage < LITTLE_ROOM
        });
        let warnings = tight.map(|Quota { usage, limit, .. }| {
            format!(
                "The organisation uses {usage} of its quota of {limit} instances, and a deleted one \
                 counts for some minutes more."
            )
        });
        Ok(warnings.fold(account, Account::warn))
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        catalogue::sizes(&Zone::new(text::required_region(region)?))
    }

    fn prices(&self, region: Option<&str>) -> Result<PriceList> {
        catalogue::prices(&Zone::new(text::required_region(region)?))
    }

    fn regions(&self) -> Result<Vec<Region>> {
        catalogue::zones(&any_zone())
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        catalogue::images(&Zone::new(text::required_region(region)?))
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let zone = Zone::new(request.region()?);
        match find(&zone, request)? {
            Some(instance) => request.found(finish(&zone, instance)?),
            None => {
                request.attempt.require_settled()?;
                make(&zone, request).map(|machine| request.made(machine))
            }
        }
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Some((zone, id)) = locate(machine) else { return Ok(None) };
        if let Some(instance) = Instance::read(&zone, id)? {
            machine.check_owner(&instance.labels())?;
            return explained(&zone, instance).map(Some);
        }
        let gone = instances::machine(&zone, id, State::Gone, Labels::of_cluster(&machine.cluster));
        Ok(create_failure(&zone, id)?.map(|failure| gone.failure(failure)))
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let in_zone = |name: &String| {
            let zone = Zone::new(name);
            let mut all = Instance::all(&zone)?;
            all.retain(|it| request.wants(&it.labels()) && it.state() != State::Gone);
            instances::describe(&zone, &all)
        };
        Ok(request.regions()?.iter().map(in_zone).collect::<Result<Vec<_>>>()?.concat())
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some((zone, id)) = locate(machine) else { return Ok(Deletion::NotFound) };
        let Some(instance) = Instance::read(&zone, id)? else { return Ok(Deletion::NotFound) };
        machine.check_owner(&instance.labels())?;
        match instance.state() {
            State::Gone => return Ok(Deletion::Gone),
            State::Terminating => return Ok(Deletion::InProgress),
            _ => {}
        }
        let outcome = operations::start(&zone, zone.api.delete(path!("/instance/{}", id)), BRIEFLY);
        match outcome {
            // It is starting or busy, or has gone meanwhile.
            Err(error) if error.kind == ErrorKind::Conflict || error.not_found => {
                Ok(Deletion::InProgress)
            }
            outcome => outcome.map(|_| Deletion::InProgress),
        }
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        groups::apply(&Zone::new(request.region()?), &request.firewall)
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        groups::remove(&Zone::new(request.region()?), &request.firewall)
    }
}
