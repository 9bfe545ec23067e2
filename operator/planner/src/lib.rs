//! Internal: decides which nodes a pool adds and removes.
//!
//! [`plan`] is a pure function of a [`Snapshot`] and a time. All that a pool remembers is in its
//! status, so the operator and `geass pools plan` come to the same plan.
//!
//! All pools are planned on one model of the cluster, in which room is promised only once: first
//! to the pods that wait, then to the pods of nodes that are being emptied.

mod clock;
mod cluster;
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

pub use cluster::{DaemonSet, Node, Pod, Snapshot};
pub use plan::Plan;
pub use quantity::{Quantity, QuantityError};
pub use reason::{Anchor, NodeCause, Obstacle, PodCause, Reason};
pub use upgrade::upgrade_under_way;

use geass_model::Timestamp;

use crate::clock::Clock;
use crate::layout::Layout;
use crate::pool::Pool;

/// One plan for each pool of the snapshot, in its order.
pub fn plan(snapshot: &Snapshot<'_>, now: Timestamp) -> Vec<Plan> {
    let clock = Clock::new(now);
    let mut layout = Layout::new(snapshot);
    let mut pools = Pool::all(snapshot, &mut layout, &clock);
    let unsettled = grow::grow(&mut pools, &mut layout, &clock);
    shrink::shrink(snapshot, &mut pools, &mut layout, &unsettled, &clock);
    pools.sort_by_key(|pool| pool.position);
    pools.into_iter().map(|pool| pool.into_plan(clock.next_deadline())).collect()
}
