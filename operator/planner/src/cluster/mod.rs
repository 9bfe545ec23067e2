//! Kubernetes objects, cut down to what scaling depends on.

mod node;
mod pod;
mod requests;
pub(crate) mod rules;
pub(crate) mod selector;
mod volume;

use std::collections::{BTreeMap, BTreeSet};

use geass_resources::{GeassNode, GeassNodePool};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use node::Node;
pub(crate) use pod::Scheduling;
pub use pod::{DaemonSet, Pod};
pub use volume::{Volume, pinned_volumes};

use crate::resources::Resources;

pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(crate) const ARCH: &str = "kubernetes.io/arch";
pub(crate) const OS: &str = "kubernetes.io/os";

/// The whole cluster, as far as scaling depends on it.
#[derive(Default)]
pub struct Snapshot<'a> {
    pub pools: Vec<&'a GeassNodePool>,
    /// Every `GeassNode`, of a pool or not.
    pub members: Vec<&'a GeassNode>,
    pub nodes: Vec<&'a Node>,
    pub pods: Vec<&'a Pod>,
    pub daemon_sets: Vec<&'a DaemonSet>,
    /// The nodes that hold a copy of a Longhorn volume.
    pub nodes_with_volume_copies: BTreeSet<String>,
    /// From [`pinned_volumes`].
    pub pinned_volumes: BTreeMap<String, String>,
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(|value| value.trim())
}

/// An annotation that is `true` or `false`, in any letter case.
pub(crate) fn flag(metadata: &ObjectMeta, key: &str) -> Option<bool> {
    annotation(metadata, key)?.to_ascii_lowercase().parse().ok()
}

fn amounts(list: Option<&BTreeMap<String, Quantity>>) -> Result<Resources, String> {
    Resources::parse(list.into_iter().flatten().map(|(name, quantity)| (name, &quantity.0)))
}
