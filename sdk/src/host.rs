//! What the host offers beside requests.

use std::time::Duration;

pub use crate::message::Level;
use crate::{Error, Result, backend};

/// Logs one line. The host takes secrets and user data out of it.
pub fn log(level: Level, message: impl AsRef<str>) {
    backend::log(level, message.as_ref());
}

/// A field of the connection that is not secret, if it has a value.
pub fn field(name: &str) -> Option<String> {
    backend::field(name)
}

/// A field that the manifest requires.
pub fn required_field(name: &str) -> Result<String> {
    field(name).ok_or_else(|| {
        Error::invalid(format!("the connection has no {name} that a driver may read"))
    })
}

/// One address of a service that the manifest discovers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Endpoint {
    /// Empty if the login names none.
    pub region: String,
    /// With no final slash.
    pub url: String,
}

/// Where the login says that a service of `[discovered]` is.
pub fn endpoints(service: &str) -> Vec<Endpoint> {
    let lines = field(service).unwrap_or_default();
    let pairs = lines.lines().filter_map(|line| line.rsplit_once(' '));
    pairs.map(|(region, url)| Endpoint { region: region.into(), url: url.into() }).collect()
}

/// The connection's default region, or the manifest's.
pub fn default_region() -> Option<String> {
    backend::default_region()
}

/// The time, in Unix milliseconds.
pub fn now() -> u64 {
    backend::now()
}

/// Waits. It counts towards the call's deadline, so leave long waits to the caller.
pub fn sleep(duration: Duration) {
    backend::sleep(millis(duration));
}

/// At most 65,536 random bytes, fit for secrets.
pub fn random(count: u32) -> Vec<u8> {
    backend::random(count)
}

/// A lock, released when it is dropped.
#[derive(Debug)]
#[must_use = "the lock is released when this is dropped"]
pub struct Lock(String);

/// Waits until no other call on this connection holds `key`. Other computers are not held back, so
/// the driver must still converge after a race.
pub fn lock(key: impl Into<String>) -> Lock {
    let key = key.into();
    backend::lock(&key);
    Lock(key)
}

impl Drop for Lock {
    fn drop(&mut self) {
        backend::unlock(&self.0);
    }
}

/// Asks `check` every `interval` until it gives something; `None` once `patience` has run out.
pub fn poll<T>(
    interval: Duration,
    patience: Duration,
    mut check: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let give_up_at = now().saturating_add(millis(patience));
    loop {
        match check()? {
            None if now() < give_up_at => sleep(interval),
            found => return Ok(found),
        }
    }
}

/// Runs `step` again each second, for at most `patience`, while its error is one that `is_busy`
/// picks. Pick only refusals: a write with no answer must not be sent again.
pub fn retry_while<T>(
    patience: Duration,
    is_busy: impl Fn(&Error) -> bool,
    mut step: impl FnMut() -> Result<T>,
) -> Result<T> {
    let give_up_at = now().saturating_add(millis(patience));
    loop {
        match step() {
            Err(error) if is_busy(&error) && now() < give_up_at => sleep(Duration::from_secs(1)),
            outcome => return outcome,
        }
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
