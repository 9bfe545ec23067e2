//! Writes a plan into the pool's status.

use geass_resources::{CAN_ADD_NODES, GeassNode, NodePhase, PoolPhase, READY};
use kube::ResourceExt;

use super::Work;
use crate::Operator;

/// Sums of prices, without the noise of binary fractions.
pub(super) fn rounded(money: f64) -> f64 {
    (money * 1e6).round() / 1e6
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    u32::try_from(items.count()).unwrap_or(u32::MAX)
}

pub(super) fn report(operator: &Operator, work: &mut Work) {
    let Work { pool, status, plan, members, .. } = work;
    let now = operator.now();
    let counted = || members.iter().filter(|member| member.counts_toward_maximum());
    let is_ready = |member: &GeassNode| {
        member.phase() == NodePhase::Ready
            && !member.is_deleted()
            && operator.view().nodes.get(&member.name_any()).is_some_and(|node| node.ready)
    };
    status.observed_generation = pool.metadata.generation;
    status.nodes = count(counted());
    status.ready_nodes = count(counted().filter(|member| is_ready(member)));
    (status.desired_nodes, status.pending_pods) = (plan.desired_nodes, plan.pending_pods);
    status.candidates.clone_from(&plan.candidates);
    status.tight_drain.clone_from(&plan.tight_drain);
    status.observed.clone_from(&plan.observed);
    status.node_offers.clone_from(&plan.node_offers);
    status.estimated_hourly_cost =
        status.machine.as_ref().and_then(|it| it.hourly_price).map(|price| {
            let of_members: f64 =
                counted().map(|member| member.hourly_price().unwrap_or(price)).sum();
            rounded(of_members + price * f64::from(status.unowned_machines))
        });
    status.currency = None;
    if pool.spec.chooses() {
        status.estimated_hourly_cost = plan.cost.as_ref().map(|it| it.before);
        status.highest_hourly_cost = pool.spec.max_hourly_cost;
        status.currency = plan.cost.as_ref().and_then(|it| it.currency.clone());
    }
    status.outdated_nodes = count(plan.outdated.iter());
    status.consolidation_since = plan.consolidation_since;
    if plan.abandoned {
        status.last_abandoned_at = Some(now);
    }
    if plan.add > 0 {
        status.last_scale_up_at = Some(now);
    }
    if !plan.delete.is_empty() {
        status.last_scale_down_at = Some(now);
    }
    if plan.gave_up_draining {
        status.last_put_back_at = Some(now);
    }

    let mut parts = Vec::new();
    if status.phase == Some(PoolPhase::Ready) {
        let is_leaving = |member: &GeassNode| {
            let name = member.name_any();
            member.is_deleted()
                || member.phase() == NodePhase::Failed
                || plan.drain.contains(&name)
                || plan.delete.contains(&name)
        };
        let (leaving, staying): (Vec<_>, Vec<_>) = counted().partition(|it| is_leaving(it));
        let not_ready = || staying.iter().filter(|member| !is_ready(member));
        let down = count(not_ready().filter(|member| member.phase() == NodePhase::Ready));
        let coming = count(not_ready()) - down + plan.add;
        parts.extend((coming > 0).then(|| format!("adding {coming} nodes")));
        parts.extend((!leaving.is_empty()).then(|| format!("removing {} nodes", leaving.len())));
        parts.extend((down > 0).then(|| format!("{down} nodes are not ready")));
        if !parts.is_empty() {
            status.phase = Some(PoolPhase::Scaling);
        }
        let (outdated, all) = (status.outdated_nodes, status.nodes);
        parts.extend((outdated > 0).then(|| format!("{outdated} of {all} nodes are outdated")));
    } else {
        parts.push(std::mem::take(&mut status.message));
    }
    if status.can(CAN_ADD_NODES) {
        parts.extend(plan.notices.iter().cloned());
    }
    if !status.orphans.is_empty() && !pool.is_deleted() {
        let ids: Vec<_> = status.orphans.iter().take(5).map(|it| it.instance_id.as_str()).collect();
        let (count, ids) = (status.orphans.len(), ids.join(", "));
        parts.push(format!("{count} machines belong to no node and may still bill: {ids}"));
    }
    status.message = parts.join("; ");
    let (phase, seen) = (status.phase.unwrap_or(PoolPhase::Pending), operator.observation(pool));
    status.conditions.set(
        READY,
        phase == PoolPhase::Ready,
        &format!("{phase:?}"),
        &status.message,
        seen,
    );
}
