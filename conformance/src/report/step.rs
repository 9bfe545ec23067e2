use std::fmt;

use serde::Serialize;

/// One request of a check, without secrets or user data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Step {
    /// Its place among the check's requests, from 1.
    pub number: usize,
    /// The call that sent it, such as `create`.
    pub call: String,
    /// Its method and URL.
    pub request: String,
    /// The status, or why there was no reply.
    pub answer: String,
    /// The fault that the suite injected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// The start of the request's body.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub request_body: String,
    /// The start of the reply's body.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reply_body: String,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>3} {:<7} {} -> {}", self.number, self.call, self.request, self.answer)?;
        self.fault.iter().try_for_each(|fault| write!(f, "   [injected: {fault}]"))
    }
}
