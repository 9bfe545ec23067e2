//! Takes a node's server out of the cluster, and forgets a machine only when nothing of it bills.

use std::time::Duration;

use geass_machines::{Failure, Goal, Step, Twins, Wait};
use geass_model::{Machine, State};
use geass_resources::{NodePhase, Requester, Role, marks};
use kube::ResourceExt;

use super::context::{Context, Halt, Next, Result};
use super::drain::{self, Staying};
use super::{access, firewall, keys, record, settings, token};
use crate::join;
use crate::operator::deleted_at;
use crate::store::Kind;

/// A single node whose machines vanish this often in a row fails.
const MOST_LOST_MACHINES: u32 = 3;
const NOT_ASKED: &str = "no person asked for its removal";

/// What happens between `kubectl delete` and the object's end.
pub(super) async fn remove(cx: &mut Context<'_>) -> Result<Next> {
    if !cx.node.finalizers().iter().any(|name| name == marks::NODE_FINALIZER) {
        return Ok(None);
    }
    if cx.status.phase != NodePhase::Deleting {
        cx.enter(NodePhase::Deleting, "removing the node");
        cx.save().await?;
    }
    token::revoke(cx).await?;
    if cx.node.spec.cloud.is_some() {
        remove_machine(cx).await?;
    } else if cx.node.spec.role == Role::Worker {
        remove_server(cx).await?;
    }
    cx.save().await?;
    cx.operator.delete_secrets_of("node", &cx.name).await?;
    cx.operator.set_finalizer(&mut cx.node, marks::NODE_FINALIZER, false).await?;
    Ok(None)
}

/// Who deleted the node. With nothing to say otherwise, it was a person with kubectl.
pub(super) fn requester(cx: &Context<'_>) -> Requester {
    let noted = cx.node.annotations().get(marks::REMOVED_BY).map(|who| who.trim());
    match noted {
        Some(who) if who.eq_ignore_ascii_case(Requester::User.as_str()) => Requester::User,
        _ if cx.operator.is_collected(&cx.node) => Requester::GarbageCollector,
        Some(who) if who == Requester::Pool.as_str() => Requester::Pool,
        Some(_) => Requester::Operator,
        None => Requester::User,
    }
}

/// It will not run again. A failed machine may yet be repaired, which matters if it holds data.
pub(super) fn is_lost(cx: &Context<'_>, machine: &Machine) -> bool {
    let is_broken =
        machine.failure.is_some() && (machine.state != State::Running || machine.incomplete);
    matches!(machine.state, State::Gone | State::Terminating)
        || (is_broken && cx.may_destroy(Requester::Operator).is_ok())
}

/// A machine that goes before it is a node is a failure. Replaced at once, it would be bought without end.
pub(super) async fn vanished(cx: &mut Context<'_>, machine: &Machine) -> Halt {
    let reason = machine.failure.as_ref().map(|failure| format!(" ({})", failure.message));
    let loss = format!("machine {} is {}{}", machine.id, machine.state, reason.unwrap_or_default());
    let is_new =
        cx.status.ready_at.is_none() && cx.status.cloud.as_ref().is_some_and(|it| !it.adopted);
    cx.status.lost_machines += u32::from(is_new);
    if is_new && (cx.node.pool().is_some() || cx.status.lost_machines >= MOST_LOST_MACHINES) {
        return Halt::Fail(format!("{loss} before it became a node"));
    }
    replace(cx, &loss).await
}

/// Ends the pass, to have the machine released and then another made for the same node.
pub(super) async fn replace(cx: &mut Context<'_>, why: &str) -> Halt {
    if let Err(hold) = cx.condemn(Requester::Operator) {
        // Its disk may be all that is left, and the listing tells when that has gone too.
        return cx.held(why, &hold);
    }
    cx.enter(NodePhase::Creating, format!("replacing the machine: {why}"));
    if let Err(error) = cx.save().await {
        return error.into();
    }
    cx.operator.warn(&cx.node, "Replacing", why).await;
    Halt::Hold(cx.status.message.clone(), Duration::ZERO)
}

pub(super) async fn release(cx: &mut Context<'_>) -> Result {
    // A firewall that cannot be changed must not keep a machine billing.
    let closed = access::close(cx).await;
    delete_machine(cx).await?;
    // K3s deletes a node's password with its Node. An agent that still ran would then store the
    // password again, and K3s would refuse the next machine of that name.
    cx.forget_kubernetes_node().await?;
    closed?;
    firewall::remove_if_unused(cx).await?;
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
    cx.operator.delete(Kind::Secret, &marks::host_key_secret(&cx.name)).await?;
    cx.status.cloud = None;
    Ok(())
}

async fn remove_machine(cx: &mut Context<'_>) -> Result {
    let Some(machine) = cx.status.cloud.clone() else { return Ok(()) };
    if !machine.releasing {
        drain(cx).await?;
        cx.condemn(requester(cx)).map_err(|hold| cx.held(NOT_ASKED, &hold))?;
        cx.status.message = "deleting the machine".to_owned();
        cx.save().await?;
    }
    if !cx.is_abandoned() {
        return release(cx).await;
    }
    let mut left = format!("left machine {} at the cloud", machine.instance_id.unwrap_or_default());
    if access::close(cx).await.is_err() {
        left += ", and its rule in the control plane's firewall";
    }
    cx.operator.warn(&cx.node, "Abandoned", &left).await;
    cx.forget_kubernetes_node().await?;
    forget_machine(cx).await
}

async fn remove_server(cx: &mut Context<'_>) -> Result {
    if !cx.status.install_started {
        return Ok(());
    }
    drain(cx).await?;
    cx.may_destroy(requester(cx)).map_err(|hold| cx.held(NOT_ASKED, &hold))?;
    let cluster = cx.cluster().await.ok();
    let how = settings::distribution(cx, cluster.as_deref()).await?;
    let uninstalled = match keys::log_in_again(cx).await? {
        Ok(session) => join::uninstall(&*session, &*how).await.map_err(|failure| failure.message),
        Err(why) => Err(why),
    };
    if let Err(why) = uninstalled {
        let message = format!("the kubelet may still be on the server: {why}");
        cx.operator.warn(&cx.node, "NotUninstalled", &message).await;
    }
    Ok(cx.forget_kubernetes_node().await?)
}

/// Nothing stops the pods of a node that is down, so that is not waited for.
async fn drain(cx: &mut Context<'_>) -> Result {
    let (operator, timeouts) = (cx.operator, &cx.operator.timeouts);
    let node = cx.kubernetes_node().filter(|node| node.ready && cx.status.install_started);
    let Some(node) = node else { return Ok(()) };
    drain::cordon(operator, &node).await?;
    let (why, since) = match drain::evict_pods(operator, &cx.name).await {
        None => return Ok(()),
        Some(Staying::Stopping(pods)) => (
            format!("{pods} pods are stopping"),
            Some(*cx.status.evicted_at.get_or_insert(operator.now())),
        ),
        Some(Staying::Refused(why)) if cx.is_marked(marks::IGNORE_BUDGETS) => {
            (why, deleted_at(&cx.node))
        }
        Some(Staying::Refused(why)) => {
            (cx.is_held, cx.status.evicted_at) = (true, None);
            let command = format!("geass nodes remove {} --ignore-disruption-budgets", cx.name);
            (format!("{why}. `{command}` removes the node all the same"), None)
        }
    };
    if since.is_some_and(|since| operator.has_passed(since, timeouts.removal_drain)) {
        return Ok(());
    }
    Err(Halt::Hold(format!("draining the node: {why}"), timeouts.eviction_poll))
}
