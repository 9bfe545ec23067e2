//! What is lost with a node, for a person who is asked to agree.

use std::collections::BTreeMap;

use geass_planner::{Anchor, Hold};
use geass_resources::{GeassNode, Storage};
use kube::ResourceExt;

use crate::Result;
use crate::consent::Departure;
use crate::crypto::sha256;
use crate::kubernetes::{Kubernetes, Objects};

/// The cluster, as far as the user may see it.
pub(crate) struct Workloads {
    pub objects: Objects,
    /// Otherwise there are only the `GeassNode`s.
    pub is_complete: bool,
    /// By node.
    pinned_volumes: BTreeMap<String, String>,
}

impl Workloads {
    pub async fn read(kubernetes: &Kubernetes) -> Result<Self> {
        // Missing rights, or another product's broken API, must not keep a machine billing.
        if let Ok(objects) = kubernetes.snapshot().await {
            let pinned_volumes = objects.borrowed().pinned_volumes;
            return Ok(Self { objects, is_complete: true, pinned_volumes });
        }
        let objects = Objects { members: kubernetes.list().await?, ..Objects::default() };
        Ok(Self { objects, is_complete: false, pinned_volumes: BTreeMap::new() })
    }

    pub fn departure(&self, node: &GeassNode) -> Departure {
        let (name, spec) = (node.name_any(), &node.spec);
        let on_node = self.objects.pods.iter().filter(|pod| pod.node.as_ref() == Some(&name));
        let pods = Vec::from_iter(on_node.filter(|pod| !pod.goes_with_node));
        let mut data = Vec::new();
        data.extend((spec.storage == Storage::Allow).then(|| "storage is Allow".to_owned()));
        data.extend(self.pinned_volumes.get(&name).map(|it| Hold::Volume(it.clone()).to_string()));
        if self.objects.nodes_with_volume_copies.contains(&name) {
            data.push(Hold::VolumeCopy.to_string());
        }
        data.extend(pods.iter().find_map(|pod| {
            let what = match pod.anchor? {
                Anchor::VolumeClaim => "a volume claim",
                Anchor::HostPath => "a host path",
                Anchor::EmptyDir => "an emptyDir on disk",
                _ => return None,
            };
            Some(format!("pod {} uses {what}", pod.full_name()))
        }));
        Departure {
            machine: node.machine().and_then(|it| it.instance_id.clone()).or(spec.eip.clone()),
            pods: self.is_complete.then_some(pods.len()),
            data,
            kept_by: None,
            name,
        }
    }
}

/// Names the object and this very set of nodes, with their machines.
pub(crate) fn token(object: &impl ResourceExt, nodes: &[Departure]) -> String {
    let mut set = Vec::from_iter(nodes.iter().map(|it| (&it.name, &it.machine)));
    set.sort();
    sha256(&serde_json::json!([object.uid(), set]).to_string())
}
