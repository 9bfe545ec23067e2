use std::collections::BTreeMap;

use geass_app::nodes::NodeView;
use geass_planner::Outdated;
use geass_resources::Placement;

use crate::output::{details, joined, optional, printable, table, time, yes_no};

pub fn nodes_table(views: &[NodeView]) -> String {
    let rows = views.iter().map(|view| {
        [
            view.name.clone(),
            format!("{:?}", view.role),
            phase(view),
            health(view),
            optional(view.pool.as_ref()),
            yes_no(view.ephemeral),
            optional(view.address.as_ref()),
            optional(view.placement.region.as_ref()),
            joined(&view.placement.tags),
            version(view),
            image(view),
        ]
    });
    let headings = [
        "NAME",
        "ROLE",
        "PHASE",
        "KUBERNETES",
        "POOL",
        "EPHEMERAL",
        "ADDRESS",
        "REGION",
        "TAGS",
        "VERSION",
        "IMAGE",
    ];
    table(headings, rows)
}

fn version(view: &NodeView) -> String {
    optional(view.kubernetes.as_ref().map(|node| &node.version))
}

fn image(view: &NodeView) -> String {
    let machine = view.spec.as_ref().and_then(|spec| spec.cloud.as_ref());
    optional(machine.map(|it| it.image.as_deref().unwrap_or("default")))
}

pub fn members_table(views: &[NodeView], outdated: &BTreeMap<String, Outdated>) -> String {
    let rows = views.iter().map(|view| {
        let status = view.status.clone().unwrap_or_default();
        [
            view.name.clone(),
            phase(view),
            health(view),
            optional(status.cloud.as_ref().and_then(|it| it.instance_id.as_ref())),
            optional(status.cloud.as_ref().map(|it| &it.size)),
            optional(view.address.as_ref()),
            version(view),
            image(view),
            optional(outdated.get(&view.name).map(|why| format!("{why:?}").to_lowercase())),
            optional(status.message.lines().next()),
        ]
    });
    table(
        [
            "NODE",
            "PHASE",
            "KUBERNETES",
            "MACHINE",
            "SIZE",
            "ADDRESS",
            "VERSION",
            "IMAGE",
            "OUTDATED",
            "MESSAGE",
        ],
        rows,
    )
}

fn phase(view: &NodeView) -> String {
    optional(view.phase.map(|phase| format!("{phase:?}")))
}

fn health(view: &NodeView) -> String {
    optional(view.kubernetes.as_ref().map(|node| {
        let ready = if node.ready { "Ready" } else { "NotReady" };
        format!("{ready}{}", if node.cordoned { ", cordoned" } else { "" })
    }))
}

pub fn describe(view: &NodeView) -> String {
    let (spec, status) = (view.spec.as_ref(), view.status.clone().unwrap_or_default());
    let (cloud, machine) = (spec.and_then(|spec| spec.cloud.as_ref()), status.cloud.as_ref());
    let login = spec.and_then(|spec| {
        let (user, secret) = (spec.ssh_user.as_ref()?, &spec.ssh_key_secret_ref.as_ref()?.name);
        Some(format!("{user}, port {}, with the Secret {secret}", spec.ssh_port))
    });
    let problem = status.problem.map(|it| format!("{it:?}, since {}", time(status.problem_since)));
    let region = machine.map_or(cloud.and_then(|it| it.region.as_ref()), |it| it.region.as_ref());
    let (summary, rest) = status.message.split_once('\n').unwrap_or((&status.message, ""));
    let overview = details([
        ("Name", view.name.clone()),
        ("Role", format!("{:?}", view.role)),
        ("Phase", view.phase.map_or_else(|| "not added by Geass".to_owned(), |_| phase(view))),
        ("Since", time(status.phase_since)),
        ("Message", summary.to_owned()),
        ("Problem", optional(problem)),
        ("Kubernetes", health(view)),
        ("Version", version(view)),
        ("Cluster", optional(spec.map(|spec| &spec.cluster_ref.name))),
        ("Pool", optional(view.pool.as_ref())),
        ("Ephemeral", yes_no(view.ephemeral)),
        ("Placement", describe_placement(&view.placement)),
        ("Address", optional(view.address.as_ref())),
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
        ("The end of the agent's or kubelet's log", &logs.k3s),
    ];
    let blocks = blocks.into_iter().filter(|(_, text)| !text.trim().is_empty());
    blocks.fold(overview, |all, (title, text)| format!("{all}\n\n{title}:\n{}", indented(text)))
}

/// A machine wrote the text, so it may not act on the terminal or pass for Geass's own lines.
fn indented(text: &str) -> String {
    let lines = text.lines().map(|line| format!("  {}", printable(&line.replace('\t', "    "))));
    lines.collect::<Vec<_>>().join("\n")
}

pub fn describe_placement(placement: &Placement) -> String {
    let places = [("region", &placement.region), ("zone", &placement.zone)];
    let places =
        places.into_iter().filter_map(|(what, it)| Some(format!("{what} {}", it.as_ref()?)));
    joined(places.chain(placement.tags.iter().map(|tag| format!("tag {tag}"))))
}
