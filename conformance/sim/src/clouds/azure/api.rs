//! Azure Resource Manager: routing, API versions, authorization, paging and operations.

use serde_json::{Value, json};

use super::catalogue::{self, LOCATIONS};
use super::error::{Answer, Fault};
use super::identity::{Role, unauthorized};
use super::resources::Kind;
use super::{Azure, GROUP, NETWORK_GROUP, SUBSCRIPTION, prices};
use crate::clouds::cursor;
use crate::framework::{
    Fields, Invalid, Labels, Request, Response, WithHeader, World, empty_reply, json_reply, rfc3339,
};

const ORIGIN: &str = "https://management.azure.com";
const COMPUTE: &str = "microsoft.compute";
const NETWORK: &str = "microsoft.network";

const MACHINE_VERSIONS: &str = "2023-03-01 2023-09-01 2024-03-01 2024-07-01 2024-11-01 2025-04-01";
const DISK_VERSIONS: &str = "2023-04-02 2023-10-02 2024-03-02 2025-01-02";
const NETWORK_VERSIONS: &str = "2023-09-01 2024-01-01 2024-03-01 2024-05-01 2024-07-01 2025-05-01";
const GROUP_VERSIONS: &str = "2021-04-01 2022-09-01 2024-03-01 2024-11-01";

/// One authenticated request to Azure Resource Manager.
pub struct Call<'a> {
    pub world: &'a mut World,
    pub request: &'a Request,
    role: Role,
}

/// A change that goes on after its request was answered.
pub struct Operation {
    started_at: u64,
    ends_at: u64,
    error: Option<Value>,
}

impl Call<'_> {
    /// Checks the API version, and that the role may use this method on this type of resource.
    fn admit(&self, resource_type: &str, versions: &str) -> Answer<()> {
        let version = self.request.param("api-version").ok_or_else(|| {
            let message =
                "The api-version query parameter (?api-version=) is required for all requests.";
            Fault::bad("MissingApiVersionParameter", message)
        })?;
        if !versions.split(' ').any(|known| known == version) {
            let message = format!(
                "No registered resource provider found for API version '{version}' and type \
                 '{resource_type}'. The supported api-versions are '{versions}'."
            );
            return Err(Fault::bad("NoRegisteredProviderFound", message));
        }
        let verb = match self.request.method.as_str() {
            "GET" => "read",
            "DELETE" => "delete",
            _ => "write",
        };
        self.role.authorize(&format!("{resource_type}/{verb}"), &self.request.path)
    }

    pub fn page<T>(
        &self,
        all: impl Iterator<Item = (u64, T)>,
        cap: usize,
        show: impl Fn(T) -> Value,
    ) -> Answer {
        let size = self.world.page_size(1000, cap);
        let page = cursor::page(all, self.request.param("$skiptoken"), size)
            .ok_or_else(|| Invalid::new("$skiptoken", "is not valid"))?;
        let mut body = json!({"value": page.items.into_iter().map(show).collect::<Vec<_>>()});
        if let Some(token) = page.next {
            let query = self.request.query_with("$skiptoken", token);
            body["nextLink"] = json!(format!("{ORIGIN}{}?{query}", self.request.path));
        }
        Ok(json_reply(200, &body))
    }

    /// Judges `If-Match` and `If-None-Match` against the resource's tag, if it exists.
    pub fn check_preconditions(&self, etag: Option<String>) -> Answer<()> {
        let message = match (self.request.header("if-match"), etag) {
            (_, Some(_)) if self.request.header("if-none-match") == Some("*") => {
                "The resource already exists, and the if-none-match header is *.".to_owned()
            }
            (None, _) | (Some("*"), Some(_)) => return Ok(()),
            (Some(given), Some(etag)) if given == etag => return Ok(()),
            (Some(given), etag) => format!(
                "Etag provided in if-match header {given} does not match etag {} of resource.",
                etag.unwrap_or_default()
            ),
        };
        Err(Fault::new(412, "PreconditionFailed", message))
    }
}

pub fn ok(body: Value) -> Answer {
    Ok(json_reply(200, &body))
}

pub fn group_id(group: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}")
}

/// Takes a display name such as `West Europe` too.
pub fn location(name: &str) -> Answer<&'static str> {
    let plain = name.replace(' ', "").to_lowercase();
    LOCATIONS.into_iter().find(|known| *known == plain).ok_or_else(|| {
        let message = format!(
            "The provided location '{name}' is not available for this resource type. List of \
             available regions is '{}'.",
            LOCATIONS.join(",")
        );
        Fault::bad("LocationNotAvailableForResourceType", message)
    })
}

pub fn read_tags(body: &Fields) -> Answer<Labels> {
    let tags: Labels = body.or_default("tags")?;
    let distinct: std::collections::BTreeSet<_> =
        tags.keys().map(|key| key.to_lowercase()).collect();
    if let Some(key) = tags.keys().find(|key| key.contains(['<', '>', '%', '&', '\\', '?', '/'])) {
        let message = format!("The tag names '{key}' have reserved characters '<,>,%,&,\\,?,/'.");
        return Err(Fault::bad("InvalidTagNameCharacters", message));
    }
    let too_long =
        |(key, value): (&String, &String)| key.len() > 512 || value.chars().count() > 256;
    if tags.len() > 50 || distinct.len() < tags.len() || tags.iter().any(too_long) {
        return Err(Fault::bad("InvalidTag", "The tags are too many, too long or not distinct."));
    }
    Ok(tags)
}

pub fn check_name(name: &str, longest: usize) -> Answer<()> {
    let sound = name.len() <= longest
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !name.ends_with(['.', '-'])
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    let message = format!(
        "Resource name {name} is invalid. The name can be up to {longest} characters long. It must \
         begin and end with a word character, and may contain word characters or '.', '-', '_'."
    );
    if sound { Ok(()) } else { Err(Fault::bad("InvalidResourceName", message)) }
}

impl Azure {
    pub(super) fn answer(&mut self, world: &mut World, request: &Request) -> Answer {
        let on = |host: &str| request.host == host || !request.names_a_public_host();
        match (request.method.as_str(), request.segments().as_slice()) {
            ("POST", [tenant, "oauth2", "v2.0", "token"]) if on("login.microsoftonline.com") => {
                Ok(self.token(world, request, tenant))
            }
            ("GET", ["api", "retail", "prices"]) if on("prices.azure.com") => {
                Ok(prices::list(world, request))
            }
            _ if on("management.azure.com") => self.resource_manager(world, request),
            _ => Err(no_route()),
        }
    }

    fn resource_manager(&mut self, world: &mut World, request: &Request) -> Answer {
        let role = self.role(world, request)?;
        if let Some(left) = world.throttled_for() {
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

    /// Starts an operation, and adds the headers that lead to it.
    pub(super) fn accepted(
        &mut self,
        call: &mut Call,
        response: Response,
        location: &str,
        ends_at: u64,
        error: Option<Value>,
    ) -> Answer {
        let id = call.world.ids.uuid();
        let is_network = call.request.path.to_lowercase().contains(NETWORK);
        let provider = if is_network { "Microsoft.Network" } else { "Microsoft.Compute" };
        let version = call.request.param("api-version").unwrap_or_default();
        let url = format!(
            "{ORIGIN}/subscriptions/{SUBSCRIPTION}/providers/{provider}/locations/{location}\
             /operations/{id}?api-version={version}&t={}&s={}",
            call.world.now,
            signature(&id),
        );
        self.operations.insert(id, Operation { started_at: call.world.now, ends_at, error });
        let wait = ends_at.saturating_sub(call.world.now).div_ceil(1000).min(10);
        let response =
            response.with_header("azure-asyncoperation", &url).with_header("retry-after", wait);
        Ok(match (response.status().as_u16(), is_network) {
            (202, true) => {
                response.with_header("location", url.replace("/operations/", "/operationResults/"))
            }
            (202, false) => response.with_header("location", format!("{url}&monitor=true")),
            _ => response,
        })
    }

    fn operation(&self, call: &Call, id: &str, is_result: bool) -> Answer {
        let is_signed = call.request.param("s") == Some(&signature(id));
        let operation = self.operations.get(id).filter(|_| is_signed);
        let operation =
            operation.ok_or_else(|| Fault::new(404, "NotFound", "Operation not found."))?;
        let is_over = call.world.now >= operation.ends_at;
        if is_result || call.request.param("monitor").is_some() {
            return Ok(empty_reply(if is_over { 200 } else { 202 }));
        }
        let mut body =
            json!({"name": id, "startTime": rfc3339(operation.started_at), "status": "InProgress"});
        if is_over {
            body["endTime"] = json!(rfc3339(operation.ends_at));
            body["status"] = json!("Succeeded");
            if let Some(error) = &operation.error {
                body["status"] = json!("Failed");
                body["error"] = error.clone();
            }
        }
        ok(body)
    }
}

/// An operation's address only works with the query that it came with.
fn signature(operation: &str) -> String {
    crate::clouds::fixtures::stable_hex(&[operation])
}

pub fn no_route() -> Fault {
    Fault::new(404, "InvalidResourceType", "The resource type could not be found in the namespace.")
}
