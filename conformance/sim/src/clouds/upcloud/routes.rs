//! Authentication, routes and the account.

use super::api::{Error, Reply, list};
use super::{PASSWORD, TOKEN, USERNAME, UpCloud, catalogue};
use crate::framework::{
    LONG_AGO, Request, Response, World, json_reply, reply, rfc3339, text_reply,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

impl UpCloud {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        let is_create = request.method == "POST" && request.path == "/1.3/server";
        if world.throttled_for().is_some() && !is_create {
            // The vendor documents no 429, so this takes the error form of its newer services.
            let problem = json!({
                "type": "https://developers.upcloud.com/1.3/errors#ERROR_TOO_MANY_REQUESTS",
                "title": "Too many requests.", "status": 429,
            });
            return text_reply(429, "application/problem+json", problem.to_string());
        }
        let reply = admit(world, request).and_then(|()| self.route(world, request));
        reply.unwrap_or_else(Error::into_response)
    }

    fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        match (request.method.as_str(), request.segments().as_slice()) {
            ("GET", ["1.3", "account"]) => reply(200, "account", account(world)),
            ("GET", ["1.3", "account", "tokens"]) => Ok(json_reply(200, &tokens())),
            ("GET", ["1.3", "permission"]) => list("permission", Vec::new()),
            ("GET", ["1.3", "zone"]) => catalogue::zones(),
            ("GET", ["1.3", "plan"]) => catalogue::plans(),
            ("GET", ["1.3", "price"]) => catalogue::prices(request),
            (method, ["1.3", "server", path @ ..]) => match (method, path) {
                ("GET", []) => self.list_servers(world, request),
                ("POST", []) => self.create_server(world, request),
                ("GET", [id]) => reply(200, "server", self.show_server(world, self.server(id)?)),
                ("PUT", [id]) => self.update_server(world, request, id),
                ("DELETE", [id]) => self.delete_server(world, request, id),
                ("POST", [id, "start"]) => self.start_server(world, id),
                ("POST", [id, "stop"]) => self.stop_server(world, request, id),
                ("GET", [id, "firewall_rule"]) => self.list_rules(id),
                ("GET", [id, "firewall_rule", position]) => self.get_rule(id, position),
                ("PUT", [id, "firewall_rule"]) => self.replace_rules(world, request, id),
                ("POST", [id, "firewall_rule"]) => self.add_rule(world, request, id),
                ("DELETE", [id, "firewall_rule", position]) => {
                    self.delete_rule(world, id, position)
                }
                _ => Err(no_route()),
            },
            ("GET", ["1.3", "storage", "template" | "public"]) => catalogue::templates(request),
            ("GET", ["1.3", "storage"]) => self.list_storages(world, request, true),
            ("GET", ["1.3", "storage", "private" | "normal"]) => {
                self.list_storages(world, request, false)
            }
            ("GET", ["1.3", "storage", id]) => self.get_storage(id),
            ("PUT", ["1.3", "storage", id]) => self.update_storage(world, request, id),
            ("DELETE", ["1.3", "storage", id]) => self.delete_storage(world, request, id),
            ("GET", ["1.3", "ip_address"]) => self.list_addresses(),
            _ => Err(no_route()),
        }
    }
}

fn no_route() -> Error {
    Error::new(404, "NOT_FOUND", "The requested resource does not exist.")
}

fn admit(world: &World, request: &Request) -> Result<(), Error> {
    let basic = || format!("Basic {}", BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}")));
    let known =
        request.bearer() == Some(TOKEN) || request.header("authorization") == Some(&basic());
    if !known || world.switches.revoked {
        return Err(Error::new(
            401,
            "AUTHENTICATION_FAILED",
            "Authentication failed using the given username and password.",
        ));
    }
    if request.is_write() && world.switches.read_only {
        return Err(Error::new(
            403,
            "ACTION_FORBIDDEN",
            "You are not allowed to perform this action.",
        ));
    }
    Ok(())
}

fn account(world: &World) -> Value {
    // A null limit is no limit.
    let (cores, public_ipv4) =
        if world.has_quirk("low-limits") { (4, Some(2)) } else { (100, None) };
    json!({
        "username": USERNAME, "credits": if world.has_quirk("no-credits") { 0.0 } else { 9972.2324 },
        "resource_limits": {"cores": cores, "memory": 307_200, "public_ipv4": public_ipv4, "public_ipv6": 100, "storage_maxiops": 10240},
    })
}

/// Nothing marks the calling token, and the other one has expired.
fn tokens() -> Value {
    let token = |id: &str, name: &str, expires_at: &str| json!({"id": id, "name": name, "created_at": rfc3339(LONG_AGO), "expires_at": expires_at, "allowed_ip_ranges": ["0.0.0.0/0"]});
    json!([
        token("0cd85ae7-0a16-423c-817b-85b8f4bcbb03", "old", "2020-12-01T00:00:00Z"),
        token("0c511c65-5375-4dd3-8a76-df12ba772110", "geass", "2099-01-01T00:00:00Z"),
    ])
}
