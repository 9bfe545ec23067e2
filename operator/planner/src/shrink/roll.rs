//! Replaces a pool's outdated nodes, the oldest first.

use super::budget::Budget;
use super::holds::{after_put_back, keeper};
use super::mover::Mover;
use super::replace::{self, back_off};
use crate::clock::Clock;
use crate::facts::Facts;
use crate::grow::{Buyer, Order};
use crate::layout::{PodId, SlotId};
use crate::pool::{Member, Pool, State};
use crate::reason::NodeCause;

const EFFORT: u64 = 30_000;

pub(super) fn roll<'a>(
    pools: &mut [Pool<'a>],
    index: usize,
    facts: &Facts<'_>,
    mover: &mut Mover<'_, 'a>,
    clock: &Clock,
) {
    let pool = &pools[index];
    if pool.stopped.is_some() || pool.members.iter().all(|member| member.outdated.is_none()) {
        return;
    }
    let hold = hold(pool, clock);
    let waiting = pool.members.iter().filter(|it| it.is_replaced && !it.goes()).count();
    let mut budget = Budget::of(pool, clock).with_more(waiting);
    for position in 0..pool.members.len() {
        let member = &pools[index].members[position];
        let is_free = !member.is_put_back
            && !member.shielded
            && !member.is_replaced
            && !member.is_replacement
            && !member.goes();
        let (Some(why), Some((slot, _)), true) = (member.outdated, member.ready_node(), is_free)
        else {
            continue;
        };
        let stays = (!member.is_rolling()).then_some(NodeCause::RolledOnRequest { why });
        let stays = stays
            .or_else(|| keeper(member, facts, mover.layout, clock))
            .or_else(|| member.draining.then_some(NodeCause::Spare))
            .or_else(|| facts.evictions.refusal(&mover.layout.leaving(slot)))
            .or(hold.clone())
            .or_else(|| budget.check(false).err())
            .or_else(|| mover.promise_on(slot));
        let cause = stays.or_else(|| {
            let started = start(pools, (index, position), slot, mover, clock);
            started.inspect(|_| budget.spend()).unwrap_or_else(Some)
        });
        pools[index].members[position].cause = cause.or(Some(NodeCause::Outdated { why }));
    }
}

/// A roll goes on only while the pool is whole, so a change that breaks nodes stops it.
fn hold(pool: &Pool<'_>, clock: &Clock) -> Option<NodeCause> {
    let is_coming =
        |it: &Member<'_>| matches!(it.state, State::Coming | State::Stuck) && !it.is_replacement;
    if pool.plan.abandoned {
        back_off(pool, clock)
    } else if pool.upgrading {
        Some(NodeCause::Upgrade)
    } else if pool.demand.served + pool.demand.early > 0 {
        Some(NodeCause::PodsWait)
    } else if pool.kept() < pool.min_nodes()
        || !pool.wanted.is_empty()
        || pool.members.iter().any(is_coming)
    {
        Some(NodeCause::NodeComing)
    } else {
        after_put_back(pool, clock)
    }
}

/// `None` if the node is drained now, and else what it waits for.
fn start<'a>(
    pools: &mut [Pool<'a>],
    (index, position): replace::Position,
    slot: SlotId,
    mover: &mut Mover<'_, 'a>,
    clock: &Clock,
) -> Result<Option<NodeCause>, NodeCause> {
    let (pool, member) = (&pools[index], &pools[index].members[position]);
    let why = member.outdated.ok_or(NodeCause::Fixed)?;
    // A pool that cannot buy would only lose nodes.
    let limit = pool.limit();
    if let Some(limit) = limit.clone().filter(|it| !it.is_ceiling()) {
        return Err(NodeCause::CannotReplace { why, limit });
    }
    let is_needed =
        member.spare || pool.staying() <= pool.min_nodes() || pool.is_at_on_demand_floor(member);
    // At its ceiling the old machine has to go first.
    let goes_first = limit.is_some() && pool.staying() >= pool.min_nodes();
    if (!is_needed || goes_first)
        && pool.plan.tight_drain.is_none()
        && mover.would_spread(slot).is_ok()
        && mover.empty(slot, true).is_ok()
    {
        return Ok(None);
    }
    if let Some(cause) =
        limit.map(|limit| NodeCause::CannotReplace { why, limit }).or_else(|| back_off(pool, clock))
    {
        return Err(cause);
    }
    let orders = orders(pools, (index, position), slot, mover, clock)?;
    if !replace::is_affordable(pools, &orders) {
        return Err(NodeCause::CannotReplace { why, limit: pool.ceiling() });
    }
    replace::begin(pools, &[(index, position)], orders, mover.layout);
    Ok(Some(NodeCause::BeingReplaced { why }))
}

/// Machines that hold all of the node's pods by themselves.
fn orders<'a>(
    pools: &[Pool<'a>],
    (index, position): replace::Position,
    slot: SlotId,
    mover: &mut Mover<'_, 'a>,
    clock: &Clock,
) -> Result<Vec<Order>, NodeCause> {
    let (pool, member) = (&pools[index], &pools[index].members[position]);
    let (pods, on_demand) = (mover.pods_of(&[slot]), pool.is_at_on_demand_floor(member));
    let usual = pool.usual_blank(on_demand);
    let is_one_for_one = !pool.scaling().enabled && !pool.resource.spec.chooses();
    if let Some(blank) =
        usual.filter(|it| pods.is_empty() || is_one_for_one || !pool.blanks[*it].is_sized())
    {
        return Ok(vec![Order { pool: index, blank, pods }]);
    }
    let buyer = Buyer::new(pools, clock, |at, blank| {
        (at == index && !(on_demand && blank.machine.spot)).then(|| blank.weight.unwrap_or(1.0))
    });
    mover.layout.leave(slot);
    let buy =
        |pods: &[PodId], layout: &mut _| buyer.propose(pods, &vec![0; pools.len()], layout, EFFORT);
    let orders = buy(&pods, mover.layout);
    mover.layout.enter(slot);
    let is_placed = |id| {
        orders.iter().any(|order| order.pods.contains(id))
            && mover.layout.pod(*id).obstacle.is_none()
    };
    match pods.iter().find(|id| !is_placed(id)) {
        Some(id) => Err(NodeCause::NoRoomElsewhere { by: mover.layout.pod(*id).full_name() }),
        None if orders.is_empty() => Err(NodeCause::NoRoomElsewhere { by: String::new() }),
        None => {
            let is_affordable = |orders: &[Order]| replace::is_affordable(pools, orders);
            Ok(replace::rehearse((pools, mover), &[slot], orders.clone(), buy, is_affordable)
                .unwrap_or(orders))
        }
    }
}
