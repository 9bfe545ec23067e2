//! The machines that a connection waits for, and which of them is worth a request of its own.
//!
//! A few machines are each polled. Many are watched through the listing, which at some clouds shows
//! no state, or cannot show that a delete needs another step. So the oldest is polled until one has
//! finished, and any other is asked about once it has taken that long.

use std::collections::BTreeMap;
use std::time::Duration;

use geass_resources::Timeouts;
use tokio::time::Instant;

/// Up to this many machines are each polled.
const FEW: usize = 10;
/// So many machines add the quickest poll's time to the interval between listings.
const MACHINES_PER_POLL: u32 = 40;

pub(super) struct Watchlist {
    timeouts: Timeouts,
    /// By node. A finished one stays for a time, so that the last of many are not taken for a few.
    watches: BTreeMap<String, Watch>,
    /// The shortest wait that has ended.
    quickest: Option<Duration>,
}

struct Watch {
    touched_at: Instant,
    is_finished: bool,
    /// `None` until the cloud has answered "not yet".
    polls: Option<Polls>,
}

struct Polls {
    first: Instant,
    last: Instant,
    repeats: u32,
    /// A listing showed a change, and the poll that followed did not end the wait.
    was_misled: bool,
}

impl Watchlist {
    pub fn new(timeouts: &Timeouts) -> Self {
        Self { timeouts: timeouts.clone(), watches: BTreeMap::new(), quickest: None }
    }

    /// How long a machine goes without a poll at most, and how long a watch outlives its last use.
    fn longest_silence(&self) -> Duration {
        self.timeouts.slowest_poll * 6
    }

    fn forget_old(&mut self) {
        let (silence, now) = (self.longest_silence(), Instant::now());
        self.watches.retain(|_, watch| now - watch.touched_at < silence);
        if self.watches.values().all(|watch| watch.is_finished) {
            self.watches.clear();
            self.quickest = None;
        }
    }

    /// The time between listings; zero while the machines are few.
    pub fn interval(&mut self) -> Duration {
        self.forget_old();
        let count = if self.watches.len() > FEW { self.watches.len() } else { 0 };
        let each = self.timeouts.quickest_poll / MACHINES_PER_POLL;
        each.saturating_mul(count.try_into().unwrap_or(u32::MAX)).min(self.timeouts.slowest_poll)
    }

    /// Counts the node among those that wait. Gives the age of a listing that may answer for its
    /// machine, or `None` if the node is to ask the cloud itself.
    pub fn watch(&mut self, node: &str) -> Option<Duration> {
        let earlier = self.watches.remove(node).filter(|watch| !watch.is_finished);
        let polls = earlier.and_then(|watch| watch.polls);
        let first = polls.as_ref().map(|polls| polls.first);
        let watch = Watch { touched_at: Instant::now(), is_finished: false, polls };
        self.watches.insert(node.to_owned(), watch);

        let (first, interval) = (first?, self.interval());
        let is_older = |(name, watch): (&String, &Watch)| {
            watch.polls.as_ref().is_some_and(|it| (it.first, name.as_str()) < (first, node))
        };
        let is_probe = self.quickest.is_none() && !self.watches.iter().any(is_older);
        (!interval.is_zero() && !is_probe).then_some(interval)
    }

    /// Whether a listing that began then says anything new of the node's machine.
    pub fn is_news(&self, node: &str, began: Instant) -> bool {
        self.polls(node).is_none_or(|polls| began > polls.last)
    }

    /// Whether the node is to poll, given when the latest listing began and whether it showed a change.
    pub fn is_due(&self, node: &str, began: Instant, shows_change: bool) -> bool {
        let Some(polls) = self.polls(node) else { return true };
        let backoff = self.quickest.map(|it| it.saturating_mul(1 << polls.repeats.min(16)));
        let wait = backoff.unwrap_or(Duration::MAX).min(self.longest_silence());
        (shows_change && !polls.was_misled) || began.saturating_duration_since(polls.last) >= wait
    }

    fn polls(&self, node: &str) -> Option<&Polls> {
        self.watches.get(node)?.polls.as_ref()
    }

    /// The cloud was asked, and answered "not yet".
    pub fn note_unfinished(&mut self, node: &str, was_misled: bool) {
        let (Some(watch), now) = (self.watches.get_mut(node), Instant::now()) else { return };
        match &mut watch.polls {
            Some(polls) => {
                // The probe's polls say nothing about how far off the usual time is.
                polls.repeats += u32::from(self.quickest.is_some());
                (polls.last, polls.was_misled) = (now, polls.was_misled || was_misled);
            }
            None => watch.polls = Some(Polls { first: now, last: now, repeats: 0, was_misled }),
        }
    }

    pub fn note_finished(&mut self, node: &str) {
        let Some(watch) = self.watches.get_mut(node) else { return };
        watch.is_finished = true;
        let took = watch.polls.take().map(|polls| polls.first.elapsed());
        self.quickest = self.quickest.into_iter().chain(took).min();
        self.forget_old();
    }

    /// The wait has ended in a way that says nothing about how long others take.
    pub fn remove(&mut self, node: &str) {
        self.watches.remove(node);
    }
}
