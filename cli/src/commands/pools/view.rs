//! Pools as text.

use geass_app::pools::{Pool, PoolDetails};
use geass_planner::Reason;
use geass_resources::{MachineChoice, PoolSpec};

use crate::commands::nodes::view::{describe_placement, members_table};
use crate::output::{details, joined, optional, printable, table, time};

/// The text names this many for each pool; JSON has them all.
const REASONS_SHOWN: usize = 100;

pub fn pools_table(pools: &[Pool]) -> String {
    let headings =
        ["NAME", "PHASE", "SOURCE", "SIZE", "MIN", "MAX", "NODES", "READY", "PER HOUR", "MESSAGE"];
    table(headings, pools.iter().map(row))
}

pub fn describe(pool: &Pool) -> String {
    details(rows(pool))
}

pub fn describe_fully(PoolDetails { pool, warnings, nodes, reasons }: &PoolDetails) -> String {
    let orphans = pool.status.orphans.iter().map(|it| {
        let (name, id, region) = (&it.name, &it.instance_id, &it.region);
        ("Orphan", format!("{name} ({id}) in {region} has no node, and may bill"))
    });
    let warnings = warnings.iter().map(|text| ("Warning", text.clone()));
    let mut text = details(rows(pool).into_iter().chain(orphans).chain(warnings));
    if !nodes.is_empty() {
        text += &format!("\n\n{}", members_table(nodes));
    }
    with_reasons(text, reasons.iter())
}

pub fn with_reasons<'a>(text: String, mut reasons: impl Iterator<Item = &'a Reason>) -> String {
    let shown = reasons.by_ref().take(REASONS_SHOWN);
    let mut lines: Vec<_> = shown.map(|reason| printable(&reason.to_string())).collect();
    if let more @ 1.. = reasons.count() {
        lines.push(format!("and {more} more; -o json has all"));
    }
    if lines.is_empty() { text } else { format!("{text}\n\n{}", lines.join("\n")) }
}

fn phase(pool: &Pool) -> String {
    pool.phase.map_or_else(|| "not seen yet".to_owned(), |phase| format!("{phase:?}"))
}

fn money(pool: &Pool, sum: Option<f64>) -> String {
    let currency = pool.status.machine.as_ref().and_then(|it| it.currency.as_ref());
    optional(sum.map(|sum| format!("{sum:.4} {}", optional(currency)).trim_end().to_owned()))
}

fn row(pool: &Pool) -> [String; 10] {
    let Pool { spec, status, .. } = pool;
    [
        pool.name.clone(),
        phase(pool),
        spec.connection_ref.clone().unwrap_or_else(|| "inventory".to_owned()),
        optional(status.machine.as_ref().map(|it| &it.size).or(spec.size.as_ref())),
        spec.min_nodes.to_string(),
        spec.max_nodes.to_string(),
        status.nodes.to_string(),
        status.ready_nodes.to_string(),
        money(pool, status.estimated_hourly_cost),
        status.message.clone(),
    ]
}

fn rows(pool: &Pool) -> Vec<(&'static str, String)> {
    let Pool { spec, status, .. } = pool;
    let servers = spec.inventory.iter().flat_map(|it| &it.hosts).map(|host| &host.name);
    let pairs = |pairs: &std::collections::BTreeMap<String, String>| {
        joined(pairs.iter().map(|(key, value)| format!("{key}={value}")))
    };
    let in_secret = |reference: &Option<geass_resources::Reference>| {
        optional(reference.as_ref().map(|it| format!("in the Secret {}", it.name)))
    };
    let at_cloud = |text: String| optional(spec.connection_ref.as_ref().map(|_| text));
    let counts =
        format!("{} ({} ready, {} wanted)", status.nodes, status.ready_nodes, status.desired_nodes);
    let failure = status.last_failure.as_ref();
    let failure = failure.map(|text| format!("{} {text}", time(status.last_failure_at)));
    vec![
        ("Name", pool.name.clone()),
        ("Phase", phase(pool)),
        ("Message", status.message.clone()),
        ("Cluster", spec.cluster.clone()),
        ("Connection", optional(spec.connection_ref.as_ref())),
        ("Servers", joined(servers)),
        ("Size", with_fallbacks(spec.size.as_deref(), &spec.fallback_sizes)),
        ("Region", with_fallbacks(spec.region.as_deref(), &spec.fallback_regions)),
        ("Fallback in use", optional(status.machine.as_ref().and_then(fallback))),
        ("Image", optional(spec.image.as_ref())),
        ("Spot", optional(spec.spot.then_some("yes"))),
        ("Address type", at_cloud(format!("{:?}", spec.address_type))),
        ("Settings", pairs(&spec.settings)),
        ("Placement", optional(spec.placement.as_ref().map(describe_placement))),
        (
            "Open ports",
            joined(spec.ports.iter().map(|it| match &it.from[..] {
                [] => it.port.clone(),
                from => format!("{} from {}", it.port, from.join(" ")),
            })),
        ),
        ("Labels", pairs(&spec.options.labels)),
        ("Taints", joined(&spec.options.taints)),
        ("Startup taints", joined(&spec.options.startup_taints)),
        ("Kubelet", pairs(&spec.options.kubelet)),
        ("Agent", pairs(&spec.options.agent)),
        ("Registries", in_secret(&spec.options.registries_secret_ref)),
        ("User data", in_secret(&spec.user_data_secret_ref)),
        ("Storage", format!("{:?}", spec.storage)),
        ("Orphan policy", at_cloud(format!("{:?}", spec.orphan_policy))),
        ("Scaling", scaling(spec)),
        ("Adds", optional(spec.autoscaling.enabled.then(|| adding(spec)))),
        ("Removes", optional(spec.autoscaling.enabled.then(|| removing(spec)))),
        ("Nodes", counts),
        ("A node offers", pairs(&status.node_offers)),
        ("Pods waiting", optional((status.pending_pods > 0).then_some(status.pending_pods))),
        ("Cost per hour", money(pool, status.estimated_hourly_cost)),
        ("At most", money(pool, status.highest_hourly_cost)),
        ("Cost cap", money(pool, spec.max_hourly_cost)),
        ("Last added", time(status.last_scale_up_at)),
        ("Last removed", time(status.last_scale_down_at)),
        ("Last failure", optional(failure)),
        ("Paused until", time(status.paused_until)),
    ]
}

fn with_fallbacks(first: Option<&str>, fallbacks: &[String]) -> String {
    match fallbacks {
        [] => optional(first),
        _ => format!("{}, then {}", first.unwrap_or("the connection's"), joined(fallbacks)),
    }
}

fn fallback(machine: &MachineChoice) -> Option<String> {
    let region = optional(machine.region.as_ref().map(|region| format!(" in {region}")));
    Some(format!("{}{region}, since {}", machine.size, time(Some(machine.fallback_since?))))
}

fn scaling(spec: &PoolSpec) -> String {
    let (min, max) = (spec.min_nodes, spec.max_nodes);
    let suspended = if spec.suspend { "; suspended" } else { "" };
    match spec.autoscaling.enabled {
        true => format!("automatic, from {min} to {max} nodes{suspended}"),
        false => format!("fixed at {min} (at most {max}){suspended}"),
    }
}

fn adding(spec: &PoolSpec) -> String {
    let rule = &spec.autoscaling;
    format!(
        "up to {} at once, when a pod has waited {} s; {} spare",
        rule.max_scale_up, rule.scale_up_delay_seconds, rule.spare_nodes
    )
}

fn removing(spec: &PoolSpec) -> String {
    let rule = &spec.autoscaling;
    let mut terms = vec![
        format!(
            "a node under {}% for {} min",
            rule.scale_down_utilization_percent, rule.scale_down_after_minutes
        ),
        format!("{} min after the last was added", rule.scale_down_delay_after_add_minutes),
    ];
    if rule.min_node_lifetime_minutes > 0 {
        terms.push(format!("at least {} min old", rule.min_node_lifetime_minutes));
    }
    terms.extend(rule.remove_at_end_of_paid_hour.then(|| "as its paid hour ends".to_owned()));
    joined(terms)
}
