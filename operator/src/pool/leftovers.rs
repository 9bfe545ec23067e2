//! Deletes the host keys and Kubernetes nodes that a restore has left with no `GeassNode` and no machine.

use geass_model::{Name, Timestamp};
use geass_resources::{GeassNode, marks};
use kube::ResourceExt;

use super::Work;
use crate::Operator;
use crate::node::stored_request;
use crate::store::{self, Kind};

pub(super) async fn delete(operator: &Operator, work: &Work) -> store::Result<()> {
    let pool = &work.pool;
    if pool.spec.inventory.is_some() {
        return Ok(());
    }
    let is_left = |node: &str, since: Option<Timestamp>| {
        work.finished
            || (since.is_some_and(|since| operator.has_passed(since, operator.timeouts.orphan))
                && work.unowned.iter().all(|it| it.machine.name != node)
                && operator.check_accounted_for(pool).is_ok())
    };
    let mut left = Vec::new();
    for (node, made) in operator.nodeless_keys(pool) {
        if is_left(&node, Some(made)) {
            let name = marks::host_key_secret(&node);
            let request = operator.secret(&name).await?.as_ref().and_then(stored_request);
            if request.and_then(|it| it.pool).as_ref().map(Name::as_str) == Some(&pool.name_any()) {
                left.push((node, Kind::Secret, name));
            }
        }
    }
    for node in operator.memberless_nodes(pool) {
        if !node.ready && is_left(&node.name, node.ready_changed_at) {
            left.push((node.name.clone(), Kind::Node, node.name.clone()));
        }
    }
    for (node, kind, name) in left {
        if operator.get::<GeassNode>(&node).await?.is_none() {
            operator.delete(kind, &name).await?;
        }
    }
    Ok(())
}
