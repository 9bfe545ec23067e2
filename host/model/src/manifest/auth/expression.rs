//! A signer's expressions, and their parser. Named values are expanded as they are read.

use std::collections::{BTreeMap, BTreeSet};

use super::digest::{Digest, Encoding};
use crate::unknown_name;

const MAX_TEMPLATE_BYTES: usize = 2048;
const MAX_STEPS: usize = 512;
const MAX_DEPTH: usize = 24;
const MAX_OFFSET_SECONDS: i32 = 86_400;
/// RFC 3986's unreserved punctuation.
const UNRESERVED: &str = "-_.~";

/// Each function, and how it is called.
const FUNCTIONS: &[(&str, &str)] = &[
    ("md5", "data"),
    ("sha1", "data"),
    ("sha256", "data"),
    ("sha512", "data"),
    ("hmacSha1", "key, data"),
    ("hmacSha256", "key, data"),
    ("hmacSha512", "key, data"),
    ("hex", "data"),
    ("base64", "data"),
    ("percent", "data[, 'punctuation to keep']"),
    ("lower", "text"),
    ("upper", "text"),
    ("if", "text, then[, else]"),
    ("time", "'format'[, seconds]"),
    ("query", "each, 'separator'"),
    ("parameters", "each, 'separator'"),
    ("segments", "each, 'separator'"),
    ("headers", "'names', each, 'separator'"),
];

const PARTS: &[(&str, Part)] = &[
    ("request.method", Part::Method),
    ("request.host", Part::Host),
    ("request.path", Part::Path),
    ("request.query", Part::Query),
    ("request.body", Part::Body),
    ("request.bodySha256", Part::BodySha256),
    ("request.unixTime", Part::UnixTime),
    ("request.date", Part::Date),
    ("request.nonce", Part::Nonce),
    ("request.region", Part::Region),
    ("request.service", Part::Service),
    ("item.name", Part::ItemName),
    ("item.value", Part::ItemValue),
];

/// A computation whose result is bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expression {
    Text(String),
    Field(String),
    Part(Part),
    Join(Vec<Self>),
    Apply(Function, Box<Self>),
    /// The key, then the data.
    Hmac(Digest, Box<[Self; 2]>),
    /// The second if the first is not empty, and else the third.
    If(Box<[Self; 3]>),
    Time {
        format: String,
        offset_seconds: i32,
    },
    List {
        items: Items,
        each: Box<Self>,
        separator: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Method,
    Host,
    Path,
    Query,
    Body,
    BodySha256,
    UnixTime,
    Date,
    Nonce,
    Region,
    Service,
    ItemName,
    ItemValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Function {
    Md5,
    Hash(Digest),
    Encode(Encoding),
    Percent { kept: String },
    Lower,
    Upper,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Items {
    Query,
    /// The query's and the form's.
    Parameters,
    Segments,
    /// Lower-case names, each of which may end in `*`.
    Headers(Vec<String>),
}

impl Expression {
    /// The part of a request with this name, or else the field.
    pub(super) fn named(name: &str) -> Self {
        let part = PARTS.iter().find(|(known, _)| *known == name);
        part.map_or_else(|| Self::Field(name.to_owned()), |(_, part)| Self::Part(*part))
    }

    pub(super) fn inputs(&self) -> &[Self] {
        match self {
            Self::Text(_) | Self::Field(_) | Self::Part(_) | Self::Time { .. } => &[],
            Self::Join(parts) => parts,
            Self::Apply(_, input) | Self::List { each: input, .. } => std::slice::from_ref(input),
            Self::Hmac(_, inputs) => &**inputs,
            Self::If(inputs) => &**inputs,
        }
    }

    /// Itself, and every step within.
    pub(super) fn steps(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.inputs().iter().flat_map(Self::steps)).collect()
    }

    /// Whether its inputs cannot be worked out from its result.
    pub fn is_one_way(&self) -> bool {
        matches!(self, Self::Hmac(..) | Self::Apply(Function::Md5 | Function::Hash(_), _))
    }

    fn call(name: &str, arguments: &[Self]) -> Option<Self> {
        use Digest::{Sha1, Sha256, Sha512};
        let apply = |function, input: &Self| Self::Apply(function, input.clone().into());
        let hmac = |digest, key: &Self, data: &Self| {
            Self::Hmac(digest, [key.clone(), data.clone()].into())
        };
        let list = |items, each: &Self, separator: &String| Self::List {
            items,
            each: each.clone().into(),
            separator: separator.clone(),
        };
        let time =
            |format: &String, offset_seconds| Self::Time { format: format.clone(), offset_seconds };
        Some(match (name, arguments) {
            ("md5", [data]) => apply(Function::Md5, data),
            ("sha1", [data]) => apply(Function::Hash(Sha1), data),
            ("sha256", [data]) => apply(Function::Hash(Sha256), data),
            ("sha512", [data]) => apply(Function::Hash(Sha512), data),
            ("hmacSha1", [key, data]) => hmac(Sha1, key, data),
            ("hmacSha256", [key, data]) => hmac(Sha256, key, data),
            ("hmacSha512", [key, data]) => hmac(Sha512, key, data),
            ("hex", [data]) => apply(Function::Encode(Encoding::Hex), data),
            ("base64", [data]) => apply(Function::Encode(Encoding::Base64), data),
            ("percent", [data]) => apply(Function::Percent { kept: UNRESERVED.into() }, data),
            ("percent", [data, Self::Text(kept)]) => {
                apply(Function::Percent { kept: kept.clone() }, data)
            }
            ("lower", [text]) => apply(Function::Lower, text),
            ("upper", [text]) => apply(Function::Upper, text),
            ("if", [text, then]) => {
                Self::If([text.clone(), then.clone(), Self::Text(String::new())].into())
            }
            ("if", [text, then, or]) => Self::If([text.clone(), then.clone(), or.clone()].into()),
            ("time", [Self::Text(format)]) => time(format, 0),
            ("time", [Self::Text(format), Self::Text(offset)]) => {
                time(format, offset.parse().ok()?)
            }
            ("query", [each, Self::Text(between)]) => list(Items::Query, each, between),
            ("parameters", [each, Self::Text(between)]) => list(Items::Parameters, each, between),
            ("segments", [each, Self::Text(between)]) => list(Items::Segments, each, between),
            ("headers", [Self::Text(names), each, Self::Text(between)]) => {
                let names = names.split_whitespace().map(str::to_ascii_lowercase).collect();
                list(Items::Headers(names), each, between)
            }
            _ => return None,
        })
    }
}

/// `time` in UTC, in a strftime format.
pub fn format_time(format: &str, time: jiff::Timestamp) -> Result<String, String> {
    jiff::fmt::strtime::format(format, time)
        .map_err(|error| format!("{format:?} is not a time format ({error})"))
}

/// Reads the templates of one signer.
pub(super) struct Parser<'a> {
    values: &'a BTreeMap<String, String>,
    /// The values that are being expanded. After an error, the last is the one at fault.
    pub open: Vec<&'a str>,
    /// Every name that was read, other than a part of the request.
    pub names: BTreeSet<&'a str>,
    steps: usize,
    in_list: bool,
}

type Parsed = Result<Expression, String>;

impl<'a> Parser<'a> {
    pub(super) fn new(values: &'a BTreeMap<String, String>) -> Self {
        Self { values, open: Vec::new(), names: BTreeSet::new(), steps: 0, in_list: false }
    }

    pub(super) fn parse(&mut self, mut text: &'a str, depth: usize) -> Parsed {
        if text.len() > MAX_TEMPLATE_BYTES {
            return Err(format!(
                "it is over the limit of {MAX_TEMPLATE_BYTES} bytes; split it into values"
            ));
        }
        self.template(&mut text, false, depth)
    }

    fn template(&mut self, rest: &mut &'a str, quoted: bool, depth: usize) -> Parsed {
        let (mut parts, mut text) = (Vec::new(), String::new());
        let flush =
            |text: &mut String| (!text.is_empty()).then(|| Expression::Text(std::mem::take(text)));
        loop {
            let mut characters = rest.chars();
            let next = characters.next();
            *rest = characters.as_str();
            match next {
                None if quoted => return Err("a quote is not closed; add '".into()),
                None => break,
                Some('\'') if quoted && !skip(rest, '\'') => break,
                Some('{') if !skip(rest, '{') => {
                    parts.extend(flush(&mut text));
                    parts.push(self.expression(rest, depth + 1)?);
                    expect(rest, '}')?;
                }
                Some('}') if !skip(rest, '}') => {
                    return Err("a } closes nothing; write }} for a plain one".into());
                }
                Some(plain) => text.push(plain),
            }
        }
        parts.extend(flush(&mut text));
        Ok(match parts.len() {
            0 | 1 => parts.pop().unwrap_or(Expression::Text(text)),
            _ => Expression::Join(parts),
        })
    }

    fn expression(&mut self, rest: &mut &'a str, depth: usize) -> Parsed {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(format!(
                "the signer is over the limit of {MAX_STEPS} steps, counting a value at each use"
            ));
        }
        if depth > MAX_DEPTH {
            return Err(format!("it is nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        *rest = rest.trim_start();
        if skip(rest, '\'') {
            return self.template(rest, true, depth);
        }
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '-'));
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        *rest = after.trim_start();
        if word.is_empty() {
            Err(expected("a name, a function or 'text'", rest))
        } else if word.parse::<i64>().is_ok() {
            Ok(Expression::Text(word.to_owned()))
        } else if skip(rest, '(') {
            self.call(word, rest, depth)
        } else {
            self.name(word, depth)
        }
    }

    fn name(&mut self, name: &'a str, depth: usize) -> Parsed {
        if let Some(text) = self.values.get(name) {
            if self.open.contains(&name) {
                return Err(format!("{name} is defined by itself"));
            }
            self.names.insert(name);
            self.open.push(name);
            let value = self.parse(text, depth)?;
            self.open.pop();
            return Ok(value);
        }
        match Expression::named(name) {
            Expression::Part(Part::ItemName | Part::ItemValue) if !self.in_list => {
                Err(format!("{name} has a value only inside a list, such as query(...)"))
            }
            Expression::Field(_) if name.starts_with("request.") || name.starts_with("item.") => {
                Err(unknown_name("part", name, PARTS.iter().map(|(name, _)| *name)).message)
            }
            field @ Expression::Field(_) => {
                self.names.insert(name);
                Ok(field)
            }
            part => Ok(part),
        }
    }

    fn call(&mut self, name: &str, rest: &mut &'a str, depth: usize) -> Parsed {
        let Some((_, usage)) = FUNCTIONS.iter().find(|(known, _)| *known == name) else {
            let known = FUNCTIONS.iter().map(|(name, _)| *name);
            return Err(unknown_name("function", name, known).message);
        };
        let is_list = matches!(name, "query" | "parameters" | "segments" | "headers");
        let was_in_list = self.in_list;
        if is_list && was_in_list {
            return Err(format!("{name}(...) cannot be inside another list"));
        }
        self.in_list |= is_list;
        let mut arguments = vec![self.expression(rest, depth + 1)?];
        while expect(rest, ',').is_ok() {
            arguments.push(self.expression(rest, depth + 1)?);
        }
        expect(rest, ')')?;
        self.in_list = was_in_list;
        let call =
            Expression::call(name, &arguments).ok_or_else(|| format!("write {name}({usage})"))?;
        if let Expression::Time { format, offset_seconds } = &call {
            format_time(format, jiff::Timestamp::UNIX_EPOCH)?;
            if !(-MAX_OFFSET_SECONDS..=MAX_OFFSET_SECONDS).contains(offset_seconds) {
                return Err(format!(
                    "the offset is over the limit of {MAX_OFFSET_SECONDS} seconds"
                ));
            }
        }
        Ok(call)
    }
}

fn skip(rest: &mut &str, wanted: char) -> bool {
    rest.strip_prefix(wanted).map(|after| *rest = after).is_some()
}

fn expect(rest: &mut &str, wanted: char) -> Result<(), String> {
    *rest = rest.trim_start();
    if skip(rest, wanted) { Ok(()) } else { Err(expected(&wanted.to_string(), rest)) }
}

fn expected(what: &str, rest: &str) -> String {
    match rest.chars().take(20).collect::<String>().as_str() {
        "" => format!("expected {what} at the end"),
        next => format!("expected {what} before {next:?}"),
    }
}
