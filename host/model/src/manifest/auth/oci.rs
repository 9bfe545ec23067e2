use serde::{Deserialize, Serialize};

use super::scheme::{Rules, Scheme};
use crate::manifest::Template;

/// Oracle Cloud's request signature.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct OciSignature {
    /// The tenancy's OCID.
    pub tenancy: Template,
    /// The user's OCID.
    pub user: Template,
    /// The key's fingerprint.
    pub fingerprint: Template,
    /// The RSA key, as PEM.
    pub private_key: Template,
}

impl Scheme for OciSignature {
    fn rules(&self) -> Rules<'_> {
        Rules {
            required: vec![&self.tenancy, &self.user, &self.fingerprint, &self.private_key],
            ..Rules::default()
        }
    }
}
