use std::cell::Cell;
use std::time::Duration;

use geass_model::Timestamp;
use geass_resources::Timeouts;

/// The time of one plan. It notes each deadline that it is asked about, to say when to plan again.
pub(crate) struct Clock {
    pub now: Timestamp,
    pub timeouts: Timeouts,
    next: Cell<Option<Timestamp>>,
}

impl Clock {
    pub fn new(now: Timestamp, timeouts: &Timeouts) -> Self {
        Self { now, timeouts: timeouts.clone(), next: Cell::new(None) }
    }

    /// The end of `period` from `start`, if that is still ahead. With no start there is no wait.
    pub fn running(&self, start: Option<Timestamp>, period: Duration) -> Option<Timestamp> {
        let end = start.map(|start| start.after(period)).filter(|end| *end > self.now)?;
        self.next.set(Some(self.next.get().map_or(end, |next| next.min(end))));
        Some(end)
    }

    pub fn within(&self, start: Option<Timestamp>, period: Duration) -> bool {
        self.running(start, period).is_some()
    }

    pub fn is_before(&self, time: Timestamp) -> bool {
        self.within(Some(time), Duration::ZERO)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.next.get()
    }
}

pub(crate) const fn minutes(count: u32) -> Duration {
    Duration::from_secs(count as u64 * 60)
}
