//! Servers once they exist. One in maintenance refuses changes, and only a stopped one can go.

use serde_json::{Value, json};

use super::api::{Error, Reply, list, page, unwrap};
use super::catalogue::Plan;
use super::firewall::Rule;
use super::storages::{Storage, note_backups};
use super::{UpCloud, labels};
use crate::framework::{Invalid, Machine, Request, Rules, SECOND, World, empty_reply, reply};

const STOP_TIME: u64 = 20 * SECOND;
const START_TIME: u64 = 10 * SECOND;

pub struct Server {
    pub plan: &'static Plan,
    pub title: String,
    pub firewall_on: bool,
    pub metadata: bool,
    pub rules: Rules<Rule>,
    /// When the stop that was asked for takes effect.
    pub stopped_at: Option<u64>,
}

pub fn state(world: &World, server: &Machine<Server>) -> &'static str {
    if world.now < server.ready_at || server.is_busy(world) {
        "maintenance"
    } else if server.detail.stopped_at.is_some_and(|at| world.now >= at) {
        "stopped"
    } else if server.fails_to_start {
        "error"
    } else {
        "started"
    }
}

/// Each address's access and value. The public one is not first.
fn addresses(server: &Machine<Server>) -> impl Iterator<Item = (&'static str, &String)> {
    let both = [("utility", &server.private_ipv4), ("public", &server.public_ipv4)];
    both.into_iter().filter_map(|(access, address)| Some((access, address.as_ref()?)))
}

/// A list has no addresses and no disks.
fn show_in_list(world: &World, server: &Machine<Server>) -> Value {
    let plan = server.detail.plan;
    json!({
        "uuid": server.id, "hostname": server.name, "title": server.detail.title, "zone": server.region,
        "state": state(world, server), "plan": plan.name, "created": server.created_at / SECOND, "license": 0,
        "core_number": plan.cores.to_string(), "memory_amount": plan.memory_mb.to_string(),
        "labels": {"label": labels::show(&server.labels)}, "tags": {"tag": []},
        "simple_backup": "no", "server_group": null,
    })
}

impl UpCloud {
    pub fn server(&self, uuid: &str) -> Result<&Machine<Server>, Error> {
        self.servers.get(uuid).ok_or_else(|| Error::missing("server", uuid))
    }

    /// The server, to change it, if it is in one of `states`.
    pub fn server_in(
        &mut self,
        world: &mut World,
        uuid: &str,
        states: &[&str],
    ) -> Result<&mut Machine<Server>, Error> {
        let server = self.servers.get_mut(uuid).ok_or_else(|| Error::missing("server", uuid))?;
        let state = state(world, server);
        if !states.contains(&state) {
            let message = format!(
                "The operation is not allowed while the server {uuid} is in state {state}."
            );
            return Err(Error::new(409, "SERVER_STATE_ILLEGAL", message));
        }
        server.touch(world);
        Ok(server)
    }

    pub fn show_server(&self, world: &World, server: &Machine<Server>) -> Value {
        let ip_addresses = addresses(server)
            .map(|(access, it)| json!({"access": access, "address": it, "family": "IPv4"}));
        let interfaces = addresses(server).zip(1..).map(|((access, address), index)| {
            json!({
                "index": index, "type": access, "network": format!("03aaaaaa-aaaa-4aaa-aaaa-{index:012}"),
                "ip_addresses": {"ip_address": [{"address": address, "family": "IPv4", "floating": "no"}]},
            })
        });
        let mut shown = show_in_list(world, server);
        shown["ip_addresses"] = json!({"ip_address": ip_addresses.collect::<Vec<_>>()});
        shown["networking"] = json!({"interfaces": {"interface": interfaces.collect::<Vec<_>>()}});
        shown["storage_devices"]["storage_device"] =
            self.storages_of(&server.id).map(Storage::show_in_server).collect();
        shown["firewall"] = json!(if server.detail.firewall_on { "on" } else { "off" });
        shown["metadata"] = json!(if server.detail.metadata { "yes" } else { "no" });
        shown["remote_access_enabled"] = json!("no");
        shown["remote_access_password"] =
            json!(format!("FakeRootPw{}", server.id.get(..8).unwrap_or_default()));
        shown
    }

    pub fn list_servers(&self, world: &World, request: &Request) -> Reply {
        let servers = self.servers.iter().filter(|it| {
            labels::are_asked_for(request, &it.labels)
                && !world.switches.hidden_from_lists
                && request.admits("uuid", &it.id)
                && request.admits("state", state(world, it))
        });
        list(
            "server",
            page(world, request, "label uuid state", servers)?
                .map(|it| show_in_list(world, it))
                .items,
        )
    }

    pub fn list_addresses(&self) -> Reply {
        let all = self.servers.iter().flat_map(|server| {
            addresses(server).map(|(access, address)| {
                json!({"access": access, "address": address, "family": "IPv4", "floating": "no", "server": server.id, "zone": server.region})
            })
        });
        reply(200, "ip_addresses", json!({"ip_address": all.collect::<Vec<_>>()}))
    }

    pub fn update_server(&mut self, world: &mut World, request: &Request, uuid: &str) -> Reply {
        let body = unwrap(request.json()?, "server", "title firewall labels")?;
        let (title, labels) = (body.optional("title")?, labels::read_wrapped(&body)?);
        let firewall = body.choice("firewall", "on off", Some(""))?;
        let server = self.server_in(world, uuid, &["started", "stopped"])?;
        server.detail.title = title.unwrap_or_else(|| server.detail.title.clone());
        if !firewall.is_empty() {
            server.detail.firewall_on = firewall == "on";
        }
        if body.has("labels") {
            server.labels = labels;
        }
        reply(202, "server", self.show_server(world, self.server(uuid)?))
    }

    pub fn start_server(&mut self, world: &mut World, uuid: &str) -> Reply {
        let server = self.server_in(world, uuid, &["stopped"])?;
        (server.detail.stopped_at, server.fails_to_start) = (None, false);
        server.ready_at = world.after(START_TIME);
        reply(200, "server", self.show_server(world, self.server(uuid)?))
    }

    /// The reply still says `started`.
    pub fn stop_server(&mut self, world: &mut World, request: &Request, uuid: &str) -> Reply {
        unwrap(request.json()?, "stop_server", "stop_type timeout reason")?.choice(
            "stop_type",
            "soft hard",
            Some("soft"),
        )?;
        let server = self.server_in(world, uuid, &["started", "error"])?;
        server.detail.stopped_at.get_or_insert(world.after(STOP_TIME));
        reply(200, "server", self.show_server(world, self.server(uuid)?))
    }

    pub fn delete_server(&mut self, world: &mut World, request: &Request, uuid: &str) -> Reply {
        request.only_params("storages backups")?;
        let with_storages = matches!(request.param("storages"), Some("1" | "true"));
        let backups = request.param("backups");
        let valid = backups
            .is_none_or(|it| with_storages && ["keep", "keep_latest", "delete"].contains(&it));
        Invalid::unless(
            valid,
            "backups",
            "must be keep, keep_latest or delete, and needs storages=1",
        )?;
        self.server_in(world, uuid, &["stopped", "error"])?.delete(world, 0);
        note_backups(world, backups);
        for storage in
            self.storages.extract_if(.., |it| with_storages && it.server.as_deref() == Some(uuid))
        {
            world.foreign.remove(&storage.ledger_id());
        }
        Ok(empty_reply(204))
    }
}
