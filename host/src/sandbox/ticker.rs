use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

/// How long a driver computes before other calls get a turn.
pub(super) const TICK: Duration = Duration::from_millis(10);

/// Interrupts running drivers every [`TICK`]. It is a thread because a driver that spins holds up
/// the timers of a single-threaded runtime.
pub(super) struct Ticker {
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

/// Keeps the ticker awake.
pub(super) struct Ticking<'a>(&'a Ticker);

const STOPPED: usize = usize::MAX;

impl Ticker {
    pub(super) fn start(engines: Vec<Engine>) -> std::io::Result<Self> {
        let calls = Arc::new(AtomicUsize::new(0));
        let running = Arc::clone(&calls);
        let tick = move || {
            loop {
                match running.load(Ordering::Acquire) {
                    STOPPED => return,
                    0 => thread::park(),
                    _ => {
                        thread::sleep(TICK);
                        engines.iter().for_each(Engine::increment_epoch);
                    }
                }
            }
        };
        let thread = thread::Builder::new().name("geass-ticker".into()).spawn(tick)?;
        Ok(Self { calls, thread: thread.thread().clone() })
    }

    pub(super) fn wake(&self) -> Ticking<'_> {
        if self.calls.fetch_add(1, Ordering::AcqRel) == 0 {
            self.thread.unpark();
        }
        Ticking(self)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::AcqRel);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.calls.store(STOPPED, Ordering::Release);
        self.thread.unpark();
    }
}
