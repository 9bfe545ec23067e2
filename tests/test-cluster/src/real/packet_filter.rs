//! Turns what the simulations' firewalls say into the nftables rules of a site's router.

use std::sync::Arc;

use geass_sim::Simulation;
use serde_json::json;

use crate::cloud::try_control;

/// A simulation can only be asked about one packet at a time, so no other port passes a router.
const PORTS: [(&str, u16); 9] = [
    ("tcp", 22),
    ("tcp", 80),
    ("tcp", 443),
    ("tcp", 2380),
    ("tcp", 6443),
    ("tcp", 10250),
    ("tcp", 30080),
    ("udp", 8472),
    ("udp", 51820),
];
const PRIVATE: &str = "{ 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 }";

/// The first packet of a connection, with the addresses that a cloud's firewall would see.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// `tcp` or `udp`.
    pub protocol: &'a str,
    pub port: u16,
}

pub type PathFilter = Box<dyn Fn(&Packet) -> bool + Send>;

/// The firewall that a host is behind.
#[derive(Clone)]
pub enum Filter {
    None,
    Cloud {
        simulation: Simulation,
        node: Arc<str>,
        /// A simulation without `probe` is of a cloud that filters nothing.
        has_firewall: bool,
    },
}

impl Filter {
    pub fn of_machine(simulation: &Simulation, node: &str) -> Self {
        let controls = simulation.info()["controls"].take();
        let has_firewall = controls.as_array().is_some_and(|all| all.contains(&json!("probe")));
        Self::Cloud { simulation: simulation.clone(), node: node.into(), has_firewall }
    }
}

/// One address of a host.
pub struct Endpoint {
    pub address: String,
    /// What the host's own interface has. It differs behind NAT.
    pub on_wire: String,
    pub is_private: bool,
    pub filter: Filter,
}

impl Endpoint {
    pub fn exists(&self) -> bool {
        let Filter::Cloud { simulation, node, .. } = &self.filter else { return true };
        let held = try_control(simulation, "inspect", &json!({"name": **node}));
        held.is_ok_and(|it| it["publicIPv4"] == self.address || it["privateIPv4"] == self.address)
    }

    fn passes(&self, traffic: &str, peer: &str, (protocol, port): (&str, u16)) -> bool {
        let Filter::Cloud { simulation, node, has_firewall: true } = &self.filter else {
            return true;
        };
        let probe = json!({
            "name": **node, "traffic": traffic, "protocol": protocol, "port": port,
            "address": peer, "private": self.is_private,
        });
        try_control(simulation, "probe", &probe).is_ok_and(|answer| answer["allowed"] == true)
    }
}

/// Private addresses reach only each other, and only within the site. Like the clouds' firewalls,
/// the router tracks connections.
pub fn ruleset(local: &[&Endpoint], remote: &[&Endpoint], path_filter: &PathFilter) -> String {
    let mut lines = Vec::new();
    for host in local {
        let far = remote.iter().filter(|peer| !peer.is_private).map(|peer| (peer, &peer.address));
        let peers = local.iter().map(|peer| (peer, &peer.on_wire)).chain(far);
        for (peer, seen_as) in peers.filter(|(peer, _)| peer.is_private == host.is_private) {
            for port @ (protocol, number) in PORTS {
                let mut allow = |set, from, to| {
                    lines.push(format!(
                        "add element site {set} {{ {from} . {to} . {protocol} . {number} }}"
                    ));
                };
                let packet =
                    Packet { from: &peer.address, to: &host.address, protocol, port: number };
                if path_filter(&packet) && host.passes("inbound", &peer.address, port) {
                    allow("inbound", seen_as, &host.address);
                }
                if ["outbound", "reply"].iter().all(|it| host.passes(it, &peer.address, port)) {
                    allow("outbound", &host.on_wire, &peer.address);
                }
            }
        }
        let Endpoint { address, on_wire, .. } = host;
        lines.push(format!("add element site hosts {{ {address} }}"));
        if address != on_wire {
            lines.extend([
                format!("add rule site arriving ip daddr {address} dnat to {on_wire}"),
                format!("add rule site leaving ip saddr {on_wire} ct original ip daddr != {PRIVATE} snat to {address}"),
            ]);
        }
    }
    let flow = "ip saddr . ip daddr . meta l4proto . th dport";
    let flows = "type ipv4_addr . ipv4_addr . inet_proto . inet_service";
    format!(
        "flush ruleset
table ip site {{
  set hosts {{ type ipv4_addr; }}
  set inbound {{ {flows}; }}
  set outbound {{ {flows}; }}
  chain firewall {{
    type filter hook prerouting priority mangle
    iifname \"uplink\" ip daddr {PRIVATE} drop
    iifname \"public*\" ip daddr {PRIVATE} drop
    iifname \"private*\" ip daddr != {PRIVATE} drop
    ct state established,related accept
    meta l4proto != {{ tcp, udp }} drop
    iifname != \"uplink\" {flow} != @outbound drop
    ip daddr @hosts {flow} != @inbound drop
  }}
  chain arriving {{ type nat hook prerouting priority dstnat; }}
  chain leaving {{ type nat hook postrouting priority srcnat; }}
}}
{}
",
        lines.join("\n")
    )
}
