//! What is posted for a token, and where the reply has it.

use std::collections::BTreeMap;
use std::time::Duration;

use geass_model::manifest::{Auth, Template};
use geass_model::{Result, Timestamp};
use secrecy::SecretString;
use serde_json::Value;

use super::{Values, missing, unusable};
use crate::transport::Response;

pub(super) const FORM: &str = "application/x-www-form-urlencoded";
/// Short, since a token that runs out early costs a refused request.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(600);

pub(super) struct Login {
    pub content_type: &'static str,
    pub body: SecretString,
    pub reply: Reply,
}

/// How to read a token and send it on.
pub(super) struct Reply {
    token_header: Option<String>,
    token_pointer: Option<String>,
    expiry_pointer: Option<String>,
    lifetime: Duration,
    headers: BTreeMap<String, Template>,
    values: Values,
}

pub(super) fn form<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

impl Login {
    pub(super) fn oauth2(client_id: &str, client_secret: &str, scope: Option<&str>) -> Self {
        let grant = [
            ("grant_type", "client_credentials"),
            ("client_id", client_id),
            ("client_secret", client_secret),
        ];
        let body = form(grant.into_iter().chain(scope.map(|scope| ("scope", scope))));
        Self { content_type: FORM, body: body.into(), reply: Reply::oauth2() }
    }

    pub(super) fn custom(auth: &Auth, values: &Values) -> Result<Self> {
        let Auth::Login {
            body,
            token_header,
            token_pointer,
            expiry_pointer,
            lifetime_seconds,
            headers,
            ..
        } = auth
        else {
            return Err(unusable("the scheme is not a login"));
        };
        let is_json = body
            .as_str()
            .trim_start()
            .strip_prefix('{')
            .is_some_and(|rest| rest.trim_start().starts_with('"'));
        let escape = |value: &str| {
            if is_json {
                let quoted = Value::from(value).to_string();
                quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
            } else {
                form_urlencoded::byte_serialize(value.as_bytes()).collect()
            }
        };
        Ok(Self {
            content_type: if is_json { "application/json" } else { FORM },
            body: body
                .fill(|name| values.get(name).map(escape))
                .ok_or_else(|| missing(body))?
                .into(),
            reply: Reply {
                token_header: token_header.as_ref().map(|name| name.to_ascii_lowercase()),
                token_pointer: token_pointer.clone(),
                expiry_pointer: expiry_pointer.clone(),
                lifetime: lifetime_seconds
                    .map_or(DEFAULT_LIFETIME, |seconds| Duration::from_secs(seconds.into())),
                headers: headers.clone(),
                values: values.clone(),
            },
        })
    }
}

impl Reply {
    pub(super) fn oauth2() -> Self {
        Self {
            token_header: None,
            token_pointer: Some("/access_token".into()),
            expiry_pointer: Some("/expires_in".into()),
            lifetime: DEFAULT_LIFETIME,
            headers: [("authorization".into(), "Bearer {login.token}".into())].into(),
            values: Values(BTreeMap::new()),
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
        let lifetime = at(&self.expiry_pointer).and_then(|expiry| match expiry.as_str() {
            Some(text) => text
                .parse()
                .map(Duration::from_secs)
                .or_else(|_| text.parse().map(|end: Timestamp| end.since(now)))
                .ok(),
            None => expiry.as_u64().map(Duration::from_secs),
        });
        let lifetime = lifetime.filter(|lifetime| !lifetime.is_zero()).unwrap_or(self.lifetime);
        (!token.is_empty()).then(|| (token.to_owned(), lifetime))
    }

    pub(super) fn headers(&self, token: &str) -> Option<Vec<(String, SecretString)>> {
        let value =
            |name: &str| if name == "login.token" { Some(token) } else { self.values.get(name) };
        self.headers
            .iter()
            .map(|(name, template)| Some((name.clone(), template.fill(value)?.into())))
            .collect()
    }
}
