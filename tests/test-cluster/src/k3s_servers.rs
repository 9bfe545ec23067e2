//! What K3s asks of the servers of one cluster.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::control_plane::certificate_kubeconfig;
use crate::k3s_config::{Config, merge};
use crate::shell::quote;

/// A server takes these beside an agent's settings.
const KEYS: [&str; 7] = [
    "agent-token-file",
    "cluster-init",
    "flannel-backend",
    "flannel-external-ip",
    "secrets-encryption",
    "server",
    "tls-san",
];
const OWN_URL: &str = "https://127.0.0.1:6443";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Settings {
    #[serde(default)]
    cluster_init: bool,
    server: Option<String>,
    #[serde(default)]
    tls_san: Vec<String>,
    #[serde(flatten)]
    critical: Critical,
}

/// Every server must have the same.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Critical {
    flannel_backend: String,
    #[serde(default)]
    flannel_external_ip: bool,
    #[serde(default)]
    secrets_encryption: bool,
}

struct First {
    name: String,
    etcd_address: String,
    shared: (Critical, [String; 2]),
}

#[derive(Default)]
pub struct Servers {
    first: Option<First>,
    /// The version that each last started with.
    pub versions: BTreeMap<String, String>,
    /// Each start, as `NAME VERSION`.
    pub starts: Vec<String>,
}

/// A server that may start.
pub struct Admitted {
    pub node: Config,
    /// For the API's certificate.
    pub names: Vec<String>,
    /// Shell text, like an agent's.
    pub answer: String,
}

impl Servers {
    pub fn etcd_address(&self) -> &str {
        self.first.as_ref().map_or("", |first| &first.etcd_address)
    }

    /// The server's token and the agents'.
    pub fn tokens(&self) -> Option<[String; 2]> {
        Some(self.first.as_ref()?.shared.1.clone())
    }

    pub fn admit(&mut self, request: &str) -> Result<Admitted, String> {
        let [agent_token, address, token, _password, version, files] =
            request.splitn(6, '\n').collect::<Vec<_>>()[..]
        else {
            return Err("the server has no token files or no settings".to_owned());
        };
        let mut all = merge(files)?;
        let own = KEYS.iter().filter_map(|key| all.remove_entry(*key)).collect();
        let settings: Settings =
            serde_json::from_value(serde_json::Value::Object(own)).map_err(|it| it.to_string())?;
        all.insert("server".to_owned(), OWN_URL.into());
        let node = Config::of(all)?;
        let shared = (settings.critical, [token, agent_token].map(str::to_owned));
        if shared.0.flannel_backend != "wireguard-native" {
            return Err("nothing stands in for that backend".to_owned());
        }
        let name = node.node_name.clone();
        match &self.first {
            None if settings.cluster_init => {
                self.first =
                    Some(First { name: name.clone(), etcd_address: address.to_owned(), shared });
            }
            None => return Err(format!("{name} has no cluster to join")),
            Some(first) if settings.server.is_none() && first.name != name => {
                return Err(format!("{name} would begin a second cluster"));
            }
            Some(first) if first.shared != shared => {
                return Err(format!("critical configuration value mismatch at {name}"));
            }
            Some(_) => {}
        }
        self.starts.push(format!("{name} {version}"));
        self.versions.insert(name, version.to_owned());
        let admin = quote(&certificate_kubeconfig(OWN_URL, "system:admin", "system:masters"));
        let answer = format!(
            "(umask 077; echo {admin} >/etc/rancher/k3s/k3s.yaml)\n{}",
            node.for_real_agent()
        );
        Ok(Admitted { node, names: settings.tls_san, answer })
    }
}
