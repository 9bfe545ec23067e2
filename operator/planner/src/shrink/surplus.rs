//! The nodes beyond a fixed pool's `minNodes`, or beyond a schedule's maximum: the outdated and the
//! emptiest go, and none that something keeps.

use std::cmp::Reverse;

use super::budget::Budget;
use super::holds::keeper;
use super::mover::usage;
use super::remaining;
use crate::clock::Clock;
use crate::facts::Facts;
use crate::layout::Layout;
use crate::pool::{Member, Pool, State};
use crate::reason::NodeCause;

pub(super) fn remove_surplus(
    pool: &mut Pool<'_>,
    size: usize,
    facts: &Facts<'_>,
    layout: &Layout<'_>,
    clock: &Clock,
) {
    let mut surplus = pool.staying().saturating_sub(size);
    let mut on_demand_surplus = pool.on_demand_nodes().saturating_sub(pool.on_demand_floor());
    let mut budget = Budget::of(pool, clock);
    let (mut free, mut is_draining) = (Vec::new(), false);
    let is_own = |member: &&mut Member<'_>| {
        member.is_live() && !member.is_replaced && !member.is_replacement
    };
    for member in pool.members.iter_mut().rev().filter(is_own) {
        let pods = member.node.map_or(0, |(slot, _)| remaining(layout, slot));
        if member.draining {
            let since = member.node.and_then(|(_, node)| node.cordoned_by_geass_at);
            let is_done = pods == 0 || member.state != State::Ready;
            member.cause =
                Some(if is_done { NodeCause::Drained } else { NodeCause::Draining { pods } });
            // One that a disruption budget holds goes on trying, and keeps no other waiting.
            is_draining |= !is_done && clock.within(since, clock.timeouts.scale_down_drain);
        } else if surplus > 0 {
            let refusal = || facts.evictions.refusal(&layout.leaving(member.ready_node()?.0));
            member.cause = keeper(member, facts, layout, clock).or_else(refusal);
            free.extend(member.cause.is_none().then_some((member, pods)));
        }
    }
    free.sort_by_key(|(member, pods)| {
        let used =
            member.ready_node().map(|(slot, _)| (!member.is_rolling(), usage(layout, slot), *pods));
        (used, Reverse(member.state == State::Stuck))
    });
    for (member, pods) in free {
        if surplus == 0 || (!member.is_spot() && on_demand_surplus == 0) {
            continue;
        }
        surplus -= 1;
        on_demand_surplus -= usize::from(!member.is_spot());
        member.cause = Some(NodeCause::Surplus);
        if member.state != State::Ready {
            member.state = State::Leaving;
            continue;
        }
        let may_go = match budget.nodes {
            Some(_) => budget.check(pods == 0),
            None if pods > 0 && is_draining => Err(NodeCause::OthersFirst),
            None => Ok(()),
        };
        match may_go {
            Err(NodeCause::NoDisruptionNow) => member.cause = Some(NodeCause::NoDisruptionNow),
            Ok(()) if pods == 0 => member.state = State::Leaving,
            Ok(()) if !pool.upgrading => {
                (member.draining, member.cause, is_draining) =
                    (true, Some(NodeCause::Draining { pods }), true);
            }
            _ => continue,
        }
        budget.spend();
    }
}
