//! `GeassNode`: one pass takes a node as far as it can go now, through launch, join, health and
//! termination.
//!
//! Every step is written to the status before it is taken, and can be repeated, so the operator may
//! die anywhere.

mod conditions;
mod context;
pub(crate) mod drain;
mod firewall;
mod health;
mod join;
mod keys;
mod launch;
mod longhorn;
mod placement;
mod record;
mod termination;

use geass_resources::{CloudSpec, GeassNode, NodePhase, Role, marks};

use self::context::{AT_ONCE, Context, Halt, Next, Result};
pub(crate) use self::record::recorded;
use crate::operator::{Operator, Outcome, has_annotation};
use crate::store;

pub(crate) async fn reconcile(operator: &Operator, name: &str) -> Outcome {
    let Some(node) = operator.get::<GeassNode>(name).await? else {
        operator.take_recheck_flag(name);
        return Ok(None);
    };
    let cx = &mut Context::new(operator, node);
    let next = match advance(cx).await {
        Ok(next) => next,
        Err(Halt::Wait(message, wait) | Halt::Hold(message, wait)) => {
            cx.say(message);
            Some(wait)
        }
        Err(Halt::Fail(message)) => {
            cx.status.logs = join::read_logs(cx).await;
            if let Some(machine) = &mut cx.status.cloud {
                machine.releasing = true;
            }
            cx.enter(NodePhase::Failed, message);
            AT_ONCE
        }
        Err(Halt::Store(error)) => return Err(error),
    };
    // A node that was just released is no longer there.
    store::found(cx.save().await)?;
    Ok(next)
}

async fn advance(cx: &mut Context<'_>) -> Result<Next> {
    let (operator, now) = (cx.operator, cx.operator.now());
    if cx.status.phase_since.is_none() {
        launch::recover_from_backup(cx).await?;
    }
    // A time from before the clock was set back would hold a limit up until the clock reached it.
    cx.status.phase_since = Some(cx.phase_since().min(now));
    cx.status.installed_at = cx.status.installed_at.min(Some(now));
    if cx.node.is_deleted() {
        return termination::remove(cx).await;
    }
    let only_labelled = cx.node.spec.role == Role::ControlPlane && cx.node.spec.default;
    operator.set_finalizer(&mut cx.node, marks::NODE_FINALIZER, !only_labelled).await?;
    if cx.status.cloud.as_ref().is_some_and(|machine| machine.releasing) {
        termination::release(cx).await?;
        cx.save().await?;
    }
    if has_annotation(&cx.node, marks::RETRY) {
        if cx.status.phase == NodePhase::Failed {
            cx.enter(NodePhase::Pending, "trying again");
            (cx.status.installed_at, cx.status.logs) = (None, None);
            (cx.status.problem, cx.status.problem_since) = (None, None);
            cx.save().await?;
        }
        operator.take_annotation(&mut cx.node, marks::RETRY).await?;
    }
    match cx.node.spec.cloud.clone() {
        Some(spec) => advance_machine(cx, &spec).await,
        None => advance_server(cx).await,
    }
}

async fn advance_machine(cx: &mut Context<'_>, spec: &CloudSpec) -> Result<Next> {
    match cx.status.phase {
        NodePhase::Failed | NodePhase::Deleting => Ok(None),
        NodePhase::Pending | NodePhase::Creating => {
            let joined = async {
                launch::launch(cx, spec).await?;
                join::join_machine(cx).await
            };
            joined.await.map_err(|halt| launch::apply_time_limit(cx, halt))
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

/// A server that the user brings, or a control plane node that is there already.
async fn advance_server(cx: &mut Context<'_>) -> Result<Next> {
    match (cx.node.spec.role, cx.status.phase) {
        // The server was down when Geass tried it again, and has come back by itself.
        (_, NodePhase::Failed) if cx.status.ready_at.is_some() && cx.is_up() => {
            cx.status.installed_at.get_or_insert(cx.operator.now());
            join::become_ready(cx).await
        }
        (_, NodePhase::Failed) => Ok(None),
        (Role::ControlPlane, _) => join::await_control_plane(cx).await,
        (Role::Worker, NodePhase::Ready) => health::watch_server(cx).await,
        (Role::Worker, _) => join::join_server(cx).await,
    }
}
