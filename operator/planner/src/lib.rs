//! Internal: decides which nodes a pool adds and removes.
//!
//! [`plan`] is a pure function of a [`Snapshot`] and a time. All that a pool remembers is in its
//! status, so the operator and `geass pools plan` come to the same plan.

mod plan;
mod snapshot;

pub use plan::{Plan, Reason};
pub use snapshot::{DaemonSet, Node, Pod, Snapshot};

use geass_model::Timestamp;

/// One plan for each pool of the snapshot, in its order.
pub fn plan(snapshot: &Snapshot<'_>, _now: Timestamp) -> Vec<Plan> {
    snapshot.pools.iter().map(|_| Plan::default()).collect()
}

/// Whether K3s is being upgraded: the nodes' versions are changing.
pub fn upgrade_under_way(_nodes: &[&Node], _now: Timestamp) -> bool {
    false
}
