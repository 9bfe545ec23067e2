//! Checks a server's host key.

use std::sync::{Arc, OnceLock};

use russh::Preferred;
use russh::client::Handler;
use russh::keys::PublicKeyOrCertificate;
use ssh_key::{Algorithm, PublicKey};

/// The host keys that the server may have, where `None` takes any; and the one that it showed.
#[derive(Clone)]
pub(super) struct Pins(pub Option<Vec<PublicKey>>, pub Arc<OnceLock<String>>);

impl Pins {
    /// A server has several keys and shows one, so it must be asked for a kind that is pinned.
    pub fn algorithms(&self) -> Vec<Algorithm> {
        let is_pinned = |algorithm: &Algorithm| {
            let same_kind = |key: &PublicKey| match (key.algorithm(), algorithm) {
                (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }) => true,
                (pinned, _) => pinned == *algorithm,
            };
            self.0.as_ref().is_none_or(|keys| keys.iter().any(same_kind))
        };
        let uses_sha1 = |algorithm: &Algorithm| *algorithm == Algorithm::Rsa { hash: None };
        let known = Preferred::DEFAULT.key;
        known.iter().filter(|kind| is_pinned(kind) && !uses_sha1(kind)).cloned().collect()
    }
}

impl Handler for Pins {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        if let PublicKeyOrCertificate::PublicKey { key, .. } = shown {
            drop(key.to_openssh().map(|key| self.1.set(key)));
        }
        Ok(match (&self.0, shown) {
            (None, _) => true,
            (Some(pins), PublicKeyOrCertificate::PublicKey { key, .. }) => {
                pins.iter().any(|pin| pin.key_data() == key.key_data())
            }
            (Some(_), PublicKeyOrCertificate::Certificate(_)) => false,
        })
    }
}
