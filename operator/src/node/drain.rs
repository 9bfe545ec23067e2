//! Cordons and evictions, for a node that is deleted and for one that a pool empties.

use geass_planner::{Node, Pod};
use geass_resources::marks;
use serde_json::{Value, json};

use crate::Operator;
use crate::store::{self, Address, Kind, Request, found};

/// A node that somebody else cordoned is left without Geass's mark, and so is never uncordoned.
pub(crate) async fn cordon(operator: &Operator, node: &Node) -> store::Result<()> {
    if node.cordoned {
        return Ok(());
    }
    set_cordon(operator, &node.name, json!(operator.now()), json!(true)).await
}

pub(crate) async fn uncordon(operator: &Operator, node: &Node) -> store::Result<()> {
    if node.cordoned_by_geass_at.is_none() && !node.stale_cordon_mark {
        return Ok(());
    }
    set_cordon(operator, &node.name, Value::Null, Value::Null).await
}

async fn set_cordon(operator: &Operator, name: &str, mark: Value, on: Value) -> store::Result<()> {
    let metadata = json!({"annotations": {marks::CORDONED_AT: mark}});
    let patch = json!({"metadata": metadata, "spec": {"unschedulable": on}});
    found(operator.send(Kind::Node, name, Request::Merge(patch)).await).map(drop)
}

#[derive(Debug)]
pub(crate) enum Staying {
    /// An eviction was refused, as by a disruption budget.
    Refused(String),
    Stopping(usize),
}

/// Asks each pod to leave. Says what is still there, or `None` once the node is empty.
pub(crate) async fn evict_pods(operator: &Operator, node: &str) -> Option<Staying> {
    let mut pods: Vec<_> = {
        let view = operator.view();
        let here = view.pods.values().filter(|pod| pod.node.as_deref() == Some(node));
        let is_overdue = |pod: &Pod| pod.is_overdue(operator.now(), &operator.timeouts);
        here.filter(|pod| !pod.goes_with_node && !is_overdue(pod)).cloned().collect()
    };
    // Small pods would take the room that only a large one needs.
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.bulk()));
    let mut refusal = None;
    for pod in pods.iter().filter(|pod| !pod.terminating) {
        let at = Address { kind: Kind::Pod, namespace: &pod.namespace, name: &pod.name };
        if let Err(error) = found(operator.store.send(at, Request::Evict).await) {
            refusal.get_or_insert(format!("pod {}/{} stays: {error}", pod.namespace, pod.name));
        }
    }
    refusal.map(Staying::Refused).or((!pods.is_empty()).then_some(Staying::Stopping(pods.len())))
}
