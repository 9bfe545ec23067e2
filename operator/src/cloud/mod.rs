//! One connection's way to its cloud, shared by all of its pools and nodes.

mod state;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use geass_host::Connection;
use geass_machines::Cloud as _;
use geass_model::{Deletion, ListRequest, Machine, MachineRef, Result, Size, Timestamp};
use tokio::time::Instant;

pub(crate) use self::state::{Check, MachineListing, SetUp, Survey, Unowned};
use crate::{Metrics, locked};

const SIZES_LAST: Duration = Duration::from_secs(3600);
/// Longer than any listing goes on showing a deleted machine.
const REMEMBER_GONE: Duration = Duration::from_secs(600);

pub(crate) struct Cloud {
    pub name: String,
    pub connection: Connection,
    metrics: Arc<Metrics>,
    /// Held across the request, so that callers who wait for it share its answer.
    listing: tokio::sync::Mutex<Option<Listing>>,
    sizes: Mutex<BTreeMap<Option<String>, Sizes>>,
    gone: Mutex<BTreeMap<String, Timestamp>>,
}

struct Listing {
    asked_at: Instant,
    request: ListRequest,
    machines: Vec<Machine>,
}

struct Sizes {
    read_at: Timestamp,
    result: Result<Arc<[Size]>>,
}

impl Cloud {
    pub fn new(name: &str, connection: Connection, metrics: Arc<Metrics>) -> Self {
        Self {
            name: name.to_owned(),
            connection,
            metrics,
            listing: tokio::sync::Mutex::default(),
            sizes: Mutex::default(),
            gone: Mutex::default(),
        }
    }

    /// Whether a delete has lately said that nothing of this machine bills. A cloud may give the id to
    /// the next machine of that name, so this is no reason to skip a delete.
    pub fn is_known_gone(&self, id: &str) -> bool {
        let now = self.connection.now();
        locked(&self.gone).get(id).is_some_and(|at| now.since(*at) < REMEMBER_GONE)
    }

    /// The region that a request with this one goes to; `None` where the cloud chooses.
    pub fn region(&self, given: Option<&str>) -> Result<Option<String>> {
        let given = given.filter(|region| !region.is_empty());
        self.connection.manifest().choose_region(given.or(self.connection.default_region()))
    }

    /// What the last reading gave; `None` before the first.
    pub fn sizes(&self, region: Option<&str>) -> Option<Result<Arc<[Size]>>> {
        locked(&self.sizes).get(&region.map(str::to_owned)).map(|sizes| sizes.result.clone())
    }

    /// Reads the sizes unless they are fresh. A failure does not replace a good list.
    pub async fn refresh_sizes(&self, region: Option<String>) {
        let now = self.connection.now();
        let is_fresh = |sizes: &Sizes| {
            let passing = sizes.result.as_ref().is_err_and(|error| error.kind.is_temporary());
            !passing && now.since(sizes.read_at) < SIZES_LAST
        };
        if locked(&self.sizes).get(&region).is_some_and(is_fresh) {
            return;
        }
        let read = self.call("sizes", self.connection.sizes(region.as_deref())).await;
        let mut known = locked(&self.sizes);
        let earlier = known.remove(&region).and_then(|sizes| sizes.result.ok());
        let result = read.map(Arc::from).or_else(|error| earlier.ok_or(error));
        known.insert(region, Sizes { read_at: now, result });
    }
}

impl geass_machines::Cloud for Cloud {
    fn connection(&self) -> Connection {
        self.connection.clone()
    }

    async fn call<T>(
        &self,
        operation: &'static str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let result = Box::pin(call).await;
        let error = result.as_ref().err().map(|error| error.kind);
        self.metrics.count_call(&self.name, operation, started.elapsed(), error);
        self.metrics.set_budget(&self.name, self.connection.budget_left());
        result
    }

    /// Callers that wait at the same time share one listing, which may cover more regions.
    async fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let wanted_at = Instant::now();
        let mut last = self.listing.lock().await;
        if let Some(last) = &*last
            && last.asked_at > wanted_at
            && last.request.cluster == request.cluster
            && last.request.regions.is_empty() == request.regions.is_empty()
            && request.regions.iter().all(|region| last.request.regions.contains(region))
        {
            return Ok(last.machines.clone());
        }
        let asked_at = Instant::now();
        let machines = self.call("list", self.connection.list(request)).await?;
        *last = Some(Listing { asked_at, request: request.clone(), machines: machines.clone() });
        Ok(machines)
    }

    async fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let deletion = self.call("delete", self.connection.delete(machine)).await?;
        if deletion == Deletion::Gone {
            let (mut gone, now) = (locked(&self.gone), self.connection.now());
            gone.retain(|_, at| now.since(*at) < REMEMBER_GONE);
            gone.insert(machine.id.clone(), now);
        }
        Ok(deletion)
    }
}
