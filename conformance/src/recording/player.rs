use std::sync::Mutex;
use std::time::Duration;

use geass_host::transport::{Exchange, Failure, Response};
use geass_host::{Clock, RuntimeClock};

use super::Recording;
use super::har::{Entry, HarRequest};
use crate::locked;
use crate::verdict::{Verdict, failed};

const LONGEST_GAP: Duration = Duration::from_secs(20);

/// Answers from a recording, and notes the first request that departs from it.
pub(crate) struct Player {
    entries: Vec<Entry>,
    clock: RuntimeClock,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    played: usize,
    departure: Option<String>,
}

impl Player {
    pub(crate) fn new(recording: &Recording) -> Self {
        let clock = RuntimeClock::starting_at(recording.context.started);
        Self { entries: recording.entries.clone(), clock, state: Mutex::default() }
    }

    pub(crate) async fn next_reply(&self) -> Result<Response, Failure> {
        let entry = {
            let state = locked(&self.state);
            self.entries.get(state.played).filter(|_| state.departure.is_none())
        };
        // Not a temporary failure, so that the scenario ends at once.
        let entry = entry.ok_or(Failure::TooLarge)?;
        // Drivers decide by the clock, so it keeps up with the recorded one.
        let answered = entry.started_date_time.after(Duration::from_millis(entry.time));
        let gap = answered.since(self.clock.now()).min(LONGEST_GAP);
        if !gap.is_zero() {
            tokio::time::sleep(gap).await;
        }
        entry.outcome()
    }

    /// The host shows the request here as it would record it, which is the form to compare.
    pub(crate) fn compare(&self, exchange: &Exchange) {
        let mut state = locked(&self.state);
        if state.departure.is_some() {
            return;
        }
        let sent = HarRequest::new(exchange).to_text();
        let recorded =
            self.entries.get(state.played).map(|entry| entry.request.to_text()).unwrap_or_default();
        state.played += 1;
        if sent != recorded {
            let difference = similar::TextDiff::from_lines(&recorded, &sent);
            let difference =
                difference.unified_diff().context_radius(4).header("recorded", "sent").to_string();
            state.departure = Some(format!(
                "request {} ({}) departs:\n{difference}",
                state.played, exchange.operation
            ));
        }
    }

    pub(crate) fn verdict(&self, of_scenario: Verdict) -> Verdict {
        const EXPECTED: &str = "the driver sends what was recorded (if the change is meant, record again with --record)";
        let state = locked(&self.state);
        if let Some(departure) = &state.departure {
            return failed(EXPECTED, departure);
        }
        of_scenario?;
        match self.entries.get(state.played) {
            Some(unsent) => failed(
                EXPECTED,
                format!(
                    "request {} was never sent:\n{}",
                    state.played + 1,
                    unsent.request.to_text()
                ),
            ),
            None => Ok(()),
        }
    }
}
