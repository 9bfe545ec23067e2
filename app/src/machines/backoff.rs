//! How long to pause between the steps of one loop, and when to give up.

use std::time::Duration;

use geass_machines::Wait;
use geass_model::{Error, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::{Observer, Result};

pub const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How many failures in a row are retried when the cloud does not say that waiting will help.
const MAX_FAILURES: u32 = 5;

pub fn next_pause(last: Duration) -> Duration {
    (last * 3 / 2).min(LONGEST_PAUSE)
}

pub struct Backoff {
    next: Duration,
    failures: u32,
    deadline: Instant,
}

impl Backoff {
    /// No error is retried past `limit`. The caller ends any other wait.
    pub fn new(limit: Duration) -> Self {
        Self { next: FIRST_PAUSE, failures: 0, deadline: Instant::now() + limit }
    }

    /// Pauses before the next step, or gives back the error that is not worth one.
    pub async fn retry(&mut self, wait: Wait, name: &str, observer: &dyn Observer) -> Result<()> {
        let error = if let Wait::Error(_, error) = &wait { Some(error) } else { None };
        self.pause(wait.pause(self.next), error, &format!("{name}: {wait}"), observer).await
    }

    /// The same for a call that is no step of a machine.
    pub async fn retry_call(
        &mut self,
        error: &Error,
        what: &str,
        observer: &dyn Observer,
    ) -> Result<()> {
        let pause = self.next.max(error.retry_after.unwrap_or_default());
        self.pause(pause, Some(error), &format!("{what}: {error}"), observer).await
    }

    async fn pause(
        &mut self,
        pause: Duration,
        error: Option<&Error>,
        reason: &str,
        observer: &dyn Observer,
    ) -> Result<()> {
        self.next = next_pause(self.next);
        if let Some(error) = error {
            let will_pass = error.kind == ErrorKind::Throttled
                || (error.kind == ErrorKind::OutcomeUnknown && error.retry_after.is_some());
            self.failures += u32::from(!will_pass);
            let left = self.deadline.saturating_duration_since(Instant::now());
            if self.failures > MAX_FAILURES || pause >= left {
                return Err(error.clone().into());
            }
        } else {
            self.failures = 0;
        }
        observer.waiting(reason);
        sleep(pause).await;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use geass_machines::Call;

    use super::*;

    async fn retries_within_a_minute(error: Error) -> u32 {
        let (mut backoff, mut retries) = (Backoff::new(Duration::from_secs(60)), 0);
        while backoff.retry(Wait::Error(Call::Get, error.clone()), "", &crate::Log).await.is_ok() {
            retries += 1;
        }
        retries
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_is_retried_only_while_that_may_help() {
        let throttled = |seconds| {
            Error::new(ErrorKind::Throttled, "").with_retry_after(Duration::from_secs(seconds))
        };
        assert_eq!(retries_within_a_minute(Error::new(ErrorKind::Unavailable, "")).await, 5);
        assert_eq!(retries_within_a_minute(throttled(25)).await, 2);
        assert_eq!(retries_within_a_minute(throttled(u64::MAX)).await, 0);
    }
}
