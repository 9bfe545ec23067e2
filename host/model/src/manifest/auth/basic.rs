use serde::{Deserialize, Serialize};

use super::scheme::{Rules, Scheme};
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
    fn rules(&self) -> Rules<'_> {
        Rules { required: vec![&self.username, &self.password], ..Rules::default() }
    }
}
