//! K3s and RKE2, which share their tokens and the form of their settings.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::steps::{REFUSE_CONTROL_PLANE, TAKE_TURN, write_file};
use super::{Distribution, Facts, Join, kubelet};
use crate::ssh::{Step, shell_quote};

#[derive(Clone, Copy)]
pub struct Rancher {
    pub(super) program: &'static str,
    pub(super) unit: &'static str,
    /// Runs the saved installer for an agent, without starting it.
    pub(super) installer: &'static str,
    /// An installer chooses the folder by what it can write to.
    pub(super) uninstall_scripts: &'static str,
    /// RKE2's pod network is a DaemonSet, which its agent has no settings for.
    pub(super) runs_flannel: bool,
}

pub const K3S: Rancher = Rancher {
    program: "k3s",
    unit: "k3s-agent",
    installer: "INSTALL_K3S_SKIP_START=true sh \"$installer\" agent",
    uninstall_scripts: "/usr/local/bin/k3s-agent-uninstall.sh /opt/bin/k3s-agent-uninstall.sh",
    runs_flannel: true,
};

pub const RKE2: Rancher = Rancher {
    program: "rke2",
    unit: "rke2-agent",
    installer: "INSTALL_RKE2_TYPE=agent sh \"$installer\"",
    uninstall_scripts: "/usr/local/bin/rke2-uninstall.sh /opt/rke2/bin/rke2-uninstall.sh /usr/bin/rke2-uninstall.sh",
    runs_flannel: false,
};

/// The agent reads it after `config.yaml`, which is the user's.
pub(super) const DROP_IN: &str = "config.yaml.d/50-geass.yaml";
pub(super) const TOKEN_FILE: &str = "geass-token";
pub(super) const AGENT_TOKEN_FILE: &str = "geass-agent-token";
const REGISTRIES_FILE: &str = "geass-registries.yaml";
const DISK_THRESHOLDS: &str = "imagefs.available<5%,nodefs.available<5%";

impl Distribution for Rancher {
    fn token_group(&self) -> String {
        format!("system:bootstrappers:{}:default-node-token", self.program)
    }

    /// The agent checks the server's CA by the hash.
    fn token(&self, bootstrap: &str, ca_hash: &str) -> String {
        format!("K10{ca_hash}::{bootstrap}")
    }

    fn answers_ping(&self) -> bool {
        true
    }

    fn install(&self, join: &Join, facts: &Facts) -> Vec<Step> {
        let write = |step, name| write_file(step, &self.path(name));
        let mut steps = vec![
            write("write-config", DROP_IN).reading(self.settings(join, facts)),
            Step::new("remove-old-config", 1, self.remove_old_settings()),
            self.write_token(&join.token),
        ];
        steps.extend(
            join.registries
                .clone()
                .map(|it| write("write-registries", REGISTRIES_FILE).reading(it)),
        );
        // A restart, so that an agent that runs reads the new settings. Without `--no-block` it would
        // last until the node has joined, which may be never.
        let start = format!("systemctl enable {0}\nsystemctl restart --no-block {0}", self.unit);
        steps.extend([
            self.install_agent(join.version.as_deref()),
            Step::new("start-agent", 2, start),
        ]);
        steps
    }

    fn replace_token(&self, token: &SecretString) -> Option<Step> {
        Some(self.write_token(token))
    }

    /// The agent's uninstall script would stop a server too.
    fn uninstall(&self) -> Step {
        self.uninstall_unless(REFUSE_CONTROL_PLANE)
    }

    fn unit(&self) -> &'static str {
        self.unit
    }
}

/// An agent does not start with a faulty one. The parser's messages can quote a password, so none is shown.
pub fn check_registries(yaml: &str) -> Result<(), String> {
    let parsed = serde_saphyr::from_str::<BTreeMap<String, IgnoredAny>>(yaml).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        format!("line {line} of registries.yaml is not valid YAML; check quotes, indents and tabs")
    })?;
    match parsed.keys().any(|key| ["mirrors", "configs"].contains(&key.as_str())) {
        true => Ok(()),
        false => Err("registries.yaml has neither mirrors nor configs, in lower case".to_owned()),
    }
}

/// Each value is written as JSON, which is YAML that cannot be read as anything but text. A key that
/// ends in `+` adds to the user's list.
pub(super) fn yaml(settings: &[(&str, Value)]) -> String {
    settings.iter().map(|(key, value)| format!("{key}: {value}\n")).collect()
}

impl Rancher {
    pub(super) fn path(&self, name: &str) -> String {
        format!("/etc/rancher/{}/{name}", self.program)
    }

    fn write_token(&self, token: &SecretString) -> Step {
        write_file("write-token", &self.path(TOKEN_FILE)).reading(token.expose_secret().trim())
    }

    /// Geass's own files go in any case: a join may have failed after they were written. The
    /// uninstall script deletes the user's files, so they are put back.
    pub(super) fn uninstall_unless(&self, refusal: &str) -> Step {
        let Self { program, unit, uninstall_scripts, .. } = self;
        let (folder, backup) =
            (format!("/etc/rancher/{program}"), format!("/etc/rancher/geass-{program}-backup"));
        let ours = [
            TOKEN_FILE,
            AGENT_TOKEN_FILE,
            DROP_IN,
            REGISTRIES_FILE,
            "geass-new.*",
            "config.yaml.d/geass-new.*",
        ];
        let script = format!(
            "{TAKE_TURN}
rm -f {}
{}
status=0
for script in {uninstall_scripts}; do
  [ -e $script ] || continue
  {refusal}
  rmdir {folder}/config.yaml.d {folder} 2>/dev/null || true
  if [ -d {folder} ]; then cp -aT {folder} {backup}; fi
  $script 9>&- || status=$?
done
if [ -d {backup} ]; then mkdir -p {folder}; cp -aT {backup} {folder}; rm -r {backup}; fi
case $(systemctl is-active {unit}) in active | activating)
  echo 'the {unit} service still runs: stop and remove it on the server' >&2
  exit 1
esac
exit $status",
            ours.map(|name| self.path(name)).join(" "),
            self.remove_old_settings()
        );
        Step::new("uninstall", 5, script)
    }

    fn settings(&self, join: &Join, facts: &Facts) -> String {
        let flags = kubelet::flags(join, facts, DISK_THRESHOLDS);
        let mut settings: Vec<(&str, Value)> = vec![
            ("server", join.server_url.as_str().into()),
            ("token-file", self.path(TOKEN_FILE).into()),
            ("node-name", join.node_name.as_str().into()),
            ("node-label+", kubelet::labels(join).into()),
            ("node-taint+", join.marking.taints.iter().map(ToString::to_string).collect()),
            ("kubelet-arg+", flags.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        ];
        let optional = [
            ("node-external-ip", join.external_ip(facts).map(|it| it.to_string())),
            // Without these two, the kubelet and flannel take the default route's interface, which may be public.
            ("node-ip", join.private_address.map(|it| it.to_string())),
            ("flannel-iface", facts.interface.clone().filter(|_| self.runs_flannel)),
            ("private-registry", join.registries.as_ref().map(|_| self.path(REGISTRIES_FILE))),
        ];
        settings.extend(optional.into_iter().filter_map(|(key, value)| Some((key, value?.into()))));
        settings.retain(|(key, value)| {
            !join.agent.contains_key(*key) && value.as_array().is_none_or(|list| !list.is_empty())
        });
        settings
            .extend(join.agent.iter().map(|(key, value)| (key.as_str(), value.as_str().into())));
        yaml(&settings)
    }

    /// The installer is saved first: piped into a shell, a failed download would be a success.
    pub(super) fn install_agent(&self, version: Option<&str>) -> Step {
        let Self { program, installer, .. } = self;
        let name = program.to_uppercase();
        let version = version.map(|it| format!("INSTALL_{name}_VERSION={} ", shell_quote(it)));
        let script = format!(
            "{TAKE_TURN}
installer=$(mktemp)
trap 'rm -f \"$installer\"' EXIT
curl -fsSL --proto =https --retry 3 --max-time 60 -o \"$installer\" https://get.{program}.io
{}{installer} 9>&-",
            version.unwrap_or_default()
        );
        Step::new("install-agent", 10, script)
    }

    /// A script that takes the lines that Geass 1.0 wrote out of `config.yaml`, and keeps any that the
    /// user has added. Left there, each taint would be given twice, and Kubernetes refuses such a node.
    fn remove_old_settings(&self) -> String {
        format!(
            r#"config={}
if grep -qsxF 'token-file: "{}"' $config; then
  sed -i -E -e '/^(server|token-file|node-name|node-external-ip): ".*"$/d' \
    -e '/^node-(label|taint): \[".*"\]$/d' \
    -e '/^kubelet-arg: \["container-log-max-size=10Mi","container-log-max-files=3"\]$/d' $config
  [ -s $config ] || rm $config
fi"#,
            self.path("config.yaml"),
            self.path(TOKEN_FILE)
        )
    }
}
