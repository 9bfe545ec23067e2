//! All that can be learnt for free about whether a create would be refused.

use std::collections::BTreeSet;

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::{api, catalogue};

pub const ALLOW_LEGACY_INTERFACES: &str = "set the account's interfaces_for_new_linodes to anything \
    but linode_only (Account, Settings, Network Interface Type)";

#[derive(Deserialize)]
struct Profile {
    username: String,
    restricted: bool,
}

#[derive(Deserialize)]
struct Settings {
    backups_enabled: bool,
    interfaces_for_new_linodes: Option<String>,
}

#[derive(Deserialize)]
struct Token {
    scopes: String,
    expiry: Option<String>,
}

#[derive(PartialEq)]
struct Scopes<'a>(BTreeSet<&'a str>);

impl<'a> Scopes<'a> {
    fn parse(list: &'a str) -> Self {
        Self(list.split([' ', ',']).filter(|scope| !scope.is_empty()).collect())
    }

    fn allow(&self, scope: &str) -> bool {
        self.0.contains("*") || self.0.contains(scope)
    }
}

/// It asks for the profile, because Linode answers a request for regions even to a bad token.
pub fn verify(api: &Api) -> Result<Account> {
    let reply = api.get("/profile").send()?;
    let profile: Profile = reply.json()?;
    let mut account = Account::new(profile.username);
    let scopes = reply.header("x-oauth-scopes").map(Scopes::parse);
    for needed in ["linodes:read_write", "firewall:read_write"] {
        account = match &scopes {
            Some(scopes) if scopes.allow(needed) => account,
            Some(_) => account.warn(format!("The token lacks the scope {needed}.")),
            None => account.warn(format!("Linode did not say whether the token has {needed}.")),
        };
    }
    if profile.restricted {
        account = check_grants(api, account)?;
    }
    if let Some(region) = host::default_region() {
        account = match catalogue::require_usable(api, &region) {
            Err(error) if error.kind == ErrorKind::Invalid => account.warn(error.message),
            outcome => outcome.map(|()| account)?,
        };
    }
    let may_read =
        |scopes: &Scopes| scopes.allow("account:read_only") || scopes.allow("account:read_write");
    let Some(scopes) = scopes.filter(may_read) else {
        return Ok(account.warn(settings_unknown()));
    };
    check_settings(api, account.expires_at(&expiry(api, &scopes)?.unwrap_or_default()))
}

fn check_grants(api: &Api, account: Account) -> Result<Account> {
    let grants: Value = api.get("/profile/grants").member("global")?;
    let missing =
        ["add_linodes", "add_firewalls"].into_iter().filter(|grant| grants[grant] != true);
    let account = account.warn(
        "The user is restricted, and Linode may refuse such a user the tags that mark Geass's \
         machines; use a token of an unrestricted user.",
    );
    Ok(missing
        .map(|grant| format!("The user lacks the grant {grant}."))
        .fold(account, Account::warn))
}

fn settings_unknown() -> &'static str {
    "Without account:read_only, Geass cannot read the token's expiry or the account's settings. A \
     create fails if interfaces_for_new_linodes is linode_only, and every machine is billed for \
     backups if backups_enabled is on."
}

fn check_settings(api: &Api, account: Account) -> Result<Account> {
    let Some(settings) = if_permitted(api.get("/account/settings").json::<Settings>())? else {
        return Ok(account.warn(settings_unknown()));
    };
    Ok(account
        .warn_if(
            settings.interfaces_for_new_linodes.as_deref() == Some("linode_only"),
            format!("Every create will be refused: {ALLOW_LEGACY_INTERFACES}."),
        )
        .warn_if(
            settings.backups_enabled,
            "The account's backups_enabled is on, so every machine is billed for backups.",
        ))
}

/// A driver never sees its token, so it knows it only as the one token with its scopes.
fn expiry(api: &Api, scopes: &Scopes) -> Result<Option<String>> {
    let mut tokens: Vec<Token> =
        if_permitted(api::every(api.get("/profile/tokens")))?.unwrap_or_default();
    tokens.retain(|token| Scopes::parse(&token.scopes) == *scopes);
    Ok(tokens.pop().filter(|_| tokens.is_empty()).and_then(|token| token.expiry))
}
