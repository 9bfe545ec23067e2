//! Routes, and the API versions that each takes.

use super::api::{Call, NETWORK, group_id, no_route};
use super::catalogue::{self, location};
use super::error::{Answer, Fault};
use super::identity::unauthorized;
use super::resources::Kind;
use super::{Azure, GROUP, NETWORK_GROUP, SUBSCRIPTION, prices};
use crate::framework::{Request, SECOND, World, ok};
use serde_json::json;

const COMPUTE: &str = "microsoft.compute";
const MACHINE_VERSIONS: &str = "2023-03-01 2023-09-01 2024-03-01 2024-07-01 2024-11-01 2025-04-01";
const DISK_VERSIONS: &str = "2023-04-02 2023-10-02 2024-03-02 2025-01-02";
const NETWORK_VERSIONS: &str = "2023-09-01 2024-01-01 2024-03-01 2024-05-01 2024-07-01 2025-05-01";
const GROUP_VERSIONS: &str = "2021-04-01 2022-09-01 2024-03-01 2024-11-01";

impl Azure {
    pub fn answer(&mut self, world: &mut World, request: &Request) -> Answer {
        match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", [tenant, "oauth2", "v2.0", "token"])
                if request.is_for("login.microsoftonline.com") =>
            {
                Ok(self.token(world, request, tenant))
            }
            ("GET", ["api", "retail", "prices"]) if request.is_for("prices.azure.com") => {
                Ok(prices::list(world, request))
            }
            _ if request.is_for("management.azure.com") => self.resource_manager(world, request),
            _ => Err(no_route()),
        }
    }

    fn resource_manager(&mut self, world: &mut World, request: &Request) -> Answer {
        let role = self.role(world, request)?;
        let allowance = match request.method.as_str() {
            "GET" => self.allowances.of("reads", 250, 10 * SECOND),
            "DELETE" => self.allowances.of("deletes", 200, 20 * SECOND),
            _ => self.allowances.of("writes", 200, 20 * SECOND),
        };
        if let Err(left) = allowance.spend(world) {
            // The wait is in the message alone.
            let message = format!(
                "Number of requests for subscription '{SUBSCRIPTION}' exceeded the limit. Please \
                 try again after '{}' seconds.",
                left.div_ceil(1000)
            );
            return Err(Fault::new(429, "SubscriptionRequestsThrottled", message));
        }
        let call = &mut Call { world, request, role };
        let lower: Vec<String> = request.segments().iter().map(|it| it.to_lowercase()).collect();
        let lower: Vec<&str> = lower.iter().map(String::as_str).collect();
        match lower.as_slice() {
            ["subscriptions", SUBSCRIPTION, "resourcegroups", group, rest @ ..] => match *group {
                GROUP if !call.world.has_quirk("group-deleted") => self.in_group(call, group, rest),
                NETWORK_GROUP => self.in_group(call, group, rest),
                _ => {
                    let message = format!("Resource group '{group}' could not be found.");
                    Err(Fault::new(404, "ResourceGroupNotFound", message))
                }
            },
            ["subscriptions", SUBSCRIPTION, "providers", rest @ ..] if !request.is_write() => {
                self.in_subscription(call, rest)
            }
            ["subscriptions", SUBSCRIPTION, "locations"] if !request.is_write() => {
                call.admit("Microsoft.Resources/subscriptions/locations", "2020-01-01 2022-12-01")?;
                ok(catalogue::locations())
            }
            ["subscriptions", other, ..] if *other != SUBSCRIPTION => {
                let message = format!("The subscription '{other}' could not be found.");
                Err(Fault::new(404, "SubscriptionNotFound", message))
            }
            _ => Err(no_route()),
        }
    }

    fn in_group(&mut self, call: &mut Call, group: &str, path: &[&str]) -> Answer {
        let request = call.request;
        let method = request.method.as_str();
        // Names keep the letter case in which they were sent.
        let segments = request.segments();
        let name = segments.get(7).copied().unwrap_or_default();
        if group != GROUP && request.is_write() {
            return Err(unauthorized("Microsoft.Resources/write", &request.path));
        }
        if method == "PUT" && call.world.has_quirk("provider-unregistered") {
            let namespace = segments.get(5).copied().unwrap_or_default();
            let message =
                format!("The subscription is not registered to use namespace '{namespace}'.");
            return Err(Fault::new(409, "MissingSubscriptionRegistration", message));
        }
        match (method, path) {
            ("GET", []) => {
                call.admit("Microsoft.Resources/subscriptions/resourceGroups", GROUP_VERSIONS)?;
                ok(json!({
                    "id": group_id(group), "name": group, "location": super::REGION,
                    "type": "Microsoft.Resources/resourceGroups",
                    "properties": {"provisioningState": "Succeeded"},
                }))
            }
            ("GET", [.., "providers", "microsoft.authorization", "permissions"]) => {
                call.admit("Microsoft.Authorization/permissions", "2015-07-01 2022-04-01")?;
                ok(call.role.permissions(group != GROUP && call.world.has_quirk("no-subnet-join")))
            }
            ("GET", ["providers", NETWORK, "virtualnetworks", _, "subnets", _]) => {
                call.admit("Microsoft.Network/virtualNetworks/subnets", NETWORK_VERSIONS)?;
                catalogue::subnet(&request.path)
            }
            (_, ["providers", COMPUTE, "virtualmachines", rest @ ..]) if group == GROUP => {
                call.admit("Microsoft.Compute/virtualMachines", MACHINE_VERSIONS)?;
                match (method, rest) {
                    ("GET", []) => self.list_machines(call),
                    ("GET", [_]) => self.get_machine(call, name),
                    ("GET", [_, "instanceview"]) => self.get_instance_view(call, name),
                    ("PUT", [_]) => self.put_machine(call, name),
                    ("DELETE", [_]) => self.delete_machine(call, name),
                    _ => Err(no_route()),
                }
            }
            (_, ["providers", provider, collection, rest @ ..]) => {
                let kind = Kind::named(&format!("{provider}/{collection}")).ok_or_else(no_route)?;
                let versions = if kind == Kind::Disk { DISK_VERSIONS } else { NETWORK_VERSIONS };
                call.admit(kind.resource_type(), versions)?;
                let id = kind.id(group, name);
                match (method, kind, rest) {
                    ("GET", _, []) => self.list_resources(call, &id),
                    ("GET", _, [_]) => self.get_resource(call, kind, &id),
                    ("DELETE", _, [_]) => self.delete_resource(call, &id),
                    ("PUT", Kind::Address, [_]) => self.put_address(call, name),
                    ("PUT", Kind::Interface, [_]) => self.put_interface(call, name),
                    ("PUT", Kind::Firewall, [_]) => self.put_firewall(call, name),
                    (_, Kind::Firewall, [_, "securityrules"] | [_, "securityrules", _]) => {
                        self.security_rules(call, &id, segments.get(9).copied())
                    }
                    _ => Err(no_route()),
                }
            }
            _ => Err(no_route()),
        }
    }

    fn in_subscription(&self, call: &Call, path: &[&str]) -> Answer {
        match path {
            [provider @ (COMPUTE | NETWORK)] => {
                call.admit("Microsoft.Resources/subscriptions/providers", GROUP_VERSIONS)?;
                let state = if call.world.has_quirk("provider-unregistered") {
                    "NotRegistered"
                } else {
                    "Registered"
                };
                let name =
                    if *provider == COMPUTE { "Microsoft.Compute" } else { "Microsoft.Network" };
                ok(json!({"id": call.request.path, "namespace": name, "registrationState": state}))
            }
            [COMPUTE, "skus"] => {
                call.admit("Microsoft.Compute/skus", "2019-04-01 2021-07-01")?;
                catalogue::skus(call)
            }
            [COMPUTE | NETWORK, "locations", _, "operations" | "operationresults", id] => {
                self.operation(call, id, path.contains(&"operationresults"))
            }
            [COMPUTE, "locations", place, "vmsizes"] => {
                call.admit("Microsoft.Compute/locations/vmSizes", MACHINE_VERSIONS)?;
                location(place).and_then(|_| ok(catalogue::vm_sizes()))
            }
            [COMPUTE, "locations", place, "usages"] => {
                call.admit("Microsoft.Compute/locations/usages", MACHINE_VERSIONS)?;
                ok(self.usages(call.world, location(place)?))
            }
            [
                COMPUTE,
                "locations",
                place,
                "publishers",
                publisher,
                "artifacttypes",
                "vmimage",
                "offers",
                offer,
                "skus",
                rest @ ..,
            ] => {
                call.admit("Microsoft.Compute/locations/publishers", MACHINE_VERSIONS)?;
                catalogue::images(call, location(place)?, publisher, offer, rest)
            }
            _ => Err(no_route()),
        }
    }
}
