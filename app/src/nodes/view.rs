//! What is shown of a node: its `GeassNode`, its Kubernetes node, or both.

use std::collections::BTreeMap;

use geass_model::unknown_name;
use geass_resources::{
    GeassNode, NodePhase, NodeSpec, NodeStatus, Placement, Role, Storage, marks,
};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::kubernetes::Kubernetes;
use crate::placement::placement_on;

#[derive(Serialize, JsonSchema)]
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
}

#[derive(Serialize, JsonSchema)]
pub struct Registered {
    pub ready: bool,
    pub cordoned: bool,
    pub version: String,
}

pub fn phase(node: &GeassNode) -> NodePhase {
    if node.is_deleted() { NodePhase::Deleting } else { node.phase() }
}

pub async fn all(kubernetes: &Kubernetes) -> Result<Vec<NodeView>> {
    let (ours, nodes): (Vec<GeassNode>, Vec<Node>) =
        tokio::try_join!(kubernetes.list(), kubernetes.list())?;
    let mut pairs = BTreeMap::<String, (Option<&GeassNode>, Option<&Node>)>::new();
    ours.iter().for_each(|it| pairs.entry(it.name_any()).or_default().0 = Some(it));
    nodes.iter().for_each(|it| pairs.entry(it.name_any()).or_default().1 = Some(it));
    Ok(pairs.into_iter().map(|(name, (ours, node))| NodeView::new(name, ours, node)).collect())
}

pub async fn one(kubernetes: &Kubernetes, name: &str) -> Result<NodeView> {
    let (ours, node) = tokio::try_join!(kubernetes.find(name), kubernetes.find(name))?;
    if ours.is_none() && node.is_none() {
        let all = all(kubernetes).await?;
        return Err(unknown_name("node", name, all.iter().map(|view| view.name.as_str())).into());
    }
    Ok(NodeView::new(name.to_owned(), ours.as_ref(), node.as_ref()))
}

impl NodeView {
    fn new(name: String, ours: Option<&GeassNode>, node: Option<&Node>) -> Self {
        let label = |key: &str| node.and_then(|node| node.labels().get(key)).map(String::as_str);
        let spec = ours.map(|ours| &ours.spec);
        let own_address = ours.and_then(|ours| {
            let of_machine = |it: &geass_resources::CloudStatus| {
                it.public_ipv4.clone().or_else(|| it.private_ipv4.clone())
            };
            ours.machine().and_then(of_machine).or_else(|| ours.spec.eip.clone())
        });
        let by_label = label(marks::CONTROL_PLANE).map_or(Role::Worker, |_| Role::ControlPlane);
        let declared = spec.and_then(|spec| spec.placement.clone());
        Self {
            name,
            role: spec.map_or(by_label, |spec| spec.role),
            phase: ours.map(phase),
            pool: ours.map_or(label(marks::POOL), GeassNode::pool).map(str::to_owned),
            ephemeral: spec
                .map_or(label(marks::STORAGE) == Some("none"), |it| it.storage == Storage::None),
            address: own_address.or_else(|| registered_address(node?)),
            placement: declared.or_else(|| node.map(placement_on)).unwrap_or_default(),
            kubernetes: node.map(Registered::new),
            spec: spec.cloned(),
            status: ours.map(|ours| ours.status.clone().unwrap_or_default()),
        }
    }
}

impl Registered {
    fn new(node: &Node) -> Self {
        let status = node.status.as_ref();
        let mut conditions = status.into_iter().flat_map(|it| it.conditions.iter().flatten());
        Self {
            ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            cordoned: node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)),
            version: status
                .and_then(|it| Some(it.node_info.clone()?.kubelet_version))
                .unwrap_or_default(),
        }
    }
}

fn registered_address(node: &Node) -> Option<String> {
    let addresses = node.status.as_ref()?.addresses.as_ref()?;
    let of_type = |wanted: &str| addresses.iter().find(|it| it.type_ == wanted);
    of_type("ExternalIP").or_else(|| of_type("InternalIP")).map(|it| it.address.clone())
}
