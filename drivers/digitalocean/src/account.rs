//! What the token may do.

use geass_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
struct Details {
    email: String,
    email_verified: Option<bool>,
    droplet_limit: u64,
    status: String,
    status_message: Option<String>,
    team: Option<Team>,
}

#[derive(Deserialize)]
struct Team {
    name: String,
}

#[derive(Deserialize)]
struct Meta {
    total: u64,
}

pub fn verify(api: &Api) -> Result<Account> {
    let details = if_permitted(api.get("/account").member::<Details>("account"))?;
    let droplets = api.get("/droplets").query("per_page", 1).member::<Meta>("meta")?.total;
    let firewalls = if_permitted(api.get("/firewalls").query("per_page", 1).send())?;
    let account = match details {
        Some(details) => describe(details, droplets),
        None => Account::new("the token's team").warn(
            "The token lacks the scope account:read, so the Droplet limit and the account's status \
             are unknown.",
        ),
    };
    Ok(account
        .warn_if(firewalls.is_none(), "The token lacks the scope firewall:read: a create will fail.")
        .warn(
            "DigitalOcean does not show a token's scopes: one without droplet:create, tag:create or \
             firewall:create passes this check and fails at the first machine.",
        ))
}

fn describe(details: Details, droplets: u64) -> Account {
    let Details { status, droplet_limit: limit, .. } = details;
    let why = details.status_message.unwrap_or_default();
    Account::new(details.team.map_or(details.email, |team| team.name))
        .warn_if(status != "active", format!("The account's status is {status}. {why}").trim_end())
        .warn_if(
            details.email_verified == Some(false),
            "The account's email address is not verified, so a create may be refused.",
        )
        .warn_if(
            droplets >= limit,
            format!(
                "The account has {droplets} Droplets and its limit is {limit}; ask DigitalOcean \
                 to raise it."
            ),
        )
}
