//! Decides when changed rules are worth sending.

use std::collections::BTreeMap;
use std::time::Duration;

use geass_model::Timestamp;
use geass_model::firewall::Rule;

#[derive(Clone, PartialEq)]
pub(crate) struct Wanted<T> {
    pub value: T,
    /// The rules that a pod network or a login depends on.
    pub urgent: Vec<Rule>,
    /// How many rules the cloud has no room for.
    pub left_out: usize,
}

pub(crate) struct Entry<T> {
    pub wanted: Wanted<T>,
    /// Since when something else has been wanted, which can wait.
    behind_since: Option<Timestamp>,
    pub is_sent: bool,
    /// Why the last try to send it failed.
    pub failure: Option<String>,
}

pub(crate) struct Tracker<K, T>(BTreeMap<K, Entry<T>>);

impl<K, T> Default for Tracker<K, T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K, T> std::ops::Deref for Tracker<K, T> {
    type Target = BTreeMap<K, Entry<T>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: Clone + Ord, T: PartialEq> Tracker<K, T> {
    /// Gives those that are due. A change that is not urgent waits for `delay`, so that a pool that grows
    /// by 200 does not rewrite each firewall 200 times.
    pub fn want(&mut self, all: BTreeMap<K, Wanted<T>>, delay: Duration, now: Timestamp) -> Vec<K> {
        self.0.retain(|key, _| all.contains_key(key));
        let mut due = Vec::new();
        for (key, wanted) in all {
            let mut failure = None;
            if let Some(entry) = self.0.get_mut(&key) {
                if entry.wanted == wanted {
                    entry.behind_since = None;
                    continue;
                }
                if entry.wanted.urgent == wanted.urgent
                    && now.since(*entry.behind_since.get_or_insert(now)) < delay
                {
                    continue;
                }
                failure = entry.failure.take();
            }
            self.0
                .insert(key.clone(), Entry { wanted, behind_since: None, is_sent: false, failure });
            due.push(key);
        }
        due
    }

    /// Says whether the failure, or its end, is news.
    pub fn note(&mut self, key: &K, sent: &T, result: Result<(), String>) -> bool {
        let Some(entry) = self.0.get_mut(key) else { return false };
        entry.is_sent = result.is_ok() && entry.wanted.value == *sent;
        std::mem::replace(&mut entry.failure, result.err()).is_some() != entry.failure.is_some()
    }

    pub fn is_behind(&self) -> bool {
        self.values().any(|entry| entry.behind_since.is_some())
    }
}
