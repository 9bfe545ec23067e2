//! A fixed pool's nodes beyond `minNodes`: the emptiest go, and none that something keeps.

use std::cmp::Reverse;

use super::holds::keeper;
use super::mover::usage;
use super::remaining;
use crate::clock::Clock;
use crate::cluster::Snapshot;
use crate::layout::Layout;
use crate::pool::{Pool, State};
use crate::reason::NodeCause;

pub(super) fn remove_surplus(
    pool: &mut Pool<'_>,
    snapshot: &Snapshot<'_>,
    layout: &Layout<'_>,
    clock: &Clock,
) {
    let surplus = pool.kept().saturating_sub(pool.min_nodes());
    let (mut free, mut is_draining) = (Vec::new(), false);
    for member in pool.members.iter_mut().rev().filter(|member| member.is_live()) {
        let pods = member.node.map_or(0, |(slot, _)| remaining(layout, slot));
        if member.draining {
            let since = member.node.and_then(|(_, node)| node.cordoned_by_geass_at);
            let is_done = pods == 0 || member.state != State::Ready;
            member.cause =
                Some(if is_done { NodeCause::Drained } else { NodeCause::Draining { pods } });
            // One that a disruption budget holds goes on trying, and keeps no other waiting.
            is_draining |= !is_done && clock.within(since, clock.timeouts.scale_down_drain);
        } else if surplus > 0 {
            member.cause = keeper(member, snapshot, layout, clock);
            free.extend(member.cause.is_none().then_some((member, pods)));
        }
    }
    free.sort_by_key(|(member, pods)| {
        let used = member.ready_node().map(|(slot, _)| (usage(layout, slot), *pods));
        (used, Reverse(member.state == State::Stuck))
    });
    for (member, pods) in free.into_iter().take(surplus) {
        member.cause = Some(NodeCause::Surplus);
        if pods == 0 || member.state != State::Ready {
            member.state = State::Leaving;
        } else if !pool.upgrading && !std::mem::replace(&mut is_draining, true) {
            (member.draining, member.cause) = (true, Some(NodeCause::Draining { pods }));
        }
    }
}
