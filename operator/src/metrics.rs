//! What the operator tells Prometheus.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use geass_model::ErrorKind;
use geass_resources::{ConnectionStatus, PoolPhase, PoolSpec, PoolStatus};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::locked;

type Labels = Vec<(&'static str, String)>;

type Money = Gauge<f64, AtomicU64>;

const PHASES: [PoolPhase; 7] = {
    use PoolPhase::*;
    [Pending, Ready, Scaling, Paused, Degraded, Suspended, Deleting]
};

pub(crate) struct PoolFacts<'a> {
    pub spec: &'a PoolSpec,
    pub status: &'a PoolStatus,
    pub unservable_pods: u32,
}

/// A name, its help, and its value for a pool.
type PoolGauge = (&'static str, &'static str, fn(&PoolFacts<'_>) -> u32);
const POOL_GAUGES: [PoolGauge; 10] = [
    ("pool_nodes", "Nodes that count toward the maximum", |it| it.status.nodes),
    ("pool_ready_nodes", "Nodes that are Ready", |it| it.status.ready_nodes),
    ("pool_desired_nodes", "Nodes that the pool wants", |it| it.status.desired_nodes),
    ("pool_pending_pods", "Pods that wait for room in the pool", |it| it.status.pending_pods),
    ("pool_unowned_machines", "Machines of the pool with no node", |it| it.status.unowned_machines),
    ("pool_failures", "Machines in a row that failed to become nodes", |it| it.status.failures),
    ("pool_max_nodes", "The most nodes that the pool ever has", |it| it.spec.max_nodes),
    ("pool_unservable_pods", "Pods that a limit holds, or that are too large", |it| {
        it.unservable_pods
    }),
    ("pool_outdated_nodes", "Nodes that a roll has yet to replace", |it| it.status.outdated_nodes),
    ("pool_orphans", "Machines that have long had no node", |it| {
        u32::try_from(it.status.orphans.len()).unwrap_or(u32::MAX)
    }),
];

pub struct Metrics {
    registry: Registry,
    calls: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    budget: Family<Labels, Gauge>,
    available: Family<Labels, Gauge>,
    passes: Family<Labels, Counter>,
    pools: [Family<Labels, Gauge>; POOL_GAUGES.len()],
    phases: Family<Labels, Gauge>,
    /// What each costs, and its cap.
    costs: [Family<Labels, Money>; 2],
    expiry: Family<Labels, Gauge>,
    /// The labels of each pool's costs.
    pool_names: Mutex<BTreeMap<String, Labels>>,
    leader: Gauge,
}

/// Every value is a Kubernetes name or a word of ours, so none needs escaping.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key, value.to_owned())).collect()
}

fn phase_labels(pool: &str, phase: PoolPhase) -> Labels {
    labels([("pool", pool), ("phase", &format!("{phase:?}"))])
}

impl Default for Metrics {
    fn default() -> Self {
        let mut it = Self {
            registry: Registry::with_prefix("geass"),
            calls: Family::default(),
            errors: Family::default(),
            seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.05, 3.0, 8))
            }),
            budget: Family::default(),
            available: Family::default(),
            passes: Family::default(),
            pools: Default::default(),
            phases: Family::default(),
            costs: Default::default(),
            expiry: Family::default(),
            pool_names: Mutex::default(),
            leader: Gauge::default(),
        };
        let registry = &mut it.registry;
        registry.register("driver_calls", "Calls to drivers", it.calls.clone());
        registry.register("driver_errors", "Calls that failed, by kind", it.errors.clone());
        registry.register("driver_call_seconds", "How long calls took", it.seconds.clone());
        registry.register("budget_left", "Requests that the rate budget allows", it.budget.clone());
        registry.register("connection_available", "1 while it can be used", it.available.clone());
        registry.register("passes", "Passes of the operator's work", it.passes.clone());
        registry.register("leader", "1 while this replica leads", it.leader.clone());
        registry.register("pool_phase", "1 for the phase that the pool is in", it.phases.clone());
        registry.register("pool_hourly_cost", "An estimate from list prices", it.costs[0].clone());
        registry.register("pool_max_hourly_cost", "The pool's cap", it.costs[1].clone());
        registry.register(
            "connection_credentials_expiry_timestamp_seconds",
            "When the credentials expire, if the cloud says",
            it.expiry.clone(),
        );
        for ((name, help, _), family) in POOL_GAUGES.iter().zip(&it.pools) {
            registry.register(*name, *help, family.clone());
        }
        it
    }
}

impl Metrics {
    /// In the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    pub(crate) fn count_call(
        &self,
        connection: &str,
        operation: &str,
        took: Duration,
        error: Option<ErrorKind>,
    ) {
        let mut labels = labels([("connection", connection), ("operation", operation)]);
        self.calls.get_or_create(&labels).inc();
        self.seconds.get_or_create(&labels).observe(took.as_secs_f64());
        if let Some(kind) = error {
            labels.push(("kind", kind.to_string()));
            self.errors.get_or_create(&labels).inc();
        }
    }

    pub(crate) fn set_budget(&self, connection: &str, left: Option<u32>) {
        if let Some(left) = left {
            self.budget.get_or_create(&labels([("connection", connection)])).set(left.into());
        }
    }

    pub(crate) fn set_connection(&self, connection: &str, status: &ConnectionStatus) {
        let labels = labels([("connection", connection)]);
        self.available.get_or_create(&labels).set(status.available.into());
        match status.expires_at.and_then(|time| (time.as_millis() / 1000).try_into().ok()) {
            Some(seconds) => _ = self.expiry.get_or_create(&labels).set(seconds),
            None => _ = self.expiry.remove(&labels),
        }
    }

    pub(crate) fn forget_connection(&self, connection: &str) {
        for gauge in [&self.budget, &self.available, &self.expiry] {
            gauge.remove(&labels([("connection", connection)]));
        }
    }

    pub(crate) fn count_pass(&self, kind: &str, failed: bool) {
        let result = if failed { "error" } else { "ok" };
        self.passes.get_or_create(&labels([("kind", kind), ("result", result)])).inc();
    }

    pub(crate) fn set_pool(&self, pool: &str, facts: &PoolFacts<'_>) {
        let PoolFacts { spec, status, .. } = facts;
        for ((_, _, value), family) in POOL_GAUGES.iter().zip(&self.pools) {
            family.get_or_create(&labels([("pool", pool)])).set(value(facts).into());
        }
        for phase in PHASES {
            self.phases
                .get_or_create(&phase_labels(pool, phase))
                .set((status.phase == Some(phase)).into());
        }
        // A driver names the currency, and a label's value is not escaped.
        let currency = status
            .cost_currency()
            .unwrap_or_default()
            .replace(|it: char| !it.is_ascii_alphabetic(), "");
        let own = labels([("pool", pool), ("currency", &currency)]);
        let earlier = locked(&self.pool_names).insert(pool.to_owned(), own.clone());
        for (family, sum) in
            self.costs.iter().zip([status.estimated_hourly_cost, spec.max_hourly_cost])
        {
            earlier
                .iter()
                .filter(|it| **it != own || sum.is_none())
                .for_each(|it| _ = family.remove(it));
            sum.into_iter().for_each(|sum| _ = family.get_or_create(&own).set(sum));
        }
    }

    /// Forgets every other pool.
    pub(crate) fn keep_pools(&self, names: BTreeSet<String>) {
        for (gone, costs) in
            locked(&self.pool_names).extract_if(.., |name, _| !names.contains(name))
        {
            self.pools.iter().for_each(|family| _ = family.remove(&labels([("pool", &gone)])));
            PHASES
                .into_iter()
                .for_each(|phase| _ = self.phases.remove(&phase_labels(&gone, phase)));
            self.costs.iter().for_each(|family| _ = family.remove(&costs));
        }
    }

    pub(crate) fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
    }
}
