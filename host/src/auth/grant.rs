//! What is posted for a token, and where the reply has it.

use std::collections::BTreeMap;
use std::time::Duration;

use geass_model::manifest::Template;
use geass_model::{Result, Timestamp};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::header::Headers;
use super::scheme::Values;
use crate::redact::Secrets;
use crate::transport::Response;

pub(super) const FORM: &str = "application/x-www-form-urlencoded";
/// Short, since a token that runs out early costs a refused request.
pub(super) const DEFAULT_LIFETIME: Duration = Duration::from_secs(600);

/// What is traded for a token.
pub(super) trait Grant: Send + Sync {
    /// Whatever secret it makes goes into `secrets`.
    fn body(&self, now: Timestamp, secrets: &Secrets) -> Result<String>;

    fn content_type(&self) -> &'static str {
        FORM
    }

    /// Whether the cloud refuses it when this computer's clock is wrong.
    fn depends_on_clock(&self) -> bool {
        false
    }
}

/// The same body every time.
pub(super) struct FixedGrant {
    pub content_type: &'static str,
    pub body: SecretString,
}

impl Grant for FixedGrant {
    fn body(&self, _: Timestamp, _: &Secrets) -> Result<String> {
        Ok(self.body.expose_secret().to_owned())
    }

    fn content_type(&self) -> &'static str {
        self.content_type
    }
}

/// How to read a token and send it on.
#[derive(Default)]
pub(super) struct TokenFormat {
    pub token_header: Option<String>,
    pub token_pointer: Option<String>,
    pub expiry_pointer: Option<String>,
    pub lifetime: Option<Duration>,
    pub headers: BTreeMap<String, Template>,
    pub values: Values,
}

pub(super) fn form<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// As it is written between a JSON string's quotes.
pub(super) fn json_escaped(value: &str) -> String {
    let quoted = Value::from(value).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
}

pub(super) fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| Some(value.as_u64()?.to_string()))
}

/// `expiry` is a number of seconds, or a time.
pub(super) fn lifetime_until(expiry: &str, now: Timestamp) -> Option<Duration> {
    let lifetime = expiry.parse().map(Duration::from_secs);
    let lifetime = lifetime.or_else(|_| expiry.parse().map(|end: Timestamp| end.since(now)));
    lifetime.ok().filter(|lifetime| !lifetime.is_zero())
}

impl TokenFormat {
    pub(super) fn oauth2() -> Self {
        Self {
            token_pointer: Some("/access_token".into()),
            expiry_pointer: Some("/expires_in".into()),
            headers: [("authorization".into(), "Bearer {login.token}".into())].into(),
            ..Self::default()
        }
    }

    /// The token and its lifetime.
    pub(super) fn read(&self, reply: &Response, now: Timestamp) -> Option<(String, Duration)> {
        let json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let at = |pointer: &Option<String>| json.pointer(pointer.as_ref()?);
        let token = match &self.token_header {
            Some(name) => reply.header(name)?,
            None => at(&self.token_pointer)?.as_str()?,
        };
        let lifetime = at(&self.expiry_pointer).and_then(text_of);
        let lifetime = lifetime.and_then(|expiry| lifetime_until(&expiry, now)).or(self.lifetime);
        (!token.is_empty()).then(|| (token.to_owned(), lifetime.unwrap_or(DEFAULT_LIFETIME)))
    }

    pub(super) fn headers(&self, token: &str) -> Option<Headers> {
        let value =
            |name: &str| if name == "login.token" { Some(token) } else { self.values.get(name) };
        let headers =
            self.headers.iter().map(|(name, it)| Some((name.clone(), it.fill(value)?.into())));
        headers.collect::<Option<_>>().map(Headers)
    }
}
