//! Authentication, API versions and routes.

use serde_json::json;

use super::api::{Call, Error, Reply, Service};
use super::keystone::{self, SERVICES};
use super::{OpenStack, PROJECT, REGIONS, catalogue, networks};
use crate::framework::{Request, Response, SECOND, WithHeader, World, ok, text_reply};

const NEWEST_VERSION: u32 = 104;
/// Before it, a create takes no tags, and replies have another form.
const OLDEST_MODELLED_VERSION: u32 = 61;

/// The number after `2.` in Nova's version.
fn version(request: &Request) -> Result<u32, Error> {
    let asked =
        request.header("openstack-api-version").and_then(|it| it.strip_prefix("compute 2."));
    match asked.and_then(|minor| minor.parse().ok()).unwrap_or(1) {
        minor @ OLDEST_MODELLED_VERSION..=NEWEST_VERSION => Ok(minor),
        minor => Err(Error::new(
            406,
            "",
            format!(
                "Version 2.{minor} is not supported by the API. Minimum is 2.{OLDEST_MODELLED_VERSION} and maximum is 2.{NEWEST_VERSION}."
            ),
        )),
    }
}

impl OpenStack {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        // OpenStack has no rate limit, so this is a proxy's.
        if let Some(wait) = world.throttled_for() {
            let page = text_reply(429, "text/html", "<html><h1>429 Too Many Requests</h1></html>");
            return page.with_header("retry-after", wait.div_ceil(SECOND));
        }
        let segments = request.segments();
        let service = SERVICES.into_iter().find(|(_, segment, ..)| {
            segments.first() == Some(segment)
                && request.is_for(&format!("{segment}.openstack.example.test"))
        });
        let Some((service, ..)) = service else { return Error::no_route().show(Service::Keystone) };
        self.route(world, request, service, &segments).unwrap_or_else(|error| error.show(service))
    }

    fn route(
        &mut self,
        world: &mut World,
        request: &Request,
        service: Service,
        segments: &[&str],
    ) -> Reply {
        if let ("POST", ["identity", "v3", "auth", "tokens"]) = (request.method.as_str(), segments)
        {
            return self.log_in(world, request);
        }
        let token = request.header("x-auth-token").unwrap_or_default();
        self.tokens.scope_of(world, token).map_err(|_| Error::unauthorized())?;
        if request.is_write() && world.switches.read_only {
            return Err(Error::new(
                403,
                "PolicyNotAuthorized",
                "Policy doesn't allow this request to be performed.",
            ));
        }
        let (segment, region, api, path) = match segments {
            [segment @ ("compute" | "volume"), region, api, PROJECT, path @ ..]
            | [segment, region, api, path @ ..] => (segment, region, *api, path),
            _ => return Err(Error::no_route()),
        };
        let region =
            REGIONS.into_iter().find(|known| known == region).ok_or_else(Error::no_route)?;
        let base = format!("{}/{region}/{api}", keystone::root(world, segment));
        let call = Call { request, service, region, base, path };
        match (service, api) {
            (Service::Nova, "v2.1") => {
                let minor = version(request)?;
                let reply =
                    self.nova(world, &call, minor).unwrap_or_else(|error| error.show(service));
                Ok(reply.with_header("openstack-api-version", format!("compute 2.{minor}")))
            }
            (Service::Neutron, "v2.0") => self.neutron(world, &call),
            (Service::Glance, "v2") => match (request.method.as_str(), path) {
                ("GET", ["images"]) => catalogue::list_images(world, &call),
                ("GET", ["images", id]) => catalogue::get_image(&call, id),
                _ => Err(Error::no_route()),
            },
            (Service::Cinder, "v3") => match (request.method.as_str(), path) {
                ("GET", ["volumes", "detail"]) => self.list_volumes(world, &call),
                ("POST", ["volumes", id, "metadata"]) => self.mark_volume(world, &call, id),
                ("DELETE", ["volumes", id]) => self.delete_volume(world, &call, id),
                ("GET", ["snapshots"]) => self.list_snapshots(world, &call),
                _ => Err(Error::no_route()),
            },
            _ => Err(Error::no_route()),
        }
    }

    fn nova(&mut self, world: &mut World, call: &Call, version: u32) -> Reply {
        match (call.request.method.as_str(), call.path) {
            ("GET", ["limits"]) => self.limits(world, call),
            ("GET", ["flavors", "detail"]) => catalogue::list_flavors(world, call),
            ("GET", ["servers"] | ["servers", "detail"]) => self.list_servers(world, call),
            ("POST", ["servers"]) => self.create_server(world, call, version),
            ("GET", ["servers", id]) => {
                ok(json!({"server": self.show_server(world, call, self.server(call, id)?)}))
            }
            ("DELETE", ["servers", id]) => self.delete_server(world, call, id, false),
            ("POST", ["servers", id, "action"]) => {
                call.request
                    .json()?
                    .get("forceDelete")
                    .ok_or_else(|| Error::bad("There is no such action"))?;
                self.delete_server(world, call, id, true)
            }
            _ => Err(Error::no_route()),
        }
    }

    fn neutron(&mut self, world: &mut World, call: &Call) -> Reply {
        match (call.request.method.as_str(), call.path) {
            (_, ["routers" | "floatingips", ..]) if world.has_quirk("provider-network") => {
                Err(Error::no_route())
            }
            ("GET", ["quotas", "tenant"]) => ok(json!({"tenant": {"tenant_id": PROJECT}})),
            ("GET", ["quotas", PROJECT, "details"]) => self.quotas(world, call),
            ("GET", ["networks"]) => networks::list_networks(world, call),
            ("GET", ["subnets"]) => networks::list_subnets(world, call),
            ("GET", ["routers"]) => networks::list_routers(world, call),
            ("GET", ["ports"]) => self.list_ports(world, call),
            ("GET", ["floatingips"]) => self.list_addresses(world, call),
            ("POST", ["floatingips"]) => self.create_address(world, call),
            ("PUT", ["floatingips", id]) => self.move_address(world, call, id),
            ("DELETE", ["floatingips", id]) => self.delete_address(world, call, id),
            ("GET", ["security-groups"]) => self.list_groups(world, call),
            ("POST", ["security-groups"]) => self.create_group(world, call),
            ("GET", ["security-groups", id]) => {
                ok(json!({"security_group": self.group(call.region, id)?.show()}))
            }
            ("PUT", ["security-groups", id]) => self.update_group(world, call, id),
            ("DELETE", ["security-groups", id]) => self.delete_group(world, call, id),
            ("POST", ["security-group-rules"]) => self.create_rules(world, call),
            ("DELETE", ["security-group-rules", id]) => self.delete_rule(world, call, id),
            _ => Err(Error::no_route()),
        }
    }

    fn limits(&self, world: &World, call: &Call) -> Reply {
        let servers = || self.servers.iter().filter(|it| it.region == call.region);
        let used = servers().count();
        ok(json!({"limits": {"rate": [], "absolute": {
            "maxTotalInstances": if world.switches.quota { json!(used) } else { json!(-1) },
            "maxTotalCores": -1, "maxTotalRAMSize": -1, "maxTotalKeypairs": 100, "maxServerMeta": 128,
            "maxServerGroups": 10, "maxServerGroupMembers": 10, "totalServerGroupsUsed": 0,
            "totalInstancesUsed": used,
            "totalCoresUsed": servers().map(|it| it.detail.flavor.vcpus).sum::<u64>(),
            "totalRAMUsed": servers().map(|it| it.detail.flavor.ram).sum::<u64>(),
        }}}))
    }

    fn quotas(&self, world: &World, call: &Call) -> Reply {
        let entry = |limit: i64, used: usize| json!({"limit": limit, "used": used, "reserved": 0});
        let addresses = self.addresses.iter().filter(|it| it.region == call.region).count();
        let mut quota = json!({
            "network": entry(100, 1), "subnet": entry(100, 1), "port": entry(-1, self.servers.iter().len()),
            "security_group": entry(-1, self.groups.len()),
            "security_group_rule": entry(super::groups::RULE_QUOTA.into(), self.rules_in(call.region)),
        });
        if !world.has_quirk("provider-network") {
            quota["router"] = entry(10, 1);
            quota["floatingip"] =
                entry(if world.has_quirk("no-floating-ips") { 0 } else { -1 }, addresses);
        }
        ok(json!({"quota": quota}))
    }
}
