//! Azure Resource Manager's error envelope.

use serde_json::json;

use crate::framework::{Invalid, Response, WithHeader, json_reply};

pub type Answer<T = Response> = Result<T, Fault>;

pub struct Fault {
    status: u16,
    code: &'static str,
    message: String,
    detail: Option<(&'static str, String)>,
}

impl Fault {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Fault {
        Fault { status, code, message: message.into(), detail: None }
    }

    pub fn bad(code: &'static str, message: impl Into<String>) -> Fault {
        Fault::new(400, code, message)
    }

    /// A 429 that is no rate limit: another write to a network resource has not ended.
    pub fn retryable(code: &'static str, message: String) -> Fault {
        let fault = Fault::new(429, "RetryableError", "A retryable error occurred.");
        Fault { detail: Some((code, message)), ..fault }
    }

    pub fn not_found(resource_type: &str, name: &str) -> Fault {
        let message = format!(
            "The Resource '{resource_type}/{name}' under resource group '{}' was not found. For \
             more details please go to https://aka.ms/ARMResourceNotFoundFix",
            super::GROUP
        );
        Fault::new(404, "ResourceNotFound", message)
    }

    pub fn reference(id: &str) -> Fault {
        let message = format!(
            "Resource {id} referenced by the request was not found. Please make sure that the \
             referenced resource exists, and that both resources are in the same region."
        );
        Fault::bad("InvalidResourceReference", message)
    }

    pub fn reply(self) -> Response {
        let mut error = json!({"code": self.code, "message": self.message});
        let Some((code, message)) = self.detail else {
            return json_reply(self.status, &json!({"error": error}));
        };
        error["details"] = json!([{"code": code, "message": message}]);
        json_reply(self.status, &json!({"error": error})).with_header("retry-after", 2)
    }
}

impl From<Invalid> for Fault {
    fn from(invalid: Invalid) -> Fault {
        let code =
            if invalid.field.is_empty() { "InvalidRequestContent" } else { "InvalidParameter" };
        Fault::bad(code, String::from(invalid))
    }
}
