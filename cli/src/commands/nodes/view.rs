//! What is shown of a node: its `GeassNode`, its Kubernetes node, or both.

use std::collections::BTreeMap;

use geass_app::Result;
use geass_app::kubernetes::Kubernetes;
use geass_model::{Name, unknown_name};
use geass_resources::{
    GeassNode, NodePhase, NodeSpec, NodeStatus, Placement, Role, Storage, marks,
};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::Serialize;

use super::tag::placement_on;
use crate::commands::placement;
use crate::context::Context;
use crate::output::{details, joined, optional, printable, table, time, yes_no};

#[derive(Serialize)]
pub struct NodeView {
    name: String,
    role: Role,
    /// `None`, like `spec` and `status`, for a node without a `GeassNode`.
    phase: Option<NodePhase>,
    pub pool: Option<String>,
    ephemeral: bool,
    address: Option<String>,
    placement: Placement,
    /// `None` until it has registered.
    kubernetes: Option<Registered>,
    spec: Option<NodeSpec>,
    status: Option<NodeStatus>,
}

#[derive(Serialize)]
struct Registered {
    ready: bool,
    cordoned: bool,
    version: String,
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

pub async fn list(context: &Context, pool: Option<&Name>) -> Result<()> {
    let mut views = all(&context.kubernetes().await?).await?;
    views.retain(|view| pool.is_none_or(|pool| view.pool.as_deref() == Some(pool.as_str())));
    let rows = views.iter().map(|view| {
        [
            view.name.clone(),
            format!("{:?}", view.role),
            view.phase(),
            view.health(),
            optional(view.pool.as_ref()),
            yes_no(view.ephemeral),
            optional(view.address.as_ref()),
            optional(view.placement.region.as_ref()),
            joined(view.placement.tags.iter().map(placement::describe_tag)),
        ]
    });
    let headings =
        ["NAME", "ROLE", "PHASE", "KUBERNETES", "POOL", "EPHEMERAL", "ADDRESS", "REGION", "TAGS"];
    context.output.show(&views, || table(headings, rows))
}

pub async fn show(context: &Context, kubernetes: &Kubernetes, name: &str) -> Result<()> {
    let (ours, node) = tokio::try_join!(kubernetes.find(name), kubernetes.find(name))?;
    if ours.is_none() && node.is_none() {
        let all = all(kubernetes).await?;
        return Err(unknown_name("node", name, all.iter().map(|view| view.name.as_str())).into());
    }
    let view = NodeView::new(name.to_owned(), ours.as_ref(), node.as_ref());
    context.output.show(&view, || view.describe())
}

pub fn members_table(views: &[NodeView]) -> String {
    let rows = views.iter().map(|view| {
        let status = view.status.clone().unwrap_or_default();
        [
            view.name.clone(),
            view.phase(),
            view.health(),
            optional(status.cloud.as_ref().and_then(|it| it.instance_id.as_ref())),
            optional(status.cloud.as_ref().map(|it| &it.size)),
            optional(view.address.as_ref()),
            optional(status.message.lines().next()),
        ]
    });
    table(["NODE", "PHASE", "KUBERNETES", "MACHINE", "SIZE", "ADDRESS", "MESSAGE"], rows)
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

    fn phase(&self) -> String {
        optional(self.phase.map(|phase| format!("{phase:?}")))
    }

    fn health(&self) -> String {
        optional(self.kubernetes.as_ref().map(|node| {
            let ready = if node.ready { "Ready" } else { "NotReady" };
            format!("{ready}{}", if node.cordoned { ", cordoned" } else { "" })
        }))
    }

    fn describe(&self) -> String {
        let (spec, status) = (self.spec.as_ref(), self.status.clone().unwrap_or_default());
        let (cloud, machine) = (spec.and_then(|spec| spec.cloud.as_ref()), status.cloud.as_ref());
        let login = spec.and_then(|spec| {
            let (user, secret) = (spec.ssh_user.as_ref()?, &spec.ssh_key_secret_ref.as_ref()?.name);
            Some(format!("{user}, port {}, with the Secret {secret}", spec.ssh_port))
        });
        let problem =
            status.problem.map(|it| format!("{it:?}, since {}", time(status.problem_since)));
        let region =
            machine.map_or(cloud.and_then(|it| it.region.as_ref()), |it| it.region.as_ref());
        let (summary, rest) = status.message.split_once('\n').unwrap_or((&status.message, ""));
        let overview = details([
            ("Name", self.name.clone()),
            ("Role", format!("{:?}", self.role)),
            ("Phase", self.phase.map_or_else(|| "not added by Geass".to_owned(), |_| self.phase())),
            ("Since", time(status.phase_since)),
            ("Message", summary.to_owned()),
            ("Problem", optional(problem)),
            ("Kubernetes", self.health()),
            ("Version", optional(self.kubernetes.as_ref().map(|node| &node.version))),
            ("Cluster", optional(spec.map(|spec| &spec.cluster_ref.name))),
            ("Pool", optional(self.pool.as_ref())),
            ("Ephemeral", yes_no(self.ephemeral)),
            ("Placement", placement::describe(&self.placement)),
            ("Address", optional(self.address.as_ref())),
            ("SSH", optional(login)),
            ("Connection", optional(cloud.map(|cloud| &cloud.connection_ref))),
            ("Size", optional(machine.map(|it| &it.size).or(cloud.map(|it| &it.size)))),
            ("Region", optional(region)),
            ("Machine", optional(machine.and_then(|it| it.instance_id.as_ref()))),
            ("State", optional(machine.and_then(|it| it.state))),
            ("Private IPv4", optional(machine.and_then(|it| it.private_ipv4.as_ref()))),
        ]);
        let logs = status.logs.clone().unwrap_or_default();
        let blocks = [
            ("The rest of the message", rest),
            ("The end of the cloud-init log", &logs.cloud_init),
            ("The end of the K3s log", &logs.k3s),
        ];
        let blocks = blocks.into_iter().filter(|(_, text)| !text.trim().is_empty());
        blocks.fold(overview, |all, (title, text)| format!("{all}\n\n{title}:\n{}", indented(text)))
    }
}

/// A machine wrote the text, so it may not act on the terminal or pass for Geass's own lines.
fn indented(text: &str) -> String {
    let lines = text.lines().map(|line| format!("  {}", printable(&line.replace('\t', "    "))));
    lines.collect::<Vec<_>>().join("\n")
}

impl Registered {
    fn new(node: &Node) -> Self {
        let status = node.status.as_ref();
        let mut conditions = status.into_iter().flat_map(|it| it.conditions.iter().flatten());
        Self {
            ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            cordoned: node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)),
            version: optional(status.and_then(|it| Some(&it.node_info.as_ref()?.kubelet_version))),
        }
    }
}

fn registered_address(node: &Node) -> Option<String> {
    let addresses = node.status.as_ref()?.addresses.as_ref()?;
    let of_type = |wanted: &str| addresses.iter().find(|it| it.type_ == wanted);
    of_type("ExternalIP").or_else(|| of_type("InternalIP")).map(|it| it.address.clone())
}
