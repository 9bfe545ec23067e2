//! Checks a server's host key.

use std::sync::{Arc, OnceLock};

use russh::Preferred;
use russh::client::Handler;
use russh::keys::PublicKeyOrCertificate;
use ssh_key::{Algorithm, HashAlg, PublicKey};

#[derive(Clone, Default)]
pub(super) struct Pins {
    /// The host keys that the server may have; `None` takes any.
    pub keys: Option<Vec<PublicKey>>,
    pub fingerprint: Option<String>,
    pub shown: Arc<OnceLock<String>>,
}

impl Pins {
    /// A server has several keys and shows one, so it must be asked for a kind that is pinned.
    pub fn algorithms(&self) -> Vec<Algorithm> {
        let is_pinned = |algorithm: &Algorithm| {
            let same_kind = |key: &PublicKey| match (key.algorithm(), algorithm) {
                (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }) => true,
                (pinned, _) => pinned == *algorithm,
            };
            self.keys.as_ref().is_none_or(|keys| keys.iter().any(same_kind))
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
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        drop(key.to_openssh().map(|key| self.shown.set(key)));
        let is_listed =
            |pins: &Vec<PublicKey>| pins.iter().any(|it| it.key_data() == key.key_data());
        let is_approved =
            |approved: &String| key.fingerprint(HashAlg::Sha256).to_string() == *approved;
        Ok(self.keys.as_ref().is_none_or(is_listed)
            && self.fingerprint.as_ref().is_none_or(is_approved))
    }
}
