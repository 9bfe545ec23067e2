//! What is shown of a pool.

use geass_app::Result;
use geass_app::kubernetes::{Kubernetes, connections};
use geass_host::{Clock, SystemClock};
use geass_model::Name;
use geass_planner::Reason;
use geass_resources::{
    GeassCloudConnection, GeassCluster, GeassNodePool, MachineChoice, PoolPhase, PoolSpec,
    PoolStatus,
};
use kube::ResourceExt;
use serde::Serialize;

use crate::commands::nodes::view::{self as nodes, NodeView};
use crate::commands::placement;
use crate::context::Context;
use crate::output::{details, joined, optional, printable, table, time};

/// The text names this many; JSON has them all.
const REASONS_SHOWN: usize = 100;

#[derive(Serialize)]
struct PoolView {
    name: String,
    /// `None` until the operator has seen the pool.
    phase: Option<PoolPhase>,
    spec: PoolSpec,
    status: PoolStatus,
}

#[derive(Serialize)]
struct Explained {
    #[serde(flatten)]
    pool: PoolView,
    warnings: Vec<String>,
    nodes: Vec<NodeView>,
    reasons: Vec<Reason>,
}

pub async fn list(context: &Context) -> Result<()> {
    let pools: Vec<GeassNodePool> = context.kubernetes().await?.list().await?;
    let views: Vec<_> = pools.iter().map(PoolView::new).collect();
    let headings =
        ["NAME", "PHASE", "SOURCE", "SIZE", "MIN", "MAX", "NODES", "READY", "PER HOUR", "MESSAGE"];
    context.output.show(&views, || table(headings, views.iter().map(PoolView::row)))
}

pub fn show_briefly(context: &Context, pool: &GeassNodePool) -> Result<()> {
    let view = PoolView::new(pool);
    context.output.show(&view, || details(view.details()))
}

pub async fn show(context: &Context, name: &Name) -> Result<()> {
    let kubernetes = context.kubernetes().await?;
    let pool: GeassNodePool = kubernetes.get(name.as_str()).await?;
    let objects = kubernetes.snapshot().await?;
    let plans = geass_planner::plan(&objects.borrowed(), SystemClock.now());
    let plan = plans.iter().filter(|plan| plan.pool == name.as_str());
    let mut nodes = nodes::all(&kubernetes).await?;
    nodes.retain(|node| node.pool.as_deref() == Some(name.as_str()));

    let view = PoolView::new(&pool);
    let mut warnings = view.status.warnings.clone();
    let overlay = overlay_warning(context, &kubernetes, &pool).await?;
    warnings.extend(overlay.filter(|text| !view.status.warnings.contains(text)));
    let reasons = plan.flat_map(|plan| &plan.reasons).cloned().collect();
    let explained = Explained { pool: view, warnings, nodes, reasons };
    context.output.show(&explained, || explained.describe())
}

/// The operator writes the same, once it runs.
async fn overlay_warning(
    context: &Context,
    kubernetes: &Kubernetes,
    pool: &GeassNodePool,
) -> Result<Option<String>> {
    let Some(connection) = &pool.spec.connection_ref else { return Ok(None) };
    let connection: Option<GeassCloudConnection> = kubernetes.find(connection).await?;
    let cluster: Option<GeassCluster> = kubernetes.find(&pool.spec.cluster).await?;
    let driver = connection.and_then(|it| connections::local_driver(context, &it).ok());
    let Some((cluster, driver)) = cluster.zip(driver) else { return Ok(None) };
    Ok(geass_operator::overlay_warning(pool, &cluster, driver.manifest()))
}

impl Explained {
    fn describe(&self) -> String {
        let orphans = self.pool.status.orphans.iter().map(|it| {
            (
                "Orphan",
                format!(
                    "{} ({}) in {} has no node, and may bill",
                    it.name, it.instance_id, it.region
                ),
            )
        });
        let warnings = self.warnings.iter().map(|text| ("Warning", text.clone()));
        let mut parts =
            vec![details(self.pool.details().into_iter().chain(orphans).chain(warnings))];
        if !self.nodes.is_empty() {
            parts.push(nodes::members_table(&self.nodes));
        }
        if !self.reasons.is_empty() {
            let shown = self.reasons.iter().take(REASONS_SHOWN);
            let mut lines: Vec<_> = shown.map(|reason| printable(&reason.to_string())).collect();
            if self.reasons.len() > REASONS_SHOWN {
                lines.push(format!(
                    "and {} more; -o json has all",
                    self.reasons.len() - REASONS_SHOWN
                ));
            }
            parts.push(lines.join("\n"));
        }
        parts.join("\n\n")
    }
}

impl PoolView {
    fn new(pool: &GeassNodePool) -> Self {
        let status = pool.status.clone().unwrap_or_default();
        let phase = if pool.is_deleted() { Some(PoolPhase::Deleting) } else { status.phase };
        Self { name: pool.name_any(), phase, spec: pool.spec.clone(), status }
    }

    fn phase(&self) -> String {
        self.phase.map_or_else(|| "not seen yet".to_owned(), |phase| format!("{phase:?}"))
    }

    fn money(&self, sum: Option<f64>) -> String {
        let currency = self.status.machine.as_ref().and_then(|it| it.currency.as_ref());
        optional(sum.map(|sum| format!("{sum:.4} {}", optional(currency)).trim_end().to_owned()))
    }

    fn row(&self) -> [String; 10] {
        let Self { spec, status, .. } = self;
        [
            self.name.clone(),
            self.phase(),
            spec.connection_ref.clone().unwrap_or_else(|| "inventory".to_owned()),
            optional(status.machine.as_ref().map(|it| &it.size).or(spec.size.as_ref())),
            spec.min_nodes.to_string(),
            spec.max_nodes.to_string(),
            status.nodes.to_string(),
            status.ready_nodes.to_string(),
            self.money(status.estimated_hourly_cost),
            status.message.clone(),
        ]
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        let Self { spec, status, .. } = self;
        let servers = spec.inventory.iter().flat_map(|it| &it.hosts).map(|host| &host.name);
        let pairs = |pairs: &std::collections::BTreeMap<String, String>| {
            joined(pairs.iter().map(|(key, value)| format!("{key}={value}")))
        };
        let at_cloud = |text: String| optional(spec.connection_ref.as_ref().map(|_| text));
        let counts = format!(
            "{} ({} ready, {} wanted)",
            status.nodes, status.ready_nodes, status.desired_nodes
        );
        let failure = status.last_failure.as_ref();
        let failure = failure.map(|text| format!("{} {text}", time(status.last_failure_at)));
        vec![
            ("Name", self.name.clone()),
            ("Phase", self.phase()),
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
            ("Placement", optional(spec.placement.as_ref().map(placement::describe))),
            ("Storage", format!("{:?}", spec.storage)),
            ("Orphan policy", at_cloud(format!("{:?}", spec.orphan_policy))),
            ("Scaling", scaling(spec)),
            ("Adds", optional(spec.autoscaling.enabled.then(|| adding(spec)))),
            ("Removes", optional(spec.autoscaling.enabled.then(|| removing(spec)))),
            ("Nodes", counts),
            ("A node offers", pairs(&status.node_offers)),
            ("Pods waiting", optional((status.pending_pods > 0).then_some(status.pending_pods))),
            ("Cost per hour", self.money(status.estimated_hourly_cost)),
            ("At most", self.money(status.highest_hourly_cost)),
            ("Cost cap", self.money(spec.max_hourly_cost)),
            ("Last added", time(status.last_scale_up_at)),
            ("Last removed", time(status.last_scale_down_at)),
            ("Last failure", optional(failure)),
            ("Paused until", time(status.paused_until)),
        ]
    }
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
