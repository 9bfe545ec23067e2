//! The `[discovered]` tables of a manifest: hosts that a login's reply names.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Template;

/// A service whose URLs, one for each region, are in the reply to an exchange.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Discovered {
    /// The exchanges whose replies name it.
    pub from: Vec<String>,
    /// The place of its entries: keys between slashes, where `KEY=A|B` picks items of a list.
    pub at: Template,
    /// The JSON pointer of the URL in an entry.
    pub url: String,
    /// The JSON pointer of the region in an entry.
    pub region: Option<String>,
    /// Endings that are taken off a URL.
    #[serde(default)]
    pub trim_suffixes: Vec<String>,
    /// Whether a login may name none.
    #[serde(default)]
    pub optional: bool,
}

/// The origins that a connection's login named, and which of them may get the credentials.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Origins {
    /// The origin of the login. A connection that is given another one is pinned anew.
    pub login: String,
    /// Those of the first login, and those approved since.
    pub pinned: BTreeSet<String>,
    /// Those that the latest login named besides. No request goes there.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub awaiting_approval: BTreeSet<String>,
}

impl Origins {
    /// What is known once the login at `login` has named `found`.
    pub fn after_login(earlier: Option<Self>, login: String, found: BTreeSet<String>) -> Self {
        let earlier = earlier.filter(|earlier| earlier.login == login);
        let pinned = earlier.map_or_else(|| found.clone(), |earlier| earlier.pinned);
        Self { login, awaiting_approval: &found - &pinned, pinned }
    }

    /// Lets requests go to these origins too.
    pub fn approve(&mut self, origins: impl IntoIterator<Item = String>) {
        self.pinned.extend(origins);
        self.awaiting_approval = &self.awaiting_approval - &self.pinned;
    }
}

/// A URL without its final slashes and the first of `suffixes` that it ends in.
#[doc(hidden)]
pub fn trim_suffixes<'a>(url: &'a str, suffixes: &[String]) -> &'a str {
    if suffixes.is_empty() {
        return url;
    }
    let url = url.trim_end_matches('/');
    suffixes.iter().find_map(|suffix| url.strip_suffix(suffix)).unwrap_or(url)
}
