//! Authentication, scopes, rate limits and routes.

use super::api::{Error, Reply, date, listing};
use super::{Linode, TOKEN, catalogue};
use crate::framework::{LONG_AGO, Request, Response, SECOND, WithHeader, World, empty_reply, ok};
use serde_json::json;

/// The token's scopes, or `None` for a bad token.
fn scopes(world: &World, request: &Request) -> Option<&'static str> {
    if request.bearer() != Some(TOKEN) || world.switches.revoked {
        None
    } else if world.switches.read_only {
        Some("firewall:read_only ips:read_only linodes:read_only")
    } else if world.has_quirk("all-scopes") {
        Some("*")
    } else {
        Some("firewall:read_write images:read_only ips:read_write linodes:read_write")
    }
}

fn is_public(path: &[&str]) -> bool {
    matches!(path, ["regions", ..] | ["linode", "types", ..])
}

fn area(path: &[&str]) -> Option<&'static str> {
    match path {
        ["linode", "instances", ..] => Some("linodes"),
        ["networking", "firewalls", ..] => Some("firewall"),
        ["images", ..] => Some("images"),
        ["account", ..] | ["profile", "tokens"] => Some("account"),
        _ => None,
    }
}

impl Linode {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        let segments = request.segments();
        let ["v4" | "v4beta", path @ ..] = segments.as_slice() else {
            return Error::not_found().into_response();
        };
        let held = scopes(world, request);
        let level = if request.is_write() { "read_write" } else { "read_only" };
        let needed = area(path).map_or("*".into(), |area| format!("{area}:{level}"));
        let permitted = |held: &str| {
            held == "*"
                || needed == "*"
                || held.contains(&needed)
                || held.contains(&needed.replace("only", "write"))
        };
        let allowance = match (request.method.as_str(), path) {
            ("POST", ["linode", "instances"]) => &mut self.creates,
            ("GET", [_, "instances" | "firewalls" | "types"]) => &mut self.lists,
            _ => &mut self.others,
        };
        let wait = allowance.spend(world).err();
        let remaining = allowance.remaining(world);
        let reply = match held {
            _ if wait.is_some() => Err(Error::new(429, "Too many requests")),
            None if !is_public(path) => Err(Error::new(401, "Invalid Token")),
            Some(held) if !permitted(held) => {
                Err(Error::new(401, "Your OAuth token is not authorized to use this endpoint."))
            }
            _ => self.route(world, request, path),
        };
        // `Retry-After` comes on every reply, not only on a 429.
        let seconds = wait.map_or(60, |wait| wait.div_ceil(SECOND));
        reply
            .unwrap_or_else(Error::into_response)
            .with_header("x-oauth-scopes", held.unwrap_or("unknown"))
            .with_header("x-accepted-oauth-scopes", needed)
            .with_header("x-ratelimit-remaining", remaining)
            .with_header("x-ratelimit-reset", world.now / SECOND + seconds)
            .with_header("retry-after", seconds)
    }

    fn route(&mut self, world: &mut World, request: &Request, path: &[&str]) -> Reply {
        match (request.method.as_str(), path) {
            (method, ["linode", "instances", rest @ ..]) => match (method, rest) {
                ("GET", []) => self.list_instances(world, request),
                ("POST", []) => self.create_instance(world, request),
                ("GET", [id]) => self.get_instance(world, id),
                ("PUT", [id]) => self.update_instance(world, request, id),
                ("DELETE", [id]) => self.delete_instance(world, id),
                ("POST", [id, "boot"]) => self.boot_instance(world, id),
                ("GET", [id, "ips"]) => self.get_ips(id),
                ("GET", [id, "firewalls"]) => {
                    let ids = &self.instance(id)?.detail.firewalls;
                    let firewalls = self.firewalls.iter().filter(|it| ids.contains(&it.id));
                    listing(world, request, "", firewalls.map(|it| self.show_firewall(it)))
                }
                _ => Err(Error::not_found()),
            },
            (method, ["networking", "firewalls", rest @ ..]) => match (method, rest) {
                ("GET", []) => listing(
                    world,
                    request,
                    "id label tags",
                    self.firewalls.iter().map(|it| self.show_firewall(it)),
                ),
                ("POST", []) => self.create_firewall(world, request),
                ("GET", [id]) => ok(self.show_firewall(self.firewall(id)?)),
                ("PUT", [id]) => self.update_firewall(world, request, id),
                ("DELETE", [id]) => self.delete_firewall(world, id),
                ("GET", [id, "rules"]) => ok(self.firewall(id)?.show_rules()),
                ("PUT", [id, "rules"]) => self.replace_rules(world, request, id),
                ("GET", [id, "devices"]) => {
                    listing(world, request, "", self.devices(self.firewall(id)?))
                }
                ("POST", [id, "devices"]) => self.add_device(request, id),
                ("DELETE", [id, "devices", device]) => self.remove_device(id, device),
                _ => Err(Error::not_found()),
            },
            ("GET", ["profile" | "account", ..]) => account_route(world, request, path),
            ("GET", _) => catalogue::route(world, request, path),
            _ => Err(Error::not_found()),
        }
    }
}

fn account_route(world: &World, request: &Request, path: &[&str]) -> Reply {
    let restricted = world.has_quirk("restricted-user");
    match path {
        ["profile"] => ok(json!({
            "uid": 1_000_001, "username": "exampleuser", "email": "user@example.com", "timezone": "GMT",
            "restricted": restricted, "two_factor_auth": true, "authentication_type": "password",
        })),
        ["profile", "grants"] if restricted => ok(json!({
            "global": {"add_linodes": true, "add_firewalls": true, "account_access": null},
            "linode": [], "firewall": [],
        })),
        ["profile", "grants"] => Ok(empty_reply(204)),
        ["profile", "tokens"] => {
            let token = json!({
                "id": 56_990_571, "label": "geass", "scopes": "*", "token": TOKEN.get(..16),
                "created": date(LONG_AGO), "expiry": "2999-12-12T00:00:00",
            });
            listing(world, request, "", [token])
        }
        ["account"] => ok(json!({"email": "user@example.com", "company": "Example", "balance": 0})),
        ["account", "settings"] => {
            let only = world.has_quirk("linode-interfaces-only");
            ok(json!({
                "backups_enabled": world.has_quirk("account-backups"), "managed": false, "network_helper": true,
                "interfaces_for_new_linodes": if only { "linode_only" } else { "linode_default_but_legacy_config_allowed" },
            }))
        }
        _ => Err(Error::not_found()),
    }
}
