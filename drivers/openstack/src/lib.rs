//! The Geass driver for OpenStack. A machine's id is `region/uuid`.

mod addresses;
mod api;
mod control_plane;
mod flavors;
mod groups;
mod images;
mod launch;
mod leftovers;
mod networks;
mod rules;
mod servers;
mod volumes;

use std::collections::BTreeMap;

use geass_sdk::offers;
use geass_sdk::prelude::*;

use crate::api::Region;
use crate::servers::Server;

struct OpenStack;

export_driver!(OpenStack);

fn locate(machine: &MachineRef) -> Result<Option<(Region, &str)>> {
    let place = machine.region_and_id().filter(|(_, id)| text::is_uuid(id));
    place.map(|(region, id)| Ok((Region::new(Some(region))?, id))).transpose()
}

/// The server that an earlier create of the request's name made.
fn find(region: &Region, request: &CreateRequest) -> Result<Option<Server>> {
    let candidates = match request.known_machine() {
        Some(known) => Vec::from_iter(Server::read(region, text::last_segment(&known.id))?),
        None => {
            let mut selector = Labels::of_cluster(&request.cluster);
            selector.insert(labels::NODE, &request.name);
            servers::tagged(region, &selector)?
        }
    };
    Ok(request.pick(candidates, |server| server.machine(region, &[])))
}

fn list_in(region: &Region, request: &ListRequest) -> Result<Vec<Machine>> {
    // Servers come first: what one leaves is marked before it goes, so nothing falls between.
    let servers = servers::tagged(region, &request.selector())?;
    let floating = addresses::list(region, None)?;
    let mut machines = request.select(servers.iter().map(|it| it.machine(region, &floating)));
    let (key, value) = request.label();
    let mut unlisted = BTreeMap::new();
    for part in leftovers::parts(floating, volumes::labelled(region, key, value)?) {
        let id = part.server_id().filter(|_| request.wants(&part.labels()));
        unlisted.extend(id.map(|id| (id, part)));
    }
    machines.iter().for_each(|it| drop(unlisted.remove(text::last_segment(&it.id))));
    // A server that has lost its tags must not pass for one that has gone. Deleting a large pool
    // leaves many loose parts, which must not cost a request each.
    let existing = if unlisted.is_empty() { Vec::new() } else { servers::ids(region)? };
    for (id, part) in unlisted {
        let may_exist = part.is_attached() || existing.contains(&id);
        match if may_exist { Server::read(region, &id)? } else { None } {
            Some(server) => machines.extend(request.select([server.look_up(region)?])),
            None => machines.push(part.as_machine(region, &id)),
        }
    }
    Ok(machines)
}

impl Driver for OpenStack {
    fn new() -> Result<Self> {
        Ok(Self)
    }

    fn verify(&self) -> Result<Account> {
        let name = host::default_region().or_else(|| api::region_names().into_iter().next());
        let region = Region::new(name.as_deref())?;
        let reply = region.nova.get("/limits").send()?;
        let limits: Value = reply.member("limits")?;
        if reply.header(api::VERSION_HEADER).is_none() {
            return Err(Error::invalid(
                "the catalog's compute endpoint ignores API versions, as Nova's old /v2 does; \
                 ask the cloud's operator to list /v2.1",
            ));
        }
        let count = |key: &str| limits["absolute"][key].as_u64();
        let servers = count("totalInstancesUsed").zip(count("maxTotalInstances"));
        Ok(Account::new(format!("Project {}", region.project()?)).warn_if(
            servers.is_some_and(|(used, limit)| used >= limit),
            format!("The project has as many servers as its quota in {} allows.", region.name),
        ))
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        Ok(flavors::all(&Region::new(region)?)?.iter().map(flavors::Flavor::size).collect())
    }

    fn regions(&self) -> Result<Vec<offers::Region>> {
        let offer = |name: &String| {
            offers::Region::new(name, "").available(Region::new(Some(name)).is_ok())
        };
        Ok(api::region_names().iter().map(offer).collect())
    }

    fn images(&self, region: Option<&str>) -> Result<Vec<offers::Image>> {
        images::offered(&Region::new(region)?)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        let region = Region::new(request.region.as_deref())?;
        if let Some(server) = find(&region, request)? {
            return request.found(server.finish(&region)?);
        }
        request.attempt.require_settled()?;
        launch::launch(&region, request).map(|machine| request.made(machine))
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        let Some((region, id)) = locate(machine)? else { return Ok(None) };
        if let Some(server) = Server::read(&region, id)? {
            machine.check_owner(&server.labels())?;
            return server.look_up(&region).map(Some);
        }
        let left = leftovers::of(&region, &machine.cluster, id)?;
        Ok(left.first().map(|part| part.as_machine(&region, id)))
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let names =
            if request.regions.is_empty() { api::region_names() } else { request.regions.clone() };
        let regions = names.iter().map(|name| list_in(&Region::new(Some(name))?, request));
        Ok(regions.collect::<Result<Vec<_>>>()?.concat())
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some((region, id)) = locate(machine)? else { return Ok(Deletion::NotFound) };
        if let Some(server) = Server::read(&region, id)? {
            machine.check_owner(&server.labels())?;
            return server.delete(&region).map(|()| Deletion::InProgress);
        }
        let left = leftovers::of(&region, &machine.cluster, id)?;
        left.iter().try_for_each(|part| part.delete(&region))?;
        Ok(if left.is_empty() { Deletion::NotFound } else { Deletion::InProgress })
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        groups::apply(&Region::new(request.region.as_deref())?, &request.firewall)
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        groups::remove(&Region::new(request.region.as_deref())?, &request.firewall)
    }

    fn open_control_plane(&self, request: &AccessRequest) -> Result<()> {
        control_plane::open(request)
    }

    fn close_control_plane(&self, request: &AccessRequest) -> Result<()> {
        control_plane::close(request)
    }
}
