//! Errors, the envelope, and parameters.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::framework::{Fields, Invalid, Request, Response, json_reply, reply};

pub type Reply = Result<Response, Error>;

/// A VM's options, or a request's parameters. Proxmox holds every value as text.
pub type Options = BTreeMap<String, String>;

pub enum Error {
    /// A 500, as is nearly every error.
    Died(String),
    Forbidden(String),
    Parameter(Invalid),
    NotImplemented(String),
}

impl Error {
    pub fn parameter(name: &str, problem: impl Into<String>) -> Error {
        Error::Parameter(Invalid::new(name, problem))
    }

    pub fn into_response(self) -> Response {
        let body = |message: &str| json!({"data": null, "message": format!("{message}\n")});
        match self {
            Error::Died(message) => json_reply(500, &body(&message)),
            Error::Forbidden(what) => {
                json_reply(403, &body(&format!("Permission check failed ({what})")))
            }
            Error::NotImplemented(message) => json_reply(501, &body(&message)),
            Error::Parameter(Invalid { field, problem }) => {
                let mut body = body("Parameter verification failed.");
                body["errors"] = json!({field: problem});
                json_reply(400, &body)
            }
        }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        Error::Parameter(invalid)
    }
}

impl From<String> for Error {
    fn from(message: String) -> Error {
        Error::Died(message)
    }
}

pub fn data(value: impl Into<Value>) -> Reply {
    reply(200, "data", value.into())
}

/// The members of a JSON body, which must all be among `known`.
pub fn parameters(request: &Request, known: &str) -> Result<Options, Error> {
    let body = request.json()?;
    Fields::of(body, known).map_err(|Invalid { field, .. }| {
        let problem =
            "property is not defined in schema and the schema does not allow additional properties";
        Error::parameter(&field, problem)
    })?;
    let read = |(name, value): (&String, &Value)| match value {
        Value::String(text) => Ok((name.clone(), text.clone())),
        Value::Number(number) => Ok((name.clone(), number.to_string())),
        _ => Err(Error::parameter(name, "type check failed")),
    };
    body.as_object().into_iter().flatten().map(read).collect()
}

pub fn vmid(text: &str) -> Result<u32, Error> {
    let vmid = text.parse().ok().filter(|it| (100..1_000_000_000).contains(it));
    vmid.ok_or_else(|| {
        Error::parameter("vmid", "invalid format - value does not look like a valid VM ID\n")
    })
}

/// A string such as `virtio,bridge=vmbr0`: its first part, and the keys that follow.
pub fn properties(text: &str) -> (&str, BTreeMap<&str, &str>) {
    let mut parts = text.split(',');
    let first = parts.next().unwrap_or_default();
    (first, parts.map(|part| part.split_once('=').unwrap_or((part, ""))).collect())
}
