use std::sync::Mutex;
use std::time::Duration;

use geass_model::manifest::RateLimit;
use geass_model::{Error, ErrorKind, Result};
use tokio::time::Instant;

use crate::locked;
use crate::transport::Response;

/// One connection's allowance of requests, from its manifest and from what the cloud says.
pub(super) struct Budget {
    limit: Option<RateLimit>,
    state: Mutex<State>,
}

struct State {
    /// Below zero when waiting requests have been promised what is still to come.
    tokens: f64,
    counted_at: Instant,
    /// Until when the cloud said to wait, and in which words.
    pause: Option<(Instant, String)>,
}

impl Budget {
    pub(super) fn new(limit: Option<RateLimit>) -> Self {
        let tokens = limit.as_ref().map_or(0.0, |limit| limit.burst.into());
        Self { limit, state: Mutex::new(State { tokens, counted_at: Instant::now(), pause: None }) }
    }

    fn refilled(&self) -> std::sync::MutexGuard<'_, State> {
        let mut state = locked(&self.state);
        let now = Instant::now();
        if let Some(limit) = &self.limit {
            let earned = (now - state.counted_at).as_secs_f64() * limit.per_second;
            state.tokens = (state.tokens + earned).min(limit.burst.into());
        }
        state.counted_at = now;
        state.pause.take_if(|(until, _)| *until <= now);
        state
    }

    /// Takes one request from the allowance, and says how long to wait before sending it.
    pub(super) fn reserve(&self, patience: Duration) -> Result<Duration> {
        let throttled =
            |why: &str, wait| Err(Error::new(ErrorKind::Throttled, why).with_retry_after(wait));
        let mut state = self.refilled();
        let mut wait = Duration::ZERO;
        if let Some((until, why)) = &state.pause {
            wait = *until - state.counted_at;
            if wait > patience {
                return throttled(why, wait);
            }
        }
        if let Some(limit) = &self.limit {
            let refill = Duration::from_secs_f64((1.0 - state.tokens).max(0.0) / limit.per_second);
            if refill > patience {
                return throttled(
                    "this connection has used up the cloud's allowance of requests",
                    refill,
                );
            }
            state.tokens -= 1.0;
            wait = wait.max(refill);
        }
        Ok(wait)
    }

    /// Other users of the account spend the same allowance, and only the cloud knows how much.
    pub(super) fn observe(&self, reply: &Response) {
        let header = self.limit.as_ref().and_then(|limit| limit.remaining_header.as_ref());
        let remaining = header.and_then(|name| reply.header(&name.to_ascii_lowercase()));
        if let Some(remaining) = remaining.and_then(|value| value.parse::<u32>().ok()) {
            let mut state = self.refilled();
            state.tokens = state.tokens.min(remaining.into());
        }
    }

    pub(super) fn pause(&self, wait: Duration, why: &str) {
        let mut state = self.refilled();
        let until = state.counted_at + wait;
        if state.pause.as_ref().is_none_or(|(earlier, _)| *earlier < until) {
            state.pause = Some((until, why.to_owned()));
        }
    }

    pub(super) fn left(&self) -> Option<u32> {
        let state = self.refilled();
        self.limit.as_ref().map(|_| if state.pause.is_some() { 0 } else { state.tokens as u32 })
    }
}
