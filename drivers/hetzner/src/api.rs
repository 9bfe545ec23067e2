//! What all of Hetzner's calls share: errors, locks and pages.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PAGE_SIZE: u32 = 50;
const LOCK_PATIENCE: Duration = Duration::from_secs(20);
/// The allowance refills at one a second. `RateLimit-Reset` is when it is full, up to an hour off.
const THROTTLE_WAIT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Fault {
    pub code: String,
    pub message: String,
}

/// The status misleads: a read-only token is a 401, and a quota a 403.
pub fn kind_of(code: &str) -> Option<ErrorKind> {
    Some(match code {
        "token_readonly" | "forbidden" | "protected" => ErrorKind::Permission,
        "resource_limit_exceeded" => ErrorKind::Quota,
        "resource_unavailable" | "placement_error" | "no_space_left_in_location" => {
            ErrorKind::Capacity
        }
        "conflict" | "locked" | "maintenance" => ErrorKind::Unavailable,
        _ => return None,
    })
}

pub fn explain(reply: &Response) -> Option<Error> {
    let fault: Fault = reply.member("error").ok()?;
    let mut error =
        reply.refusal(&fault.code, &fault.message).with_not_found(fault.code == "not_found");
    error.kind = kind_of(&fault.code).unwrap_or(error.kind);
    if error.kind == ErrorKind::Throttled {
        error.retry_after.get_or_insert(THROTTLE_WAIT);
    }
    Some(error)
}

pub fn is_locked(error: &Error) -> bool {
    matches!(error.code.as_str(), "locked" | "conflict")
}

/// A resource is locked for some seconds after each change.
pub fn when_unlocked<T>(write: impl FnMut() -> Result<T>) -> Result<T> {
    host::retry_while(LOCK_PATIENCE, is_locked, write)
}

/// The items under `key` on every page.
pub fn every<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    #[derive(Deserialize)]
    struct Meta {
        pagination: Pagination,
    }
    #[derive(Deserialize)]
    struct Pagination {
        next_page: Option<u64>,
    }

    all_pages(|page| {
        let reply = listing.clone().query("per_page", PAGE_SIZE).query_if("page", page).send()?;
        let (items, meta): (_, Meta) = reply.members(key, "meta")?;
        Ok((items, meta.pagination.next_page))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_decides_the_kind_and_not_the_status() {
        for (status, code, kind) in [
            (401, "unauthorized", ErrorKind::Credentials),
            (401, "token_readonly", ErrorKind::Permission),
            (403, "resource_limit_exceeded", ErrorKind::Quota),
            (403, "maintenance", ErrorKind::Unavailable),
            (412, "resource_unavailable", ErrorKind::Capacity),
            (422, "placement_error", ErrorKind::Capacity),
            (422, "invalid_input", ErrorKind::Invalid),
        ] {
            let reply =
                Response::new(status, json!({ "error": { "code": code, "message": "words" } }));
            assert_eq!(explain(&reply).map(|error| error.kind), Some(kind), "{code}");
        }
    }
}
