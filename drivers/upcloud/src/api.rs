//! What all of UpCloud's calls share: errors, pages and labels.

use std::collections::BTreeMap;

use geass_sdk::http::{More, Request, offset_pages};
use geass_sdk::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const PAGE_SIZE: u32 = 100;
const CREATING_WAIT: Duration = Duration::from_secs(15);

/// A list comes wrapped in an object with one member: `{"server": [...]}`.
#[derive(Deserialize)]
pub struct Wrapped<T>(BTreeMap<String, Vec<T>>);

impl<T> Wrapped<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.values().flatten()
    }

    pub fn into_vec(self) -> Vec<T> {
        self.0.into_values().flatten().collect()
    }
}

impl<T> Default for Wrapped<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Label {
    key: String,
    value: String,
}

pub fn write_labels(labels: &Labels) -> Vec<Label> {
    labels.with_keys_fitted(2..=32).into_iter().map(|(key, value)| Label { key, value }).collect()
}

/// Keys that start with `_` are UpCloud's own, and cannot be written back.
pub fn read_labels<'a>(labels: impl IntoIterator<Item = &'a Label>) -> Labels {
    let ours = labels.into_iter().filter(|label| !label.key.starts_with('_'));
    ours.map(|label| (&label.key, &label.value)).collect::<Labels>().with_keys_restored()
}

/// The code decides: a quota is a 403 and a stock-out a 409. It comes in three forms.
pub fn explain(reply: &Response) -> Option<Error> {
    let body: Value = reply.json().ok()?;
    let text = |places: [&str; 3]| places.iter().find_map(|place| body.pointer(place)?.as_str());
    let code = text(["/error/error_code", "/error/code", "/type"])?.rsplit("#ERROR_").next()?;
    let message = text(["/error/error_message", "/error/message", "/title"]).unwrap_or_default();
    // A bare NOT_FOUND is about the path, and says nothing of a server.
    if reply.status == 404 && !code.ends_with("_NOT_FOUND") {
        return None;
    }
    let error = reply.refusal(code, message);
    Some(match code {
        "SERVER_CREATING_LIMIT_REACHED" => {
            error.with_kind(ErrorKind::Throttled).with_retry_after(CREATING_WAIT)
        }
        "INSUFFICIENT_CREDITS" => error.with_kind(ErrorKind::Quota),
        "METADATA_DISABLED_ON_CLOUD-INIT" => error.with_kind(ErrorKind::Invalid),
        // The id is not of that kind of thing, so there is no such thing.
        "SERVER_INVALID" | "STORAGE_INVALID" => error.with_not_found(true),
        _ if reply.status == 429 => error,
        _ if code.ends_with("_LIMIT_REACHED") => error.with_kind(ErrorKind::Quota),
        _ if code.ends_with("_RESOURCES_UNAVAILABLE") => error.with_kind(ErrorKind::Capacity),
        _ if is_busy(&error) => error.with_kind(ErrorKind::Unavailable),
        _ => error,
    })
}

pub fn is_busy(error: &Error) -> bool {
    error.code.ends_with("_STATE_ILLEGAL")
}

/// Sends a step of a delete. One that comes too early is sent again by the next call.
pub fn unless_busy(request: Request) -> Result<()> {
    match request.send_optional() {
        Err(error) if !is_busy(&error) => Err(error),
        _ => Ok(()),
    }
}

/// The items under `key` on every page. There is no total, and a page may be shorter than asked
/// for, so only an empty one ends the list.
pub fn every<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    offset_pages(|offset| {
        let page = listing.clone().query("limit", PAGE_SIZE).query("offset", offset);
        Ok((page.member::<Wrapped<T>>(key)?.into_vec(), More::Unknown))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_decides_the_kind_in_each_form_of_error() {
        for (status, code, kind) in [
            (403, "SERVER_FORBIDDEN", ErrorKind::Permission),
            (403, "SERVER_CORE_LIMIT_REACHED", ErrorKind::Quota),
            (402, "INSUFFICIENT_CREDITS", ErrorKind::Quota),
            (409, "SERVER_CREATING_LIMIT_REACHED", ErrorKind::Throttled),
            (409, "IP_ADDRESS_RESOURCES_UNAVAILABLE", ErrorKind::Capacity),
            (409, "SERVER_STATE_ILLEGAL", ErrorKind::Unavailable),
        ] {
            for body in [
                json!({ "error": { "error_code": code, "error_message": "words" } }),
                json!({ "error": { "code": code, "message": "words" } }),
                json!({ "type": format!("https://example.test/errors#ERROR_{code}"), "title": "words" }),
            ] {
                let error = explain(&Response::new(status, &body)).unwrap();
                assert_eq!((error.kind, error.mentions("words")), (kind, true), "{body}");
            }
        }
    }
}
