//! Scale-down: which nodes go, which return to service, and what keeps the others.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use geass_model::Timestamp;

use crate::clock::{Clock, minutes};
use crate::cluster::{Pod, Snapshot};
use crate::grow::typical_node;
use crate::layout::{Layout, PodId, Shelf, SlotId};
use crate::pool::{Member, Pool, State};
use crate::reason::NodeCause;
use crate::resources::Resources;
use crate::tight;

const DRAIN_LIMIT: Duration = minutes(10);
const WAIT_AFTER_PUT_BACK: Duration = minutes(3);
const EMPTY_NODES_AT_ONCE: usize = 10;
/// How long before its paid time ends a node's removal may begin: at the earliest, and at the
/// latest. A later start would run into the next hour, which the node may then as well serve.
const LEAD_WHEN_EMPTY: (Duration, Duration) = (minutes(5), minutes(2));
const LEAD_WITH_PODS: (Duration, Duration) = (minutes(10), minutes(4));

/// What can be settled before any pod is packed: a fixed pool's surplus, and drains that must end.
pub(crate) fn reconsider(
    pool: &mut Pool<'_>,
    snapshot: &Snapshot<'_>,
    layout: &mut Layout<'_>,
    clock: &Clock,
) {
    let stopped = pool.stopped.clone().map(|why| NodeCause::PoolStopped { why });
    let halt = stopped
        .or((!pool.scaling().enabled).then_some(NodeCause::Fixed))
        .or(pool.upgrading.then_some(NodeCause::Upgrade));
    for member in pool.members.iter_mut().filter(|member| member.draining) {
        let Some((slot, node)) = member.node else { continue };
        let late =
            remaining(layout, slot) > 0 && !clock.within(node.cordoned_by_geass_at, DRAIN_LIMIT);
        let cause = (halt.clone())
            .or_else(|| keeper(member, snapshot, layout))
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
    if !pool.scaling().enabled && pool.stopped.is_none() {
        let surplus = pool.kept().saturating_sub(pool.min_nodes());
        let mut newest_first: Vec<_> =
            pool.members.iter_mut().rev().filter(|it| it.is_live()).collect();
        newest_first
            .sort_by_key(|member| (member.state == State::Ready, member.state != State::Stuck));
        for member in newest_first.into_iter().take(surplus) {
            member.state = State::Leaving;
            member.cause = Some(NodeCause::Surplus);
        }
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
    for pod in unsettled {
        if let Some(position) = mover.put(*pod, 0) {
            mover.layout[mover.targets.slot(position)].promised_to.get_or_insert(*pod);
        }
    }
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

/// What keeps the node, however little it is used.
fn keeper(member: &Member<'_>, snapshot: &Snapshot<'_>, layout: &Layout<'_>) -> Option<NodeCause> {
    let (slot, node) = member.node?;
    if member.is_pinned() {
        return Some(NodeCause::ScaleDownDisabled);
    }
    if node.cordoned && node.cordoned_by_geass_at.is_none() {
        return Some(NodeCause::Cordoned);
    }
    if snapshot.nodes_with_volume_copies.contains(member.name) {
        return Some(NodeCause::VolumeCopy);
    }
    let anchored = layout.residents(slot).filter(|pod| pod.would_move() && pod.anchor.is_some());
    let pod = anchored.min_by_key(|pod| (&pod.namespace, &pod.name))?;
    Some(NodeCause::Anchored { by: pod.full_name(), anchor: pod.anchor? })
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
            .or_else(|| keeper(member, snapshot, mover.layout))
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

/// The higher of its shares of CPU and memory that would have to move, in millionths.
fn usage(layout: &Layout<'_>, slot: SlotId) -> u64 {
    let moving = layout.sum(layout.residents(slot).filter(|pod| pod.would_move()));
    let [cpu, memory] = moving.shares_of(&layout[slot].capacity);
    cpu.max(memory)
}

/// What keeps every node of the pool for now.
fn hold(pool: &Pool<'_>, clock: &Clock) -> Option<NodeCause> {
    let after_add = minutes(pool.scaling().scale_down_delay_after_add_minutes);
    let put_back_at = (pool.members.iter())
        .any(|member| member.cause == Some(NodeCause::WouldNotEmpty))
        .then_some(clock.now)
        .or(pool.status().and_then(|status| status.last_put_back_at));
    if pool.upgrading {
        Some(NodeCause::Upgrade)
    } else if pool.demand.served + pool.demand.early > 0 {
        Some(NodeCause::PodsWait)
    } else if !pool.wanted.is_empty() || pool.members.iter().any(|it| it.state == State::Coming) {
        Some(NodeCause::NodeComing)
    } else if let Some(until) = clock.running(pool.last_scale_up_at(), after_add) {
        Some(NodeCause::RecentlyAdded { until })
    } else {
        let until = clock.running(put_back_at, WAIT_AFTER_PUT_BACK)?;
        Some(NodeCause::RecentlyPutBack { until })
    }
}

/// What a candidate still has to wait out.
fn timer(
    pool: &Pool<'_>,
    member: &Member<'_>,
    since: Timestamp,
    is_empty: bool,
    clock: &Clock,
) -> Option<NodeCause> {
    let (scaling, started) = (pool.scaling(), member.started_at());
    let lifetime = minutes(scaling.min_node_lifetime_minutes);
    if let Some(until) = clock.running(started.filter(|_| !lifetime.is_zero()), lifetime) {
        return Some(NodeCause::TooYoung { until });
    }
    if let Some(until) = clock.running(Some(since), minutes(scaling.scale_down_after_minutes)) {
        return Some(NodeCause::NotIdleLongEnough { until });
    }
    let (earliest, latest) = if is_empty { LEAD_WHEN_EMPTY } else { LEAD_WITH_PODS };
    let step = Duration::from_secs(pool.choice()?.billing_step_seconds?.into());
    if !scaling.remove_at_end_of_paid_hour || step <= earliest {
        return None;
    }
    // The end of the first paid period that can still be met.
    let periods = (clock.now.since(started?) + latest).as_millis().div_ceil(step.as_millis());
    let paid = step.saturating_mul(u32::try_from(periods).unwrap_or(u32::MAX));
    clock.running(started, paid.saturating_sub(earliest)).map(|until| NodeCause::PaidFor { until })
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

/// Finds other nodes for the pods of a node.
struct Mover<'m, 'a> {
    layout: &'m mut Layout<'a>,
    /// The fullest first, so that the nodes that may go next are left alone.
    targets: Shelf,
    positions: HashMap<SlotId, usize>,
    typical: Resources,
}

impl<'m, 'a> Mover<'m, 'a> {
    fn new(pools: &[Pool<'a>], layout: &'m mut Layout<'a>) -> Self {
        let mut open: HashMap<_, _> = layout.open_nodes().map(|(slot, _)| (slot, true)).collect();
        for member in pools.iter().flat_map(|pool| &pool.members) {
            open.extend(member.open_slot().map(|slot| (slot, !member.spare)));
        }
        let mut slots: Vec<_> = open.into_iter().filter(|it| it.1).map(|it| it.0).collect();
        slots.sort_by_cached_key(|slot| (Reverse(usage(layout, *slot)), *slot));
        Self {
            positions: slots.iter().copied().zip(0..).collect(),
            targets: Shelf::new(layout, slots),
            typical: typical_node(pools),
            layout,
        }
    }

    fn promise_on(&self, slot: SlotId) -> Option<NodeCause> {
        let pod = self.layout.pod(self.layout[slot].promised_to?);
        Some(NodeCause::Promised { to: pod.full_name() })
    }

    fn put(&mut self, pod: PodId, start: usize) -> Option<usize> {
        let position = self.layout.first_fit(pod, &self.targets, start)?;
        self.layout.put(pod, self.targets.slot(position));
        self.targets.refresh(self.layout, position);
        Some(position)
    }

    /// Whether all of its pods fit elsewhere. With `commit`, their new room is theirs from now on,
    /// and the node takes no more.
    fn empty(&mut self, slot: SlotId, commit: bool) -> Result<(), NodeCause> {
        let mut pods = self.layout[slot].residents.clone();
        pods.retain(|pod| Pod::would_move(self.layout.pod(*pod)));
        self.layout.sort_for_packing(&mut pods, &self.typical);
        let own = self.positions.get(&slot).copied();
        own.iter().for_each(|position| self.targets.withdraw(*position));
        self.layout.leave(slot);

        let mut moves = Vec::new();
        let result = pods.into_iter().try_for_each(|id| {
            let pod = self.layout.pod(id);
            let position = pod.obstacle.is_none().then(|| self.put(id, 0)).flatten();
            moves.push((
                id,
                position.ok_or_else(|| NodeCause::NoRoomElsewhere { by: pod.full_name() })?,
            ));
            Ok(())
        });
        if commit && result.is_ok() {
            for (pod, position) in moves {
                self.layout[self.targets.slot(position)].promised_to.get_or_insert(pod);
            }
            return result;
        }
        for (pod, position) in moves.into_iter().rev() {
            self.layout.take(pod, self.targets.slot(position));
            self.targets.refresh(self.layout, position);
        }
        self.layout.enter(slot);
        own.iter().for_each(|position| self.targets.refresh(self.layout, *position));
        result
    }
}
