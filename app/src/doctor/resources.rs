//! What the resources' statuses and the nodes show.

use std::time::Duration;

use geass_host::{Clock, SystemClock};
use geass_operator::join::Release;
use geass_planner::Node;
use geass_resources::{
    GeassCloudConnection, GeassCluster, GeassNode, GeassNodePool, NETWORK_READY, NodePhase,
    PoolPhase, READY, marks,
};

use kube::ResourceExt;

use super::{Check, Cure, Finding};
use crate::kubernetes::OLDEST_MINOR;

/// How far Kubernetes lets a kubelet lag behind the API server.
const MOST_SKEW: u32 = 3;
const EXPIRES_SOON: Duration = Duration::from_secs(14 * 24 * 3600);

pub(super) fn versions(nodes: &[Node]) -> Vec<Finding> {
    let minor = |node: &Node| Some(Release::parse(&node.version)?.minor);
    let servers = nodes.iter().filter(|node| node.labels.contains_key(marks::CONTROL_PLANE));
    let Some(oldest) = servers.filter_map(minor).min() else { return Vec::new() };
    let finding = |subject: &str, message: String| Finding::ok(Check::Versions, subject, message);
    if oldest < OLDEST_MINOR {
        let message = format!("it runs 1.{oldest}, and Geass needs 1.{OLDEST_MINOR}");
        return vec![finding("control plane", message).problem(Cure::UpgradeKubernetes)];
    }
    let skewed = nodes.iter().filter(|node| !node.labels.contains_key(marks::CONTROL_PLANE));
    let skewed = skewed
        .filter(|node| minor(node).is_some_and(|it| !(oldest - MOST_SKEW..=oldest).contains(&it)));
    let skewed = skewed.map(|node| {
        let message = format!(
            "it runs {}, which a control plane of 1.{oldest} does not support",
            node.version
        );
        let cure =
            node.labels.get(marks::POOL).cloned().map_or(Cure::UpgradeKubernetes, Cure::RollPool);
        finding(&format!("node/{}", node.name), message).problem(cure)
    });
    [finding("control plane", format!("it runs 1.{oldest}"))].into_iter().chain(skewed).collect()
}

pub(super) fn clusters(clusters: &[GeassCluster]) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(clusters.is_empty().then(|| {
        Finding::ok(Check::Joining, "cluster", "there is no GeassCluster").problem(Cure::Init)
    }));
    for cluster in clusters {
        let finding = |check, message: &str| {
            Finding::ok(check, format!("cluster/{}", cluster.name_any()), message)
        };
        findings.push(match &cluster.status {
            None => {
                finding(Check::Joining, "the operator has not read it").problem(Cure::StartOperator)
            }
            Some(_) if cluster.is_ready() => {
                finding(Check::Joining, "its server and its token are known")
            }
            Some(status) => finding(Check::Joining, &status.message).problem(Cure::Init),
        });
        findings.extend(cluster.overlay().map(|overlay| {
            match overlay.encrypted {
                true => finding(Check::Overlay, "it is encrypted"),
                false => finding(
                    Check::Overlay,
                    "it is not encrypted, so it is safe only on private addresses",
                )
                .warning(Cure::EncryptOverlay),
            }
        }));
    }
    findings
}

pub(super) fn connection(connection: &GeassCloudConnection) -> Vec<Finding> {
    let name = connection.name_any();
    let finding = |check, message: &str| Finding::ok(check, format!("connection/{name}"), message);
    let Some(status) = &connection.status else {
        return vec![
            finding(Check::Credentials, "the operator has not checked them")
                .problem(Cure::StartOperator),
        ];
    };
    let update = || Cure::UpdateCredentials(name.clone());
    let awaits_approval = status.driver.iter().any(|it| !it.awaiting_approval.is_empty())
        || status.origins.iter().any(|it| !it.awaiting_approval.is_empty());
    let mut findings = vec![match status
        .expires_at
        .filter(|time| time.since(SystemClock.now()) < EXPIRES_SOON)
    {
        _ if awaits_approval => {
            finding(Check::Credentials, "its driver or its login asks for more")
                .problem(Cure::ApproveConnection(name.clone()))
        }
        _ if !status.available => finding(Check::Credentials, &status.message).problem(update()),
        Some(time) => {
            finding(Check::Credentials, &format!("they expire at {time}")).warning(update())
        }
        None => finding(Check::Credentials, "the cloud accepts them"),
    }];
    // The operator's other warnings are about rights that the cloud's check found missing.
    for warning in status
        .warnings
        .iter()
        .filter(|it| !it.contains("credentials expire") && !it.contains("login now names"))
    {
        findings.push(match warning.contains(" bill") {
            true => finding(Check::Strays, warning).warning(Cure::DeleteAtCloud),
            false => finding(Check::Credentials, warning).warning(update()),
        });
    }
    findings
}

pub(super) fn pool(pool: &GeassNodePool) -> Vec<Finding> {
    let name = pool.name_any();
    let finding = |check, message: &str| Finding::ok(check, format!("pool/{name}"), message);
    let look = || Cure::LookAtPool(name.clone());
    let Some(status) = &pool.status else {
        return vec![
            finding(Check::Pool, "the operator has not seen it").problem(Cure::StartOperator),
        ];
    };
    let check = if status.conditions.holds(NETWORK_READY) == Some(false) {
        Check::Ports
    } else {
        Check::Pool
    };
    let mut findings = vec![match status.phase {
        Some(PoolPhase::Degraded | PoolPhase::Paused) => {
            finding(check, &status.message).problem(look())
        }
        Some(PoolPhase::Pending) => finding(check, &status.message).warning(look()),
        _ => finding(
            check,
            &format!("{} of its {} nodes are ready", status.ready_nodes, status.nodes),
        ),
    }];
    findings.extend(
        status.warnings.iter().map(|warning| finding(Check::Pool, warning).warning(look())),
    );
    findings.extend(pool.spec.connections().next().map(|connection| {
        match status.estimated_hourly_cost {
            Some(_) => finding(Check::Prices, "its machines' prices are known"),
            None => finding(Check::Prices, "its cost is not known")
                .warning(Cure::GrantPriceRights(connection.clone())),
        }
    }));
    findings.extend(status.orphans.iter().map(|it| {
        let message = format!("machine {} ({}) has no node, and may bill", it.name, it.instance_id);
        finding(Check::Strays, &message).problem(Cure::DeleteAtCloud)
    }));
    findings
}

/// Only one that waits for a person.
pub(super) fn node(node: &GeassNode) -> Option<Finding> {
    let (name, status) = (node.name_any(), node.status.as_ref()?);
    let needs_help = status.phase == NodePhase::Failed
        || matches!(
            status.conditions.reason(READY),
            Some("Held" | geass_resources::UNAPPROVED_HOST_KEY)
        );
    let summary = status.message.lines().next().unwrap_or_default();
    needs_help.then(|| {
        Finding::ok(Check::Node, format!("node/{name}"), summary).problem(Cure::LookAtNode(name))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kubelet_may_lag_by_three_minors_and_never_lead() {
        let node = |role: &str, version: &str| {
            let node = json!({"metadata": {"name": version, "labels": {role: "web"}}, "status": {"nodeInfo": {"kubeletVersion": version}}});
            Node::from(&serde_json::from_value(node).unwrap())
        };
        let cures = |server: &str, workers: &[&str]| {
            let nodes = workers
                .iter()
                .map(|it| node(marks::POOL, it))
                .chain([node(marks::CONTROL_PLANE, server)]);
            Vec::from_iter(
                versions(&Vec::from_iter(nodes))
                    .into_iter()
                    .filter_map(|it| Some((it.subject, it.cure?))),
            )
        };
        let rolled =
            ["v1.30.9", "v1.35.0"].map(|it| (format!("node/{it}"), Cure::RollPool("web".into())));
        assert_eq!(cures("v1.34.3+k3s1", &["v1.30.9", "v1.31.0", "v1.34.9", "v1.35.0"]), rolled);
        assert_eq!(cures("v1.29.0", &[])[0].1, Cure::UpgradeKubernetes);
    }
}
