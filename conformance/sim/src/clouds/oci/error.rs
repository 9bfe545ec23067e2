//! Oracle's error envelope.

use serde_json::json;

use crate::framework::{Invalid, Response, json_reply};

pub type Answer<T = Response> = Result<T, Fault>;

pub struct Fault {
    status: u16,
    code: &'static str,
    message: String,
}

impl Fault {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Fault {
        Fault { status, code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Fault {
        Fault::new(400, "InvalidParameter", message)
    }

    /// The one answer both for what does not exist and for what is not permitted.
    pub fn unknown() -> Fault {
        let message = "Authorization failed or requested resource not found.";
        Fault::new(404, "NotAuthorizedOrNotFound", message)
    }

    /// The same, of something that the body names.
    pub fn related(id: &str) -> Fault {
        let message =
            format!("The resource {id} does not exist or you are not authorized to access it.");
        Fault::new(400, "RelatedResourceNotAuthorizedOrNotFound", message)
    }

    pub fn too_many_requests() -> Fault {
        Fault::new(429, "TooManyRequests", "Too many requests for the user")
    }

    pub fn reply(self) -> Response {
        json_reply(self.status, &json!({"code": self.code, "message": self.message}))
    }
}

impl From<Invalid> for Fault {
    fn from(invalid: Invalid) -> Fault {
        let code = match (invalid.field.as_str(), invalid.problem.as_str()) {
            ("", _) => "CannotParseRequest",
            (_, "is required") => "MissingParameter",
            _ => "InvalidParameter",
        };
        Fault::new(400, code, String::from(invalid))
    }
}
