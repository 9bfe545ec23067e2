//! The operator's view of the cluster, for a process that does not lead.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use geass_host::{Clock, SystemClock};
use geass_resources::Timeouts;
use kube::Client;
use tokio::task::JoinSet;

use super::watch::{self, Sink};
use crate::{View, Watched, locked};

/// It watches until it is dropped.
pub struct Mirror {
    view: Arc<Mutex<View>>,
    _watches: JoinSet<()>,
}

impl Mirror {
    pub fn start(client: &Client, namespace: &str) -> Self {
        let (view, mut watches) = (Arc::default(), JoinSet::new());
        watch::start(&mut watches, client, namespace, Timeouts::DEFAULT.resync, &view);
        Self { view, _watches: watches }
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        locked(&self.view)
    }
}

impl Sink for Mutex<View> {
    fn observe<T: Watched>(&self, key: &str, object: Option<T>) {
        locked(self).change(key, object, SystemClock.now());
    }

    fn observe_all<T: Watched>(&self, objects: BTreeMap<String, T>) {
        locked(self).replace(objects, SystemClock.now());
    }
}
