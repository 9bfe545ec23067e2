//! Requests to the cloud. The host adds the credentials and retries reads.

mod paging;
mod request;
mod response;

use std::fmt::Display;

pub use paging::all_pages;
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
}

impl Api {
    /// The API under `base`.
    pub fn new(base: impl AsRef<str>, explain: Explain) -> Self {
        Self { base: base.as_ref().trim_end_matches('/').to_owned(), explain }
    }

    /// A request. `path` follows the base, unless it is a whole URL, as a next link is.
    pub fn request(&self, method: &str, path: impl AsRef<str>) -> Request {
        let path = path.as_ref();
        let base = if path.starts_with("https://") || path.starts_with("http://") {
            ""
        } else {
            &self.base
        };
        Request::new(method, format!("{base}{path}"), self.explain)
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
