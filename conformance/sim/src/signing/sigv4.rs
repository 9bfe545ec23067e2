//! AWS Signature Version 4, in the `Authorization` header.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use ring::hmac;

use super::{Clock, Wire, sha256};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const PATH_RESERVED: &AsciiSet = &RESERVED.remove(b'/');

pub struct Key<'a> {
    pub id: &'a str,
    pub secret: &'a str,
    /// Temporary keys are only good together with their token.
    pub session_token: Option<&'a str>,
}

/// What the endpoint that received the request expects of its signature.
pub struct Expected<'a> {
    pub keys: &'a [Key<'a>],
    pub region: &'a str,
    pub service: &'a str,
    pub clock: Clock,
    pub tolerance_seconds: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Unsigned,
    Incomplete,
    /// An unknown key id, or a session token that is missing, wrong or not called for.
    UnknownKey,
    WrongScope,
    Mismatch,
    Skewed {
        signed_at: i64,
    },
}

pub fn verify(wire: &Wire, expected: &Expected) -> Result<(), Refusal> {
    let authorization = wire.header("authorization").ok_or(Refusal::Unsigned)?;
    let fields = authorization.strip_prefix(ALGORITHM).ok_or(Refusal::Incomplete)?;
    let field = |name: &str| {
        let mut pairs = fields.split(',').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| value).ok_or(Refusal::Incomplete)
    };
    let (id, scope) = field("Credential")?.split_once('/').ok_or(Refusal::Incomplete)?;
    let signed_headers = field("SignedHeaders")?;
    let is_signed = |name: &str| signed_headers.split(';').any(|signed| signed == name);
    let mut amazons = wire.headers.keys().filter(|name| name.as_str().starts_with("x-amz-"));
    if !is_signed("host") || !amazons.all(|name| is_signed(name.as_str())) {
        return Err(Refusal::Incomplete);
    }
    let stamp = wire.header("x-amz-date").ok_or(Refusal::Incomplete)?;
    let signed_at = parse_stamp(stamp).ok_or(Refusal::Incomplete)?;

    let token = wire.header("x-amz-security-token");
    let key = expected.keys.iter().find(|key| key.id == id && key.session_token == token);
    let key = key.ok_or(Refusal::UnknownKey)?;
    let day = stamp.get(..8).unwrap_or_default();
    if scope != format!("{day}/{}/{}/aws4_request", expected.region, expected.service) {
        return Err(Refusal::WrongScope);
    }
    if field("Signature")? != signature(wire, signed_headers, scope, key.secret) {
        return Err(Refusal::Mismatch);
    }
    if !expected.clock.is_near(signed_at, expected.tolerance_seconds) {
        return Err(Refusal::Skewed { signed_at });
    }
    Ok(())
}

/// The signature that a holder of `secret` would give this request.
pub fn signature(wire: &Wire, signed_headers: &str, scope: &str, secret: &str) -> String {
    let stamp = wire.header("x-amz-date").unwrap_or_default();
    let request = hex::encode(sha256(canonical_request(wire, signed_headers).as_bytes()));
    let text = format!("{ALGORITHM}\n{stamp}\n{scope}\n{request}");
    let mac = |key: Vec<u8>, data: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), data.as_bytes()).as_ref().to_vec()
    };
    let key = scope.split('/').fold(format!("AWS4{secret}").into_bytes(), mac);
    hex::encode(mac(key, &text))
}

fn canonical_request(wire: &Wire, signed_headers: &str) -> String {
    let recode = |text: &str| {
        percent_encode(&percent_decode_str(text).collect::<Vec<u8>>(), RESERVED).to_string()
    };
    let mut query: Vec<(String, String)> = (wire.query.split('&').filter(|pair| !pair.is_empty()))
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(name, value)| (recode(name), recode(value)))
        .collect();
    query.sort();
    let query: Vec<String> = query.iter().map(|(name, value)| format!("{name}={value}")).collect();

    let mut lines = vec![
        wire.method.to_owned(),
        percent_encode(wire.path.as_bytes(), PATH_RESERVED).to_string(),
        query.join("&"),
    ];
    for name in signed_headers.split(';') {
        let repeats = wire.headers.get_all(name).iter().skip(1).filter_map(|it| it.to_str().ok());
        let values: Vec<String> = (wire.header(name).into_iter().chain(repeats))
            .map(|value| value.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        lines.push(format!("{name}:{}", values.join(",")));
    }
    lines.extend([String::new(), signed_headers.to_owned(), hex::encode(sha256(wire.body))]);
    lines.join("\n")
}

fn parse_stamp(stamp: &str) -> Option<i64> {
    let time = jiff::civil::DateTime::strptime("%Y%m%dT%H%M%SZ", stamp).ok()?;
    Some(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_second())
}
