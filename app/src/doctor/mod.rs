//! Checks an installation, its clusters, its connections and its pools. Nothing is changed.

mod installation;
mod resources;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kubernetes::ClusterState;
use crate::{App, Operation, Result};

#[derive(Deserialize, JsonSchema)]
pub struct Examine {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub check: Check,
    /// Such as `pool/burst`.
    pub subject: String,
    pub level: Level,
    pub message: String,
    pub cure: Option<Cure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Definitions,
    Rights,
    Operator,
    Versions,
    /// The distribution, the server's address and the join token.
    Joining,
    Overlay,
    Ports,
    Credentials,
    Prices,
    Strays,
    Pool,
    Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Ok,
    Skipped,
    Warning,
    Problem,
}

/// What to do, which each interface puts in its own terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "do", content = "name", rename_all = "kebab-case")]
pub enum Cure {
    ApplyManifests,
    StartOperator,
    UpgradeKubernetes,
    Init,
    EncryptOverlay,
    UpdateCredentials(String),
    ApproveConnection(String),
    DeleteAtCloud,
    GrantPriceRights(String),
    RollPool(String),
    LookAtPool(String),
    LookAtNode(String),
}

impl Finding {
    fn ok(check: Check, subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            check,
            subject: subject.into(),
            level: Level::Ok,
            message: message.into(),
            cure: None,
        }
    }

    fn problem(self, cure: Cure) -> Self {
        Self { level: Level::Problem, cure: Some(cure), ..self }
    }

    fn warning(self, cure: Cure) -> Self {
        Self { level: Level::Warning, ..self.problem(cure) }
    }
}

impl Operation for Examine {
    type Response = Vec<Finding>;

    async fn run(self, app: &App) -> Result<Vec<Finding>> {
        let kubernetes = app.kubernetes().await?;
        let (clusters, connections, pools, members, nodes) = tokio::try_join!(
            kubernetes.list(),
            kubernetes.list(),
            kubernetes.list(),
            kubernetes.list(),
            kubernetes.list(),
        )?;
        let mut findings = installation::examine(&kubernetes).await;
        let nodes: Vec<k8s_openapi::api::core::v1::Node> = nodes;
        findings.extend(resources::versions(&Vec::from_iter(nodes.iter().map(Into::into))));
        findings.extend(resources::clusters(&clusters));
        findings.extend(connections.iter().flat_map(resources::connection));
        findings.extend(pools.iter().flat_map(resources::pool));
        findings.extend(members.iter().filter_map(resources::node));
        Ok(findings)
    }
}

/// The worst come first.
pub(crate) fn needing_attention(
    state: &ClusterState,
    connections: &[geass_resources::GeassCloudConnection],
) -> Vec<Finding> {
    let objects = &state.objects;
    let mut findings = resources::versions(&objects.nodes);
    findings.extend(resources::clusters(&objects.clusters));
    findings.extend(connections.iter().flat_map(resources::connection));
    findings.extend(objects.pools.iter().flat_map(resources::pool));
    findings.extend(objects.members.iter().filter_map(resources::node));
    findings.extend(
        objects.nodes.iter().filter(|it| !it.ready && !it.is_starting() && !it.cordoned).map(
            |node| {
                let finding =
                    Finding::ok(Check::Node, format!("node/{}", node.name), "it is not ready");
                finding.warning(Cure::LookAtNode(node.name.clone()))
            },
        ),
    );
    findings.extend(state.plans().iter().filter(|it| it.unservable_pods > 0).map(|plan| {
        let message = format!("it adds no node for pods that wait ({})", plan.unservable_pods);
        Finding::ok(Check::Pool, format!("pool/{}", plan.pool), message)
            .warning(Cure::LookAtPool(plan.pool.clone()))
    }));
    // A driver's note on what no check can show stays for ever, and nobody can act on it.
    findings.retain(|it| {
        it.cure.is_some()
            && !(it.level == Level::Warning && it.message.contains("at the first machine"))
    });
    findings.sort_by_key(|it| it.level != Level::Problem);
    findings
}
