//! The scripts that Geass runs on a server. Each can be run again after it was cut off.

use std::net::IpAddr;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::{Host, Url};

use super::Join;

const FOLDER: &str = "/etc/rancher/k3s";
const TOKEN_FILE: &str = "/etc/rancher/k3s/geass-token";
const UNINSTALL_SCRIPT: &str = "/usr/local/bin/k3s-agent-uninstall.sh";
const APT_INSTALL: &str = "export DEBIAN_FRONTEND=noninteractive
apt-get -qq -o DPkg::Lock::Timeout=120 update || true
apt-get -qq -o DPkg::Lock::Timeout=120 install -y";
/// An installer outlives the connection of an operator that stopped. The next one waits for it.
const TAKE_TURN: &str = "exec 9>/run/geass-k3s.lock
if command -v flock >/dev/null; then flock -w 240 9 || true; fi";

pub const CHECK_CLUSTER: &str = "check-cluster-reachable";

/// Quoting fails only on a NUL, which the server refuses in a command.
pub fn shell_quote(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}

pub struct Step {
    pub name: &'static str,
    /// For `sh -e`, as root. It shows in the server's process list, so it holds no secret.
    pub script: String,
    /// Its standard input.
    pub input: Option<SecretString>,
    pub limit: Duration,
    /// The join goes on if it fails.
    pub optional: bool,
}

impl Step {
    fn new(name: &'static str, minutes: u64, script: impl Into<String>) -> Self {
        let limit = Duration::from_secs(60 * minutes);
        Self { name, script: script.into(), input: None, limit, optional: false }
    }

    fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    fn reading(self, input: SecretString) -> Self {
        Self { input: Some(input), ..self }
    }
}

/// `reached_at` is the address that answered SSH.
pub fn install(join: &Join, reached_at: IpAddr) -> Vec<Step> {
    let mut steps = Vec::from_iter(join.first_boot.then(wait_for_cloud_init));
    steps.extend([check_curl(), install_iscsi(), check_cluster(&join.server_url)]);
    if join.external_address.is_some() {
        steps.extend([check_wireguard(), open_overlay_port()]);
    }
    steps.extend([
        write_file("write-k3s-config", &format!("{FOLDER}/config.yaml"))
            .reading(config(join, reached_at).into()),
        write_file("write-k3s-token", TOKEN_FILE).reading(join.token.expose_secret().trim().into()),
        install_k3s(join.version.as_deref()),
        enable_k3s(),
    ]);
    steps
}

/// Optional, because cloud-init also fails for faults of the image that cost the node nothing.
fn wait_for_cloud_init() -> Step {
    let script = "if command -v cloud-init >/dev/null; then cloud-init status --wait; fi";
    Step::new("wait-for-cloud-init", 5, script).optional()
}

fn check_curl() -> Step {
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
fn check_cluster(server_url: &str) -> Step {
    let url = shell_quote(&format!("{}/ping", server_url.trim_end_matches('/')));
    let script = format!(
        "answer=$(curl -sSk --globoff --max-time 15 --url {url})
[ \"$answer\" = pong ] || exit 8"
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
            "something answered, but it is not a K3s API server; check the cluster's \
             spec.serverURL"
        }
        _ => curl_said,
    };
    format!("cannot reach the cluster API at {server_url} from this node: {why}")
}

fn check_wireguard() -> Step {
    let script = "modprobe wireguard 2>/dev/null || true
ip link delete geass-wg-check 2>/dev/null || true
if ! ip link add geass-wg-check type wireguard; then
  echo 'the kernel cannot create a WireGuard interface, which a multi-site cluster needs' >&2
  exit 1
fi
ip link delete geass-wg-check";
    Step::new("check-wireguard", 1, script)
}

fn open_overlay_port() -> Step {
    let script = "if LC_ALL=C ufw status 2>/dev/null | grep -q 'Status: active'; then
  ufw allow 51820/udp
  ufw allow 10250/tcp
elif firewall-cmd --state >/dev/null 2>&1; then
  firewall-cmd --permanent --add-port=51820/udp --add-port=10250/tcp
  firewall-cmd --add-port=51820/udp --add-port=10250/tcp
fi";
    Step::new("open-overlay-port", 1, script).optional()
}

/// From standard input, for root alone.
fn write_file(name: &'static str, path: &str) -> Step {
    let script = format!(
        "umask 022
mkdir -p {FOLDER}
new=$(mktemp {FOLDER}/geass-new.XXXXXX)
cat >\"$new\"
mv -f \"$new\" {path}"
    );
    Step::new(name, 1, script)
}

/// Each value is written as JSON, which is YAML that cannot be read as anything but text.
fn config(join: &Join, reached_at: IpAddr) -> String {
    let labels = join.marking.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let mut settings: Vec<(&str, Value)> = vec![
        ("server", join.server_url.as_str().into()),
        ("token-file", TOKEN_FILE.into()),
        ("node-name", join.node_name.as_str().into()),
        ("node-label", labels.collect()),
        ("node-taint", join.marking.taints.iter().map(ToString::to_string).collect()),
        ("kubelet-arg", ["container-log-max-size=10Mi", "container-log-max-files=3"].into()),
    ];
    if let Some(address) = &join.external_address {
        // K3s takes no host name here.
        let address = address.parse().unwrap_or(reached_at);
        settings.push(("node-external-ip", address.to_string().into()));
    }
    settings.retain(|(_, value)| value.as_array().is_none_or(|list| !list.is_empty()));
    settings.iter().map(|(key, value)| format!("{key}: {value}\n")).collect()
}

/// The installer is saved first: piped into a shell, a failed download would be a success.
fn install_k3s(version: Option<&str>) -> Step {
    let version = version.map(|version| format!("INSTALL_K3S_VERSION={} ", shell_quote(version)));
    let script = format!(
        "{TAKE_TURN}
installer=$(mktemp)
trap 'rm -f \"$installer\"' EXIT
curl -fsSL --proto =https --retry 3 --max-time 60 -o \"$installer\" https://get.k3s.io
{}INSTALL_K3S_SKIP_START=true sh \"$installer\" agent 9>&-",
        version.unwrap_or_default()
    );
    Step::new("install-k3s", 10, script)
}

/// A restart, so that an agent that runs reads the new settings. Without `--no-block` it would last
/// until the node has joined, which may be never.
fn enable_k3s() -> Step {
    Step::new("enable-k3s", 2, "systemctl enable k3s-agent\nsystemctl restart --no-block k3s-agent")
}

/// The token goes in any case: a join may have failed after it was written.
pub fn uninstall() -> Step {
    let script = format!(
        "{TAKE_TURN}
rm -f {TOKEN_FILE} {FOLDER}/geass-new.*
if [ -e {UNINSTALL_SCRIPT} ]; then {UNINSTALL_SCRIPT} 9>&-; fi"
    );
    Step::new("uninstall-k3s", 5, script)
}

pub fn cloud_init_log() -> Step {
    Step::new("read-cloud-init-log", 1, "tail -n 200 /var/log/cloud-init-output.log")
}

pub fn k3s_log() -> Step {
    Step::new("read-k3s-log", 1, "journalctl --unit k3s-agent --lines 200 --no-pager --quiet")
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}
