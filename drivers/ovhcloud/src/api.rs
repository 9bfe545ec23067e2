//! OVHcloud's hosts and errors. Its lists come whole, without pages.

use geass_sdk::prelude::*;
use serde::Deserialize;

/// The API under `path`, on the host of the connection's endpoint.
pub fn at(path: &str) -> Result<Api> {
    Ok(Api::new(format!("https://{}{path}", host::required_field("apiHost")?), explain))
}

#[derive(Deserialize)]
struct Fault {
    class: Option<String>,
    message: String,
    #[serde(default)]
    details: Value,
}

/// There are no codes for quota and stock, so the words decide.
fn explain(reply: &Response) -> Option<Error> {
    let fault: Fault = reply.json().ok()?;
    let error = reply.refusal(&fault.class.unwrap_or_default(), &fault.message);
    let says = |phrases: &[&str]| phrases.iter().any(|words| error.mentions(words));
    Some(match fault.details["unauthorizedActionsByIAM"].as_str() {
        Some(rights) if !rights.is_empty() => {
            error.with_advice(format!("grant the service account {rights}"))
        }
        _ if matches!(reply.status, 401 | 404 | 429) => error,
        _ if says(&["quota", "payment method"]) => error.with_kind(ErrorKind::Quota),
        _ if says(&["no valid host", "out of stock"]) => error.with_kind(ErrorKind::Capacity),
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_403_is_a_quota_only_if_it_says_so() {
        let explained = |body| explain(&Response::new(403, body)).unwrap();
        assert_eq!(explained(json!({ "message": "Quota exceeded" })).kind, ErrorKind::Quota);
        let details = json!({ "unauthorizedActionsByIAM": "publicCloudProject:apiovh:quota/get" });
        let error = explained(json!({ "message": "User not granted", "details": details }));
        assert!(error.kind == ErrorKind::Permission && error.mentions("apiovh:quota/get"));
    }
}
