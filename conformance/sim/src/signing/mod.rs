//! The clouds' side of signed requests and tokens, written apart from the host's signers.

pub mod exoscale;
pub(crate) mod federation;
pub mod jwt;
pub mod key;
pub mod oci;
pub mod sigv4;
pub(crate) mod tokens;

use crate::framework::{Request, Response, WithHeader, World, format_time};

/// The times, in seconds since 1970, that a signer may take for the present. They differ after an
/// `advance`, which a caller's own clock may or may not follow.
#[derive(Clone, Copy)]
pub struct Clock {
    pub earliest: i64,
    pub latest: i64,
}

impl Clock {
    pub(crate) fn of(world: &World) -> Clock {
        let seconds = |ms: u64| i64::try_from(ms / 1000).unwrap_or_default();
        Clock { earliest: seconds(world.caller_now), latest: seconds(world.now) }
    }

    fn is_near(self, time: i64, tolerance: i64) -> bool {
        (self.earliest - tolerance..=self.latest + tolerance).contains(&time)
    }
}

/// Adds the `Date` header, from which a caller can tell that its clock is wrong.
pub(crate) fn dated(world: &World, response: Response) -> Response {
    response.with_header("date", format_time(world.now, "%a, %d %b %Y %H:%M:%S GMT"))
}

/// Formats the time of a signature for an error message.
pub(crate) fn format_seconds(seconds: i64, format: &str) -> String {
    format_time(u64::try_from(seconds).unwrap_or_default().saturating_mul(1000), format)
}

/// A request as it came off the wire, which is what a signature covers.
pub struct Wire<'a> {
    pub method: &'a str,
    pub path: &'a str,
    /// Still percent-encoded, without the `?`.
    pub query: &'a str,
    /// Stands in for the `Host` header, which an HTTP client adds only as it sends.
    pub host: &'a str,
    pub headers: &'a http::HeaderMap,
    pub body: &'a [u8],
}

impl<'a> Wire<'a> {
    pub(crate) fn of(request: &'a Request) -> Self {
        Wire {
            method: &request.method,
            path: &request.path,
            query: &request.raw_query,
            host: &request.host,
            headers: &request.headers,
            body: &request.body,
        }
    }

    fn header(&self, name: &str) -> Option<&str> {
        match self.headers.get(name) {
            Some(value) => value.to_str().ok(),
            None => (name == "host").then_some(self.host),
        }
    }
}

fn sha256(bytes: &[u8]) -> ring::digest::Digest {
    ring::digest::digest(&ring::digest::SHA256, bytes)
}
