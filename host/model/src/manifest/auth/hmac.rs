use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::digest::{Digest, Encoding};
use super::expression::{Expression, Function};
use super::scheme::{Rules, Scheme};
use super::signer::{Output, Place, Program};
use crate::manifest::Template;

/// Headers that carry an HMAC over parts of the request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct Hmac {
    /// The key.
    pub key: Template,
    /// What is signed. It may name `request.*` parts.
    pub message: Template,
    /// The hash function.
    #[serde(default)]
    pub digest: Digest,
    /// How the signature is written.
    #[serde(default)]
    pub encoding: Encoding,
    /// The headers to send. They may name `request.*` parts and `request.signature`.
    pub headers: BTreeMap<String, Template>,
}

/// Each use is a copy of the key and the message.
const MAX_SIGNATURES: usize = 8;

const REQUEST_PARTS: &[&str] = &[
    "request.method",
    "request.host",
    "request.path",
    "request.query",
    "request.body",
    "request.bodySha256",
    "request.unixTime",
    "request.date",
    "request.nonce",
    "request.signature",
];

impl Hmac {
    /// The signer that this is short for.
    #[doc(hidden)]
    pub fn program(&self) -> Program {
        let inputs = [&self.key, &self.message].map(|it| expression(it, &Expression::named));
        let tag = Expression::Hmac(self.digest, inputs.into());
        let signature = Expression::Apply(Function::Encode(self.encoding), tag.into());
        let named = |name: &str| match name {
            "request.signature" => signature.clone(),
            _ => Expression::named(name),
        };
        let headers = self.headers.iter().map(|(name, value)| Output {
            place: Place::Header,
            name: name.clone(),
            value: expression(value, &named),
        });
        Program { before: Vec::new(), after: headers.collect() }
    }
}

fn expression(template: &Template, named: &dyn Fn(&str) -> Expression) -> Expression {
    let pieces = template.pieces().flat_map(|(text, name)| {
        std::iter::once(Expression::Text(text.to_owned())).chain(name.map(named))
    });
    Expression::Join(pieces.collect())
}

impl Scheme for Hmac {
    fn rules(&self) -> Rules<'_> {
        Rules {
            required: [&self.key, &self.message].into_iter().chain(self.headers.values()).collect(),
            own_names: REQUEST_PARTS,
            headers: self.headers.keys().map(String::as_str).collect(),
            problem: (self.headers.values().flat_map(Template::names))
                .filter(|name| *name == "request.signature")
                .nth(MAX_SIGNATURES)
                .map(|_| "name {request.signature} at most 8 times"),
            ..Rules::default()
        }
    }
}
