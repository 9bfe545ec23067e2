//! Errors and pages.

use serde_json::{Value, json};

use crate::framework::{Invalid, Page, Request, Response, World, json_reply};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

pub struct Error {
    pub status: u16,
    pub id: &'static str,
    pub message: String,
    pub retry_after_ms: Option<u64>,
}

impl Error {
    pub fn new(status: u16, id: &'static str, message: impl Into<String>) -> Error {
        Error { status, id, message: message.into(), retry_after_ms: None }
    }

    pub fn not_found() -> Error {
        Error::new(404, "not_found", "The resource you were accessing could not be found.")
    }

    /// Quota, capacity and bad input all come as this, and differ only in the message.
    pub fn unprocessable(message: impl Into<String>) -> Error {
        Error::new(422, "unprocessable_entity", message)
    }

    pub fn forbidden() -> Error {
        Error::new(403, "forbidden", "You are not authorized to perform this operation")
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        if invalid.field.is_empty() {
            return Error::new(400, "bad_request", invalid);
        }
        Error::unprocessable(invalid)
    }
}

/// One page of a list that takes the query parameters `filters`.
pub fn listing<T>(
    world: &World,
    request: &Request,
    (key, filters): (&str, &str),
    all: impl IntoIterator<Item = T>,
    show: impl FnMut(T) -> Value,
) -> Reply {
    request.only_params(&format!("page per_page {filters}"))?;
    let size = world.page_size(request.number_param("per_page")?.unwrap_or(20).min(200), PAGE_CAP);
    let page = Page::numbered(all, request.number_param("page")?.unwrap_or(1), size).map(show);
    let url = |number: usize| {
        json!(format!(
            "https://api.digitalocean.com{}?{}",
            request.path,
            request.query_with("page", number)
        ))
    };
    let mut links = json!({});
    if page.number() > 1 {
        links["pages"]["first"] = url(1);
        links["pages"]["prev"] = url(page.number() - 1);
    }
    if let Some(next) = page.next_number() {
        links["pages"]["next"] = url(next);
        links["pages"]["last"] = url(page.last_number());
    }
    Ok(json_reply(200, &json!({key: page.items, "links": links, "meta": {"total": page.total}})))
}
