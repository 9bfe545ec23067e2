use std::net::Ipv4Addr;

use geass_model::Timestamp;
use geass_resources::{marks, timestamp};
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::requests::requests;
use super::rules::{HostPort, NodeRules, PeerRules};
use super::{Labels, annotation, flag};
use crate::reason::{Anchor, Obstacle};
use crate::resources::Resources;

const MIRROR: &str = "kubernetes.io/config.mirror";

/// The scheduler's words, in lower case, for a volume that a new node would not reach.
const VOLUME_ELSEWHERE: [&str; 5] = [
    "volume node affinity conflict",
    "persistentvolume's node affinity",
    "no available volume zone",
    "available persistent volumes to bind",
    "readwriteoncepod",
];
/// And for a claim that is missing, unbound or going.
const CLAIM_UNBOUND: [&str; 2] = ["persistentvolumeclaim", "non-existent pv"];

/// What matters of a pod, in far less memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// Where it is bound.
    pub node: Option<String>,
    /// Set while it runs the cluster's DNS, on the pod network.
    pub dns_address: Option<Ipv4Addr>,
    /// It has been asked to stop.
    pub terminating: bool,
    /// A DaemonSet's, static or finished: a drain leaves it.
    pub goes_with_node: bool,
    /// A quantity that cannot be read. An API server lets none through; a file may have one.
    pub flaw: Option<String>,
    pub(crate) finished: bool,
    pub(crate) scheduling: Scheduling,
    /// Why the planner cannot tell where it would fit, or why no new node would help.
    pub(crate) obstacle: Option<Obstacle>,
    /// Why it should not be moved.
    pub anchor: Option<Anchor>,
    pub(crate) labels: Labels,
    pub(crate) requests: Resources,
    pub(crate) ports: Vec<HostPort>,
    pub(crate) nodes: NodeRules,
    pub(crate) peers: PeerRules,
}

/// How far the scheduler has come with a pod that is not bound.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Scheduling {
    #[default]
    Untried,
    /// Untried, and to be planned for as if it had waited.
    Assumed,
    Gated,
    /// Other pods are being preempted for it on this node.
    Nominated(String),
    Refused {
        since: Option<Timestamp>,
        /// Only one node showed that its volume is elsewhere; the others were merely full. Without
        /// that node it would look like a pod that needs room.
        by_one_node: bool,
    },
}

impl Pod {
    /// For a pod from a file, which no scheduler has seen: plans for it as if it had waited.
    /// Says whether it is such a pod.
    pub fn assume_waited(&mut self) -> bool {
        let untried = self.is_pending() && self.scheduling == Scheduling::Untried;
        if untried {
            self.scheduling = Scheduling::Assumed;
        }
        untried
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.node.is_none() && self.would_move()
    }

    /// Whether it needs another node when its own goes. One that is stopping has its successor.
    pub(crate) fn would_move(&self) -> bool {
        !self.goes_with_node && !self.terminating
    }

    pub(crate) fn refused_since(&self) -> Option<Timestamp> {
        match self.scheduling {
            Scheduling::Refused { since, .. } => since,
            _ => None,
        }
    }

    pub fn full_name(&self) -> String {
        [&self.namespace, "/", &self.name].concat()
    }

    fn named(metadata: &ObjectMeta) -> Self {
        let namespace = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        Self {
            namespace: namespace.unwrap_or("default").to_owned(),
            name: metadata.name.clone().unwrap_or_default(),
            ..Self::default()
        }
    }

    fn read_spec(&mut self, spec: &core::PodSpec, status: Option<&core::PodStatus>) {
        match requests(spec, status) {
            Ok(requests) => self.requests = requests,
            Err(flaw) => self.flaw = Some(flaw),
        }
        self.ports = HostPort::all_of(spec);
        self.peers = PeerRules::of(spec, &self.namespace, &self.labels);
        if !self.goes_with_node {
            self.nodes = NodeRules::of(spec);
        }
        let claims_devices = spec.resource_claims.as_ref().is_some_and(|all| !all.is_empty());
        self.obstacle = (self.flaw.is_some().then_some(Obstacle::UnreadableRequest))
            .or(claims_devices.then_some(Obstacle::DeviceClaim))
            .or(self.peers.needs_namespace_labels().then_some(Obstacle::NamespaceLabels));
    }

    fn read_verdict(&mut self, spec: &core::PodSpec, status: Option<&core::PodStatus>) {
        let mut conditions = status.into_iter().flat_map(|it| it.conditions.iter().flatten());
        let refusal = conditions.find(|it| {
            it.type_ == "PodScheduled"
                && it.status == "False"
                && matches!(it.reason.as_deref(), None | Some("Unschedulable"))
        });
        let nominated = status.and_then(|status| status.nominated_node_name.clone());
        if spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty()) {
            self.scheduling = Scheduling::Gated;
        } else if let Some(node) = nominated.filter(|node| !node.is_empty()) {
            self.scheduling = Scheduling::Nominated(node);
        } else if let Some(refusal) = refusal {
            let message = refusal.message.as_deref().unwrap_or_default().to_lowercase();
            let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
            self.obstacle = (says(&VOLUME_ELSEWHERE).then_some(Obstacle::VolumeElsewhere))
                .or(says(&CLAIM_UNBOUND).then_some(Obstacle::ClaimUnbound))
                .or(self.obstacle);
            let from_one_node = |clause: &str| {
                clause.starts_with(" 1 node(s)")
                    && VOLUME_ELSEWHERE.iter().any(|it| clause.contains(it))
            };
            self.scheduling = Scheduling::Refused {
                since: refusal.last_transition_time.as_ref().map(timestamp),
                by_one_node: says(&["insufficient"])
                    && message.split([':', ',']).any(from_one_node),
            };
        }
    }
}

impl From<&core::Pod> for Pod {
    fn from(source: &core::Pod) -> Self {
        let (metadata, status) = (&source.metadata, source.status.as_ref());
        let no_spec = core::PodSpec::default();
        let spec = source.spec.as_ref().unwrap_or(&no_spec);
        let mut owners = metadata.owner_references.iter().flatten();
        let controller = owners.find(|owner| owner.controller == Some(true));
        let phase = status.and_then(|status| status.phase.as_deref());

        let mut pod = Self::named(metadata);
        pod.node = spec.node_name.clone().filter(|name| !name.is_empty());
        pod.terminating = metadata.deletion_timestamp.is_some();
        pod.finished = matches!(phase, Some("Succeeded" | "Failed"));
        pod.goes_with_node = pod.finished
            || annotation(metadata, MIRROR).is_some()
            || controller.is_some_and(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"));
        if pod.finished {
            return pod;
        }
        pod.labels = metadata.labels.clone().unwrap_or_default();
        pod.read_spec(spec, status);
        let is_dns = pod.labels.get("k8s-app").is_some_and(|name| name == "kube-dns");
        if is_dns && phase == Some("Running") && !pod.terminating && spec.host_network != Some(true)
        {
            pod.dns_address = status.and_then(|status| status.pod_ip.as_ref()?.parse().ok());
        }
        if pod.is_pending() {
            pod.read_verdict(spec, status);
        }
        pod.anchor = match flag(metadata, marks::SAFE_TO_EVICT) {
            Some(true) => None,
            Some(false) => Some(Anchor::NotSafeToEvict),
            None if controller.is_none() => Some(Anchor::NoController),
            None => (spec.volumes.iter().flatten().find_map(data_on_node))
                .or((pod.namespace == "kube-system").then_some(Anchor::SystemPod)),
        };
        pod
    }
}

fn data_on_node(volume: &core::Volume) -> Option<Anchor> {
    let on_disk =
        |dir: &core::EmptyDirVolumeSource| dir.medium.as_deref().is_none_or(str::is_empty);
    if volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some() {
        Some(Anchor::VolumeClaim)
    } else if volume.host_path.is_some() {
        Some(Anchor::HostPath)
    } else {
        volume.empty_dir.as_ref().is_some_and(on_disk).then_some(Anchor::EmptyDir)
    }
}

/// The pod that a DaemonSet would put on a new node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonSet {
    pub pod: Pod,
}

impl From<&apps::DaemonSet> for DaemonSet {
    fn from(source: &apps::DaemonSet) -> Self {
        let mut pod = Pod::named(&source.metadata);
        if let Some(template) = source.spec.as_ref().map(|spec| &spec.template) {
            pod.labels =
                template.metadata.as_ref().and_then(|it| it.labels.clone()).unwrap_or_default();
            template.spec.iter().for_each(|spec| pod.read_spec(spec, None));
        }
        pod.goes_with_node = true;
        Self { pod }
    }
}
