//! What all of Exoscale's calls share: the zone's host, and errors.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub const OVER_QUOTA: (&str, ErrorKind) = ("has been exceeded", ErrorKind::Quota);

pub struct Zone {
    pub name: String,
    pub api: Api,
}

/// How one thing names another.
#[derive(Deserialize)]
pub struct Reference {
    pub id: String,
}

impl Zone {
    pub fn new(name: &str) -> Self {
        let api = Api::new(path!("https://api-{}.exoscale.com/v2", name), explain);
        Self { name: name.to_owned(), api }
    }
}

/// There are no codes, and a bad key and a missing permission are both 403.
pub fn explain(reply: &Response) -> Option<Error> {
    let words = ["message", "error", "detail", "title"].into_iter();
    let words: String = words.filter_map(|key| reply.member(key).ok()).next()?;
    let error = reply.refusal("", &words).with_kind_by_words(&[OVER_QUOTA]);
    Some(match reply.status {
        403 if error.mentions("request signature") => error
            .with_kind(ErrorKind::Credentials)
            .with_advice("check the key, its secret and this computer's clock"),
        429 => error.with_kind(ErrorKind::Throttled),
        _ => error,
    })
}

/// A whole list. Nothing is paged, and a list is never missing, whatever a 404 says.
pub fn list<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    if_exists(listing.member(key), |_| false).map(Option::unwrap_or_default)
}

/// A conflict over something of Geass's own comes from another write to it, so a repeat succeeds.
pub fn raced(error: Error) -> Error {
    match error.kind {
        ErrorKind::Conflict => error.with_kind(ErrorKind::Unavailable),
        _ => error,
    }
}
