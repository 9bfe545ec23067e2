//! How the control plane was installed.

use serde_json::{Value, json};

use crate::CONTROL_PLANE_ADDRESS;

#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    /// `k3s server` with these flags, each as `--name` or `--name=value`.
    K3s(&'static str),
    /// `kubeadm init` with this advertised address, and flannel's own manifest.
    Kubeadm(&'static str),
}

impl Distribution {
    /// What K3s's documentation gives for nodes at several sites.
    pub const K3S_WIREGUARD: Self = Self::K3s(
        "--flannel-backend=wireguard-native --flannel-external-ip --node-external-ip=192.0.2.1",
    );

    pub(crate) fn is_k3s(self) -> bool {
        matches!(self, Self::K3s(_))
    }

    /// The value of a K3s server's flag. A switch has an empty one.
    pub(crate) fn flag(self, name: &str) -> Option<&'static str> {
        let Self::K3s(flags) = self else { return None };
        let mut flags = flags.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, "")));
        flags.find(|(key, _)| key.strip_prefix("--") == Some(name)).map(|(_, value)| value)
    }

    /// The annotation `k3s.io/node-args`.
    pub(crate) fn node_args(self) -> Option<String> {
        let Self::K3s(flags) = self else { return None };
        let words = flags.split_whitespace().flat_map(|flag| flag.splitn(2, '='));
        Some(json!(Vec::from_iter(["server"].into_iter().chain(words))).to_string())
    }

    /// In the word of flannel's annotation.
    pub(crate) fn backend(self) -> &'static str {
        match self.flag("flannel-backend") {
            None | Some("vxlan") => "vxlan",
            Some("wireguard-native") => "wireguard",
            Some(other) => panic!("nothing stands in for the backend {other}"),
        }
    }

    /// Of a node whose overlay is on the interface that holds `address`.
    pub(crate) fn flannel_annotations(self, address: &str, external: Option<&str>) -> Value {
        let overwrite = self.flag("flannel-external-ip").and(external);
        let mut annotations = json!({
            "flannel.alpha.coreos.com/kube-subnet-manager": "true",
            "flannel.alpha.coreos.com/backend-type": self.backend(),
            "flannel.alpha.coreos.com/public-ip": overwrite.unwrap_or(address),
        });
        if let Some(address) = overwrite {
            annotations["flannel.alpha.coreos.com/public-ip-overwrite"] = address.into();
        }
        annotations
    }

    pub(crate) fn internal_address(self) -> &'static str {
        match self {
            Self::K3s(_) => self.flag("node-ip").unwrap_or(CONTROL_PLANE_ADDRESS),
            Self::Kubeadm(address) => address,
        }
    }

    /// K3s prefers the external address.
    pub(crate) fn advertised_address(self) -> &'static str {
        self.flag("node-external-ip").unwrap_or(self.internal_address())
    }

    pub(crate) fn kubelet_version(self) -> &'static str {
        if self.is_k3s() { K3S_VERSION } else { KUBERNETES_VERSION }
    }
}

pub const K3S_VERSION: &str = "v1.34.3+k3s1";
pub const KUBERNETES_VERSION: &str = "v1.34.3";
