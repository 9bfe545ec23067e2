//! The packet rules that a machine loads at every boot, and the commands that install them.

use std::collections::{BTreeMap, BTreeSet};

use crate::cloud_init::shell_quote;
use crate::firewall::{PortRange, Rule, Source};
use crate::manifest::{Ability, UserData};
use crate::{Cidr, CreateRequest, Manifest};

const RULES_FILE: &str = "/etc/geass/nftables.conf";
const UNIT: &str = "geass-nftables.service";
const AGENTS: &str = "k3s-agent.service rke2-agent.service kubelet.service";
const PRIVATE_NETWORKS: &str = "{ 10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16 }";

/// A node closes them on a private network too, even before a rule names them.
const GUARDED: [PortRange; 2] = [PortRange::KUBELET, PortRange::udp(8472)];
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

/// What a machine must filter itself, because its cloud does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The internet. Nobody tells this machine who its cluster's members are, so their ports stay
    /// open on its private network.
    Internet,
    /// The internet, and its private network.
    Everything,
    /// Its private network.
    PrivateNetwork,
}

impl Manifest {
    /// What the machine of this request runs at first boot: the manifest's commands, and those that
    /// install its packet rules.
    pub fn user_data_for(&self, request: &CreateRequest) -> UserData {
        let filters = self.user_data.firewall && !self.leaves_firewall_to_user(&request.settings);
        let rules = request
            .firewall
            .as_ref()
            .map_or_else(|| request.implied_rules(), |it| it.rules.clone());
        self.user_data_with(filters.then_some(Filter::Internet), &rules, request.private_address)
    }

    /// What a Kubernetes node with these settings must filter itself.
    #[doc(hidden)]
    pub fn node_filter(
        &self,
        settings: &BTreeMap<String, String>,
        has_private_address: bool,
    ) -> Option<Filter> {
        if self.leaves_firewall_to_user(settings) {
            None
        } else if self.user_data.firewall || !self.can(Ability::Firewall) {
            Some(Filter::Everything)
        } else {
            let is_open = self.firewall.is_some_and(|limits| !limits.filters_private);
            (is_open && has_private_address).then_some(Filter::PrivateNetwork)
        }
    }

    /// [`Self::user_data_for`], with the caller's choice of what to filter.
    #[doc(hidden)]
    pub fn user_data_with(
        &self,
        filter: Option<Filter>,
        rules: &[Rule],
        reached_privately: bool,
    ) -> UserData {
        let mut user_data = self.user_data.clone();
        let ruleset = self.ruleset(filter, rules, reached_privately);
        if !ruleset.is_empty() {
            let text = shell_quote(&ruleset);
            user_data
                .first_boot
                .push(format!("mkdir -p /etc/geass && printf %s {text} >{RULES_FILE}"));
            user_data.first_boot.extend(install_unit());
            user_data.first_boot.push(format!("nft -f {RULES_FILE}"));
        }
        user_data
    }

    /// All that the machine loads at boot.
    #[doc(hidden)]
    pub fn ruleset(
        &self,
        filter: Option<Filter>,
        rules: &[Rule],
        reached_privately: bool,
    ) -> String {
        let ours = filter.map(|filter| table(filter, rules, reached_privately));
        ours.into_iter().chain(self.user_data.nftables.clone()).collect()
    }
}

/// Replaces a running machine's ruleset with the one on standard input. The file changes only once the
/// kernel has taken the rules, so that the next boot cannot fail on it.
pub fn update_script() -> String {
    format!(
        "mkdir -p /etc/geass
cat >{RULES_FILE}.new
if [ ! -e {RULES_FILE} ]; then
{}
fi
nft -f {RULES_FILE}.new
mv -f {RULES_FILE}.new {RULES_FILE}",
        install_unit().join("\n")
    )
}

/// It filters before routing, so that node ports and containers' ports are covered too. A private
/// network stays open to ports that no rule names, as a cloud's load balancer needs; and to SSH, so that a
/// control plane with a new address can still correct the rules.
fn table(filter: Filter, rules: &[Rule], reached_privately: bool) -> String {
    let mut lines = vec!["ct state established,related accept".to_owned()];
    lines.extend(INNER_INTERFACES.map(|name| format!("iifname \"{name}\" accept")));
    let mut sources = BTreeMap::<_, Vec<_>>::new();
    for rule in rules {
        if let Source::Network(network) = rule.source {
            sources.entry((rule.ports, network.address().is_ipv6())).or_default().push(network);
        }
    }
    for ((ports, is_ipv6), networks) in &sources {
        let family = if *is_ipv6 { "ip6" } else { "ip" };
        let list: Vec<_> = networks.iter().map(Cidr::to_string).collect();
        lines.push(format!("{family} saddr {{ {} }} {} accept", list.join(", "), to(*ports)));
    }
    let named = sources.keys().map(|(ports, _)| *ports).filter(|it| !it.overlaps(PortRange::SSH));
    let guarded: BTreeSet<_> = match filter {
        Filter::Internet => named.filter(|it| !GUARDED.contains(it)).collect(),
        Filter::Everything | Filter::PrivateNetwork => named.chain(GUARDED).collect(),
    };
    let scope = match filter {
        Filter::Internet | Filter::Everything => String::new(),
        Filter::PrivateNetwork => format!("ip daddr {PRIVATE_NETWORKS} "),
    };
    lines.extend(guarded.iter().map(|ports| format!("{scope}{} drop", to(*ports))));
    if filter != Filter::PrivateNetwork {
        let ssh = sources.iter().filter(|((ports, _), _)| ports.overlaps(PortRange::SSH));
        let mut ssh = ssh.flat_map(|(_, networks)| networks);
        if !ssh.any(|network| can_reach(*network, reached_privately)) {
            lines.push("tcp dport 22 accept".to_owned());
        }
        lines.extend([
            "meta l4proto { icmp, ipv6-icmp } accept".to_owned(),
            "udp sport 67 udp dport 68 accept".to_owned(),
            "ip6 saddr fe80::/10 udp dport 546 accept".to_owned(),
            // A source can be forged, but the internet cannot deliver to a private address.
            format!("ip saddr {PRIVATE_NETWORKS} ip daddr {PRIVATE_NETWORKS} accept"),
        ]);
    }
    let policy = if filter == Filter::PrivateNetwork { "accept" } else { "drop" };
    let lines: String = lines.iter().map(|line| format!("    {line}\n")).collect();
    format!(
        "table inet geass
delete table inet geass
table inet geass {{
  chain inbound {{
    type filter hook prerouting priority mangle; policy {policy};
{lines}  }}
}}
"
    )
}

fn to(ports: PortRange) -> String {
    format!("{} dport {}", ports.protocol, ports.numbers('-'))
}

/// Whether SSH can arrive from that network. A control plane behind NAT knows only its private
/// addresses, and rules on the machine cannot be corrected by someone whom they lock out.
fn can_reach(network: Cidr, reached_privately: bool) -> bool {
    let std::net::IpAddr::V4(address) = network.address() else { return false };
    let is_local = address.is_loopback() || address.is_link_local();
    !is_local && (reached_privately || !network.is_private())
}

/// The unit comes after the distribution's own, which flushes every table. The agent requires it, so that
/// no node starts without its rules.
fn install_unit() -> [String; 3] {
    let unit = format!(
        "[Unit]
Description=Packet rules of Geass
DefaultDependencies=no
After=local-fs.target nftables.service
Wants=network-pre.target
Before=network-pre.target {AGENTS}
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft -f {RULES_FILE}
[Install]
WantedBy=multi-user.target
RequiredBy={AGENTS}
"
    );
    [
        format!("printf %s {} >/etc/systemd/system/{UNIT}", shell_quote(&unit)),
        "command -v nft >/dev/null || { apt-get -qq update && \
         apt-get -qq -o DPkg::Lock::Timeout=120 install nftables; }"
            .to_owned(),
        format!("systemctl enable {UNIT}"),
    ]
}
