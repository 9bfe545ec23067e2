//! What a driver remembers between calls on one connection. Anything may be forgotten at any time.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, backend, host};

/// The value under `key`, if it is still there.
pub fn get<T: DeserializeOwned>(key: &str) -> Option<T> {
    serde_json::from_slice(&backend::cache_get(key)?).ok()
}

/// Keeps `value` for at most `lifetime`.
pub fn set(key: &str, value: &impl Serialize, lifetime: Duration) {
    if let Ok(bytes) = serde_json::to_vec(value) {
        backend::cache_set(key, &bytes, host::millis(lifetime));
    }
}

/// The value under `key`, or what `fetch` gives, which is then kept for `lifetime`.
pub fn remember<T: Serialize + DeserializeOwned>(
    key: &str,
    lifetime: Duration,
    fetch: impl FnOnce() -> Result<T>,
) -> Result<T> {
    match get(key) {
        Some(value) => Ok(value),
        None => fetch().inspect(|value| set(key, value, lifetime)),
    }
}
