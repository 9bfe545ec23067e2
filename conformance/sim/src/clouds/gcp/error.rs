//! The error envelope of Google's APIs.

use serde_json::json;

use crate::framework::{Invalid, Response, json_reply};

pub type Answer<T = serde_json::Value> = Result<T, Fault>;

pub struct Fault {
    status: u16,
    reason: &'static str,
    message: String,
}

impl Fault {
    pub fn new(status: u16, reason: &'static str, message: impl Into<String>) -> Fault {
        Fault { status, reason, message: message.into() }
    }

    pub fn not_found(path: &str) -> Fault {
        Fault::new(404, "notFound", format!("The resource '{path}' was not found"))
    }

    pub fn already_exists(path: &str) -> Fault {
        Fault::new(409, "alreadyExists", format!("The resource '{path}' already exists"))
    }

    pub fn not_ready(path: &str) -> Fault {
        Fault::new(400, "resourceNotReady", format!("The resource '{path}' is not ready"))
    }

    pub fn field(field: &str, value: &str, why: &str) -> Fault {
        let message = format!("Invalid value for field 'resource.{field}': '{value}'. {why}");
        Fault::new(400, "invalid", message)
    }

    pub fn reply(self) -> Response {
        let domain = match self.reason {
            "rateLimitExceeded" | "quotaExceeded" | "accessNotConfigured" => "usageLimits",
            _ => "global",
        };
        let errors = json!([{"message": self.message, "domain": domain, "reason": self.reason}]);
        let mut error = json!({"code": self.status, "message": self.message, "errors": errors});
        match self.reason {
            "authError" | "required" if self.status == 401 => {
                error["status"] = json!("UNAUTHENTICATED")
            }
            "accessNotConfigured" | "insufficientPermissions" => {
                error["status"] = json!("PERMISSION_DENIED")
            }
            _ => {}
        }
        json_reply(self.status, &json!({"error": error}))
    }
}

impl From<Invalid> for Fault {
    fn from(invalid: Invalid) -> Fault {
        Fault::new(400, "invalid", format!("Invalid value for field: {}", String::from(invalid)))
    }
}
