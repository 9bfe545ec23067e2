//! The planner's next step, for the cluster or for manifests.

mod assume;
mod documents;
mod files;

use std::collections::BTreeMap;

use geass_host::{Clock, SystemClock};
use geass_model::{Name, Timestamp, unknown_name};
use geass_planner::Reason;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::assume::Machine;
pub use self::files::File;
use crate::{App, Operation, Result};

/// Says what the pools would add and remove, and why. Nothing is changed.
#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    /// Only this pool's part of the plan.
    pub name: Option<Name>,
    /// Manifests to plan from, instead of the cluster.
    pub files: Vec<File>,
    pub at: Option<Timestamp>,
    pub machine: Machine,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Report {
    pub add: u32,
    pub remove: Vec<String>,
    pub reasons: Vec<PoolReason>,
    pub pools: Vec<Step>,
    /// What the files left open, and how it was settled.
    pub assumptions: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolReason {
    pub in_pool: String,
    #[serde(flatten)]
    pub reason: Reason,
}

#[derive(Serialize, JsonSchema)]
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
}

impl Operation for Plan {
    type Response = Report;

    async fn run(self, app: &App) -> Result<Report> {
        let now = self.at.unwrap_or_else(|| SystemClock.now());
        let (objects, assumptions) = if self.files.is_empty() {
            (app.kubernetes().await?.snapshot().await?, Vec::new())
        } else {
            assume::complete(files::read(self.files)?, &self.machine, now)?
        };
        let mut plans = geass_planner::plan(&objects.borrowed(), now);
        if let Some(name) = self.name.as_ref().map(Name::as_str) {
            let unknown = unknown_name("pool", name, plans.iter().map(|plan| plan.pool.as_str()));
            plans = vec![plans.into_iter().find(|plan| plan.pool == name).ok_or(unknown)?];
        }
        let mut report = Report { assumptions, ..Report::default() };
        for plan in plans {
            report.add += plan.add;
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
            });
        }
        Ok(report)
    }
}
