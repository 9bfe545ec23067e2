//! What all of the cloud's calls share: errors and pages.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub const BASE_URL: &str = "https://api.cloud.example/v1";

#[derive(Deserialize)]
struct Fault {
    code: String,
    message: String,
}

/// Reads `{"error": {"code", "message"}}`. A reply in any other form is not the cloud's own word.
pub fn explain(reply: &Response) -> Option<Error> {
    let Fault { code, message } = reply.member("error").ok()?;
    let error = reply.refusal(&code, &message).with_not_found(code == "not_found");
    // The kind follows from the status, except where the code knows better.
    Some(match code.as_str() {
        "server_limit" => error.with_kind(ErrorKind::Quota),
        "out_of_stock" => error.with_kind(ErrorKind::Capacity),
        _ => error,
    })
}

/// The items under `key` on every page.
pub fn every<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    all_pages(|cursor: Option<String>| {
        let reply = listing.clone().query_if("cursor", cursor).send()?;
        Ok((reply.member(key)?, reply.member("next_cursor")?))
    })
}
