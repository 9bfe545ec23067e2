use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};

use super::bindings::{control_plane_firewall, host, machines, types};
use super::state::State;

/// How long a driver computes before other calls get a turn.
pub(super) const TICK: Duration = Duration::from_millis(10);

/// What is set up once for an engine.
pub(crate) struct Runtime {
    linker: Linker<State>,
    ticker: Arc<Ticker>,
}

/// A linked component, ready to be instantiated.
pub(crate) struct Program {
    pub(super) template: InstancePre<State>,
    pub(super) machines: machines::GuestIndices,
    pub(super) firewall: Option<control_plane_firewall::GuestIndices>,
    pub(super) ticker: Arc<Ticker>,
}

impl Runtime {
    pub(crate) fn new(engine: Engine) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(&engine);
        types::add_to_linker::<_, HasSelf<State>>(&mut linker, |state| state)?;
        host::add_to_linker::<_, HasSelf<State>>(&mut linker, |state| state)?;
        Ok(Self { linker, ticker: Arc::new(Ticker::start(&engine)?) })
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.linker.engine()
    }

    pub(crate) fn link(&self, component: &Component) -> wasmtime::Result<Program> {
        let kind = component.component_type();
        let template = if kind.imports(self.engine()).any(|(name, _)| name.starts_with("wasi:")) {
            // Linked only on demand: it would be most of the start-up time of every other driver.
            let mut linker = self.linker.clone();
            wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            linker.instantiate_pre(component)?
        } else {
            self.linker.instantiate_pre(component)?
        };
        Ok(Program {
            machines: machines::GuestIndices::new(&template)?,
            firewall: control_plane_firewall::GuestIndices::new(&template).ok(),
            template,
            ticker: Arc::clone(&self.ticker),
        })
    }
}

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
    fn start(engine: &Engine) -> std::io::Result<Self> {
        let calls = Arc::new(AtomicUsize::new(0));
        let (engine, running) = (engine.clone(), Arc::clone(&calls));
        let tick = move || {
            loop {
                match running.load(Ordering::Acquire) {
                    STOPPED => return,
                    0 => thread::park(),
                    _ => {
                        thread::sleep(TICK);
                        engine.increment_epoch();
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
