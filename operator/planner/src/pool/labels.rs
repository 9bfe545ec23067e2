//! The labels that others give a pool's nodes, such as a storage driver's or a device plugin's.

use std::collections::BTreeSet;

use geass_resources::marks;

use super::member::Member;
use crate::clock::Clock;
use crate::cluster::rules::NodeAffinity;
use crate::cluster::{HOSTNAME, Labels, Node, OS};
use crate::layout::Layout;

/// The status keeps them for each size.
const MOST_LABELS: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Learned {
    pub labels: Labels,
    /// Keys that a new node did not get. Were they learned again once that node has gone, a pod that
    /// selects one would buy node after node.
    pub missed: Vec<String>,
}

/// Those that Geass does not put there, and that do not name the node. The operating system is among
/// them, so that a node with no others still leaves a sign that it was seen.
fn foreign<'n>(
    member: &Member<'_>,
    node: &'n Node,
) -> impl Iterator<Item = (&'n String, &'n String)> {
    let own = member.resource.users_marking().labels;
    node.labels.iter().filter(move |(key, value)| {
        let domain = key.split('/').next().unwrap_or_default();
        let is_known = domain.ends_with("geass.dev")
            || domain.ends_with("kubernetes.io")
                && ![marks::ZONE, marks::REGION, OS].contains(&key.as_str())
                && domain != "feature.node.kubernetes.io";
        !is_known && !own.contains_key(*key) && !value.contains(&node.name)
    })
}

/// For a kind of machine that has not been seen: what its `neighbours` in the same region share, and the
/// storage drivers' own labels for its place, which bound volumes show.
pub(super) fn guess(labels: &mut Labels, neighbours: &[&Learned], layout: &Layout<'_>) {
    let (zone, region) = (labels.get(marks::ZONE).cloned(), labels.get(marks::REGION).cloned());
    let is_here = |value: &String| match (&zone, &region) {
        (Some(zone), _) => value == zone || region.as_ref() == Some(value),
        (None, region) => region.as_ref().is_some_and(|region| value.starts_with(region)),
    };
    let is_shared = |key, value| {
        neighbours.len() > 1 && neighbours.iter().all(|it| it.labels.get(key) == Some(value))
    };
    let learned = neighbours.iter().flat_map(|it| &it.labels);
    let learned = learned.filter(|(key, value)| is_here(value) || is_shared(*key, *value));
    let volumes =
        layout.rules.iter().flat_map(|rules| &rules.volumes).flat_map(NodeAffinity::places);
    for (key, value) in
        learned.chain(volumes.filter(|(key, value)| *key != HOSTNAME && is_here(value)))
    {
        labels.entry(key.clone()).or_insert_with(|| value.clone());
    }
}

impl Learned {
    pub fn is_known(&self) -> bool {
        !self.labels.is_empty() || !self.missed.is_empty()
    }

    pub fn add_to(&self, labels: &mut Labels) {
        for (key, value) in &self.labels {
            labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
    }

    /// From the ready members of one size. A new node may not have its labels yet.
    pub fn follow(self, members: &[(&Member<'_>, &Node)], clock: &Clock) -> Self {
        let is_settled = |(_, node): &&(&Member<'_>, &Node)| {
            !clock.within(node.ready_changed_at, clock.timeouts.fresh_node)
        };
        let settled = Vec::from_iter(members.iter().filter(is_settled));
        let Some((first, node)) = settled.first() else { return self };
        let all_have = |(key, value): &(&String, &String)| {
            settled.iter().all(|(_, node)| node.labels.get(*key) == Some(*value))
        };
        let shared: Labels =
            foreign(first, node).filter(all_have).map(|(k, v)| (k.clone(), v.clone())).collect();
        let lost = self.labels.into_keys().filter(|key| !shared.contains_key(key));
        let mut missed = BTreeSet::from_iter(self.missed.into_iter().chain(lost));
        missed.retain(|key| settled.len() < 2 || !shared.contains_key(key));
        let labels =
            shared.into_iter().filter(|(key, _)| !missed.contains(key)).take(MOST_LABELS).collect();
        Self { labels, missed: missed.into_iter().take(MOST_LABELS).collect() }
    }
}
