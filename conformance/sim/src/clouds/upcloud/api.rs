//! Authentication, routes, errors and pages.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{PASSWORD, TOKEN, USERNAME, UpCloud, catalogue};
use crate::framework::{
    Fields, Invalid, LONG_AGO, Page, Request, Response, World, json_reply, rfc3339, text_reply,
};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

pub struct Error {
    status: u16,
    code: String,
    message: String,
}

impl Error {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Error {
        Error { status, code: code.into(), message: message.into() }
    }

    /// A server or storage that is not there. A malformed UUID is a 400, not a 404.
    pub fn missing(kind: &str, uuid: &str) -> Error {
        let is_uuid = uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && uuid.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
        let code = kind.to_uppercase();
        if is_uuid {
            Error::new(
                404,
                &format!("{code}_NOT_FOUND"),
                format!("The {kind} {uuid} does not exist."),
            )
        } else {
            Error::new(400, &format!("{code}_INVALID"), format!("The {kind} UUID is invalid."))
        }
    }

    pub fn too_many_creates() -> Error {
        Error::new(
            409,
            "SERVER_CREATING_LIMIT_REACHED",
            "There are too many servers simultaneously being created.",
        )
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        let code = match (invalid.field.to_uppercase().as_str(), invalid.problem.as_str()) {
            ("", _) => "BODY_MALFORMED".to_owned(),
            (_, "is not a known field") => "UNKNOWN_ATTRIBUTE".to_owned(),
            (field, "is required") => format!("{field}_MISSING"),
            (field, _) => format!("{field}_INVALID"),
        };
        Error::new(400, &code, invalid)
    }
}

impl UpCloud {
    pub(super) fn answer(&mut self, world: &mut World, request: &Request) -> Response {
        let is_create = request.method == "POST" && request.path == "/1.3/server";
        if world.throttled_for().is_some() && !is_create {
            // The vendor documents no 429, so this takes the error form of its newer services.
            let problem = json!({
                "type": "https://developers.upcloud.com/1.3/errors#ERROR_TOO_MANY_REQUESTS",
                "title": "Too many requests.", "status": 429,
            });
            return text_reply(429, "application/problem+json", problem.to_string());
        }
        let reply = admit(world, request).and_then(|()| self.route(world, request));
        reply.unwrap_or_else(|Error { status, code, message }| {
            json_reply(status, &json!({"error": {"error_code": code, "error_message": message}}))
        })
    }

    fn route(&mut self, world: &mut World, request: &Request) -> Reply {
        match (request.method.as_str(), request.segments().as_slice()) {
            ("GET", ["1.3", "account"]) => reply(200, "account", account(world)),
            ("GET", ["1.3", "account", "tokens"]) => Ok(json_reply(200, &tokens())),
            ("GET", ["1.3", "permission"]) => list("permission", Vec::new()),
            ("GET", ["1.3", "zone"]) => catalogue::zones(),
            ("GET", ["1.3", "plan"]) => catalogue::plans(),
            ("GET", ["1.3", "price"]) => catalogue::prices(request),
            (method, ["1.3", "server", path @ ..]) => match (method, path) {
                ("GET", []) => self.list_servers(world, request),
                ("POST", []) => self.create_server(world, request),
                ("GET", [id]) => reply(200, "server", self.show_server(world, self.server(id)?)),
                ("PUT", [id]) => self.update_server(world, request, id),
                ("DELETE", [id]) => self.delete_server(world, request, id),
                ("POST", [id, "start"]) => self.start_server(world, id),
                ("POST", [id, "stop"]) => self.stop_server(world, request, id),
                ("GET", [id, "firewall_rule"]) => self.list_rules(id),
                ("GET", [id, "firewall_rule", position]) => self.get_rule(id, position),
                ("PUT", [id, "firewall_rule"]) => self.replace_rules(world, request, id),
                ("POST", [id, "firewall_rule"]) => self.add_rule(world, request, id),
                ("DELETE", [id, "firewall_rule", position]) => {
                    self.delete_rule(world, id, position)
                }
                _ => Err(no_route()),
            },
            ("GET", ["1.3", "storage", "template" | "public"]) => catalogue::templates(request),
            ("GET", ["1.3", "storage"]) => self.list_storages(world, request, true),
            ("GET", ["1.3", "storage", "private" | "normal"]) => {
                self.list_storages(world, request, false)
            }
            ("GET", ["1.3", "storage", id]) => self.get_storage(id),
            ("PUT", ["1.3", "storage", id]) => self.update_storage(world, request, id),
            ("DELETE", ["1.3", "storage", id]) => self.delete_storage(world, request, id),
            ("GET", ["1.3", "ip_address"]) => self.list_addresses(),
            _ => Err(no_route()),
        }
    }
}

fn no_route() -> Error {
    Error::new(404, "NOT_FOUND", "The requested resource does not exist.")
}

fn admit(world: &World, request: &Request) -> Result<(), Error> {
    let basic = || format!("Basic {}", BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}")));
    let known =
        request.bearer() == Some(TOKEN) || request.header("authorization") == Some(&basic());
    if !known || world.switches.revoked {
        return Err(Error::new(
            401,
            "AUTHENTICATION_FAILED",
            "Authentication failed using the given username and password.",
        ));
    }
    if request.is_write() && world.switches.read_only {
        return Err(Error::new(
            403,
            "ACTION_FORBIDDEN",
            "You are not allowed to perform this action.",
        ));
    }
    Ok(())
}

fn account(world: &World) -> Value {
    // A null limit is no limit.
    let (cores, public_ipv4) =
        if world.has_quirk("low-limits") { (4, Some(2)) } else { (100, None) };
    json!({
        "username": USERNAME, "credits": if world.has_quirk("no-credits") { 0.0 } else { 9972.2324 },
        "resource_limits": {"cores": cores, "memory": 307_200, "public_ipv4": public_ipv4, "public_ipv6": 100, "storage_maxiops": 10240},
    })
}

/// Nothing marks the calling token, and the other one has expired.
fn tokens() -> Value {
    let token = |id: &str, name: &str, expires_at: &str| json!({"id": id, "name": name, "created_at": rfc3339(LONG_AGO), "expires_at": expires_at, "allowed_ip_ranges": ["0.0.0.0/0"]});
    json!([
        token("0cd85ae7-0a16-423c-817b-85b8f4bcbb03", "old", "2020-12-01T00:00:00Z"),
        token("0c511c65-5375-4dd3-8a76-df12ba772110", "geass", "2099-01-01T00:00:00Z"),
    ])
}

pub fn reply(status: u16, key: &str, value: Value) -> Reply {
    Ok(json_reply(status, &json!({key: value})))
}

/// A list is wrapped twice: `{"zones": {"zone": [...]}}`.
pub fn list(key: &str, items: Vec<Value>) -> Reply {
    reply(200, &format!("{key}s"), json!({key: items}))
}

/// The object that a body wraps in `key`.
pub fn unwrap<'a>(body: &'a Value, key: &str, known: &str) -> Result<Fields<'a>, Invalid> {
    Fields::of(body, key)?.required::<Fields>(key)?.only(known)
}

/// The objects of a doubly wrapped list.
pub fn unwrap_list<'a>(
    body: &Fields<'a>,
    outer: &str,
    inner: &str,
    known: &str,
) -> Result<Vec<Fields<'a>>, Invalid> {
    body.object(outer, inner)?.map_or(Ok(Vec::new()), |wrapper| wrapper.objects(inner, known))
}

/// A member that may be a number or a string, as text. Empty if absent.
pub fn scalar(body: &Fields, name: &str) -> Result<String, Invalid> {
    body.or_default(name).or_else(|_| body.required::<u64>(name).map(|number| number.to_string()))
}

pub fn limit(request: &Request) -> Result<usize, Invalid> {
    let limit = request.number_param("limit")?.unwrap_or(25);
    Invalid::unless((1..=1000).contains(&limit), "limit", "must be between 1 and 1000")?;
    Ok(limit)
}

/// One page of a list. The reply has no total, so only an empty page shows that the list has ended.
pub fn page<T>(
    world: &World,
    request: &Request,
    filters: &str,
    all: impl IntoIterator<Item = T>,
) -> Result<Page<T>, Invalid> {
    request.only_params(&format!("limit offset sort_by order_by {filters}"))?;
    Ok(Page::at(
        all,
        request.number_param("offset")?.unwrap_or(0),
        world.page_size(limit(request)?, PAGE_CAP),
    ))
}
