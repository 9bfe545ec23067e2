//! Tokens, rights and routes.

use serde_json::{Value, json};

use super::catalogue::{self, REGIONS};
use super::error::{Answer, Fault};
use super::{CLIENT, Ovhcloud, PROJECT, SECRET};
use crate::framework::{LONG_AGO, Request, Response, World, json_reply, rfc3339};
use crate::signing::tokens::{EXPIRES_IN, TokenForm};

const RIGHT_PREFIX: &str = "publicCloudProject:apiovh:";
/// The rights that making machines cannot do without.
const ESSENTIAL_RIGHTS: &str = "flavor/get image/get network/public/get network/private/get instance/get instance/create instance/delete";

fn holds(world: &World, right: &str) -> bool {
    right.strip_prefix(RIGHT_PREFIX).is_some_and(|right| {
        (right.ends_with("get") || !world.switches.read_only)
            && (!world.has_quirk("narrow-rights")
                || ESSENTIAL_RIGHTS.split(' ').any(|held| held == right))
    })
}

/// The right that a call under the project needs: its path without ids, then its verb.
fn right_for(method: &str, route: &[&str]) -> String {
    let verb = match method {
        "GET" => "get",
        "DELETE" => "delete",
        _ => "create",
    };
    let nouns = match route {
        [] => String::new(),
        ["network", kind, ..] => format!("network/{kind}/"),
        [noun, _, inner] => format!("{noun}/{inner}/"),
        [noun, ..] => format!("{noun}/"),
    };
    format!("{RIGHT_PREFIX}{nouns}{verb}")
}

fn project_urn() -> String {
    format!("urn:v1:eu:resource:publicCloudProject:{PROJECT}")
}

impl Ovhcloud {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Answer<Response> {
        // The account lives in Europe, and the other endpoints know nothing of it.
        let body = match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", ["auth", "oauth2", "token"]) => {
                return Ok(self.token(world, request, request.is_for("www.ovh.com")));
            }
            ("GET", ["1.0" | "v1", "auth", "time"]) => json!(world.now / 1000),
            ("GET", ["1.0" | "v1", "order", "catalog", "public", "cloud"]) => {
                if world.switches.prices_denied {
                    return Err(Fault::new(403, "This call has not been granted"));
                }
                catalogue::prices(request)?
            }
            (_, route) => {
                if self.tokens.check(world, request).is_err() || !request.is_for("eu.api.ovh.com") {
                    return Err(Fault::new(401, "You must login first"));
                }
                if world.throttled_for().is_some() {
                    return Err(Fault::new(429, "Too many requests"));
                }
                self.authenticated(world, request, route)?
            }
        };
        Ok(json_reply(200, &body))
    }

    fn token(&mut self, world: &mut World, request: &Request, knows_account: bool) -> Response {
        let form = TokenForm::read(request);
        let client = form.get("client_id");
        let (status, error, description) = if form.get("grant_type") != "client_credentials" {
            (400, "unsupported_grant_type", "grant_type is not supported")
        } else if !knows_account || client != CLIENT || world.switches.revoked {
            (401, "invalid_client", "ovhcloud oauth2 client does not exists")
        } else if form.get("client_secret") != SECRET {
            (401, "invalid_client", "client authentication failed")
        } else if form.get("scope") != "all" {
            (400, "invalid_scope", "the scope is not valid")
        } else {
            return json_reply(
                200,
                &json!({
                    "access_token": self.tokens.issue(world, "all"), "token_type": "Bearer",
                    "expires_in": EXPIRES_IN, "scope": "all",
                }),
            );
        };
        json_reply(status, &json!({"error": error, "error_description": description}))
    }

    fn authenticated(&mut self, world: &mut World, request: &Request, route: &[&str]) -> Answer {
        match (request.method.as_str(), route) {
            ("POST", ["v2", "iam", "resource", urn, "authorization", "check"])
                if *urn == project_urn() =>
            {
                let actions: Vec<&str> = request.fields("actions")?.required("actions")?;
                let (held, missing): (Vec<_>, Vec<_>) =
                    actions.into_iter().partition(|it| holds(world, it));
                Ok(json!({"authorizedActions": held, "unauthorizedActions": missing}))
            }
            ("GET", ["1.0" | "v1", "auth", "details"]) => Ok(json!({
                "account": "xx0000-ovh", "method": "oauth2_client_credentials", "allowedRoutes": null,
                "identities": [format!("urn:v1:eu:identity:credential:xx0000-ovh/oauth2-{CLIENT}")],
            })),
            ("GET", ["1.0" | "v1", "cloud", "project"]) => Ok(json!([PROJECT])),
            (method, ["1.0" | "v1", "cloud", "project", PROJECT, route @ ..]) => {
                let right = right_for(method, route);
                if !holds(world, &right) {
                    return Err(Fault::not_granted(right));
                }
                self.in_project(world, request, route)
            }
            (_, ["1.0" | "v1", "cloud", "project", ..]) => {
                Err(Fault::new(404, "This service does not exist"))
            }
            _ => Err(no_route()),
        }
    }

    fn in_project(&mut self, world: &mut World, request: &Request, route: &[&str]) -> Answer {
        request.only_params(if route == ["image"] {
            "region osType flavorType"
        } else {
            "region"
        })?;
        let regions = match request.param("region") {
            Some(name) => vec![catalogue::region(name)?],
            None => REGIONS.to_vec(),
        };
        let by_id = |what: &str, id: &str, all: Vec<Value>| {
            all.into_iter().find(|item| item["id"] == id).ok_or_else(|| Fault::not_found(what, id))
        };
        match (request.method.as_str(), route) {
            ("GET", []) => Ok(json!({
                "project_id": PROJECT, "projectName": "geass", "description": "geass",
                "status": if world.has_quirk("project-suspended") { "suspended" } else { "ok" },
                "access": "full", "planCode": "project.2018", "manualQuota": false, "unleash": false,
                "creationDate": rfc3339(LONG_AGO), "expiration": null, "orderId": null,
                "iam": {"id": "55555555-dddd-4ddd-8ddd-555555555555", "urn": project_urn()},
            })),
            ("GET", ["region"]) => Ok(json!(REGIONS)),
            ("GET", ["region", name]) => catalogue::region(name).map(catalogue::show_region),
            ("GET", ["region", name, "quota"]) => Ok(self.quota(world, catalogue::region(name)?)),
            ("GET", ["quota"]) => Ok(json!(REGIONS.map(|region| self.quota(world, region)))),
            ("GET", ["flavor"]) => Ok(json!(catalogue::flavors(world, &regions))),
            ("GET", ["flavor", id]) => by_id("Flavor", id, catalogue::flavors(world, &regions)),
            ("GET", ["image"]) => {
                let mut images = catalogue::images(&regions);
                images.retain(|image| {
                    request.admits("osType", image["type"].as_str().unwrap_or_default())
                });
                Ok(json!(images))
            }
            ("GET", ["image", id]) => by_id("Image", id, catalogue::images(&regions)),
            ("GET", ["network", kind @ ("public" | "private")]) => {
                Ok(json!([catalogue::network(kind)]))
            }
            ("GET", ["sshkey"]) => Ok(json!([])),
            ("GET", ["instance"]) => Ok(self.list_instances(world, &regions)),
            ("POST", ["instance"]) => self.create_instance(world, request.json()?),
            ("GET", ["instance", id]) => self.get_instance(world, id),
            ("DELETE", ["instance", id]) => self.delete_instance(world, id),
            _ => Err(no_route()),
        }
    }
}

fn no_route() -> Fault {
    Fault::new(404, "Got an invalid (or empty) URL")
}
