//! A replacement under way: the new nodes come up, and only then are the old ones drained.
//!
//! Each new node lists the old ones in an annotation, so there is no other record to keep in step.

use std::collections::BTreeMap;

use geass_resources::marks;

use super::budget::Budget;
use super::holds::keeper;
use super::mover::Mover;
use super::{is_late, remaining};
use crate::clock::Clock;
use crate::facts::Facts;
use crate::grow::Order;
use crate::layout::{Layout, PodId, SlotId};
use crate::pool::{Pool, State};
use crate::reason::NodeCause;

/// How often more machines are added for pods that the scheduler would leave out.
const REPAIRS: usize = 2;

/// A member of a pool, by their positions.
pub(crate) type Position = (usize, usize);

pub(crate) struct Replacement {
    old: Vec<Position>,
    new: Vec<Position>,
    /// Some of its old nodes have gone already.
    has_progressed: bool,
}

/// Finds those under way, and marks their members.
pub(crate) fn find(pools: &mut [Pool<'_>]) -> Vec<Replacement> {
    let (mut by_name, mut by_list) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (index, pool) in pools.iter().enumerate() {
        for (position, member) in pool.members.iter().enumerate().filter(|(_, it)| it.is_live()) {
            by_name.insert(member.name, (index, position));
            let replaced = Vec::from_iter(member.resource.listed(marks::REPLACES));
            if !replaced.is_empty() {
                by_list.entry(replaced).or_default().push((index, position));
            }
        }
    }
    let mut all = Vec::new();
    for (names, new) in by_list {
        let old = Vec::from_iter(names.iter().filter_map(|name| by_name.get(name).copied()));
        if !old.is_empty() {
            for (pool, member) in &old {
                let member = &mut pools[*pool].members[*member];
                member.is_replaced = true;
                member.shielded |= std::mem::take(&mut member.draining);
            }
            new.iter()
                .for_each(|(pool, member)| pools[*pool].members[*member].is_replacement = true);
            all.push(Replacement { has_progressed: old.len() < names.len(), old, new });
        }
    }
    // One that has begun keeps its place in the budget.
    all.sort_by_key(|it| !it.has_begun(pools));
    all
}

impl Replacement {
    fn names(positions: &[Position], pools: &[Pool<'_>]) -> String {
        Vec::from_iter(positions.iter().map(|(pool, member)| pools[*pool].members[*member].name))
            .join(", ")
    }

    fn has_begun(&self, pools: &[Pool<'_>]) -> bool {
        self.old.iter().any(|(pool, member)| pools[*pool].members[*member].shielded)
    }

    /// Drains the old nodes in their order, as the budget allows. Those that wait are cordoned
    /// meanwhile, so that no pod is evicted twice.
    pub(super) fn advance(
        &self,
        pools: &mut [Pool<'_>],
        facts: &Facts<'_>,
        mover: &mut Mover<'_, '_>,
        clock: &Clock,
    ) {
        let (of, by) = (Self::names(&self.old, pools), Self::names(&self.new, pools));
        let is_ready = self
            .new
            .iter()
            .all(|(pool, member)| pools[*pool].members[*member].open_slot().is_some());
        let nodes = self.old.iter().filter_map(|(pool, member)| pools[*pool].members[*member].node);
        nodes.filter(|_| is_ready).for_each(|(slot, _)| _ = mover.close(slot));
        let mut waits = (!is_ready).then(|| NodeCause::AwaitsReplacement { by: by.clone() });
        let (mut is_abandoned, mut is_evicting) = (false, false);
        for &(index, position) in &self.old {
            if is_abandoned {
                break;
            }
            let next = next_for(&pools[index], position, waits.clone(), facts, mover, clock);
            let cause = match next {
                Next::Evict => NodeCause::Replaced { by: by.clone() },
                Next::Delete => NodeCause::Drained,
                Next::Wait(cause) if is_evicting || !self.is_overdue(pools, clock) => {
                    waits.get_or_insert(NodeCause::OthersFirst);
                    cause
                }
                Next::Wait(cause) | Next::Abandon(cause) => {
                    is_abandoned = true;
                    cause
                }
            };
            is_evicting |= cause.goes();
            pools[index].members[position].cause = Some(cause);
        }
        let mut new =
            self.new.iter().filter_map(|(pool, member)| pools[*pool].members[*member].node);
        let were_used = self.has_progressed || new.any(|(slot, _)| !mover.layout.is_empty(slot));
        for &(index, position) in &self.old {
            let Pool { members, plan, .. } = &mut pools[index];
            let member = &mut members[position];
            let lacks_room = matches!(member.cause, Some(NodeCause::NoRoomElsewhere { .. }));
            plan.abandoned |= is_abandoned
                && member.cause.is_some()
                && !member.goes()
                && !(were_used && lacks_room);
            // Nothing was bought in vain, and no pod was left without room. The rest is planned anew.
            if were_used && lacks_room {
                member.put_back(NodeCause::OthersFirst);
            }
            member.is_replaced &= !is_abandoned;
            if !is_abandoned && !member.goes() && (is_evicting || member.shielded) {
                plan.shield.push(member.name.to_owned());
            }
        }
        for &(index, position) in &self.new {
            let Pool { members, plan, .. } = &mut pools[index];
            let member = &mut members[position];
            plan.release.extend(is_abandoned.then(|| member.name.to_owned()));
            if member.state == State::Ready {
                member.cause.get_or_insert(NodeCause::Replacement { of: of.clone() });
            }
        }
    }

    /// New nodes must not bill beside the old ones without end.
    fn is_overdue(&self, pools: &[Pool<'_>], clock: &Clock) -> bool {
        let made = self
            .new
            .iter()
            .filter_map(|(pool, member)| pools[*pool].members[*member].created_at())
            .max();
        let last_removal =
            self.old.iter().filter_map(|(pool, _)| pools[*pool].status()?.last_scale_down_at).max();
        made.is_some() && !clock.within(made.max(last_removal), clock.timeouts.longest_phase)
    }
}

/// What happens to an old node.
enum Next {
    Wait(NodeCause),
    Evict,
    Delete,
    Abandon(NodeCause),
}

fn next_for(
    pool: &Pool<'_>,
    position: usize,
    waits: Option<NodeCause>,
    facts: &Facts<'_>,
    mover: &mut Mover<'_, '_>,
    clock: &Clock,
) -> Next {
    let member = &pool.members[position];
    let Some((slot, node)) = member.ready_node() else { return Next::Abandon(NodeCause::NotReady) };
    let (pods, layout) = (mover.layout.leaving(slot), &*mover.layout);
    let lasting = (member.cause.clone())
        .or(pool.stopped.clone().map(|why| NodeCause::PoolStopped { why }))
        .or_else(|| keeper(member, facts, layout, clock))
        .or_else(|| facts.evictions.would_fail_job(&pods));
    let budget = Budget::of(pool, clock).check(layout.is_empty(slot)).err();
    if let Some(cause) = lasting.or(budget.clone().filter(|it| *it == NodeCause::NoDisruptionNow)) {
        return Next::Abandon(cause);
    }
    // Once a drain has begun, its own evictions use the pods' budgets up.
    let refusal = || (!member.shielded).then(|| facts.evictions.refusal(&pods))?;
    let pods_wait = pool.demand.served + pool.demand.early > 0 && !member.shielded;
    let waits = waits.or(pool.upgrading.then_some(NodeCause::Upgrade)).or(budget);
    if let Some(cause) = waits.or(pods_wait.then_some(NodeCause::PodsWait)).or_else(refusal) {
        return Next::Wait(cause);
    }
    let its_turn_since =
        node.cordoned_by_geass_at.max(pool.status().and_then(|it| it.last_scale_down_at));
    if member.shielded && is_late(layout, slot, its_turn_since, clock) {
        return Next::Abandon(NodeCause::WouldNotEmpty);
    }
    let is_done = member.shielded && remaining(layout, slot) == 0 && pool.demand.early == 0;
    match mover.empty(slot, true) {
        Err(cause) => Next::Abandon(cause),
        Ok(()) if is_done => Next::Delete,
        Ok(()) => Next::Evict,
    }
}

/// Buys the new nodes of a replacement.
pub(super) fn begin<'a>(
    pools: &mut [Pool<'a>],
    old: &[Position],
    orders: Vec<Order>,
    layout: &mut Layout<'a>,
) {
    let names = Vec::from_iter(
        old.iter().map(|(pool, member)| pools[*pool].members[*member].name.to_owned()),
    );
    for Order { pool, blank, pods } in orders {
        let wanted = pools[pool].want(blank, layout);
        wanted.pods = pods.into_iter().map(|id| layout.pod(id)).collect();
        (wanted.replaces, wanted.is_chosen) = (names.clone(), true);
    }
    for (pool, member) in old {
        pools[*pool].members[*member].is_replaced = true;
    }
}

/// Adds machines for the pods that the scheduler would leave out. `None` if some are still left, or the
/// machines are no longer `worthwhile`.
pub(super) fn rehearse<'a>(
    (pools, mover): (&[Pool<'a>], &mut Mover<'_, 'a>),
    old: &[SlotId],
    mut orders: Vec<Order>,
    buy: impl Fn(&[PodId], &mut Layout<'a>) -> Vec<Order>,
    worthwhile: impl Fn(&[Order]) -> bool,
) -> Option<Vec<Order>> {
    for _ in 0..=REPAIRS {
        let new = Vec::from_iter(orders.iter().map(|it| pools[it.pool].blanks[it.blank].slot));
        let left_out = worthwhile(&orders).then(|| mover.rehearse(old, &new))?;
        if left_out.is_empty() {
            return Some(orders);
        }
        orders.extend(buy(&left_out, mover.layout));
    }
    None
}

/// Whether the pools' limits allow all of the machines, beside those that they replace.
pub(super) fn is_affordable(pools: &[Pool<'_>], orders: &[Order]) -> bool {
    pools.iter().enumerate().all(|(index, pool)| {
        orders.iter().filter(|it| it.pool == index).count() <= pool.machines_left()
    }) && {
        let blanks = || orders.iter().map(|it| (&pools[it.pool], &pools[it.pool].blanks[it.blank]));
        let all: Option<f64> = blanks().map(|(_, blank)| blank.price).sum();
        blanks().all(|(pool, _)| {
            let own = blanks()
                .filter(|(other, _)| other.name == pool.name)
                .map(|(_, it)| it.charge)
                .sum();
            pool.refusal(own, all).is_none()
        })
    }
}

/// After one was bought in vain, the same would happen again.
pub(super) fn back_off(pool: &Pool<'_>, clock: &Clock) -> Option<NodeCause> {
    let abandoned_at =
        pool.plan.abandoned.then_some(clock.now).or(pool.status()?.last_abandoned_at);
    let is_asked_since = pool.roll_requested_at() > abandoned_at;
    let until =
        clock.running(abandoned_at.filter(|_| !is_asked_since), clock.timeouts.after_abandoned)?;
    Some(NodeCause::RecentlyAbandoned { until })
}
