//! Oracle Cloud's request signature.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Clock, Wire, key, sha256};

pub const TOLERANCE_SECONDS: i64 = 300;

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Invalid,
    Skewed { signed_at: i64 },
}

/// Checks a request against the key `tenancy/user/fingerprint`.
pub fn verify(wire: &Wire, key_id: &str, public_der: &[u8], clock: Clock) -> Result<(), Refusal> {
    let signed_at = signing_time(wire, key_id, public_der).ok_or(Refusal::Invalid)?;
    if !clock.is_near(signed_at, TOLERANCE_SECONDS) {
        return Err(Refusal::Skewed { signed_at });
    }
    Ok(())
}

/// When the request was signed, if its signature is sound and covers all that it must.
fn signing_time(wire: &Wire, key_id: &str, public_der: &[u8]) -> Option<i64> {
    let fields = wire.header("authorization")?.strip_prefix("Signature ")?;
    let field = |name: &str| {
        let mut pairs = fields.split(',').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(key, _)| *key == name)?.1.strip_prefix('"')?.strip_suffix('"')
    };
    let names: Vec<&str> = field("headers")?.split(' ').collect();
    let covers = |wanted: &[&str]| wanted.iter().all(|name| names.contains(name));
    let date_header = if covers(&["x-date"]) { "x-date" } else { "date" };
    let body_is_covered = !matches!(wire.method, "POST" | "PUT" | "PATCH")
        || covers(&["content-length", "content-type", "x-content-sha256"])
            && wire.header("x-content-sha256")? == STANDARD.encode(sha256(wire.body));
    let sound = field("algorithm")? == "rsa-sha256"
        && field("version").is_none_or(|version| version == "1")
        && field("keyId")? == key_id
        && covers(&[date_header, "(request-target)", "host"])
        && body_is_covered
        && key::verifies(
            public_der,
            &signing_string(wire, &names)?,
            &STANDARD.decode(field("signature")?).ok()?,
        );
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(wire.header(date_header)?);
    sound.then_some(date.ok()?.as_second())
}

/// The text that is signed, or nothing if one of the named headers is missing.
pub fn signing_string(wire: &Wire, names: &[&str]) -> Option<String> {
    let line = |name: &&str| {
        let value = match *name {
            "(request-target)" => {
                let mark = if wire.query.is_empty() { "" } else { "?" };
                format!("{} {}{mark}{}", wire.method.to_lowercase(), wire.path, wire.query)
            }
            // An HTTP client adds this header from the body, so in process it may be absent.
            "content-length" => wire.body.len().to_string(),
            name => wire.header(name)?.to_owned(),
        };
        Some(format!("{name}: {value}"))
    };
    Some(names.iter().map(line).collect::<Option<Vec<_>>>()?.join("\n"))
}
