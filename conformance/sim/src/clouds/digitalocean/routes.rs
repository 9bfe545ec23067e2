//! Authentication, rate limits and routes.

use super::api::{Error, Reply, listing};
use super::{DigitalOcean, TOKEN, catalogue};
use crate::framework::{Request, Response, SECOND, WithHeader, World, json_reply, reply};
use serde_json::{Value, json};

impl DigitalOcean {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        let reply = self.admit(world, request).and_then(|()| self.route(world, request));
        let response = reply.unwrap_or_else(|error| {
            let response =
                json_reply(error.status, &json!({"id": error.id, "message": error.message}));
            match error.retry_after_ms {
                Some(wait) => response.with_header("retry-after", wait.div_ceil(SECOND)),
                None => response,
            }
        });
        // The reset is when the oldest request expires, which can be in the past.
        response
            .with_header("ratelimit-limit", 5000)
            .with_header("ratelimit-remaining", self.per_hour.remaining(world))
            .with_header("ratelimit-reset", (world.now / SECOND).saturating_sub(1))
    }

    fn admit(&mut self, world: &World, request: &Request) -> Result<(), Error> {
        if request.bearer() != Some(TOKEN) || world.switches.revoked {
            return Err(Error::new(401, "Unauthorized", "Unable to authenticate you"));
        }
        let too_many = |retry_after_ms| Error {
            retry_after_ms,
            ..Error::new(429, "too_many_requests", "Too many requests")
        };
        self.per_minute.spend(world).map_err(|wait| too_many(Some(wait)))?;
        self.per_hour.spend(world).map_err(|_| too_many(None))?;
        if request.is_write() && world.switches.read_only {
            return Err(Error::forbidden());
        }
        Ok(())
    }

    fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        let segments = request.segments();
        let ["v2", path @ ..] = segments.as_slice() else { return Err(Error::not_found()) };
        match (request.method.as_str(), path) {
            // These need scopes that the token does not have.
            (_, ["account", "keys", ..] | ["tags", _, "resources"]) => Err(Error::forbidden()),
            ("DELETE", ["tags" | "firewalls", _]) if world.has_quirk("no-delete-scopes") => {
                Err(Error::forbidden())
            }
            ("DELETE", ["firewalls", id]) => self.delete_firewall(world, id),
            ("DELETE", ["tags", name]) => self.delete_tag(world, name),
            ("GET", ["account"]) if world.has_quirk("no-account-scope") => Err(Error::forbidden()),
            ("GET", ["account"]) => reply(200, "account", self.account(world)),
            ("GET", ["droplets"]) => self.list_droplets(world, request),
            ("POST", ["droplets"]) => self.create_droplet(world, request),
            ("DELETE", ["droplets"]) => self.delete_by_tag(world, request),
            ("GET", ["droplets", id]) => self.get_droplet(world, id),
            ("DELETE", ["droplets", id]) => self.delete_droplet(world, id),
            ("GET", ["droplets", id, "actions"]) => self.list_actions(world, request, id),
            ("GET", ["actions", id] | ["droplets", _, "actions", id]) => self.get_action(world, id),
            ("GET", ["droplets", id, "firewalls"]) => {
                let firewalls = self.firewalls_of(self.droplet(world, id)?);
                listing(world, request, ("firewalls", ""), firewalls, |it| {
                    self.show_firewall(world, it)
                })
            }
            ("GET", ["firewalls"]) => {
                listing(world, request, ("firewalls", ""), &self.firewalls, |it| {
                    self.show_firewall(world, it)
                })
            }
            ("POST", ["firewalls"]) => self.create_firewall(world, request),
            ("GET", ["firewalls", id]) => {
                reply(200, "firewall", self.show_firewall(world, self.firewall(id)?))
            }
            ("PUT", ["firewalls", id]) => self.replace_firewall(world, request, id),
            ("POST" | "DELETE", ["firewalls", id, part]) => {
                self.amend_firewall(world, request, id, part)
            }
            ("GET", ["tags"]) => self.tags.list(world, request),
            ("POST", ["tags"]) => self.tags.create(request),
            ("GET", ["tags", name]) => self.tags.get(name),
            ("GET", path) => catalogue::route(world, request, path),
            _ => Err(Error::not_found()),
        }
    }

    fn account(&self, world: &World) -> Value {
        let droplets = self.droplets.iter().count();
        let locked = world.has_quirk("locked");
        json!({
            "droplet_limit": if world.switches.quota { droplets } else { droplets.max(50) * 2 },
            "floating_ip_limit": 3, "reserved_ip_limit": 3, "volume_limit": 5000,
            "email": "user@example.com", "email_verified": true, "name": "Example User",
            "uuid": "00000000-0000-4000-8000-000000000001",
            "status": if locked { "locked" } else { "active" },
            "status_message": if locked { "Your account is locked for an unpaid balance." } else { "" },
            "team": {"name": "My Team", "uuid": "00000000-0000-4000-8000-000000000002"},
        })
    }
}
