//! How long a machine may take to run and to accept SSH.

use std::time::Duration;

use geass_model::{Error, State, Timestamp};
use geass_resources::{NodePhase, Timeouts};
use tokio::time::Instant;

use super::context::{Context, Halt};

fn since(cx: &Context<'_>) -> Timestamp {
    let machine = cx.status.cloud.as_ref().filter(|_| cx.status.problem.is_none());
    let accepted_at = machine.and_then(|it| it.accepted_at);
    accepted_at.map_or(cx.phase_since(), |time| time.max(cx.phase_since()))
}

/// The limit that applies now, and what has failed to happen once it passes.
fn limit(cx: &Context<'_>, timeouts: &Timeouts) -> (Duration, &'static str) {
    let running = cx.status.cloud.as_ref().is_some_and(|it| it.state == Some(State::Running));
    match running && cx.address().is_some() {
        true => (timeouts.ssh, "did not accept SSH"),
        false => (timeouts.start, "was not running with an address"),
    }
}

fn time_left(cx: &Context<'_>) -> Option<Duration> {
    cx.operator.time_left(since(cx), limit(cx, &cx.operator.timeouts).0)
}

pub(super) fn has_passed(cx: &Context<'_>) -> bool {
    time_left(cx).is_none()
}

/// A limit ends a wait, and never a step: after a long outage a machine still gets its try.
pub(super) fn apply(cx: &Context<'_>, halt: Halt) -> Halt {
    let (message, wait) = match halt {
        Halt::Wait(message, wait) => (message, wait),
        other => return other,
    };
    match time_left(cx) {
        Some(left) => Halt::Wait(message, wait.min(left)),
        None => {
            let (unscaled, what) = limit(cx, &Timeouts::DEFAULT);
            let minutes = unscaled.as_secs() / 60;
            Halt::Fail(format!("the machine {what} within {minutes} minutes: {message}"))
        }
    }
}

/// Waits out a throttled call, and moves the limit's start by the time that this costs the node.
pub(super) fn hold_throttled(
    cx: &mut Context<'_>,
    asked_at: Instant,
    doing: &str,
    error: &Error,
) -> Halt {
    let pause = error.retry_after.unwrap_or_default().max(cx.operator.timeouts.quickest_poll);
    if cx.status.phase == NodePhase::Creating {
        cx.status.phase_since = Some(since(cx).after(asked_at.elapsed() + pause));
    }
    Halt::Hold(format!("{doing}: {error}"), pause)
}
