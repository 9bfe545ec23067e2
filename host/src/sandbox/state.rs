use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use geass_model::Error;
use wasmtime::{ResourceLimiter, UpdateDeadline};
use wasmtime_wasi::{WasiCtxView, WasiView};

use super::Shared;
use super::ticker::TICK;
use super::wasi::Wasi;
use crate::limits::exceeded;
use crate::locks::Held;
use crate::net::Traffic;

/// What one table element costs the host.
const TABLE_ELEMENT_BYTES: usize = size_of::<usize>();

/// What the host keeps for one instance.
pub(crate) struct State {
    pub(super) connection: Arc<Shared>,
    pub(super) traffic: Traffic,
    pub(super) held: HashMap<String, Held>,
    pub(super) logged_bytes: usize,
    /// Whether the driver waited in the host since the last tick, which then was not all its own.
    pub(super) waited: bool,
    pub(super) wasi: Option<Box<Wasi>>,
    /// Why the host ended the call.
    pub(super) verdict: Option<Error>,
    computed: Duration,
    memory_bytes: usize,
}

impl State {
    pub(super) fn new(connection: Arc<Shared>, traffic: Traffic) -> Self {
        Self {
            connection,
            traffic,
            held: HashMap::new(),
            logged_bytes: 0,
            waited: true,
            wasi: None,
            verdict: None,
            computed: Duration::ZERO,
            memory_bytes: 0,
        }
    }

    /// Ends the call. The driver cannot catch this.
    pub(super) fn end<T>(&mut self, verdict: Error) -> wasmtime::Result<T> {
        self.verdict = Some(verdict);
        Err(wasmtime::Error::msg("ended by the host"))
    }

    /// Logs what the driver has printed since the last time.
    pub(super) fn log_printed(&self, call_has_ended: bool) {
        let Some(wasi) = &self.wasi else { return };
        for (stream, printed) in [("stdout", &wasi.stdout), ("stderr", &wasi.stderr)] {
            let text = printed.take(call_has_ended);
            if !tracing::enabled!(target: "geass_driver", tracing::Level::INFO) {
                continue;
            }
            for line in self.connection.network.presentable_lines(&text, &self.traffic) {
                tracing::info!(target: "geass_driver", "{stream}: {line}");
            }
            if call_has_ended && printed.overflowed() {
                let limit = self.connection.limits.log_bytes;
                let why = exceeded("the rest was dropped", "log_bytes", limit);
                tracing::info!(target: "geass_driver", "{stream}: {why}");
            }
        }
    }

    pub(super) fn on_tick(&mut self) -> wasmtime::Result<UpdateDeadline> {
        if !std::mem::take(&mut self.waited) {
            self.computed += TICK;
        }
        let limit = self.connection.limits.compute;
        if self.computed > limit {
            return self.end(exceeded("it computed for too long", "compute", limit));
        }
        // Wasmtime's own yield wakes the task at once, which starves Tokio's timers.
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    }

    /// All memories and tables count together, since a component may have many.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let limit = self.connection.limits.memory_bytes;
        self.memory_bytes = self.memory_bytes.saturating_add(bytes);
        if self.memory_bytes > limit {
            return self.end(exceeded("it used too much memory", "memory_bytes", limit));
        }
        Ok(true)
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| Box::new(Wasi::new(&self.connection)));
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}

impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(to.saturating_sub(from))
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(to.saturating_sub(from).saturating_mul(TABLE_ELEMENT_BYTES))
    }

    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        64
    }

    // Each memory reserves gigabytes of address space.
    fn memories(&self) -> usize {
        8
    }
}
