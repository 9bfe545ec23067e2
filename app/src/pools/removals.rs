//! Which of a pool's machines a change makes go.

use geass_host::{Clock, SystemClock};
use geass_planner::{NodeCause, Plan, Reason};
use geass_resources::{GeassNodePool, OrphanPolicy};
use kube::ResourceExt;

use crate::consent::{Departure, Teardown};
use crate::nodes::departure::Workloads;

#[derive(Default)]
pub(super) struct Removals {
    /// How many of `nodes` go, at most.
    pub count: usize,
    pub nodes: Vec<Departure>,
}

impl Removals {
    /// What goes under the new spec; `None` if all of that would have gone under the old one too.
    pub fn caused_by(
        old: &GeassNodePool,
        new: &GeassNodePool,
        cluster: &Workloads,
    ) -> Option<Self> {
        let (before, after) = (Self::of(old, cluster), Self::of(new, cluster));
        let is_new = |node: &Departure| {
            let earlier = before.nodes.iter().find(|it| it.name == node.name);
            earlier.is_none_or(|it| it.kept_by.is_some() && node.kept_by.is_none())
        };
        // Without the pods, the planner cannot tell what other autoscaling rules would do.
        let is_unknown = !cluster.is_complete && old.spec.autoscaling != new.spec.autoscaling;
        let is_more = after.count > before.count || after.nodes.iter().any(is_new) || is_unknown;
        (is_more && after.count > 0).then_some(after)
    }

    fn of(pool: &GeassNodePool, cluster: &Workloads) -> Self {
        let mut removals = if pool.spec.suspend { Self::default() } else { planned(pool, cluster) };
        let orphans = orphans(pool);
        removals.count += orphans.len();
        removals.nodes.extend(orphans);
        removals
    }
}

pub(super) fn teardown(pool: &GeassNodePool, abandon: bool) -> Teardown {
    match pool.spec.inventory {
        Some(_) => Teardown::Uninstalled,
        None if abandon => Teardown::Abandoned,
        None => Teardown::Deleted,
    }
}

/// The machines without a node that the operator deletes.
pub(super) fn orphans(pool: &GeassNodePool) -> Vec<Departure> {
    let status = pool.status.iter().filter(|_| pool.spec.orphan_policy == OrphanPolicy::Delete);
    let orphans = status.flat_map(|status| &status.orphans).map(|orphan| Departure {
        name: orphan.name.clone(),
        machine: Some(orphan.instance_id.clone()),
        pods: None,
        data: vec!["it has no node, so its content is not known".to_owned()],
        kept_by: None,
    });
    orphans.collect()
}

fn plan_of(mut pool: GeassNodePool, cluster: &Workloads) -> Plan {
    // The status is the operator's verdict on the old spec, and a degraded pool recovers.
    if let Some(status) = &mut pool.status {
        (status.phase, status.conditions) = Default::default();
    }
    let mut snapshot = cluster.objects.borrowed();
    snapshot.pools.retain(|other| other.name_any() != pool.name_any());
    snapshot.pools.push(&pool);
    geass_planner::plan(&snapshot, SystemClock.now()).pop().unwrap_or_default()
}

/// The nodes that only the new spec outdates.
pub(super) fn outdated_by(old: &GeassNodePool, new: &GeassNodePool, cluster: &Workloads) -> usize {
    let outdated = |pool: &GeassNodePool| {
        let mut pool = pool.clone();
        pool.status.iter_mut().flat_map(|it| &mut it.revision).for_each(|it| it.inherited = false);
        plan_of(pool, cluster).outdated
    };
    let before = outdated(old);
    outdated(new).keys().filter(|name| !before.contains_key(*name)).count()
}

fn planned(pool: &GeassNodePool, cluster: &Workloads) -> Removals {
    // A replacement takes neither room nor data away.
    let mut unrolled = pool.clone();
    let rules = &mut unrolled.spec.disruption;
    (rules.roll_on_change, rules.consolidate, rules.max_node_age_hours) = (false, false, None);
    let plan = plan_of(unrolled, cluster);

    let (mut going, mut later, mut live) = (Vec::new(), Vec::new(), 0_usize);
    for reason in &plan.reasons {
        let Reason::Node { name, cause } = reason else { continue };
        let member = cluster.objects.members.iter().find(|it| it.name_any() == *name);
        let Some(member) = member else { continue };
        if matches!(cause, NodeCause::Leaving | NodeCause::Failed) {
            continue;
        }
        live += 1;
        let node = cluster.departure(member);
        if !cluster.is_complete {
            later.push(node);
        } else if cause.goes() {
            going.push(node);
        } else if !pool.spec.autoscaling.enabled || plan.candidates.contains_key(name) {
            later.push(Departure { kept_by: Some(cause.to_string()), ..node });
        }
    }
    let beyond_minimum = live.saturating_sub(pool.spec.bounds_at(SystemClock.now()).0 as usize);
    let count = going.len().max(beyond_minimum.min(going.len() + later.len()));
    if count > going.len() {
        going.append(&mut later);
    }
    Removals { count, nodes: going }
}
