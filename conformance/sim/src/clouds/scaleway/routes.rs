//! Authentication and routes.

use super::api::{Error, Reply, listing};
use super::catalogue::{self, ZONES};
use super::{PROJECT, SECRET_KEY, Scaleway};
use crate::framework::{Request, Response, WithHeader, World, empty_reply, json_reply, reply};
use serde_json::json;

impl Scaleway {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        if world.throttled_for().is_some() {
            return empty_reply(429).with_header("x-envoy-ratelimited", true);
        }
        let reply = admit(world, request).and_then(|()| self.route(world, request));
        reply.unwrap_or_else(|Error(status, body)| json_reply(status, &body))
    }

    fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        let zone =
            |name: &str| ZONES.into_iter().find(|known| *known == name).ok_or_else(Error::no_route);
        match (request.method.as_str(), request.segments().as_slice()) {
            (_, ["instance", "v1", "zones", name, path @ ..]) => {
                self.instance_route(world, request, zone(name)?, path)
            }
            (method, ["block", "v1" | "v1alpha1", "zones", name, "volumes", path @ ..]) => {
                let zone = zone(name)?;
                match (method, path) {
                    ("GET", []) => self.list_block_volumes(world, request, zone),
                    ("GET", [id]) => {
                        Ok(json_reply(200, &self.volume(zone, id, false)?.show_block(world)))
                    }
                    ("PATCH", [id]) => self.update_volume(world, request, zone, id, false),
                    ("DELETE", [id]) => self.delete_volume(world, zone, id, false),
                    _ => Err(Error::no_route()),
                }
            }
            ("GET", ["marketplace", "v2", "images"]) => catalogue::list_labels(world, request),
            ("GET", ["marketplace", "v2", "local-images"]) => {
                catalogue::list_images(world, request)
            }
            ("GET", ["marketplace", "v2", "local-images", id]) => catalogue::get_local_image(id),
            (_, ["account", "v3", "projects", ..]) => Err(Error::denied("read", "project")),
            (_, ["iam", "v1alpha1", "api-keys", ..]) => Err(Error::denied("read", "api_key")),
            _ => Err(Error::no_route()),
        }
    }

    fn instance_route(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &'static str,
        path: &[&str],
    ) -> Reply {
        match (request.method.as_str(), path) {
            ("GET", ["products", "servers"]) => catalogue::list_offers(world, request, zone),
            ("GET", ["products", "servers", "availability"]) => {
                catalogue::list_stock(world, request, zone)
            }
            ("GET", ["images", id]) => catalogue::get_image(zone, id),
            ("GET", ["servers"]) => self.list_servers(world, request, zone),
            ("POST", ["servers"]) => self.create_server(world, request, zone),
            ("GET", ["servers", id]) => {
                reply(200, "server", self.show_server(world, self.server(zone, id)?))
            }
            ("PATCH", ["servers", id]) => self.update_server(world, request, zone, id),
            ("DELETE", ["servers", id]) => self.delete_server(world, zone, id),
            ("GET", ["servers", id, "action"]) => {
                reply(200, "actions", json!(self.server(zone, id)?.detail.power.allowed_actions()))
            }
            ("POST", ["servers", id, "action"]) => self.act(world, request, zone, id),
            ("GET", ["servers", id, "user_data"]) => reply(
                200,
                "user_data",
                self.server(zone, id)?.detail.user_data.keys().cloned().collect(),
            ),
            ("GET", ["servers", id, "user_data", key]) => self.get_user_data(zone, id, key),
            ("PATCH", ["servers", id, "user_data", key]) => {
                self.set_user_data(world, request, zone, id, key)
            }
            ("POST", ["servers", id, "detach-volume"]) => {
                self.detach_volume(world, request, zone, id)
            }
            ("GET", ["volumes"]) => self.list_local_volumes(world, request, zone),
            ("GET", ["volumes", id]) => {
                reply(200, "volume", self.volume(zone, id, true)?.show_local())
            }
            ("PATCH", ["volumes", id]) => self.update_volume(world, request, zone, id, true),
            ("DELETE", ["volumes", id]) => self.delete_volume(world, zone, id, true),
            ("GET", ["ips"]) => self.list_addresses(world, request, zone),
            ("POST", ["ips"]) => self.create_address(world, request, zone),
            ("GET", ["ips", id]) => reply(200, "ip", self.address(zone, id)?.show()),
            ("DELETE", ["ips", id]) => self.delete_address(world, zone, id),
            ("GET", ["security_groups"]) => self.list_groups(world, request, zone),
            ("POST", ["security_groups"]) => self.create_group(world, request, zone),
            ("GET", ["security_groups", id]) => {
                reply(200, "security_group", self.show_group(self.group(zone, id)?))
            }
            ("PATCH", ["security_groups", id]) => self.update_group(world, request, zone, id),
            ("DELETE", ["security_groups", id]) => self.delete_group(world, zone, id),
            ("GET", ["security_groups", id, "rules"]) => {
                listing(world, request, ("rules", ""), self.group(zone, id)?.show_rules(), |rule| {
                    rule
                })
            }
            ("POST", ["security_groups", id, "rules"]) => {
                self.group_mut(zone, id)?.add_rule(world, request)
            }
            ("PUT", ["security_groups", id, "rules"]) => {
                self.group_mut(zone, id)?.replace_rules(world, request)
            }
            ("DELETE", ["security_groups", id, "rules", rule]) => {
                self.group_mut(zone, id)?.delete_rule(world, rule)
            }
            _ => Err(Error::no_route()),
        }
    }
}

fn admit(world: &World, request: &Request) -> Result<(), Error> {
    if request.header("x-auth-token") != Some(SECRET_KEY) || world.switches.revoked {
        let body = json!({"type": "denied_authentication", "message": "authentication is denied", "method": "api_key", "reason": "not_found"});
        return Err(Error(401, body));
    }
    if request.is_write() && world.switches.read_only {
        return Err(Error::denied("write", "compute_servers"));
    }
    if !request.admits("project", PROJECT) || !request.admits("project_id", PROJECT) {
        return Err(Error::denied("read", "compute_servers"));
    }
    Ok(())
}
