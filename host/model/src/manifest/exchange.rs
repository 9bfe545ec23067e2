//! The `[[exchanges]]` tables of a manifest, and which of them a way to authenticate needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Auth, Manifest, Template};

/// What the place of a value in a header starts with.
pub const HEADER_PLACE: &str = "header:";

/// A POST that the host sends to trade credentials for others.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct TokenExchange {
    /// Schemes and later exchanges name its values as `{name.value}`.
    pub name: String,
    /// Where it is posted. `{region}` is the connection's default region.
    pub url: Template,
    /// How the request itself is authenticated.
    pub auth: Option<Auth>,
    /// The service's name in an AWS signature.
    pub service: Option<String>,
    /// The body, as a form.
    #[serde(default)]
    pub form: BTreeMap<String, Template>,
    /// More of the form. Each is left out unless its fields are given.
    #[serde(default)]
    pub optional_form: BTreeMap<String, Template>,
    /// Or the body, as JSON. Values are escaped.
    pub json: Option<Template>,
    /// Fields that `json` can do without. A member that names one is left out unless it is given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub optional_fields: Vec<String>,
    /// The syntax of the reply.
    #[serde(default)]
    pub reply: ReplyFormat,
    /// Where the reply has each value: a JSON pointer, a path of XML elements, or `header:NAME`.
    /// All are secret.
    pub values: BTreeMap<String, String>,
    /// Where it has their lifetime in seconds, or their end as RFC 3339.
    pub expiry: Option<String>,
    /// Their lifetime where the reply does not say.
    pub lifetime_seconds: Option<u32>,
    /// How long before their end they are renewed.
    pub renew_early_seconds: Option<u32>,
    /// Error codes that do not mean bad credentials, whatever their status.
    #[serde(default)]
    pub transient_errors: Vec<String>,
    /// Fields that the driver gets when this exchange is in use.
    #[serde(default)]
    pub fields: BTreeMap<String, Template>,
}

/// The syntax of an exchange's reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReplyFormat {
    /// JSON.
    #[default]
    Json,
    /// XML.
    Xml,
}

impl TokenExchange {
    /// Whether the placeholder `name` is one of its values.
    #[doc(hidden)]
    pub fn gives(&self, name: &str) -> bool {
        name.split_once('.')
            .is_some_and(|(own, value)| own == self.name && self.values.contains_key(value))
    }

    /// Whether `json` can do without the field `name`.
    #[doc(hidden)]
    pub fn is_optional(&self, name: &str) -> bool {
        self.optional_fields.iter().any(|it| it == name)
    }

    pub(super) fn body(&self) -> impl Iterator<Item = &Template> {
        self.form.values().chain(self.optional_form.values()).chain(&self.json)
    }

    /// Every placeholder in it.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let open = self.fields.values().chain([&self.url]);
        let own = self.body().chain(open).flat_map(Template::names);
        self.auth.iter().flat_map(Auth::names).chain(own)
    }

    fn needs(&self) -> impl Iterator<Item = &str> {
        let sent = self.form.values().chain(&self.json).chain(self.fields.values());
        (self.auth.iter().flat_map(Auth::needs))
            .chain(self.url.names().filter(|name| *name != "region"))
            .chain(sent.flat_map(Template::names).filter(|name| !self.is_optional(name)))
    }
}

impl Manifest {
    /// The exchanges that run before `auth` can be used, in order.
    pub fn exchanges_for<'a>(&'a self, auth: &'a Auth) -> Vec<&'a TokenExchange> {
        let mut wanted = Vec::from_iter(auth.names());
        let mut chain = Vec::new();
        for exchange in self.exchanges.iter().rev() {
            if wanted.iter().any(|name| exchange.gives(name)) {
                wanted.extend(exchange.names());
                chain.insert(0, exchange);
            }
        }
        chain
    }

    /// The fields, and parts of fields, that `auth` and its exchanges cannot do without.
    #[doc(hidden)]
    pub fn inputs_of<'a>(&'a self, auth: &'a Auth) -> impl Iterator<Item = &'a str> {
        let chain = self.exchanges_for(auth).into_iter().flat_map(TokenExchange::needs);
        chain.chain(auth.needs()).filter(|name| !self.exchanges.iter().any(|it| it.gives(name)))
    }

    /// The connection's fields that `auth` and its exchanges cannot do without.
    pub fn fields_for<'a>(&'a self, auth: &'a Auth) -> Vec<&'a str> {
        distinct(self.inputs_of(auth).map(|name| name.split('.').next().unwrap_or(name)))
    }

    /// The ways to authenticate, with those that need no exchange first.
    #[doc(hidden)]
    pub fn simplest_auth_first(&self) -> Vec<&Auth> {
        let mut ways = Vec::from_iter(&self.auth);
        ways.sort_by_key(|auth| self.exchanges_for(auth).len());
        ways
    }

    /// The names of the schemes that it uses.
    pub fn schemes(&self) -> Vec<&str> {
        distinct(self.auth.iter().map(Auth::scheme))
    }

    /// Every URL of the manifest's choice at which credentials are traded.
    pub fn token_urls(&self) -> Vec<&Template> {
        let ways = self.auth.iter().chain(self.exchanges.iter().flat_map(|it| &it.auth));
        distinct(ways.filter_map(Auth::token_url).chain(self.exchanges.iter().map(|it| &it.url)))
    }
}

pub(super) fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}
