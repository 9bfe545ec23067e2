//! What all of Vultr's calls share: errors and pages.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PAGE_SIZE: u32 = 500;
/// Its status is not known.
pub const BEING_DESTROYED: &str = "pending destruction";

/// There are no codes, and a limit, a stock-out and bad input are all 400.
const KINDS: &[(&str, ErrorKind)] = &[
    ("reached the maximum", ErrorKind::Quota),
    ("not available in the selected", ErrorKind::Capacity),
];

#[derive(Deserialize)]
struct Meta {
    links: Links,
}

#[derive(Deserialize)]
struct Links {
    #[serde(default, deserialize_with = "de::text")]
    next: String,
}

pub fn explain(reply: &Response) -> Option<Error> {
    let words: String = reply.member("error").ok()?;
    let error = reply.refusal("", words.trim()).with_kind_by_words(KINDS);
    // A 404 that names no instance or firewall is about the path: "Invalid API location".
    if reply.status == 404 && !error.mentions("instance") && !error.mentions("firewall") {
        return None;
    }
    Some(if error.mentions("unauthorized ip address") {
        error.with_advice("add that address to the key's access control list")
    } else if error.mentions("invalid instance id") {
        // A deleted instance has been seen to answer so, with 400.
        error.with_not_found(true)
    } else {
        error
    })
}

/// The items under `key` on every page.
pub fn every<T: DeserializeOwned>(listing: Request, key: &str) -> Result<Vec<T>> {
    all_pages(|cursor: Option<String>| {
        let reply =
            listing.clone().query("per_page", PAGE_SIZE).query_if("cursor", cursor).send()?;
        let next = reply.member::<Meta>("meta")?.links.next;
        Ok((reply.member(key)?, Some(next).filter(|next| !next.is_empty())))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, words: &str) -> Error {
        explain(&Response::new(status, json!({ "error": words, "status": status }))).unwrap()
    }

    #[test]
    fn the_words_tell_one_400_from_another() {
        let limit = "Server add failed: You have reached the maximum monthly fee limit";
        assert_eq!(error(400, limit).kind, ErrorKind::Quota);
        let stock = "Plan is not available in the selected datacenter";
        assert_eq!(error(400, stock).kind, ErrorKind::Capacity);
        assert!(error(400, "invalid instance ID").not_found);
        let plan = error(400, "Invalid plan chosen.");
        assert_eq!((plan.kind, plan.not_found), (ErrorKind::Invalid, false));
    }
}
