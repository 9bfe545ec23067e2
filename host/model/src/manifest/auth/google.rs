use serde::{Deserialize, Serialize};

use super::scheme::Scheme;
use crate::manifest::Template;

/// A bearer token for a Google service account. It offers the driver the key's `projectId` and
/// `clientEmail` as fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct GoogleServiceAccount {
    /// The JSON key file.
    pub key: Template,
    /// The scope to ask for.
    pub scope: String,
}

impl Scheme for GoogleServiceAccount {
    fn required_templates(&self) -> Vec<&Template> {
        vec![&self.key]
    }

    fn scope(&self) -> Option<&str> {
        Some(&self.scope)
    }
}
