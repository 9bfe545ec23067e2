//! The settings that Geass gives the K3s agent.

use std::net::IpAddr;

use geass_resources::reserved::{CPU_MILLIS, EVICTION_MIB, MEMORY_MIB};
use serde_json::Value;

use super::Join;

pub const FOLDER: &str = "/etc/rancher/k3s";
/// K3s reads it after `config.yaml`, which is the user's.
pub const DROP_IN: &str = "/etc/rancher/k3s/config.yaml.d/50-geass.yaml";
pub const TOKEN_FILE: &str = "/etc/rancher/k3s/geass-token";

/// What the settings depend on, of the server itself.
pub struct Facts {
    /// The address that answered SSH.
    pub reached_at: IpAddr,
    pub memory_mib: Option<u64>,
    /// The interface that holds the private address.
    pub interface: Option<String>,
}

impl Facts {
    /// Its output is for [`Self::parse`].
    pub fn script(private_address: Option<IpAddr>) -> String {
        let interface = private_address.map(|address| {
            format!(
                r#"ip -o address show to {address} | awk '{{print "Interface:", $2}}' | grep . ||
  {{ echo 'no interface has the private address {address}: use addressType Public' >&2; exit 1; }}"#
            )
        });
        format!("grep ^MemTotal: /proc/meminfo\n{}", interface.unwrap_or_default())
    }

    /// A login script may have printed other lines.
    pub fn parse(output: &str, reached_at: IpAddr) -> Self {
        let value =
            |key| output.lines().find_map(|it| it.strip_prefix(key)?.split_whitespace().next());
        let memory_kib = value("MemTotal:").and_then(|kib| kib.parse::<u64>().ok());
        let interface = value("Interface:").map(str::to_owned);
        Self { reached_at, memory_mib: memory_kib.map(|kib| kib / 1024), interface }
    }
}

/// Each value is written as JSON, which is YAML that cannot be read as anything but text. A key that
/// ends in `+` adds to the user's list.
pub fn render(join: &Join, facts: &Facts) -> String {
    let labels = join.marking.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let mut settings: Vec<(&str, Value)> = vec![
        ("server", join.server_url.as_str().into()),
        ("token-file", TOKEN_FILE.into()),
        ("node-name", join.node_name.as_str().into()),
        ("node-label+", labels.collect()),
        ("node-taint+", join.marking.taints.iter().map(ToString::to_string).collect()),
        ("kubelet-arg+", kubelet_args(facts).into()),
    ];
    if let Some(address) = &join.external_address {
        // K3s takes no host name here.
        let address = address.parse().unwrap_or(facts.reached_at);
        settings.push(("node-external-ip", address.to_string().into()));
    }
    // Without these, the kubelet and flannel take the default route's interface, which may be public.
    settings.extend(join.private_address.map(|address| ("node-ip", address.to_string().into())));
    settings.extend(facts.interface.as_deref().map(|name| ("flannel-iface", name.into())));
    settings.retain(|(_, value)| value.as_array().is_none_or(|list| !list.is_empty()));
    settings.iter().map(|(key, value)| format!("{key}: {value}\n")).collect()
}

fn kubelet_args(facts: &Facts) -> Vec<String> {
    let mut args = vec!["container-log-max-size=10Mi".into(), "container-log-max-files=3".into()];
    // A kubelet that is to reserve more than the machine has does not start.
    if facts.memory_mib.is_none_or(|memory| memory > MEMORY_MIB) {
        args.extend([
            format!("kube-reserved=cpu={CPU_MILLIS}m,memory={}Mi", MEMORY_MIB - EVICTION_MIB),
            // The flag replaces K3s's own thresholds, so those for the disk are repeated.
            format!(
                "eviction-hard=memory.available<{EVICTION_MIB}Mi,imagefs.available<5%,nodefs.available<5%"
            ),
        ]);
    }
    args
}

/// A script that takes the lines that Geass 1.0 wrote out of `config.yaml`, and keeps any that the
/// user has added. Left there, each taint would be given twice, and Kubernetes refuses such a node.
pub fn remove_old_settings() -> String {
    format!(
        r#"config={FOLDER}/config.yaml
if grep -qsxF 'token-file: "{TOKEN_FILE}"' $config; then
  sed -i -E -e '/^(server|token-file|node-name|node-external-ip): ".*"$/d' \
    -e '/^node-(label|taint): \[".*"\]$/d' \
    -e '/^kubelet-arg: \["container-log-max-size=10Mi","container-log-max-files=3"\]$/d' $config
  [ -s $config ] || rm $config
fi"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_with_too_little_memory_reserves_nothing() {
        for (kib, reserves) in [(470_000, false), (980_000, true)] {
            let facts =
                Facts::parse(&format!("Hello\nMemTotal:   {kib} kB\n"), [192, 0, 2, 1].into());
            assert_eq!(kubelet_args(&facts).concat().contains("kube-reserved"), reserves);
        }
    }
}
