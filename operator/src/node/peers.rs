//! Whom a new node calls to show that its pod network works.

use std::net::Ipv4Addr;
use std::sync::Arc;

use geass_model::firewall::PortRange;
use geass_planner::Node;
use geass_resources::{GeassCluster, Plugin, marks};

use super::context::Context;
use crate::cache::View;
use crate::cluster::overlay;
use crate::join::overlay_check::Peer;
use crate::store::{self, Kind, Request, found};

/// Of each kind. One that answers is enough, so a peer's own fault does not fail the node.
const PEERS: usize = 3;
const DNS_PORT: u16 = 53;

/// Some that Geass did not make, and some that it did: their firewalls differ. No group is empty.
pub(super) async fn choose(
    cx: &Context<'_>,
    cluster: &GeassCluster,
) -> store::Result<Vec<Vec<Peer>>> {
    let is_cilium = cluster.overlay().is_some_and(|it| it.plugin == Some(Plugin::Cilium));
    let (candidates, dns) = {
        let view = cx.operator.view();
        let dns = view.pods.values().filter_map(|pod| Some((pod.node.clone()?, pod.dns_address?)));
        (candidates(&view, cx), dns.collect::<Vec<_>>())
    };
    let mut groups = Vec::new();
    for nodes in candidates {
        let mut peers = Vec::new();
        for node in nodes {
            let own = if is_cilium {
                cilium_address(cx, &node).await?
            } else {
                overlay::inner_address(&node)
            };
            // Any other pod may be closed by a network policy.
            let of_dns =
                || dns.iter().find(|(name, _)| *name == node.name).map(|it| (it.1, DNS_PORT));
            let known = own.map(|address| (address, PortRange::KUBELET.first)).or_else(of_dns);
            peers.extend(known.map(|(address, tcp_port)| Peer {
                node: node.name.clone(),
                address,
                tcp_port,
            }));
            if peers.len() == PEERS {
                break;
            }
        }
        groups.extend((!peers.is_empty()).then_some(peers));
    }
    Ok(groups)
}

fn candidates(view: &View, cx: &Context<'_>) -> [Vec<Arc<Node>>; 2] {
    let connection =
        |name: &str| Some(&view.members.get(name)?.spec.cloud.as_ref()?.connection_ref);
    let mut others = view.nodes.all();
    others.retain(|node| node.ready && node.name != cx.name);
    // Across clouds there is more to go wrong.
    others.sort_by_key(|it| {
        (
            !it.labels.contains_key(marks::CONTROL_PLANE),
            connection(&it.name) == connection(&cx.name),
        )
    });
    let (up, starting): (Vec<_>, Vec<_>) = others.into_iter().partition(|node| node.is_up());
    let (mut machines, lasting): (Vec<_>, Vec<_>) =
        up.into_iter().partition(|it| view.is_machine(&it.name));
    if let (true, Some(pool)) = (machines.is_empty(), cx.node.pool()) {
        // Or a pool's first nodes, which start together, would never be tried against each other.
        let is_sibling =
            |node: &Arc<Node>| node.labels.get(marks::POOL).is_some_and(|it| it == pool);
        machines.extend(starting.into_iter().filter(is_sibling));
    }
    [lasting, machines]
}

/// That of the interface `cilium_host`, which Cilium keeps in a resource of its own.
async fn cilium_address(cx: &Context<'_>, node: &Node) -> store::Result<Option<Ipv4Addr>> {
    let resource = found(cx.operator.send(Kind::CiliumNode, &node.name, Request::Get).await)?;
    let listed = resource.iter().filter_map(|it| it["spec"]["addresses"].as_array()).flatten();
    let mut inner = listed.filter(|address| address["type"] == "CiliumInternalIP");
    Ok(inner.find_map(|address| address["ip"].as_str()?.parse().ok()))
}
