//! Authentication, routes, errors, pages and labels.

use serde_json::{Value, json};

use super::{Hetzner, TOKEN, catalogue};
use crate::framework::{
    Fields, Invalid, Labels, MINUTE, Page, Request, Response, SECOND, WithHeader, World, json_reply,
};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

pub struct Error {
    status: u16,
    code: &'static str,
    message: String,
    details: Value,
}

impl Error {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Error {
        Error { status, code, message: message.into(), details: Value::Null }
    }

    pub fn not_found(kind: &str) -> Error {
        Error::new(404, "not_found", format!("{kind} not found"))
    }

    pub fn not_unique(field: &str, message: &str) -> Error {
        Error::new(409, "uniqueness_error", message).with(json!({"fields": [{"name": field}]}))
    }

    pub fn with(self, details: Value) -> Error {
        Error { details, ..self }
    }
}

impl From<Invalid> for Error {
    fn from(Invalid { field, problem }: Invalid) -> Error {
        if field.is_empty() {
            return Error::new(400, "json_error", problem);
        }
        Error::new(422, "invalid_input", format!("invalid input in field '{field}'"))
            .with(json!({"fields": [{"name": field, "messages": [problem]}]}))
    }
}

impl Hetzner {
    pub(super) fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        let reply = self.admit(world, request).and_then(|()| self.route(world, request));
        let response = reply.unwrap_or_else(|Error { status, code, message, details }| {
            json_reply(
                status,
                &json!({"error": {"code": code, "message": message, "details": details}}),
            )
        });
        // The reset is when the whole allowance is back, not when the next request may go.
        let full_at = match world.throttled_for() {
            Some(_) => world.now + 60 * MINUTE,
            None => self.allowance.full_at(world),
        };
        response
            .with_header("ratelimit-limit", 3600)
            .with_header("ratelimit-remaining", self.allowance.remaining(world))
            .with_header("ratelimit-reset", full_at.div_ceil(SECOND))
    }

    fn admit(&mut self, world: &World, request: &Request) -> Result<(), Error> {
        if request.bearer() != Some(TOKEN) || world.switches.revoked {
            return Err(Error::new(401, "unauthorized", "unable to authenticate"));
        }
        if self.allowance.spend(world).is_err() {
            let message = "limit of 3600 requests per hour reached";
            return Err(Error::new(429, "rate_limit_exceeded", message));
        }
        if request.is_write() && world.switches.read_only {
            return Err(Error::new(401, "token_readonly", "not allowed because token is readonly"));
        }
        Ok(())
    }

    fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        let segments = request.segments();
        let ["v1", path @ ..] = segments.as_slice() else { return Err(Error::not_found("route")) };
        match (request.method.as_str(), path) {
            ("GET", ["actions"]) => self.actions.by_ids(world, request),
            ("GET", ["actions", id] | ["servers" | "firewalls", "actions", id]) => {
                self.actions.get(world, id)
            }
            ("GET", ["servers"]) => self.list_servers(world, request),
            ("POST", ["servers"]) => self.create_server(world, request),
            ("GET", ["servers", id]) => ok("server", self.show_server(world, self.server(id)?)),
            ("PUT", ["servers", id]) => self.update_server(world, request, id),
            ("DELETE", ["servers", id]) => self.delete_server(world, id),
            ("GET", ["servers", id, "actions"]) => {
                self.actions.of(world, request, self.server(id)?.number())
            }
            ("POST", ["servers", id, "actions", "poweron"]) => self.power_on(world, id),
            ("POST", ["servers", id, "actions", "attach_to_network"]) => {
                self.attach_to_network(world, request, id)
            }
            ("GET", ["firewalls"]) => self.list_firewalls(world, request),
            ("POST", ["firewalls"]) => self.create_firewall(world, request),
            ("GET", ["firewalls", id]) => ok("firewall", self.firewall(id)?.show()),
            ("PUT", ["firewalls", id]) => self.update_firewall(world, request, id),
            ("DELETE", ["firewalls", id]) => self.delete_firewall(world, id),
            ("GET", ["firewalls", id, "actions"]) => {
                self.actions.of(world, request, self.firewall(id)?.id)
            }
            ("POST", ["firewalls", id, "actions", action]) => {
                self.act_on_firewall(world, request, id, action)
            }
            ("GET", ["primary_ips"]) => self.list_ips(world, request),
            ("GET", ["primary_ips", id]) => self.get_ip(id),
            ("DELETE", ["primary_ips", id]) => self.delete_ip(world, id),
            ("GET", ["networks", id]) => self.get_network(id),
            ("GET", ["ssh_keys"]) => self.list_keys(world, request),
            ("POST", ["ssh_keys"]) => self.create_key(world, request),
            ("DELETE", ["ssh_keys", id]) => self.delete_key(id),
            ("GET", ["datacenters", ..]) => {
                Err(Error::new(410, "deprecated_api_endpoint", "API functionality was removed"))
            }
            ("GET", path) => catalogue::route(world, request, path),
            _ => Err(Error::not_found("route")),
        }
    }
}

pub fn ok(key: &str, value: Value) -> Reply {
    Ok(json_reply(200, &json!({key: value})))
}

/// One page of a list that takes the query parameters `filters`.
pub fn listing<T>(
    world: &World,
    request: &Request,
    (key, filters): (&str, &str),
    all: impl IntoIterator<Item = T>,
    show: impl FnMut(T) -> Value,
) -> Reply {
    request.only_params(&format!("page per_page sort {filters}"))?;
    let size = world.page_size(request.number_param("per_page")?.unwrap_or(25).min(50), PAGE_CAP);
    let mut all: Vec<T> = all.into_iter().collect();
    if request.param("sort").is_some_and(|sort| sort.ends_with(":desc")) {
        all.reverse();
    }
    let page = Page::numbered(all, request.number_param("page")?.unwrap_or(1), size).map(show);
    let pagination = json!({
        "page": page.number(), "per_page": page.size,
        "previous_page": (page.number() > 1).then(|| page.number() - 1),
        "next_page": page.next_number(), "last_page": page.last_number(),
        "total_entries": page.total,
    });
    let response = json_reply(200, &json!({key: page.items, "meta": {"pagination": pagination}}));
    let Some(next) = page.next_number() else { return Ok(response) };
    let url =
        format!("https://api.hetzner.cloud{}?{}", request.path, request.query_with("page", next));
    Ok(response.with_header("link", format!("<{url}>; rel=\"next\"")))
}

fn is_label_value(text: &str) -> bool {
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && text.trim_matches(['-', '_', '.']) == text
}

fn is_label_key(key: &str) -> bool {
    let name = match key.split_once('/') {
        Some((prefix, name)) if crate::framework::is_hostname(prefix) => name,
        _ => key,
    };
    !name.is_empty() && is_label_value(name) && !key.starts_with("hetzner.cloud/")
}

pub fn read_labels(body: &Fields) -> Result<Option<Labels>, Invalid> {
    let labels: Option<Labels> = body.optional("labels")?;
    let valid =
        labels.iter().flatten().all(|(key, value)| is_label_key(key) && is_label_value(value));
    Invalid::unless(valid, "labels", "labels contain an invalid key or value")?;
    Ok(labels)
}

/// A label selector: every term must hold.
#[derive(Default)]
pub struct Selector(Vec<Term>);

struct Term {
    key: String,
    value: Option<String>,
    negated: bool,
}

impl Selector {
    pub fn of(request: &Request) -> Result<Selector, Invalid> {
        Selector::parse(request.param("label_selector").unwrap_or_default())
    }

    pub fn parse(text: &str) -> Result<Selector, Invalid> {
        let terms = text.split(',').map(str::trim).filter(|term| !term.is_empty()).map(|term| {
            let operators = ["!=", "==", "="];
            let split = operators.iter().find_map(|op| Some((term.split_once(op)?, *op == "!=")));
            let (key, value, negated) = match split {
                Some(((key, value), negated)) => (key, Some(value), negated),
                None => (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!')),
            };
            let valid = is_label_key(key) && value.is_none_or(is_label_value);
            Invalid::unless(valid, "label_selector", "invalid label selector")?;
            Ok(Term { key: key.to_owned(), value: value.map(str::to_owned), negated })
        });
        terms.collect::<Result<_, _>>().map(Selector)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Term { key, value, negated }| {
            let found = labels.get(key);
            found.is_some_and(|found| value.as_ref().is_none_or(|value| value == found)) != *negated
        })
    }
}
