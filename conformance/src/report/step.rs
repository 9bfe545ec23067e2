use std::fmt;

use serde::Serialize;

use crate::bench::Wire;

const BODY_CHARS: usize = 1500;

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

fn excerpt(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body.get(..4 * BODY_CHARS).unwrap_or(body));
    let (shown, rest) = text.split_at(text.floor_char_boundary(BODY_CHARS));
    format!("{}{}", shown.replace(char::is_control, " "), if rest.is_empty() { "" } else { "..." })
}

impl Step {
    pub(crate) fn all(wire: &Wire) -> Vec<Self> {
        let answered = wire.exchanges().into_iter().map(|(exchange, fault)| {
            // Where every call goes to one URL, the action tells them apart.
            let action = form_urlencoded::parse(&exchange.request.body)
                .next()
                .filter(|(key, _)| key == "Action");
            let action = action.map(|(_, action)| format!(" {action}")).unwrap_or_default();
            Self {
                number: 0,
                call: if exchange.for_token { "token" } else { exchange.operation }.into(),
                request: format!("{:?}{action}", exchange.request),
                answer: exchange
                    .outcome
                    .as_ref()
                    .map_or_else(ToString::to_string, |reply| reply.status.to_string()),
                fault: fault.map(|fault| fault.to_string()),
                request_body: excerpt(&exchange.request.body),
                reply_body: exchange.outcome.map(|reply| excerpt(&reply.body)).unwrap_or_default(),
            }
        });
        let mut steps: Vec<Self> = answered.collect();
        for (place, request, fault) in wire.swallowed().into_iter().rev() {
            let step = Self {
                number: 0,
                call: "-".into(),
                request,
                answer: "no reply".into(),
                fault: Some(fault.to_string()),
                request_body: String::new(),
                reply_body: String::new(),
            };
            steps.insert(place.min(steps.len()), step);
        }
        steps.iter_mut().zip(1..).for_each(|(step, number)| step.number = number);
        steps
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>3} {:<7} {} -> {}", self.number, self.call, self.request, self.answer)?;
        self.fault.iter().try_for_each(|fault| write!(f, "   [injected: {fault}]"))
    }
}
