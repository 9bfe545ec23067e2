//! Credentials that a command prints, and that expire.

use std::collections::BTreeMap;
use std::sync::Arc;

use geass_model::{Manifest, Result};
use secrecy::{ExposeSecret, SecretString};

use super::cache::Validity;
use super::scheme::unusable;
use crate::credential_command::RENEWAL_MARGIN;
use crate::{Clock, ConnectionConfig, CredentialCommand};

#[derive(Clone)]
pub(super) struct Command {
    command: CredentialCommand,
    manifest: Arc<Manifest>,
    /// The connection's own credentials.
    given: BTreeMap<String, SecretString>,
    clock: Arc<dyn Clock>,
}

pub(super) struct Issued {
    /// All of the connection's credentials, checked.
    pub values: BTreeMap<String, String>,
    /// `None` if they do not expire.
    pub validity: Option<Validity>,
}

impl Command {
    pub(super) fn of(manifest: &Manifest, config: &ConnectionConfig) -> Option<Self> {
        Some(Self {
            command: config.command.clone()?,
            manifest: Arc::new(manifest.clone()),
            given: config.credentials.clone(),
            clock: Arc::clone(&config.clock),
        })
    }

    /// This blocks.
    pub(super) fn issue(&self) -> Result<Issued> {
        let printed = self.command.output(self.clock.now())?;
        let own = self.command.fields(&printed, &self.manifest, &self.given)?;
        let all = self.given.iter().chain(&own);
        let values = self
            .manifest
            .check_credentials(all.map(|(key, it)| (key.as_str(), it.expose_secret())));
        let validity = |end: geass_model::Timestamp| {
            Validity::new(printed.at, end.since(printed.at), RENEWAL_MARGIN)
        };
        Ok(Issued { values: values?, validity: printed.expires_at.map(validity) })
    }

    pub(super) async fn renew(&self) -> Result<Issued> {
        let command = self.clone();
        let issued = tokio::task::spawn_blocking(move || command.issue()).await;
        issued.unwrap_or_else(|error| Err(unusable(error.to_string())))
    }

    pub(super) fn is_secret(&self, name: &str) -> bool {
        self.manifest.find_credential(name).is_ok_and(|field| field.secret)
    }
}
