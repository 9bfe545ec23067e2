//! Authentication, routes, errors and cursors.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::firewalls::Group;
use super::{API_KEY, Vultr, catalogue};
use crate::framework::{
    Invalid, Page, Request, Response, SECOND, WithHeader, World, format_time, json_reply,
};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

/// A status and a text. There are no codes.
pub struct Error(u16, String);

impl Error {
    pub fn new(status: u16, text: &str) -> Error {
        Error(status, text.to_owned())
    }

    fn into_response(self) -> Response {
        json_reply(self.0, &json!({"error": self.1, "status": self.0}))
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        Error(400, format!("Invalid request: {}.", String::from(invalid)))
    }
}

impl Vultr {
    pub(super) fn answer(&mut self, world: &mut World, request: &Request) -> Response {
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
    if request.is_write() && world.switches.read_only {
        return Err(Error::new(403, "Your user does not have permission to perform this action."));
    }
    Ok(())
}

fn account(world: &World) -> Value {
    // An owner's list says `root`, and need not name each right.
    let acls =
        if world.switches.read_only { json!(["subscriptions_view"]) } else { json!(["root"]) };
    json!({
        "name": "Example User", "email": "user@example.com", "acls": acls, "balance": 0,
        "pending_charges": 0.02, "address1": "1 Example Street", "city": "Example City", "country": "US",
    })
}

pub fn date(ms: u64) -> String {
    format_time(ms, "%Y-%m-%dT%H:%M:%S+00:00")
}

pub fn reply(status: u16, key: &str, value: Value) -> Reply {
    Ok(json_reply(status, &json!({key: value})))
}

fn read_cursor(cursor: &str) -> Option<usize> {
    let text = String::from_utf8(BASE64_STANDARD.decode(cursor).ok()?).ok()?;
    text.strip_prefix("next__")?.parse().ok()
}

/// One page of a list that takes the query parameters `filters`.
pub fn listing<T>(
    world: &World,
    request: &Request,
    (key, filters): (&str, &str),
    all: impl IntoIterator<Item = T>,
    show: impl FnMut(T) -> Value,
) -> Reply {
    request.only_params(&format!("per_page cursor {filters}"))?;
    let size = world.page_size(request.number_param("per_page")?.unwrap_or(100).min(500), PAGE_CAP);
    let offset = match request.param("cursor") {
        None | Some("") => 0,
        Some(cursor) => read_cursor(cursor).ok_or_else(|| Error::new(400, "Invalid cursor."))?,
    };
    let page = Page::at(all, offset, size).map(show);
    let cursor = |offset: Option<usize>| {
        offset.map(|at| BASE64_STANDARD.encode(format!("next__{at}"))).unwrap_or_default()
    };
    let links =
        json!({"next": cursor(page.next_offset()), "prev": cursor(offset.checked_sub(size))});
    Ok(json_reply(200, &json!({key: page.items, "meta": {"total": page.total, "links": links}})))
}
