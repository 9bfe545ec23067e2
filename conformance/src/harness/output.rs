//! What a run's requests become: the steps of a report, and a recording.

use std::path::Path;

use super::{Harness, Wire};
use crate::recording::{Context, FORMAT, Recording};
use crate::report::Step;

const BODY_CHARS: usize = 1500;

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

impl Harness {
    pub(crate) fn record(&self, scenario: &str, directory: &Path) -> std::io::Result<()> {
        let mut fields = self.connection().discovered_fields();
        fields.extend(self.connection().fields().clone());
        let context = Context {
            format: FORMAT,
            driver: self.manifest().id.clone(),
            scenario: scenario.into(),
            seed: self.seed.to_string(),
            started: self.started,
            fields,
            info: self.info.clone(),
        };
        let exchanges = Vec::from_iter(self.wire.exchanges().into_iter().map(|(it, _)| it));
        Recording::write(context, &exchanges, directory)
    }
}
