//! Routing, listings, and the way that Compute Engine spells things.

use serde_json::{Value, json};

use super::catalogue::{self, ZONES};
use super::error::{Answer, Fault};
use super::filter::Filter;
use super::identity::Caller;
use super::{Gcp, PROJECT};
use crate::clouds::cursor::{self, Slice};
use crate::framework::{Invalid, MINUTE, Request, Response, World, format_time, json_reply};

/// Links in replies name another host than the one that is called.
const LINK_BASE: &str = "https://www.googleapis.com/compute/v1/";

pub struct Call<'a> {
    pub world: &'a mut World,
    pub request: &'a Request,
    pub caller: Caller,
}

impl Call<'_> {
    fn slice(&self, all: impl Iterator<Item = (u64, Value)>) -> Answer<Slice<Value>> {
        let request = self.request;
        request.only_params(
            "filter maxResults pageToken orderBy returnPartialSuccess includeAllScopes fields alt prettyPrint",
        )?;
        let asked = request.number_param("maxResults")?.filter(|asked| *asked > 0).unwrap_or(500);
        Invalid::unless(asked <= 500, "maxResults", "must be at most 500")?;
        let sorts_too = request.param("filter").is_some() && request.param("orderBy").is_some();
        Invalid::unless(!sorts_too, "orderBy", "cannot be given with a list filter")?;
        let filter = Filter::parse(request.param("filter").unwrap_or_default())
            .ok_or_else(|| Invalid::new("filter", "is an invalid list filter expression"))?;
        let passing = all.filter(|(_, item)| filter.passes(item));
        let token = request.param("pageToken").filter(|token| !token.is_empty());
        let page = cursor::page(passing, token, self.world.page_size(asked, 5));
        Ok(page.ok_or_else(|| Invalid::new("pageToken", "is not valid"))?)
    }

    /// A page with nothing on it has no `items`.
    pub fn list(&self, kind: &str, all: impl Iterator<Item = (u64, Value)>) -> Answer {
        let page = self.slice(all)?;
        let items = (!page.items.is_empty()).then(|| json!(page.items));
        Ok(self.envelope(&format!("compute#{kind}List"), items, page.next))
    }

    pub fn aggregated(&self, kind: &str, all: impl Iterator<Item = (u64, Value)>) -> Answer {
        let page = self.slice(all)?;
        let scope = |zone: &str| {
            let (name, link) = (format!("zones/{zone}"), link(&format!("zones/{zone}")));
            let here: Vec<_> = page.items.iter().filter(|item| item["zone"] == link).collect();
            let warning = json!({
                "code": "NO_RESULTS_ON_PAGE", "data": [{"key": "scope", "value": name}],
                "message": format!("There are no results for scope '{name}' on this page."),
            });
            (
                name,
                if here.is_empty() {
                    json!({"warning": warning})
                } else {
                    json!({format!("{kind}s"): here})
                },
            )
        };
        let items = Value::Object(ZONES.into_iter().map(scope).collect());
        Ok(self.envelope(&format!("compute#{kind}AggregatedList"), Some(items), page.next))
    }

    fn envelope(&self, kind: &str, items: Option<Value>, next: Option<String>) -> Value {
        let id = self.request.path.trim_start_matches("/compute/v1/");
        without_nulls(json!({
            "kind": kind, "id": id, "selfLink": format!("{LINK_BASE}{id}"),
            "items": items, "nextPageToken": next,
        }))
    }
}

/// Google leaves out what is not set.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}

/// The full name of something in the project.
pub fn path(relative: &str) -> String {
    format!("projects/{PROJECT}/{relative}")
}

pub fn link(relative: &str) -> String {
    full_link(&path(relative))
}

pub fn full_link(path: &str) -> String {
    format!("{LINK_BASE}{path}")
}

/// A link or a path without its origin and without this project's name.
pub fn relative(reference: &str) -> &str {
    let path = reference.split_once("/compute/v1/").map_or(reference, |(_, path)| path);
    let path = path.trim_start_matches('/');
    let inside = path.strip_prefix("projects/").and_then(|rest| rest.strip_prefix(PROJECT));
    inside.and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
}

/// In Pacific time.
pub fn timestamp(ms: u64) -> String {
    format_time(ms.saturating_sub(8 * 60 * MINUTE), "%Y-%m-%dT%H:%M:%S.%3f-08:00")
}

pub fn check_name(field: &str, name: &str) -> Answer<()> {
    let sound = name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let rule = "Must be a match of regex '(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)'";
    if sound { Ok(()) } else { Err(Fault::field(field, name, rule)) }
}

impl Gcp {
    pub(super) fn answer(&mut self, world: &mut World, request: &Request) -> Answer<Response> {
        let on = |host: &str| request.host == host || !request.names_a_public_host();
        let (method, segments) = (request.method.as_str(), request.segments());
        if (method, segments.as_slice()) == ("POST", &["token"]) && on("oauth2.googleapis.com") {
            return Ok(self.token(world, request));
        }
        let caller = self.caller(world, request)?;
        if world.throttled_for().is_some() {
            let message = "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute' \
                           of service 'compute.googleapis.com' for consumer 'project_number:123456789012'.";
            return Err(Fault::new(403, "rateLimitExceeded", message));
        }
        let call = &mut Call { world, request, caller };
        let body = match (method, segments.as_slice()) {
            ("POST", ["v1", "projects", target]) if on("cloudresourcemanager.googleapis.com") => {
                call.caller.check_resource_manager(call.world)?;
                match target.strip_suffix(":testIamPermissions") {
                    Some(PROJECT) => call.caller.test_permissions(request),
                    _ => Err(Fault::new(403, "forbidden", "The caller does not have permission")),
                }
            }
            (_, ["compute", "v1", "projects", project, rest @ ..])
                if on("compute.googleapis.com") =>
            {
                self.compute(call, project, rest)
            }
            _ => Err(Fault::not_found(&request.path)),
        };
        Ok(json_reply(200, &body?))
    }

    fn compute(&mut self, call: &mut Call, project: &str, route: &[&str]) -> Answer {
        let method = call.request.method.as_str();
        match (method, route) {
            ("GET", ["global", "images", ..]) => {
                catalogue::image(&format!("projects/{project}/{}", route.join("/")))
                    .map(|it| it.show())
            }
            ("GET", ["zones", _, "imageFamilyViews", family]) => {
                let image =
                    catalogue::image(&format!("projects/{project}/global/images/family/{family}"))?;
                Ok(json!({"image": image.show()}))
            }
            _ if project != PROJECT => Err(Fault::not_found(&format!("projects/{project}"))),
            ("POST", [.., "instances" | "firewalls", _, "testIamPermissions"]) => {
                call.caller.test_permissions(call.request)
            }
            ("GET", []) => Ok(catalogue::project()),
            ("GET", ["zones"]) => {
                call.list("zone", cursor::numbered(ZONES.map(catalogue::show_zone)))
            }
            ("GET", ["regions", region]) => self.region(call.world, region),
            ("GET", ["regions", region, "subnetworks", name]) => {
                catalogue::subnetwork(region, name)
            }
            ("GET", ["global", "networks", name]) => catalogue::network(name),
            ("GET", ["aggregated", "instances"]) => {
                call.aggregated("instance", self.shown_instances(call.world, None))
            }
            ("GET", ["aggregated", "disks"]) => call.aggregated("disk", self.shown_disks(None)),
            ("GET", ["aggregated", "operations"]) => {
                call.aggregated("operation", self.shown_operations(call, |zone| zone.is_some()))
            }
            (_, ["global", "operations", rest @ ..]) => self.operations(call, None, rest),
            (_, ["global", "firewalls", rest @ ..]) => self.firewalls(call, rest),
            (_, ["zones", zone, rest @ ..]) => {
                match ZONES.into_iter().find(|known| known == zone) {
                    Some(zone) => self.in_zone(call, zone, rest),
                    None => {
                        let message =
                            format!("Invalid value for field 'zone': '{zone}'. Unknown zone.");
                        Err(Fault::new(400, "invalid", message))
                    }
                }
            }
            _ => Err(Fault::not_found(&call.request.path)),
        }
    }

    fn in_zone(&mut self, call: &mut Call, zone: &'static str, route: &[&str]) -> Answer {
        match (call.request.method.as_str(), route) {
            ("GET", []) => Ok(catalogue::show_zone(zone)),
            ("GET", ["machineTypes"]) => {
                call.list("machineType", cursor::numbered(catalogue::machine_types(zone)))
            }
            ("GET", ["machineTypes", name]) => (catalogue::machine_types(zone)
                .find(|it| it["name"] == *name))
            .ok_or_else(|| Fault::not_found(&path(&format!("zones/{zone}/machineTypes/{name}")))),
            ("POST", ["instances"]) => self.insert_instance(call, zone),
            ("GET", ["instances"]) => {
                call.list("instance", self.shown_instances(call.world, Some(zone)))
            }
            ("GET", ["instances", name]) => self.get_instance(call.world, zone, name),
            ("DELETE", ["instances", name]) => self.delete_instance(call, zone, name),
            ("GET", ["disks"]) => call.list("disk", self.shown_disks(Some(zone))),
            ("GET", ["disks", name]) => self.get_disk(zone, name),
            ("DELETE", ["disks", name]) => self.delete_disk(call, zone, name),
            (_, ["operations", rest @ ..]) => self.operations(call, Some(zone), rest),
            _ => Err(Fault::not_found(&call.request.path)),
        }
    }
}
