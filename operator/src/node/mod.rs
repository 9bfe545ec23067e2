//! `GeassNode`: one pass takes a node as far as it can go now, through launch, join, health and
//! termination.
//!
//! Every step is written to the status before it is taken, and can be repeated, so the operator may
//! die anywhere.

mod access;
mod conditions;
mod context;
pub(crate) mod drain;
mod firewall;
mod health;
mod join;
mod keys;
mod launch;
mod longhorn;
mod peers;
mod placement;
mod pod_network;
mod record;
mod request;
mod restore;
mod rotation;
pub(crate) mod server_rules;
mod settings;
mod termination;
mod time_limit;
mod token;

use geass_resources::{
    CloudSpec, GeassNode, NodePhase, READY, Requester, Role, UNAPPROVED_HOST_KEY, marks,
};
use kube::ResourceExt;

use self::context::{AT_ONCE, Context, Halt, Next, Result};
pub(crate) use self::keys::stored_request;
pub(crate) use self::record::{record_of, recorded};
pub(crate) use self::request::machine_labels;
pub use self::token::only_joins_agents;
use crate::operator::{Operator, Outcome, disown_patch, has_annotation};
use crate::store;

pub(crate) async fn reconcile(operator: &Operator, name: &str) -> Outcome {
    let Some(node) = operator.get::<GeassNode>(name).await? else {
        operator.take_recheck_flag(name);
        return Ok(None);
    };
    let cx = &mut Context::new(operator, node);
    let advanced = match advance(cx).await {
        Err(Halt::Fail(why)) => Err(fail(cx, why).await),
        advanced => advanced,
    };
    let next = match advanced {
        Ok(next) => next,
        Err(Halt::Wait(message, wait) | Halt::Hold(message, wait)) => {
            cx.say(message);
            Some(wait)
        }
        Err(Halt::Fail(message)) => {
            cx.enter(NodePhase::Failed, message);
            AT_ONCE
        }
        Err(Halt::Store(error)) => return Err(error),
    };
    // A node that was just released is no longer there.
    store::found(cx.save().await)?;
    Ok(next)
}

/// A failed node's machine is deleted, so a node whose machine may hold data does not fail.
async fn fail(cx: &mut Context<'_>, why: String) -> Halt {
    // Before the logs are kept, which may hold it.
    if let Err(error) = token::revoke(cx).await {
        return error.into();
    }
    if cx.status.cloud.is_some() {
        if let Err(hold) = cx.may_destroy(Requester::Operator) {
            // A kubelet registers only when it starts, so the install is tried again.
            if cx.status.installed_at.take().is_some() {
                cx.enter(NodePhase::Creating, "");
            }
            return cx.held(&why, &hold);
        }
        cx.status.logs = join::read_logs(cx).await;
        if let Err(hold) = cx.condemn(Requester::Operator) {
            return cx.held(&why, &hold);
        }
    }
    Halt::Fail(why)
}

async fn advance(cx: &mut Context<'_>) -> Result<Next> {
    let (operator, now) = (cx.operator, cx.operator.now());
    // Until the watch shows this very object, all that is known is about an earlier one of its name.
    if operator.view().members.get(&cx.name).is_none_or(|seen| seen.uid() != cx.node.uid()) {
        return Err(cx.hold("waiting to see the node in the cluster's watch"));
    }
    if cx.node.is_deleted() && termination::requester(cx) == Requester::GarbageCollector {
        return restore::undo_collection(cx).await;
    }
    // A time from before the clock was set back would hold a limit up until the clock reached it.
    cx.status.phase_since = Some(cx.phase_since().min(now));
    cx.status.installed_at = cx.status.installed_at.min(Some(now));
    let only_labelled = cx.node.spec.role == Role::ControlPlane && cx.node.spec.default;
    if !cx.node.is_deleted() {
        operator.set_finalizer(&mut cx.node, marks::NODE_FINALIZER, !only_labelled).await?;
        if let Some(patch) = disown_patch(&cx.node.metadata) {
            operator.merge(&mut cx.node, patch).await?;
        }
    }
    if let Some(spec) = cx.node.spec.cloud.clone() {
        restore::find_machine(cx, &spec).await?;
    }
    if cx.node.is_deleted() {
        return termination::remove(cx).await;
    }
    if cx.status.cloud.as_ref().is_some_and(|machine| machine.releasing) {
        termination::release(cx).await?;
        cx.save().await?;
    }
    if has_annotation(&cx.node, marks::RETRY) {
        if cx.status.phase == NodePhase::Failed {
            cx.enter(NodePhase::Pending, "trying again");
            (cx.status.installed_at, cx.status.logs) = (None, None);
            (cx.status.problem, cx.status.problem_since) = (None, None);
            cx.status.lost_machines = 0;
            cx.save().await?;
        }
        operator.take_annotation(&mut cx.node, marks::RETRY).await?;
    }
    let next = match cx.node.spec.cloud.clone() {
        Some(spec) => advance_machine(cx, &spec).await?,
        None => advance_server(cx).await?,
    };
    if cx.status.phase == NodePhase::Ready && cx.node.spec.role == Role::Worker {
        rotation::apply(cx).await?;
    }
    Ok(next)
}

async fn advance_machine(cx: &mut Context<'_>, spec: &CloudSpec) -> Result<Next> {
    match cx.status.phase {
        NodePhase::Failed | NodePhase::Deleting => Ok(None),
        // It has kept working while its status was lost, and needs no install and no key.
        NodePhase::Creating if cx.is_up() && is_adopted(cx) => {
            health::check_machine(cx).await?;
            if cx.status.installed_at.is_none() {
                cx.status.has_host_firewall = server_rules::may_have_host_firewall(cx).await?;
            }
            cx.status.installed_at = Some(cx.operator.now());
            if let Ok(cluster) = cx.cluster().await {
                access::open(cx, &cluster).await?;
            }
            join::become_ready(cx).await
        }
        NodePhase::Pending | NodePhase::Creating => {
            let joined = async {
                launch::launch(cx, spec).await?;
                join::join_machine(cx).await
            };
            joined.await.map_err(|halt| time_limit::apply(cx, halt))
        }
        NodePhase::Joining => {
            if cx.operator.take_recheck_flag(&cx.name) && !cx.is_up() {
                health::check_machine(cx).await?;
            }
            join::await_registration(cx).await
        }
        NodePhase::Ready => health::watch_machine(cx).await,
    }
}

fn is_adopted(cx: &Context<'_>) -> bool {
    cx.status.install_started && cx.status.cloud.as_ref().is_some_and(|machine| machine.adopted)
}

/// A server that the user brings, or a control plane node that is there already.
async fn advance_server(cx: &mut Context<'_>) -> Result<Next> {
    let is_stuck = cx.status.phase == NodePhase::Failed
        || cx.status.conditions.reason(READY) == Some(UNAPPROVED_HOST_KEY);
    match (cx.node.spec.role, cx.status.phase) {
        // The server was down when Geass tried it again, and has come back by itself.
        _ if is_stuck && cx.status.ready_at.is_some() && cx.is_up() => {
            cx.status.installed_at.get_or_insert(cx.operator.now());
            join::become_ready(cx).await
        }
        (_, NodePhase::Failed) => Ok(None),
        (Role::ControlPlane, _) => join::await_control_plane(cx).await,
        (Role::Worker, NodePhase::Ready) => health::watch_server(cx).await,
        (Role::Worker, _) => join::join_server(cx).await,
    }
}
