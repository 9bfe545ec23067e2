//! Signatures, the key's role, and routes.

use serde_json::json;

use super::api::{Error, Reply};
use super::catalogue::{self, ZONES};
use super::{API_KEY, API_SECRET, Exoscale, PORTAL, REGION};
use crate::framework::{Request, World, ok, reply};
use crate::signing::exoscale::{Refusal, verify};
use crate::signing::{Clock, Wire};

pub fn zone_of(host: &str) -> Option<&'static str> {
    let name = host.strip_prefix("api-")?.strip_suffix(".exoscale.com")?;
    ZONES.iter().copied().find(|zone| *zone == name)
}

fn admit(world: &World, request: &Request, path: &[&str]) -> Result<(), Error> {
    let is_public = matches!(path, ["zone" | "instance-type" | "template", ..])
        && request.param("visibility") != Some("private");
    if is_public && request.header("authorization").is_none() {
        return Ok(());
    }
    match verify(&Wire::of(request), API_KEY, API_SECRET, Clock::of(world)) {
        Ok(()) if !world.switches.revoked => {}
        Ok(()) | Err(Refusal::UnknownKey) => {
            return Err(Error::new(403, "Invalid key or request signature"));
        }
        Err(_) => return Err(Error::new(403, "Invalid request signature")),
    }
    let service = match path {
        ["organization"] => "organization",
        ["zone" | "quota", ..] if world.has_quirk("narrow-role") => "compute",
        ["security-group", ..] if world.has_quirk("no-security-groups") => "compute",
        _ if request.is_write() && world.switches.read_only => "compute",
        _ => return Ok(()),
    };
    Err(Error::new(403, format!("Forbidden by role policy for {service}")))
}

fn prices(world: &mut World, request: &Request) -> Reply {
    world.hazard_if(
        request.header("authorization").is_some(),
        "A signature was sent to the price list.",
    );
    if world.switches.prices_denied {
        return Err(Error::new(403, "Forbidden"));
    }
    catalogue::prices()
}

impl Exoscale {
    pub fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        let (method, segments) = (request.method.as_str(), request.segments());
        let path = match (method, segments.as_slice()) {
            ("GET", ["api", "pricing", "opencompute"]) if request.is_for(PORTAL) => {
                return prices(world, request);
            }
            (_, ["v2", path @ ..]) if request.host != PORTAL => path,
            _ => return Err(Error::not_found()),
        };
        if world.throttled_for().is_some() {
            return Err(Error::new(429, "Too Many Requests"));
        }
        admit(world, request, path)?;
        self.zone = zone_of(&request.host).unwrap_or(REGION);
        match (method, path) {
            ("GET", ["zone"]) => catalogue::zones(),
            ("GET", ["instance-type"]) => catalogue::instance_types(),
            ("GET", ["template"]) => catalogue::templates(self.zone, request),
            ("GET", ["template", id]) => catalogue::get_template(self.zone, id),
            ("GET", ["api-key", API_KEY]) => ok(json!({
                "key": API_KEY, "name": "geass", "role-id": "401e0000-0000-4000-8000-000000000001",
                "org-id": "0a600000-0000-4000-8000-000000000001",
            })),
            ("GET", ["quota"]) => {
                let (usage, limit) = self.usage(world);
                let quotas = json!([
                    {"resource": "cpu", "usage": 0, "limit": -1},
                    {"resource": "gpu2", "usage": 0, "limit": 0},
                    {"resource": "instance", "usage": usage, "limit": limit},
                ]);
                reply(200, "quotas", quotas)
            }
            ("GET", ["operation", id]) => self.operations.get(world, self.zone, id),
            ("GET", ["instance"]) => self.list_instances(world, request),
            ("POST", ["instance"]) => self.create_instance(world, request),
            ("GET", ["instance", id]) => self.get_instance(world, id),
            ("DELETE", ["instance", id]) => self.delete_instance(world, id),
            ("GET", ["private-network", id]) => self.get_network(id),
            ("PUT", ["private-network", action]) => {
                let id = action.strip_suffix(":attach").ok_or_else(Error::not_found)?;
                self.attach_network(world, request, id)
            }
            ("GET", ["security-group"]) => self.list_groups(request),
            ("POST", ["security-group"]) => self.create_group(world, request),
            ("GET", ["security-group", id]) => ok(self.group(id)?.show()),
            ("DELETE", ["security-group", id]) => self.delete_group(world, id),
            ("POST", ["security-group", id, "rules"]) => self.add_rule(world, request, id),
            ("DELETE", ["security-group", id, "rules", rule]) => self.delete_rule(world, id, rule),
            _ => Err(Error::not_found()),
        }
    }
}
