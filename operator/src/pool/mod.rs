//! `GeassNodePool`: assess each pool, plan them together, record the plan, and then carry it out.

mod assess;
mod choice;
mod execute;
mod failures;
mod report;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use geass_model::Timestamp;
use geass_planner::{Plan, Snapshot};
use geass_resources::{GeassNode, GeassNodePool, PoolPhase, PoolStatus};
use kube::ResourceExt;
use tokio::time::Instant;

pub use report::overlay_warning;

use crate::Operator;

use crate::operator::Outcome;

/// A phase in which the pool adds no node, and why.
type Stop = (PoolPhase, String);

/// One pool on its way through a pass.
struct Work {
    /// As it is stored.
    pool: GeassNodePool,
    /// As it is to be stored.
    status: PoolStatus,
    members: Vec<Arc<GeassNode>>,
    /// Nodes that the pool deletes whatever the plan: stuck without a machine, or long failed.
    discard: Vec<String>,
    /// A deleted pool has nothing left.
    finished: bool,
    plan: Plan,
    timers: Vec<Timestamp>,
}

impl Work {
    fn changes_members(&self) -> bool {
        self.plan.add > 0
            || !self.plan.delete.is_empty()
            || !self.discard.is_empty()
            || self.finished
    }
}

pub(crate) async fn reconcile_all(operator: &Operator) -> Outcome {
    let started = Instant::now();
    let (pools, cached) = {
        let view = operator.view();
        (view.pools.all(), view.members.all())
    };
    operator.metrics.keep_pools(pools.iter().map(|pool| pool.name_any()).collect());
    if pools.is_empty() {
        return Ok(None);
    }
    let mut works = decide(operator, &pools, &cached);
    let planning = started.elapsed();
    if works.iter().any(Work::changes_members) {
        // The cache may not show the nodes that the last pass made, and the maximum must hold.
        let stored: Vec<_> =
            operator.list::<GeassNode>().await?.into_iter().map(Arc::new).collect();
        if versions(&stored) != versions(&cached) {
            works = decide(operator, &pools, &stored);
        }
    }

    let mut failure = None;
    for work in &mut works {
        if let Err(error) = execute::execute(operator, work).await {
            failure.get_or_insert(error);
        }
    }
    // In a large cluster whose pods never rest, planning takes at most a third of the time.
    if planning > Duration::from_millis(50) {
        tokio::time::sleep(planning * 2).await;
    }
    failure.map_or(Ok(()), Err)?;

    let now = operator.now();
    let timers = works.iter().flat_map(|work| work.timers.iter().chain(&work.plan.look_again_at));
    let draining = works.iter().any(|work| !work.plan.drain.is_empty());
    let waits = timers.map(|time| time.since(now).max(Duration::from_millis(20)));
    Ok(waits
        .chain([if draining { operator.timeouts.eviction_poll } else { operator.timeouts.resync }])
        .min())
}

fn versions(members: &[Arc<GeassNode>]) -> BTreeSet<(String, Option<String>)> {
    members.iter().map(|member| (member.name_any(), member.resource_version())).collect()
}

fn decide(
    operator: &Operator,
    pools: &[Arc<GeassNodePool>],
    members: &[Arc<GeassNode>],
) -> Vec<Work> {
    let mut works: Vec<_> =
        pools.iter().map(|pool| assess::assess(operator, pool, members)).collect();
    let assessed: Vec<_> = works
        .iter()
        .map(|work| GeassNodePool { status: Some(work.status.clone()), ..work.pool.clone() })
        .collect();
    let (nodes, pods, daemon_sets, nodes_with_volume_copies) = {
        let view = operator.view();
        let copies = view.volume_copies.values().map(|copy| copy.node.clone()).collect();
        (view.nodes.all(), view.pods.all(), view.daemon_sets.all(), copies)
    };
    let snapshot = Snapshot {
        pools: assessed.iter().collect(),
        members: members.iter().map(AsRef::as_ref).collect(),
        nodes: nodes.iter().map(AsRef::as_ref).collect(),
        pods: pods.iter().map(AsRef::as_ref).collect(),
        daemon_sets: daemon_sets.iter().map(AsRef::as_ref).collect(),
        nodes_with_volume_copies,
    };
    let plans = geass_planner::plan_with(&snapshot, operator.now(), &operator.timeouts);
    for (work, plan) in works.iter_mut().zip(plans) {
        work.plan = plan;
        report::report(operator, work);
    }
    works
}
