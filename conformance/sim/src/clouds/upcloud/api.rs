//! Errors, wrapped bodies and pages.

use serde_json::{Value, json};

use crate::framework::{Fields, Invalid, Page, Request, Response, World, json_reply, reply};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

pub struct Error {
    pub status: u16,
    pub code: String,
    pub message: String,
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

    pub fn into_response(self) -> Response {
        let error = json!({"error_code": self.code, "error_message": self.message});
        json_reply(self.status, &json!({"error": error}))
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
