//! The real host, as a component imports it.

use std::time::Duration;

pub use crate::bindings::geass::driver::host::{
    cache_get, cache_set, default_region, field, lock, now, random, sleep, unlock,
};
use crate::bindings::geass::driver::{host, types as wit};
use crate::message::{Level, Request, Response};
use crate::{Error, ErrorKind, Result};

pub const KINDS: [(ErrorKind, wit::ErrorKind); 9] = [
    (ErrorKind::Credentials, wit::ErrorKind::Credentials),
    (ErrorKind::Permission, wit::ErrorKind::Permission),
    (ErrorKind::Quota, wit::ErrorKind::Quota),
    (ErrorKind::Capacity, wit::ErrorKind::Capacity),
    (ErrorKind::Throttled, wit::ErrorKind::Throttled),
    (ErrorKind::Invalid, wit::ErrorKind::Invalid),
    (ErrorKind::Conflict, wit::ErrorKind::Conflict),
    (ErrorKind::Unavailable, wit::ErrorKind::Unavailable),
    (ErrorKind::OutcomeUnknown, wit::ErrorKind::OutcomeUnknown),
];

fn error_from_host(error: wit::Error) -> Error {
    let kind = KINDS
        .iter()
        .find(|pair| pair.1 == error.kind)
        .map_or(ErrorKind::Unavailable, |pair| pair.0);
    Error {
        retry_after: error.retry_after_ms.map(Duration::from_millis),
        ..Error::new(kind, error.message)
    }
}

pub fn send(request: &Request) -> Result<Response> {
    let reply = host::send(&host::Request {
        method: request.method.clone(),
        url: request.url.clone(),
        headers: request.headers.clone(),
        body: request.body.clone(),
    });
    let host::Response { status, headers, body } =
        reply.map_err(|failure| error_from_host(failure.error))?;
    Ok(Response { status, headers, body })
}

pub fn log(level: Level, message: &str) {
    let level = match level {
        Level::Debug => host::Level::Debug,
        Level::Info => host::Level::Info,
        Level::Warn => host::Level::Warn,
    };
    host::log(level, message);
}
