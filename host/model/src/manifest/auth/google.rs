use serde::{Deserialize, Serialize};

use super::scheme::{Rules, Scheme};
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
    fn rules(&self) -> Rules<'_> {
        Rules { required: vec![&self.key], token_scope: Some(&self.scope), ..Rules::default() }
    }
}
