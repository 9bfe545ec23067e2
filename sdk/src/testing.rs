//! Runs a driver natively, for its unit tests.
//!
//! ```
//! use geass_sdk::prelude::*;
//! use geass_sdk::testing::FakeHost;
//!
//! let api = Api::new("https://api.example.test", |reply| Some(reply.refusal("", "no such server")));
//! let found = FakeHost::new(|_request| Response::new(404, "{}"))
//!     .run(|| api.get("/servers/7").optional::<Value>());
//! assert_eq!(found, Ok(None));
//! ```

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::message::{Request, Response};

/// A host whose cloud is a function. Its clock moves only when the driver sleeps, and its random
/// bytes are a count.
#[must_use]
pub struct FakeHost {
    cloud: Box<dyn FnMut(&Request) -> Response>,
    fields: BTreeMap<String, String>,
    cache: BTreeMap<String, (Vec<u8>, u64)>,
    now: u64,
    counter: u8,
}

thread_local! {
    static CURRENT: RefCell<Option<FakeHost>> = const { RefCell::new(None) };
}

impl FakeHost {
    /// The moment at which its clock starts: 2026-01-01T00:00:00Z.
    pub const START: u64 = 1_767_225_600_000;

    /// A host that answers each request with what `cloud` gives.
    pub fn new(cloud: impl FnMut(&Request) -> Response + 'static) -> Self {
        Self {
            cloud: Box::new(cloud),
            fields: BTreeMap::new(),
            cache: BTreeMap::new(),
            now: Self::START,
            counter: 0,
        }
    }

    /// Sets a field of the connection. The field `region` is its default region too.
    pub fn field(mut self, name: &str, value: &str) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }

    /// Runs `test` with this as the thread's host.
    pub fn run<T>(self, test: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self));
        let result = test();
        CURRENT.set(outer);
        result
    }
}

pub(crate) mod backend {
    use super::{CURRENT, FakeHost, Request, Response};
    use crate::Result;
    use crate::message::Level;

    fn with<T>(act: impl FnOnce(&mut FakeHost) -> T) -> T {
        CURRENT.with_borrow_mut(|host| {
            act(host.as_mut().expect("natively, run a driver inside FakeHost::run"))
        })
    }

    pub fn send(request: &Request) -> Result<Response> {
        Ok(with(|host| (host.cloud)(request)))
    }

    pub fn now() -> u64 {
        with(|host| host.now)
    }

    pub fn sleep(ms: u64) {
        with(|host| host.now = host.now.saturating_add(ms.max(1)));
    }

    pub fn random(count: u32) -> Vec<u8> {
        let next = |host: &mut FakeHost| {
            host.counter = host.counter.wrapping_add(1);
            host.counter
        };
        (0..count).map(|_| with(next)).collect()
    }

    pub fn log(level: Level, message: &str) {
        eprintln!("{level:?}: {message}");
    }

    pub fn field(name: &str) -> Option<String> {
        with(|host| host.fields.get(name).cloned())
    }

    pub fn default_region() -> Option<String> {
        field("region")
    }

    pub fn cache_get(key: &str) -> Option<Vec<u8>> {
        with(|host| {
            host.cache.get(key).filter(|(_, end)| host.now < *end).map(|(value, _)| value.clone())
        })
    }

    pub fn cache_set(key: &str, value: &[u8], ttl_ms: u64) {
        with(|host| host.cache.insert(key.into(), (value.into(), host.now.saturating_add(ttl_ms))));
    }

    // One thread runs one call, so no lock is ever contended.
    pub fn lock(_key: &str) {}

    pub fn unlock(_key: &str) {}
}
