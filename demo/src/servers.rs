//! Servers that accept the operator's SSH steps, and then register as nodes.

use std::collections::BTreeMap;
use std::future::ready;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use geass_host::SystemRandom;
use geass_host::transport::Boxed;
use geass_operator::Operator;
use geass_operator::ssh::{
    Failure, HostKeyCheck, KeyPair, Session, Ssh, Step, StepFailure, Target, fingerprint,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::objects::{Objects, now};
use crate::{failed, locked, text};

const INSTALL_TIME: Duration = Duration::from_secs(2);
/// Of a server whose size no cloud states: vCPUs and MiB.
const USUAL_SIZE: (u64, u64) = (4, 8192);

pub struct Servers {
    /// That of every server of the user's own.
    own_key: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By address: the host key that the operator put there.
    keys: BTreeMap<String, String>,
    /// Each agent that has started and not registered, with its address and its settings.
    started: Vec<(String, Value)>,
    registered: u32,
}

/// A Ready K3s node of that many vCPUs and MiB. `number` chooses its pods' range.
pub fn node(name: &str, address: &str, (vcpus, memory): (u64, u64), number: u32) -> Value {
    let room = json!({"cpu": format!("{}m", (vcpus * 1000).saturating_sub(100)), "memory": format!("{}Mi", memory * 9 / 10), "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"},
            "annotations": {"flannel.alpha.coreos.com/backend-type": "wireguard", "flannel.alpha.coreos.com/public-ip": address},
        },
        "spec": {"podCIDR": format!("10.{}.{}.0/24", 42 + number / 256 % 200, number % 256)},
        "status": {
            "allocatable": room, "capacity": room, "nodeInfo": {"kubeletVersion": "v1.34.3+k3s1"},
            "addresses": [{"type": "ExternalIP", "address": address}, {"type": "InternalIP", "address": address}],
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now()}],
        },
    })
}

impl Servers {
    pub fn new() -> geass_app::Result<Self> {
        Ok(Self {
            own_key: KeyPair::generate(&SystemRandom).map_err(failed)?.public,
            state: Arc::default(),
        })
    }

    pub fn register(&self, objects: &Objects, operator: &Operator) {
        let state = &mut *locked(&self.state);
        for (address, settings) in state.started.drain(..) {
            let name = text(&settings["node-name"]);
            let machine = operator.view().members.get(name).and_then(|it| it.spec.cloud.clone());
            let size = machine.and_then(|machine| {
                let mut markets = operator
                    .markets()
                    .into_iter()
                    .filter(|it| it.connection == machine.connection_ref);
                markets.find_map(|it| Some(it.offer(&machine.size, false)?.size.clone()))
            });
            state.registered += 1;
            let room = size.as_ref().map_or(USUAL_SIZE, |it| (it.vcpus.into(), it.memory_mib));
            let mut node = node(name, &address, room, state.registered);
            let list = |key: &str| settings[key].as_array().into_iter().flatten().map(text);
            let labels = &mut node["metadata"]["labels"];
            labels["kubernetes.io/arch"] = json!(size.unwrap_or_default().arch);
            list("node-label+")
                .filter_map(|it| it.split_once('='))
                .for_each(|(key, value)| labels[key] = json!(value));
            let taints =
                list("node-taint+").filter_map(|it| it.rsplit_once(':')).map(|(rest, effect)| {
                    let (key, value) = rest.split_once('=').unwrap_or((rest, ""));
                    json!({"key": key, "value": value, "effect": effect})
                });
            node["spec"]["taints"] = taints.collect();
            objects.add(node);
        }
    }
}

struct Login {
    state: Arc<Mutex<State>>,
    host: String,
    host_key: String,
    settings: Mutex<Value>,
}

impl Ssh for Servers {
    fn connect<'a>(&'a self, target: &'a Target) -> Boxed<'a, Result<Box<dyn Session>, Failure>> {
        let replaced = locked(&self.state).keys.get(&target.host).cloned();
        let host_key = match &target.host_key {
            HostKeyCheck::Pinned(keys) => {
                replaced.filter(|it| keys.contains(it)).or(keys.first().cloned())
            }
            HostKeyCheck::Fingerprint(approved)
                if fingerprint(&self.own_key).as_ref() != Some(approved) =>
            {
                None
            }
            _ => Some(self.own_key.clone()),
        };
        let login = |host_key| -> Box<dyn Session> {
            Box::new(Login {
                state: self.state.clone(),
                host: target.host.clone(),
                host_key,
                settings: Mutex::default(),
            })
        };
        let refusal = || Failure {
            message: "ssh dial: the host key is not the key that was approved".into(),
            unreachable: false,
        };
        Box::pin(ready(host_key.map(login).ok_or_else(refusal)))
    }
}

impl Login {
    async fn answer(&self, step: &Step) -> &'static str {
        let input = step.input.as_ref().map_or("", ExposeSecret::expose_secret);
        match step.name {
            "read-facts" => return "Interface: eth0",
            "open-host-firewall" => return "no host firewall is active",
            "check-overlay" => return "Overlay: answered",
            "read-probes" => return "packets 3 bytes 99",
            "install-agent" => tokio::time::sleep(INSTALL_TIME).await,
            "write-config" => {
                *locked(&self.settings) = serde_saphyr::from_str(input).unwrap_or_default()
            }
            "replace-host-key" => locked(&self.state)
                .keys
                .extend(KeyPair::from_private(input).map(|it| (self.host.clone(), it.public))),
            "start-agent" => {
                locked(&self.state).started.push((self.host.clone(), locked(&self.settings).take()))
            }
            _ => {}
        }
        ""
    }
}

impl Session for Login {
    fn host_key(&self) -> Option<String> {
        Some(self.host_key.clone())
    }

    fn address(&self) -> IpAddr {
        self.host.parse().unwrap_or([198, 51, 100, 250].into())
    }

    fn run<'a>(
        &'a self,
        step: &'a Step,
        _: &'a [SecretString],
    ) -> Boxed<'a, Result<String, StepFailure>> {
        Box::pin(async move { Ok(self.answer(step).await.to_owned()) })
    }

    fn send_datagram<'a>(&'a self, _: u16, _: &'a [u8]) -> Boxed<'a, std::io::Result<()>> {
        Box::pin(ready(Ok(())))
    }
}
