//! Holds a simulation to a recording of the real cloud.
//!
//! A recorded request has the real account's ids and no credentials, so it cannot be sent as it is.
//! The driver sends it again, in the same scenario, and the replies to each call are compared.

mod shape;

use std::collections::BTreeMap;

use geass_model::Manifest;
use serde_json::json;

use self::shape::Shape;
use crate::harness::{Run, Setup, Site};
use crate::message::Message;
use crate::message::calls::Calls;
use crate::recording::Recording;
use crate::scenarios::Scenario;
use crate::verdict::{failed, skipped};

pub(crate) const RULE: &str = "The simulation answers a recording's requests with the real cloud's statuses, fields and types.";
/// So that the simulation's pages are as few as the real ones.
const PAGE_SIZE: u32 = 1000;

/// The replies to each call, by status.
type Replies = BTreeMap<String, BTreeMap<u16, Shape>>;

fn replies(manifest: &Manifest, messages: impl IntoIterator<Item = Message>) -> Replies {
    let (calls, mut replies) = (Calls::of(manifest), Replies::new());
    for message in messages {
        if let (Some(call), Some((status, body))) = (calls.recorded(&message), &message.reply) {
            replies.entry(call.to_owned()).or_default().entry(*status).or_default().add(body);
        }
    }
    replies
}

pub(crate) fn run(
    setup: Setup,
    recording: &Recording,
    scenario: &Scenario,
    counts: &mut BTreeMap<String, u64>,
) -> Run {
    let mut run = setup.run(async |harness| {
        if matches!(setup.site, Site::Live(_)) {
            return skipped("it needs a simulation to compare the recording with");
        }
        if harness.has("page-size") {
            harness.control("page-size", json!({ "size": PAGE_SIZE })).await?;
        }
        (scenario.script)(harness).await
    });
    let Some(harness) = run.harness.as_ref().filter(|_| run.verdict.is_ok()) else { return run };
    let sent = harness.wire.exchanges().into_iter().filter(|(it, _)| !it.for_token);
    let sent = sent.map(|(it, _)| Message::new(&it.request, it.outcome.as_ref().ok()));
    let manifest = setup.driver.manifest();
    let found =
        disagreements(&replies(manifest, recording.messages()), &replies(manifest, sent), counts);
    if !found.is_empty() {
        run.verdict = failed("the simulation answers as the recorded cloud did", found.join("\n"));
    } else if !counts.contains_key(COMPARED) {
        run.verdict = skipped("the simulation got none of the recording's calls");
    }
    run
}

const COMPARED: &str = "calls compared";

fn disagreements(
    real: &Replies,
    simulated: &Replies,
    counts: &mut BTreeMap<String, u64>,
) -> Vec<String> {
    let mut found = Vec::new();
    for (call, by_status) in real {
        let own = simulated.get(call);
        let counted = if own.is_some() { COMPARED } else { "calls only in the recording" };
        *counts.entry(counted.into()).or_default() += 1;
        let Some(own) = own else { continue };
        for (status, shape) in by_status {
            match own.get(status) {
                Some(simulated) => {
                    let differences = shape.differences(simulated).into_iter();
                    found.extend(differences.map(|it| format!("{call}, status {status}: {it}")));
                }
                // These come of the cloud's load, not of the request.
                None if matches!(status, 429 | 502..=504) => {}
                None => found.push(format!(
                    "{call}: the cloud answered {status}, and the simulation only {:?}",
                    Vec::from_iter(own.keys())
                )),
            }
        }
    }
    found
}
