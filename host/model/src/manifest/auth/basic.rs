use serde::{Deserialize, Serialize};

use super::scheme::Scheme;
use crate::manifest::Template;

/// HTTP basic authentication.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Basic {
    /// The user.
    pub username: Template,
    /// The password.
    pub password: Template,
}

impl Scheme for Basic {
    fn required_templates(&self) -> Vec<&Template> {
        vec![&self.username, &self.password]
    }
}
