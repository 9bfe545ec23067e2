//! What keeps a node that is under-used.

use std::time::Duration;

use geass_model::Timestamp;
use geass_resources::Requester;

use crate::clock::{Clock, minutes};
use crate::cluster::Pod;
use crate::facts::Facts;
use crate::gate::{History, Hold, Server, may_destroy};
use crate::layout::Layout;
use crate::pool::{Member, Pool, State};
use crate::reason::{Anchor, NodeCause};

/// How long before its paid time ends a node's removal may begin: at the earliest, and at the
/// latest. A later start would run into the next hour, which the node may then as well serve.
const LEAD_WHEN_EMPTY: (Duration, Duration) = (minutes(5), minutes(2));
const LEAD_WITH_PODS: (Duration, Duration) = (minutes(10), minutes(4));

/// What the node may hold that must not be destroyed.
pub(super) fn data(member: &Member<'_>, facts: &Facts<'_>, clock: &Clock) -> Option<NodeCause> {
    let is_up = member.node.is_some_and(|(_, node)| node.ready);
    let server = Server {
        storage: member.resource.spec.storage,
        history: History::of(member.resource, is_up, clock.now),
        is_up,
        volume: facts.snapshot.pinned_volumes.get(member.name).cloned(),
        has_volume_copy: facts.snapshot.nodes_with_volume_copies.contains(member.name),
    };
    Some(match may_destroy(&server, Requester::Pool).err()? {
        Hold::VolumeCopy => NodeCause::VolumeCopy,
        hold => NodeCause::Held { hold },
    })
}

/// What keeps the node, however little it is used.
pub(super) fn keeper(
    member: &Member<'_>,
    facts: &Facts<'_>,
    layout: &Layout<'_>,
    clock: &Clock,
) -> Option<NodeCause> {
    let pinned = member.kept_by().map(|it| NodeCause::ScaleDownDisabled { annotation: it.into() });
    if let Some(cause) = pinned.or_else(|| data(member, facts, clock)) {
        return Some(cause);
    }
    let (slot, node) = member.node?;
    if node.cordoned && node.cordoned_by_geass_at.is_none() {
        return Some(NodeCause::Cordoned);
    }
    // These lose nothing by a move. It is only not worth making for a saving.
    let is_rolled = |pod: &Pod| match pod.anchor {
        Some(Anchor::SystemPod) => member.is_rolling(),
        Some(Anchor::VolumeClaim) => member.is_rolling() && pod.claims_follow,
        anchor => anchor.is_none(),
    };
    let anchored = layout.residents(slot).filter(|pod| pod.would_be_evicted() && !is_rolled(pod));
    let pod = anchored.min_by_key(|pod| (&pod.namespace, &pod.name))?;
    Some(NodeCause::Anchored { by: pod.full_name(), anchor: pod.anchor? })
}

pub(super) fn after_put_back(pool: &Pool<'_>, clock: &Clock) -> Option<NodeCause> {
    let put_back_at = (pool.members.iter())
        .any(|member| member.cause == Some(NodeCause::WouldNotEmpty))
        .then_some(clock.now)
        .or(pool.status().and_then(|status| status.last_put_back_at));
    let until = clock.running(put_back_at, clock.timeouts.after_put_back)?;
    Some(NodeCause::RecentlyPutBack { until })
}

pub(super) fn too_young(pool: &Pool<'_>, member: &Member<'_>, clock: &Clock) -> Option<NodeCause> {
    let lifetime = minutes(pool.scaling().min_node_lifetime_minutes);
    let until = clock.running(member.started_at().filter(|_| !lifetime.is_zero()), lifetime)?;
    Some(NodeCause::TooYoung { until })
}

/// What keeps every node of the pool for now.
pub(super) fn hold(pool: &Pool<'_>, clock: &Clock) -> Option<NodeCause> {
    let after_add = minutes(pool.scaling().scale_down_delay_after_add_minutes);
    if pool.upgrading {
        Some(NodeCause::Upgrade)
    } else if pool.demand.served + pool.demand.early > 0 {
        Some(NodeCause::PodsWait)
    } else if !pool.wanted.is_empty() || pool.members.iter().any(|it| it.state == State::Coming) {
        Some(NodeCause::NodeComing)
    } else if let Some(until) = clock.running(pool.last_scale_up_at(), after_add) {
        Some(NodeCause::RecentlyAdded { until })
    } else {
        after_put_back(pool, clock)
    }
}

/// What a candidate still has to wait out.
pub(super) fn timer(
    pool: &Pool<'_>,
    member: &Member<'_>,
    since: Timestamp,
    is_empty: bool,
    clock: &Clock,
) -> Option<NodeCause> {
    let (scaling, started) = (pool.scaling(), member.started_at());
    if let Some(cause) = too_young(pool, member, clock) {
        return Some(cause);
    }
    if let Some(until) = clock.running(Some(since), minutes(scaling.scale_down_after_minutes)) {
        return Some(NodeCause::NotIdleLongEnough { until });
    }
    let (earliest, latest) = if is_empty { LEAD_WHEN_EMPTY } else { LEAD_WITH_PODS };
    let step = Duration::from_secs(member.machine.billing_step_seconds?.into());
    if !scaling.remove_at_end_of_paid_hour || step <= earliest {
        return None;
    }
    // The end of the first paid period that can still be met.
    let periods = (clock.now.since(started?) + latest).as_millis().div_ceil(step.as_millis());
    let paid = step.saturating_mul(u32::try_from(periods).unwrap_or(u32::MAX));
    clock.running(started, paid.saturating_sub(earliest)).map(|until| NodeCause::PaidFor { until })
}
