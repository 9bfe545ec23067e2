//! Takes a node's server out of the cluster, and forgets a machine only when nothing of it bills.

use std::time::Duration;

use geass_machines::{Failure, Goal, Step, Twins, Wait};
use geass_model::{Machine, State};
use geass_resources::{NodePhase, Role, marks};
use kube::ResourceExt;

use super::context::{Context, Halt, Next, Result};
use super::{drain, firewall, keys, record};
use crate::operator::{deleted_at, has_annotation, is_true};
use crate::store::Kind;

/// What happens between `kubectl delete` and the object's end.
pub(super) async fn remove(cx: &mut Context<'_>) -> Result<Next> {
    if !cx.node.finalizers().iter().any(|name| name == marks::NODE_FINALIZER) {
        return Ok(None);
    }
    if cx.status.phase != NodePhase::Deleting {
        cx.enter(NodePhase::Deleting, "removing the node");
        cx.save().await?;
    }
    if cx.node.spec.cloud.is_some() {
        remove_machine(cx).await?;
    } else if cx.node.spec.role == Role::Worker {
        remove_server(cx).await?;
    }
    cx.save().await?;
    cx.operator.set_finalizer(&mut cx.node, marks::NODE_FINALIZER, false).await?;
    Ok(None)
}

/// It will not run again. A failed machine may yet be repaired, which matters if it holds data.
pub(super) fn is_lost(cx: &Context<'_>, machine: &Machine) -> bool {
    let is_broken =
        machine.failure.is_some() && (machine.state != State::Running || machine.incomplete);
    matches!(machine.state, State::Gone | State::Terminating) || (is_broken && !cx.holds_data())
}

pub(super) fn describe_loss(machine: &Machine) -> String {
    let reason = machine.failure.as_ref().map(|failure| format!(" ({})", failure.message));
    format!("machine {} is {}{}", machine.id, machine.state, reason.unwrap_or_default())
}

/// Ends the pass, to have the machine released and then another made for the same node.
pub(super) async fn replace(cx: &mut Context<'_>, why: &str) -> Halt {
    cx.status.cloud.iter_mut().for_each(|machine| machine.releasing = true);
    cx.enter(NodePhase::Creating, format!("replacing the machine: {why}"));
    if let Err(error) = cx.save().await {
        return error.into();
    }
    cx.operator.warn(&cx.node, "Replacing", why).await;
    Halt::Hold(cx.status.message.clone(), Duration::ZERO)
}

pub(super) async fn release(cx: &mut Context<'_>) -> Result {
    // K3s refuses a new machine's password while the old machine's node exists.
    if cx.status.install_started {
        cx.operator.delete(Kind::Node, &cx.name).await?;
    }
    // A firewall that cannot be changed must not keep a machine billing.
    let closed = firewall::close(cx).await;
    delete_machine(cx).await?;
    closed?;
    forget_machine(cx).await
}

async fn delete_machine(cx: &mut Context<'_>) -> Result {
    let status = cx.machine()?.clone();
    if !record::record_of(&status).may_bill() {
        return Ok(());
    }
    let connection = cx.node.spec.cloud.as_ref().map(|spec| spec.connection_ref.as_str());
    let cloud = cx.operator.cloud(connection.unwrap_or_default()).map_err(|why| {
        cx.hold(format!(
            "cannot delete the machine: {why}. If the connection is gone for good, annotate the \
             node {}=true and delete the machine at the cloud",
            marks::ABANDON
        ))
    })?;
    let place = record::place_of(&cx.name, &status);
    match record::step(cx, &cloud, Goal::Gone(&place, Twins::Delete)).await? {
        Step::Done(_) => Ok(()),
        Step::Retry(wait) => Err(record::hold(cx, &wait)),
        Step::Failed(Failure::Error(call, error)) => {
            Err(record::hold(cx, &Wait::Error(call, error)))
        }
        Step::Failed(Failure::Lost(_)) => Err(record::hold(cx, &Wait::Deletion)),
    }
}

async fn forget_machine(cx: &mut Context<'_>) -> Result {
    // The kubelet may have registered again before its machine went.
    cx.forget_kubernetes_node().await?;
    cx.operator.delete(Kind::Secret, &keys::host_key_secret(cx)).await?;
    cx.status.cloud = None;
    Ok(())
}

async fn remove_machine(cx: &mut Context<'_>) -> Result {
    let Some(machine) = cx.status.cloud.clone() else { return Ok(()) };
    if !machine.releasing {
        drain(cx).await?;
        cx.machine()?.releasing = true;
        cx.status.message = "deleting the machine".to_owned();
        cx.save().await?;
    }
    if !is_abandoned(cx) {
        return release(cx).await;
    }
    let mut left = format!("left machine {} at the cloud", machine.instance_id.unwrap_or_default());
    if firewall::close(cx).await.is_err() {
        left += ", and its rule in the control plane's firewall";
    }
    cx.operator.warn(&cx.node, "Abandoned", &left).await;
    forget_machine(cx).await
}

fn is_abandoned(cx: &Context<'_>) -> bool {
    let pool = cx.node.pool().and_then(|name| cx.operator.view().pools.get(name).cloned());
    is_true(&cx.node, marks::ABANDON)
        || pool.is_some_and(|pool| pool.is_deleted() && is_true(&*pool, marks::ABANDON))
}

async fn remove_server(cx: &mut Context<'_>) -> Result {
    if !cx.status.install_started {
        return Ok(());
    }
    if has_annotation(&cx.node, marks::DRAIN) {
        drain(cx).await?;
    }
    let uninstalled = match keys::server_target(cx).await? {
        Ok(target) => {
            let uninstall = async { cx.operator.ssh.connect(&target).await?.uninstall().await };
            uninstall.await.map_err(|failure| failure.message)
        }
        Err(why) => Err(why),
    };
    if let Err(why) = uninstalled {
        let message = format!("K3s may still be on the server: {why}");
        cx.operator.warn(&cx.node, "NotUninstalled", &message).await;
    }
    Ok(cx.forget_kubernetes_node().await?)
}

/// Nothing stops the pods of a node that is down, so that is not waited for.
async fn drain(cx: &Context<'_>) -> Result {
    let (operator, timeouts) = (cx.operator, &cx.operator.timeouts);
    let node = cx.kubernetes_node().filter(|node| node.ready && cx.status.install_started);
    let left = deleted_at(&cx.node).and_then(|at| operator.time_left(at, timeouts.removal_drain));
    let (Some(node), Some(left)) = (node, left) else { return Ok(()) };
    drain::cordon(operator, &node).await?;
    let Some(staying) = drain::evict_pods(operator, &cx.name).await else { return Ok(()) };
    Err(Halt::Hold(format!("draining the node: {staying}"), timeouts.eviction_poll.min(left)))
}
