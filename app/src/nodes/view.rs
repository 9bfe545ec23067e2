//! What is shown of a node: its `GeassNode`, its Kubernetes node, or both.

use std::collections::BTreeMap;

use geass_model::unknown_name;
use geass_planner::Node;
use geass_resources::{
    GeassNode, NodePhase, NodeSpec, NodeStatus, Placement, Role, Storage, marks,
};
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::error::{Error, Result};
use crate::kubernetes::Kubernetes;
use crate::placement::placement_on;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NodeView {
    pub name: String,
    pub role: Role,
    /// `None`, like `spec` and `status`, for a node without a `GeassNode`.
    pub phase: Option<NodePhase>,
    pub pool: Option<String>,
    pub ephemeral: bool,
    pub address: Option<String>,
    pub placement: Placement,
    /// `None` until it has registered.
    pub kubernetes: Option<Registered>,
    pub spec: Option<NodeSpec>,
    pub status: Option<NodeStatus>,
    /// For a change of its placement to say what it is based on.
    pub version: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Registered {
    pub ready: bool,
    pub cordoned: bool,
    pub version: String,
}

pub fn phase(node: &GeassNode) -> NodePhase {
    if node.is_deleted() { NodePhase::Deleting } else { node.phase() }
}

type Pair<'a> = (Option<&'a GeassNode>, Option<&'a Node>);

pub(super) fn pairs<'a>(ours: &'a [GeassNode], nodes: &'a [Node]) -> BTreeMap<String, Pair<'a>> {
    let mut pairs = BTreeMap::<String, Pair>::new();
    ours.iter().for_each(|it| pairs.entry(it.name_any()).or_default().0 = Some(it));
    nodes.iter().for_each(|it| pairs.entry(it.name.clone()).or_default().1 = Some(it));
    pairs
}

pub async fn all(kubernetes: &Kubernetes, of_pool: Option<&str>) -> Result<Vec<NodeView>> {
    let views = |ours: &[GeassNode], nodes: &[Node]| {
        let wanted = pairs(ours, nodes).into_iter().filter(|(_, (ours, node))| {
            of_pool.is_none() || pool(*ours, *node).as_deref() == of_pool
        });
        wanted.map(|(name, (ours, node))| NodeView::new(name, ours, node)).collect()
    };
    if let Some(state) = &kubernetes.state {
        return Ok(views(&state.objects.members, &state.objects.nodes));
    }
    let (ours, nodes): (Vec<GeassNode>, Vec<core::Node>) =
        tokio::try_join!(kubernetes.list(), kubernetes.list())?;
    Ok(views(&ours, &Vec::from_iter(nodes.iter().map(Node::from))))
}

pub async fn one(kubernetes: &Kubernetes, name: &str) -> Result<NodeView> {
    let (ours, node) =
        tokio::try_join!(kubernetes.find(name), kubernetes.find::<core::Node>(name))?;
    if ours.is_none() && node.is_none() {
        let all = all(kubernetes, None).await?;
        let unknown = unknown_name("node", name, all.iter().map(|view| view.name.as_str()));
        return Err(Error::from(unknown).code(Code::NotFound));
    }
    Ok(NodeView::new(name.to_owned(), ours.as_ref(), node.as_ref().map(Node::from).as_ref()))
}

fn label<'a>(node: Option<&'a Node>, key: &str) -> Option<&'a str> {
    node?.labels.get(key).map(String::as_str)
}

pub(super) fn role(ours: Option<&GeassNode>, node: Option<&Node>) -> Role {
    let by_label = label(node, marks::CONTROL_PLANE).map_or(Role::Worker, |_| Role::ControlPlane);
    ours.map_or(by_label, |it| it.spec.role)
}

pub(super) fn pool(ours: Option<&GeassNode>, node: Option<&Node>) -> Option<String> {
    ours.map_or(label(node, marks::POOL), GeassNode::pool).map(str::to_owned)
}

pub(super) fn placement(ours: Option<&GeassNode>, node: Option<&Node>) -> Placement {
    let declared = ours.and_then(|it| it.spec.placement.clone());
    declared.or_else(|| node.map(placement_on)).unwrap_or_default()
}

/// Of the placement alone, since a node's object changes with every heartbeat.
pub(super) fn version(placement: &Placement) -> String {
    crate::version::of(&serde_json::json!(placement))
}

impl NodeView {
    fn new(name: String, ours: Option<&GeassNode>, node: Option<&Node>) -> Self {
        let (spec, placement) = (ours.map(|ours| &ours.spec), placement(ours, node));
        let own_address = ours.and_then(|ours| {
            let of_machine = |it: &geass_resources::CloudStatus| {
                it.public_ipv4.clone().or_else(|| it.private_ipv4.clone())
            };
            ours.machine().and_then(of_machine).or_else(|| ours.spec.eip.clone())
        });
        let registered =
            |it: &Node| it.external_addresses.first().or(it.internal_addresses.first()).cloned();
        Self {
            name,
            role: role(ours, node),
            phase: ours.map(phase),
            pool: pool(ours, node),
            ephemeral: spec.map_or(label(node, marks::STORAGE) == Some("none"), |it| {
                it.storage == Storage::None
            }),
            address: own_address.or_else(|| registered(node?)),
            version: version(&placement),
            placement,
            kubernetes: node.map(Registered::new),
            spec: spec.cloned(),
            status: ours.map(|ours| ours.status.clone().unwrap_or_default()),
        }
    }
}

impl Registered {
    pub(super) fn new(node: &Node) -> Self {
        Self { ready: node.ready, cordoned: node.cordoned, version: node.version.clone() }
    }
}
