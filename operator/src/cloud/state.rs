//! What the operator remembers of each connection between passes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use geass_model::{Machine, Name, State, Timestamp, labels};
use tokio::time::Instant;

use super::Cloud;

#[derive(Clone)]
pub(crate) struct SetUp {
    pub cloud: Arc<Cloud>,
    /// A hash of all that decides which account is reached. It never leaves memory.
    pub account: Vec<u8>,
    /// A hash of the rest that the connection was built from.
    pub options: Vec<u8>,
    /// The versions of the Secret and of the spec.
    pub version: String,
    pub generation: Option<i64>,
    /// The credentials are known to reach the recorded machines.
    pub proven: bool,
    pub checked_at: Option<Instant>,
    pub last_check: Check,
    pub warnings: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Check {
    pub failed: bool,
    /// What the cloud said when it last accepted the credentials.
    pub warnings: Vec<String>,
    /// Why the cloud has not answered since.
    pub unanswered: Option<String>,
}

/// What the last listing of a connection showed.
#[derive(Clone, Default)]
pub(crate) struct MachineListing {
    /// By id.
    pub unowned: BTreeMap<String, Unowned>,
    /// By name: the machines of nodes that have no record of one, or else what is left of them.
    pub unrecorded: BTreeMap<String, Unowned>,
    /// The view's epoch when each region was last listed.
    pub listed_in: BTreeMap<Option<String>, u64>,
    /// Why some region could not be listed.
    pub failure: Option<String>,
    /// The deleted pools that had no node left when a listing of all their regions began.
    pub emptied_pools: BTreeSet<String>,
    /// Names the orphans that no pool answers for.
    pub strays: Option<String>,
    /// Where machines were seen. They are looked for there even once nothing else leads there.
    pub inhabited: BTreeSet<(Name, Option<String>)>,
    pub survey: Option<Survey>,
}

/// The last look for the machines of other clusters.
#[derive(Clone)]
pub(crate) struct Survey {
    pub at: Instant,
    pub epoch: u64,
    pub warning: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Unowned {
    pub machine: Machine,
    pub connection: String,
    pub cluster: Name,
    /// As it was asked for.
    pub region: Option<String>,
    /// Kept only in memory, so the wait starts again after a restart, once the nodes are read.
    pub since: Timestamp,
    /// It was there after a start or a restore, so its node may have been lost with other objects.
    pub is_inherited: bool,
}

impl Unowned {
    pub fn is_alive(&self) -> bool {
        self.machine.state != State::Terminating
    }

    pub fn pool(&self) -> Option<&str> {
        // A cloud without labels keeps only the name, which starts with the pool's.
        let by_name = || {
            let (pool, suffix) = self.machine.name.rsplit_once('-')?;
            (suffix.len() == 5 && !self.machine.labels.contains_key(labels::ATTEMPT))
                .then_some(pool)
        };
        self.machine.labels.get(labels::POOL).map(String::as_str).or_else(by_name)
    }
}
