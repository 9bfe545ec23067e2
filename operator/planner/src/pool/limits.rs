//! How many machines a pool may add, and whether it may remove any.

use geass_resources::{
    CAN_ADD_NODES, CAN_REMOVE_NODES, FAILURES_THAT_PAUSE, GeassNodePool, PoolPhase, PoolStatus,
};

use super::member::{Member, State, is_of};
use crate::reason::PodCause;

/// Prices are decimal fractions, so their sum may pass an equal cap by a rounding error.
const ROUNDING: f64 = 1e-9;

/// What the pool is, if it may neither add nor remove.
pub(super) fn stopped(pool: &GeassNodePool) -> Option<String> {
    let phase = pool.status.as_ref().and_then(|status| status.phase);
    if pool.is_deleted() || phase == Some(PoolPhase::Deleting) {
        return Some("being deleted".to_owned());
    }
    if let Err(flaw) = pool.check() {
        return Some(format!("invalid: {flaw}"));
    }
    if pool.spec.suspend {
        return Some("suspended".to_owned());
    }
    pool.status.as_ref().and_then(|status| prevented(status, CAN_REMOVE_NODES))
}

fn prevented(status: &PoolStatus, condition: &str) -> Option<String> {
    let what = match status.phase {
        Some(PoolPhase::Suspended) => "suspended",
        Some(PoolPhase::Paused) => "paused",
        Some(PoolPhase::Pending) => "waiting for its cluster or its cloud",
        _ => "degraded",
    };
    (!status.can(condition)).then(|| what.to_owned())
}

/// The most machines that it may add, and what stops the next one.
pub(super) fn allowance(pool: &GeassNodePool, members: &[Member<'_>]) -> (usize, PodCause) {
    let no_status = Default::default();
    let status = pool.status.as_ref().unwrap_or(&no_status);
    if let Some(why) = stopped(pool).or_else(|| prevented(status, CAN_ADD_NODES)) {
        return (0, PodCause::PoolStopped { why });
    }
    let choice = status.machine.as_ref();
    if members.iter().any(|it| it.state == State::Stuck && is_of(it.resource, choice)) {
        return (0, PodCause::WaitingForCapacity);
    }

    let machines = || members.iter().map(|it| it.resource).filter(|it| it.counts_toward_maximum());
    let nodes = pool.spec.max_nodes;
    let left =
        (nodes.saturating_sub(status.unowned_machines) as usize).saturating_sub(machines().count());
    let mut limit = (left, PodCause::AtMaximum { nodes });
    let mut tighten = |left: usize, cause: PodCause| {
        if left < limit.0 {
            limit = (left, cause);
        }
    };
    if let Some(cap) = pool.spec.max_hourly_cost {
        match choice.and_then(|it| it.hourly_price).filter(|it| it.is_finite() && *it >= 0.0) {
            None => tighten(0, PodCause::PriceUnknown),
            Some(price) => {
                let owned: f64 = machines().map(|it| it.hourly_price().unwrap_or(price)).sum();
                let spent = owned + f64::from(status.unowned_machines) * price;
                tighten(((cap - spent + ROUNDING) / price) as usize, PodCause::CostCap { cap });
            }
        }
    }
    if status.failures >= FAILURES_THAT_PAUSE {
        let trying = members.iter().any(|it| matches!(it.state, State::Coming | State::Stuck));
        tighten(usize::from(!trying), PodCause::OneAtATime);
    }
    limit
}
