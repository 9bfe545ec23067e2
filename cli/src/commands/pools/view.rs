//! Pools as text.

use geass_app::pools::{Pool, PoolDetails};
use geass_planner::Reason;
use geass_resources::{MachineChoice, PoolSpec, Source};

use super::{calendar, spending};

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

pub fn describe_fully(
    PoolDetails { pool, warnings, nodes, outdated, reasons }: &PoolDetails,
) -> String {
    let orphans = pool.status.orphans.iter().map(|it| {
        let (name, id, region) = (&it.name, &it.instance_id, &it.region);
        ("Orphan", format!("{name} ({id}) in {region} has no node, and may bill"))
    });
    let warnings = warnings.iter().map(|text| ("Warning", text.clone()));
    let set_aside =
        pool.status.set_aside.iter().map(|it| {
            ("Set aside", format!("{it}, until {}: {}", time(Some(it.until)), it.message))
        });
    let mut text = details(rows(pool).into_iter().chain(set_aside).chain(orphans).chain(warnings));
    if !nodes.is_empty() {
        text += &format!("\n\n{}", members_table(nodes, outdated));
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
    spending::money(sum, pool.status.cost_currency())
}

fn row(pool: &Pool) -> [String; 10] {
    let Pool { spec, status, .. } = pool;
    [
        pool.name.clone(),
        phase(pool),
        spec.inventory
            .as_ref()
            .map_or_else(|| joined(spec.connections()), |_| "inventory".to_owned()),
        optional(
            status
                .machine
                .as_ref()
                .map(|it| &it.size)
                .or(spec.size.as_ref())
                .map(String::as_str)
                .or(spec.chooses().then_some("chosen")),
        ),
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
    let at_cloud = |text: String| optional(spec.connections().next().map(|_| text));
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
        ("Sources", Vec::from_iter(spec.sources.iter().map(source)).join("; ")),
        ("Requirements", requirements(spec)),
        ("Priority", optional((spec.priority > 0).then_some(spec.priority))),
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
        (
            "Schedules",
            in_zone(
                spec,
                spec.schedules
                    .iter()
                    .map(|it| calendar::describe(&it.window, it.min_nodes, it.max_nodes)),
            ),
        ),
        ("Replaces", at_cloud(replacing(spec))),
        ("Disruption budget", optional(spec.disruption.max_nodes.as_ref())),
        (
            "Disruption windows",
            in_zone(
                spec,
                spec.disruption
                    .windows
                    .iter()
                    .map(|it| calendar::describe(&it.window, None::<u32>, Some(&it.max_nodes))),
            ),
        ),
        ("Nodes", counts),
        (
            "Roll",
            optional((status.outdated_nodes > 0).then(|| {
                format!("{} of {} nodes are outdated", status.outdated_nodes, status.nodes)
            })),
        ),
        ("New nodes run", optional(status.revision.as_ref().and_then(|it| it.version.as_ref()))),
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

fn source(source: &Source) -> String {
    let regions = (!source.regions.is_empty()).then(|| format!("in {}", source.regions.join(" ")));
    let image = source.image.as_ref().map(|image| format!("image {image}"));
    let settings = source.settings.iter().map(|(key, value)| format!("{key}={value}"));
    joined([source.connection_ref.clone()].into_iter().chain(regions).chain(image).chain(settings))
}

/// By their names in a manifest.
fn requirements(spec: &PoolSpec) -> String {
    let fields = serde_json::to_value(&spec.requirements).unwrap_or_default();
    let fields = fields.as_object().into_iter().flatten();
    let floor = (spec.min_on_demand_nodes > 0)
        .then(|| format!("minOnDemandNodes={}", spec.min_on_demand_nodes));
    joined(
        fields
            .map(|(key, value)| format!("{key}={}", value.to_string().replace(['"', '[', ']'], "")))
            .chain(floor),
    )
}

fn in_zone(spec: &PoolSpec, windows: impl Iterator<Item = String>) -> String {
    let text = Vec::from_iter(windows).join("; ");
    optional(
        (!text.is_empty())
            .then(|| format!("{text} ({})", spec.time_zone.as_deref().unwrap_or("UTC"))),
    )
}

fn replacing(spec: &PoolSpec) -> String {
    let rules = &spec.disruption;
    let is_automatic = spec.storage == geass_resources::Storage::None;
    let terms = [
        Some("on request".to_owned()),
        (rules.roll_on_change && is_automatic).then(|| "after a change".to_owned()),
        rules.max_node_age_hours.filter(|_| is_automatic).map(|hours| format!("after {hours} h")),
        (rules.consolidate && spec.autoscaling.enabled)
            .then(|| format!("to save {}% or more", rules.min_saving_percent)),
    ];
    joined(terms.into_iter().flatten())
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
