//! Errors and cursors.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::framework::{Invalid, Page, Request, Response, World, format_time, json_reply};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

/// A status and a text. There are no codes.
pub struct Error(u16, String);

impl Error {
    pub fn new(status: u16, text: &str) -> Error {
        Error(status, text.to_owned())
    }

    pub fn into_response(self) -> Response {
        json_reply(self.0, &json!({"error": self.1, "status": self.0}))
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        Error(400, format!("Invalid request: {}.", String::from(invalid)))
    }
}

pub fn date(ms: u64) -> String {
    format_time(ms, "%Y-%m-%dT%H:%M:%S+00:00")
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
