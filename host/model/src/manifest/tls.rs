//! The `[tls]` table of a manifest.

use serde::{Deserialize, Serialize};

/// The credentials that set up TLS to the hosts that get the credentials. Each key names one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Tls {
    /// PEM certificates of authorities to trust beside the system's.
    pub ca_bundle: Option<String>,
    /// SHA-256 fingerprints of the only server certificates to accept.
    pub server_fingerprint: Option<String>,
    /// The PEM certificate that is presented, with its chain.
    pub client_certificate: Option<String>,
    /// Its PEM private key.
    pub client_key: Option<String>,
}

impl Tls {
    /// Each credential that it names, with what that is used as.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let all = [
            (&self.ca_bundle, "authorities to trust"),
            (&self.server_fingerprint, "the server's fingerprint"),
            (&self.client_certificate, "a client certificate"),
            (&self.client_key, "a client certificate's key"),
        ];
        all.into_iter().filter_map(|(name, role)| Some((name.as_deref()?, role)))
    }
}
