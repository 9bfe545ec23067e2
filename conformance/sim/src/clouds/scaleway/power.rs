//! The actions that change a server's state. Only a server that runs can be terminated, and only
//! one that is stopped can be deleted.

use serde_json::json;

use super::Scaleway;
use super::api::{Error, Reply, date};
use super::servers::{Power, Server};
use crate::framework::{Machine, Request, SECOND, World, empty_reply, reply};

const BOOT_TIME: u64 = 20 * SECOND;
const STOP_TIME: u64 = 12 * SECOND;

/// Ends a start or a stop that has come due. A dynamic address exists only while the server runs.
pub fn settle(world: &mut World, server: &mut Machine<Server>) {
    match server.detail.power {
        Power::Starting if world.now >= server.ready_at && server.fails_to_start => {
            server.detail.power = Power::Stopped;
        }
        Power::Starting if world.now >= server.ready_at => {
            server.detail.power = Power::Running;
            if server.detail.dynamic_ip && server.public_ipv4.is_none() {
                server.public_ipv4 = Some(world.ids.public_ipv4());
            }
        }
        Power::Stopping { until, in_place } if world.now >= until => {
            server.detail.power = if in_place { Power::StoppedInPlace } else { Power::Stopped };
            server.public_ipv4.take_if(|_| !in_place);
        }
        _ => {}
    }
}

fn power_on(world: &mut World, server: &mut Machine<Server>) -> Result<(), Error> {
    if !matches!(server.detail.power, Power::Stopped | Power::StoppedInPlace) {
        return Err(Error::precondition(400, "server should be stopped"));
    }
    if !server.detail.offer.is_in_stock(world) {
        return Err(Error(
            412,
            json!({"type": "out_of_stock", "message": "resource is out of stock", "resource": server.size}),
        ));
    }
    // A late failure spoils one start, the first.
    server.fails_to_start &= !server.detail.has_started;
    server.detail.has_started = true;
    server.detail.power = Power::Starting;
    server.ready_at = world.after(BOOT_TIME);
    Ok(())
}

fn stop(world: &mut World, server: &mut Machine<Server>, action: &str) -> Result<(), Error> {
    let in_place = action == "stop_in_place";
    match server.detail.power {
        Power::Stopped => {
            return Err(Error(
                400,
                json!({"type": "invalid_request_error", "message": "server should be running"}),
            ));
        }
        Power::Starting if in_place => {}
        power @ (Power::Starting | Power::Stopping { .. }) => {
            return Err(Error::transient(&server.id, power.state()));
        }
        Power::Running | Power::StoppedInPlace => {}
    }
    server.detail.power = Power::Stopping { until: world.after(STOP_TIME), in_place };
    server.ready_at = u64::MAX;
    if action == "terminate" {
        server.delete(world, STOP_TIME);
    }
    Ok(())
}

impl Scaleway {
    pub fn act(&mut self, world: &mut World, request: &Request, zone: &str, id: &str) -> Reply {
        let action = request.fields("action")?.choice(
            "action",
            "poweron poweroff stop_in_place terminate",
            Some("poweron"),
        )?;
        let server = self.idle_server(world, zone, id)?;
        if action == "poweron" {
            power_on(world, server)?
        } else {
            stop(world, server, action)?
        }
        server.touch(world);
        let task = json!({
            "id": world.ids.uuid(), "description": format!("server_{action}"), "status": "pending", "progress": 0,
            "href_from": format!("/servers/{id}/action"), "href_result": format!("/servers/{id}"),
            "started_at": date(world.now), "terminated_at": null, "zone": zone,
        });
        reply(202, "task", task)
    }

    pub fn delete_server(&mut self, world: &mut World, zone: &str, id: &str) -> Reply {
        let server = self.idle_server(world, zone, id)?;
        match server.detail.power {
            Power::Stopped => {
                server.detail.keeps_local_volumes = true;
                server.delete(world, 0);
                Ok(empty_reply(204))
            }
            power @ (Power::Starting | Power::Stopping { .. }) => {
                Err(Error::transient(id, power.state()))
            }
            Power::Running | Power::StoppedInPlace => {
                Err(Error::precondition(400, "instance should be powered off"))
            }
        }
    }
}
