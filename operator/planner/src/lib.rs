//! Internal: decides which nodes a pool adds and removes.
//!
//! [`plan`] is a pure function of a [`Snapshot`] and a time. All that a pool remembers is in its
//! status, so the operator and `geass pools plan` come to the same plan.
//!
//! All pools are planned on one model of the cluster, in which room is promised only once: first
//! to the pods that wait, then to the pods of nodes that are being emptied.

mod clock;
mod cluster;
mod gate;
mod grow;
mod layout;
mod plan;
mod pool;
mod quantity;
mod reason;
mod resources;
mod shrink;
mod tight;
mod upgrade;

pub use cluster::{DaemonSet, Node, Pod, Snapshot, Volume, pinned_volumes};
pub use gate::{History, Hold, Server, may_destroy};
pub use plan::Plan;
pub use quantity::{Quantity, QuantityError};
pub use reason::{Anchor, NodeCause, Obstacle, PodCause, Reason};
pub use upgrade::upgrade_under_way;

use std::collections::HashSet;

use geass_model::Timestamp;
use geass_resources::Timeouts;

use crate::clock::Clock;
use crate::layout::Layout;
use crate::pool::Pool;

/// One plan for each pool of the snapshot, in its order.
pub fn plan(snapshot: &Snapshot<'_>, now: Timestamp) -> Vec<Plan> {
    plan_with(snapshot, now, &Timeouts::DEFAULT)
}

/// The same, for an operator whose time is scaled.
pub fn plan_with(snapshot: &Snapshot<'_>, now: Timestamp, timeouts: &Timeouts) -> Vec<Plan> {
    let clock = Clock::new(now, timeouts);
    let mut layout = Layout::new(snapshot);
    let mut pools = prepare_pools(snapshot, &mut layout, &clock);
    let unsettled = grow::grow(&mut pools, &mut layout, &clock);
    shrink::shrink(snapshot, &mut pools, &mut layout, &unsettled, &clock);
    pools.sort_by_key(|pool| pool.position);
    pools.into_iter().map(|pool| pool.into_plan(clock.next_deadline())).collect()
}

/// In the order in which they are asked for a node: servers that are paid for anyway, then by
/// price, then by name.
fn prepare_pools<'a>(
    snapshot: &Snapshot<'a>,
    layout: &mut Layout<'a>,
    clock: &Clock,
) -> Vec<Pool<'a>> {
    let upgrading = upgrade::under_way(&snapshot.nodes, clock);
    let taken: HashSet<_> =
        snapshot.members.iter().filter_map(|it| it.metadata.name.as_deref()).collect();
    let mut pools = Vec::new();
    for (position, resource) in snapshot.pools.iter().enumerate() {
        let mut pool = Pool::new(position, resource, snapshot, layout, clock);
        pool.upgrading = upgrading;
        pool.prepare_blanks(&taken, layout);
        pool.allow_for_startup(layout, clock);
        shrink::reconsider(&mut pool, snapshot, layout, clock);
        pools.push(pool);
    }
    let price = |pool: &Pool<'_>| match pool.resource.spec.inventory {
        Some(_) => f64::NEG_INFINITY,
        None => pool.choice().and_then(|it| it.hourly_price).unwrap_or(f64::INFINITY),
    };
    pools.sort_by(|one, other| price(one).total_cmp(&price(other)).then(one.name.cmp(other.name)));
    pools
}
