//! What all of DigitalOcean's calls share: errors and pages.

use geass_sdk::http::{Request, numbered_pages};
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PAGE_SIZE: u32 = 200;
pub const BUSY: &str = "pending event";

/// The limit, a stock-out and bad input are all 422, so only the words tell them apart.
const KINDS: &[(&str, ErrorKind)] = &[
    ("droplet limit", ErrorKind::Quota),
    ("size is not available", ErrorKind::Capacity),
    ("region is not available", ErrorKind::Capacity),
    (BUSY, ErrorKind::Unavailable),
];

#[derive(Deserialize)]
struct Fault {
    id: String,
    message: String,
}

pub fn explain(reply: &Response) -> Option<Error> {
    let fault: Fault = reply.json().ok()?;
    let mut error =
        reply.refusal(&fault.id.to_ascii_lowercase(), &fault.message).with_kind_by_words(KINDS);
    if error.kind == ErrorKind::Throttled && error.retry_after.is_none() {
        error.retry_after = wait_for_hourly_limit(reply);
    }
    Some(error)
}

/// Only the limit for a minute sends `Retry-After`. The reset time has been seen in the past.
fn wait_for_hourly_limit(reply: &Response) -> Option<Duration> {
    let reset: u64 = reply.header("ratelimit-reset")?.parse().ok()?;
    Some(Duration::from_secs(reset.saturating_sub(host::now() / 1000).clamp(5, 300)))
}

/// The items under `key` on every page.
pub fn every<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    numbered_pages(1, |page| {
        let reply = listing.clone().query("per_page", PAGE_SIZE).query("page", page).send()?;
        let links: Value = reply.member("links").unwrap_or_default();
        Ok((reply.member(key)?, links["pages"]["next"].is_string().into()))
    })
}

#[cfg(test)]
mod tests {
    use geass_sdk::testing::FakeHost;

    use super::*;

    #[test]
    fn the_words_decide_the_kind_under_any_status() {
        for (status, message, kind) in [
            (422, "creating this droplet will exceed your droplet limit", ErrorKind::Quota),
            (403, "creating this droplet will exceed your droplet limit", ErrorKind::Quota),
            (403, "You are missing the required permission tag:create.", ErrorKind::Permission),
            (422, "Size is not available in this region.", ErrorKind::Capacity),
            (422, "You specified an invalid size", ErrorKind::Invalid),
        ] {
            let reply = Response::new(status, json!({ "id": "x", "message": message }));
            assert_eq!(explain(&reply).map(|error| error.kind), Some(kind), "{message}");
        }
    }

    #[test]
    fn a_reset_time_in_the_past_still_gives_a_wait() {
        let mut reply = Response::new(429, json!({ "id": "x", "message": "Too many requests" }));
        reply.headers.push(("ratelimit-reset".into(), "1".into()));
        let error = FakeHost::new(|_| Response::new(500, "")).run(|| explain(&reply)).unwrap();
        assert_eq!(error.retry_after, Some(Duration::from_secs(5)));
    }
}
