use askama::Template;
use geass_app::nodes::{Approve, List, ListUsage, NodeView, Remove, Retry, Show};
use geass_resources::{NodePhase, READY, UNAPPROVED_HOST_KEY};

use crate::api::route_of;
use crate::dashboard::action::{Action, Link, command};
use crate::dashboard::format::{self, Badge, Bar, Facts, joined, optional};
use crate::dashboard::listing::{Pager, paged};
use crate::dashboard::visit::{Shown, Visit, page};

pub struct NodeRow {
    pub name: String,
    pub status: Badge,
    pub pool: String,
    pub ephemeral: bool,
    pub size: String,
    pub machine: String,
    pub address: String,
    pub version: String,
    pub note: String,
}

impl NodeRow {
    pub fn new(node: &NodeView) -> Self {
        let machine = node.status.as_ref().and_then(|it| it.cloud.as_ref());
        let asked = node.spec.as_ref().and_then(|it| it.cloud.as_ref());
        Self {
            name: node.name.clone(),
            status: Badge::of_node(node.phase, node.kubernetes.as_ref()),
            pool: optional(node.pool.as_ref()),
            ephemeral: node.ephemeral,
            size: optional(machine.map(|it| &it.size).or(asked.map(|it| &it.size))),
            machine: optional(machine.and_then(|it| it.instance_id.as_ref())),
            address: optional(node.address.as_ref()),
            version: optional(node.kubernetes.as_ref().map(|it| &it.version)),
            note: optional(node.status.as_ref().and_then(|it| it.message.lines().next())),
        }
    }
}

#[derive(Template)]
#[template(path = "nodes.html")]
struct Listing<'a> {
    filter: &'a str,
    rows: Vec<NodeRow>,
    pager: Pager,
}

pub async fn list(visit: Visit) -> Shown {
    let mut all = visit.ask(List { pool: None }).await?;
    all.sort_by_key(|it| it.phase != Some(NodePhase::Failed));
    let (shown, pager) =
        paged(&visit, all, |it| format!("{} {}", it.name, optional(it.address.as_ref())));
    page(
        "Nodes",
        &Listing { filter: visit.get("q"), rows: shown.iter().map(NodeRow::new).collect(), pager },
    )
}

#[derive(Template)]
#[template(path = "node.html")]
struct Details {
    row: NodeRow,
    message: String,
    has_failed: bool,
    facts: Facts,
    bars: Option<[Bar; 3]>,
    logs: Vec<(&'static str, String)>,
    actions: [Action; 2],
    edit: Link,
    /// The command, while its host key waits for approval.
    approval: Option<String>,
}

pub async fn show(visit: Visit) -> Shown {
    let name = visit.subject.as_str();
    let node = visit.ask(Show { name: name.to_owned() }).await?;
    let usage = visit.ask(ListUsage {}).await?.into_iter().find(|it| it.name == name);
    let (row, status) = (NodeRow::new(&node), node.status.clone().unwrap_or_default());
    let (asked, machine) =
        (node.spec.as_ref().and_then(|it| it.cloud.as_ref()), status.cloud.as_ref());
    let (has_failed, foreign) =
        (node.phase == Some(NodePhase::Failed), "Geass did not add this node.");
    let logs = status.logs.unwrap_or_default();
    let logs = [
        ("The end of the cloud-init log", logs.cloud_init),
        ("The end of the agent's log", logs.k3s),
    ];
    let may_approve =
        route_of::<Approve>().is_some_and(|it| it.allows(Some(visit.visitor.caller.role)));
    let body = Details {
        facts: Facts(vec![
            ("Role", format!("{:?}", node.role)),
            ("Since", format::when(status.phase_since)),
            ("Problem", optional(status.problem.map(|it| format!("{it:?}")))),
            ("Kubernetes", row.version.clone()),
            ("Connection", optional(asked.map(|it| &it.connection_ref))),
            ("Size", row.size.clone()),
            ("Cloud region", optional(machine.and_then(|it| it.region.as_ref()))),
            ("Image", optional(asked.and_then(|it| it.image.as_ref()))),
            ("Machine", row.machine.clone()),
            ("Address", row.address.clone()),
            ("Region", optional(node.placement.region.as_ref())),
            ("Site", optional(node.placement.zone.as_ref())),
            ("Tags", joined(&node.placement.tags)),
        ]),
        bars: usage.map(|it| Bar::all(&it.usage)),
        logs: logs.into_iter().filter(|(_, text)| !text.trim().is_empty()).collect(),
        actions: [
            Action::on::<Retry>(&visit, "Retry", ["nodes", "retry"], name)
                .unless(!has_failed, "Only a failed node can be tried again."),
            Action::on::<Remove>(&visit, "Remove", ["nodes", "remove"], name)
                .deleting(name, "/nodes")
                .unless(node.phase.is_none(), foreign),
        ],
        edit: Link::new(&visit, "Edit placement", format!("/usage?edit={name}")),
        approval: (may_approve && status.conditions.reason(READY) == Some(UNAPPROVED_HOST_KEY))
            .then(|| command(&["nodes", "approve", name])),
        message: status.message,
        has_failed,
        row,
    };
    page(name, &body)
}
