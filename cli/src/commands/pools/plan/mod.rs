//! `geass pools plan`: the planner's next step, for the cluster or for files.

mod assume;
mod documents;
mod files;

use std::path::PathBuf;

use geass_app::{Error, Result};
use geass_host::{Clock, SystemClock};
use geass_model::{Name, Timestamp};
use geass_planner::{Plan, Reason};
use serde::Serialize;

use self::assume::Machine;
use crate::context::Context;
use crate::output::{self, details, joined, printable};

/// The text names this many for each pool; JSON has them all.
const REASONS_SHOWN: usize = 100;

/// Say what the pools would add and remove now, and why; nothing is changed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass pools plan
  geass pools plan -f pool.yaml -f pods.yaml --vcpus 4 --memory 8
  kubectl get nodes,pods,daemonsets -A -o json | geass pools plan -f - -f pool.yaml --vcpus 8 --memory 32")]
pub struct PlanCommand {
    /// Only this pool's part of the plan
    name: Option<Name>,
    /// Plan from manifests, YAML or JSON, instead of the cluster; - is standard input
    #[arg(short, long = "file", alias = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Plan as of this time, such as 2026-01-31T12:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    #[command(flatten)]
    machine: Machine,
}

#[derive(Serialize)]
struct Report<'a> {
    add: u32,
    remove: Vec<&'a String>,
    reasons: Vec<PoolReason<'a>>,
    pools: Vec<Step<'a>>,
    /// What the files left open, and how it was settled.
    assumptions: &'a [String],
}

#[derive(Serialize)]
struct PoolReason<'a> {
    #[serde(rename = "inPool")]
    pool: &'a str,
    #[serde(flatten)]
    reason: &'a Reason,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Step<'a> {
    name: &'a str,
    add: u32,
    hosts: &'a [String],
    drain: &'a [String],
    delete: &'a [String],
    put_back: &'a [String],
    desired_nodes: u32,
    pending_pods: u32,
    node_offers: &'a std::collections::BTreeMap<String, String>,
    notices: &'a [String],
}

impl PlanCommand {
    pub async fn run(self, context: &Context) -> Result<()> {
        let now = self.at.unwrap_or_else(|| SystemClock.now());
        let (objects, assumptions) = if self.files.is_empty() {
            (context.kubernetes().await?.snapshot().await?, Vec::new())
        } else {
            assume::complete(files::read(&self.files)?, &self.machine, now)?
        };
        let mut plans = geass_planner::plan(&objects.borrowed(), now);
        if let Some(name) = &self.name {
            let known = joined(plans.iter().map(|plan| &plan.pool));
            plans.retain(|plan| plan.pool == name.as_str());
            if plans.is_empty() {
                let others = if known.is_empty() { known } else { format!("; there is {known}") };
                return Err(Error::invalid(format!("there is no pool {name}{others}")));
            }
        }
        assumptions.iter().for_each(|text| output::note(format!("note: {text}")));
        context.output.show(&report(&plans, &assumptions), || match plans.is_empty() {
            true => "There are no pools. `geass pools create` makes one.".to_owned(),
            false => plans.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
        })
    }
}

fn report<'a>(plans: &'a [Plan], assumptions: &'a [String]) -> Report<'a> {
    let reasons =
        |plan: &'a Plan| plan.reasons.iter().map(|reason| PoolReason { pool: &plan.pool, reason });
    let step = |plan: &'a Plan| Step {
        name: &plan.pool,
        add: plan.add,
        hosts: &plan.hosts,
        drain: &plan.drain,
        delete: &plan.delete,
        put_back: &plan.put_back,
        desired_nodes: plan.desired_nodes,
        pending_pods: plan.pending_pods,
        node_offers: &plan.node_offers,
        notices: &plan.notices,
    };
    Report {
        add: plans.iter().map(|plan| plan.add).sum(),
        remove: plans.iter().flat_map(|plan| plan.drain.iter().chain(&plan.delete)).collect(),
        reasons: plans.iter().flat_map(reasons).collect(),
        pools: plans.iter().map(step).collect(),
        assumptions,
    }
}

fn describe(plan: &Plan) -> String {
    let removed = joined(plan.drain.iter().chain(&plan.delete));
    let offers = plan.node_offers.iter().map(|(name, amount)| format!("{name}={amount}"));
    let rows = [
        ("Pool", plan.pool.clone()),
        ("Add", plan.add.to_string()),
        ("Servers", joined(&plan.hosts)),
        ("Remove", if removed.is_empty() { "none".to_owned() } else { removed }),
        ("Put back", joined(&plan.put_back)),
        ("Nodes wanted", plan.desired_nodes.to_string()),
        ("A node offers", joined(offers)),
    ];
    let notices = plan.notices.iter().map(|notice| ("Notice", notice.clone()));
    let mut lines = vec![details(rows.into_iter().chain(notices))];
    lines.extend((!plan.reasons.is_empty()).then(String::new));
    lines.extend(plan.reasons.iter().take(REASONS_SHOWN).map(|it| printable(&it.to_string())));
    if let more @ 1.. = plan.reasons.len().saturating_sub(REASONS_SHOWN) {
        lines.push(format!("and {more} more; -o json has all"));
    }
    lines.join("\n")
}
