//! The settings that Geass gives the K3s agent.

use std::net::IpAddr;

use serde_json::Value;

use super::Join;

pub const FOLDER: &str = "/etc/rancher/k3s";
/// K3s reads it after `config.yaml`, which is the user's.
pub const DROP_IN: &str = "/etc/rancher/k3s/config.yaml.d/50-geass.yaml";
pub const TOKEN_FILE: &str = "/etc/rancher/k3s/geass-token";

/// Each value is written as JSON, which is YAML that cannot be read as anything but text. A key that
/// ends in `+` adds to the user's list. `reached_at` is the address that answered SSH.
pub fn render(join: &Join, reached_at: IpAddr) -> String {
    let labels = join.marking.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let mut settings: Vec<(&str, Value)> = vec![
        ("server", join.server_url.as_str().into()),
        ("token-file", TOKEN_FILE.into()),
        ("node-name", join.node_name.as_str().into()),
        ("node-label+", labels.collect()),
        ("node-taint+", join.marking.taints.iter().map(ToString::to_string).collect()),
        ("kubelet-arg+", ["container-log-max-size=10Mi", "container-log-max-files=3"].into()),
    ];
    if let Some(address) = &join.external_address {
        // K3s takes no host name here.
        let address = address.parse().unwrap_or(reached_at);
        settings.push(("node-external-ip", address.to_string().into()));
    }
    settings.retain(|(_, value)| value.as_array().is_none_or(|list| !list.is_empty()));
    settings.iter().map(|(key, value)| format!("{key}: {value}\n")).collect()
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
