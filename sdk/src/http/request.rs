use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Explain, Request, Response, encode};
use crate::{Error, ErrorKind, Result, backend};

/// A member that is `null` is left out, so that an `Option` in `json!` is an optional field.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl Request {
    pub(super) fn new(
        method: &str,
        url: String,
        explain: Explain,
        headers: &[(String, String)],
    ) -> Self {
        Self {
            method: method.into(),
            url,
            headers: headers.to_vec(),
            default_headers: headers.iter().map(|(name, _)| name.clone()).collect(),
            body: Vec::new(),
            explain,
            unwritable: None,
        }
    }

    /// Adds a parameter to the query, encoded.
    pub fn query(mut self, key: &str, value: impl Display) -> Self {
        let joint = if self.url.contains('?') { '&' } else { '?' };
        self.url = format!("{}{joint}{}={}", self.url, encode(key), encode(value));
        self
    }

    /// Adds a parameter if it has a value.
    pub fn query_if(self, key: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.query(key, value),
            None => self,
        }
    }

    /// Adds a header, in place of any [default](super::Api::default_header) of that name.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        if let Some(at) = self.default_headers.iter().position(|it| it.eq_ignore_ascii_case(name)) {
            let replaced = self.default_headers.remove(at);
            self.headers.retain(|(other, _)| *other != replaced);
        }
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }.header("content-type", content_type)
    }

    /// Sets a JSON body. Members that are `null` are left out; to send one, use [`body`](Self::body).
    pub fn json_body(self, body: &impl Serialize) -> Self {
        match serde_json::to_value(body) {
            Ok(mut json) => {
                drop_nulls(&mut json);
                self.body("application/json", json.to_string())
            }
            Err(error) => Self {
                unwritable: Some(Error::invalid(format!("cannot write a request: {error}"))),
                ..self
            },
        }
    }

    /// Sets a form as the body.
    pub fn form_body(self, pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> Self {
        let pairs: Vec<String> = pairs
            .into_iter()
            .map(|(key, value)| format!("{}={}", encode(key), encode(value)))
            .collect();
        // Some servers check a signature against the form as they would write it, with + for a blank.
        self.body("application/x-www-form-urlencoded", pairs.join("&").replace("%20", "+"))
    }

    /// Sends it, and gives the reply whatever its status.
    pub fn send_unchecked(&self) -> Result<Response> {
        match &self.unwritable {
            Some(error) => Err(error.clone()),
            None => backend::send(self),
        }
    }

    /// Sends it. A reply that is not a success becomes the cloud's error.
    pub fn send(&self) -> Result<Response> {
        let reply = self.send_unchecked()?;
        if (200..300).contains(&reply.status) {
            return Ok(reply);
        }
        Err((self.explain)(&reply).unwrap_or_else(|| reply.unexplained()))
    }

    /// Sends it; `None` if the cloud itself says that there is no such thing.
    pub fn send_optional(&self) -> Result<Option<Response>> {
        match self.send() {
            Err(error) if error.not_found => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Sends it, and reads the reply as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(&self.send()?)
    }

    /// Sends it, and reads the reply as JSON; `None` if the cloud itself says that there is no such thing.
    pub fn optional<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.send_optional()?.map(|reply| self.read(&reply)).transpose()
    }

    /// Like [`json`](Self::json), for a reply that wraps its content: `{"server": ...}`.
    pub fn member<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.send()?.member(key).map_err(|error| self.unreadable(error))
    }

    /// Like [`optional`](Self::optional), for a reply that wraps its content.
    pub fn optional_member<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let reply = self.send_optional()?;
        reply.map(|reply| reply.member(key).map_err(|error| self.unreadable(error))).transpose()
    }

    fn read<T: DeserializeOwned>(&self, reply: &Response) -> Result<T> {
        reply.json().map_err(|error| self.unreadable(error))
    }

    fn unreadable(&self, error: Error) -> Error {
        let kind =
            if self.method == "GET" { ErrorKind::Unavailable } else { ErrorKind::OutcomeUnknown };
        let place = self.url.split('?').next().unwrap_or_default();
        Error::new(kind, format!("{} {place}: {error}", self.method))
    }
}
