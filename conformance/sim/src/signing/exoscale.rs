//! Exoscale's `EXO2-HMAC-SHA256`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;

use super::{Clock, Wire};

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The header is missing or malformed, or names another key.
    UnknownKey,
    Mismatch,
    Expired,
}

pub fn verify(wire: &Wire, key: &str, secret: &str, clock: Clock) -> Result<(), Refusal> {
    let header = wire.header("authorization").and_then(|it| it.strip_prefix("EXO2-HMAC-SHA256 "));
    let parts = header.unwrap_or_default().split(',').filter_map(|part| part.split_once('='));
    let parts: BTreeMap<&str, &str> = parts.collect();
    let part = |name| parts.get(name).copied().unwrap_or_default();
    if part("credential") != key {
        return Err(Refusal::UnknownKey);
    }

    let mut query = Vec::from_iter(form_urlencoded::parse(wire.query.as_bytes()));
    query.sort();
    let names = Vec::from_iter(query.iter().map(|(name, _)| name.as_ref()));
    let values: String = query.iter().map(|(_, value)| value.as_ref()).collect();
    let target = format!("{} {}", wire.method, wire.path);
    let lines = [target.as_bytes(), wire.body, values.as_bytes(), b"", part("expires").as_bytes()];
    let signature = BASE64_STANDARD.decode(part("signature")).unwrap_or_default();
    let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    if part("signed-query-args") != names.join(";")
        || hmac::verify(&secret, &lines.join(&b'\n'), &signature).is_err()
    {
        return Err(Refusal::Mismatch);
    }
    match part("expires").parse::<i64>() {
        Ok(deadline) if deadline > clock.earliest => Ok(()),
        _ => Err(Refusal::Expired),
    }
}
