//! The packet rules that a machine loads at every boot, and the commands that install them.

use std::net::{IpAddr, Ipv4Addr};

use crate::cloud_init::shell_quote;
use crate::manifest::UserData;
use crate::{Cidr, CreateRequest, Manifest};

const RULES_FILE: &str = "/etc/geass/nftables.conf";
const UNIT: &str = "geass-nftables.service";
const PRIVATE_NETWORKS: &str = "{ 10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16 }";
/// Only the machine itself, its containers and the overlay send through these.
const INNER_INTERFACES: [&str; 10] = [
    "lo",
    "cni*",
    "flannel*",
    "cali*",
    "vxlan.calico",
    "wireguard.cali",
    "cilium*",
    "lxc*",
    "docker*",
    "br-*",
];

impl Manifest {
    /// What the machine of this request runs at first boot: the manifest's commands, and those that
    /// install its packet rules.
    pub fn user_data_for(&self, request: &CreateRequest) -> UserData {
        let mut user_data = self.user_data.clone();
        let filters = user_data.firewall && !self.leaves_firewall_to_user(&request.settings);
        let rules =
            filters.then(|| firewall(request)).into_iter().chain(user_data.nftables.clone());
        let rules: String = rules.collect();
        if !rules.is_empty() {
            user_data.first_boot.extend(install(&rules));
        }
        user_data
    }
}

/// The rules of a driver's firewall at any other cloud, and open private networks. It filters
/// before routing, so that node ports and containers' ports are covered too.
fn firewall(request: &CreateRequest) -> String {
    let mut accepted = vec!["ct state established,related".to_owned()];
    accepted.extend(INNER_INTERFACES.map(|name| format!("iifname \"{name}\"")));
    accepted.extend([
        "meta l4proto { icmp, ipv6-icmp }".to_owned(),
        "udp sport 67 udp dport 68".to_owned(),
        "ip6 saddr fe80::/10 udp dport 546".to_owned(),
        // A source can be forged, but the internet cannot deliver to a private address.
        format!("ip saddr {PRIVATE_NETWORKS} ip daddr {PRIVATE_NETWORKS}"),
    ]);
    accepted.extend(request.control_plane_cidrs.iter().map(|network| {
        let family = if network.address().is_ipv4() { "ip" } else { "ip6" };
        format!("{family} saddr {network} tcp dport {{ 22, 10250 }}")
    }));
    if !request.control_plane_cidrs.iter().any(|network| can_reach(*network, request)) {
        accepted.push("tcp dport 22".to_owned());
    }
    if request.multi_site {
        accepted.push("udp dport 51820".to_owned());
    }
    let rules: String = accepted.iter().map(|packets| format!("    {packets} accept\n")).collect();
    format!(
        "table inet geass
delete table inet geass
table inet geass {{
  chain inbound {{
    type filter hook prerouting priority mangle; policy drop;
{rules}  }}
}}
"
    )
}

/// Whether SSH can arrive from that network. A control plane behind NAT knows only its private
/// addresses, and rules on the machine cannot be corrected by someone whom they lock out.
fn can_reach(network: Cidr, request: &CreateRequest) -> bool {
    let IpAddr::V4(address) = network.address() else { return false };
    let is_shared = address & Ipv4Addr::new(255, 192, 0, 0) == Ipv4Addr::new(100, 64, 0, 0);
    let is_local = address.is_loopback() || address.is_link_local();
    !is_local && (request.private_address || !(address.is_private() || is_shared))
}

/// The unit comes after the distribution's own, which flushes every table. K3s requires it, so that
/// no node starts without its rules.
fn install(rules: &str) -> [String; 5] {
    let unit = format!(
        "[Unit]
Description=Packet rules of Geass
DefaultDependencies=no
After=local-fs.target nftables.service
Wants=network-pre.target
Before=network-pre.target k3s-agent.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft -f {RULES_FILE}
[Install]
WantedBy=multi-user.target
RequiredBy=k3s-agent.service
"
    );
    [
        format!("mkdir -p /etc/geass && printf %s {} >{RULES_FILE}", shell_quote(rules)),
        format!("printf %s {} >/etc/systemd/system/{UNIT}", shell_quote(&unit)),
        "command -v nft >/dev/null || { apt-get -qq update && \
         apt-get -qq -o DPkg::Lock::Timeout=120 install nftables; }"
            .to_owned(),
        format!("systemctl enable {UNIT}"),
        format!("nft -f {RULES_FILE}"),
    ]
}
