use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::scheme::{Rules, Scheme};
use crate::manifest::Template;

/// A token from a login request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Login {
    /// Where the login is posted.
    pub url: Template,
    /// Its body. Values are escaped for JSON if it starts with a brace, else for a form.
    pub body: Template,
    /// The reply header that holds the token.
    pub token_header: Option<String>,
    /// Or the JSON pointer to the token in the reply.
    pub token_pointer: Option<String>,
    /// The JSON pointer to its lifetime in seconds, or to its end as RFC 3339.
    pub expiry_pointer: Option<String>,
    /// Its lifetime where the reply does not say.
    pub lifetime_seconds: Option<u32>,
    /// The headers to send. They may name `login.token`.
    pub headers: BTreeMap<String, Template>,
}

impl Scheme for Login {
    fn rules(&self) -> Rules<'_> {
        Rules {
            required: [&self.url, &self.body].into_iter().chain(self.headers.values()).collect(),
            own_names: &["login.token"],
            headers: self.headers.keys().map(String::as_str).collect(),
            token_url: Some(&self.url),
            problem: (self.token_header.is_some() == self.token_pointer.is_some())
                .then_some("give either token_header or token_pointer"),
            ..Rules::default()
        }
    }
}
