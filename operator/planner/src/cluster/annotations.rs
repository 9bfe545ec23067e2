//! What Geass's annotations say, and those of cluster-autoscaler and Karpenter.

use std::time::Duration;

use geass_model::Timestamp;
use geass_resources::marks::{self, AUTOSCALER_SAFE_TO_EVICT, DO_NOT_DISRUPT};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::reason::Anchor;

const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
const DAEMON_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
const KEEP_NODE: [&str; 4] = [
    marks::SCALE_DOWN_DISABLED,
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    DO_NOT_DISRUPT,
    "karpenter.sh/do-not-consolidate",
];

pub(super) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(|value| value.trim())
}

/// An annotation that is `true` or `false`, in any letter case.
fn flag(metadata: &ObjectMeta, key: &str) -> Option<bool> {
    annotation(metadata, key)?.to_ascii_lowercase().parse().ok()
}

/// As Go writes one, such as `1h30m`.
fn duration(metadata: &ObjectMeta, key: &str) -> Option<Duration> {
    annotation(metadata, key)?.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

/// The annotation with which a node's owner keeps it.
pub(crate) fn keeps_node(metadata: &ObjectMeta) -> Option<&'static str> {
    KEEP_NODE.into_iter().find(|key| flag(metadata, key) == Some(true))
}

/// What a pod's owner says of evicting it.
pub(super) enum Wish {
    Move,
    Stay(Anchor),
    StayUntil(Timestamp),
}

/// Geass's own annotation overrides the others, and among those a wish to stay wins.
pub(super) fn wish(metadata: &ObjectMeta, started: Option<Timestamp>) -> Option<Wish> {
    if let Some(is_safe) = flag(metadata, marks::SAFE_TO_EVICT) {
        return Some(if is_safe { Wish::Move } else { Wish::Stay(Anchor::NotSafeToEvict) });
    }
    let is_safe = flag(metadata, AUTOSCALER_SAFE_TO_EVICT);
    if is_safe == Some(false)
        || annotation(metadata, AUTOSCALER_SAFE_TO_EVICT) == Some("on-completion")
    {
        return Some(Wish::Stay(Anchor::NotSafeForAutoscaler));
    }
    if let Some((period, started)) = duration(metadata, DO_NOT_DISRUPT).zip(started) {
        return Some(Wish::StayUntil(started.after(period)));
    }
    let is_set = |key| annotation(metadata, key).is_some() && flag(metadata, key) != Some(false);
    if is_set(DO_NOT_DISRUPT) || is_set(DO_NOT_EVICT) {
        return Some(Wish::Stay(Anchor::DoNotDisrupt));
    }
    is_safe.map(|_| Wish::Move)
}

pub(super) fn may_lose_volume(metadata: &ObjectMeta, volume: &str) -> bool {
    annotation(metadata, SAFE_VOLUMES)
        .is_some_and(|all| all.split(',').any(|it| it.trim() == volume))
}

pub(super) fn scale_up_delay(metadata: &ObjectMeta) -> Duration {
    duration(metadata, SCALE_UP_DELAY).unwrap_or_default()
}

pub(super) fn is_daemon_pod(metadata: &ObjectMeta) -> bool {
    flag(metadata, DAEMON_POD) == Some(true)
}
