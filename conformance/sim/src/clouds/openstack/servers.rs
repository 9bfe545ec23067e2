//! Servers, from the time that Nova accepts one until it has gone.

use serde_json::{Value, json};

use super::api::{Call, Error, Reply, with};
use super::catalogue::{Flavor, Image};
use super::networks::{MAC_ADDRESS, Network};
use super::{OpenStack, PROJECT, Server};
use crate::clouds::fixtures::stable_hex;
use crate::framework::{SECOND, World, empty_reply, format_time, rfc3339};

pub const ZONES: [&str; 2] = ["nova", "zone-b"];
const PORT_MS: u64 = 5 * SECOND;
const DELETION_MS: u64 = 6 * SECOND;

pub struct Detail {
    /// Rises with each server.
    pub number: u64,
    pub flavor: &'static Flavor,
    pub image: &'static Image,
    pub boots_from_volume: bool,
    pub network: &'static Network,
    pub port: String,
    pub groups: Vec<String>,
    pub tags: Vec<String>,
    pub zone: &'static str,
    pub config_drive: bool,
    /// Why its build ends in `ERROR`.
    pub fault: Option<String>,
    pub soft_deleted: bool,
}

impl Detail {
    pub fn new(
        world: &mut World,
        flavor: &'static Flavor,
        image: &'static Image,
        network: &'static Network,
    ) -> Detail {
        Detail {
            number: world.ids.number(),
            flavor,
            image,
            boots_from_volume: false,
            network,
            port: world.ids.uuid(),
            groups: Vec::new(),
            tags: Vec::new(),
            zone: ZONES[0],
            config_drive: false,
            fault: None,
            soft_deleted: false,
        }
    }
}

impl Server {
    pub fn has_port(&self, world: &World) -> bool {
        world.has_passed(self.created_at, PORT_MS) && !self.fails_to_start
    }

    pub fn fixed_address(&self) -> &str {
        self.private_ipv4.as_ref().or(self.public_ipv4.as_ref()).map_or("", String::as_str)
    }

    /// Its status, the state of its virtual machine, and its task.
    fn status(&self, world: &World) -> (&'static str, &'static str, Option<&'static str>) {
        let (status, state, task) = match self {
            _ if self.detail.soft_deleted => ("SOFT_DELETED", "soft-delete", None),
            _ if world.now < self.ready_at => ("BUILD", "building", Some("spawning")),
            _ if self.fails_to_start => ("ERROR", "error", None),
            _ => ("ACTIVE", "active", None),
        };
        (status, state, self.gone_at.map(|_| "deleting").or(task))
    }
}

impl OpenStack {
    pub fn server(&self, call: &Call, id: &str) -> Result<&Server, Error> {
        let server = self.servers.get(id).filter(|it| it.region == call.region);
        server.ok_or_else(|| Error::missing("", "Instance", id))
    }

    /// Nova's record of a floating IP lags, and here it never catches up.
    pub fn show_server(&self, world: &World, call: &Call, server: &Server) -> Value {
        let (detail, flavor) = (&server.detail, server.detail.flavor);
        let (status, state, task) = server.status(world);
        let (has_port, is_up) = (server.has_port(world), state == "active");
        let address = json!({"version": 4, "addr": server.fixed_address(), "OS-EXT-IPS:type": "fixed", "OS-EXT-IPS-MAC:mac_addr": MAC_ADDRESS});
        let image = detail.image.id(call.region);
        let volumes = self
            .volumes
            .iter()
            .filter(|it| it.server.as_ref() == Some(&server.id) && it.ready_at <= world.now);
        let volumes = volumes
            .map(|it| json!({"id": it.id, "delete_on_termination": it.delete_on_termination}));
        // In its last moment, a server is read before its deletion ends and its metadata after.
        let is_blank = server.gone_at.is_some_and(|at| at <= world.after(SECOND));
        let metadata = if is_blank { json!({}) } else { json!(server.labels) };
        let shown = json!({
            "id": server.id, "name": server.name, "status": status, "tenant_id": PROJECT, "user_id": stable_hex(&["user"]),
            "metadata": metadata, "tags": detail.tags, "description": null, "locked": server.is_busy(world),
            "created": rfc3339(server.created_at), "updated": rfc3339(server.ready_at.min(world.now)),
            "flavor": {
                "original_name": flavor.name, "vcpus": flavor.vcpus, "ram": flavor.ram, "disk": flavor.disk,
                "ephemeral": 0, "swap": 0, "extra_specs": flavor.extra_specs(),
            },
            "image": if detail.boots_from_volume { json!("") } else { json!({"id": image, "links": call.links("images", &image)}) },
            "addresses": if has_port { json!({detail.network.name: [address]}) } else { json!({}) },
            "accessIPv4": "", "accessIPv6": "", "key_name": null, "links": call.links("servers", &server.id),
            "hostId": if has_port { stable_hex(&["host"]) } else { String::new() },
            "config_drive": if detail.config_drive { "True" } else { "" }, "OS-DCF:diskConfig": "MANUAL",
            "OS-EXT-AZ:availability_zone": if has_port { detail.zone } else { "" },
            "OS-EXT-STS:vm_state": state, "OS-EXT-STS:task_state": task, "OS-EXT-STS:power_state": u8::from(is_up),
            "OS-SRV-USG:launched_at": is_up.then(|| format_time(server.ready_at, "%Y-%m-%dT%H:%M:%S.000000")),
            "OS-SRV-USG:terminated_at": null, "os-extended-volumes:volumes_attached": Vec::from_iter(volumes),
        });
        let groups = detail.groups.iter().filter_map(|id| self.group(call.region, id).ok());
        with(
            shown,
            match status {
                "ERROR" => {
                    json!({"fault": {"code": 500, "created": rfc3339(server.ready_at), "message": detail.fault}})
                }
                _ if has_port => {
                    json!({"progress": 0, "security_groups": Vec::from_iter(groups.map(|it| json!({"name": it.name})))})
                }
                _ => json!({"progress": 0}),
            },
        )
    }

    /// Newest first. A deleted server is still a marker.
    pub fn list_servers(&self, world: &World, call: &Call) -> Reply {
        let request = call.request;
        request.only_params("tags limit marker")?;
        let before = request.param("marker").map(|id| {
            let number =
                self.servers.get(id).map(|it| it.detail.number).or(self.deleted.get(id).copied());
            number.ok_or_else(|| Error::bad(format!("marker [{id}] not found")))
        });
        let before = before.transpose()?.unwrap_or(u64::MAX);
        let tags = Vec::from_iter(request.param("tags").into_iter().flat_map(|it| it.split(',')));
        let rest = self.servers.iter().rev().filter(|it| {
            it.region == call.region
                && it.detail.number < before
                && !(it.detail.soft_deleted || world.switches.hidden_from_lists)
                && tags.iter().all(|tag| it.detail.tags.iter().any(|own| own == tag))
        });
        call.page(world, "servers", rest, |it| match call.path {
            [_, "detail"] => self.show_server(world, call, it),
            _ => json!({"id": it.id, "name": it.name, "links": call.links("servers", &it.id)}),
        })
    }

    pub fn delete_server(
        &mut self,
        world: &mut World,
        call: &Call,
        id: &str,
        is_forced: bool,
    ) -> Reply {
        if self.server(call, id)?.is_busy(world) {
            return Err(Error::new(409, "", format!("Instance {id} is locked")));
        }
        // A volume that is still being made is not the server's yet, and stays.
        for volume in self.volumes.iter_mut().filter(|it| world.now < it.ready_at) {
            volume.server.take_if(|server| server == id);
        }
        if let Some(server) = self.servers.get_mut(id) {
            if world.has_quirk("soft-delete") && !is_forced && server.is_running(world) {
                server.detail.soft_deleted = true;
                server.touch(world);
            } else {
                server.delete(world, DELETION_MS);
            }
        }
        Ok(empty_reply(if is_forced { 202 } else { 204 }))
    }

    /// What a server's going does to the things that it held.
    pub fn release(&mut self, world: &mut World, server: &Server) {
        self.deleted.insert(server.id.clone(), server.detail.number);
        for address in &mut self.addresses {
            address.server.take_if(|id| *id == server.id);
        }
        for volume in &mut self.volumes {
            let was_held = volume.server.take_if(|id| *id == server.id).is_some();
            if was_held && volume.delete_on_termination && !world.has_quirk("volumes-stay") {
                volume.delete(world);
            }
        }
    }
}
