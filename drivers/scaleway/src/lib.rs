//! The Geass driver for Scaleway. A machine's id is `zone/uuid`.

mod api;
mod catalogue;
mod groups;
mod listings;
mod servers;
mod volumes;

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;

use crate::api::Zone;
use crate::servers::Server;

/// Any zone will do to learn whether the key is accepted.
const ANY_ZONE: &str = "fr-par-1";

struct Scaleway;

export_driver!(Scaleway);

fn locate(machine: &MachineRef) -> Result<Option<(Zone, &str)>> {
    let place = machine.region_and_id().filter(|(_, id)| text::is_uuid(id));
    place.map(|(zone, id)| Ok((Zone::new(zone)?, id))).transpose()
}

fn starting(zone: &Zone, server: &Server) -> Machine {
    let mut machine = server.machine(zone);
    machine.state = State::Pending;
    machine
}

/// The server that an earlier create of the request's name made.
fn find(zone: &Zone, request: &CreateRequest) -> Result<Option<Server>> {
    let candidates = match request.known_machine() {
        Some(known) => Vec::from_iter(Server::read(zone, text::last_segment(&known.id))?),
        None => {
            let mut selector = Labels::of_cluster(&request.cluster);
            selector.insert(labels::NODE, &request.name);
            zone.labelled("servers", &selector)?
        }
    };
    Ok(request.pick(candidates, |server| server.machine(zone)))
}

fn make(zone: &Zone, request: &CreateRequest) -> Result<Machine> {
    if request.private_address {
        return Err(Error::invalid(
            "a machine at Scaleway has no private address; use its public one",
        ));
    }
    let (image, root) = catalogue::boot(zone, request)?;
    let group = match request.setting("securityGroupId") {
        Some(own) => own.to_owned(),
        None => groups::ensure(zone, &firewall::desired(request))?,
    };
    let body = json!({
        "name": request.name,
        "project": zone.project,
        "commercial_type": request.size,
        "image": image,
        "volumes": root.map(|root| json!({ "0": root })),
        "tags": request.labels.to_tags('='),
        "security_group": group,
        "dynamic_ip_required": true,
    });
    let server: Server = zone.instance.post("/servers", &body).member("server")?;
    match server.start(zone, request) {
        // A stock-out shows only now. After a temporary failure, the repeat goes on from here.
        Err(refusal) if !refusal.is_temporary() => Err(match server.undo(zone) {
            Ok(()) => refusal,
            Err(why) => refusal.with_advice(format!(
                "machine {} could not be removed again ({why}), so delete it",
                server.machine(zone).id
            )),
        }),
        outcome => outcome.map(|()| starting(zone, &server)),
    }
}

fn list_in(zone: &Zone, request: &ListRequest) -> Result<Vec<Machine>> {
    // Volumes come first, so that a server made meanwhile is not taken for one that has gone.
    let (key, value) = request.label();
    let volumes = volumes::labelled(zone, key, value)?;
    let mut servers: Vec<Server> = zone.labelled("servers", &request.selector())?;
    let mut machines = Vec::new();
    for volume in volumes.iter().filter(|volume| request.wants(&volume.labels())) {
        let unlisted = volume.server_id().filter(|id| servers.iter().all(|it| it.id != *id));
        let Some(id) = unlisted else { continue };
        // Deleting a large pool leaves many loose volumes, which must not cost a request each.
        match if volume.is_attached() { Server::read(zone, &id)? } else { None } {
            Some(server) => servers.push(server),
            None => machines.push(volume.as_machine(zone, &id)),
        }
    }
    for server in servers.iter().filter(|server| request.wants(&server.labels())) {
        machines.push(if request.details { server.explained(zone)? } else { server.machine(zone) });
    }
    Ok(machines)
}

impl Driver for Scaleway {
    fn new() -> Result<Self> {
        Ok(Self)
    }

    fn verify(&self) -> Result<Account> {
        let zone = Zone::new(host::default_region().as_deref().unwrap_or(ANY_ZONE))?;
        let project = &zone.project;
        let servers = zone.instance.get("/servers").query("project", project).query("per_page", 1);
        servers.member::<Vec<Value>>("servers")?;
        let volumes = zone.block.get("/volumes").query("project_id", project).query("page_size", 1);
        let details = zone.global.get(path!("/account/v3/projects/{}", project));
        let account = match if_permitted(details.member::<String>("name"))? {
            Some(name) => Account::new(format!("{name} ({project})")),
            None => Account::new(format!("Project {project}")),
        };
        Ok(account
            .warn_if(
                if_permitted(volumes.send())?.is_none(),
                "The key cannot read block volumes; give it BlockStorageFullAccess on the Project.",
            )
            .warn("The key may have an expiry date, which Geass cannot read; see the console.")
            .warn(
                "A key whose policy only reads passes this check and fails at the first machine.",
            ))
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        catalogue::sizes(&Zone::new(text::required_region(region)?)?)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        Ok(listings::zones())
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<Image>> {
        listings::images(&Zone::new(text::required_region(region)?)?)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let zone = Zone::new(request.region()?)?;
        match find(&zone, request)? {
            // It may have run before and hold data, so a refusal here deletes nothing.
            Some(server) if server.is_stopped() => {
                let started = server.start(&zone, request);
                request.found(starting(&zone, &server).after_step(started)?)
            }
            Some(server) => request.found(server.explained(&zone)?),
            None => {
                request.attempt.require_settled()?;
                make(&zone, request).map(|machine| request.made(machine))
            }
        }
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Some((zone, id)) = locate(machine)? else { return Ok(None) };
        if let Some(server) = Server::read(&zone, id)? {
            machine.check_owner(&server.labels())?;
            return server.explained(&zone).map(Some);
        }
        let left = volumes::left_by(&zone, &machine.cluster, id)?;
        Ok(left.first().map(|volume| volume.as_machine(&zone, id)))
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let zones = request.regions()?.iter().map(|zone| list_in(&Zone::new(zone)?, request));
        Ok(zones.collect::<Result<Vec<_>>>()?.concat())
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some((zone, id)) = locate(machine)? else { return Ok(Deletion::NotFound) };
        if let Some(server) = Server::read(&zone, id)? {
            machine.check_owner(&server.labels())?;
            return server.remove(&zone).map(|()| Deletion::InProgress);
        }
        let left = volumes::left_by(&zone, &machine.cluster, id)?;
        for volume in &left {
            volume.delete(&zone)?;
        }
        Ok(if left.is_empty() { Deletion::NotFound } else { Deletion::InProgress })
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        groups::apply(&Zone::new(request.region()?)?, &request.firewall)
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        groups::remove(&Zone::new(request.region()?)?, &request.firewall)
    }
}
