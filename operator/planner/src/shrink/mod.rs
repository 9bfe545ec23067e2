//! Scale-down: which nodes go, which return to service, and what keeps the others.

mod holds;
mod mover;
mod surplus;

use std::cmp::Reverse;

use self::holds::{hold, keeper, timer};
use self::mover::{Mover, usage};
use crate::clock::Clock;
use crate::cluster::Snapshot;
use crate::layout::{Layout, PodId, SlotId};
use crate::pool::{Member, Pool, State};
use crate::reason::NodeCause;
use crate::tight;

const EMPTY_NODES_AT_ONCE: usize = 10;

/// What can be settled before any pod is packed: a fixed pool's surplus, and drains that must end.
pub(crate) fn reconsider(
    pool: &mut Pool<'_>,
    snapshot: &Snapshot<'_>,
    layout: &mut Layout<'_>,
    clock: &Clock,
) {
    let stopped = pool.stopped.clone().map(|why| NodeCause::PoolStopped { why });
    let autoscales = pool.scaling().enabled;
    let halt = stopped.or(pool.upgrading.then_some(NodeCause::Upgrade));
    for member in pool.members.iter_mut().filter(|member| member.draining) {
        let Some((slot, node)) = member.node else { continue };
        let late = autoscales
            && remaining(layout, slot) > 0
            && !clock.within(node.cordoned_by_geass_at, clock.timeouts.scale_down_drain);
        let cause = (halt.clone())
            .or_else(|| keeper(member, snapshot, layout, clock))
            .or(late.then_some(NodeCause::WouldNotEmpty));
        if let Some(cause) = cause {
            member.put_back(cause);
        }
    }
    let nodes = pool.resource.spec.min_nodes;
    let missing = pool.min_nodes().saturating_sub(pool.kept());
    for member in pool.members.iter_mut().filter(|member| member.draining).take(missing) {
        member.put_back(NodeCause::Minimum { nodes });
    }
    if !autoscales && pool.stopped.is_none() {
        surplus::remove_surplus(pool, snapshot, layout, clock);
    }
    for member in pool.members.iter().filter(|member| member.state != State::Ready) {
        member.node.iter().for_each(|(slot, _)| layout[*slot].closed = true);
    }
}

/// Decides what each autoscaling pool removes. `unsettled` pods get their room first.
pub(crate) fn shrink<'a>(
    snapshot: &Snapshot<'a>,
    pools: &mut [Pool<'a>],
    layout: &mut Layout<'a>,
    unsettled: &[PodId],
    clock: &Clock,
) {
    let mut mover = Mover::new(pools, layout);
    unsettled.iter().for_each(|pod| mover.reserve(*pod));
    let scales = |pool: &&mut Pool<'a>| pool.scaling().enabled && pool.stopped.is_none();
    for pool in pools.iter_mut().filter(scales) {
        continue_drains(pool, &mut mover);
    }
    for pool in pools.iter_mut().filter(scales) {
        let due = find_due(pool, snapshot, &mut mover, clock);
        begin_drains(pool, due, &mut mover);
    }
    shield_spares(pools, layout);
}

/// The pods that a drain still has to see off.
fn remaining(layout: &Layout<'_>, slot: SlotId) -> usize {
    layout.residents(slot).filter(|pod| !pod.goes_with_node).count()
}

fn continue_drains(pool: &mut Pool<'_>, mover: &mut Mover<'_, '_>) {
    let (in_demand, soon) = (pool.demand.served > 0, pool.demand.early > 0);
    for member in pool.members.iter_mut().filter(|member| member.draining && !member.spare) {
        let Some((slot, _)) = member.node else { continue };
        let pods = remaining(mover.layout, slot);
        let moved = if in_demand { Err(NodeCause::NeededAgain) } else { mover.empty(slot, true) };
        match moved {
            Err(cause) => member.put_back(cause),
            Ok(()) if pods == 0 && !soon => member.cause = Some(NodeCause::Drained),
            Ok(()) => member.cause = Some(NodeCause::Draining { pods }),
        }
    }
}

/// A node that could go now.
struct Due {
    member: usize,
    slot: SlotId,
    /// In millionths.
    usage: u64,
}

/// Gives every other ready node its cause, and keeps the candidates' timers.
fn find_due(
    pool: &mut Pool<'_>,
    snapshot: &Snapshot<'_>,
    mover: &mut Mover<'_, '_>,
    clock: &Clock,
) -> Vec<Due> {
    let scaling = pool.scaling();
    let too_tight =
        tight::follow(pool, snapshot, clock).map(|until| NodeCause::TooTightBefore { until });
    let hold = hold(pool, clock);
    let mut due = Vec::new();
    for position in 0..pool.members.len() {
        let member = &pool.members[position];
        let Some((slot, _)) = member.ready_node().filter(|_| member.cause.is_none()) else {
            continue;
        };
        let usage = usage(mover.layout, slot);
        let (percent, threshold) = (usage / 10_000, scaling.scale_down_utilization_percent);
        let mut cause = (member.spare.then_some(NodeCause::Spare))
            .or_else(|| keeper(member, snapshot, mover.layout, clock))
            .or((percent >= threshold.into()).then_some(NodeCause::Busy { percent, threshold }))
            .or_else(|| mover.empty(slot, false).err());
        if cause.is_none() {
            let remembered = pool.status().and_then(|status| status.candidates.get(member.name));
            let since = remembered.map_or(clock.now, |since| clock.now.min(*since));
            pool.plan.candidates.insert(member.name.to_owned(), since);
            let is_empty = mover.layout.is_empty(slot);
            // An empty node that the held pods cannot use only stands in the way of one that they can.
            let held = (pool.demand.held > 0 && !is_empty).then_some(NodeCause::PodsWait);
            cause = (hold.clone().or(held).or_else(|| mover.promise_on(slot)))
                .or(too_tight.clone().filter(|_| !is_empty))
                .or_else(|| timer(pool, member, since, is_empty, clock));
        }
        match cause {
            None => due.push(Due { member: position, slot, usage }),
            cause => pool.members[position].cause = cause,
        }
    }
    due
}

/// The empty nodes together; or else the least used one.
fn begin_drains(pool: &mut Pool<'_>, mut due: Vec<Due>, mover: &mut Mover<'_, '_>) {
    let stays =
        |member: &&Member<'_>| member.state == State::Ready && (!member.draining || member.spare);
    let mut above_minimum =
        pool.members.iter().filter(stays).count().saturating_sub(pool.min_nodes());
    let mut under_way = pool.members.iter().filter(|it| it.draining && !it.spare).count();
    due.sort_by_key(|it| (!mover.layout.is_empty(it.slot), it.usage, Reverse(it.member)));
    for Due { member, slot, usage } in due {
        let at_once = if mover.layout.is_empty(slot) { EMPTY_NODES_AT_ONCE } else { 1 };
        let cause = if above_minimum == 0 {
            NodeCause::Minimum { nodes: pool.resource.spec.min_nodes }
        } else if under_way >= at_once {
            NodeCause::OthersFirst
        } else if let Err(cause) = mover.empty(slot, true) {
            cause
        } else {
            above_minimum -= 1;
            under_way += 1;
            NodeCause::Unneeded { percent: usage.div_ceil(10_000) }
        };
        pool.members[member].cause = Some(cause);
    }
}

/// The scheduler prefers an empty node, so evicted pods would only trade places with a spare one.
fn shield_spares(pools: &mut [Pool<'_>], layout: &Layout<'_>) {
    let is_evicting = |member: &Member<'_>| {
        matches!(member.cause, Some(NodeCause::Unneeded { .. } | NodeCause::Draining { .. }))
            && member.node.is_some_and(|(slot, _)| remaining(layout, slot) > 0)
    };
    if !pools.iter().flat_map(|pool| &pool.members).any(is_evicting) {
        return;
    }
    for pool in pools.iter_mut().filter(|pool| pool.demand.early == 0) {
        let spares = pool.members.iter().filter(|member| member.spare && !member.is_pinned());
        pool.plan.shield = spares.map(|member| member.name.to_owned()).collect();
    }
}
