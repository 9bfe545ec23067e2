//! OVHcloud's error envelope.

use crate::framework::{Invalid, Response, json_reply};
use serde_json::{Value, json};

pub type Answer<T = Value> = Result<T, Fault>;

pub struct Fault {
    status: u16,
    message: String,
    missing_right: Option<String>,
}

impl Fault {
    pub fn new(status: u16, message: impl Into<String>) -> Fault {
        Fault { status, message: message.into(), missing_right: None }
    }

    pub fn not_found(what: &str, id: &str) -> Fault {
        Fault::new(404, format!("{what} {id} not found"))
    }

    pub fn not_granted(right: String) -> Fault {
        Fault { missing_right: Some(right), ..Fault::new(403, "User not granted for this request") }
    }

    pub fn reply(self) -> Response {
        let class = match self.status {
            401 => "Client::Unauthorized",
            403 => "Client::Forbidden",
            404 => "Client::NotFound",
            429 => "Client::TooManyRequests",
            _ => "Client::BadRequest",
        };
        let mut body = json!({"class": class, "message": self.message});
        if let Some(right) = self.missing_right {
            body["details"] = json!({"unauthorizedActionsByAuthentication": "", "unauthorizedActionsByIAM": right});
        }
        json_reply(self.status, &body)
    }
}

impl From<Invalid> for Fault {
    fn from(invalid: Invalid) -> Fault {
        Fault::new(400, format!("invalid: {}", String::from(invalid)))
    }
}
