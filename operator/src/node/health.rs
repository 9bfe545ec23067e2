//! Looks after a server that has become a node.

use geass_model::State;
use geass_planner::{Node, upgrade_under_way};
use geass_resources::{NodePhase, Requester, Timeouts};
use kube::ResourceExt;

use super::context::{AT_ONCE, Context, Halt, Next, Result};
use super::{access, join, placement, record, termination};

const NOT_READY: &str = "the node is NotReady";
const NODE_IS_GONE: &str = "the Kubernetes node is gone, re-provisioning";

/// Reads the machine, and replaces it if it is lost and its node has stopped reporting.
pub(super) async fn check_machine(cx: &mut Context<'_>) -> Result {
    let connection = cx.node.spec.cloud.as_ref().map(|spec| spec.connection_ref.as_str());
    let cloud = cx.operator.cloud(connection.unwrap_or_default()).map_err(|why| cx.hold(why))?;
    let was_up = cx.is_up();
    let machine = record::read(cx, &cloud).await?;
    cx.checked_since_down = !was_up;
    if termination::is_lost(cx, &machine) && !was_up {
        return Err(termination::vanished(cx, &machine).await);
    }
    Ok(())
}

pub(super) async fn watch_machine(cx: &mut Context<'_>) -> Result<Next> {
    let node = cx.kubernetes_node();
    let is_up = node.as_ref().is_some_and(|node| node.ready);
    // The shared listing watches a node that stays down, so it costs one request and no more.
    if cx.operator.take_recheck_flag(&cx.name) || !(is_up || cx.checked_since_down) {
        check_machine(cx).await?;
        access::follow_address(cx).await?;
    }
    let Some(node) = node else { return provision_again(cx, NodePhase::Creating, NODE_IS_GONE) };
    match cx.machine()?.state.unwrap_or_default() {
        // A node that still reports has a machine, whatever the cloud says. If that is gone, the
        // reports stop within a minute.
        state @ (State::Gone | State::Terminating) if is_up => Err(Halt::Hold(
            format!("the cloud says that the machine is {state}; waiting for the node to stop"),
            cx.operator.timeouts.machine_not_ready,
        )),
        _ if is_up => join::become_ready(cx).await,
        state => Err(await_recovery(cx, &node, state).await?),
    }
}

async fn await_recovery(cx: &mut Context<'_>, node: &Node, state: State) -> Result<Halt> {
    placement::apply(cx, node.is_starting()).await?;
    let (timeouts, message) =
        (&cx.operator.timeouts, format!("{NOT_READY}, and its machine is {state}"));
    let since = node.ready_changed_at.unwrap_or_else(|| cx.phase_since());
    if let Some(left) = cx.operator.time_left(since, timeouts.machine_not_ready) {
        return Ok(Halt::Hold(message, left));
    }
    if let Err(hold) = cx.may_destroy(Requester::Operator) {
        return Ok(cx.held(&message, &hold));
    }
    if let Some(why) = reason_to_keep(cx) {
        let message = format!("{message}. It is not replaced, because {why}");
        return Ok(Halt::Hold(message, timeouts.resync));
    }
    let minutes = Timeouts::DEFAULT.machine_not_ready.as_secs() / 60;
    Ok(termination::replace(cx, &format!("the node has been NotReady for {minutes} minutes")).await)
}

fn reason_to_keep(cx: &Context<'_>) -> Option<&'static str> {
    let (view, pool) = (cx.operator.view(), cx.node.pool());
    let peers = view.members.values().filter(|member| pool.is_some() && member.pool() == pool);
    let joined = peers.filter(|member| member.phase() == NodePhase::Ready);
    let (up, down): (Vec<_>, Vec<_>) =
        joined.partition(|it| view.nodes.get(&it.name_any()).is_some_and(|node| node.ready));
    let nodes: Vec<&Node> = view.nodes.values().map(AsRef::as_ref).collect();

    if pool.and_then(|name| view.pools.get(name)).is_some_and(|it| it.spec.suspend) {
        Some("its pool is suspended")
    } else if down.len() > 1 && down.len() > up.len() {
        Some("most of its pool is down, which points to the network or the control plane")
    } else if upgrade_under_way(&nodes, cx.operator.now(), &cx.operator.timeouts) {
        Some("Kubernetes is being upgraded")
    } else {
        None
    }
}

pub(super) async fn watch_server(cx: &mut Context<'_>) -> Result<Next> {
    let Some(node) = cx.kubernetes_node() else {
        return provision_again(cx, NodePhase::Pending, NODE_IS_GONE);
    };
    if node.ready {
        return join::become_ready(cx).await;
    }
    placement::apply(cx, node.is_starting()).await?;
    let since = node.ready_changed_at.unwrap_or_else(|| cx.phase_since());
    match cx.operator.time_left(since, cx.operator.timeouts.server_not_ready) {
        Some(left) => Err(Halt::Hold(NOT_READY.to_owned(), left)),
        None => provision_again(cx, NodePhase::Pending, "node NotReady, re-provisioning"),
    }
}

fn provision_again(cx: &mut Context<'_>, phase: NodePhase, why: &str) -> Result<Next> {
    cx.enter(phase, why);
    cx.status.installed_at = None;
    Ok(AT_ONCE)
}
