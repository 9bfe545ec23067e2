//! A K3s agent's settings.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::control_plane::certificate_kubeconfig;
use crate::shell::quote;

pub const AGENT_FOLDER: &str = "/var/lib/rancher/k3s/agent";
/// As K3s starts its kubelet.
const KUBELET_FLAGS: &str = "anonymous-auth=false authentication-token-webhook=true
    authorization-mode=Webhook read-only-port=0 fail-swap-on=false cloud-provider=external
    eviction-hard=imagefs.available<5%,nodefs.available<5%";
/// Settings that the agent has, and that change nothing in the test cluster.
const WITHOUT_EFFECT: &str =
    "debug disable-default-registry-endpoint image-credential-provider-bin-dir
    image-credential-provider-config kube-proxy-arg lb-server-port pause-image prefer-bundled-bin
    private-registry protect-kernel-defaults resolv-conf selinux snapshotter token-file";

/// A key that K3s does not have is refused, where K3s would skip it with a warning.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub server: String,
    #[serde(default)]
    pub kubelet_arg: Vec<String>,
    pub node_name: String,
    #[serde(default)]
    pub node_label: Vec<String>,
    #[serde(default)]
    pub node_taint: Vec<String>,
    pub node_external_ip: Option<IpAddr>,
    pub node_ip: Option<IpAddr>,
    pub flannel_iface: Option<String>,
}

/// From `config.yaml` and its drop-ins. A later value wins, unless its key ends in `+`.
pub fn merge(files: &str) -> Result<Map<String, Value>, String> {
    let mut merged = Map::new();
    for file in files.split_terminator("\n---\n") {
        let settings: BTreeMap<String, Value> =
            serde_saphyr::from_str(file).map_err(|error| error.to_string())?;
        for (key, value) in settings {
            let name = key.trim_end_matches('+');
            match (merged.get_mut(name), value) {
                (Some(Value::Array(list)), Value::Array(more)) if name != key => list.extend(more),
                (_, value) => drop(merged.insert(name.to_owned(), value)),
            }
        }
    }
    Ok(merged)
}

impl Config {
    pub fn of(mut settings: Map<String, Value>) -> Result<Self, String> {
        settings.retain(|key, _| WITHOUT_EFFECT.split_whitespace().all(|known| known != key));
        serde_json::from_value(settings.into()).map_err(|error| error.to_string())
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        self.node_label.iter().map(|label| key_and_value(label)).collect()
    }

    pub fn taints(&self) -> Vec<Value> {
        let taint = |text: &String| {
            let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
            let (key, value) = key_and_value(pair);
            json!({"key": key, "value": value, "effect": effect})
        };
        self.node_taint.iter().map(taint).collect()
    }

    /// The shell text that `scripts/real/k3s-agent` reads.
    pub fn for_real_agent(&self) -> String {
        let Self { server, node_name: name, .. } = self;
        let kubelet =
            certificate_kubeconfig(server, &format!("system:node:{name}"), "system:nodes");
        let mut flags = vec![
            format!("kubeconfig={AGENT_FOLDER}/kubelet.kubeconfig"),
            format!("client-ca-file={AGENT_FOLDER}/server-ca.crt"),
            format!("hostname-override={name}"),
            format!("node-labels={}", self.node_label.join(",")),
        ];
        flags.extend(KUBELET_FLAGS.split_whitespace().map(str::to_owned));
        let taints = self.node_taint.join(",");
        flags.extend((!taints.is_empty()).then(|| format!("register-with-taints={taints}")));
        flags.extend(self.kubelet_arg.iter().map(|flag| flag.trim_start_matches('-').to_owned()));
        let flags: Vec<_> = flags.iter().map(|flag| quote(&format!("--{flag}"))).collect();
        format!(
            "echo {} >{AGENT_FOLDER}/kubelet.kubeconfig\n{}\nname={} node_ip={} interface={}\nset -- {}\n",
            quote(&kubelet),
            kube_proxy_set_up(server),
            quote(name),
            self.node_ip.map(|address| address.to_string()).unwrap_or_default(),
            quote(self.flannel_iface.as_deref().unwrap_or_default()),
            flags.join(" "),
        )
    }
}

/// Shell text that gives a machine's kube-proxy its credentials.
pub fn kube_proxy_set_up(server: &str) -> String {
    let config = quote(&certificate_kubeconfig(server, "system:kube-proxy", "kube-proxy"));
    format!("mkdir -p /var/lib/kube-proxy; echo {config} >/var/lib/kube-proxy/kubeconfig")
}

fn key_and_value(text: &str) -> (String, String) {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    (key.to_owned(), value.to_owned())
}
