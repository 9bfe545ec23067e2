//! Authentication, rate limits and routes.

use super::api::{Error, Reply};
use super::{Hetzner, TOKEN, catalogue};
use crate::framework::{MINUTE, Request, Response, SECOND, WithHeader, World, json_reply, reply};
use serde_json::json;

impl Hetzner {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        let reply = self.admit(world, request).and_then(|()| self.route(world, request));
        let response = reply.unwrap_or_else(|Error { status, code, message, details }| {
            json_reply(
                status,
                &json!({"error": {"code": code, "message": message, "details": details}}),
            )
        });
        // The reset is when the whole allowance is back, not when the next request may go.
        let full_at = match world.throttled_for() {
            Some(_) => world.now + 60 * MINUTE,
            None => self.allowance.full_at(world),
        };
        response
            .with_header("ratelimit-limit", 3600)
            .with_header("ratelimit-remaining", self.allowance.remaining(world))
            .with_header("ratelimit-reset", full_at.div_ceil(SECOND))
    }

    fn admit(&mut self, world: &World, request: &Request) -> Result<(), Error> {
        if request.bearer() != Some(TOKEN) || world.switches.revoked {
            return Err(Error::new(401, "unauthorized", "unable to authenticate"));
        }
        if self.allowance.spend(world).is_err() {
            let message = "limit of 3600 requests per hour reached";
            return Err(Error::new(429, "rate_limit_exceeded", message));
        }
        if request.is_write() && world.switches.read_only {
            return Err(Error::new(401, "token_readonly", "not allowed because token is readonly"));
        }
        Ok(())
    }

    fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        let segments = request.segments();
        let ["v1", path @ ..] = segments.as_slice() else { return Err(Error::not_found("route")) };
        match (request.method.as_str(), path) {
            ("GET", ["actions"]) => self.actions.by_ids(world, request),
            ("GET", ["actions", id] | ["servers" | "firewalls", "actions", id]) => {
                self.actions.get(world, id)
            }
            ("GET", ["servers"]) => self.list_servers(world, request),
            ("POST", ["servers"]) => self.create_server(world, request),
            ("GET", ["servers", id]) => {
                reply(200, "server", self.show_server(world, self.server(id)?))
            }
            ("PUT", ["servers", id]) => self.update_server(world, request, id),
            ("DELETE", ["servers", id]) => self.delete_server(world, id),
            ("GET", ["servers", id, "actions"]) => {
                self.actions.of(world, request, self.server(id)?.number())
            }
            ("POST", ["servers", id, "actions", "poweron"]) => self.power_on(world, id),
            ("POST", ["servers", id, "actions", "attach_to_network"]) => {
                self.attach_to_network(world, request, id)
            }
            ("GET", ["firewalls"]) => self.list_firewalls(world, request),
            ("POST", ["firewalls"]) => self.create_firewall(world, request),
            ("GET", ["firewalls", id]) => reply(200, "firewall", self.firewall(id)?.show()),
            ("PUT", ["firewalls", id]) => self.update_firewall(world, request, id),
            ("DELETE", ["firewalls", id]) => self.delete_firewall(world, id),
            ("GET", ["firewalls", id, "actions"]) => {
                self.actions.of(world, request, self.firewall(id)?.id)
            }
            ("POST", ["firewalls", id, "actions", action]) => {
                self.act_on_firewall(world, request, id, action)
            }
            ("GET", ["primary_ips"]) => self.list_ips(world, request),
            ("GET", ["primary_ips", id]) => self.get_ip(id),
            ("DELETE", ["primary_ips", id]) => self.delete_ip(world, id),
            ("GET", ["networks", id]) => self.get_network(id),
            ("GET", ["ssh_keys"]) => self.list_keys(world, request),
            ("POST", ["ssh_keys"]) => self.create_key(world, request),
            ("DELETE", ["ssh_keys", id]) => self.delete_key(id),
            ("GET", ["datacenters", ..]) => {
                Err(Error::new(410, "deprecated_api_endpoint", "API functionality was removed"))
            }
            ("GET", path) => catalogue::route(world, request, path),
            _ => Err(Error::not_found("route")),
        }
    }
}
