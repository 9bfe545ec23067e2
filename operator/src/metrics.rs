//! What the operator tells Prometheus.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use geass_model::ErrorKind;
use geass_resources::PoolStatus;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::locked;

type Labels = Vec<(&'static str, String)>;

/// A name, its help, and its value for a pool.
type PoolGauge = (&'static str, &'static str, fn(&PoolStatus) -> u32);
const POOL_GAUGES: [PoolGauge; 6] = [
    ("pool_nodes", "Nodes that count toward the maximum", |it| it.nodes),
    ("pool_ready_nodes", "Nodes that are Ready", |it| it.ready_nodes),
    ("pool_desired_nodes", "Nodes that the pool wants", |it| it.desired_nodes),
    ("pool_pending_pods", "Pods that wait for room in the pool", |it| it.pending_pods),
    ("pool_unowned_machines", "Machines of the pool with no node", |it| it.unowned_machines),
    ("pool_failures", "Machines in a row that failed to become nodes", |it| it.failures),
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
    pool_names: Mutex<BTreeSet<String>>,
    leader: Gauge,
}

/// Every value is a Kubernetes name or a word of ours, so none needs escaping.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key, value.to_owned())).collect()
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

    pub(crate) fn set_available(&self, connection: &str, available: bool) {
        self.available.get_or_create(&labels([("connection", connection)])).set(available.into());
    }

    pub(crate) fn forget_connection(&self, connection: &str) {
        for gauge in [&self.budget, &self.available] {
            gauge.remove(&labels([("connection", connection)]));
        }
    }

    pub(crate) fn count_pass(&self, kind: &str, failed: bool) {
        let result = if failed { "error" } else { "ok" };
        self.passes.get_or_create(&labels([("kind", kind), ("result", result)])).inc();
    }

    pub(crate) fn set_pool(&self, pool: &str, status: &PoolStatus) {
        for ((_, _, value), family) in POOL_GAUGES.iter().zip(&self.pools) {
            family.get_or_create(&labels([("pool", pool)])).set(value(status).into());
        }
    }

    /// Forgets every other pool.
    pub(crate) fn keep_pools(&self, names: BTreeSet<String>) {
        let mut known = locked(&self.pool_names);
        for gone in known.difference(&names) {
            self.pools.iter().for_each(|family| _ = family.remove(&labels([("pool", gone)])));
        }
        *known = names;
    }

    pub(crate) fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
    }
}
