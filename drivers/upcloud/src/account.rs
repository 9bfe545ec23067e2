//! The account's credit and limits, and the token's expiry.

use geass_sdk::prelude::*;
use serde::Deserialize;

/// Below these, a pool soon stops growing.
const LOW_LIMITS: [(&str, u64, &str); 2] =
    [("cores", 8, "CPU cores"), ("public_ipv4", 5, "public IPv4 addresses")];

#[derive(Deserialize)]
struct Details {
    username: String,
    credits: Option<f64>,
    /// A limit that is null is no limit.
    #[serde(default)]
    resource_limits: Value,
}

#[derive(Deserialize)]
struct Token {
    expires_at: String,
}

pub fn verify(api: &Api) -> Result<Account> {
    let details: Details = api.get("/account").member("account")?;
    let mut account = Account::new(details.username).warn_if(
        details.credits.is_some_and(|credits| credits <= 0.0),
        "The account has no credits left, so a create may be refused.",
    );
    for (name, enough, what) in LOW_LIMITS {
        if let Some(limit) = details.resource_limits[name].as_u64().filter(|it| *it < enough) {
            account = account
                .warn(format!("The account may have only {limit} {what}, which caps a pool."));
        }
    }
    account = match expiry(api)? {
        Some(time) => account.expires_at(&time),
        None => account.warn(
            "A token expires within a year. If this connection uses one, note its date: Geass \
             cannot tell which of the account's tokens it is.",
        ),
    };
    Ok(account.warn(
        "A sub-account that may not create servers passes this check and fails at the first machine.",
    ))
}

/// Nothing marks the calling token, so its date is known only when the account has no other.
fn expiry(api: &Api) -> Result<Option<String>> {
    if host::field("username").is_some() {
        return Ok(None);
    }
    match api.get("/account/tokens").json::<Vec<Token>>() {
        Ok(mut tokens) => Ok(tokens.pop().filter(|_| tokens.is_empty()).map(|it| it.expires_at)),
        Err(error) if error.is_temporary() => Err(error),
        Err(_) => Ok(None),
    }
}
