use geass_model::manifest::auth::GoogleServiceAccount;
use geass_model::{Result, Timestamp};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::grant::{Grant, TokenFormat, form};
use super::jwt;
use super::rsa::RsaKey;
use super::scheme::{Inputs, unusable};
use super::token::TokenSource;
use crate::redact::Secrets;

/// The key file's own `token_uri` is not used: whoever wrote the file would get a signed assertion.
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ASSERTION_SECONDS: u64 = 3600;

struct ServiceAccount {
    email: String,
    key_id: Option<String>,
    key: RsaKey,
    scope: String,
}

pub(super) fn source(scheme: &GoogleServiceAccount, inputs: &mut Inputs) -> Result<TokenSource> {
    const CURE: &str = "give the whole JSON file from IAM, Service accounts, Keys";
    // Not serde's message: it can quote the file.
    let file: Value = serde_json::from_str(&inputs.values.fill(&scheme.key)?).map_err(|error| {
        unusable(format!("the service account key is not JSON (line {}); {CURE}", error.line()))
    })?;
    let field = |name: &str| {
        let value = file.get(name).and_then(Value::as_str).filter(|value| !value.is_empty());
        value
            .map(str::to_owned)
            .ok_or_else(|| unusable(format!("the service account key has no {name}; {CURE}")))
    };
    if field("type")? != "service_account" {
        return Err(unusable(format!("the file is not the key of a service account; {CURE}")));
    }
    let pem = secrecy::SecretString::from(field("private_key")?);
    inputs.fields.insert("projectId".into(), field("project_id")?);
    let account = ServiceAccount {
        email: field("client_email")?,
        key_id: field("private_key_id").ok(),
        key: RsaKey::parse("the service account's private_key", pem.expose_secret())?,
        scope: scheme.scope.clone(),
    };
    inputs.fields.insert("clientEmail".into(), account.email.clone());
    TokenSource::new(&TOKEN_URL.into(), inputs, account, TokenFormat::oauth2())
}

impl Grant for ServiceAccount {
    fn body(&self, now: Timestamp, secrets: &Secrets) -> Result<String> {
        let issued = now.as_millis() / 1000;
        let claims = json!({
            "iss": self.email,
            "scope": self.scope,
            "aud": TOKEN_URL,
            "iat": issued,
            "exp": issued + ASSERTION_SECONDS,
        });
        let assertion = jwt::encode(&self.key, self.key_id.clone(), claims)?;
        secrets.add_token(&assertion);
        Ok(form([("grant_type", GRANT_TYPE), ("assertion", &assertion)]))
    }

    fn depends_on_clock(&self) -> bool {
        true
    }
}
