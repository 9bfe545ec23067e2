//! Sends packets from a node across the overlay. It needs no image, so no registry can fail it.

use std::net::Ipv4Addr;

use crate::ssh::{Failure, Session, Step};

/// No overlay sends packets of this length, so a counter of them counts only these.
const PROBE: &[u8] = b"geass";
const UDP_HEADER_BYTES: usize = 8;
const TABLE: &str = "inet geass-probe";

/// An address on the pod network, on another node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Peer {
    pub node: String,
    pub address: Ipv4Addr,
    /// Tried where ping is missing or filtered.
    pub tcp_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Crossing {
    Answered,
    /// The pod network has given the node no route to any of the peers.
    NoRoute,
    NoAnswer,
}

/// Where there is a tunnel, an answer over the default route would not have crossed it.
pub(crate) async fn reach_any(
    session: &dyn Session,
    peers: &[Peer],
    has_tunnel: bool,
) -> Result<Crossing, Failure> {
    let wanted_route = if has_tunnel { "-v ^default" } else { "." };
    let peers: Vec<_> = peers.iter().map(|it| format!("{}:{}", it.address, it.tcp_port)).collect();
    let script = format!(
        r#"result=no-route
for peer in {}; do
  ip route show match ${{peer%:*}} table all | grep -q {wanted_route} || continue
  result=no-answer
  if ping -c 1 -W 2 ${{peer%:*}} >/dev/null 2>&1 ||
    curl -s -o /dev/null --noproxy '*' --max-time 2 -w '%{{time_connect}}' http://$peer/ | grep -q '[1-9]'; then
    result=answered
    break
  fi
done
echo "Overlay: $result""#,
        peers.join(" ")
    );
    let printed = session.run(&Step::new("check-overlay", 1, script), &[]).await?;
    Ok(match printed.lines().find_map(|line| line.strip_prefix("Overlay: ")) {
        Some("answered") => Crossing::Answered,
        Some("no-route") => Crossing::NoRoute,
        _ => Crossing::NoAnswer,
    })
}

/// Whether packets from the control plane get through every firewall to the node's UDP port; `None` if
/// that cannot be told. The counter comes after the node's own filters.
pub(crate) async fn port_is_open(session: &dyn Session, port: u16) -> Option<bool> {
    let length = UDP_HEADER_BYTES + PROBE.len();
    let count = format!(
        "table {TABLE}
delete table {TABLE}
table {TABLE} {{
  chain arrivals {{
    type filter hook input priority 200;
    udp dport {port} udp length {length} counter
  }}
}}
"
    );
    session.run(&Step::new("count-probes", 1, "nft -f -").reading(count), &[]).await.ok()?;
    let mut is_sent = true;
    for _ in 0..3 {
        is_sent &= session.send_datagram(port, PROBE).await.is_ok();
    }
    let read = format!("sleep 1\nnft list table {TABLE}\nnft delete table {TABLE}");
    let printed = session.run(&Step::new("read-probes", 1, read), &[]).await.ok()?;
    let packets: u64 = printed.split_once("packets ")?.1.split(' ').next()?.parse().ok()?;
    is_sent.then_some(packets > 0)
}
