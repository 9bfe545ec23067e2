use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Counted for each line of a log, so that a flood of empty ones meets the limit too.
pub(crate) const LOG_LINE_OVERHEAD: usize = 64;

/// What one call to a driver may use. A call that passes a limit ends as a `driver-fault`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The driver's memory. Default: 256 MiB.
    pub memory_bytes: usize,
    /// The whole call, from when the rate budget admits it. Default: 2 minutes.
    pub deadline: Duration,
    /// The same for reading a price list, which may be tens of megabytes. Default: 10 minutes.
    pub price_list_deadline: Duration,
    /// The part of the call spent computing. Default: 10 seconds.
    pub compute: Duration,
    /// Requests in one call. Default: 2,000.
    pub requests: u32,
    /// One request with its headers. Default: 2 MiB.
    pub request_bytes: usize,
    /// The body of one reply. Default: 32 MiB.
    pub reply_bytes: usize,
    /// The wait for one reply, after which the request has failed. Default: 30 seconds.
    pub request_timeout: Duration,
    /// How long after it left a write with no answer can still take effect. Default: 2 minutes.
    pub late_write: Duration,
    /// How often a failed read is sent again. Default: 2.
    pub read_retries: u32,
    /// The longest wait for admission by the rate budget, or for the end of a pause that the cloud
    /// asked for. Past it the call is `throttled`. Default: 15 seconds.
    pub budget_wait: Duration,
    /// What the driver logs in one call. As much again is kept of its standard output and of its
    /// standard error, and the rest of those is dropped. Default: 256 KiB.
    pub log_bytes: usize,
    /// The connection's cache, past which the oldest entries go. Default: 4 MiB.
    pub cache_bytes: usize,
    /// Locks held at once. Default: 16.
    pub locks: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 256 * MIB,
            deadline: Duration::from_secs(120),
            price_list_deadline: Duration::from_secs(600),
            compute: Duration::from_secs(10),
            requests: 2000,
            request_bytes: 2 * MIB,
            reply_bytes: 32 * MIB,
            request_timeout: Duration::from_secs(30),
            late_write: Duration::from_secs(120),
            read_retries: 2,
            budget_wait: Duration::from_secs(15),
            log_bytes: 256 * KIB,
            cache_bytes: 4 * MIB,
            locks: 16,
        }
    }
}

pub(crate) fn exceeded(what: &str, name: &str, limit: impl std::fmt::Debug) -> geass_model::Error {
    geass_model::Error::new(
        geass_model::ErrorKind::DriverFault,
        format!("{what} (limit `{name}`: {limit:?})"),
    )
}
