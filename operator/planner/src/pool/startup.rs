//! Takes a node that has just turned Ready for what it is about to be, so that no second one is
//! bought while its taints, labels, DaemonSets and devices settle.

use super::Pool;
use crate::clock::Clock;
use crate::layout::Layout;

/// Taints that a healthy node loses soon after it turns Ready.
const STARTUP_TAINTS: [&str; 6] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cilium.io/agent-not-ready",
    "karpenter.sh/unregistered",
];
/// How cluster-autoscaler's users mark taints that an agent lifts.
const PASSING_PREFIXES: [&str; 3] = [
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
];

pub(super) fn is_passing(key: &str) -> bool {
    PASSING_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        || key.ends_with("/agent-not-ready")
}

impl<'a> Pool<'a> {
    pub(super) fn allow_for_startup(&mut self, layout: &mut Layout<'a>, clock: &Clock) {
        for member in &self.members {
            let Some((slot, node)) = member.ready_node() else { continue };
            if clock.within(node.ready_changed_at, clock.timeouts.devices_appear) {
                let offer = self.offer(&member.kind, &member.machine);
                // Its devices have yet to show, so it is still the one node that is tried.
                self.measuring |= !offer.measured && node.is_measured();
                self.on_trial |= !offer.measured && node.is_measured();
                layout[slot].capacity.raise_to(&offer.expected.devices());
                let passing = &member.resource.spec.options.startup_taints;
                let stays =
                    |key: &String| !is_passing(key) && passing.iter().all(|own| own.key != *key);
                layout[slot].taints.to_mut().retain(|it| stays(&it.key));
            }
            let up_at = member.resource.status.as_ref().and_then(|status| status.ready_at);
            if clock.within(node.ready_changed_at.max(up_at), clock.timeouts.fresh_node) {
                layout[slot]
                    .taints
                    .to_mut()
                    .retain(|it| !STARTUP_TAINTS.contains(&it.key.as_str()));
                let mut labels = member.resource.marking().labels;
                labels.extend(node.labels.clone());
                self.foresee_labels(&member.kind, &mut labels, layout);
                layout[slot].labels = std::borrow::Cow::Owned(labels);
                layout.expect_daemons(slot);
            }
        }
    }
}
