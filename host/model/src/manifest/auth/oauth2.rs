use serde::{Deserialize, Serialize};

use super::scheme::{Rules, Scheme};
use crate::manifest::Template;

/// A bearer token from the OAuth2 client credentials grant.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Oauth2 {
    /// Where the token comes from.
    pub token_url: Template,
    /// The client.
    pub client_id: Template,
    /// Its secret.
    pub client_secret: Template,
    /// The scope to ask for.
    pub scope: Option<String>,
}

impl Scheme for Oauth2 {
    fn rules(&self) -> Rules<'_> {
        Rules {
            required: vec![&self.token_url, &self.client_id, &self.client_secret],
            token_url: Some(&self.token_url),
            token_scope: self.scope.as_deref(),
            ..Rules::default()
        }
    }
}
