//! What a cluster does for a real Node once it has registered: K3s's cloud controller, and flannel.
//! With kubeadm it also starts kube-proxy, in place of the DaemonSet.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::flannel::Flannel;
use crate::k3s::ROLE;
use crate::k3s_config::{AGENT_FOLDER, Config, kube_proxy_set_up};
use crate::wait::keep_doing;
use crate::{Api, K3s, Shell, kind, lock, text};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

pub struct NodeServices {
    api: Api,
    k3s: Arc<K3s>,
    /// By machine id, as a kubelet reports it, or by name for a control plane Node.
    hosts: Mutex<BTreeMap<String, Shell>>,
    /// By the Node's UID.
    overlay: Mutex<BTreeMap<String, Flannel>>,
    /// Why a node's services did not start, by name.
    pub errors: Mutex<BTreeMap<String, String>>,
}

impl NodeServices {
    pub fn start(api: Api, k3s: Arc<K3s>) -> Arc<Self> {
        let services = Arc::new(Self {
            api,
            k3s,
            hosts: Mutex::default(),
            overlay: Mutex::default(),
            errors: Mutex::default(),
        });
        keep_doing(&services, Self::tend);
        services
    }

    pub fn add_host(&self, key: &str, host: &Shell) {
        lock(&self.hosts).insert(key.to_owned(), host.clone());
    }

    fn tend(&self) {
        let Ok(list) =
            self.api.request("GET", &format!("{}?resourceVersion=0", kind::NODE.0), None)
        else {
            return;
        };
        let nodes = list["items"].as_array().map_or(&[][..], Vec::as_slice);
        let mut overlay = lock(&self.overlay);
        overlay.retain(|uid, _| nodes.iter().any(|node| text(node, "/metadata/uid") == uid));
        for node in nodes.iter().filter(|node| node["spec"]["podCIDR"].is_string()) {
            let (name, uid) = (text(node, "/metadata/name"), text(node, "/metadata/uid"));
            if !overlay.contains_key(uid) && !lock(&self.errors).contains_key(name) {
                match self.start_for(node) {
                    Ok(flannel) => overlay.extend(flannel.map(|it| (uid.to_owned(), it))),
                    Err(why) => drop(lock(&self.errors).insert(name.to_owned(), why)),
                }
            }
        }
        overlay.values_mut().for_each(|flannel| flannel.follow(nodes));
    }

    /// `None` if it is too early.
    fn start_for(&self, node: &Value) -> Result<Option<Flannel>, String> {
        let (name, distribution) = (text(node, "/metadata/name"), self.k3s.distribution);
        let host = |key| lock(&self.hosts).get(key).cloned();
        let flannel = |host: &Shell, addresses| {
            Flannel::start(&self.api, distribution, node, host, addresses)
        };
        let Some(internal) = address(node, "InternalIP") else { return Ok(None) };
        if let Some(host) = &host(name) {
            return flannel(host, (internal, address(node, "ExternalIP"))).map(Some);
        }
        let Some(host) = &host(text(node, "/status/nodeInfo/machineID")) else { return Ok(None) };
        let flannel = match self.k3s.real_agent(name) {
            Some(config) if self.initialize(node, internal, &config).is_err() => return Ok(None),
            Some(config) => {
                let address = host.try_run(&format!("cat {AGENT_FOLDER}/flannel-address"))?;
                let external = config.node_external_ip.map(|address| address.to_string());
                Flannel::start(
                    &self.api,
                    distribution,
                    node,
                    host,
                    (address.trim(), external.as_deref()),
                )?
            }
            None => {
                let server = format!("https://{}:6443", distribution.advertised_address());
                host.try_run(&format!(
                    "{}; systemctl start kube-proxy",
                    kube_proxy_set_up(&server)
                ))?;
                flannel(host, (host.try_run(&interface_address(internal))?.trim(), None))?
            }
        };
        flannel.connect_pods()?;
        Ok(Some(flannel))
    }

    /// As K3s's cloud controller does. It fails if the Node has changed meanwhile.
    fn initialize(
        &self,
        node: &Value,
        internal: &str,
        config: &Config,
    ) -> Result<Value, (u16, String)> {
        let name = &config.node_name;
        let path = format!("{}/{name}", kind::NODE.0);
        let mut node = node.clone();
        if let Some(taints) = node["spec"]["taints"].as_array_mut() {
            taints.retain(|taint| taint["key"] != UNINITIALIZED);
        }
        if self.k3s.is_server(name) {
            node["metadata"]["labels"][ROLE] = "true".into();
        }
        let set_if_absent = |value: &mut Value, default: String| {
            if value.is_null() {
                *value = default.into();
            }
        };
        set_if_absent(&mut node["spec"]["providerID"], format!("k3s://{name}"));
        set_if_absent(
            &mut node["metadata"]["labels"]["node.kubernetes.io/instance-type"],
            "k3s".to_owned(),
        );
        self.api.request("PUT", &path, Some(node))?;
        let mut addresses = vec![json!({"type": "InternalIP", "address": internal})];
        addresses
            .extend(config.node_external_ip.map(|it| json!({"type": "ExternalIP", "address": it})));
        addresses.push(json!({"type": "Hostname", "address": name}));
        self.api.request(
            "PATCH",
            &format!("{path}/status"),
            Some(json!({"status": {"addresses": addresses}})),
        )
    }
}

/// Shell text that prints that address, or that of the default route if only `lo` has it.
fn interface_address(address: &str) -> String {
    format!(
        "if ip -o address show dev lo to {address} | grep -q .; then
          ip -o route get 192.0.2.1 | sed 's/.* src //; s/ .*//'
        else echo {address}; fi"
    )
}

fn address<'a>(node: &'a Value, kind: &str) -> Option<&'a str> {
    let mut addresses = node["status"]["addresses"].as_array()?.iter();
    addresses.find(|address| address["type"] == kind)?["address"].as_str()
}
