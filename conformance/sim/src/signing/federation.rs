//! The tokens of an outside identity provider that every simulated cloud trusts. They are written
//! `FakeIdentityToken.EXPIRY.AUDIENCE`, with the expiry in seconds since 1970, so a test can make one.

use crate::framework::{SECOND, World};

pub enum Refusal {
    Malformed,
    Audience,
    Expired,
}

pub fn verify(world: &World, token: &str, audience: &str) -> Result<(), Refusal> {
    let claims = token.strip_prefix("FakeIdentityToken.").and_then(|rest| rest.split_once('.'));
    let (expiry, meant_for) = claims.ok_or(Refusal::Malformed)?;
    let expiry: u64 = expiry.parse().map_err(|_| Refusal::Malformed)?;
    if meant_for != audience {
        return Err(Refusal::Audience);
    }
    if world.now / SECOND >= expiry { Err(Refusal::Expired) } else { Ok(()) }
}
