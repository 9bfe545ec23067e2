//! Errors and pages. Each service has its own form of both.

use serde_json::{Value, json};

use crate::framework::{Invalid, Request, Response, World, json_reply, ok};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Keystone,
    Nova,
    Neutron,
    Glance,
    Cinder,
}

pub struct Error {
    status: u16,
    /// Neutron's name for it.
    kind: &'static str,
    message: String,
}

impl Error {
    pub fn new(status: u16, kind: &'static str, message: impl Into<String>) -> Error {
        Error { status, kind, message: message.into() }
    }

    pub fn bad(message: impl Into<String>) -> Error {
        Error::new(400, "HTTPBadRequest", message)
    }

    pub fn missing(kind: &'static str, noun: &str, id: &str) -> Error {
        Error::new(404, kind, format!("{noun} {id} could not be found."))
    }

    pub fn no_route() -> Error {
        Error::new(404, "HTTPNotFound", "The resource could not be found.")
    }

    pub fn unauthorized() -> Error {
        Error::new(401, "", "The request you have made requires authentication.")
    }

    pub fn over_quota(resource: &str) -> Error {
        Error::new(409, "OverQuota", format!("Quota exceeded for resources: ['{resource}']."))
    }

    pub fn show(self, service: Service) -> Response {
        let Error { status, kind, message } = self;
        let title = http::StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
        let title = title.unwrap_or_default();
        let plain = || json!({"message": format!("{message}<br /><br />\n\n\n"), "code": format!("{status} {title}"), "title": title});
        let body = match (service, status) {
            (Service::Glance, _) => plain(),
            (Service::Keystone, _) | (_, 401) => {
                json!({"error": {"code": status, "title": title, "message": message}})
            }
            (Service::Neutron, _) => {
                json!({"NeutronError": {"type": kind, "message": message, "detail": ""}})
            }
            _ if kind == "HTTPNotFound" => plain(),
            _ => {
                let name = match status {
                    400 => "badRequest",
                    403 => "forbidden",
                    404 => "itemNotFound",
                    409 => "conflictingRequest",
                    _ => "computeFault",
                };
                json!({name: {"code": status, "message": message}})
            }
        };
        json_reply(status, &body)
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        Error::bad(format!("Invalid input for field/attribute {}.", String::from(invalid)))
    }
}

/// Where a request is: its region, and the address of its service.
pub struct Call<'a> {
    pub request: &'a Request,
    pub service: Service,
    pub region: &'static str,
    pub base: String,
    /// What follows the base.
    pub path: &'a [&'a str],
}

impl Call<'_> {
    pub fn links(&self, kind: &str, id: &str) -> Value {
        let href = format!("{}/{kind}/{id}", self.base);
        json!([{"rel": "self", "href": href}, {"rel": "bookmark", "href": href}])
    }

    /// The first of `rest`, which follow the marker. A full page always has a next link.
    pub fn page<T>(
        &self,
        world: &World,
        key: &str,
        rest: impl IntoIterator<Item = T>,
        show: impl Fn(T) -> Value,
    ) -> Reply {
        let size = world.page_size(self.request.number_param("limit")?.unwrap_or(1000), PAGE_CAP);
        let items: Vec<Value> = rest.into_iter().take(size).map(show).collect();
        let marker = items.last().filter(|_| items.len() == size).and_then(|it| it["id"].as_str());
        let query = marker.map(|marker| self.request.query_with("marker", marker));
        let mut body = json!({key: items});
        if self.service == Service::Glance {
            body["first"] = json!("/v2/images");
            body["schema"] = json!("/v2/schemas/images");
        }
        match query {
            None => {}
            Some(query) if self.service == Service::Glance => {
                body["next"] = json!(format!("/v2/images?{query}"));
            }
            Some(query) => {
                // As behind a proxy that ends TLS.
                let base = self.base.replace("https:", "http:");
                let href = format!("{base}/{}?{query}", self.path.join("/"));
                body[format!("{key}_links")] = json!([{"rel": "next", "href": href}]);
            }
        }
        ok(body)
    }

    /// A page of a listing whose marker must still be in it.
    pub fn listing<T>(
        &self,
        world: &World,
        (key, filters): (&str, &str),
        all: impl IntoIterator<Item = T>,
        id_of: impl Fn(&T) -> String,
        show: impl Fn(T) -> Value,
    ) -> Reply {
        self.request.only_params(&format!("limit marker {filters}"))?;
        let mut rest = all.into_iter();
        if let Some(marker) = self.request.param("marker")
            && !rest.any(|item| id_of(&item) == marker)
        {
            return Err(match self.service {
                Service::Neutron => Error::missing("NotFound", "Marker", marker),
                _ => Error::bad(format!("marker [{marker}] not found")),
            });
        }
        self.page(world, key, rest, show)
    }

    /// The same for things that are already JSON, filtered by their own members.
    pub fn filtered(&self, world: &World, names: (&str, &str), mut all: Vec<Value>) -> Reply {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        all.retain(|it| names.1.split(' ').all(|key| self.request.admits(key, &text(&it[key]))));
        self.listing(world, names, all, |it| text(&it["id"]), |it| it)
    }
}

/// The object with more members.
pub fn with(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

/// What every Neutron resource has beside its own members.
pub fn resource(id: &str, project: &str, created_at: u64, own: Value) -> Value {
    let time = crate::framework::rfc3339(created_at);
    let common = json!({
        "id": id, "project_id": project, "tenant_id": project, "description": "", "tags": [],
        "created_at": time, "updated_at": time, "revision_number": 1,
    });
    with(common, own)
}
