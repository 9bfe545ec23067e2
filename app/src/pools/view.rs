//! What is shown of a pool.

use std::collections::BTreeMap;

use geass_host::{Clock, SystemClock};
use geass_model::Name;
use geass_planner::{Outdated, Reason};
use geass_resources::{GeassNodePool, PoolPhase, PoolSpec, PoolStatus};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::nodes::{self, NodeView};
use crate::{App, Operation, Result};

#[derive(Serialize, JsonSchema)]
pub struct Pool {
    pub name: String,
    /// `None` until the operator has seen the pool.
    pub phase: Option<PoolPhase>,
    pub spec: PoolSpec,
    pub status: PoolStatus,
}

impl Pool {
    pub(super) fn new(pool: &GeassNodePool) -> Self {
        let status = pool.status.clone().unwrap_or_default();
        let phase = if pool.is_deleted() { Some(PoolPhase::Deleting) } else { status.phase };
        Self { name: pool.name_any(), phase, spec: pool.spec.clone(), status }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct List {}

impl Operation for List {
    type Response = Vec<Pool>;

    async fn run(self, app: &App) -> Result<Vec<Pool>> {
        Ok(app.kubernetes().await?.list().await?.iter().map(Pool::new).collect())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    pub name: Name,
}

#[derive(Serialize, JsonSchema)]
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
        let mut objects = kubernetes.snapshot().await?;
        if resource.spec.chooses() {
            objects.markets = super::markets::from_clouds(app, &objects.pools).await;
        }
        let plans = geass_planner::plan(&objects.borrowed(), SystemClock.now());
        let nodes = nodes::List { pool: Some(self.name) }.run(app).await?;
        let pool = Pool::new(&resource);
        let warnings = pool.status.warnings.clone();
        let plan = plans.into_iter().find(|plan| plan.pool == pool.name).unwrap_or_default();
        Ok(PoolDetails { reasons: plan.reasons, outdated: plan.outdated, pool, warnings, nodes })
    }
}
