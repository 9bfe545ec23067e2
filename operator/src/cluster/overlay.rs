//! Reads the pod network from what its plugin leaves in the cluster.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use geass_model::firewall::PortRange;
use geass_planner::Node;
use geass_resources::{Overlay, Plugin};

const FLANNEL_BACKEND: &str = "flannel.alpha.coreos.com/backend-type";
pub(crate) const FLANNEL_ADDRESS: &str = "flannel.alpha.coreos.com/public-ip";
pub(crate) const FLANNEL_ADDRESS_OVERWRITE: &str = "flannel.alpha.coreos.com/public-ip-overwrite";
const CALICO_ADDRESS: &str = "projectcalico.org/IPv4Address";
const CALICO_WIREGUARD: &str = "projectcalico.org/IPv4WireguardInterfaceAddr";
const CALICO_VXLAN: &str = "projectcalico.org/IPv4VXLANTunnelAddr";
const CALICO_IPIP: &str = "projectcalico.org/IPv4IPIPTunnelAddr";

pub(crate) const WIREGUARD_PORT: u16 = 51820;
const LINUX_VXLAN_PORT: u16 = 8472;
const CALICO_VXLAN_PORT: u16 = 4789;
const GENEVE_PORT: u16 = 6081;
const CILIUM_WIREGUARD_PORT: u16 = 51871;
const CILIUM_HEALTH: PortRange = PortRange::tcp(4240);
const CANAL_HEALTH: PortRange = PortRange::tcp(9099);
const TYPHA: PortRange = PortRange::tcp(5473);
const BGP: PortRange = PortRange::tcp(179);

pub(crate) fn flannel_wireguard() -> Overlay {
    Overlay {
        plugin: Some(Plugin::Flannel),
        encrypted: true,
        port: Some(WIREGUARD_PORT),
        member_ports: Vec::new(),
    }
}

/// Flannel, Canal and Calico annotate each node.
pub(crate) fn of_node(node: &Node) -> Option<Overlay> {
    let has = |key: &str| node.annotations.get(key).is_some_and(|value| !value.is_empty());
    let has_calico = [CALICO_ADDRESS, CALICO_IPIP, CALICO_VXLAN].into_iter().any(has);
    if let Some(backend) = node.annotations.get(FLANNEL_BACKEND) {
        let (encrypted, port) = match backend.as_str() {
            "wireguard" => (true, Some(WIREGUARD_PORT)),
            "vxlan" => (false, Some(LINUX_VXLAN_PORT)),
            other => (other == "ipsec", None),
        };
        let plugin = Some(if has_calico { Plugin::Canal } else { Plugin::Flannel });
        return Some(Overlay {
            plugin,
            encrypted,
            port,
            member_ports: Vec::from_iter(has_calico.then_some(CANAL_HEALTH)),
        });
    }
    let (encrypted, vxlan) =
        (has(CALICO_WIREGUARD), has(CALICO_VXLAN).then_some(CALICO_VXLAN_PORT));
    // Calico's WireGuard carries only what goes from pod to pod.
    let beside = if encrypted { vxlan.map(PortRange::udp) } else { None };
    has_calico.then(|| Overlay {
        plugin: Some(Plugin::Calico),
        encrypted,
        port: encrypted.then_some(WIREGUARD_PORT).or(vxlan),
        member_ports: beside
            .into_iter()
            .chain(vxlan.is_none().then_some(BGP))
            .chain([TYPHA])
            .collect(),
    })
}

/// From the ConfigMap `cilium-config`. A key that is missing has Cilium's default.
pub(crate) fn of_cilium(config: &BTreeMap<String, String>) -> Overlay {
    let is = |key: &str, value: &str| config.get(key).is_some_and(|it| it == value);
    let usual = if is("tunnel-protocol", "geneve") { GENEVE_PORT } else { LINUX_VXLAN_PORT };
    let given =
        config.get("tunnel-port").and_then(|port| port.parse().ok()).filter(|port| *port != 0);
    let tunnel = (!is("routing-mode", "native")).then(|| given.unwrap_or(usual));
    let (encrypted, port) = match (is("enable-wireguard", "true"), is("enable-ipsec", "true")) {
        (true, _) => (true, Some(CILIUM_WIREGUARD_PORT)),
        (_, true) => (true, None),
        _ => (false, tunnel),
    };
    // Its WireGuard leaves out what a node itself sends.
    let beside = tunnel.filter(|_| encrypted).map(PortRange::udp);
    Overlay {
        plugin: Some(Plugin::Cilium),
        encrypted,
        port,
        member_ports: beside.into_iter().chain([CILIUM_HEALTH]).collect(),
    }
}

/// Where other nodes send its pods' packets, if its plugin says so.
pub(crate) fn endpoint(node: &Node) -> Option<IpAddr> {
    let keys = [FLANNEL_ADDRESS_OVERWRITE, FLANNEL_ADDRESS, CALICO_ADDRESS];
    let mut known = keys.iter().filter_map(|key| node.annotations.get(*key));
    known.find_map(|text| text.split('/').next()?.parse().ok())
}

/// Every address that its packets may come from.
pub(crate) fn addresses(node: &Node) -> Vec<IpAddr> {
    let listed = node.external_addresses.iter().chain(&node.internal_addresses);
    let mut addresses = Vec::new();
    for address in listed.filter_map(|text| text.parse().ok()).chain(endpoint(node)) {
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    addresses
}

/// The node's own address on the pod network. Flannel's is the first of the node's range.
pub(crate) fn inner_address(node: &Node) -> Option<Ipv4Addr> {
    if let Some(backend) = node.annotations.get(FLANNEL_BACKEND) {
        let range = node
            .pod_cidr
            .as_ref()
            .filter(|_| ["vxlan", "wireguard"].contains(&backend.as_str()))?;
        return range.split('/').next()?.parse().ok();
    }
    [CALICO_VXLAN, CALICO_WIREGUARD, CALICO_IPIP]
        .iter()
        .find_map(|key| node.annotations.get(*key)?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    fn shown(overlay: Overlay) -> String {
        let others: Vec<_> = overlay.member_ports.iter().map(ToString::to_string).collect();
        format!("{overlay} {}", others.join(" "))
    }

    #[test]
    fn each_plugin_is_read_with_its_ports() {
        let (vxlan, wireguard) = ((CALICO_VXLAN, "10.1.0.1"), (CALICO_WIREGUARD, "10.1.0.2"));
        for (annotations, expected) in [
            (&[(FLANNEL_BACKEND, "vxlan")][..], "flannel, unencrypted on 8472/udp "),
            (&[(FLANNEL_BACKEND, "wireguard")], "flannel, encrypted on 51820/udp "),
            (&[(FLANNEL_BACKEND, "host-gw")], "flannel, unencrypted "),
            (
                &[(FLANNEL_BACKEND, "vxlan"), (CALICO_IPIP, "10.1.0.1")],
                "Canal, unencrypted on 8472/udp 9099/tcp",
            ),
            (&[vxlan], "Calico, unencrypted on 4789/udp 5473/tcp"),
            (&[vxlan, wireguard], "Calico, encrypted on 51820/udp 4789/udp 5473/tcp"),
            (&[(CALICO_IPIP, "10.1.0.1")], "Calico, unencrypted 179/tcp 5473/tcp"),
        ] {
            let mut node = Node::default();
            node.annotations = map(annotations);
            assert_eq!(shown(of_node(&node).unwrap()), expected);
        }
        assert_eq!(of_node(&Node::default()), None);
        for (config, expected) in [
            (&[("tunnel-port", "0")][..], "Cilium, unencrypted on 8472/udp 4240/tcp"),
            (&[("tunnel-protocol", "geneve")], "Cilium, unencrypted on 6081/udp 4240/tcp"),
            (&[("tunnel-port", "4298")], "Cilium, unencrypted on 4298/udp 4240/tcp"),
            (&[("routing-mode", "native")], "Cilium, unencrypted 4240/tcp"),
            (&[("enable-wireguard", "true")], "Cilium, encrypted on 51871/udp 8472/udp 4240/tcp"),
        ] {
            assert_eq!(shown(of_cilium(&map(config))), expected);
        }
    }
}
