//! WASI with nothing behind it, so that the output of most toolchains loads: no files, environment,
//! arguments, input or sockets; output is kept for the log; time and randomness are the connection's.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use wasmtime::component::{ResourceTable, ResourceTableError};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx};

use super::Shared;
use super::printed::Printed;
use crate::sources::random_array;

pub(super) const MAX_RANDOM_BYTES: u32 = 64 * 1024;
const MAX_RESOURCES: usize = 4096;

pub(super) struct Wasi {
    pub context: WasiCtx,
    pub table: ResourceTable,
    pub stdout: Printed,
    pub stderr: Printed,
}

/// The limit that a trap is about, if it is one of those set here.
pub(super) fn explain(trap: &wasmtime::Error) -> Option<String> {
    let full = matches!(trap.downcast_ref(), Some(ResourceTableError::Full));
    full.then(|| format!("it held more than {MAX_RESOURCES} WASI handles"))
}

struct Sources(Arc<Shared>);

struct Stopwatch(Instant);

impl Wasi {
    pub(super) fn new(connection: &Arc<Shared>) -> Self {
        let sources = || Sources(Arc::clone(connection));
        let [stdout, stderr] = [connection.limits.log_bytes; 2].map(Printed::new);
        let context = WasiCtx::builder()
            .stdout(stdout.clone())
            .stderr(stderr.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .wall_clock(sources())
            .monotonic_clock(Stopwatch(Instant::now()))
            .secure_random(sources())
            .insecure_random(sources())
            .insecure_random_seed(u128::from_le_bytes(random_array(&*connection.random)))
            .max_random_size(MAX_RANDOM_BYTES.into())
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_RESOURCES);
        Self { context, table, stdout, stderr }
    }
}

impl HostWallClock for Sources {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.0.clock.now().as_millis())
    }
}

impl HostMonotonicClock for Stopwatch {
    fn resolution(&self) -> u64 {
        1_000_000
    }

    fn now(&self) -> u64 {
        u64::try_from(self.0.elapsed().as_millis()).unwrap_or(u64::MAX).saturating_mul(1_000_000)
    }
}

impl rand_core::TryRng for Sources {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(u32::from_le_bytes(random_array(&*self.0.random)))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_le_bytes(random_array(&*self.0.random)))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.random.fill(bytes);
        Ok(())
    }
}
