//! From a server that answers SSH to a Ready node.

use geass_resources::{GeassCluster, Logs, NodePhase, Requester, Timeouts};

use super::context::{Context, Halt, Next, Result};
use super::{access, keys, longhorn, placement, pod_network, settings, token};
use crate::ssh::{self, Target};
use crate::{cluster, join};

const INSTALLING: &str = "installing the node";
const REGISTERING: &str = "waiting for the node to register";

pub(super) async fn join_machine(cx: &mut Context<'_>) -> Result<Next> {
    let target = keys::machine_target(cx).await?;
    let cluster = cx.ready_cluster().await?;
    access::open(cx, &cluster).await?;
    if cx.status.installed_at.is_none()
        && let Err(failure) = install(cx, &cluster, &target).await?
    {
        return Err(match failure.unreachable {
            true => cx.wait(format!(
                "waiting for the machine to accept SSH while it finishes its first boot: {failure}"
            )),
            false => Halt::Fail(failure.message),
        });
    }
    await_registration(cx).await
}

pub(super) async fn join_server(cx: &mut Context<'_>) -> Result<Next> {
    if cx.status.installed_at.is_none() {
        let cluster = cx.cluster().await?;
        if !cluster.is_ready() {
            // A missing token is the user's to fix; any other cause is waited out.
            cluster::join_token(cx.operator, &cluster).await?.map_err(|why| cx.lacks(why))?;
        }
        let cluster = cx.ready_cluster().await?;
        cx.check_name_is_free()?;
        cx.node
            .check()
            .and_then(|()| cluster::check_options(&cluster, &cx.node.spec.options))
            .map_err(Halt::Fail)?;
        let target = keys::server_target(cx).await?.map_err(|why| cx.lacks(why))?;
        if target.host_key != ssh::HostKeyCheck::Unchecked {
            cx.enter(NodePhase::Joining, INSTALLING);
            cx.save().await?;
        }
        install(cx, &cluster, &target).await?.map_err(|why| Halt::Fail(why.message))?;
    }
    await_registration(cx).await
}

pub(super) async fn await_control_plane(cx: &mut Context<'_>) -> Result<Next> {
    if !cx.node.spec.default && cx.status.phase == NodePhase::Pending {
        cx.ready_cluster().await?;
    }
    if cx.is_up() {
        return become_ready(cx).await;
    }
    cx.enter(NodePhase::Joining, "waiting for control plane node registration");
    Ok(None)
}

async fn install(
    cx: &mut Context<'_>,
    cluster: &GeassCluster,
    target: &Target,
) -> Result<Result<(), ssh::Failure>> {
    let operator = cx.operator;
    let how = settings::distribution(cx, Some(cluster)).await?;
    let mut join = settings::for_join(cx, cluster, &target.host).await?;
    let session = match keys::log_in(cx, target).await? {
        Ok(session) => session,
        Err(failure) => return Ok(Err(failure)),
    };
    // A token of an earlier try follows from the old login key.
    if keys::previous_login(cx).await?.is_some() {
        token::revoke(cx).await?;
    }
    token::add(cx, cluster, &*how, &target.private_key, &mut join).await?;

    cx.status.install_started = true;
    cx.status.message = INSTALLING.to_owned();
    cx.save().await?;

    match join::install(&*session, &*how, &join).await {
        Ok(has_host_firewall) => cx.status.has_host_firewall = has_host_firewall,
        Err(failure) => return Ok(Err(failure)),
    }
    cx.status.installed_at = Some(operator.now());
    cx.enter(NodePhase::Joining, REGISTERING);
    cx.save().await?;
    Ok(Ok(()))
}

pub(super) async fn await_registration(cx: &mut Context<'_>) -> Result<Next> {
    if let Some(node) = cx.kubernetes_node() {
        if node.ready {
            return become_ready(cx).await;
        }
        // The pod network may need an annotation to make the node Ready.
        placement::apply(cx, node.is_starting()).await?;
    }
    cx.enter(NodePhase::Joining, REGISTERING);
    let has_limit = (cx.node.spec.cloud.is_some() || cx.node.pool().is_some())
        && (cx.status.cloud.is_some() || cx.may_destroy(Requester::Operator).is_ok());
    let Some(installed_at) = cx.status.installed_at else { return Ok(None) };
    if !has_limit {
        return await_token_expiry(cx).await;
    }
    let left = cx.operator.time_left(installed_at, cx.operator.timeouts.registration);
    left.map(Some).ok_or_else(|| {
        Halt::Fail(format!(
            "the node was not Ready {} minutes after it was installed. Check that it can reach \
             the control plane's API and the overlay's port",
            Timeouts::DEFAULT.registration.as_secs() / 60
        ))
    })
}

/// A server that has not joined while its bootstrap token lasted is installed again, with a new one.
async fn await_token_expiry(cx: &mut Context<'_>) -> Result<Next> {
    let Some(token) = &cx.status.bootstrap_token else { return Ok(None) };
    let left = token.expires_at.since(cx.operator.now());
    if left.is_zero() {
        token::revoke(cx).await?;
        cx.status.installed_at = None;
    }
    Ok(Some(left))
}

pub(super) async fn become_ready(cx: &mut Context<'_>) -> Result<Next> {
    token::revoke(cx).await?;
    pod_network::check(cx).await?;
    placement::apply(cx, false).await?;
    cx.enter(NodePhase::Ready, "");
    (cx.status.node_name, cx.checked_since_down) = (Some(cx.name.clone()), false);
    cx.status.ready_at.get_or_insert(cx.operator.now());
    cx.status.lost_machines = 0;
    cx.save().await?;
    longhorn::apply(cx).await?;
    Ok(Some(cx.operator.timeouts.ready_node_poll))
}

/// The last chance to learn why a machine failed, since it is about to be deleted.
pub(super) async fn read_logs(cx: &Context<'_>) -> Option<Logs> {
    cx.status.cloud.as_ref().filter(|machine| !machine.releasing)?;
    let cluster = cx.cluster().await.ok();
    // Logs that may hold the token are not kept unless it can be taken out.
    let secrets = match &cluster {
        Some(cluster) => token::secrets(cx, cluster).await,
        None => None,
    };
    let secrets = secrets.or((!cx.status.install_started).then(Vec::new))?;
    let how = settings::distribution(cx, cluster.as_deref()).await.ok()?;
    let session = keys::log_in_again(cx).await.ok()?.ok()?;
    Some(join::logs(&*session, &*how, &secrets).await)
}
