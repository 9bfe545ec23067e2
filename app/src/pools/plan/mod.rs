//! The planner's next step, for the cluster or for manifests.

mod assume;
mod documents;
mod files;
mod offers;
mod workloads;

use std::collections::BTreeMap;

use geass_host::{Clock, SystemClock};
use geass_model::{Name, Timestamp, unknown_name};
use geass_planner::{Converter, HourlyCost, NewMachine, Reason};
use geass_resources::{GeassCluster, GeassNodePool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::assume::Machine;
pub use self::files::File;

use super::spending::common_currency;
use crate::kubernetes::Objects;
use crate::{App, Code, Error, Operation, Result, markets};

/// Says what the pools would add and remove, and why. Nothing is changed.
#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    /// Only this pool's part of the plan.
    pub name: Option<Name>,
    /// Manifests to plan from, instead of the cluster.
    pub files: Vec<File>,
    /// What `geass sizes --all` gives, as JSON, instead of asking the clouds.
    pub offers: Option<File>,
    pub at: Option<Timestamp>,
    pub machine: Machine,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub add: u32,
    pub remove: Vec<String>,
    /// All that the pools mean to add, in this step and in the next ones.
    pub machines: Vec<PlannedMachine>,
    /// `None` if a price is not known.
    pub cost: Option<HourlyCost>,
    pub reasons: Vec<PoolReason>,
    pub pools: Vec<Step>,
    /// What the files left open, and how it was settled.
    pub assumptions: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolReason {
    pub in_pool: String,
    #[serde(flatten)]
    pub reason: Reason,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub name: String,
    pub add: u32,
    pub hosts: Vec<String>,
    pub drain: Vec<String>,
    pub delete: Vec<String>,
    pub put_back: Vec<String>,
    pub desired_nodes: u32,
    pub pending_pods: u32,
    pub node_offers: BTreeMap<String, String>,
    pub notices: Vec<String>,
    pub cost: Option<HourlyCost>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedMachine {
    pub pool: String,
    pub connection: String,
    pub region: Option<String>,
    pub size: String,
    pub spot: bool,
    /// With its address and its disk.
    pub hourly_price: Option<f64>,
    pub currency: Option<String>,
    /// Each as `namespace/name`.
    pub pods: Vec<String>,
    /// The nodes that go once it is ready.
    pub replaces: Vec<String>,
    /// It is made in this step.
    pub now: bool,
}

impl PlannedMachine {
    /// `None` for a server of an inventory.
    fn new(
        pool: &GeassNodePool,
        NewMachine { machine, pods, now, replaces, .. }: NewMachine,
    ) -> Option<Self> {
        Some(Self {
            pool: pool.metadata.name.clone()?,
            hourly_price: machine.full_hourly_price(),
            connection: machine.connection_ref.or(pool.spec.connection_ref.clone())?,
            region: machine.region.or(pool.spec.region.clone()),
            size: machine.size,
            spot: machine.spot,
            currency: machine.currency,
            pods,
            replaces,
            now,
        })
    }
}

impl Report {
    fn add_up(&mut self, clusters: &[GeassCluster]) {
        let money = Converter::new(&Vec::from_iter(clusters));
        let own = self.pools.iter().filter_map(|it| it.cost.as_ref()?.currency.as_deref());
        let currency = own.clone().next().map(|_| common_currency(clusters, own.clone()));
        let sum = |of: fn(&HourlyCost) -> f64| {
            self.pools.iter().try_fold(0.0, |sum, pool| {
                let cost = pool.cost.as_ref()?;
                let converted = cost
                    .currency
                    .as_deref()
                    .zip(currency)
                    .map(|(from, to)| money.convert(of(cost), from, to));
                Some(sum + converted.unwrap_or(Some(of(cost)))?)
            })
        };
        let cost = sum(|it| it.before).zip(sum(|it| it.after));
        self.cost = cost.map(|(before, after)| HourlyCost::new(before, after, currency));
        if own
            .chain(self.machines.iter().filter_map(|it| it.currency.as_deref()))
            .any(|it| Some(it) != currency)
        {
            let date = money.date();
            self.assumptions.push(format!("currencies are compared by the rates of {date}, unless spec.cost.rates of the GeassCluster has others"));
        }
    }
}

impl Operation for Plan {
    type Response = Report;

    async fn run(self, app: &App) -> Result<Report> {
        let now = self.at.unwrap_or_else(|| SystemClock.now());
        let given = self.offers.as_ref().map(offers::read).transpose()?;
        let (objects, assumptions) = if self.files.is_empty() {
            let mut objects = app.kubernetes().await?.snapshot().await?;
            objects.markets = match given {
                Some(markets) => markets,
                None => markets::from_clouds(app, &objects.pools).await,
            };
            (objects, Vec::new())
        } else {
            assume::complete(
                files::read(self.files)?,
                &self.machine,
                given.unwrap_or_default(),
                now,
            )?
        };
        let plans = geass_planner::plan(&objects.borrowed(), now);
        Report::new(&objects, plans, self.name, assumptions)
    }
}

/// Says what the cluster's pools will add and remove next, and why.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NextStep {
    /// Only this pool's part of the plan.
    pub pool: Option<Name>,
}

impl Operation for NextStep {
    type Response = Report;

    async fn run(self, app: &App) -> Result<Report> {
        let state = app.cluster_state(true).await?;
        Report::new(&state.objects, state.plans().to_vec(), self.pool, Vec::new())
    }
}

impl Report {
    fn new(
        objects: &Objects,
        mut plans: Vec<geass_planner::Plan>,
        name: Option<Name>,
        assumptions: Vec<String>,
    ) -> Result<Self> {
        if let Some(name) = name.as_ref().map(Name::as_str) {
            let unknown = unknown_name("pool", name, plans.iter().map(|plan| plan.pool.as_str()));
            plans = vec![
                plans
                    .into_iter()
                    .find(|plan| plan.pool == name)
                    .ok_or(Error::from(unknown).code(Code::NotFound))?,
            ];
        }
        let mut report = Report { assumptions, ..Report::default() };
        for plan in plans {
            report.add += plan.add;
            let pool =
                objects.pools.iter().find(|it| it.metadata.name.as_ref() == Some(&plan.pool));
            report
                .machines
                .extend(plan.machines.into_iter().filter_map(|it| PlannedMachine::new(pool?, it)));
            report.remove.extend(plan.drain.iter().chain(&plan.delete).cloned());
            let in_pool = |reason| PoolReason { in_pool: plan.pool.clone(), reason };
            report.reasons.extend(plan.reasons.into_iter().map(in_pool));
            report.pools.push(Step {
                name: plan.pool,
                add: plan.add,
                hosts: plan.hosts,
                drain: plan.drain,
                delete: plan.delete,
                put_back: plan.put_back,
                desired_nodes: plan.desired_nodes,
                pending_pods: plan.pending_pods,
                node_offers: plan.node_offers,
                notices: plan.notices,
                cost: plan.cost,
            });
        }
        report.add_up(&objects.clusters);
        Ok(report)
    }
}
