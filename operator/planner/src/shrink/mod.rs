//! Scale-down: which nodes go, which return to service, and what keeps the others.

mod budget;
mod consolidate;
mod holds;
mod mover;
mod replace;
mod roll;
mod surplus;

use std::cmp::Reverse;

use geass_model::Timestamp;

use self::budget::Budget;
use self::holds::{hold, keeper, timer};
use self::mover::{Mover, usage};
use self::replace::Replacement;
use crate::clock::Clock;
use crate::facts::Facts;
use crate::layout::{Layout, PodId, SlotId};
use crate::pool::{Member, Pool, State};
use crate::reason::NodeCause;
use crate::tight;

/// What can be settled before any pod is packed: spot notices, a pool's surplus, and drains that must
/// end. Gives the replacements that are under way.
pub(crate) fn reconsider(
    pools: &mut [Pool<'_>],
    facts: &Facts<'_>,
    layout: &mut Layout<'_>,
    clock: &Clock,
) -> Vec<Replacement> {
    let replacements = replace::find(pools);
    for pool in pools {
        give_up_interrupted(pool, facts, layout, clock);
        end_drains(pool, facts, layout, clock);
        if let Some(size) = pool.fixed_size().filter(|_| pool.stopped.is_none()) {
            surplus::remove_surplus(pool, size, facts, layout, clock);
        }
        for member in pool.members.iter().filter(|member| member.state != State::Ready) {
            member.node.iter().for_each(|(slot, _)| layout[*slot].closed = true);
        }
    }
    replacements
}

/// No budget holds these: the machine goes anyway.
fn give_up_interrupted(pool: &mut Pool<'_>, facts: &Facts<'_>, layout: &Layout<'_>, clock: &Clock) {
    for member in pool.members.iter().filter(|it| it.cause == Some(NodeCause::Interrupted)) {
        let is_empty = member.node.is_none_or(|(slot, _)| remaining(layout, slot) == 0);
        let may_delete =
            is_empty && pool.stopped.is_none() && holds::data(member, facts, clock).is_none();
        if may_delete { &mut pool.plan.delete } else { &mut pool.plan.drain }
            .push(member.name.to_owned());
    }
}

fn end_drains(pool: &mut Pool<'_>, facts: &Facts<'_>, layout: &Layout<'_>, clock: &Clock) {
    let stopped = pool.stopped.clone().map(|why| NodeCause::PoolStopped { why });
    let may_give_up = pool.fixed_size().is_none();
    let halt = stopped.or(pool.upgrading.then_some(NodeCause::Upgrade));
    for member in pool.members.iter_mut().filter(|member| member.draining) {
        let Some((slot, node)) = member.node else { continue };
        let late = may_give_up && is_late(layout, slot, node.cordoned_by_geass_at, clock);
        let cause = (halt.clone())
            .or_else(|| keeper(member, facts, layout, clock))
            .or_else(|| facts.evictions.would_fail_job(&layout.leaving(slot)))
            .or(late.then_some(NodeCause::WouldNotEmpty));
        if let Some(cause) = cause {
            member.put_back(cause);
        }
    }
    let nodes = u32::try_from(pool.min_nodes()).unwrap_or(u32::MAX);
    // At its ceiling a pool rolls a node by removing it first.
    let can_refill = pool.limit().is_none_or(|limit| limit.is_ceiling());
    let rolled = pool.members.iter().position(|it| it.draining && it.is_rolling() && can_refill);
    let missing = pool.min_nodes().saturating_sub(pool.kept() + usize::from(rolled.is_some()));
    let draining =
        pool.members.iter_mut().enumerate().filter(|(at, it)| it.draining && Some(*at) != rolled);
    draining.take(missing).for_each(|(_, member)| member.put_back(NodeCause::Minimum { nodes }));
}

/// A drain is not given up while its last pods are only taking their time to stop.
fn is_late(layout: &Layout<'_>, slot: SlotId, since: Option<Timestamp>, clock: &Clock) -> bool {
    layout.residents(slot).any(|pod| pod.would_be_evicted())
        && !clock.within(since, clock.timeouts.scale_down_drain)
}

/// Decides what each pool removes and replaces. `unsettled` pods get their room first.
pub(crate) fn shrink<'a>(
    facts: &Facts<'a>,
    pools: &mut [Pool<'a>],
    layout: &mut Layout<'a>,
    (unsettled, replacements): (&[PodId], &[Replacement]),
    clock: &Clock,
) {
    let mut mover = Mover::new(pools, layout);
    unsettled.iter().for_each(|pod| mover.reserve(*pod));
    let scales = |pool: &Pool<'a>| pool.fixed_size().is_none() && pool.stopped.is_none();
    for pool in pools.iter_mut().filter(|pool| scales(pool)) {
        continue_drains(pool, &mut mover);
    }
    replacements.iter().for_each(|it| it.advance(pools, facts, &mut mover, clock));
    for pool in pools.iter_mut().filter(|pool| scales(pool)) {
        let due = find_due(pool, facts, &mut mover, clock);
        begin_drains(pool, due, &mut mover, clock);
    }
    (0..pools.len()).for_each(|pool| roll::roll(pools, pool, facts, &mut mover, clock));
    for pool in 0..pools.len() {
        if scales(&pools[pool]) {
            consolidate::consolidate(pools, pool, facts, &mut mover, clock);
        }
    }
    spare_jobs(pools, facts, layout);
    shield_spares(pools, layout);
}

/// Drains that each leave a Job a retry may together take its last. Those that have begun go on.
fn spare_jobs(pools: &mut [Pool<'_>], facts: &Facts<'_>, layout: &Layout<'_>) {
    let members = pools.iter_mut().flat_map(|pool| &mut pool.members);
    let mut evicting =
        Vec::from_iter(members.filter(|it| it.cause.as_ref().is_some_and(NodeCause::evicts)));
    evicting.sort_by_key(|it| it.node.is_none_or(|(_, node)| !node.cordoned));
    let mut evicted = Vec::new();
    for member in evicting {
        let before = evicted.len();
        evicted.extend(member.node.iter().flat_map(|(slot, _)| layout.leaving(*slot)));
        if let Some(cause) = facts.evictions.would_fail_job(&evicted) {
            evicted.truncate(before);
            member.put_back(cause);
        }
    }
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
    facts: &Facts<'_>,
    mover: &mut Mover<'_, '_>,
    clock: &Clock,
) -> Vec<Due> {
    let scaling = pool.scaling();
    let too_tight =
        tight::follow(pool, facts.snapshot, clock).map(|until| NodeCause::TooTightBefore { until });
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
            .or_else(|| keeper(member, facts, mover.layout, clock))
            .or((percent >= threshold.into()).then_some(NodeCause::Busy { percent, threshold }))
            .or_else(|| mover.empty(slot, false).err())
            .or_else(|| pool.chooses().then(|| mover.would_spread(slot).err())?);
        if cause.is_none() {
            let remembered = pool.status().and_then(|status| status.candidates.get(member.name));
            let since = remembered.map_or(clock.now, |since| clock.now.min(*since));
            pool.plan.candidates.insert(member.name.to_owned(), since);
            let is_empty = mover.layout.is_empty(slot);
            // An empty node that the held pods cannot use only stands in the way of one that they can.
            let held = (pool.demand.held > 0 && !is_empty).then_some(NodeCause::PodsWait);
            cause = (facts.evictions.refusal(&mover.layout.leaving(slot)))
                .or(hold.clone())
                .or(held)
                .or_else(|| mover.promise_on(slot))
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
fn begin_drains(pool: &mut Pool<'_>, mut due: Vec<Due>, mover: &mut Mover<'_, '_>, clock: &Clock) {
    let stays = |member: &&Member<'_>| member.state == State::Ready && member.stays();
    let mut above_minimum =
        pool.members.iter().filter(stays).count().saturating_sub(pool.min_nodes());
    let mut budget = Budget::of(pool, clock);
    due.sort_by_key(|it| (!mover.layout.is_empty(it.slot), it.usage, Reverse(it.member)));
    for Due { member, slot, usage } in due {
        let cause = if above_minimum == 0 {
            NodeCause::Minimum { nodes: u32::try_from(pool.min_nodes()).unwrap_or(u32::MAX) }
        } else if pool.is_at_on_demand_floor(&pool.members[member]) {
            NodeCause::OnDemandFloor { nodes: pool.on_demand_floor() }
        } else if let Err(cause) =
            budget.check(mover.layout.is_empty(slot)).and_then(|()| mover.empty(slot, true))
        {
            cause
        } else {
            above_minimum -= 1;
            budget.spend();
            NodeCause::Unneeded { percent: usage.div_ceil(10_000) }
        };
        pool.members[member].cause = Some(cause);
    }
}

/// The scheduler prefers an empty node, so evicted pods would only trade places with a spare one.
fn shield_spares(pools: &mut [Pool<'_>], layout: &Layout<'_>) {
    let is_evicting = |member: &Member<'_>| {
        member.cause.as_ref().is_some_and(NodeCause::evicts)
            && member.node.is_some_and(|(slot, _)| remaining(layout, slot) > 0)
    };
    if !pools.iter().flat_map(|pool| &pool.members).any(is_evicting) {
        return;
    }
    for pool in pools.iter_mut().filter(|pool| pool.demand.early == 0) {
        let spares = pool
            .members
            .iter()
            .filter(|member| member.spare && member.kept_by().is_none() && !member.goes());
        pool.plan.shield.extend(spares.map(|member| member.name.to_owned()));
    }
}
