//! The steps that every distribution shares.

use url::{Host, Url};

use super::{Distribution, Join};
use crate::ssh::{Step, shell_quote};

/// One that is stopped counts too: its data is the cluster's.
pub const REFUSE_CONTROL_PLANE: &str = "if systemctl is-active --quiet k3s ||
  [ -e /etc/systemd/system/k3s.service ] || [ -e /var/lib/rancher/k3s/server/token ] ||
  [ -e /var/lib/rancher/rke2/server/token ] || [ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]; then
  echo 'this machine has a control plane, which Geass leaves alone: check the address' >&2
  exit 1
fi";
pub const APT_INSTALL: &str = "export DEBIAN_FRONTEND=noninteractive
apt-get -qq -o DPkg::Lock::Timeout=120 update || true
apt-get -qq -o DPkg::Lock::Timeout=120 install -y";
/// An installer outlives the connection of an operator that stopped. The next one waits for it.
pub const TAKE_TURN: &str = "exec 9>/run/geass-k3s.lock
if command -v flock >/dev/null; then flock -w 240 9 || true; fi";

pub const CHECK_CLUSTER: &str = "check-cluster-reachable";

/// What comes before the distribution's own steps.
pub fn prepare(join: &Join, how: &dyn Distribution) -> Vec<Step> {
    let mut steps = Vec::from_iter(join.first_boot.then(wait_for_cloud_init));
    steps.push(Step::new("check-no-control-plane", 1, REFUSE_CONTROL_PLANE));
    steps.extend([
        check_curl(),
        install_iscsi(),
        check_cluster(&join.server_url, how.answers_ping()),
    ]);
    steps.extend(join.needs_wireguard.then(check_wireguard));

    steps
}

/// Optional, because cloud-init also fails for faults of the image that cost the node nothing.
pub fn wait_for_cloud_init() -> Step {
    let script = "if command -v cloud-init >/dev/null; then cloud-init status --wait; fi";
    Step::new("wait-for-cloud-init", 5, script).optional()
}

pub fn check_curl() -> Step {
    let script = format!(
        "if command -v curl >/dev/null; then exit; fi
if ! command -v apt-get >/dev/null; then echo 'install curl on the server' >&2; exit 1; fi
{APT_INSTALL} curl ca-certificates"
    );
    Step::new("check-curl", 5, script)
}

fn install_iscsi() -> Step {
    let script = format!(
        "if command -v iscsiadm >/dev/null; then :
elif command -v dnf >/dev/null; then dnf -q -y install iscsi-initiator-utils
else {APT_INSTALL} open-iscsi
fi
systemctl enable --now iscsid"
    );
    Step::new("install-iscsi", 3, script).optional()
}

/// It ends with curl's status, which [`why_unreachable`] reads.
fn check_cluster(server_url: &str, answers_ping: bool) -> Step {
    let (path, expected) = if answers_ping { ("ping", "pong") } else { ("version", "*'{'*") };
    let url = shell_quote(&format!("{}/{path}", server_url.trim_end_matches('/')));
    let script = format!(
        "answer=$(curl -sSk --globoff --max-time 15 --url {url})
case $answer in {expected}) ;; *) exit 8 ;; esac"
    );
    Step::new(CHECK_CLUSTER, 1, script)
}

pub fn why_unreachable(server_url: &str, curl_status: u32, curl_said: &str) -> String {
    let loopback = Url::parse(server_url).is_ok_and(|url| is_loopback(&url));
    let why = match curl_status {
        _ if loopback => {
            "spec.serverURL is a loopback address; set it to the control plane's private or \
             public address"
        }
        6 => "the host name does not resolve; check the cluster's spec.serverURL",
        7 => "the connection was refused; open that port to this node",
        28 => "the connection timed out; open that port to this node",
        8 | 35 | 52 | 56 => {
            "something answered, but it is not the control plane; check the cluster's \
             spec.serverURL"
        }
        _ => curl_said,
    };
    format!("cannot reach the cluster API at {server_url} from this node: {why}")
}

pub fn check_wireguard() -> Step {
    let script = "modprobe wireguard 2>/dev/null || true
ip link delete geass-wg-check 2>/dev/null || true
if ! ip link add geass-wg-check type wireguard; then
  echo 'the kernel cannot create a WireGuard interface, which the overlay needs' >&2
  exit 1
fi
ip link delete geass-wg-check";
    Step::new("check-wireguard", 1, script)
}

/// From standard input, for root alone.
pub fn write_file(name: &'static str, path: &str) -> Step {
    let script = format!(
        "umask 022
folder=$(dirname {path})
mkdir -p $folder
new=$(mktemp $folder/geass-new.XXXXXX)
cat >\"$new\"
mv -f \"$new\" {path}"
    );
    Step::new(name, 1, script)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}
