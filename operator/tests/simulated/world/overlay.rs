//! The control plane's node, and flannel between it and the agents. The simulated cloud's firewalls decide
//! which packets pass.

use geass_operator::store::Kind;
use serde_json::{Value, json};

use super::Shared;
use super::cluster::{Cluster, Server};

pub const CONTROL_PLANE: &str = "control";
pub const CONTROL_PLANE_PUBLIC: &str = "192.0.2.10";
pub const CONTROL_PLANE_PRIVATE: &str = "10.250.0.10";
pub const VERSION: &str = "v1.34.3+k3s1";
pub const BACKEND: &str = "flannel.alpha.coreos.com/backend-type";
pub const ENDPOINT: &str = "flannel.alpha.coreos.com/public-ip";

/// A K3s server with the WireGuard overlay.
pub fn control_plane_node(name: &str, public: &str) -> Value {
    let role = geass_resources::marks::CONTROL_PLANE;
    let addresses = [("ExternalIP", public), ("InternalIP", CONTROL_PLANE_PRIVATE)];
    json!({
        "metadata": {
            "name": name, "labels": {role: "true"},
            "annotations": {BACKEND: "wireguard", ENDPOINT: public},
        },
        "spec": {"podCIDR": "10.42.0.0/24", "taints": [{"key": role, "effect": "NoSchedule"}]},
        "status": {
            "addresses": addresses.map(|(kind, address)| json!({"type": kind, "address": address})),
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": VERSION},
        },
    })
}

/// Whether it is WireGuard, its port, and the control plane's end.
fn overlay(shared: &Shared) -> (bool, u16, String) {
    let node = shared.api.get(Kind::Node, CONTROL_PLANE).unwrap_or_default();
    let annotations = &node["metadata"]["annotations"];
    let is_wireguard = annotations[BACKEND] != "vxlan";
    let endpoint = annotations[ENDPOINT].as_str().unwrap_or(CONTROL_PLANE_PUBLIC);
    (is_wireguard, if is_wireguard { 51820 } else { 8472 }, endpoint.to_owned())
}

impl Cluster {
    fn admits(&self, shared: &Shared, server: &Server, from: &str) -> bool {
        let Some(name) = &server.node_name else { return true };
        let is_private = server.host.parse::<geass_model::Cidr>().unwrap().is_private();
        let open =
            shared.cloud.admits(name, &format!("{}/udp", overlay(shared).1), from, is_private);
        open.unwrap_or(true) && !self.nodes_block_overlay
    }

    pub fn gets_probes(&self, shared: &Shared, server: &Server) -> bool {
        self.admits(shared, server, &overlay(shared).2)
    }

    /// WireGuard answers from the port that was called, so one open side is enough for it.
    pub fn cross_overlay(&self, shared: &Shared, server: &Server, script: &str) -> &'static str {
        let (is_wireguard, _, endpoint) = overlay(shared);
        let control_plane = script
            .contains(" 10.42.0.0:")
            .then(|| (!self.control_plane_blocks_overlay, self.admits(shared, server, &endpoint)));
        let peers = self.servers().filter(|(range, _)| script.contains(&format!(" {range}:")));
        let peers = peers.map(|(_, peer)| {
            let from = |it: &Server| {
                if it.node_name.is_some() { it.host.clone() } else { "198.51.100.250".into() }
            };
            (self.admits(shared, peer, &from(server)), self.admits(shared, server, &from(peer)))
        });
        let mut ways = control_plane.into_iter().chain(peers);
        match ways.any(|(out, back)| if is_wireguard { out || back } else { out && back }) {
            true => "Overlay: answered",
            false => "Overlay: no-answer",
        }
    }
}
