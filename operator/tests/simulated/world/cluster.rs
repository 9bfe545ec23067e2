//! Stand-ins for the servers, their kubelets, the scheduler and one Deployment's controller.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use geass_operator::ssh::{Failure, HostKeyCheck, Target, fingerprint};
use geass_operator::store::Kind;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::overlay::{BACKEND, CONTROL_PLANE, VERSION};
use super::{Shared, TOKEN, text};

const REGISTERS_AFTER: Duration = Duration::from_secs(15);
const NOT_READY_AFTER: Duration = Duration::from_secs(40);

/// Millicores and MiB.
pub type Room = (u64, u64);

#[derive(Default)]
pub struct Cluster {
    agents: BTreeMap<String, Agent>,
    /// What a real node of each size offers.
    pub offers: BTreeMap<String, Room>,
    /// The pods that the controller keeps, by the start of their names.
    pub wanted: BTreeMap<String, Room>,
    made_pods: u64,
    /// K3s installs, and cannot reach the control plane.
    pub never_register: bool,
    /// SSH is refused.
    pub closed: bool,
    pub control_plane_blocks_overlay: bool,
    pub nodes_block_overlay: bool,
    pub runs_ufw: bool,
    /// By host and step: what that step was last sent.
    pub inputs: BTreeMap<(String, &'static str), String>,
    /// By node: its agent's settings.
    pub settings: BTreeMap<String, Value>,
    /// Nodes whose kubelet has stopped reporting.
    pub silent: BTreeSet<String>,
    /// Pods are made with a disruption budget that allows nothing.
    pub budget_spent: bool,
    /// As a starting operator reads them.
    pub volumes: BTreeMap<String, geass_planner::Volume>,
    /// The host key of the user's own servers.
    pub own_servers_key: String,
    /// By a machine's id and first host key, since some clouds use an id again.
    pub replaced_keys: BTreeMap<(String, String), String>,
    pub last_token: String,
    pub installs: u32,
    pub uninstalls: u32,
    seen_version: u64,
}

/// A server that was logged in to.
#[derive(Clone)]
pub struct Server {
    /// At the cloud; `None` for a server of the user's.
    machine_id: Option<String>,
    pub node_name: Option<String>,
    pub host: String,
    pub host_key: String,
    /// The host key in its user data.
    first_key: String,
    offers: Room,
}

struct Agent {
    server: Server,
    node: Value,
    installed_at: Instant,
    registered: bool,
    reported_at: Instant,
    ready: bool,
}

impl Cluster {
    pub fn dial(&self, shared: &Shared, target: &Target) -> Result<Server, Failure> {
        let failure =
            |why: &str| Failure { message: format!("ssh dial: {why}"), unreachable: true };
        let host = target.host.clone();
        if self.closed {
            return Err(failure("connection refused"));
        }
        if host.ends_with(".example") {
            if matches!(&target.host_key, HostKeyCheck::Fingerprint(key) if Some(key) != fingerprint(&self.own_servers_key).as_ref())
            {
                return Err(failure("the host key is not the key that was approved"));
            }
            let (host_key, first_key) = (self.own_servers_key.clone(), String::new());
            return Ok(Server {
                machine_id: None,
                node_name: None,
                host,
                host_key,
                first_key,
                offers: (4000, 8000),
            });
        }
        let (id, machine) = shared.cloud.machine_at(&host).ok_or(failure("timed out"))?;
        let user_data = machine["userData"].as_str().unwrap();
        assert!(!user_data.contains(TOKEN));
        let HostKeyCheck::Pinned(pins) = &target.host_key else { panic!("no host key is checked") };
        // The host key comes after the login key.
        let mut words = user_data.split(['"', '\'', '\n']);
        let first_key =
            words.rfind(|it| it.starts_with("ssh-ed25519 ")).unwrap_or_default().to_owned();
        let host_key =
            self.replaced_keys.get(&(id.clone(), first_key.clone())).unwrap_or(&first_key).clone();
        if !pins.contains(&host_key) {
            return Err(failure("the host key is not the one that Geass put there"));
        }
        let offers = self.offers[machine["size"].as_str().unwrap()];
        let node_name =
            shared.cloud.machines().into_iter().find(|(_, it)| *it == id).map(|(name, _)| name);
        Ok(Server { machine_id: Some(id), node_name, host, host_key, first_key, offers })
    }

    pub fn replace_host_key(&mut self, server: &Server, key: &str) {
        let id = server.machine_id.clone().expect("only a machine's host key is replaced");
        self.replaced_keys.insert((id, server.first_key.clone()), key.to_owned());
    }

    /// Each with the first address of its pods' range.
    pub fn servers(&self) -> impl Iterator<Item = (&str, &Server)> {
        self.agents.values().map(|agent| {
            (text(&agent.node["spec"]["podCIDR"]).trim_end_matches("/24"), &agent.server)
        })
    }

    pub fn install(&mut self, server: &Server, settings: &Value, token: &str) {
        token.clone_into(&mut self.last_token);
        let (_, token) = token.split_once("::").unwrap();
        assert_eq!(Vec::from_iter(token.split('.').map(str::len)), [6, 16]);
        let is_exposed = server.machine_id.is_some() && server.host_key == server.first_key;
        assert!(!is_exposed, "the token is sent to the host key of the user data");
        self.installs += 1;
        let (name, (cpu, memory)) = (&text(&settings["node-name"]).to_owned(), server.offers);
        self.settings.insert(name.clone(), settings.clone());
        let list = |key: &str| settings[key].as_array().into_iter().flatten().map(text);
        let pair = |text: &str| {
            text.split_once('=')
                .map_or((text.to_owned(), String::new()), |(a, b)| (a.into(), b.into()))
        };
        let mut labels = json!(list("node-label+").map(pair).collect::<BTreeMap<_, _>>());
        let taints = list("node-taint+").map(|taint| {
            let (rest, effect) = taint.rsplit_once(':').unwrap();
            let (key, value) = pair(rest);
            geass_resources::Taint { key, value, effect: effect.to_owned() }
        });
        let range = format!("10.{}.{}.0/24", 42 + self.installs / 256, self.installs % 256);
        labels["kubernetes.io/hostname"] = json!(name);
        let room =
            json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi"), "pods": "110"});
        let password = server.machine_id.as_ref().unwrap_or(&server.host);
        let node = json!({
            "metadata": {"name": name, "labels": labels, "annotations": {"password": password, BACKEND: "wireguard"}},
            "spec": {"taints": Vec::from_iter(taints), "podCIDR": range},
            "status": {"allocatable": room, "capacity": room, "nodeInfo": {"kubeletVersion": VERSION}},
        });
        let (server, now) = (server.clone(), Instant::now());
        let agent = Agent {
            server,
            node,
            installed_at: now,
            registered: false,
            reported_at: now,
            ready: false,
        };
        self.agents.insert(name.clone(), agent);
    }

    pub fn uninstall(&mut self, server: &Server) {
        self.uninstalls += 1;
        self.agents.retain(|_, agent| agent.server.host != server.host);
    }

    /// After etcd was put back. As a real kubelet, none whose Node is missing registers again.
    pub fn report_again(&mut self, shared: &Shared) {
        for name in shared.api.names(Kind::Node).into_iter().filter(|name| name != CONTROL_PLANE) {
            let is_ready = self.agents.get(&name).is_some_and(|agent| agent.ready);
            let status = if is_ready { "True" } else { "Unknown" };
            let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": shared.api.stamp()});
            shared.api.patch(Kind::Node, &name, json!({"status": {"conditions": [condition]}}));
        }
    }

    pub fn tick(&mut self, shared: &Shared) {
        self.report(shared);
        if shared.api.version() != self.seen_version {
            self.seen_version = shared.api.version();
            self.keep_pods(shared);
        }
    }

    fn report(&mut self, shared: &Shared) {
        let api = &shared.api;
        let ids: BTreeSet<_> = shared.cloud.machines().into_iter().map(|(_, id)| id).collect();
        self.agents.retain(|name, agent| {
            let id = agent.server.machine_id.as_ref();
            let exists = id.is_none_or(|id| ids.contains(id));
            let reports = exists && !self.never_register && !self.silent.contains(name);
            if reports {
                agent.reported_at = Instant::now();
            }
            if reports && !agent.registered && agent.installed_at.elapsed() >= REGISTERS_AFTER {
                let password = |node: &Value| node["metadata"]["annotations"]["password"].clone();
                let old = api.get(Kind::Node, name);
                if old.is_none() {
                    api.create(Kind::Node, agent.node.clone());
                }
                // K3s refuses another machine under the name of a node that still exists.
                agent.registered =
                    old.as_ref().is_none_or(|old| password(old) == password(&agent.node));
                // Kubernetes gives a Node its range once, and an agent reads it from there.
                if let Some(old) = old.filter(|_| agent.registered) {
                    agent.node["spec"]["podCIDR"] = old["spec"]["podCIDR"].clone();
                }
            }
            let ready = agent.registered && agent.reported_at.elapsed() < NOT_READY_AFTER;
            if ready != agent.ready && api.get(Kind::Node, name).is_some() {
                let status = if ready { "True" } else { "Unknown" };
                let condition =
                    json!({"type": "Ready", "status": status, "lastTransitionTime": api.stamp()});
                api.patch(Kind::Node, name, json!({"status": {"conditions": [condition]}}));
            }
            agent.ready = ready;
            exists || ready
        });
    }

    /// To be called after changing `wanted`.
    pub fn keep_pods(&mut self, shared: &Shared) {
        let api = &shared.api;
        if self.wanted.is_empty() && api.names(Kind::Pod).is_empty() {
            return;
        }
        let nodes = api.all(Kind::Node);
        let up = self.agents.iter().filter(|(name, it)| it.ready && nodes.contains_key(*name));
        let mut free: BTreeMap<_, _> =
            up.map(|(name, it)| (name.clone(), it.server.offers)).collect();
        let (mut missing, mut waiting) = (self.wanted.clone(), Vec::new());
        let is_of_deployment =
            |(_, pod): &(String, Value)| pod["metadata"]["ownerReferences"].is_array();
        for (name, pod) in api.all(Kind::Pod).into_iter().filter(is_of_deployment) {
            let (replica, node) =
                (name.rsplit_once('.').unwrap().0, pod["spec"]["nodeName"].as_str());
            let lives = pod["metadata"]["deletionTimestamp"].is_null()
                && node.is_none_or(|node| free.contains_key(node));
            match (lives.then(|| missing.remove(replica)).flatten(), node) {
                (None, _) => api.erase(Kind::Pod, &name),
                (Some(needs), None) => waiting.push((name, needs)),
                (Some((cpu, memory)), Some(node)) => {
                    let room = free.get_mut(node).unwrap();
                    *room = (room.0 - cpu, room.1 - memory);
                }
            }
        }
        for (replica, needs) in missing {
            self.made_pods += 1;
            let name = format!("{replica}.{}", self.made_pods);
            api.create(Kind::Pod, pod(&name, needs, self.budget_spent, &api.stamp()));
            waiting.push((name, needs));
        }
        free.retain(|name, _| {
            let spec = &nodes[name]["spec"];
            spec["unschedulable"] != true
                && !spec["taints"].to_string().contains(geass_resources::marks::STARTING)
        });
        // Like the real scheduler, it spreads pods out.
        for (name, (cpu, memory)) in waiting {
            let fitting = free.iter_mut().filter(|(_, room)| room.0 >= cpu && room.1 >= memory);
            if let Some((node, room)) = fitting.max_by_key(|(_, room)| **room) {
                *room = (room.0 - cpu, room.1 - memory);
                let conditions = [json!({"type": "PodScheduled", "status": "True"})];
                let status = json!({"phase": "Running", "conditions": conditions});
                api.patch(Kind::Pod, &name, json!({"spec": {"nodeName": node}, "status": status}));
            }
        }
    }
}

fn pod(name: &str, (cpu, memory): Room, budget_spent: bool, now: &Value) -> Value {
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true,
    });
    let labels = json!({"budget": if budget_spent { "spent" } else { "none" }});
    let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
    json!({
        "metadata": {"name": name, "namespace": "default", "labels": labels, "ownerReferences": [owner]},
        "spec": {
            "containers": [{"name": "web", "resources": {"requests": requests}}],
            "tolerations": [{"key": "geass.dev/ephemeral", "operator": "Exists"}],
        },
        "status": {
            "phase": "Pending",
            "conditions": [{
                "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
                "message": "0/1 nodes are available: 1 Insufficient cpu.", "lastTransitionTime": now,
            }],
        },
    })
}
