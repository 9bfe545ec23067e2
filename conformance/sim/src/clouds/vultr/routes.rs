//! Authentication, rate limits and routes.

use super::api::{Error, Reply, listing};
use super::firewalls::Group;
use super::{API_KEY, Vultr, catalogue};
use crate::framework::{Request, Response, SECOND, WithHeader, World, reply};
use serde_json::{Value, json};

impl Vultr {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        if let Err(wait) = self.allowance.spend(world) {
            let error =
                Error::new(429, "Rate limit reached - please try your request again later.");
            return error.into_response().with_header("retry-after", wait.div_ceil(SECOND));
        }
        self.route(world, request).unwrap_or_else(Error::into_response)
    }

    fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        let no_route =
            || Error::new(404, "Invalid API location. Check the URL that you are using.");
        let segments = request.segments();
        let ["v2", path @ ..] = segments.as_slice() else { return Err(no_route()) };
        // The catalogue needs no key, so reading it proves nothing about one.
        if !matches!(path, ["plans" | "os" | "regions", ..]) {
            admit(world, request)?;
        }
        match (request.method.as_str(), path) {
            ("GET", ["plans"]) => catalogue::plans(world, request),
            ("GET", ["os"]) => catalogue::systems(world, request),
            ("GET", ["regions"]) => catalogue::regions(world, request),
            ("GET", ["regions", id, "availability"]) => catalogue::availability(world, request, id),
            ("GET", ["account"]) => reply(200, "account", account(world)),
            ("GET", ["instances"]) => self.list_instances(world, request),
            ("POST", ["instances"]) => self.create_instance(world, request),
            ("GET", ["instances", id]) => self.get_instance(world, id),
            ("PATCH", ["instances", id]) => self.update_instance(world, request, id),
            ("DELETE", ["instances", id]) => self.delete_instance(world, id),
            ("GET", ["instances", id, part @ ("ipv4" | "vpcs" | "user-data")]) => {
                self.get_instance_part(world, request, id, part)
            }
            ("GET", ["firewalls"]) => {
                listing(world, request, ("firewall_groups", ""), &self.groups, Group::show)
            }
            ("POST", ["firewalls"]) => self.create_group(world, request),
            ("GET", ["firewalls", id]) => reply(200, "firewall_group", self.group(id)?.show()),
            ("PUT", ["firewalls", id]) => self.group_mut(id)?.describe(world, request),
            ("DELETE", ["firewalls", id]) => self.delete_group(world, id),
            ("GET", ["firewalls", id, "rules"]) => self.group(id)?.list_rules(world, request),
            ("POST", ["firewalls", id, "rules"]) => self.group_mut(id)?.add_rule(world, request),
            ("GET", ["firewalls", id, "rules", number]) => self.group(id)?.get_rule(number),
            ("DELETE", ["firewalls", id, "rules", number]) => self.delete_rule(world, id, number),
            _ => Err(no_route()),
        }
    }
}

fn admit(world: &World, request: &Request) -> Result<(), Error> {
    if request.bearer() != Some(API_KEY) || world.switches.revoked {
        return Err(Error::new(401, "Invalid API token."));
    }
    if world.has_quirk("address-not-allowed") {
        return Err(Error::new(401, "Unauthorized IP address: 2001:db8::21"));
    }
    let manages_servers = request.path.starts_with("/v2/instances") && request.method != "POST";
    if (request.is_write() && world.switches.read_only)
        || (manages_servers && world.has_quirk("deploy-only"))
    {
        return Err(Error::new(403, "Your user does not have permission to perform this action."));
    }
    Ok(())
}

fn account(world: &World) -> Value {
    // An owner's list says `root`, and need not name each right.
    let acls = if world.switches.read_only {
        json!(["subscriptions_view"])
    } else if world.has_quirk("deploy-only") {
        json!(["provisioning", "firewall"])
    } else {
        json!(["root"])
    };
    json!({
        "name": "Example User", "email": "user@example.com", "acls": acls, "balance": 0,
        "pending_charges": 0.02, "address1": "1 Example Street", "city": "Example City", "country": "US",
    })
}
