//! One connection's allowance of requests, from its manifest and from what the cloud says.
//!
//! A call waits before its first request until the bucket holds all that such a call takes. If each
//! request queued by itself, many calls would spend the allowance on their reads and none would write.

mod bucket;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use geass_model::manifest::RateLimit;
use geass_model::{Error, ErrorKind, Result};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use self::bucket::Bucket;
use super::Operation;
use crate::locked;
use crate::transport::Response;

/// If the cloud then says that little is left, so many can still finish within their deadline.
const MAX_CREATES_AT_ONCE: usize = 16;
/// How much of an expected cost remains after a cheaper call.
const COST_DECAY: f64 = 0.75;
/// A cloud that throttles has a limit that the bucket does not show, which another burst would hit
/// again. For this long, creates begin no faster than the bucket refills.
const PACED_FOR: Duration = Duration::from_secs(5 * 60);
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const USED_UP: &str = "this connection has used up the cloud's allowance of requests";

/// Calls that cost about the same, in the order in which they are admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Delete,
    List,
    Get,
    Other,
    /// A create of a machine that the cloud has already accepted.
    Resume,
    Create,
    /// A price list takes many requests, and nothing waits for it.
    Prices,
}

impl From<Operation> for Class {
    fn from(operation: Operation) -> Self {
        match operation {
            // A machine's rule in the firewall is closed before the machine is deleted.
            Operation::Delete | Operation::CloseControlPlane => Self::Delete,
            Operation::List => Self::List,
            Operation::Get | Operation::Interruptions => Self::Get,
            Operation::Verify
            | Operation::Sizes
            | Operation::Regions
            | Operation::Images
            | Operation::OpenControlPlane
            | Operation::ApplyFirewall
            | Operation::RemoveFirewall => Self::Other,
            Operation::Create => Self::Create,
            Operation::Prices => Self::Prices,
        }
    }
}

/// A place in the queue.
type Ticket = (Class, u64);

pub(super) struct Budget {
    remaining_header: Option<String>,
    state: Mutex<State>,
}

struct State {
    bucket: Option<Bucket>,
    counted_at: Instant,
    /// Until when the cloud said to wait, and in which words.
    pause: Option<(Instant, String)>,
    /// The requests that recent calls took.
    costs: BTreeMap<Class, f64>,
    /// The tokens that admitted calls are yet to take.
    promised: f64,
    creates: usize,
    paced_until: Instant,
    last_create_at: Instant,
    queue: BTreeMap<Ticket, Arc<Notify>>,
    tickets: u64,
    last_admitted: Class,
}

impl State {
    fn cost(&self, class: Class) -> f64 {
        let guess = if class == Class::Create { 8.0 } else { 1.0 };
        let cost = self.costs.get(&class).copied().unwrap_or(guess);
        self.bucket.as_ref().map_or(0.0, |bucket| cost.min(bucket.largest_grant()))
    }

    fn paused_for(&self) -> Duration {
        self.pause.as_ref().map(|(until, _)| *until - self.counted_at).unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.queue.first_key_value().is_some_and(|((class, _), _)| *class == Class::Delete)
    }

    /// Listings take turns with deletes, because a delete is not confirmed without one.
    fn head(&self) -> Option<(&Ticket, &Arc<Notify>)> {
        let listing = self.queue.range((Class::List, 0)..=(Class::List, u64::MAX)).next();
        listing.filter(|_| self.last_admitted != Class::List).or(self.queue.first_key_value())
    }

    fn wake_head(&self) {
        self.head().inspect(|(_, waiter)| waiter.notify_one());
    }

    /// The least time until the call may begin; `None` while that depends on other calls.
    fn wait_of(&self, ticket: Ticket) -> Option<Duration> {
        let (class, _) = ticket;
        let is_full = class == Class::Create && self.creates >= MAX_CREATES_AT_ONCE;
        if is_full || *self.head()?.0 != ticket {
            return None;
        }
        let bucket = self.bucket.as_ref()?;
        let usable = if self.is_deleting() { bucket.tokens() } else { bucket.unreserved() };
        let mut wait = bucket.time_to_earn(self.cost(class) + self.promised - usable);
        if class == Class::Create && self.counted_at < self.paced_until {
            let since_last = self.counted_at - self.last_create_at;
            wait = wait.max(bucket.time_to_earn(self.cost(class)).saturating_sub(since_last));
        }
        Some(wait.max(self.paused_for()))
    }

    fn refusal(&self, wait: Duration) -> Error {
        let (why, wait) = match &self.pause {
            Some((_, why)) => (why.as_str(), self.paused_for()),
            None => (USED_UP, wait),
        };
        Error::new(ErrorKind::Throttled, why).with_retry_after(wait)
    }
}

impl Budget {
    pub(super) fn new(limit: Option<&RateLimit>) -> Arc<Self> {
        let header = limit.and_then(|limit| limit.remaining_header.as_ref());
        Arc::new(Self {
            remaining_header: header.map(|name| name.to_ascii_lowercase()),
            state: Mutex::new(State {
                bucket: limit.map(Bucket::full),
                counted_at: Instant::now(),
                pause: None,
                costs: BTreeMap::new(),
                promised: 0.0,
                creates: 0,
                paced_until: Instant::now(),
                last_create_at: Instant::now(),
                queue: BTreeMap::new(),
                tickets: 0,
                last_admitted: Class::Other,
            }),
        })
    }

    fn refilled(&self) -> MutexGuard<'_, State> {
        let (mut state, now) = (locked(&self.state), Instant::now());
        let elapsed = now - state.counted_at;
        state.bucket.iter_mut().for_each(|bucket| bucket.refill(elapsed));
        state.counted_at = now;
        state.pause.take_if(|(until, _)| *until <= now);
        state
    }

    /// Waits for the call's turn. A call that is refused has sent nothing.
    pub(super) async fn admit(self: &Arc<Self>, class: Class, patience: Duration) -> Result<Grant> {
        let (waiter, started) = (Arc::new(Notify::new()), Instant::now());
        let queued = {
            let mut state = self.refilled();
            if state.bucket.is_none() {
                return Ok(self.grant(&mut state, class));
            }
            state.tickets += 1;
            let ticket = (class, state.tickets);
            state.queue.insert(ticket, Arc::clone(&waiter));
            Queued { budget: self, ticket }
        };
        loop {
            let left = patience.saturating_sub(started.elapsed());
            let wait = {
                let mut state = self.refilled();
                let wait = state.wait_of(queued.ticket);
                if wait == Some(Duration::ZERO) {
                    return Ok(self.grant(&mut state, class));
                }
                if left.is_zero() || state.paused_for() > left {
                    // Back before the bucket overflows, or the allowance would go unused.
                    let to_fill = state.bucket.as_ref().map_or(patience, Bucket::time_to_fill);
                    return Err(state.refusal(to_fill.min(patience).max(Duration::from_secs(1))));
                }
                wait.map_or(left, |wait| wait.max(SHORTEST_WAIT).min(left))
            };
            drop(timeout(wait, waiter.notified()).await);
        }
    }

    fn grant(self: &Arc<Self>, state: &mut State, class: Class) -> Grant {
        let promised = state.cost(class).ceil();
        state.promised += promised;
        if class == Class::Create {
            (state.creates, state.last_create_at) = (state.creates + 1, state.counted_at);
        }
        state.last_admitted = class;
        Grant { budget: Arc::clone(self), class, promised, taken: 0.0, admitted_at: Instant::now() }
    }

    /// Other users of the account spend the same allowance, and only the cloud knows how much.
    pub(super) fn observe(&self, reply: &Response) {
        let remaining = self.remaining_header.as_ref().and_then(|name| reply.header(name));
        if let Some(remaining) = remaining.and_then(|value| value.parse::<u32>().ok()) {
            self.refilled().bucket.iter_mut().for_each(|it| it.lower_to(remaining.into()));
        }
    }

    pub(super) fn pause(&self, wait: Duration, why: &str) {
        let mut state = self.refilled();
        let until = state.counted_at + wait;
        if state.pause.as_ref().is_none_or(|(earlier, _)| *earlier < until) {
            state.pause = Some((until, why.to_owned()));
        }
        state.paced_until = state.paced_until.max(until + PACED_FOR);
    }

    pub(super) fn left(&self) -> Option<u32> {
        let state = self.refilled();
        let tokens = state.bucket.as_ref()?.tokens();
        Some(if state.pause.is_some() { 0 } else { tokens as u32 })
    }
}

/// Leaves the queue when dropped, also if the caller gives the call up.
struct Queued<'a> {
    budget: &'a Budget,
    ticket: Ticket,
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let mut state = locked(&self.budget.state);
        state.queue.remove(&self.ticket);
        state.wake_head();
    }
}

/// An admitted call's share. What the call did not take goes back when this is dropped.
pub(crate) struct Grant {
    budget: Arc<Budget>,
    class: Class,
    promised: f64,
    taken: f64,
    admitted_at: Instant,
}

impl Grant {
    /// Takes one request, and says how long to wait before sending it. A call that needs more than
    /// its share goes before all that have not begun, for as long as its deadline allows.
    pub(super) fn take(&mut self, limits: &crate::Limits) -> Result<Duration> {
        let mut state = self.budget.refilled();
        let paused_for = state.paused_for();
        let refill = state.bucket.as_ref().map(|it| it.time_to_earn(1.0 - it.tokens()));
        let wait = refill.unwrap_or_default().max(paused_for);
        let to_deadline = limits.deadline.saturating_sub(self.admitted_at.elapsed());
        if paused_for > limits.budget_wait || wait > to_deadline / 2 {
            return Err(state.refusal(wait));
        }
        state.bucket.iter_mut().for_each(|bucket| bucket.lower_to(bucket.tokens() - 1.0));
        let kept = self.promised.min(1.0);
        (state.promised, self.promised) = (state.promised - kept, self.promised - kept);
        self.taken += 1.0;
        Ok(wait)
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        let mut state = locked(&self.budget.state);
        state.promised -= self.promised;
        state.creates -= usize::from(self.class == Class::Create);
        if self.taken > 0.0 {
            let cost = state.costs.entry(self.class).or_default();
            *cost = self.taken.max(*cost * COST_DECAY);
        }
        state.wake_head();
    }
}
