//! What a server keeps between operations, so that its users add no load on the clouds.

use crate::locked;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use geass_host::{ConnectionConfig, TokenFiles};
use geass_model::{Image, Name, Offers, Region};
use geass_operator::{Drivers, Operator};
use tokio::sync::OnceCell;
use tokio::time::Instant;

const FRESH_FOR: Duration = Duration::from_secs(15 * 60);
const FAILURE_FRESH_FOR: Duration = Duration::from_secs(60);
const MAX_ANSWERS: usize = 256;

type Place = (Name, Option<String>);

pub struct Resident {
    pub(crate) drivers: Arc<Drivers>,
    pub(crate) connection_defaults: ConnectionConfig,
    /// The one in this process.
    pub(crate) operator: Option<Arc<Operator>>,
    pub(crate) offers: Answers<Place, Arc<Offers>>,
    pub(crate) regions: Answers<Name, Vec<Region>>,
    pub(crate) images: Answers<Place, Vec<Image>>,
}

impl Resident {
    pub fn alone(drivers: Drivers, connection_defaults: ConnectionConfig) -> Self {
        Self::new(Arc::new(drivers), connection_defaults.token_files(TokenFiles::Elsewhere), None)
    }

    pub fn beside(operator: Arc<Operator>) -> Self {
        let (drivers, defaults) = (operator.drivers.clone(), operator.connection_defaults.clone());
        Self::new(drivers, defaults, Some(operator))
    }

    fn new(
        drivers: Arc<Drivers>,
        connection_defaults: ConnectionConfig,
        operator: Option<Arc<Operator>>,
    ) -> Self {
        let (offers, regions, images) = Default::default();
        Self { drivers, connection_defaults, operator, offers, regions, images }
    }

    /// For a connection that has changed.
    pub(crate) fn forget(&self, connection: &Name) {
        self.offers.all().retain(|(name, _), _| name != connection);
        self.images.all().retain(|(name, _), _| name != connection);
        self.regions.all().remove(connection);
    }
}

type Answer<V> = Arc<OnceCell<(Instant, geass_model::Result<V>)>>;

/// A cloud's recent answers. Callers who ask at once share one request.
pub(crate) struct Answers<K, V>(Mutex<HashMap<K, Answer<V>>>);

impl<K, V> Default for Answers<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Answers<K, V> {
    fn all(&self) -> MutexGuard<'_, HashMap<K, Answer<V>>> {
        locked(&self.0)
    }

    /// With no `kept`, the cloud is always asked.
    pub async fn get(
        kept: Option<&Self>,
        key: K,
        ask: impl Future<Output = geass_model::Result<V>>,
    ) -> geass_model::Result<V> {
        let Some(kept) = kept else { return ask.await };
        let answer = {
            let (mut all, now) = (kept.all(), Instant::now());
            let is_full = all.len() >= MAX_ANSWERS;
            all.retain(|_, it| !is_full && it.get().is_none_or(|(until, _)| now < *until));
            Arc::clone(all.entry(key).or_default())
        };
        let ask = || async {
            let result = ask.await;
            (Instant::now() + if result.is_ok() { FRESH_FOR } else { FAILURE_FRESH_FOR }, result)
        };
        answer.get_or_init(ask).await.1.clone()
    }
}
