//! A node that comes back from a backup or a manifest has no status, and may well have a machine.

use geass_model::{Attempt, Name};
use geass_resources::{CloudSpec, CloudStatus, GeassNode, NodePhase, marks};
use kube::ResourceExt;
use serde_json::json;

use super::context::{Context, Next, Result};
use super::keys;
use crate::cloud::Unowned;
use crate::locked;
use crate::network::firewall_for;
use crate::store::{Kind, Request};

/// Looks for the machine of a node that has no record of one, before anything is bought or released.
pub(super) async fn find_machine(cx: &mut Context<'_>, spec: &CloudSpec) -> Result {
    let operator = cx.operator;
    if cx.status.cloud.is_some() || cx.status.phase != NodePhase::Pending {
        return Ok(());
    }
    if operator.view().just_made.contains(&cx.name) {
        return Ok(());
    }
    let secret = operator.secret(&marks::host_key_secret(&cx.name)).await?;
    let request = secret.as_ref().and_then(keys::stored_request);
    if !cx.node.is_deleted() {
        cx.ready_cluster().await?;
    } else if request.is_none() && operator.cloud(&spec.connection_ref).is_err() {
        // With no sign of a machine, a node whose connection never worked must not hang.
        let is_checked = |it: &std::sync::Arc<geass_resources::GeassCloudConnection>| {
            it.status.as_ref().is_some_and(|it| !it.available)
        };
        if operator.view().connections.get(&spec.connection_ref).is_none_or(is_checked) {
            return Ok(());
        }
    }
    if !cx.is_abandoned() {
        operator
            .check_listed(&spec.connection_ref, spec.region.as_deref())
            .map_err(|why| cx.hold(why))?;
    }
    let listed = locked(&operator.listings)
        .get(&spec.connection_ref)
        .and_then(|it| it.unrecorded.get(&cx.name).cloned());
    // A machine that is being made may show as a part without a machine, too.
    if listed.as_ref().is_some_and(|it| !it.is_alive())
        && !operator.has_passed(cx.phase_since(), operator.timeouts.adoption)
    {
        return Err(cx.hold("waiting to see whether only a part of its machine is left"));
    }
    let now = operator.now();
    let is_in_shared_firewall = request.as_ref().is_some_and(|it| it.firewall.is_none());
    let mut status = match (listed, request) {
        (Some(Unowned { machine, cluster, region, .. }), _) => CloudStatus {
            instance_id: Some(machine.id),
            accepted_at: machine.created_at.or(Some(now)),
            adopted: true,
            ..new_status(cx, cluster, region, &spec.size)
        },
        // It may be too new to be listed, and only the stored request can then find it.
        (None, Some(request)) => {
            if !cx.node.is_deleted() {
                cx.check_pool_has_room()?;
            }
            let mut status = new_status(cx, request.cluster, request.region, &request.size);
            status.attempt.sent_by = Some(now);
            status
        }
        (None, None) => return Ok(()),
    };
    status.firewall.take_if(|_| is_in_shared_firewall);
    cx.status.cloud = Some(CloudStatus { written: true, ..status });
    cx.enter(NodePhase::Creating, "looking for the machine");
    cx.status.install_started = true;
    Ok(())
}

pub(super) fn new_status(
    cx: &Context<'_>,
    cluster: Name,
    region: Option<String>,
    size: &str,
) -> CloudStatus {
    let mut random = [0; 16];
    cx.operator.random.fill(&mut random);
    let status = CloudStatus::new(cluster, region, size, Attempt::new(random, cx.operator.now()));
    CloudStatus { firewall: firewall_for(&cx.node, Vec::new()).name, ..status }
}

/// A deletion cannot be taken back, so the node is let go with its server untouched, and made again.
/// If the operator dies in between, the pool adopts the server.
pub(super) async fn undo_collection(cx: &mut Context<'_>) -> Result<Next> {
    let mut again = GeassNode::new(&cx.name, cx.node.spec.clone());
    again.labels_mut().clone_from(cx.node.labels());
    again.annotations_mut().clone_from(cx.node.annotations());
    again.metadata.finalizers = Some(vec![marks::NODE_FINALIZER.to_owned()]);
    cx.operator.set_finalizer(&mut cx.node, marks::NODE_FINALIZER, false).await?;
    cx.operator.send(Kind::Member, "", Request::Create(json!(again))).await?;
    let message =
        "Kubernetes collected the node, as after a restore; it is made again for the same server";
    cx.operator.warn(&cx.node, "Collected", message).await;
    Ok(None)
}
