//! Joins to each pod and node what other objects say of it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::budget::Evictions;
use super::{Node, Pod, Scheduling, Snapshot, Volume};
use crate::clock::Clock;
use crate::reason::{Anchor, Obstacle};
use crate::resources::{Resources, attachments};

pub(crate) fn nodes<'a>(snapshot: &Snapshot<'a>) -> Vec<Cow<'a, Node>> {
    let limits: HashMap<_, _> =
        snapshot.attachment_limits.iter().map(|it| (&it.node, &it.limits)).collect();
    let with_limits = |node: &&'a Node| {
        let mut node = Cow::Borrowed(*node);
        if let Some(limits) = limits.get(&node.name).filter(|it| !it.other.is_empty()) {
            node.to_mut().allocatable.raise_to(limits);
        }
        node
    };
    snapshot.nodes.iter().map(with_limits).collect()
}

/// A pod on a machine that the cloud is taking back is planned for as if it waited already.
pub(crate) fn pods<'a>(
    snapshot: &Snapshot<'a>,
    evictions: &Evictions<'_>,
    clock: &Clock,
) -> Vec<Cow<'a, Pod>> {
    let volumes: HashMap<_, _> = (snapshot.volumes.iter())
        .filter_map(|volume| Some((volume.claim.as_ref().map(|(a, b)| (&**a, &**b))?, *volume)))
        .collect();
    let interrupted = snapshot.members.iter().filter(|member| member.is_interrupted());
    let interrupted: HashSet<_> = interrupted.filter_map(|it| it.metadata.name.as_ref()).collect();
    let mut pods = Vec::with_capacity(snapshot.pods.len());
    for source in snapshot.pods.iter().filter(|pod| !pod.finished) {
        let mut pod = Cow::Borrowed(*source);
        if !source.claims.is_empty() && !source.expendable {
            let bound =
                source.claims.iter().map(|it| volumes.get(&(&*source.namespace, &**it)).copied());
            attach(pod.to_mut(), &Vec::from_iter(bound));
        }
        if pod.anchor == Some(Anchor::SystemPod) && evictions.has_budget(&pod) {
            pod.to_mut().anchor = None;
        }
        if pod.protected_until.is_some_and(|until| clock.is_before(until)) {
            pod.to_mut().anchor = Some(Anchor::DoNotDisrupt);
        }
        if pod.grace_ends_at.is_some()
            && !clock.within(pod.grace_ends_at, clock.timeouts.overdue_pod)
        {
            pod.to_mut().goes_with_node = true;
        }
        let is_lost = pod.node.as_ref().is_some_and(|node| interrupted.contains(node));
        if is_lost && pod.would_move() && pod.anchor != Some(Anchor::NoController) {
            let successor = Pod { node: None, scheduling: Scheduling::Assumed, ..Pod::clone(&pod) };
            pods.push(Cow::Owned(successor));
            pod.to_mut().terminating = true;
        }
        pods.push(pod);
    }
    pods
}

/// `bound` has the volume of each of the pod's claims that has one.
fn attach(pod: &mut Pod, bound: &[Option<&Volume>]) {
    for volume in bound.iter().flatten() {
        pod.nodes.volumes.extend_from_slice(&volume.affinity);
        if let Some(driver) = &volume.driver {
            let mut one = Resources::default();
            one.set(&attachments(driver), 1);
            pod.requests.add(&one);
        }
    }
    let are_all_bound = bound.iter().all(Option::is_some);
    if are_all_bound && pod.has_volume_conflict && !pod.nodes.volumes.is_empty() {
        pod.obstacle.take_if(|obstacle| *obstacle == Obstacle::VolumeElsewhere);
    }
    pod.claims_follow &= are_all_bound && bound.iter().flatten().all(|volume| !volume.is_local);
}
