//! Stands in for the K3s server, and for the site that serves its installer.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::https::{Exchange, IDENTITY};
use crate::isolation::add_address;
use crate::kubelet::{Hardware, Kubelet, Kubelets, Registration};
use crate::{Api, CONTROL_PLANE, CONTROL_PLANE_ADDRESS, kind, lock, text};

pub const SERVER_URL: &str = "https://192.0.2.1:6443";
pub const K3S_VERSION: &str = "v1.34.3+k3s1";
const SERVER_LOGIN: &str = "server:FakeJoinSecretOfTheTestCluster";
pub(crate) const INSTALLER_ADDRESS: &str = "192.0.2.2";

/// How every join token starts: with the hash of the cluster's certificate authority.
pub fn token_prefix() -> &'static str {
    &join_token()[..join_token().len() - SERVER_LOGIN.len()]
}

/// The server's own token.
pub fn join_token() -> &'static str {
    static TOKEN: LazyLock<String> = LazyLock::new(|| {
        format!("K10{}::{SERVER_LOGIN}", hex::encode(Sha256::digest(&IDENTITY.authority_pem)))
    });
    &TOKEN
}

type Hook<T> = Mutex<Option<Arc<dyn Fn(&str) -> T + Send + Sync>>>;

pub struct K3s {
    api: Api,
    kubelets: Arc<Kubelets>,
    _control_plane: Arc<Kubelet>,
    /// By address.
    hardware: Mutex<BTreeMap<String, Hardware>>,
    /// By node name: its password, and the Node that it lasts as long as.
    passwords: Mutex<BTreeMap<String, (String, String)>>,
    refusals: Mutex<Vec<String>>,
    firewall: Hook<bool>,
    observer: Hook<()>,
}

/// An agent's settings. A setting that K3s would ignore is refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Config {
    #[serde(rename = "server")]
    _server: String,
    #[serde(rename = "token-file")]
    _token_file: String,
    #[serde(default)]
    kubelet_arg: Vec<String>,
    node_name: String,
    #[serde(default)]
    node_label: Vec<String>,
    #[serde(default)]
    node_taint: Vec<String>,
    node_external_ip: Option<std::net::IpAddr>,
    node_ip: Option<std::net::IpAddr>,
    #[serde(rename = "flannel-iface")]
    _flannel_iface: Option<String>,
}

impl Config {
    /// From `config.yaml` and its drop-ins. A later value wins, unless its key ends in `+`.
    fn merge(files: &str) -> Result<Self, String> {
        let mut merged = serde_json::Map::new();
        for file in files.split_terminator("\n---\n") {
            let settings: BTreeMap<String, Value> =
                serde_saphyr::from_str(file).map_err(|error| error.to_string())?;
            for (key, value) in settings {
                let name = key.trim_end_matches('+');
                match (merged.get_mut(name), value) {
                    (Some(Value::Array(list)), Value::Array(more)) if name != key => {
                        list.extend(more)
                    }
                    (_, value) => drop(merged.insert(name.to_owned(), value)),
                }
            }
        }
        serde_json::from_value(merged.into()).map_err(|error| error.to_string())
    }
}

impl K3s {
    pub(crate) fn start(api: Api) -> Arc<Self> {
        const ROLE: &str = "node-role.kubernetes.io/control-plane";
        let kubelets = Kubelets::new(api.clone());
        let arguments = json!([
            "server",
            "--flannel-backend",
            "wireguard-native",
            "--flannel-external-ip",
            "--node-external-ip",
            CONTROL_PLANE_ADDRESS,
        ]);
        let control_plane = kubelets.start(Registration {
            name: CONTROL_PLANE.to_owned(),
            labels: [(ROLE.to_owned(), "true".to_owned())].into(),
            annotations: json!({
                "k3s.io/node-args": arguments.to_string(),
                "flannel.alpha.coreos.com/backend-type": "wireguard",
                "flannel.alpha.coreos.com/public-ip": CONTROL_PLANE_ADDRESS,
                "flannel.alpha.coreos.com/public-ip-overwrite": CONTROL_PLANE_ADDRESS,
            }),
            taints: vec![json!({"key": ROLE, "effect": "NoSchedule"})],
            address: CONTROL_PLANE_ADDRESS.to_owned(),
            external_address: Some(CONTROL_PLANE_ADDRESS.to_owned()),
            version: K3S_VERSION.to_owned(),
            hardware: Hardware::SMALL,
            flags: Vec::new(),
        });
        let k3s = Arc::new(Self {
            api,
            kubelets,
            _control_plane: control_plane.expect("the control plane's Node"),
            hardware: Mutex::default(),
            passwords: Mutex::default(),
            refusals: Mutex::default(),
            firewall: Mutex::default(),
            observer: Mutex::default(),
        });
        for address in [(CONTROL_PLANE_ADDRESS, 6443), (INSTALLER_ADDRESS, 443)] {
            let k3s = k3s.clone();
            add_address(address.0);
            IDENTITY.serve(address, move |exchange| k3s.answer(exchange));
        }
        k3s
    }

    /// Why agents were turned away, each reason once.
    pub fn refusals(&self) -> Vec<String> {
        lock(&self.refusals).clone()
    }

    /// From now on, the server hangs up on an address that `admits` does not.
    pub fn set_firewall(&self, admits: impl Fn(&str) -> bool + Send + Sync + 'static) {
        *lock(&self.firewall) = Some(Arc::new(admits));
    }

    /// Is called with the path of each request from a machine, before it is answered. The
    /// installer's is `/`.
    pub fn observe(&self, observer: impl Fn(&str) + Send + Sync + 'static) {
        *lock(&self.observer) = Some(Arc::new(observer));
    }

    pub(crate) fn set_hardware(&self, address: &str, hardware: Hardware) {
        lock(&self.hardware).insert(address.to_owned(), hardware);
    }

    fn answer(&self, exchange: &mut Exchange) -> io::Result<()> {
        let caller = exchange.caller.to_string();
        let (observer, firewall) = (lock(&self.observer).clone(), lock(&self.firewall).clone());
        if let Some(observer) = observer {
            observer(&exchange.path);
        }
        match exchange.path.as_str() {
            "/" => exchange.reply(200, include_str!("../scripts/k3s-installer")),
            _ if firewall.is_some_and(|admits| !admits(&caller)) => Ok(()),
            "/ping" => exchange.reply(200, "pong"),
            "/v1-k3s/agent" => match self.admit(&caller, &exchange.body) {
                Ok(_kubelet) => {
                    exchange.reply(200, "Running kubelet\n")?;
                    exchange.wait_for_hang_up();
                    Ok(())
                }
                Err(why) => {
                    let mut refusals = lock(&self.refusals);
                    if !refusals.contains(&why) {
                        refusals.push(why.clone());
                    }
                    exchange.reply(403, &format!("{why}\n"))
                }
            },
            _ => exchange.reply(404, "not found"),
        }
    }

    /// The real API server judges a bootstrap token.
    fn accepts(&self, token: &str) -> bool {
        let review = json!({"spec": {"token": token.strip_prefix(token_prefix())}});
        let answer =
            self.api.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", Some(review));
        let groups = answer.unwrap_or_default()["status"]["user"]["groups"].take();
        token == join_token()
            || groups.as_array().is_some_and(|it| it.contains(&json!("system:bootstrappers")))
    }

    fn admit(&self, address: &str, request: &str) -> Result<Arc<Kubelet>, String> {
        let [token, password, version, config] = request.splitn(4, '\n').collect::<Vec<_>>()[..]
        else {
            return Err("the agent has no token file or no config.yaml".to_owned());
        };

        let config = Config::merge(config)?;
        let name = config.node_name;
        let mut passwords = lock(&self.passwords);
        let node = self.api.get(kind::NODE, &name).unwrap_or_default();
        let known = passwords.get(&name).filter(|(_, uid)| text(&node, "/metadata/uid") == uid);
        // While its Node exists, an agent that has joined shows its kubelet's certificate.
        if known.is_none_or(|(known, _)| known != password) && !self.accepts(token) {
            return Err(format!("not authorized with the token {token}"));
        }
        if known.is_some_and(|(known, _)| known != password) {
            return Err(format!("Node password rejected, duplicate hostname {name}"));
        }
        let kubelet = self.kubelets.start(Registration {
            name: name.clone(),
            labels: config.node_label.iter().map(|label| key_and_value(label)).collect(),
            annotations: json!({}),
            taints: config.node_taint.iter().map(|text| taint(text)).collect(),
            address: config.node_ip.map_or(address.to_owned(), |address| address.to_string()),
            external_address: config.node_external_ip.map(|address| address.to_string()),
            version: version.to_owned(),
            hardware: lock(&self.hardware).get(address).copied().unwrap_or(Hardware::SMALL),
            flags: config.kubelet_arg,
        })?;
        passwords.insert(name, (password.to_owned(), kubelet.node_uid.clone()));
        Ok(kubelet)
    }
}

fn key_and_value(text: &str) -> (String, String) {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    (key.to_owned(), value.to_owned())
}

fn taint(text: &str) -> Value {
    let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
    let (key, value) = key_and_value(pair);
    json!({"key": key, "value": value, "effect": effect})
}
