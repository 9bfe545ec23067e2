//! Time limits that a clock which is set forward does not cut short.

use std::sync::Mutex;
use std::time::Duration;

use geass_model::Timestamp;
use tokio::time::Instant;

use crate::locked;

/// More than a time service corrects at once.
const JUMP: Duration = Duration::from_secs(5);

pub(super) struct LimitClock(Mutex<State>);

struct State {
    started: (Timestamp, Instant),
    last_read: (Timestamp, Instant),
    jumped_at: Option<Instant>,
}

impl LimitClock {
    pub fn new(now: Timestamp) -> Self {
        let started = (now, Instant::now());
        Self(Mutex::new(State { started, last_read: started, jumped_at: None }))
    }

    /// A limit starts again when the clock jumps. So does one that had passed before the operator
    /// started, since the clock may have jumped meanwhile.
    pub fn time_left(&self, now: Timestamp, start: Timestamp, limit: Duration) -> Duration {
        let state = &mut *locked(&self.0);
        let (then, read_at) = std::mem::replace(&mut state.last_read, (now, Instant::now()));
        if now.since(then) > read_at.elapsed() + JUMP {
            state.jumped_at = Some(Instant::now());
        }
        let passed_unseen = (start.after(limit) <= state.started.0).then_some(state.started.1);
        let restarted = state.jumped_at.or(passed_unseen);
        let anew = restarted.map(|at| limit.saturating_sub(at.elapsed())).unwrap_or_default();
        start.after(limit).since(now).min(limit).max(anew)
    }
}
