//! The operator's parts, and the loop that hands out its work.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use geass_host::{Clock, ConnectionConfig, Random};
use geass_model::Timestamp;
use tokio::task::JoinSet;

use crate::cache::View;
use crate::cloud::Survey;
use crate::connection::SetUp;
use crate::queue::{Key, Queue};
use crate::ssh::Ssh;
use crate::store::Store;
use crate::{Drivers, Metrics, cloud, cluster, connection, locked, node, pool, store};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// However fast time is scaled, nothing is polled more often.
const SHORTEST_POLL: Duration = Duration::from_millis(250);

/// When to look again, unless a watch says so sooner.
pub(crate) type Outcome = store::Result<Option<Duration>>;

/// All that the operator touches the world through.
pub struct Parts {
    pub namespace: String,
    pub store: Arc<dyn Store>,
    pub ssh: Arc<dyn Ssh>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
    pub drivers: Arc<Drivers>,
    /// What every connection starts from.
    pub connection_defaults: ConnectionConfig,
    pub metrics: Arc<Metrics>,
    /// Divides the operator's own waits and time limits. Only tests and demos set it above 1.
    pub time_scale: u32,
}

pub struct Operator {
    parts: Parts,
    pub(crate) queue: Queue,
    view: Mutex<View>,
    /// By connection.
    pub(crate) set_ups: Mutex<BTreeMap<String, SetUp>>,
    /// By connection.
    pub(crate) surveys: Mutex<BTreeMap<String, Survey>>,
    /// The nodes whose machine a listing left out or showed changed.
    pub(crate) doubted: Mutex<BTreeSet<String>>,
}

impl std::ops::Deref for Operator {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.parts
    }
}

impl Operator {
    pub fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self {
            parts,
            queue: Queue::default(),
            view: Mutex::default(),
            set_ups: Mutex::default(),
            surveys: Mutex::default(),
            doubted: Mutex::default(),
        })
    }

    /// Works until `stop`, and then lets what is under way go on for at most `grace`. Dropping the
    /// future stops everything at once, which is safe: every step is recorded before it is taken.
    pub async fn run(self: Arc<Self>, stop: impl Future<Output = ()>, grace: Duration) {
        let mut passes = JoinSet::new();
        tokio::select! {
            biased;
            () = stop => {}
            () = self.work(&mut passes) => {}
        }
        let finished = async { while passes.join_next().await.is_some() {} };
        drop(tokio::time::timeout(grace, finished).await);
    }

    async fn work(self: &Arc<Self>, passes: &mut JoinSet<Outcome>) {
        // With half a list, every machine would look like an orphan and every pool empty.
        while !self.is_loaded() {
            tokio::time::sleep(SHORTEST_POLL / 5).await;
        }
        let (mut keys, mut failures) = (HashMap::new(), BTreeMap::new());
        loop {
            tokio::select! {
                biased;
                Some(ended) = passes.join_next_with_id() => {
                    let (id, outcome) = ended.unwrap_or_else(|panic| {
                        (panic.id(), Err(store::Error::new(0, panic.to_string())))
                    });
                    if let Some(key) = keys.remove(&id) {
                        self.finish(key, outcome, &mut failures);
                    }
                }
                key = self.queue.next() => {
                    let task = passes.spawn(Arc::clone(self).pass(key.clone()));
                    keys.insert(task.id(), key);
                }
            }
        }
    }

    async fn pass(self: Arc<Self>, key: Key) -> Outcome {
        match &key {
            Key::Connection(name) => Box::pin(connection::reconcile(&self, name)).await,
            Key::Secret(name) => Box::pin(connection::hold_secret(&self, name)).await,
            Key::Cluster(name) => Box::pin(cluster::reconcile(&self, name)).await,
            Key::Survey(name) => Box::pin(cloud::survey(&self, name)).await,
            Key::Node(name) => Box::pin(node::reconcile(&self, name)).await,
            Key::Pools => Box::pin(pool::reconcile_all(&self)).await,
        }
    }

    fn finish(&self, key: Key, outcome: Outcome, failures: &mut BTreeMap<Key, u32>) {
        let failed = outcome.as_ref().is_err_and(|error| !error.is_conflict());
        self.metrics.count_pass(key.kind(), failed);
        let again_after = match outcome {
            Ok(wait) => {
                failures.remove(&key);
                wait
            }
            Err(error) => {
                if failed {
                    tracing::warn!("{key:?}: {error}");
                }
                let count = failures.entry(key.clone()).or_default();
                *count = count.saturating_add(1);
                let factor = 2_u32.saturating_pow(*count - 1);
                Some(FIRST_RETRY.saturating_mul(factor).min(LONGEST_RETRY))
            }
        };
        self.queue.done(key, again_after);
    }

    /// Whether every watched kind has been read in full.
    pub fn is_loaded(&self) -> bool {
        self.view().is_loaded()
    }

    /// Has every connection pick up a changed driver.
    pub fn drivers_changed(&self) {
        self.view()
            .connections
            .keys()
            .for_each(|name| self.queue.wake(Key::Connection(name.clone())));
    }

    pub(crate) fn view(&self) -> MutexGuard<'_, View> {
        locked(&self.view)
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(crate) fn scaled(&self, duration: Duration) -> Duration {
        (duration / self.time_scale.max(1)).max(SHORTEST_POLL)
    }

    /// What is left of `limit` since `start`; `None` once it has passed.
    pub(crate) fn time_left(&self, start: Timestamp, limit: Duration) -> Option<Duration> {
        Some(start.after(self.scaled(limit)).since(self.now())).filter(|left| !left.is_zero())
    }

    pub(crate) fn has_passed(&self, start: Timestamp, limit: Duration) -> bool {
        self.time_left(start, limit).is_none()
    }

    pub(crate) fn random_word(&self, length: usize) -> String {
        // No vowels, so that it spells nothing.
        const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let mut bytes = vec![0; length];
        self.random.fill(&mut bytes);
        bytes.iter().map(|byte| char::from(LETTERS[usize::from(*byte) % LETTERS.len()])).collect()
    }
}
