//! The scheme `signer`, and the rules on where its secrets may flow.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::expression::{Expression, Function, Items, Parser, Part};
use super::scheme::{Rules, Scheme};

/// The name under which the check asks whether the body is secret.
pub(in crate::manifest) const BODY: &str = "request.body";
/// They route or frame the request that the allow-list saw.
const FIXED_HEADERS: [&str; 3] = ["host", "content-length", "transfer-encoding"];

/// Headers and parameters that are computed from the request, the time and the credentials.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Signer {
    /// Templates that other templates use by name.
    #[serde(default)]
    pub values: BTreeMap<String, String>,
    /// What is added first, so that the signature can cover it.
    #[serde(default)]
    pub before: Additions,
    /// What is added last: the signature.
    pub after: Additions,
}

/// What a signer adds to a request, as templates by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Additions {
    /// Headers.
    pub headers: BTreeMap<String, String>,
    /// Parameters of the query.
    pub query: BTreeMap<String, String>,
    /// Parameters of the form, or of the query where the request has no form.
    pub form: BTreeMap<String, String>,
}

/// A signer as the host runs it.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Program {
    pub before: Vec<Output>,
    pub after: Vec<Output>,
}

#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Output {
    pub place: Place,
    pub name: String,
    pub value: Expression,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Place {
    Header,
    Query,
    Form,
}

/// The key at fault, and what is wrong with it.
pub type Fault = (String, String);

impl Additions {
    fn entries(&self) -> impl Iterator<Item = (Place, &str, &str)> {
        [(Place::Header, &self.headers), (Place::Query, &self.query), (Place::Form, &self.form)]
            .into_iter()
            .flat_map(|(place, table)| table.iter().map(move |(k, v)| (place, &**k, &**v)))
    }
}

impl Signer {
    /// The parsed templates.
    #[doc(hidden)]
    pub fn program(&self) -> Result<Program, Fault> {
        self.parse().map(|(program, _)| program)
    }

    /// The program, and the names of the values and fields that it reads.
    fn parse<'a>(&'a self) -> Result<(Program, BTreeSet<&'a str>), Fault> {
        let mut parser = Parser::new(&self.values);
        let mut outputs = |additions: &'a Additions| {
            let parsed =
                additions.entries().map(|(place, name, text)| match parser.parse(text, 0) {
                    Ok(value) => Ok(Output { place, name: name.to_owned(), value }),
                    Err(why) => Err((parser.open.last().copied().unwrap_or(name).to_owned(), why)),
                });
            parsed.collect::<Result<Vec<_>, Fault>>()
        };
        let program = Program { before: outputs(&self.before)?, after: outputs(&self.after)? };
        Ok((program, parser.names))
    }

    fn entries(&self) -> impl Iterator<Item = (Place, &str, &str)> {
        self.before.entries().chain(self.after.entries())
    }

    pub(in crate::manifest) fn check(
        &self,
        fields: &[&str],
        is_secret: &dyn Fn(&str) -> bool,
    ) -> Result<(), Fault> {
        let fault = |key: &str, why: &str| Err((key.to_owned(), why.to_owned()));
        let (program, names) = self.parse()?;
        for name in self.values.keys() {
            if fields.contains(&name.as_str()) {
                return fault(name, "a field has this name too; rename the value");
            }
            if !names.contains(name.as_str()) {
                return fault(name, "nothing uses this value; use it or remove it");
            }
        }
        if program.after.is_empty() {
            return fault("after", "write the signature to its headers, query or form");
        }
        let mut written = BTreeSet::new();
        for (place, name, _) in self.entries() {
            let (is_header, lower) = (place == Place::Header, name.to_ascii_lowercase());
            if is_header && FIXED_HEADERS.contains(&lower.as_str()) {
                return fault(name, "the host sets this header; remove it");
            }
            if !written.insert((is_header, lower)) {
                return fault(name, "it is written twice; remove one");
            }
        }
        let outputs = || program.before.iter().chain(&program.after);
        let steps: Vec<_> = outputs().flat_map(|output| output.value.steps()).collect();
        let keys = steps.iter().filter(|step| matches!(step, Expression::Hmac(..)));
        let keys = keys.filter_map(|hmac| hmac.inputs().first()).flat_map(recoverable);
        let keys: Vec<_> = keys.filter(|key| secret_in(key.steps(), is_secret).is_some()).collect();
        for (index, Output { name, value, .. }) in outputs().enumerate() {
            let is_before = index < program.before.len();
            check_flow(value, is_before, &keys, is_secret).map_err(|why| (name.clone(), why))?;
        }
        Ok(())
    }
}

fn check_flow(
    output: &Expression,
    is_before: bool,
    keys: &[&Expression],
    is_secret: &dyn Fn(&str) -> bool,
) -> Result<(), String> {
    if let Some(secret) = secret_in(recoverable(output), is_secret) {
        return Err(format!(
            "the secret {secret} could be read back from it; a secret may only go into a hash or \
             an HMAC, such as hmacSha256({secret}, ...)"
        ));
    }
    if recoverable(output).iter().any(|step| keys.contains(step)) {
        return Err("it would send a derived key, with which anyone could sign; send only what \
                    the key signs"
            .into());
    }
    // Read back from the request by `after`, it would no longer be known to need redaction.
    if let Some(secret) = secret_in(output.steps(), is_secret).filter(|_| is_before) {
        return Err(format!("it depends on the secret {secret}; move it from before to after"));
    }
    let lists = output.steps().into_iter().filter(|step| matches!(step, Expression::List { .. }));
    if let Some(secret) = secret_in(
        lists.flat_map(Expression::inputs).flat_map(Expression::steps).collect(),
        is_secret,
    ) {
        return Err(format!("a list cannot use the secret {secret}; sign the whole list"));
    }
    if is_binary(output) {
        return Err("a hash is raw bytes; put it in hex(...) or base64(...)".into());
    }
    Ok(())
}

/// The steps whose results can be worked out from this one's.
fn recoverable(step: &Expression) -> Vec<&Expression> {
    let inputs = if step.is_one_way() { &[] } else { step.inputs() };
    std::iter::once(step).chain(inputs.iter().flat_map(recoverable)).collect()
}

fn secret_in<'a>(steps: Vec<&'a Expression>, is_secret: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    steps.into_iter().find_map(|step| match step {
        Expression::Field(name) if is_secret(name) => Some(name.as_str()),
        Expression::Part(Part::Body) | Expression::List { items: Items::Parameters, .. } => {
            is_secret(BODY).then_some(BODY)
        }
        _ => None,
    })
}

fn is_binary(step: &Expression) -> bool {
    match step {
        Expression::Apply(Function::Encode(_) | Function::Percent { .. }, _) => false,
        _ => step.is_one_way() || step.inputs().iter().any(is_binary),
    }
}

impl Scheme for Signer {
    fn rules(&self) -> Rules<'_> {
        let (program, names) = self.parse().ok().unzip();
        let outputs = program.iter().flat_map(|it| it.before.iter().chain(&it.after));
        let mut steps = outputs.flat_map(|output| output.value.steps());
        let written = |headers: bool| {
            let entries = self.entries().filter(|(place, ..)| (*place == Place::Header) == headers);
            entries.map(|(_, name, _)| name).collect()
        };
        let tables = [
            ("values", &self.values),
            ("before.headers", &self.before.headers),
            ("before.query", &self.before.query),
            ("before.form", &self.before.form),
            ("after.headers", &self.after.headers),
            ("after.query", &self.after.query),
            ("after.form", &self.after.form),
        ];
        let expressions = tables.into_iter().flat_map(|(table, entries)| {
            entries.iter().map(move |(name, text)| format!("{table}.{name:?}={text:?}"))
        });
        Rules {
            fields: names
                .into_iter()
                .flatten()
                .filter(|it| !self.values.contains_key(*it))
                .collect(),
            expressions: expressions.collect(),
            headers: written(true),
            parameters: written(false),
            signs_service: steps.any(|step| *step == Expression::Part(Part::Service)),
            ..Rules::default()
        }
    }
}
