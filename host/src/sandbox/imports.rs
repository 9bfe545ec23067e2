//! `geass:driver/host`: all that a driver can do.

use std::sync::Arc;
use std::time::Duration;

use geass_model::{Error, ErrorKind};
use wasmtime::Result;

use super::bindings::{host, types};
use super::convert;
use super::state::State;
use super::wasi::MAX_RANDOM_BYTES;
use crate::limits::{LOG_LINE_OVERHEAD, exceeded};
use crate::transport::{Draft, Unanswered};

impl types::Host for State {}

impl host::Host for State {
    async fn send(
        &mut self,
        request: host::Request,
    ) -> Result<Result<host::Response, host::SendFailure>> {
        self.log_printed(false);
        let host::Request { method, url, headers, body } = request;
        let connection = Arc::clone(&self.connection);
        let outcome =
            connection.network.send(Draft { method, url, headers, body }, &mut self.traffic).await;
        self.waited = true;
        match outcome {
            Ok(reply) => Ok(Ok(host::Response {
                status: reply.status,
                headers: reply.headers,
                body: reply.body,
            })),
            Err(Unanswered { error, .. })
                if matches!(error.kind, ErrorKind::Denied | ErrorKind::DriverFault) =>
            {
                self.end(error)
            }
            Err(Unanswered { maybe_sent, error }) => {
                Ok(Err(host::SendFailure { maybe_sent, error: convert::error_to_guest(error) }))
            }
        }
    }

    fn now(&mut self) -> Result<u64> {
        Ok(self.connection.clock.now().as_millis())
    }

    async fn sleep(&mut self, ms: u64) -> Result<()> {
        self.log_printed(false);
        // Never 0, so that a loop of sleeps reaches the deadline on a virtual clock too.
        tokio::time::sleep(Duration::from_millis(ms.max(1))).await;
        self.waited = true;
        Ok(())
    }

    fn random(&mut self, count: u32) -> Result<Vec<u8>> {
        if count > MAX_RANDOM_BYTES {
            let message = format!("it asked for more than {MAX_RANDOM_BYTES} random bytes at once");
            return self.end(Error::new(ErrorKind::DriverFault, message));
        }
        let mut bytes = vec![0; count as usize];
        self.connection.random.fill(&mut bytes);
        Ok(bytes)
    }

    fn log(&mut self, level: host::Level, message: String) -> Result<()> {
        self.log_printed(false);
        let limit = self.connection.limits.log_bytes;
        self.logged_bytes = self.logged_bytes.saturating_add(message.len() + LOG_LINE_OVERHEAD);
        if self.logged_bytes > limit {
            return self.end(exceeded("it logged too much", "log_bytes", limit));
        }
        let line = || self.connection.network.presentable(&message, &self.traffic);
        match level {
            host::Level::Debug => tracing::debug!(target: "geass_driver", "{}", line()),
            host::Level::Info => tracing::info!(target: "geass_driver", "{}", line()),
            host::Level::Warn => tracing::warn!(target: "geass_driver", "{}", line()),
        }
        Ok(())
    }

    fn abort(&mut self, message: String) -> Result<()> {
        self.end(Error::new(ErrorKind::DriverFault, message))
    }

    fn field(&mut self, name: String) -> Result<Option<String>> {
        let discovered = || self.traffic.services.as_ref()?.field(&name);
        Ok(self.connection.network.field(&name).map(str::to_owned).or_else(discovered))
    }

    fn default_region(&mut self) -> Result<Option<String>> {
        let of_manifest = &self.connection.file.manifest().region.default;
        Ok(self.connection.region.as_ref().or(of_manifest.as_ref()).cloned())
    }

    fn cache_get(&mut self, key: String) -> Result<Option<Vec<u8>>> {
        Ok(self.connection.cache.get(&key, self.connection.clock.now()))
    }

    fn cache_set(&mut self, key: String, value: Vec<u8>, ttl_ms: u64) -> Result<()> {
        let expires = self.connection.clock.now().after(Duration::from_millis(ttl_ms));
        self.connection.cache.set(key, value, expires);
        Ok(())
    }

    async fn lock(&mut self, key: String) -> Result<()> {
        let key = lock_name(&key);
        if self.held.contains_key(&key) {
            return Ok(());
        }
        let limit = self.connection.limits.locks;
        if self.held.len() >= limit {
            return self.end(exceeded("it held too many locks", "locks", limit));
        }
        match self.connection.locks.acquire(&key).await {
            Ok(held) => {
                self.held.insert(key, held);
                Ok(())
            }
            Err(error) => self.end(error),
        }
    }

    fn unlock(&mut self, key: String) -> Result<()> {
        self.held.remove(&lock_name(&key));
        Ok(())
    }
}

/// Short whatever the key, and never one of the host's own.
fn lock_name(key: &str) -> String {
    format!("driver:{}", hex::encode(crate::sha256(key)))
}
