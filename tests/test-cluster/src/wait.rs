//! Waiting on conditions.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it is generous.
const LIMIT: Duration = Duration::from_secs(240);
const PAUSE: Duration = Duration::from_millis(150);

/// Asks until there is an answer. `what` completes "waited in vain for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(start.elapsed() < LIMIT, "waited in vain for {what}");
        thread::sleep(PAUSE);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// For what must not happen. A slow computer makes this weaker, and never makes it fail.
#[track_caller]
pub fn holds_for(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed().as_secs() < seconds {
        assert!(holds(), "it stopped being true that {what}");
        thread::sleep(PAUSE);
    }
}

/// Repeats `step` on a thread for as long as `owner` lives.
pub(crate) fn keep_doing<T: Send + Sync + 'static>(owner: &Arc<T>, step: fn(&T)) {
    let owner: Weak<T> = Arc::downgrade(owner);
    thread::spawn(move || {
        while owner.upgrade().map(|owner| step(&owner)).is_some() {
            thread::sleep(2 * PAUSE);
        }
    });
}
