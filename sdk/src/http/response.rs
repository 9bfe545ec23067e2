use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Response;
use crate::{Error, ErrorKind, Result};

const EXCERPT_CHARS: usize = 300;

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the cloud's reply cannot be read: {why}"))
}

fn required<T>(member: Option<T>, key: &str) -> Result<T> {
    member.ok_or_else(|| unreadable(format!("it has no {key:?}")))
}

/// Reads the members of those names, and passes over the others.
struct Picker<'k, A, B> {
    first: &'k str,
    second: Option<&'k str>,
    types: PhantomData<(A, B)>,
}

impl<'a, A: Deserialize<'a>, B: Deserialize<'a>> Visitor<'a> for Picker<'_, A, B> {
    type Value = (Option<A>, Option<B>);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> std::result::Result<Self::Value, M::Error> {
        let mut found = (None, None);
        while let Some(key) = map.next_key::<String>()? {
            if key == self.first {
                found.0 = Some(map.next_value()?);
            } else if Some(key.as_str()) == self.second {
                found.1 = Some(map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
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
        let (member, _) = self.pick::<T, IgnoredAny>(key, None)?;
        required(member, key)
    }

    /// Two members, such as a page's items and its cursor, in one pass over the body.
    pub fn members<'a, A: Deserialize<'a>, B: Deserialize<'a>>(
        &'a self,
        first: &str,
        second: &str,
    ) -> Result<(A, B)> {
        let found = self.pick(first, Some(second))?;
        Ok((required(found.0, first)?, required(found.1, second)?))
    }

    fn pick<'a, A: Deserialize<'a>, B: Deserialize<'a>>(
        &'a self,
        first: &str,
        second: Option<&str>,
    ) -> Result<(Option<A>, Option<B>)> {
        let mut json = serde_json::Deserializer::from_str(self.text()?);
        let found = json.deserialize_map(Picker { first, second, types: PhantomData });
        found.and_then(|found| json.end().map(|()| found)).map_err(unreadable)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_found_in_any_order_and_only_in_a_whole_object() {
        let read = |body: &str| Response::new(200, body).members::<Vec<u8>, Option<u8>>("a", "b");
        assert_eq!(read(r#"{"b":null,"c":{"a":1},"a":[1]}"#), Ok((vec![1], None)));
        for body in [r#"{"a":[1]}"#, r#"{"a":[1],"b":2"#, r#"{"a":[1],"b":2}x"#, "[[1],2]", ""] {
            assert!(read(body).is_err(), "{body}");
        }
    }
}
