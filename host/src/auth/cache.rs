//! One token for all of a connection's callers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use geass_model::Timestamp;
use tokio::sync::Mutex;

use super::discovery::Services;
use super::scheme::Signer;
use crate::Clock;
use crate::redact::Held;
use crate::transport::Unanswered;

pub(super) const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// Time for a request to arrive before its credentials end.
const LAST_MOMENTS: Duration = Duration::from_secs(30);
/// Between failed renewals of a token that still works.
const RENEWAL_PAUSE: Duration = Duration::from_secs(30);

pub(crate) struct Token {
    pub(crate) signer: Box<dyn Signer>,
    pub(super) validity: Validity,
    pub(super) held: Vec<Held>,
    /// What the login named.
    pub(crate) services: Arc<Services>,
}

#[derive(Clone, Copy)]
pub(super) struct Validity {
    pub renew_at: Timestamp,
    /// Until then it outlives a failed renewal.
    pub usable_until: Timestamp,
}

impl Validity {
    pub(super) fn endless() -> Self {
        let never = Timestamp::from_millis(u64::MAX);
        Self { renew_at: never, usable_until: never }
    }

    /// Of credentials that are renewed `margin` before their end, or for the last quarter of their life.
    pub(super) fn new(start: Timestamp, lifetime: Duration, margin: Duration) -> Self {
        let margin = margin.min(lifetime / 4);
        let usable_until = start.after(lifetime - margin.min(LAST_MOMENTS));
        Self { renew_at: start.after(lifetime - margin), usable_until }
    }

    pub(super) fn shorten_to(&mut self, other: Self) {
        self.renew_at = self.renew_at.min(other.renew_at);
        self.usable_until = self.usable_until.min(other.usable_until);
    }
}

#[derive(Default)]
pub(crate) struct TokenCache {
    /// It is locked during a fetch, so callers wait for that and do not repeat it.
    latest: Mutex<Latest>,
    fetches: AtomicU64,
}

#[derive(Default)]
struct Latest {
    /// With the time of the next fetch.
    token: Option<(Arc<Token>, Timestamp)>,
    failure: Option<Unanswered>,
}

impl TokenCache {
    /// A token that is still good. `fetch` is awaited only if there is none, or its renewal is due.
    pub(crate) async fn token(
        &self,
        clock: &dyn Clock,
        fetch: impl Future<Output = Result<Token, Unanswered>>,
    ) -> Result<Arc<Token>, Unanswered> {
        let fetches_before = self.fetches.load(Ordering::Acquire);
        let latest = &mut *self.latest.lock().await;
        let fetched_meanwhile = self.fetches.load(Ordering::Acquire) != fetches_before;
        match (&latest.token, &latest.failure) {
            (Some((token, due)), _) if clock.now() < *due => return Ok(Arc::clone(token)),
            (_, Some(failure)) if fetched_meanwhile => return Err(failure.clone()),
            _ => {}
        }
        let fetched = fetch.await.map(Arc::new);
        self.fetches.fetch_add(1, Ordering::AcqRel);
        latest.failure = fetched.as_ref().err().cloned();
        let now = clock.now();
        let (token, due) = match (fetched, latest.token.take()) {
            (Ok(token), _) => (Arc::clone(&token), token.validity.renew_at),
            (Err(failure), Some((old, _))) if now < old.validity.usable_until => {
                tracing::warn!("cannot renew the credentials, which still work: {}", failure.error);
                (Arc::clone(&old), now.after(RENEWAL_PAUSE).min(old.validity.usable_until))
            }
            (Err(failure), _) => return Err(failure),
        };
        latest.token = Some((Arc::clone(&token), due));
        Ok(token)
    }

    /// Drops a token that the cloud refused, unless another caller has already replaced it.
    pub(crate) async fn forget(&self, refused: &Arc<Token>) {
        self.latest.lock().await.token.take_if(|(token, _)| Arc::ptr_eq(token, refused));
    }
}
