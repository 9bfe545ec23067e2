//! A node counts only once its pod network works. Kubernetes calls it Ready even if no packet crosses.

use std::collections::BTreeMap;

use geass_model::firewall::PortRange;
use geass_planner::Node;
use geass_resources::{GeassCluster, NodePhase, Timeouts, marks};
use kube::ResourceExt;

use super::context::{Context, Halt, Result};
use super::{keys, placement};
use crate::cache::View;
use crate::cluster::overlay;
use crate::join::overlay_check::{self, Crossing, Peer};
use crate::locked;
use crate::ssh::Session;

const CHECKING: &str = "checking the pod network";
/// Of each kind. One that answers is enough, so a peer's own fault does not fail the node.
const PEERS: usize = 3;
const DNS_PORT: u16 = 53;

/// Ends the pass unless the node needs no check, or has passed it now.
pub(super) async fn check(cx: &mut Context<'_>) -> Result {
    let Some(node) = cx.kubernetes_node() else { return Ok(()) };
    // A join script may have left the taint out.
    let is_new =
        cx.status.ready_at.is_none() && cx.status.cloud.as_ref().is_some_and(|it| !it.adopted);
    if !node.is_starting() && !is_new {
        return Ok(());
    }
    let groups = peers(&cx.operator.view(), cx);
    if groups.is_empty() {
        let message = "the check of the pod network is skipped: no other node has an address on it";
        cx.operator.note(&cx.node, "CheckSkipped", message).await;
        return Ok(());
    }
    let (cluster, is_late) = (cx.cluster().await?, is_late(cx, &node));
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
    let age = cx
        .operator
        .now()
        .since(cx.status.installed_at.max(node.ready_changed_at).unwrap_or(cx.phase_since()));
    let timeouts = &cx.operator.timeouts;
    Err(Halt::Hold(
        format!("{CHECKING}: {why}"),
        (age / 5).clamp(timeouts.quickest_poll / 3, timeouts.blocked_poll),
    ))
}

/// While a cloud keeps Geass waiting to change a firewall, the node is not at fault.
fn is_late(cx: &Context<'_>, node: &Node) -> bool {
    let is_pending = locked(&cx.operator.firewalls)
        .clouds
        .values()
        .any(|it| !it.is_sent && it.failure.is_none());
    let timeouts = &cx.operator.timeouts;
    let limit = if is_pending { timeouts.registration } else { timeouts.overlay_check };
    cx.operator.has_passed(
        cx.status.installed_at.max(node.ready_changed_at).unwrap_or(cx.phase_since()),
        limit,
    )
}

async fn cross(
    session: &dyn Session,
    groups: &[Vec<Peer>],
    cluster: &GeassCluster,
    diagnose: bool,
) -> Result<(), String> {
    for peers in groups {
        let crossing = overlay_check::reach_any(session, peers).await.map_err(|it| it.message)?;
        let mut names: Vec<_> = peers.iter().map(|peer| peer.node.as_str()).collect();
        names.dedup();
        let (names, port) = (names.join(", "), cluster.overlay().and_then(|overlay| overlay.port));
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

/// The control plane's and the user's nodes, and Geass's machines: their firewalls differ.
fn peers(view: &View, cx: &Context<'_>) -> Vec<Vec<Peer>> {
    let connection =
        |name: &str| Some(&view.members.get(name)?.spec.cloud.as_ref()?.connection_ref);
    let mut pods = BTreeMap::new();
    let mut pod_on = |node: &Node| {
        if pods.is_empty() {
            let (dns, others): (Vec<_>, Vec<_>) =
                view.pods.values().partition(|pod| pod.is_cluster_dns());
            let placed = others.into_iter().chain(dns).filter(|pod| !pod.terminating);
            pods.extend(placed.filter_map(|pod| Some((pod.node.as_ref()?, pod.address?))));
        }
        pods.get(&node.name).map(|address| (*address, DNS_PORT))
    };
    let mut group = |mut nodes: Vec<&Node>| -> Vec<Peer> {
        // Across clouds there is more to go wrong.
        nodes.sort_by_key(|it| {
            (
                !it.labels.contains_key(marks::CONTROL_PLANE),
                connection(&it.name) == connection(&cx.name),
            )
        });
        let peer = |node: &Node| {
            let own =
                overlay::inner_address(node).map(|address| (address, PortRange::KUBELET.first));
            let (address, tcp_port) = own.or_else(|| pod_on(node))?;
            Some(Peer { node: node.name.clone(), address, tcp_port })
        };
        nodes.into_iter().filter_map(peer).take(PEERS).collect()
    };
    let others =
        view.nodes.values().map(AsRef::as_ref).filter(|it: &&Node| it.ready && it.name != cx.name);
    let (up, starting): (Vec<_>, Vec<_>) = others.partition(|node| node.is_up());
    let (mut machines, lasting): (Vec<_>, Vec<_>) =
        up.into_iter().partition(|it| connection(&it.name).is_some());
    if machines.is_empty() {
        // Or a pool's first nodes, which start together, would never be tried against each other.
        let pool = cx.node.labels().get(marks::POOL);
        machines.extend(
            starting.into_iter().filter(|it| pool.is_some() && it.labels.get(marks::POOL) == pool),
        );
    }
    [group(lasting), group(machines)].into_iter().filter(|peers| !peers.is_empty()).collect()
}
