//! Shows what an operation is about to do, and asks.

use geass_app::Result;
use geass_app::consent::{ClusterPlan, Departure, Effect, Teardown, Upgrade};

use crate::input;
use crate::output::{details, joined, note, optional, printable, table};

/// Goes on only with `--yes`, or a yes at the keyboard.
pub async fn ask(effect: &Effect, yes: bool) -> Result<()> {
    let (lines, question) = describe(effect);
    lines.into_iter().for_each(note);
    input::require_consent(yes, &question).await
}

/// The lines to read first, and the question.
pub fn describe(effect: &Effect) -> (Vec<String>, String) {
    let mut lines = Vec::new();
    let question = match effect {
        Effect::InstallDriver { id, version, signed_by, upgrade } => {
            lines.push(match signed_by {
                Some(key) => format!("\nSigned by the trusted key {key}."),
                None => "\nIts signature is not checked, because no key is trusted; see `geass drivers trust`.".into(),
            });
            if let Some(Upgrade { from, added, removed }) = upgrade {
                let is_same = added.is_empty() && removed.is_empty();
                let same = if is_same { " the same permissions." } else { "" };
                lines.push(printable(&format!("Compared with version {from}:{same}")));
                lines.extend(list('+', added).chain(list('-', removed)));
            }
            format!("Install {id} {version}?")
        }
        Effect::ApproveDriver { id, permissions } => {
            lines.push(printable(&format!("The {id} driver now also asks to:")));
            lines.extend(list('+', permissions));
            "Allow that?".to_owned()
        }
        Effect::ConfirmCredentials { connection } => {
            lines.push(format!(
                "The new credentials of {connection} see none of its machines. Geass will take those for \
                 gone, and a pool replaces them; if they exist in another account, they go on billing there."
            ));
            "Use the new credentials?".to_owned()
        }
        Effect::DeleteMachine { machine } => {
            format!("Delete {machine} with its disk? This cannot be undone.")
        }
        Effect::CreateCluster(plan) => {
            lines.push(describe_plan(plan));
            format!("Create the cluster {}?", plan.name)
        }
        Effect::UpgradeCluster { name, from, to, image, .. } if from == to => {
            format!("Upgrade the operator of {name} to {image}?")
        }
        Effect::UpgradeCluster { name, from, to, image, nodes } => {
            lines.extend(nodes_table(nodes));
            format!(
                "Upgrade {name} from {from} to {to}, with the operator {image}? The servers restart one \
                 at a time. Then the pools' nodes ({}) are replaced, each deleted with its disk, unless a \
                 volume or a pod keeps it.",
                nodes.len()
            )
        }
        Effect::DeleteCluster { name, machines, own_server, volumes } => {
            lines.extend(list('-', machines));
            lines.extend(
                own_server.iter().map(|it| format!("K3s and all its data are removed from {it}.")),
            );
            if !volumes.is_empty() {
                lines.push("These volumes are a storage driver's. A disk at a cloud stays and bills, unless you delete its claim first:".into());
                lines.extend(list('!', volumes));
            }
            format!(
                "Delete the cluster {name}, with its machines ({}) and their disks? This cannot be undone.",
                machines.len()
            )
        }
        Effect::UpdatePool { name, cluster, count, nodes, teardown } => {
            lines.extend(nodes_table(nodes));
            format!(
                "Change the pool {name} of {cluster}, and remove {count} of these nodes? For each, {}.",
                fate(*teardown, false)
            )
        }
        Effect::RollPool { name, cluster, nodes } => {
            lines.extend(nodes_table(nodes));
            format!(
                "Roll the pool {name} of {cluster}? These nodes may hold data, and each machine is deleted with its disk, unless a volume or a pod keeps it."
            )
        }
        Effect::DeletePool { name, cluster, nodes, teardown, ignore_disruption_budgets } => {
            lines.extend(nodes_table(nodes));
            let (count, fate) = (nodes.len(), fate(*teardown, *ignore_disruption_budgets));
            format!(
                "Delete the pool {name} of {cluster}, with its nodes ({count})? For each, {fate}."
            )
        }
        Effect::RemoveNode { node, cluster, teardown, ignore_disruption_budgets } => {
            lines.extend(nodes_table(std::slice::from_ref(node)));
            let fate = fate(*teardown, *ignore_disruption_budgets);
            format!("Remove the node {} from {cluster}? Then {fate}.", node.name)
        }
    };
    (lines, printable(&question))
}

fn describe_plan(plan: &ClusterPlan) -> String {
    let bought = plan.server_size.as_ref().map(|size| match size.memory_mib {
        0 => format!("{} of {}", plan.servers, size.id),
        mib => format!(
            "{} of {} ({} vCPUs, {:.0} GiB)",
            plan.servers,
            size.id,
            size.vcpus,
            mib as f64 / 1024.0
        ),
    });
    let size = plan.pool_size.as_deref().unwrap_or("the cheapest sizes for the pods");
    let price = plan.monthly.as_ref().map(|it| {
        let (first, most, currency) = (it.at_first, it.at_most, &it.currency);
        format!("about {first:.2} {currency} at first, and at most {most:.2} {currency}, at list prices without tax or traffic")
    });
    details([
        ("Cloud", joined([&plan.cloud].into_iter().chain(&plan.region))),
        ("K3s", plan.version.clone().unwrap_or_else(|| "its stable release".into())),
        (
            "Servers",
            bought.unwrap_or_else(|| format!("your own, {}", optional(plan.own_server.as_ref()))),
        ),
        ("Open there", joined(plan.open.iter().map(|it| it.replace('=', " from ")))),
        (
            "Pool",
            format!("{}, {} to {} nodes of {size}", plan.pool, plan.min_nodes, plan.max_nodes),
        ),
        ("Each month", price.unwrap_or_else(|| "not known: the cloud states no prices".into())),
    ])
}

fn list(sign: char, permissions: &[String]) -> impl Iterator<Item = String> {
    permissions.iter().map(move |it| printable(&format!("  {sign} {it}")))
}

fn nodes_table(nodes: &[Departure]) -> Option<String> {
    let rows = nodes.iter().map(|Departure { name, machine, pods, data, kept_by }| {
        let data = match (&data[..], pods) {
            ([], Some(_)) => "no".to_owned(),
            ([], None) => "unknown".to_owned(),
            _ => format!("yes: {}", joined(data)),
        };
        let pods = pods.map_or_else(|| "unknown".to_owned(), |count| count.to_string());
        [name.clone(), optional(machine.as_ref()), pods, data, optional(kept_by.as_ref())]
    });
    let headings = ["NODE", "MACHINE", "PODS", "MAY HOLD DATA", "STAYS FOR NOW"];
    (!nodes.is_empty()).then(|| table(headings, rows))
}

fn fate(teardown: Teardown, ignore_budgets: bool) -> String {
    let then = match teardown {
        Teardown::Untouched => return "only its GeassNode goes".to_owned(),
        Teardown::Uninstalled => {
            "Kubernetes is taken off the server, which wipes its local volumes"
        }
        Teardown::Abandoned => "its machine is left, and goes on billing",
        Teardown::Deleted => "its machine is deleted with its disk",
    };
    let how =
        if ignore_budgets { " for at most five minutes, past any disruption budget" } else { "" };
    format!("the node is drained{how}, and {then}")
}
