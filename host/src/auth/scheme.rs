//! What every authentication scheme implements, and what it is built from.

use std::collections::BTreeMap;

use geass_model::manifest::Template;
use geass_model::{Error, ErrorKind, Result, Timestamp};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::Random;
use crate::redact::Secrets;
use crate::transport::Request;

/// Adds credentials to a request.
pub(crate) trait Signer: Send + Sync {
    /// Gives the request's signature and derived keys, which no reply may show the driver either.
    fn sign(&self, request: &mut Request, scope: &Scope) -> Result<Vec<String>>;

    /// Whether the cloud refuses it when this computer's clock is wrong.
    fn depends_on_clock(&self) -> bool {
        true
    }
}

/// What a signature covers beyond the request.
pub(crate) struct Scope<'a> {
    pub url: &'a Url,
    pub region: Option<&'a str>,
    pub service: Option<&'a str>,
    pub now: Timestamp,
    pub random: &'a dyn Random,
}

/// What a connection gives a scheme.
pub(super) struct Inputs {
    pub values: Values,
    /// The fields that a driver may read. A scheme may add to them.
    pub fields: BTreeMap<String, String>,
    /// What no reply or message may show. A scheme adds what it derives.
    pub secrets: Secrets,
}

/// Every field of a connection, the secret ones too.
#[derive(Clone, Default)]
pub(super) struct Values(pub BTreeMap<String, SecretString>);

impl Values {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(ExposeSecret::expose_secret)
    }

    pub(super) fn fill(&self, template: &Template) -> Result<String> {
        template.fill(|name| self.get(name)).ok_or_else(|| missing(template))
    }
}

pub(super) fn missing(template: &Template) -> Error {
    unusable(format!("a field of {template} is missing"))
}

pub(super) fn unusable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Credentials, message)
}

pub(super) fn set_header(request: &mut Request, name: &str, value: String) -> Result<()> {
    check_header(name, &value)?;
    request.headers.push((name.to_ascii_lowercase(), value));
    Ok(())
}

pub(super) fn check_header(name: &str, value: &str) -> Result<()> {
    if value.chars().all(|c| c.is_ascii() && !c.is_ascii_control()) {
        return Ok(());
    }
    Err(unusable(format!(
        "the credentials hold a character that the {name} header cannot carry; copy them again as plain text"
    )))
}
