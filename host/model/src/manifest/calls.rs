use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Template, yes};

const METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"];

/// One host, and the calls that a driver may make to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
#[non_exhaustive]
pub struct HostRule {
    /// `https://`, a host name and an optional base path; or `{field}` and an optional path, to take
    /// the origin from the connection.
    pub url: Template,
    /// False for a host that must not be sent the credentials.
    #[serde(default = "yes")]
    pub credentials: bool,
    /// The service's name in an AWS signature.
    pub service: Option<String>,
    /// Whether the cloud takes paths in any letter case.
    #[serde(default)]
    pub ignore_case: bool,
    /// Whether a connection may leave out a field of the URL, and so go without this host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Calls that change nothing.
    #[serde(default)]
    pub reads: Vec<Call>,
    /// Calls that may change something.
    #[serde(default)]
    pub writes: Vec<Call>,
}

/// Whether a call may change something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It changes nothing.
    Read,
    /// It may.
    Write,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

impl HostRule {
    /// Every call, reads first.
    pub fn calls(&self) -> impl Iterator<Item = (Access, &Call)> {
        let reads = self.reads.iter().map(|call| (Access::Read, call));
        reads.chain(self.writes.iter().map(|call| (Access::Write, call)))
    }

    /// The credential field that the origin comes from, if the connection chooses it.
    pub fn origin_field(&self) -> Option<&str> {
        self.url.origin_field()
    }
}

/// A method, a path pattern and the parameters or headers that pick an action:
/// `GET /servers/{id}`, `POST / Action=RunInstances&DryRun=true` or `POST / X-Action:RunInstances`.
///
/// `{name}` stands for one segment or a part of one; if `name` is a field of the connection, for that
/// field's value alone. A last segment `{name..}` stands for one segment or more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub struct Call {
    text: String,
    method: String,
    segments: Vec<Segment>,
    parameters: Vec<(String, String)>,
    headers: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Literal(String),
    Value { before: String, name: String, after: String },
    Rest,
}

impl Segment {
    fn parse(text: &str) -> Result<Self, String> {
        let plain = |part: &str| !part.contains(['{', '}', '*', '?', '#', '%', '\\']);
        if plain(text) && text != "." && text != ".." {
            return Ok(Self::Literal(text.to_owned()));
        }
        let parts = text.split_once('{').and_then(|(a, rest)| Some((a, rest.split_once('}')?)));
        match parts {
            Some(("", (name, ""))) if name.ends_with("..") && plain(name) => Ok(Self::Rest),
            Some((before, (name, after))) if [before, name, after].into_iter().all(plain) => {
                Ok(Self::Value { before: before.into(), name: name.into(), after: after.into() })
            }
            _ => Err(format!(
                "{text:?} is not a path segment; write plain text with at most one {{name}}, and \
                 leave the query out"
            )),
        }
    }
}

impl Call {
    /// The method, in capitals.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The parameters, of the query or of a form, that a request must have.
    pub fn parameters(&self) -> &[(String, String)] {
        &self.parameters
    }

    /// The headers that a request must have. Names are in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// Whether the decoded `path` fits. `field` gives the value of a connection's field.
    #[doc(hidden)]
    pub fn matches_path<'a>(
        &self,
        path: &[impl AsRef<str>],
        ignore_case: bool,
        field: impl Fn(&str) -> Option<&'a str>,
    ) -> bool {
        let same = |a: &str, b: &str| if ignore_case { a.eq_ignore_ascii_case(b) } else { a == b };
        let mut path = path.iter().map(AsRef::as_ref);
        let all_fit = self.segments.iter().all(|segment| {
            let Some(given) = path.next() else { return false };
            match segment {
                Segment::Literal(text) => same(text, given),
                Segment::Rest => !given.is_empty() && path.by_ref().all(|next| !next.is_empty()),
                Segment::Value { before, name, after } => given
                    .split_at_checked(before.len())
                    .filter(|(start, _)| same(start, before))
                    .and_then(|(_, rest)| {
                        rest.split_at_checked(rest.len().checked_sub(after.len())?)
                    })
                    .filter(|(value, end)| !value.is_empty() && same(end, after))
                    .is_some_and(|(value, _)| field(name).is_none_or(|bound| same(bound, value))),
            }
        });
        all_fit && path.next().is_none()
    }

    /// Orders calls that fit one request: the greater says more about it.
    #[doc(hidden)]
    pub fn specificity(&self) -> (usize, usize) {
        let literal_bytes = self.segments.iter().map(|segment| match segment {
            Segment::Literal(text) => text.len(),
            Segment::Value { before, after, .. } => before.len() + after.len(),
            Segment::Rest => 0,
        });
        (self.parameters.len() + self.headers.len(), literal_bytes.sum())
    }

    pub(super) fn placeholder_names(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Value { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }
}

impl TryFrom<String> for Call {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let words: Vec<&str> = text.split_whitespace().collect();
        let is_header = |word: &&&str| word.contains(':') && !word.contains('=');
        let count = words.iter().skip(2).rev().take_while(is_header).count();
        let (start, headers) = words.split_at(words.len() - count);
        let (method, path, parameters) = match *start {
            [method, path] => (method, path, ""),
            [method, path, parameters] => (method, path, parameters),
            _ => {
                return Err(format!(
                    "write {text:?} as a method and a path: \"GET /servers/{{id}}\""
                ));
            }
        };
        if !METHODS.contains(&method) {
            return Err(crate::unknown_name("method", method, METHODS).message);
        }
        let path = path.strip_prefix('/').ok_or("start the path with a slash")?;
        let segments = path.split('/').map(Segment::parse).collect::<Result<Vec<_>, _>>()?;
        if segments.iter().rev().skip(1).any(|segment| *segment == Segment::Rest) {
            return Err("only the last segment of a path can be {name..}".into());
        }
        let parameters = parameters
            .split_terminator('&')
            .map(|pair| pair.split_once('=').map(|(key, value)| (key.into(), value.into())))
            .collect::<Option<_>>()
            .ok_or("write parameters as Name=value&Other=value")?;
        let headers = parse_headers(headers)?;
        Ok(Self { method: method.to_owned(), segments, parameters, headers, text: words.join(" ") })
    }
}

fn parse_headers(words: &[&str]) -> Result<Vec<(String, String)>, String> {
    let mut headers = Vec::new();
    for (name, value) in words.iter().filter_map(|word| word.split_once(':')) {
        let name = name.to_ascii_lowercase();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if name.is_empty() || value.is_empty() || !is_plain {
            return Err("write a header as Name:value, with no blank".into());
        }
        if headers.iter().any(|(other, _)| *other == name) {
            return Err(format!("the header {name} is named twice; remove one"));
        }
        headers.push((name, value.to_owned()));
    }
    Ok(headers)
}

impl From<Call> for String {
    fn from(call: Call) -> Self {
        call.text
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(call: &str, path: &str) -> bool {
        let path: Vec<&str> = path.split('/').skip(1).collect();
        let field = |name: &str| (name == "project").then_some("mine");
        Call::try_from(call.to_owned()).unwrap().matches_path(&path, false, field)
    }

    #[test]
    fn a_placeholder_is_exactly_one_segment() {
        assert!(fits("GET /servers/{id}", "/servers/7"));
        for path in ["/servers", "/servers/", "/servers/7/", "/servers/7/actions", "/Servers/7"] {
            assert!(!fits("GET /servers/{id}", path), "{path}");
        }
    }

    #[test]
    fn a_placeholder_named_after_a_field_is_that_value_alone() {
        assert!(fits("GET /projects/{project}", "/projects/mine"));
        assert!(!fits("GET /projects/{project}", "/projects/theirs"));
    }

    #[test]
    fn rests_and_suffixes_match() {
        assert!(fits("GET /a/{rest..}", "/a/b/c"));
        assert!(!fits("GET /a/{rest..}", "/a"));
        assert!(fits("POST /vm/{id}:stop", "/vm/7:stop"));
        assert!(!fits("POST /vm/{id}:stop", "/vm/7:delete"));
        assert!(!fits("POST /vm/{id}:stop", "/vm/:stop"));
    }

    #[test]
    fn malformed_calls_are_refused() {
        assert!(Call::try_from("GET /{{a..}".to_owned()).is_err());
        for call in ["/a", "get /a", "GET a", "GET /*", "GET /a?b=c", "GET /..", "GET /{a..}/b"] {
            assert!(Call::try_from(call.to_owned()).is_err(), "{call}");
        }
    }
}
