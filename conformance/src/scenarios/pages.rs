//! Tells a listing's later pages from other requests.

use std::collections::BTreeSet;

use geass_host::transport::Request;
use serde_json::{Map, Value};

/// A parameter whose name holds one of these says which page is wanted.
const PAGING_WORDS: [&str; 11] = [
    "page", "offset", "marker", "cursor", "token", "next", "after", "start", "skip", "continu",
    "limit",
];

type Parameters = BTreeSet<(String, String)>;

/// The URL without its query, and the parameters of the query and of a JSON or form body.
fn split(request: &Request) -> (&str, Parameters) {
    let (path, query) = request.url.split_once('?').unwrap_or((&request.url, ""));
    let mut parameters: Parameters =
        form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    match serde_json::from_slice::<Map<String, Value>>(&request.body) {
        Ok(members) => {
            parameters.extend(members.into_iter().map(|(key, it)| (key, it.to_string())))
        }
        Err(_) => parameters.extend(form_urlencoded::parse(&request.body).into_owned()),
    }
    (path, parameters)
}

/// How many requests differ from an earlier one only in the page that they ask for.
pub(super) fn count_later_pages(requests: &[&Request]) -> usize {
    let (mut listings, mut pages) = (BTreeSet::new(), BTreeSet::new());
    for request in requests {
        let (path, parameters) = split(request);
        let (paging, others): (Parameters, Parameters) =
            parameters.into_iter().partition(|(key, _)| {
                PAGING_WORDS.iter().any(|word| key.to_ascii_lowercase().contains(word))
            });
        let listing = (&request.method, path, others);
        pages.insert((listing.clone(), paging));
        listings.insert(listing);
    }
    pages.len() - listings.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_for_another_page_of_the_same_listing_counts() {
        for (lines, expected) in [
            (["/vms?page=1", "/vms?page=2", "/vms?page=3"], 2),
            (["/vms?tag=a", "/vms?tag=a&marker=7", "/disks?marker=7"], 1),
            (["/ Action=List", "/ Action=List&NextToken=a", "/ Action=Other&NextToken=b"], 1),
            (["/find {}", r#"/find {"Offset":2}"#, r#"/find {"id":2}"#], 1),
            (["/vms", "/vms/1", "/vms/2"], 0),
            (["/ips", "/ips?vm=1&page=1", "/ips?vm=2&page=1"], 0),
            (["/plans?page=1", "/plans?page=1", "/plans?page=1"], 0),
        ] {
            let requests = lines.map(|line| {
                let (url, body) = line.split_once(' ').unwrap_or((line, ""));
                let mut request = Request::new("POST", url);
                request.body = body.into();
                request
            });
            assert_eq!(count_later_pages(&requests.each_ref()), expected, "{lines:?}");
        }
    }
}
