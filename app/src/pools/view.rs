//! What is shown of a pool.

use std::collections::BTreeMap;

use geass_model::Name;
use geass_planner::{Outdated, Reason};
use geass_resources::{GeassNodePool, PoolPhase, PoolSpec, PoolStatus};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::nodes::{self, NodeView};
use crate::{App, Operation, Result};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Pool {
    pub name: String,
    /// `None` until the operator has seen the pool.
    pub phase: Option<PoolPhase>,
    pub spec: PoolSpec,
    pub status: PoolStatus,
    /// For an update to say what it is based on.
    pub version: String,
}

impl Pool {
    pub(super) fn new(pool: &GeassNodePool) -> Self {
        let status = pool.status.clone().unwrap_or_default();
        let phase = if pool.is_deleted() { Some(PoolPhase::Deleting) } else { status.phase };
        Self {
            name: pool.name_any(),
            phase,
            spec: pool.spec.clone(),
            status,
            version: Self::version(pool),
        }
    }

    pub(super) fn version(pool: &GeassNodePool) -> String {
        crate::version::of(&serde_json::json!([pool.metadata.uid, pool.metadata.generation]))
    }
}

/// Lists the pools.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Operation for List {
    type Response = Vec<Pool>;

    async fn run(self, app: &App) -> Result<Vec<Pool>> {
        Ok(app.kubernetes().await?.list().await?.iter().map(Pool::new).collect())
    }
}

/// Shows a pool and its nodes, with why each node stays and each pod waits.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    pub name: Name,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PoolDetails {
    #[serde(flatten)]
    pub pool: Pool,
    pub warnings: Vec<String>,
    pub nodes: Vec<NodeView>,
    /// The nodes that a roll has yet to replace, and why.
    pub outdated: BTreeMap<String, Outdated>,
    /// Why each node stays and each pod waits.
    pub reasons: Vec<Reason>,
}

impl Operation for Show {
    type Response = PoolDetails;

    async fn run(self, app: &App) -> Result<PoolDetails> {
        let kubernetes = app.kubernetes().await?;
        let resource: GeassNodePool = kubernetes.get(self.name.as_str()).await?;
        let state = app.cluster_state(resource.spec.chooses()).await?;
        let nodes = nodes::List { pool: Some(self.name) }.run(app).await?;
        let pool = Pool::new(&resource);
        let warnings = pool.status.warnings.clone();
        let plan =
            state.plans().iter().find(|plan| plan.pool == pool.name).cloned().unwrap_or_default();
        Ok(PoolDetails { reasons: plan.reasons, outdated: plan.outdated, pool, warnings, nodes })
    }
}
