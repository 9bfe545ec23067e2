//! Clusters made with kubeadm.

use std::collections::BTreeMap;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Release;
use super::steps::{APT_INSTALL, REFUSE_CONTROL_PLANE, TAKE_TURN, write_file};
use super::{Distribution, Facts, Join, kubelet};
use crate::ssh::Step;

const FOLDER: &str = "/etc/kubernetes/geass";
const ADDRESS_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/50-geass.conf";
pub(super) const DISK_THRESHOLDS: &str =
    "nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%";
pub(super) const TOKEN_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";
/// A node that registers anew gets another range of pod addresses, and no pod starts on a bridge that has
/// the old one. `kubeadm reset` leaves it.
const REMOVE_BRIDGE: &str = "ip link delete cni0 2>/dev/null || true";
/// The first minor version that reads `v1beta4`.
const V1BETA4_SINCE: u32 = 31;

pub struct Kubeadm;

impl Distribution for Kubeadm {
    fn token_group(&self) -> String {
        TOKEN_GROUP.to_owned()
    }

    fn install(&self, join: &Join, facts: &Facts) -> Vec<Step> {
        let release = join.version.as_deref().and_then(Release::parse);
        let write = |step, name| write_file(step, &format!("{FOLDER}/{name}"));
        let mut steps = vec![prepare_kernel(), install_packages(release)];
        steps.extend(join.external_ip(facts).map(hold_address));
        steps.extend([
            write("write-ca", "ca.crt").reading(join.ca.as_str()),
            write("write-discovery", "discovery.conf").reading(discovery(join).to_string()),
            write("write-config", "join.yaml")
                .reading(configuration(join, facts, release).to_string()),
            run_join(join.has_node),
        ]);
        steps
    }

    fn uninstall(&self) -> Step {
        let script = format!(
            "{TAKE_TURN}
{REFUSE_CONTROL_PLANE}
rm -rf {FOLDER} {ADDRESS_DROP_IN}
if command -v kubeadm >/dev/null; then kubeadm reset --force 9>&-; fi
{REMOVE_BRIDGE}"
        );
        Step::new("uninstall", 5, script)
    }
}

fn prepare_kernel() -> Step {
    let script = "mkdir -p /etc/modules-load.d /etc/sysctl.d
printf 'overlay\\nbr_netfilter\\n' >/etc/modules-load.d/geass.conf
modprobe -a overlay br_netfilter || true
printf 'net.ipv4.ip_forward=1\\n-net.bridge.bridge-nf-call-iptables=1\\n' >/etc/sysctl.d/90-geass.conf
sysctl -q -p /etc/sysctl.d/90-geass.conf";
    Step::new("prepare-kernel", 1, script)
}

/// What an image has already is left as it is. The kubelet is the control plane's release, since it must
/// not be newer.
fn install_packages(release: Option<Release>) -> Step {
    let kubernetes = match release {
        Some(Release { major, minor, patch, .. }) => format!(
            "repository=https://pkgs.k8s.io/core:/stable:/v{major}.{minor}/deb/
  mkdir -p /etc/apt/keyrings
  curl -fsSL --proto =https --retry 3 --max-time 60 -o /etc/apt/keyrings/kubernetes.asc ${{repository}}Release.key
  echo \"deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository /\" >/etc/apt/sources.list.d/kubernetes.list
  {APT_INSTALL} 'kubelet={major}.{minor}.{patch}-*' 'kubeadm={major}.{minor}.{patch}-*'
  apt-mark hold kubelet kubeadm"
        ),
        None => "echo 'no control plane node reports a version: set spec.version of the GeassCluster' >&2; exit 1".to_owned(),
    };
    let script = format!(
        "{TAKE_TURN}
umask 022
mkdir -p {FOLDER}
need_apt() {{ command -v apt-get >/dev/null || {{ echo \"install $1 on the server\" >&2; exit 1; }}; }}
if [ -e {FOLDER}/installing-containerd ] || ! {{ command -v containerd || command -v crio; }} >/dev/null; then
  need_apt containerd
  touch {FOLDER}/installing-containerd
  {APT_INSTALL} containerd
  mkdir -p /etc/containerd
  containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' >/etc/containerd/config.toml
  systemctl restart containerd
  rm {FOLDER}/installing-containerd
fi
if ! command -v kubeadm >/dev/null || ! command -v kubelet >/dev/null; then
  need_apt 'kubeadm and kubelet'
  {kubernetes}
fi
if command -v containerd >/dev/null; then systemctl enable --now containerd; fi
systemctl enable kubelet"
    );
    Step::new("install-packages", 10, script)
}

/// A kubelet advertises only an address that an interface has, and some clouds translate the public one.
fn hold_address(address: IpAddr) -> Step {
    let script = format!(
        "umask 022
if ip -o address show to {address} | grep -q .; then exit; fi
mkdir -p $(dirname {ADDRESS_DROP_IN})
printf '[Service]\\nExecStartPre=ip address replace {address} dev lo\\n' >{ADDRESS_DROP_IN}
systemctl daemon-reload
ip address replace {address} dev lo"
    );
    Step::new("hold-public-address", 1, script)
}

/// With the CA itself, so that the join need not wait for the cluster to sign for the token.
fn discovery(join: &Join) -> Value {
    let cluster =
        json!({"server": join.server_url, "certificate-authority-data": STANDARD.encode(&join.ca)});
    json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]})
}

fn configuration(join: &Join, facts: &Facts, release: Option<Release>) -> Value {
    let address = join.private_address.or(join.external_ip(facts));
    let mut flags: BTreeMap<_, _> =
        address.map(|address| ("node-ip".to_owned(), address.to_string())).into_iter().collect();
    flags.extend(kubelet::flags(join, facts, DISK_THRESHOLDS));
    flags.insert("node-labels".to_owned(), kubelet::labels(join).join(","));
    flags.retain(|_, value| !value.is_empty());
    let (version, flags) = match release {
        Some(release) if release.minor < V1BETA4_SINCE => ("v1beta3", json!(flags)),
        _ => (
            "v1beta4",
            flags.iter().map(|(name, value)| json!({"name": name, "value": value})).collect(),
        ),
    };
    json!({
        "apiVersion": format!("kubeadm.k8s.io/{version}"),
        "kind": "JoinConfiguration",
        "discovery": {
            "file": {"kubeConfigPath": format!("{FOLDER}/discovery.conf")},
            "tlsBootstrapToken": join.token.expose_secret().trim(),
        },
        "nodeRegistration": {"name": join.node_name, "taints": join.marking.taints, "kubeletExtraArgs": flags},
    })
}

/// A kubelet that has its certificate registers again by itself. kubeadm refuses the files of a join
/// that was cut off.
fn run_join(has_node: bool) -> Step {
    let forget_range = if has_node { "" } else { REMOVE_BRIDGE };
    let script = format!(
        "{TAKE_TURN}
trap 'rm -f {FOLDER}/join.yaml' EXIT
cd /etc/kubernetes
if [ -s kubelet.conf ]; then
  if ! grep -qF -- \"$(sed -n 2p pki/ca.crt)\" {FOLDER}/ca.crt; then
    echo 'this server is a node of another cluster: check the address, or run kubeadm reset on it' >&2
    exit 1
  fi
  {forget_range}
  systemctl restart kubelet 9>&-
  exit
fi
systemctl stop kubelet
rm -f kubelet.conf bootstrap-kubelet.conf pki/ca.crt
kubeadm join --config {FOLDER}/join.yaml 9>&-"
    );
    Step::new("kubeadm-join", 10, script)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_kubeadm_gets_its_own_form_of_the_flags() {
        let facts = Facts::parse("", [192, 0, 2, 1].into());
        let join = Join { private_address: Some([10, 0, 0, 2].into()), ..Join::default() };
        let [old, new] =
            ["v1.30.9", "v1.31.0"].map(|it| configuration(&join, &facts, Release::parse(it)));
        assert_eq!(old["apiVersion"], "kubeadm.k8s.io/v1beta3");
        assert_eq!(old["nodeRegistration"]["kubeletExtraArgs"]["node-ip"], "10.0.0.2");
        let flags = new["nodeRegistration"]["kubeletExtraArgs"].as_array().unwrap();
        assert!(flags.contains(&json!({"name": "node-ip", "value": "10.0.0.2"})));
    }
}
