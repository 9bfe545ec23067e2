//! Stands in for the K3s server, and for the site that serves its installer.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::control_plane::{API_SERVER_ADDRESS, add_names};
use crate::https::{Exchange, IDENTITY, forward, is_curl};
use crate::isolation::add_address;
use crate::k3s_config::{Config, merge};
use crate::k3s_servers::Servers;
use crate::kubelet::{Hardware, Kubelet, Kubelets, Registration};
use crate::{Api, CONTROL_PLANE, CONTROL_PLANE_ADDRESS, Distribution, kind, lock, text};

pub const SERVER_URL: &str = "https://192.0.2.1:6443";
const SERVER_LOGIN: &str = "server:FakeJoinSecretOfTheTestCluster";
pub(crate) const ROLE: &str = "node-role.kubernetes.io/control-plane";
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
    pub(crate) distribution: Distribution,
    control_planes: Mutex<Vec<Arc<Kubelet>>>,
    /// By node name.
    real_agents: Mutex<BTreeMap<String, Config>>,
    /// By address.
    hardware: Mutex<BTreeMap<String, Hardware>>,
    /// By node name: its password, and the Node that it lasts as long as. A real kubelet makes its
    /// Node later, so there any Node of that name will do.
    passwords: Mutex<BTreeMap<String, (String, Option<String>)>>,
    servers: Mutex<Servers>,
    refusals: Mutex<Vec<String>>,
    firewall: Hook<bool>,
    observer: Hook<()>,
}

impl K3s {
    pub(crate) fn start(api: Api, distribution: Distribution) -> Arc<Self> {
        let kubelets = Kubelets::new(api.clone());
        let (internal, external) =
            (distribution.internal_address(), distribution.flag("node-external-ip"));
        let control_plane =
            kubelets.start(control_plane_node(CONTROL_PLANE, distribution, internal, external));
        let k3s = Arc::new(Self {
            api,
            kubelets,
            distribution,
            control_planes: Mutex::new(vec![control_plane.expect("the control plane's Node")]),
            real_agents: Mutex::default(),
            hardware: Mutex::default(),
            passwords: Mutex::default(),
            servers: Mutex::default(),
            refusals: Mutex::default(),
            firewall: Mutex::default(),
            observer: Mutex::default(),
        });
        for address in BTreeSet::from([CONTROL_PLANE_ADDRESS, internal]) {
            // As with K3s, the supervisor and the API server share a port.
            let divert = move |socket| {
                if distribution.is_k3s() && is_curl(&socket) {
                    return Some(socket);
                }
                forward(&socket, API_SERVER_ADDRESS).ok();
                None
            };
            let k3s = k3s.clone();
            add_address(address);
            IDENTITY.serve_some((address, 6443), divert, move |exchange| k3s.answer(exchange));
        }
        let installer = k3s.clone();
        add_address(INSTALLER_ADDRESS);
        IDENTITY.serve((INSTALLER_ADDRESS, 443), move |exchange| installer.answer(exchange));
        k3s
    }

    /// Registers one more control plane Node, which has only that public address.
    pub fn add_control_plane(&self, name: &str, address: &str) {
        let external = self.distribution.flag("node-external-ip").map(|_| address);
        let node = control_plane_node(name, self.distribution, address, external);
        lock(&self.control_planes).push(self.kubelets.start(node).expect("a Node"));
    }

    /// Takes away the stand-in Node, so that the cluster has only the servers that are installed later.
    pub(crate) fn remove_control_plane(&self) {
        lock(&self.control_planes).clear();
        self.api.delete(kind::NODE, CONTROL_PLANE);
    }

    pub(crate) fn is_server(&self, node: &str) -> bool {
        lock(&self.servers).versions.contains_key(node)
    }

    /// Each start of a server on a real node, as `NAME VERSION`.
    pub fn server_starts(&self) -> Vec<String> {
        lock(&self.servers).starts.clone()
    }

    /// The token that those servers have, and the one for agents.
    pub fn server_tokens(&self) -> Option<[String; 2]> {
        lock(&self.servers).tokens()
    }

    /// The settings with which the agent of a real node last started.
    pub(crate) fn real_agent(&self, node: &str) -> Option<Config> {
        lock(&self.real_agents).get(node).cloned()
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
            "/cacerts" => exchange.reply(200, &IDENTITY.authority_pem),
            "/v1-k3s/agent" => match self.start_light_kubelet(&caller, &exchange.body) {
                Ok(_kubelet) => {
                    exchange.reply(200, "Running kubelet\n")?;
                    exchange.wait_for_hang_up();
                    Ok(())
                }
                Err(why) => self.refuse(exchange, &why),
            },
            "/v1-k3s/config" => match self.admit(&exchange.body) {
                Ok((config, _)) => {
                    lock(&self.real_agents).insert(config.node_name.clone(), config.clone());
                    exchange.reply(200, &config.for_real_agent())
                }
                Err(why) => self.refuse(exchange, &why),
            },
            "/v1-k3s/etcd" => exchange.reply(200, lock(&self.servers).etcd_address()),
            "/v1-k3s/server" => match lock(&self.servers).admit(&exchange.body) {
                Ok(server) => {
                    add_names(&self.api.kubeconfig.with_file_name(""), &server.names);
                    lock(&self.real_agents).insert(server.node.node_name.clone(), server.node);
                    exchange.reply(200, &server.answer)
                }
                Err(why) => self.refuse(exchange, &why),
            },
            _ => exchange.reply(404, "not found"),
        }
    }

    fn refuse(&self, exchange: &mut Exchange, why: &str) -> io::Result<()> {
        let mut refusals = lock(&self.refusals);
        if !refusals.iter().any(|known| known == why) {
            refusals.push(why.to_owned());
        }
        exchange.reply(403, &format!("{why}\n"))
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

    /// Gives the agent's settings and its version.
    fn admit(&self, request: &str) -> Result<(Config, String), String> {
        let [token, password, version, config] = request.splitn(4, '\n').collect::<Vec<_>>()[..]
        else {
            return Err("the agent has no token file or no config.yaml".to_owned());
        };
        let config = Config::of(merge(config)?)?;
        let name = &config.node_name;
        let mut passwords = lock(&self.passwords);
        let node = self.api.get(kind::NODE, name);
        let known = passwords.get(name).filter(|(_, uid)| {
            node.is_some_and(|node| {
                uid.as_ref().is_none_or(|uid| text(&node, "/metadata/uid") == uid)
            })
        });
        // While its Node exists, an agent that has joined shows its kubelet's certificate.
        if known.is_none_or(|(known, _)| known != password) && !self.accepts(token) {
            return Err(format!("not authorized with the token {token}"));
        }
        if known.is_some_and(|(known, _)| known != password) {
            return Err(format!("Node password rejected, duplicate hostname {name}"));
        }
        passwords.insert(name.clone(), (password.to_owned(), None));
        Ok((config, version.to_owned()))
    }

    fn start_light_kubelet(&self, address: &str, request: &str) -> Result<Arc<Kubelet>, String> {
        let (config, version) = self.admit(request)?;
        let kubelet = self.kubelets.start(Registration {
            name: config.node_name.clone(),
            labels: config.labels(),
            annotations: json!({}),
            taints: config.taints(),
            address: config.node_ip.map_or(address.to_owned(), |address| address.to_string()),
            external_address: config.node_external_ip.map(|address| address.to_string()),
            version,
            hardware: lock(&self.hardware).get(address).copied().unwrap_or(Hardware::SMALL),
            flags: config.kubelet_arg,
        })?;
        let mut passwords = lock(&self.passwords);
        passwords.entry(config.node_name).and_modify(|it| it.1 = Some(kubelet.node_uid.clone()));
        Ok(kubelet)
    }
}

fn control_plane_node(
    name: &str,
    distribution: Distribution,
    internal: &str,
    external: Option<&str>,
) -> Registration {
    let mut annotations = distribution.flannel_annotations(internal, external);
    if let Some(arguments) = distribution.node_args() {
        annotations["k3s.io/node-args"] = arguments.into();
    }
    let role = if distribution.is_k3s() { "true" } else { "" };
    Registration {
        name: name.to_owned(),
        labels: [(ROLE.to_owned(), role.to_owned())].into(),
        annotations,
        taints: vec![json!({"key": ROLE, "effect": "NoSchedule"})],
        address: internal.to_owned(),
        external_address: external.map(str::to_owned),
        version: distribution.kubelet_version().to_owned(),
        hardware: Hardware::SMALL,
        flags: Vec::new(),
    }
}
