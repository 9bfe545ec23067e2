//! When a pool takes working nodes out of service, and how many at once.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{LocalTime, Window};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Disruption {
    /// How many nodes may be going at once, for any reason but a spot notice: a number or a
    /// percentage. By default, one with pods or ten empty ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_nodes: Option<NodeCount>,
    /// Other budgets at some times. Of those that are open, the smallest counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub windows: Vec<BudgetWindow>,
    /// Replaces nodes of an autoscaling pool with cheaper ones.
    pub consolidate: bool,
    /// The least that a replacement must save, of the price of the nodes that go.
    #[schemars(range(min = 1, max = 100))]
    pub min_saving_percent: u32,
    /// Replaces nodes when their image, size, settings or Kubernetes version are no longer the pool's.
    pub roll_on_change: bool,
    /// Older nodes are replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_node_age_hours: Option<u32>,
}

impl Default for Disruption {
    fn default() -> Self {
        Self {
            max_nodes: None,
            windows: Vec::new(),
            consolidate: true,
            min_saving_percent: 10,
            roll_on_change: true,
            max_node_age_hours: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetWindow {
    #[serde(flatten)]
    pub window: Window,
    pub max_nodes: NodeCount,
}

/// A number of nodes, or a percentage of a pool's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum NodeCount {
    Number(i64),
    Text(String),
}

impl JsonSchema for NodeCount {
    fn schema_name() -> Cow<'static, str> {
        "NodeCount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

impl fmt::Display for NodeCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(count) => count.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl NodeCount {
    /// A percentage is rounded up, so that a small pool can still change.
    pub fn of(&self, nodes: usize) -> Result<usize, String> {
        let text = self.to_string();
        let count = match text.trim().strip_suffix('%').map(|it| it.trim().parse::<usize>()) {
            Some(Ok(percent @ ..=100)) => Some((nodes * percent).div_ceil(100)),
            Some(_) => None,
            None => text.trim().parse().ok(),
        };
        count.ok_or_else(|| format!("{text:?} is no number of nodes: write it as 2 or 10%"))
    }
}

impl Disruption {
    /// The budget of a pool of so many nodes; `None` for the default.
    pub fn budget(&self, nodes: usize, now: Option<&LocalTime>) -> Option<usize> {
        let open = self.windows.iter().filter(|it| now.is_some_and(|now| it.window.is_open(now)));
        let count = |count: &NodeCount| count.of(nodes).unwrap_or(0);
        open.map(|it| count(&it.max_nodes)).min().or(self.max_nodes.as_ref().map(count))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let counts = self.max_nodes.iter().chain(self.windows.iter().map(|it| &it.max_nodes));
        counts.map(|count| count.of(0)).try_for_each(|count| count.map(drop))?;
        self.windows.iter().try_for_each(|it| it.window.check())
    }
}
