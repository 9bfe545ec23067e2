//! Opens ufw or firewalld, where a server runs one, to the rest of its cluster.

use geass_model::Cidr;

use super::Networks;

const KUBELET: Port = (10250, "tcp");
const VXLAN: Port = (8472, "udp");
/// WireGuard authenticates its peers, so it may be open to all.
const WIREGUARD: Port = (51820, "udp");
/// Nodes that join later are let in from these. A source can be forged, so a rule names the same
/// network as its destination, which the internet cannot deliver to.
const PRIVATE_NETWORKS: [&str; 4] =
    ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"];

type Port = (u16, &'static str);

enum Rule {
    Trust(Cidr),
    Open(Port),
    Allow { from: String, to: Option<&'static str>, port: Port },
}

pub fn script(networks: &Networks, multi_site: bool) -> String {
    let mut rules: Vec<_> = networks.pods_and_services.iter().copied().map(Rule::Trust).collect();
    rules.extend(multi_site.then_some(Rule::Open(WIREGUARD)));
    for port in [KUBELET].into_iter().chain((!multi_site).then_some(VXLAN)) {
        let private = PRIVATE_NETWORKS.iter().map(|network| (network.to_string(), Some(*network)));
        let nodes = networks.nodes.iter().map(|node| (node.to_string(), None));
        rules.extend(private.chain(nodes).map(|(from, to)| Rule::Allow { from, to, port }));
    }
    let ufw: String =
        rules.iter().map(|it| format!("  ufw allow {} || status=$?\n", it.ufw())).collect();
    let firewalld: String = rules.iter().map(|it| format!("  add {}\n", it.firewalld())).collect();
    // One rule that fails, such as for IPv6 where that is off, must not cost the others.
    format!(
        "status=0
add() {{ firewall-cmd --permanent \"$@\" && firewall-cmd \"$@\" || status=$?; }}
if LC_ALL=C ufw status 2>/dev/null | grep -q 'Status: active'; then
{ufw}elif firewall-cmd --state >/dev/null 2>&1; then
{firewalld}fi
exit $status"
    )
}

impl Rule {
    fn ufw(&self) -> String {
        match self {
            Self::Trust(network) => format!("from {network}"),
            Self::Open((number, protocol)) => format!("{number}/{protocol}"),
            Self::Allow { from, to, port: (number, protocol) } => {
                format!("from {from} to {} port {number} proto {protocol}", to.unwrap_or("any"))
            }
        }
    }

    fn firewalld(&self) -> String {
        match self {
            Self::Trust(network) => format!("--zone=trusted --add-source={network}"),
            Self::Open((number, protocol)) => format!("--add-port={number}/{protocol}"),
            Self::Allow { from, to, port: (number, protocol) } => {
                let family = if from.contains(':') { "ipv6" } else { "ipv4" };
                let to = to.map(|to| format!(" destination address={to}")).unwrap_or_default();
                format!(
                    "--add-rich-rule='rule family={family} source address={from}{to} \
                     port port={number} protocol={protocol} accept'"
                )
            }
        }
    }
}
