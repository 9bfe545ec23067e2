use serde::{Deserialize, Serialize};

use super::scheme::{Rules, Scheme};

/// Nothing is sent. Last in the list, it makes the other ways optional.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct NoAuth {}

impl Scheme for NoAuth {
    fn rules(&self) -> Rules<'_> {
        Rules::default()
    }
}
