//! JWTs. `jsonwebtoken::encode` signs only with a process-wide provider, which a library must leave
//! to its program, so the signer is called directly.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use geass_model::Result;
use jsonwebtoken::crypto::JwtSigner;
use jsonwebtoken::{Algorithm, Header, signature};
use serde_json::{Value, json};

use super::rsa::RsaKey;
use super::scheme::unusable;

pub(super) fn encode(key: &dyn JwtSigner, kid: Option<String>, claims: Value) -> Result<String> {
    let header = json!(Header { kid, ..Header::new(key.algorithm()) });
    let message = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = key.try_sign(message.as_bytes());
    let signature = signature.map_err(|_| unusable("the private key cannot sign a JWT"))?;
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

impl signature::Signer<Vec<u8>> for RsaKey {
    fn try_sign(&self, message: &[u8]) -> Result<Vec<u8>, signature::Error> {
        self.signature(message).map_err(|_| signature::Error::new())
    }
}

impl JwtSigner for RsaKey {
    fn algorithm(&self) -> Algorithm {
        Algorithm::RS256
    }
}
