//! What all of Scaleway's calls share: zones, errors and its two ways of paging.

use geass_sdk::http::{More, Request, numbered_pages};
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const HOST: &str = "https://api.scaleway.com";
const PAGE_SIZE: u32 = 100;

/// The Project in one zone. No call sees more than one zone.
pub struct Zone {
    pub name: String,
    pub project: String,
    pub instance: Api,
    pub block: Api,
    pub global: Api,
}

impl Zone {
    pub fn new(name: &str) -> Result<Self> {
        let api = |path: String| Api::new(format!("{HOST}{path}"), explain);
        Ok(Self {
            name: name.to_owned(),
            project: host::required_field("projectId")?,
            instance: api(path!("/instance/v1/zones/{}", name)),
            block: api(path!("/block/v1/zones/{}", name)),
            global: api(String::new()),
        })
    }

    /// The Project's things of one kind in the Instance API that have all these labels.
    pub fn labelled<T: DeserializeOwned>(&self, kind: &str, labels: &Labels) -> Result<Vec<T>> {
        let listing = self.instance.get(format!("/{kind}")).query("project", &self.project);
        every::<Vec<T>>(listing.query("tags", labels.to_tags('=').join(",")), kind)
    }
}

#[derive(Deserialize)]
struct Fault {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    message: String,
    #[serde(flatten)]
    more: Value,
}

/// The type decides, since 403 is both a missing permission and a quota.
fn explain(reply: &Response) -> Option<Error> {
    let Fault { kind, mut message, more } = reply.json().ok()?;
    // The message is general, and the cause is beside it.
    for key in ["help_message", "reason", "resource", "details", "fields"] {
        match &more[key] {
            Value::Null => {}
            Value::String(cause) => message += &format!(": {cause}"),
            cause => message += &format!(": {cause}"),
        }
    }
    let error = reply
        .refusal(&kind, &message)
        .with_not_found(matches!(kind.as_str(), "not_found" | "unknown_resource"));
    Some(match kind.as_str() {
        "quotas_exceeded" => error.with_kind(ErrorKind::Quota),
        "out_of_stock" => error.with_kind(ErrorKind::Capacity),
        "locked" => error.with_kind(ErrorKind::Permission),
        "transient_state" | "precondition_failed" => error.with_kind(ErrorKind::Unavailable),
        _ => error.with_kind_by_words(&[
            ("quota exceeded", ErrorKind::Quota),
            ("server should be", ErrorKind::Unavailable),
        ]),
    })
}

/// Whether the cloud refused only because the thing is not yet in the right state.
pub fn is_busy(error: &Error) -> bool {
    error.kind == ErrorKind::Unavailable && error.status < 500 && !error.code.is_empty()
}

/// Every item of a listing of the Instance API, whose pages are lists or maps.
pub fn every<Page>(listing: Request, key: &str) -> Result<Vec<Page::Item>>
where
    Page: DeserializeOwned + IntoIterator,
{
    let total = |reply: &Response| reply.header("x-total-count")?.parse().ok();
    read_pages::<Page>(listing.query("per_page", PAGE_SIZE), key, total)
}

/// Every item of a listing of the Block or the Marketplace API.
pub fn every_counted<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    let total = |reply: &Response| reply.member("total_count").ok();
    read_pages::<Vec<T>>(listing.query("page_size", PAGE_SIZE), key, total)
}

/// Where no total comes, only an empty page ends the listing.
fn read_pages<Page: DeserializeOwned + IntoIterator>(
    listing: Request,
    key: &str,
    total: fn(&Response) -> Option<usize>,
) -> Result<Vec<Page::Item>> {
    numbered_pages(1, |page| {
        let reply = listing.clone().query("page", page).send()?;
        let items = reply.member::<Page>(key)?.into_iter().collect();
        Ok((items, total(&reply).map_or(More::Unknown, More::Total)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_decides_the_kind_and_not_the_status() {
        for (status, kind, message, expected) in [
            (403, "permissions_denied", "", ErrorKind::Permission),
            (403, "quotas_exceeded", "", ErrorKind::Quota),
            (403, "invalid_request_error", "Quota exceeded for this resource.", ErrorKind::Quota),
            (412, "out_of_stock", "", ErrorKind::Capacity),
            (400, "precondition_failed", "", ErrorKind::Unavailable),
            (404, "not_found", "", ErrorKind::Invalid),
        ] {
            let reply = Response::new(status, json!({ "type": kind, "message": message }));
            assert_eq!(explain(&reply).map(|error| error.kind), Some(expected), "{kind}");
        }
    }

    #[test]
    fn the_cause_in_the_details_reaches_the_message() {
        let body =
            json!({ "type": "invalid_arguments", "details": [{ "help_message": "too big" }] });
        assert!(explain(&Response::new(400, body)).unwrap().mentions("too big"));
    }
}
