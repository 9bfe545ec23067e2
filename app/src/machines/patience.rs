//! How long to wait, and how often to ask again.

use std::time::Duration;

use geass_model::{Error, ErrorKind, Result};
use tokio::time::{Instant, sleep};

use crate::observer::Observer;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How many failures in a row are borne when the cloud does not say that waiting will help.
const MAX_FAILURES: u32 = 5;

/// The caller ends the work at the deadline. Here it only keeps a longer wait from being begun.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    pub observer: &'a dyn Observer,
    deadline: Instant,
}

impl<'a> Patience<'a> {
    pub fn new(limit: Duration, observer: &'a dyn Observer) -> Self {
        Self { observer, deadline: Instant::now() + limit }
    }

    pub fn pace(self) -> Pace<'a> {
        Pace { patience: self, next_pause: FIRST_PAUSE, failures: 0 }
    }
}

/// The growing pauses of one loop.
pub struct Pace<'a> {
    patience: Patience<'a>,
    next_pause: Duration,
    failures: u32,
}

impl Pace<'_> {
    /// Pauses after an answer that is not the awaited one.
    pub async fn pause(&mut self, reason: &str) {
        self.failures = 0;
        self.patience.observer.waiting(reason);
        sleep(self.step()).await;
    }

    /// Pauses after an error that may pass, and gives back any other.
    pub async fn bear(&mut self, error: Error) -> Result<()> {
        let step = self.step();
        let wait = match (error.kind, error.retry_after) {
            (ErrorKind::Throttled, wait) => wait.unwrap_or_default().max(step),
            // The wait is the longest that the machine can stay hidden. Looking earlier is safe.
            (ErrorKind::OutcomeUnknown, Some(_)) => step,
            (kind, wait) if kind.is_temporary() && self.failures < MAX_FAILURES => {
                self.failures += 1;
                wait.unwrap_or_default().max(step)
            }
            _ => return Err(error),
        };
        if wait >= self.patience.deadline.saturating_duration_since(Instant::now()) {
            return Err(error);
        }
        self.patience.observer.waiting(&format!("trying again ({}): {error}", error.kind));
        sleep(wait).await;
        Ok(())
    }

    /// Repeats a call through errors that may pass.
    pub async fn persist<T, Call>(&mut self, mut call: impl FnMut() -> Call) -> Result<T>
    where
        Call: Future<Output = Result<T>>,
    {
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(error) => self.bear(error).await?,
            }
        }
    }

    fn step(&mut self) -> Duration {
        let pause = self.next_pause;
        self.next_pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Nobody;

    impl Observer for Nobody {
        fn waiting(&self, _: &str) {}
        fn warn(&self, _: &str) {}
    }

    async fn calls_within_a_minute(error: Error) -> u32 {
        let mut calls = 0;
        let mut pace = Patience::new(Duration::from_secs(60), &Nobody).pace();
        let call = || {
            calls += 1;
            std::future::ready(Err::<(), _>(error.clone()))
        };
        assert_eq!(pace.persist(call).await, Err(error));
        calls
    }

    #[tokio::test(start_paused = true)]
    async fn only_errors_that_may_pass_are_waited_out() {
        let throttled = |seconds| {
            Error::new(ErrorKind::Throttled, "").with_retry_after(Duration::from_secs(seconds))
        };
        assert_eq!(calls_within_a_minute(Error::new(ErrorKind::Quota, "")).await, 1);
        assert_eq!(calls_within_a_minute(Error::new(ErrorKind::Unavailable, "")).await, 6);
        assert_eq!(calls_within_a_minute(throttled(25)).await, 3);
        assert_eq!(calls_within_a_minute(throttled(u64::MAX)).await, 1);
    }
}
