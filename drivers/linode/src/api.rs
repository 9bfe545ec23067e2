//! What all of Linode's calls share: errors, filters and pages.

use geass_sdk::http::{Request, numbered_pages};
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PAGE_SIZE: u32 = 500;
pub const TAKEN: &str = "must be unique";

/// There are no codes, and the status misleads: a missing scope is 401, a stock-out 403, a limit 400.
const KINDS: &[(&str, ErrorKind)] = &[
    ("not authorized to use this endpoint", ErrorKind::Permission),
    ("restricted user", ErrorKind::Permission),
    ("reached a limit", ErrorKind::Quota),
    ("limit reached", ErrorKind::Quota),
    ("not currently available in the selected region", ErrorKind::Capacity),
    ("does not have any availability", ErrorKind::Capacity),
    (TAKEN, ErrorKind::Conflict),
    ("busy", ErrorKind::Unavailable),
    ("please wait", ErrorKind::Unavailable),
];

#[derive(Deserialize)]
struct Fault {
    reason: String,
    field: Option<String>,
}

#[derive(Deserialize)]
struct Page<T> {
    data: Vec<T>,
    page: u32,
    pages: u32,
}

pub fn explain(reply: &Response) -> Option<Error> {
    let faults = reply.member::<Vec<Fault>>("errors").ok().filter(|all| !all.is_empty())?;
    let reasons: Vec<String> = faults
        .into_iter()
        .map(|fault| match fault.field {
            Some(field) => format!("{field}: {}", fault.reason),
            None => fault.reason,
        })
        .collect();
    let mut error = reply.refusal("", &reasons.join("; "));
    // Other replies carry `Retry-After` too, where it is only the end of the limit's window.
    if error.kind != ErrorKind::Throttled {
        error.retry_after = None;
    }
    let by_words = matches!(reply.status, 400..=403);
    Some(if by_words { error.with_kind_by_words(KINDS) } else { error })
}

/// The items on every page.
pub fn every<T: DeserializeOwned>(listing: Request) -> Result<Vec<T>> {
    numbered_pages(1, |wanted| {
        let request = listing.clone().query("page_size", PAGE_SIZE);
        let Page::<T> { data, page, pages } =
            request.query_if("page", (wanted > 1).then_some(wanted)).json()?;
        if page < pages && page != wanted {
            return Err(Error::unavailable(format!(
                "the cloud gave page {page} for page {wanted}"
            )));
        }
        Ok((data, (page < pages).into()))
    })
}

/// The items whose `field` is, or holds, `value`. The caller checks again: case rules are unknown.
pub fn filtered<T: DeserializeOwned>(listing: Request, field: &str, value: &str) -> Result<Vec<T>> {
    every(listing.header("x-filter", json!({ field: value }).to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_decide_the_kind_and_not_the_status() {
        for (status, reason, kind) in [
            (401, "Invalid Token", ErrorKind::Credentials),
            (
                401,
                "Your OAuth token is not authorized to use this endpoint.",
                ErrorKind::Permission,
            ),
            (403, "The selected region does not have any availability", ErrorKind::Capacity),
            (400, "Account Limit reached. Please open a support ticket.", ErrorKind::Quota),
            (400, "Label must be unique among your linodes", ErrorKind::Conflict),
            (400, "Linode busy.", ErrorKind::Unavailable),
            (429, "Rate limit reached", ErrorKind::Throttled),
        ] {
            let reply = Response::new(status, json!({ "errors": [{ "reason": reason }] }));
            assert_eq!(explain(&reply).map(|error| error.kind), Some(kind), "{reason}");
        }
    }
}
