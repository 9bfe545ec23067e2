//! Telling an upgrade of Kubernetes from a cluster whose versions simply differ.

use geass_model::Timestamp;
use geass_resources::Timeouts;

use crate::clock::Clock;
use crate::cluster::Node;

/// Whether Kubernetes is being upgraded: the nodes' versions differ, and in the last 30 minutes a node
/// changed its version, went down, came back, or was cordoned by someone other than Geass.
pub fn upgrade_under_way(nodes: &[&Node], now: Timestamp, timeouts: &Timeouts) -> bool {
    under_way(nodes, &Clock::new(now, timeouts))
}

pub(crate) fn under_way(nodes: &[&Node], clock: &Clock) -> bool {
    let versioned = || nodes.iter().filter(|node| !node.version.is_empty());
    let first = versioned().next().map(|node| &node.version);
    versioned().any(|node| Some(&node.version) != first)
        && versioned().any(|node| was_touched(node, clock))
}

fn was_touched(node: &Node, clock: &Clock) -> bool {
    // Only a node from a file has no times, and then nothing shows that the versions are at rest.
    let Some(changed) = node.ready_changed_at else { return true };
    let joining =
        node.created_at.is_some_and(|created| changed.since(created) < clock.timeouts.just_joined);
    let cordoned_at = node.cordoned_at.filter(|_| node.cordoned_by_geass_at.is_none());
    let latest = [node.version_changed_at, cordoned_at, (!joining).then_some(changed)];
    clock.within(latest.into_iter().flatten().max(), clock.timeouts.upgrade_quiet)
}
