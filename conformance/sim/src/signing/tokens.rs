//! Bearer tokens, and the OAuth2 client credentials that are traded for them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::framework::{Labels, Request, SECOND, World};

/// What a token reply states: an hour, less the second that has begun.
pub const EXPIRES_IN: u64 = 3599;

#[derive(Default)]
pub struct Tokens(BTreeMap<String, Grant>);

struct Grant {
    expires_at: u64,
    generation: u64,
    scope: String,
}

pub enum Refusal {
    Missing,
    Invalid,
    Expired,
}

impl Tokens {
    /// Tokens start with `FakeAccessToken`, so that a test can search for leaked ones.
    pub fn issue(&mut self, world: &mut World, scope: &str) -> String {
        let token = format!("FakeAccessToken.{}", world.ids.alphanumeric(40));
        let grant = Grant {
            expires_at: world.now + (EXPIRES_IN + 1) * SECOND,
            generation: world.switches.token_generation,
            scope: scope.to_owned(),
        };
        self.0.insert(token.clone(), grant);
        token
    }

    /// The scope of the request's token, if that is good.
    pub fn check(&self, world: &World, request: &Request) -> Result<&str, Refusal> {
        self.scope_of(world, request.bearer().ok_or(Refusal::Missing)?)
    }

    pub fn scope_of(&self, world: &World, token: &str) -> Result<&str, Refusal> {
        let grant = self.0.get(token).filter(|_| !world.switches.revoked);
        let grant = grant.ok_or(Refusal::Invalid)?;
        if world.now >= grant.expires_at || grant.generation != world.switches.token_generation {
            return Err(Refusal::Expired);
        }
        Ok(&grant.scope)
    }
}

/// The form of a request to a token endpoint.
pub struct TokenForm(Labels);

impl TokenForm {
    /// A client's id and secret may also come as basic authentication. A body that is not a form
    /// has no fields.
    pub fn read(request: &Request) -> TokenForm {
        let mut fields: Labels = request.form().unwrap_or_default().into_iter().collect();
        let basic = request.header("authorization").and_then(|value| value.strip_prefix("Basic "));
        let pair = basic.and_then(|text| String::from_utf8(STANDARD.decode(text).ok()?).ok());
        if let Some((id, secret)) = pair.as_deref().and_then(|pair| pair.split_once(':')) {
            let form = format!("client_id={id}&client_secret={secret}");
            fields.extend(form_urlencoded::parse(form.as_bytes()).into_owned());
        }
        TokenForm(fields)
    }

    /// The field, or the empty string.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}
