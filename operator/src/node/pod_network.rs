//! A node counts only once its pod network works. Kubernetes calls it Ready even if no packet crosses.

use geass_model::Timestamp;
use geass_model::firewall::PortRange;
use geass_resources::{GeassCluster, NodePhase, Timeouts};

use super::context::{Context, Halt, Result};
use super::{keys, peers, placement};
use crate::join::overlay_check::{self, Crossing, Peer};
use crate::locked;
use crate::ssh::Session;

const CHECKING: &str = "checking the pod network";

/// Ends the pass unless the node needs no check, or has passed it now.
pub(super) async fn check(cx: &mut Context<'_>) -> Result {
    let Some(node) = cx.kubernetes_node() else { return Ok(()) };
    // A join script may have left the taint out.
    let is_new =
        cx.status.ready_at.is_none() && cx.status.cloud.as_ref().is_some_and(|it| !it.adopted);
    if !node.is_starting() && !is_new {
        return Ok(());
    }
    let cluster = cx.cluster().await?;
    let groups = peers::choose(cx, &cluster).await?;
    if groups.is_empty() {
        let message = "the check of the pod network is skipped: no other node has an address on it";
        cx.operator.note(&cx.node, "CheckSkipped", message).await;
        return Ok(());
    }
    let since = cx.status.installed_at.max(node.ready_changed_at).unwrap_or(cx.phase_since());
    let is_late = is_late(cx, since);
    let why = match keys::log_in_again(cx).await? {
        Ok(session) => cross(&*session, &groups, &cluster, is_late).await.err(),
        Err(why) => Some(why),
    };
    let Some(why) = why else { return Ok(()) };
    placement::apply(cx, true).await?;
    if is_late {
        let minutes = Timeouts::DEFAULT.overlay_check.as_secs() / 60;
        return Err(Halt::Fail(format!(
            "the pod network did not work within {minutes} minutes: {why}"
        )));
    }
    if cx.status.phase != NodePhase::Ready {
        cx.enter(NodePhase::Joining, "");
    }
    let timeouts = &cx.operator.timeouts;
    let wait = (cx.operator.now().since(since) / 5)
        .clamp(timeouts.quickest_poll / 3, timeouts.blocked_poll);
    Err(Halt::Hold(format!("{CHECKING}: {why}"), wait))
}

/// While a cloud keeps Geass waiting to change a firewall, the node is not at fault.
fn is_late(cx: &Context<'_>, since: Timestamp) -> bool {
    let is_pending = locked(&cx.operator.firewalls)
        .clouds
        .values()
        .any(|it| !it.is_sent && it.failure.is_none());
    let timeouts = &cx.operator.timeouts;
    let limit = if is_pending { timeouts.registration } else { timeouts.overlay_check };
    cx.operator.has_passed(since, limit)
}

async fn cross(
    session: &dyn Session,
    groups: &[Vec<Peer>],
    cluster: &GeassCluster,
    diagnose: bool,
) -> Result<(), String> {
    let port = cluster.overlay().and_then(|overlay| overlay.port);
    for peers in groups {
        let crossing = overlay_check::reach_any(session, peers, port.is_some())
            .await
            .map_err(|it| it.message)?;
        let names: Vec<_> = peers.iter().map(|peer| peer.node.as_str()).collect();
        let names = names.join(", ");
        return Err(match (crossing, port) {
            (Crossing::Answered, _) => continue,
            (Crossing::NoRoute, _) => format!(
                "the node has no route to the pods of {names}; see whether the network's plugin runs on it"
            ),
            (Crossing::NoAnswer, Some(port)) if diagnose => {
                let is_open = overlay_check::port_is_open(session, port).await;
                let (port, address) = (PortRange::udp(port), session.address());
                match is_open {
                    Some(true) => format!(
                        "{port} is blocked at {names}, and open at this node; open it there to {address}"
                    ),
                    Some(false) => format!(
                        "{port} is blocked at this node; open it to the other nodes, in its cloud's firewall and on the server"
                    ),
                    None => {
                        format!("{port} is blocked between this node and {names}; open it at both")
                    }
                }
            }
            (Crossing::NoAnswer, _) => format!("no answer from the pod network of {names}"),
        });
    }
    Ok(())
}
