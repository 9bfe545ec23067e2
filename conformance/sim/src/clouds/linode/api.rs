//! Errors and pages.

use serde_json::{Value, json};

use super::filter::Filter;
use crate::framework::{Invalid, Page, Request, Response, World, format_time, json_reply, ok};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

/// There are no codes: only the reason tells errors of one status apart.
pub struct Error {
    status: u16,
    reason: String,
    field: String,
}

impl Error {
    pub fn new(status: u16, reason: &str) -> Error {
        Error { status, reason: reason.into(), field: String::new() }
    }

    pub fn not_found() -> Error {
        Error::new(404, "Not found")
    }

    pub fn into_response(self) -> Response {
        let mut error = json!({"reason": self.reason});
        if !self.field.is_empty() {
            error["field"] = json!(self.field);
        }
        json_reply(self.status, &json!({"errors": [error]}))
    }
}

impl From<Invalid> for Error {
    fn from(Invalid { field, problem }: Invalid) -> Error {
        let is_sentence = problem.starts_with(char::is_uppercase) || field.is_empty();
        let reason = if is_sentence { problem } else { format!("{field} {problem}") };
        Error { status: 400, reason, field }
    }
}

/// Dates have no zone, and are in UTC.
pub fn date(ms: u64) -> String {
    format_time(ms, "%Y-%m-%dT%H:%M:%S")
}

/// One page of a list that can be filtered on `keys`.
pub fn listing(
    world: &World,
    request: &Request,
    keys: &str,
    all: impl IntoIterator<Item = Value>,
) -> Reply {
    let filter = Filter::of(request, keys)?;
    page(world, request, all.into_iter().filter(|thing| filter.matches(thing)), |thing| thing)
}

pub fn page<T>(
    world: &World,
    request: &Request,
    all: impl Iterator<Item = T>,
    show: impl FnMut(T) -> Value,
) -> Reply {
    request.only_params("page page_size")?;
    let asked = request.number_param("page_size")?.unwrap_or(100);
    Invalid::unless((25..=500).contains(&asked), "page_size", "Must be 25-500")?;
    let number = request.number_param("page")?.unwrap_or(1);
    Invalid::unless(number >= 1, "page", "Must be greater than or equal to 1")?;
    let page = Page::numbered(all, number, world.page_size(asked, PAGE_CAP)).map(show);
    ok(
        json!({"data": page.items, "page": number, "pages": page.last_number(), "results": page.total}),
    )
}
