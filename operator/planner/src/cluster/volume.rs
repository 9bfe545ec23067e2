use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;

use super::node::Node;

/// What matters of a PersistentVolume: where its node affinity puts it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    name: String,
    /// Each key and value of an `In` requirement.
    places: Vec<(String, String)>,
    /// It is a path on a node, whichever label chooses that.
    is_local: bool,
}

impl From<&core::PersistentVolume> for Volume {
    fn from(source: &core::PersistentVolume) -> Self {
        let spec = source.spec.as_ref();
        let required = spec.and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
        let terms = required.into_iter().flat_map(|it| &it.node_selector_terms);
        let requirements = terms.flat_map(|it| it.match_expressions.iter().chain(&it.match_fields));
        let places = requirements
            .flatten()
            .filter(|it| it.operator == "In")
            .flat_map(|it| it.values.iter().flatten().map(|value| (it.key.clone(), value.clone())));
        Self {
            name: source.metadata.name.clone().unwrap_or_default(),
            places: places.collect(),
            is_local: spec.is_some_and(|spec| spec.local.is_some() || spec.host_path.is_some()),
        }
    }
}

/// For each node's name, a volume that is pinned to it. CSI drivers for local disks use keys of their
/// own, with the node's name as the value; a zone's name is no node's.
pub fn pinned_volumes<'a>(
    volumes: impl IntoIterator<Item = &'a Volume>,
    nodes: &[&Node],
) -> BTreeMap<String, String> {
    let mut pinned = BTreeMap::new();
    for volume in volumes {
        let mut pin = |node: &String| {
            pinned.entry(node.clone()).or_insert_with(|| volume.name.clone());
        };
        for (key, value) in &volume.places {
            pin(value);
            if volume.is_local && key != super::HOSTNAME {
                let labelled = nodes.iter().filter(|node| node.labels.get(key) == Some(value));
                labelled.for_each(|node| pin(&node.name));
            }
        }
    }
    pinned
}
