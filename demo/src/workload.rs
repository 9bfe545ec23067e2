//! Stand-ins for the controllers of a few Deployments, and for the scheduler.

use std::collections::BTreeSet;

use geass_planner::{Node, Pod, Share, Usage};
use geass_resources::marks;
use serde_json::{Value, json};

use crate::objects::{Objects, key_of, now};
use crate::text;

/// Each with its millicores and MiB. The load is spread over them in turn.
const DEPLOYMENTS: [(&str, u64, u64); 4] =
    [("web", 250, 384), ("api", 500, 768), ("cache", 200, 1024), ("worker", 750, 1024)];

/// The pod of that number, bound to `node` or else refused by the scheduler.
pub fn pod(number: u32, node: Option<&str>) -> Value {
    let (owner, cpu, memory) = DEPLOYMENTS[number as usize % DEPLOYMENTS.len()];
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": now()});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": format!("{owner}-{number}"), "namespace": "default", "labels": {"app": owner},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true}],
        },
        "spec": {
            "nodeName": node,
            "containers": [{"name": owner, "resources": {"requests": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}}}],
            "tolerations": [{"key": marks::EPHEMERAL, "operator": "Exists"}],
        },
        "status": node.map_or(json!({"phase": "Pending", "conditions": [refused]}), |_| json!({"phase": "Running"})),
    })
}

fn number(name: &str) -> u32 {
    name.rsplit('-').next().and_then(|it| it.parse().ok()).unwrap_or(0)
}

fn read<T: for<'a> From<&'a K>, K: serde::de::DeserializeOwned>(
    objects: &Objects,
    plural: &str,
) -> Vec<T> {
    objects
        .list(plural, "")
        .0
        .into_iter()
        .filter_map(|it| serde_json::from_value(it).ok())
        .map(|it| T::from(&it))
        .collect()
}

/// Keeps `load` pods, and binds those that wait.
pub fn keep(objects: &Objects, load: u32) {
    let nodes: Vec<Node> = read::<_, k8s_openapi::api::core::v1::Node>(objects, "nodes");
    let mut missing = BTreeSet::from_iter(0..load);
    for pod in objects.list("pods", "").0 {
        let is_lost = pod["spec"]["nodeName"]
            .as_str()
            .is_some_and(|name| nodes.iter().all(|it| it.name != name));
        if is_lost || !missing.remove(&number(text(&pod["metadata"]["name"]))) {
            drop(objects.delete(&key_of("pods", &pod), &Value::Null, false));
        }
    }
    let pods: Vec<Pod> = read::<_, k8s_openapi::api::core::v1::Pod>(objects, "pods");
    let is_open =
        |node: &Node| !node.cordoned && node.taints.iter().all(|it| it.key == marks::EPHEMERAL);
    let mut open = Vec::from_iter(
        nodes.iter().zip(Usage::of(&nodes, &pods)).filter(|(node, _)| is_open(node)),
    );
    let waiting = pods.iter().filter(|it| it.node.is_none()).map(|it| number(&it.name));
    for number in waiting.chain(missing.iter().copied()) {
        let (_, cpu, memory) = DEPLOYMENTS[number as usize % DEPLOYMENTS.len()];
        let left = |share: Share| share.allocatable.saturating_sub(share.requested);
        let fitting = open
            .iter_mut()
            .filter(|(_, it)| left(it.cpu) >= cpu && left(it.memory) >= memory << 20);
        // Like the real scheduler, it spreads pods out.
        let chosen = fitting.max_by_key(|(_, it)| left(it.cpu)).map(|(node, usage)| {
            (usage.cpu.requested, usage.memory.requested) =
                (usage.cpu.requested + cpu, usage.memory.requested + (memory << 20));
            node.name.as_str()
        });
        let mut pod = pod(number, chosen);
        if missing.contains(&number) {
            objects.add(pod);
        } else if chosen.is_some() {
            pod["status"]["conditions"] = Value::Null;
            drop(objects.merge(&key_of("pods", &pod), &pod, false));
        }
    }
}
