//! Requests taken apart, and replies put together.

use std::net::IpAddr;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Fields, Invalid};

pub type Response = http::Response<Vec<u8>>;

pub struct Request {
    pub method: String,
    /// In lower case, without the port.
    pub host: String,
    /// As sent, still percent-encoded.
    pub path: String,
    /// As sent, without the question mark.
    pub raw_query: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    segments: Vec<String>,
    json: Option<Value>,
}

impl From<http::Request<Vec<u8>>> for Request {
    fn from(request: http::Request<Vec<u8>>) -> Request {
        let (head, body) = request.into_parts();
        let authority = head.headers.get("host").and_then(|host| host.to_str().ok());
        let authority = authority.and_then(|host| host.parse::<http::uri::Authority>().ok());
        let host = authority.as_ref().map(|it| it.host()).or(head.uri.host()).unwrap_or_default();
        let path = head.uri.path();
        let raw_query = head.uri.query().unwrap_or_default();
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        Request {
            method: head.method.to_string(),
            host: host.to_ascii_lowercase(),
            path: path.to_owned(),
            raw_query: raw_query.to_owned(),
            query: form_urlencoded::parse(raw_query.as_bytes()).into_owned().collect(),
            segments: path.split('/').skip(1).map(decode).collect(),
            headers: head.headers,
            json: serde_json::from_slice(&body).ok(),
            body,
        }
    }
}

impl Request {
    /// The decoded parts of the path, to match with a slice pattern.
    pub fn segments(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    /// False for an address or `localhost`, which is how a person reaches a served simulation.
    pub fn names_a_public_host(&self) -> bool {
        self.host.contains('.') && self.host.parse::<IpAddr>().is_err()
    }

    /// Whether it is meant for that one of the cloud's hosts.
    pub fn is_for(&self, host: &str) -> bool {
        self.host == host || !self.names_a_public_host()
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.method.as_str(), "GET" | "HEAD")
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn bearer(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.params(name).first().copied()
    }

    pub fn params(&self, name: &str) -> Vec<&str> {
        let named = self.query.iter().filter(|(key, _)| key == name);
        named.map(|(_, value)| value.as_str()).collect()
    }

    /// Whether a filter in the query lets the value through. An absent filter does.
    pub fn admits(&self, name: &str, value: &str) -> bool {
        let mut wanted = self.query.iter().filter(|(key, _)| key == name).peekable();
        wanted.peek().is_none() || wanted.any(|(_, wanted)| wanted == value)
    }

    pub fn number_param(&self, name: &str) -> Result<Option<usize>, Invalid> {
        let number = self.param(name).map(str::parse).transpose();
        number.map_err(|_| Invalid::new(name, "must be a whole number"))
    }

    /// Refuses a query parameter that is not among `known`, names separated by spaces.
    pub fn only_params(&self, known: &str) -> Result<(), Invalid> {
        match self.query.iter().find(|(key, _)| !known.split_whitespace().any(|name| name == key)) {
            Some((key, _)) => Err(Invalid::new(key, "is not a known parameter")),
            None => Ok(()),
        }
    }

    /// The query with one parameter set, for a link to another page.
    pub fn query_with(&self, name: &str, value: impl ToString) -> String {
        form_urlencoded::Serializer::new(String::new())
            .append_pair(name, &value.to_string())
            .extend_pairs(self.query.iter().filter(|(key, _)| key != name))
            .finish()
    }

    pub fn has_content_type(&self, media_type: &str) -> bool {
        let given = self.header("content-type").and_then(|value| value.split(';').next());
        given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
    }

    /// The body, which must be JSON and say so.
    pub fn json(&self) -> Result<&Value, Invalid> {
        let declared = self.has_content_type("application/json");
        Invalid::unless(declared, "", "the Content-Type must be application/json")?;
        self.json.as_ref().ok_or_else(|| Invalid::new("", "the body is not JSON"))
    }

    /// The body, as an object whose members are all among `known`.
    pub fn fields(&self, known: &str) -> Result<Fields<'_>, Invalid> {
        Fields::of(self.json()?, known)
    }

    /// The body, which must be a URL-encoded form and say so.
    pub fn form(&self) -> Result<Vec<(String, String)>, Invalid> {
        let declared = self.has_content_type("application/x-www-form-urlencoded");
        Invalid::unless(declared, "", "the body must be a URL-encoded form")?;
        Ok(form_urlencoded::parse(&self.body).into_owned().collect())
    }
}

pub fn empty_reply(status: u16) -> Response {
    let mut response = Response::default();
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

pub fn text_reply(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Response {
    empty_reply(status).map(|_| body.into()).with_header("content-type", content_type)
}

pub fn json_reply(status: u16, body: &Value) -> Response {
    text_reply(status, "application/json", serde_json::to_vec(body).unwrap_or_default())
}

pub fn ok<Error>(body: Value) -> Result<Response, Error> {
    Ok(json_reply(200, &body))
}

/// A body that wraps `value` in an object.
pub fn reply<Error>(status: u16, key: &str, value: Value) -> Result<Response, Error> {
    Ok(json_reply(status, &json!({key: value})))
}

pub trait WithHeader {
    fn with_header(self, name: &str, value: impl ToString) -> Self;
}

impl WithHeader for Response {
    fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        let header = (HeaderName::try_from(name), HeaderValue::try_from(value.to_string()));
        if let (Ok(name), Ok(value)) = header {
            self.headers_mut().insert(name, value);
        }
        self
    }
}
