use geass_planner::Usage;
use geass_resources::Placement;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::view::{self, Registered};
use crate::{App, Operation, Result};

/// Lists what the pods of each Kubernetes node request, against what the node offers.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListUsage {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NodeUsage {
    pub name: String,
    pub role: geass_resources::Role,
    pub pool: Option<String>,
    pub placement: Placement,
    pub kubernetes: Registered,
    /// What it is short of: `memory`, `disk` or `pid`.
    pub pressure: Vec<String>,
    pub usage: Usage,
}

impl Operation for ListUsage {
    type Response = Vec<NodeUsage>;

    async fn run(self, app: &App) -> Result<Vec<NodeUsage>> {
        let state = app.cluster_state(false).await?;
        let pairs = view::pairs(&state.objects.members, &state.objects.nodes);
        let rows = state.objects.nodes.iter().zip(state.usage()).map(|(node, usage)| {
            let ours = pairs.get(&node.name).and_then(|(ours, _)| *ours);
            let pressure = node.taints.iter().filter_map(|taint| {
                Some(
                    taint
                        .key
                        .strip_prefix("node.kubernetes.io/")?
                        .strip_suffix("-pressure")?
                        .to_owned(),
                )
            });
            NodeUsage {
                name: node.name.clone(),
                role: view::role(ours, Some(node)),
                pool: view::pool(ours, Some(node)),
                placement: view::placement(ours, Some(node)),
                kubernetes: Registered::new(node),
                pressure: pressure.collect(),
                usage: *usage,
            }
        });
        Ok(rows.collect())
    }
}
