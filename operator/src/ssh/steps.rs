//! The scripts that Geass runs on a server. Each can be run again after it was cut off.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::k3s_config::{self, DROP_IN, FOLDER, Facts, TOKEN_FILE};
use super::{Join, host_firewall};

/// Holds the user's files while K3s's uninstall script deletes their folder.
const BACKUP_FOLDER: &str = "/etc/rancher/geass-k3s-backup";
/// A server that is stopped counts too: its data is the cluster's.
const REFUSE_SERVER: &str = "if systemctl is-active --quiet k3s ||
  [ -e /etc/systemd/system/k3s.service ] || [ -e /var/lib/rancher/k3s/server/token ]; then
  echo 'this machine has a K3s server, which Geass leaves alone: check the address' >&2
  exit 1
fi";
/// The installer uses `/opt/bin` where `/usr/local/bin` is read-only.
const UNINSTALL_SCRIPTS: &str =
    "/usr/local/bin/k3s-agent-uninstall.sh /opt/bin/k3s-agent-uninstall.sh";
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

/// What comes before [`read_facts`] and [`install`].
pub fn prepare(join: &Join) -> Vec<Step> {
    let mut steps = Vec::from_iter(join.first_boot.then(wait_for_cloud_init));
    steps.push(Step::new("check-no-k3s-server", 1, REFUSE_SERVER));
    steps.extend([check_curl(), install_iscsi(), check_cluster(&join.server_url)]);
    let multi_site = join.external_address.is_some();
    steps.extend(multi_site.then(check_wireguard));
    let firewall = host_firewall::script(&join.networks, multi_site);
    steps.push(Step::new("open-host-firewall", 5, firewall).optional());
    steps
}

pub fn read_facts(join: &Join) -> Step {
    Step::new("read-facts", 1, Facts::script(join.private_address))
}

pub fn install(join: &Join, facts: &Facts) -> Vec<Step> {
    vec![
        write_file("write-k3s-config", DROP_IN).reading(k3s_config::render(join, facts).into()),
        Step::new("remove-old-k3s-config", 1, k3s_config::remove_old_settings()),
        write_file("write-k3s-token", TOKEN_FILE).reading(join.token.expose_secret().trim().into()),
        install_k3s(join.version.as_deref()),
        enable_k3s(),
    ]
}

/// Wherever it is cut off, the key's file holds the old key or the whole new one: `ssh-keygen` fails
/// on part of a key. A restart of sshd ends no login.
pub fn replace_host_key(private_key: &str) -> Step {
    let script = r#"umask 022
key=/etc/ssh/ssh_host_ed25519_key
new=$(mktemp /etc/ssh/geass-new.XXXXXX)
trap 'rm -f "$new" "$new.pub"' EXIT
cat >"$new"
ssh-keygen -y -f "$new" >"$new.pub"
sync "$new"
rm -f $key.pub
mv -f "$new" $key
mv -f "$new.pub" $key.pub
sync /etc/ssh
systemctl restart ssh || systemctl restart sshd"#;
    Step::new("replace-host-key", 2, script).reading(private_key.into())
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

/// From standard input, for root alone.
fn write_file(name: &'static str, path: &str) -> Step {
    let script = format!(
        "umask 022
mkdir -p $(dirname {path})
new=$(mktemp {FOLDER}/geass-new.XXXXXX)
cat >\"$new\"
mv -f \"$new\" {path}"
    );
    Step::new(name, 1, script)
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

/// Geass's own files go in any case: a join may have failed after they were written. The agent's
/// uninstall script would stop a K3s server too.
pub fn uninstall() -> Step {
    let script = format!(
        "{TAKE_TURN}
rm -f {TOKEN_FILE} {DROP_IN} {FOLDER}/geass-new.*
{}
status=0
for script in {UNINSTALL_SCRIPTS}; do
  [ -e $script ] || continue
  {REFUSE_SERVER}
  rmdir {FOLDER}/config.yaml.d {FOLDER} 2>/dev/null || true
  if [ -d {FOLDER} ]; then cp -aT {FOLDER} {BACKUP_FOLDER}; fi
  $script 9>&- || status=$?
done
if [ -d {BACKUP_FOLDER} ]; then cp -aT {BACKUP_FOLDER} {FOLDER}; rm -r {BACKUP_FOLDER}; fi
case $(systemctl is-active k3s-agent) in active | activating)
  echo 'the k3s-agent service still runs: stop and remove it on the server' >&2
  exit 1
esac
exit $status",
        k3s_config::remove_old_settings()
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
