//! A cluster at a glance: what it costs, how full it is, and what needs attention.

use std::collections::BTreeMap;

use geass_host::{Clock, SystemClock};
use geass_model::Timestamp;
use geass_planner::{Converter, Usage};
use geass_resources::{GeassCloudConnection, GeassNodePool, RATE_HISTORY};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::doctor::{self, Finding};
use crate::kubernetes::Objects;
use crate::pools::{Estimate, Spending};
use crate::{App, Operation, Result};

/// Gives the pools' cost, the cluster's usage, and all that needs attention.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {}

/// Sums are estimates from list prices, and null where a price or a rate is not known.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub spending: Estimate,
    /// With every pool full of its dearest size, within the caps. It is in the spending's currency.
    pub highest_hourly_rate: Option<f64>,
    /// On all pools together.
    pub hourly_cap: Option<f64>,
    /// By name, in the same currency.
    pub pools: BTreeMap<String, PoolCost>,
    /// The hourly rate from each of these times on, for the last day.
    pub rates: Vec<(Timestamp, f64)>,
    pub nodes: usize,
    pub ready_nodes: usize,
    pub pending_pods: usize,
    pub usage: Usage,
    pub attention: Vec<Finding>,
}

/// With addresses and disks.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolCost {
    pub hourly_rate: Option<f64>,
    pub highest_hourly_rate: Option<f64>,
}

impl Operation for Show {
    type Response = Overview;

    async fn run(self, app: &App) -> Result<Overview> {
        let (state, spending) = (app.cluster_state(true).await?, Spending {}.run(app).await?);
        let connections: Vec<GeassCloudConnection> = app.kubernetes().await?.list().await?;
        let objects = &state.objects;
        let money = Converter::new(&Vec::from_iter(&objects.clusters));
        let convert = |sum, from: &str| money.convert(sum, from, &spending.currency);
        let cost = objects.clusters.first().map(|it| &it.spec.cost);
        let hourly_cap = cost.and_then(|it| convert(it.max_hourly?, it.currency()));
        let cost = |pool: &GeassNodePool| {
            let own =
                spending.rows.iter().map(|it| &it.spending).filter(|it| it.pool == pool.name_any());
            let is_priced = pool.spec.inventory.is_some()
                || pool.status.as_ref().is_some_and(|it| it.estimated_hourly_cost.is_some());
            let now: Option<f64> = own.map(|it| convert(it.hourly_rate, &it.currency)).sum();
            let highest_hourly_rate =
                highest_rate(pool, objects, convert).map(|it| it.max(now.unwrap_or(0.0)));
            (
                pool.name_any(),
                PoolCost { hourly_rate: now.filter(|_| is_priced), highest_hourly_rate },
            )
        };
        let pools = BTreeMap::from_iter(objects.pools.iter().map(cost));
        let highest = pools.values().map(|it| it.highest_hourly_rate).sum::<Option<f64>>();
        Ok(Overview {
            // A cap only stops purchases, so what already runs may be above it.
            highest_hourly_rate: (highest.into_iter().chain(hourly_cap).reduce(f64::min))
                .map(|it| it.max(spending.hourly_rate.unwrap_or(0.0))),
            hourly_cap,
            pools,
            rates: rates(&connections, convert),
            nodes: objects.nodes.len(),
            ready_nodes: objects.nodes.iter().filter(|it| it.ready).count(),
            pending_pods: objects.pods.iter().filter(|it| it.is_pending()).count(),
            usage: state.usage().iter().fold(Usage::default(), Usage::plus),
            attention: doctor::needing_attention(&state, &connections),
            spending,
        })
    }
}

fn highest_rate(
    pool: &GeassNodePool,
    objects: &Objects,
    convert: impl Fn(f64, &str) -> Option<f64>,
) -> Option<f64> {
    let spec = &pool.spec;
    if spec.inventory.is_some() || spec.max_nodes == 0 {
        return Some(0.0);
    }
    let status = pool.status.as_ref();
    // That of a pool with one size leaves out addresses and disks.
    let extra =
        status.and_then(|it| it.machine.as_ref()?.extra_hourly_price).filter(|_| !spec.chooses());
    let extras = extra.unwrap_or(0.0) * f64::from(spec.max_nodes);
    let stated =
        status.and_then(|it| convert(it.highest_hourly_cost? + extras, it.cost_currency()?));
    let prices =
        objects.markets.iter().filter(|_| spec.chooses()).flat_map(|it| it.wanted_by(spec));
    let dearest = prices
        .filter_map(|it| convert(it.full_hourly_price()?, it.currency.as_deref()?))
        .reduce(f64::max);
    stated.into_iter().chain(dearest.map(|it| it * f64::from(spec.max_nodes))).reduce(f64::min)
}

/// Adds up the connections' own histories.
fn rates(
    connections: &[GeassCloudConnection],
    convert: impl Fn(f64, &str) -> Option<f64>,
) -> Vec<(Timestamp, f64)> {
    let changes = connections.iter().flat_map(|connection| {
        let spending = connection.status.iter().flat_map(|it| &it.spending);
        spending.flat_map(|it| &it.rates).map(move |rate| (connection.name_any(), rate))
    });
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|(_, rate)| rate.at);
    let start = SystemClock.now().as_millis().saturating_sub(RATE_HISTORY.as_millis() as u64);
    let (mut running, mut sums) = (BTreeMap::new(), BTreeMap::new());
    for (connection, rate) in changes {
        running.insert(
            (connection, &rate.currency),
            convert(rate.hourly, &rate.currency).unwrap_or(0.0),
        );
        sums.insert(rate.at.max(Timestamp::from_millis(start)), running.values().sum());
    }
    sums.into_iter().collect()
}
