//! Requests to the cloud. The host adds the credentials and retries reads.

mod paging;
mod request;
mod response;

use std::fmt::Display;

pub use paging::{More, all_pages, marker_pages, numbered_pages, offset_pages};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

pub use crate::message::{Explain, Request, Response};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// `value` as one path segment, or as a key or value of a query or a form.
pub fn encode(value: impl Display) -> String {
    utf8_percent_encode(&value.to_string(), RESERVED).to_string()
}

/// Formats a path, with each argument [encoded](crate::http::encode) so that it stays one segment.
///
/// ```
/// assert_eq!(geass_sdk::path!("/servers/{}", "a/b?c"), "/servers/a%2Fb%3Fc");
/// ```
#[macro_export]
macro_rules! path {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        // `concat!` keeps `{name}` from capturing a variable, which would go in unencoded.
        format!(concat!($format) $(, $crate::http::encode(&$argument))*)
    };
}

/// One API: its base URL, and how it reports errors.
#[derive(Clone, Debug)]
pub struct Api {
    base: String,
    explain: Explain,
    headers: Vec<(String, String)>,
}

impl Api {
    /// The API under `base`.
    pub fn new(base: impl AsRef<str>, explain: Explain) -> Self {
        Self { base: base.as_ref().trim_end_matches('/').to_owned(), explain, headers: Vec::new() }
    }

    /// Adds a header to every request. A request's own header of that name replaces it.
    ///
    /// ```
    /// let api = geass_sdk::http::Api::new("https://api.test", |_| None).default_header("api-version", "2");
    /// assert_eq!(api.get("/servers").headers, [("api-version".into(), "2".into())]);
    /// ```
    #[must_use]
    pub fn default_header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.into(), value.into()));
        self
    }

    /// A request. `path` follows the base, unless it is a whole URL, as a next link is.
    pub fn request(&self, method: &str, path: impl AsRef<str>) -> Request {
        let path = path.as_ref();
        let base = if path.starts_with("https://") || path.starts_with("http://") {
            ""
        } else {
            &self.base
        };
        Request::new(method, format!("{base}{path}"), self.explain, &self.headers)
    }

    /// A `GET`.
    pub fn get(&self, path: impl AsRef<str>) -> Request {
        self.request("GET", path)
    }

    /// A `POST` of JSON.
    pub fn post(&self, path: impl AsRef<str>, body: &impl Serialize) -> Request {
        self.request("POST", path).json_body(body)
    }

    /// A `PUT` of JSON.
    pub fn put(&self, path: impl AsRef<str>, body: &impl Serialize) -> Request {
        self.request("PUT", path).json_body(body)
    }

    /// A `PATCH` of JSON.
    pub fn patch(&self, path: impl AsRef<str>, body: &impl Serialize) -> Request {
        self.request("PATCH", path).json_body(body)
    }

    /// A `DELETE`.
    pub fn delete(&self, path: impl AsRef<str>) -> Request {
        self.request("DELETE", path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_headers_are_on_every_request_until_it_sets_its_own() {
        let api = Api::new("https://api.test", |_| None);
        let api = api
            .default_header("version", "1")
            .default_header("accept", "a")
            .default_header("Version", "2");
        let headers = |request: Request| {
            Vec::from_iter(request.headers.iter().map(|(name, value)| format!("{name}: {value}")))
        };
        assert_eq!(headers(api.get("https://api.test/next")), ["accept: a", "Version: 2"]);
        assert_eq!(
            headers(api.post("/", &1).header("ACCEPT", "b").header("accept", "c")),
            ["Version: 2", "content-type: application/json", "ACCEPT: b", "accept: c"]
        );
    }
}
