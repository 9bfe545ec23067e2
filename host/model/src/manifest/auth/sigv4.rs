use serde::{Deserialize, Serialize};

use super::scheme::{Rules, Scheme};
use crate::manifest::Template;

/// AWS Signature Version 4. Each host names its `service`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct AwsSigv4 {
    /// The key's id.
    pub access_key_id: Template,
    /// The key.
    pub secret_access_key: Template,
    /// Sent when its field is given.
    pub session_token: Option<Template>,
}

impl Scheme for AwsSigv4 {
    fn rules(&self) -> Rules<'_> {
        Rules {
            required: vec![&self.access_key_id, &self.secret_access_key],
            optional: self.session_token.iter().collect(),
            signs_service: true,
            ..Rules::default()
        }
    }
}
