//! The error envelopes of EC2 and STS.

use super::xml::Xml;
use crate::framework::{Response, empty_reply, text_reply};

pub const STS_NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";

pub type Answer<T = Xml> = Result<T, Fault>;

pub struct Fault {
    status: u16,
    code: &'static str,
    message: String,
}

impl Fault {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Fault {
        Fault { status, code, message: message.into() }
    }

    pub fn bad(code: &'static str, message: impl Into<String>) -> Fault {
        Fault::new(400, code, message)
    }

    pub fn value(name: &str, value: &str) -> Fault {
        let message = format!("Value ({value}) for parameter {name} is invalid.");
        Fault::bad("InvalidParameterValue", message)
    }

    pub fn unauthorized(action: &str) -> Fault {
        let message = format!(
            "You are not authorized to perform this operation. User: {} is not authorized to \
             perform: ec2:{action} because no identity-based policy allows the ec2:{action} \
             action. Encoded authorization failure message: {}",
            super::USER_ARN,
            "Zm9yLXRoZS1zaW11bGF0aW9u".repeat(25),
        );
        Fault::new(403, "UnauthorizedOperation", message)
    }

    pub fn ec2_reply(self, request_id: &str) -> Response {
        let error = Xml::new().text("Code", self.code).text("Message", self.message);
        let errors = Xml::new().child("Errors", Xml::new().child("Error", error));
        let body = errors.text("RequestID", request_id).document("Response", None);
        // EC2 states no content type for an error.
        empty_reply(self.status).map(|_| body.into_bytes())
    }

    pub fn sts_reply(self, request_id: &str) -> Response {
        let error = Xml::new().text("Type", "Sender").text("Code", self.code);
        let body = Xml::new().child("Error", error.text("Message", self.message));
        let body = body.text("RequestId", request_id);
        text_reply(self.status, "text/xml", body.document("ErrorResponse", Some(STS_NAMESPACE)))
    }
}
