use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use geass_model::{Result, Timestamp};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::rsa::RsaKey;
use super::unusable;

/// The key file's own `token_uri` is not used: whoever wrote the file would get a signed assertion.
pub(super) const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const ASSERTION_SECONDS: u64 = 3600;

pub(super) struct ServiceAccount {
    project: String,
    email: String,
    key_id: Option<String>,
    key: RsaKey,
    scope: String,
}

impl ServiceAccount {
    pub(super) fn parse(text: &str, scope: &str) -> Result<Self> {
        const CURE: &str = "give the whole JSON file from IAM, Service accounts, Keys";
        // Not serde's message: it can quote the file.
        let file: Value = serde_json::from_str(text).map_err(|error| {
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
        Ok(Self {
            project: field("project_id")?,
            email: field("client_email")?,
            key_id: field("private_key_id").ok(),
            key: RsaKey::parse("the service account's private_key", pem.expose_secret())?,
            scope: scope.to_owned(),
        })
    }

    pub(super) fn fields(&self) -> [(String, String); 2] {
        [("projectId".into(), self.project.clone()), ("clientEmail".into(), self.email.clone())]
    }

    /// A JWT signed with RS256.
    pub(super) fn assertion(&self, now: Timestamp) -> Result<String> {
        let issued = now.as_millis() / 1000;
        let mut header = json!({ "alg": "RS256", "typ": "JWT" });
        if let Some(id) = &self.key_id {
            header["kid"] = id.as_str().into();
        }
        let claims = json!({
            "iss": self.email,
            "scope": self.scope,
            "aud": TOKEN_URL,
            "iat": issued,
            "exp": issued + ASSERTION_SECONDS,
        });
        let signed =
            [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(self.key.sign(&signed)?)))
    }
}
