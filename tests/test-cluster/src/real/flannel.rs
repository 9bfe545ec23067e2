//! Stands in for flannel on every node. Like flannel, it knows its peers only from their annotations.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::shell::quote;
use crate::{Api, Distribution, Shell, kind, text};

const BACKEND_DATA: &str = "flannel.alpha.coreos.com/backend-data";
const PUBLIC_IP: &str = "flannel.alpha.coreos.com/public-ip";

/// One node's end of the overlay.
pub struct Flannel {
    host: Shell,
    subnet: String,
    peers: BTreeSet<Peer>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Peer {
    subnet: String,
    endpoint: String,
    backend_data: String,
}

impl Flannel {
    /// The overlay uses the interface that holds `address`.
    pub fn start(
        api: &Api,
        distribution: Distribution,
        node: &Value,
        host: &Shell,
        (address, external): (&str, Option<&str>),
    ) -> Result<Self, String> {
        let subnet = text(node, "/spec/podCIDR");
        let script = quote(include_str!("../../scripts/real/flannel"));
        let data = host.try_run(&format!(
            "sh -c {script} flannel {} {address} {subnet}",
            distribution.backend()
        ))?;
        let mut annotations = distribution.flannel_annotations(address, external);
        annotations[BACKEND_DATA] = data.trim().into();
        let path = format!("{}/{}", kind::NODE.0, text(node, "/metadata/name"));
        let patch = json!({"metadata": {"annotations": annotations}});
        api.request("PATCH", &path, Some(patch)).map_err(|(_, why)| why)?;
        Ok(Self { host: host.clone(), subnet: subnet.to_owned(), peers: BTreeSet::new() })
    }

    /// Tells containerd how to connect pods, which makes the node Ready.
    pub fn connect_pods(&self) -> Result<String, String> {
        let bridge = json!({
            "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
            "mtu": 1420, "ipam": {"type": "host-local", "subnet": self.subnet},
        });
        let config = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
        let script = "mkdir -p /etc/cni/net.d; cat >/etc/cni/net.d/10-flannel.conflist";
        self.host.feed(script, &config.to_string())
    }

    pub fn follow(&mut self, nodes: &[Value]) {
        let peers = nodes.iter().filter_map(Peer::of).filter(|peer| peer.subnet != self.subnet);
        let peers: BTreeSet<_> = peers.collect();
        let gone = self.peers.difference(&peers).map(|peer| peer.commands().1);
        let new = peers.difference(&self.peers).map(|peer| peer.commands().0);
        let commands: Vec<_> = gone.chain(new).collect();
        if !commands.is_empty() && self.host.try_run(&commands.join("\n")).is_ok() {
            self.peers = peers;
        }
    }
}

impl Peer {
    fn of(node: &Value) -> Option<Self> {
        let annotation = |key| Some(node["metadata"]["annotations"][key].as_str()?.to_owned());
        Some(Self {
            subnet: node["spec"]["podCIDR"].as_str()?.to_owned(),
            endpoint: annotation(PUBLIC_IP)?,
            backend_data: annotation(BACKEND_DATA)?,
        })
    }

    /// To add it, and to remove it.
    fn commands(&self) -> (String, String) {
        let Self { subnet, endpoint, backend_data } = self;
        let data: Value = serde_json::from_str(backend_data).expect("flannel's backend data");
        if let Some(key) = data["PublicKey"].as_str() {
            let peer = format!("wg set flannel-wg peer {key}");
            let add = format!(
                "{peer} endpoint {endpoint}:51820 persistent-keepalive 25 allowed-ips {subnet}"
            );
            return (add, format!("{peer} remove"));
        }
        let (mac, gateway) = (text(&data, "/VtepMAC"), subnet.trim_end_matches("/24"));
        let add = format!(
            "ip neighbour replace {gateway} lladdr {mac} dev flannel.1
            bridge fdb replace {mac} dst {endpoint} dev flannel.1
            ip route replace {subnet} via {gateway} dev flannel.1 onlink"
        );
        (add, format!("ip route flush {subnet}"))
    }
}
