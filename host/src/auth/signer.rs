//! Runs the expressions of the schemes `signer` and `hmac`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_model::manifest::auth::program::{
    Expression, Function, Items, Output, Part, Place, Program, format_time,
};
use geass_model::manifest::{Digest, Encoding};
use geass_model::{Error, ErrorKind, Result};
use md5::{Digest as _, Md5};
use percent_encoding::{percent_decode_str, percent_encode_byte};
use ring::hmac;

use super::scheme::{Inputs, Scope, Signer, Values, set_header, unusable};
use crate::dates::http_date;
use crate::sha256;
use crate::sources::random_array;
use crate::transport::{Request, is_form};

/// Of all the results that signing one request computes.
const MAX_WORK_BYTES: usize = 32 << 20;
/// What a step costs beyond its result, so that empty results are not free.
const STEP_BYTES: usize = 16;
const MAX_OUTPUT_BYTES: usize = 16 << 10;

pub(super) struct Expressions {
    program: Program,
    values: Values,
    /// The fields that are not secret.
    open: Vec<String>,
}

pub(super) fn signer(program: Program, inputs: &Inputs) -> Expressions {
    let open = inputs.fields.keys().cloned().collect();
    Expressions { program, values: inputs.values.clone(), open }
}

impl Signer for Expressions {
    fn sign(&self, request: &mut Request, scope: &Scope) -> Result<Vec<String>> {
        let nonce = hex::encode(random_array::<16>(scope.random));
        let mut run = Run { signer: self, scope, nonce, work: 0, hidden: Vec::new() };
        for stage in [&self.program.before, &self.program.after] {
            let values = stage.iter().map(|output| run.evaluate(&output.value, request, &NO_ITEM));
            for (output, value) in stage.iter().zip(values.collect::<Result<Vec<_>>>()?) {
                write(request, output, &value.bytes)?;
            }
        }
        run.hidden.sort();
        run.hidden.dedup();
        Ok(run.hidden)
    }
}

/// A name and a value.
type Item = (Vec<u8>, Vec<u8>);
const NO_ITEM: Item = (Vec::new(), Vec::new());

#[derive(Default)]
struct Value {
    bytes: Vec<u8>,
    /// It comes from a secret or a key.
    sensitive: bool,
}

fn public(bytes: impl Into<Vec<u8>>) -> Value {
    Value { bytes: bytes.into(), sensitive: false }
}

/// The signing of one request.
struct Run<'a> {
    signer: &'a Expressions,
    scope: &'a Scope<'a>,
    nonce: String,
    work: usize,
    hidden: Vec<String>,
}

impl Run<'_> {
    fn evaluate(&mut self, step: &Expression, request: &Request, item: &Item) -> Result<Value> {
        let value = match step {
            Expression::Text(text) => public(text.as_str()),
            Expression::Field(name) => {
                let text = self.signer.values.get(name);
                let text = text.ok_or_else(|| unusable(format!("the field {name} is missing")))?;
                Value { bytes: text.into(), sensitive: !self.signer.open.contains(name) }
            }
            Expression::Part(part) => public(self.part(*part, request, item)),
            Expression::Join(parts) => {
                let mut joined = Value::default();
                for part in parts {
                    let part = self.evaluate(part, request, item)?;
                    joined.bytes.extend(part.bytes);
                    joined.sensitive |= part.sensitive;
                }
                joined
            }
            Expression::Apply(function, input) => {
                let input = self.evaluate(input, request, item)?;
                Value { bytes: apply(function, &input.bytes), ..input }
            }
            Expression::Hmac(digest, inputs) => {
                let [key, data] = &**inputs;
                let key = self.evaluate(key, request, item)?.bytes;
                let data = self.evaluate(data, request, item)?.bytes;
                let tag = hmac::sign(&hmac::Key::new(algorithm(*digest), &key), &data);
                Value { bytes: tag.as_ref().into(), sensitive: true }
            }
            Expression::If(inputs) => {
                let [text, then, or] = &**inputs;
                let is_empty = self.evaluate(text, request, item)?.bytes.is_empty();
                self.evaluate(if is_empty { or } else { then }, request, item)?
            }
            Expression::Time { format, offset_seconds } => {
                let now = i64::try_from(self.scope.now.as_millis()).unwrap_or_default();
                let millis = now.saturating_add(i64::from(*offset_seconds) * 1000);
                let time = jiff::Timestamp::from_millisecond(millis).unwrap_or_default();
                public(format_time(format, time).map_err(unusable)?)
            }
            Expression::List { items, each, separator } => {
                let (mut texts, hidden) = (Vec::new(), self.hidden.len());
                for item in self.items(items, request) {
                    self.spend(item.0.len() + item.1.len() + separator.len())?;
                    texts.push(self.evaluate(each, request, &item)?.bytes);
                    // No secret is in a list, and a reply is not to be searched once for each item.
                    self.hidden.truncate(hidden);
                }
                texts.retain(|text| !text.is_empty());
                public(texts.join(separator.as_bytes()))
            }
        };
        self.spend(value.bytes.len())?;
        if value.sensitive && matches!(step, Expression::Apply(..) | Expression::Hmac(..)) {
            self.hide(&value.bytes, step.is_one_way());
        }
        Ok(value)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.work += STEP_BYTES + bytes;
        if self.work > MAX_WORK_BYTES {
            return Err(too_large("what signing its request computes", MAX_WORK_BYTES));
        }
        Ok(())
    }

    fn hide(&mut self, bytes: &[u8], is_hash: bool) {
        if is_hash {
            self.hidden.extend([hex::encode(bytes), hex::encode_upper(bytes)]);
            self.hidden.push(STANDARD.encode(bytes));
        } else if bytes.len() <= MAX_OUTPUT_BYTES {
            self.hidden.extend(str::from_utf8(bytes).map(str::to_owned));
        }
    }

    fn part(&self, part: Part, request: &Request, (name, value): &Item) -> Vec<u8> {
        match part {
            Part::Method => request.method.as_str().into(),
            Part::Host => request.header("host").unwrap_or_default().into(),
            Part::Path => self.scope.url.path().into(),
            Part::Query => query(request).into(),
            Part::Body => request.body.clone(),
            Part::BodySha256 => hex::encode(sha256(&request.body)).into(),
            Part::UnixTime => (self.scope.now.as_millis() / 1000).to_string().into(),
            Part::Date => http_date(self.scope.now).into(),
            Part::Nonce => self.nonce.as_str().into(),
            Part::Region => self.scope.region.unwrap_or_default().into(),
            Part::Service => self.scope.service.unwrap_or_default().into(),
            Part::ItemName => name.clone(),
            Part::ItemValue => value.clone(),
        }
    }

    fn items(&self, items: &Items, request: &Request) -> Vec<Item> {
        match items {
            Items::Query | Items::Parameters => {
                let with_form = *items == Items::Parameters && has_form(request);
                let form = if with_form { request.body.as_slice() } else { &[] };
                let pairs = form_urlencoded::parse(query(request).as_bytes())
                    .chain(form_urlencoded::parse(form));
                let mut pairs: Vec<Item> = pairs
                    .map(|(name, value)| (name.as_bytes().into(), value.as_bytes().into()))
                    .collect();
                pairs.sort();
                pairs
            }
            Items::Segments => {
                let segments = self.scope.url.path().split_terminator('/').skip(1);
                segments.map(|it| (Vec::new(), percent_decode_str(it).collect())).collect()
            }
            Items::Headers(patterns) => {
                let mut headers = BTreeMap::<&str, Vec<&str>>::new();
                for (name, value) in &request.headers {
                    let fits = |pattern: &String| match pattern.strip_suffix('*') {
                        Some(prefix) => name.starts_with(prefix),
                        None => name == pattern,
                    };
                    if patterns.iter().any(fits) {
                        headers.entry(name).or_default().push(value.trim_ascii());
                    }
                }
                headers.into_iter().map(|(name, all)| (name.into(), all.join(",").into())).collect()
            }
        }
    }
}

fn algorithm(digest: Digest) -> hmac::Algorithm {
    match digest {
        Digest::Sha1 => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        Digest::Sha512 => hmac::HMAC_SHA512,
        _ => hmac::HMAC_SHA256,
    }
}

fn apply(function: &Function, input: &[u8]) -> Vec<u8> {
    match function {
        Function::Md5 => Md5::digest(input).to_vec(),
        Function::Hash(digest) => {
            ring::digest::digest(algorithm(*digest).digest_algorithm(), input).as_ref().into()
        }
        Function::Encode(Encoding::Base64) => STANDARD.encode(input).into(),
        Function::Encode(_) => hex::encode(input).into(),
        Function::Percent { kept } => percent(input, kept).into(),
        Function::Lower => input.to_ascii_lowercase(),
        Function::Upper => input.to_ascii_uppercase(),
    }
}

fn percent(bytes: &[u8], kept: &str) -> String {
    let mut encoded = String::new();
    for &byte in bytes {
        if byte.is_ascii_alphanumeric() || (byte.is_ascii() && kept.as_bytes().contains(&byte)) {
            encoded.push(byte.into());
        } else {
            encoded.push_str(percent_encode_byte(byte));
        }
    }
    encoded
}

fn query(request: &Request) -> &str {
    request.url.split_once('?').map_or("", |(_, query)| query)
}

fn has_form(request: &Request) -> bool {
    is_form(&request.method, &request.headers)
}

fn too_large(what: &str, limit: usize) -> Error {
    Error::new(ErrorKind::DriverFault, format!("{what} is over the limit of {limit} bytes"))
}

fn write(request: &mut Request, Output { place, name, .. }: &Output, value: &[u8]) -> Result<()> {
    if value.len() > MAX_OUTPUT_BYTES {
        return Err(too_large(&format!("the signer's {name}"), MAX_OUTPUT_BYTES));
    }
    if *place == Place::Header {
        return set_header(request, name, String::from_utf8_lossy(value).into_owned());
    }
    let pair = [name.as_bytes(), value].map(|text| percent(text, "-_.~")).join("=");
    if *place == Place::Form && has_form(request) {
        if !request.body.is_empty() {
            request.body.push(b'&');
        }
        request.body.extend(pair.bytes());
        request.headers.retain(|(name, _)| name != "content-length");
        return set_header(request, "content-length", request.body.len().to_string());
    }
    for url in [&mut request.url, &mut request.destination] {
        match url.split_once('?') {
            None => url.push('?'),
            Some((_, "")) => {}
            Some(_) => url.push('&'),
        }
        url.push_str(&pair);
    }
    Ok(())
}
