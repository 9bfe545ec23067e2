//! Remembers that a drain left pods without room.
//!
//! The scheduler may not find the packing that the planner did. The same drain would then fail every
//! ten minutes and evict the same pods, so it is not tried again until the cluster has more room.

use geass_model::Timestamp;
use geass_resources::TightDrain;

use crate::clock::Clock;
use crate::cluster::Snapshot;
use crate::pool::Pool;
use crate::reason::NodeCause;
use crate::resources::{MIB, Resources};

/// Less new room than this part of a node is the noise of small pods coming and going.
const PARTS_OF_A_NODE: u64 = 20;

fn free_room(snapshot: &Snapshot<'_>) -> Resources {
    let (mut offered, mut wanted) = (Resources::default(), Resources::default());
    snapshot.nodes.iter().for_each(|node| offered.add(&node.allocatable));
    snapshot.pods.iter().filter(|pod| pod.would_move()).for_each(|pod| wanted.add(&pod.requests));
    offered.less(&wanted)
}

/// Sets the plan's record. While there is one, gives when it ends at the latest.
pub(crate) fn follow(
    pool: &mut Pool<'_>,
    snapshot: &Snapshot<'_>,
    clock: &Clock,
) -> Option<Timestamp> {
    let just_now = pool.members.iter().any(|member| {
        matches!(member.cause, Some(NodeCause::NeededAgain | NodeCause::NoRoomElsewhere { .. }))
            || (member.draining && pool.demand.early > 0)
    });
    // If a node has gone since, the pods found their room after all.
    let earlier = pool.status().and_then(|status| {
        status.tight_drain.clone().filter(|then| status.last_scale_down_at < Some(then.at))
    });
    if !just_now && earlier.is_none() {
        return None;
    }
    let free = free_room(snapshot);
    let has_grown = |then: &TightDrain| {
        let more =
            |now: u64, then: u64, node: u64| now.saturating_sub(then) > node / PARTS_OF_A_NODE;
        more(free.cpu, then.free_millicores, pool.room.cpu)
            || more(free.memory / MIB, then.free_memory_mib, pool.room.memory / MIB)
    };
    let new =
        TightDrain { at: clock.now, free_millicores: free.cpu, free_memory_mib: free.memory / MIB };
    let record = earlier.filter(|then| !has_grown(then)).or(just_now.then_some(new))?;
    let until = clock.running(Some(record.at), clock.timeouts.tight_drain)?;
    pool.plan.tight_drain = Some(record);
    Some(until)
}
