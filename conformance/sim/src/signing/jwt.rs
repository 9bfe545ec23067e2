//! The assertion with which a Google service account asks for a token.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Clock, key};

pub const AUDIENCE: &str = "https://oauth2.googleapis.com/token";
const TOLERANCE_SECONDS: i64 = 300;
const LONGEST_LIFE_SECONDS: i64 = 3600;

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Malformed,
    UnknownAccount,
    Signature,
    Audience,
    Timeframe,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    aud: String,
    iat: i64,
    exp: i64,
    #[serde(default)]
    scope: String,
}

/// Checks an assertion of the account `email`, and gives the scopes that it asks for.
pub fn verify(assertion: &str, email: &str, clock: Clock) -> Result<String, Refusal> {
    let (signed, signature) = assertion.rsplit_once('.').ok_or(Refusal::Malformed)?;
    let (header, claims) = signed.split_once('.').ok_or(Refusal::Malformed)?;
    let (header, claims): (Header, Claims) = (decode(header)?, decode(claims)?);
    let signature = URL_SAFE_NO_PAD.decode(signature).map_err(|_| Refusal::Malformed)?;
    if claims.iss != email {
        return Err(Refusal::UnknownAccount);
    }
    if header.alg != "RS256" || !key::verifies(key::PUBLIC_DER, signed, &signature) {
        return Err(Refusal::Signature);
    }
    if claims.aud != AUDIENCE {
        return Err(Refusal::Audience);
    }
    let life = claims.exp.saturating_sub(claims.iat);
    if !(1..=LONGEST_LIFE_SECONDS).contains(&life)
        || claims.iat > clock.latest + TOLERANCE_SECONDS
        || claims.exp < clock.earliest - TOLERANCE_SECONDS
    {
        return Err(Refusal::Timeframe);
    }
    Ok(claims.scope)
}

fn decode<T: DeserializeOwned>(part: &str) -> Result<T, Refusal> {
    let bytes = URL_SAFE_NO_PAD.decode(part).map_err(|_| Refusal::Malformed)?;
    serde_json::from_slice(&bytes).map_err(|_| Refusal::Malformed)
}
