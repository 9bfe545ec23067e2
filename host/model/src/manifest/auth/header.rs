use serde::{Deserialize, Serialize};

use super::scheme::Scheme;
use crate::manifest::Template;

/// One header.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Header {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: Template,
}

impl Scheme for Header {
    fn required_templates(&self) -> Vec<&Template> {
        vec![&self.value]
    }

    fn header_names(&self) -> Vec<&str> {
        vec![&self.name]
    }
}
