use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Error, ErrorKind, Result};

const EXCERPT_CHARS: usize = 300;

/// A whole reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the cloud's reply cannot be read: {why}"))
}

impl Response {
    /// A reply with no headers, for a test.
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string().into_bytes() }
    }

    /// The value of a header, by its name in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// The body as text.
    pub fn text(&self) -> Result<&str> {
        let text = std::str::from_utf8(&self.body).map_err(unreadable)?;
        Ok(text.trim_start_matches('\u{feff}'))
    }

    /// The body as JSON.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(self.text()?).map_err(unreadable)
    }

    /// One member of a JSON object, which must be there.
    pub fn member<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<T> {
        let members: BTreeMap<String, &RawValue> = self.json()?;
        let member = members.get(key).ok_or_else(|| unreadable(format!("it has no {key:?}")))?;
        serde_json::from_str(member.get()).map_err(unreadable)
    }

    /// The error that the cloud reports with this `code` and `message`. Its kind comes from the
    /// status; change it where the cloud's code knows better.
    pub fn refusal(&self, code: &str, message: &str) -> Error {
        let seconds = self.header("retry-after").and_then(|value| value.parse().ok());
        Error {
            retry_after: seconds.map(Duration::from_secs),
            ..Error::from_status(self.status, code, message)
        }
    }

    /// The error for a reply that is not in the cloud's own form, such as a gateway's page. It never
    /// says that a thing does not exist, nor that a request was wrong.
    pub fn unexplained(&self) -> Error {
        let text = String::from_utf8_lossy(&self.body);
        let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
        let excerpt: String = words.take(EXCERPT_CHARS).collect();
        let message = format!("status {}: {excerpt}", self.status);
        let error = self.refusal("", message.trim_end_matches([':', ' '])).with_not_found(false);
        if matches!(self.status, 401 | 403 | 429) {
            error
        } else {
            error.with_kind(ErrorKind::Unavailable)
        }
    }
}
