//! Asks for a pool's nodes to be replaced.

use std::time::Duration;

use geass_host::{Clock, SystemClock};
use geass_model::{Name, Timestamp, unknown_name};
use geass_resources::{GeassNode, GeassNodePool, marks, timestamp};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::consent::Effect;
use crate::nodes::departure::{self, Workloads};
use crate::{App, Code, Error, Operation, Result};

/// Has the operator replace the nodes that a pool has now, within its disruption budget.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Roll {
    pub name: Name,
    /// Only these.
    #[serde(default)]
    pub nodes: Vec<Name>,
    /// Withdraws the request instead. A replacement that is under way is finished.
    #[serde(default)]
    pub cancel: bool,
    /// Needed if a node may hold data.
    pub consent: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rolling {
    pub name: String,
    /// Those that are to be replaced.
    pub nodes: Vec<String>,
}

impl Operation for Roll {
    type Response = Rolling;

    async fn run(self, app: &App) -> Result<Rolling> {
        let (kubernetes, name) = (app.kubernetes().await?, self.name.as_str());
        let pool: GeassNodePool = kubernetes.get(name).await?;
        if pool.spec.inventory.is_some() {
            return Err(Error::invalid(format!(
                "the pool {name} has servers of your own, which Geass cannot replace"
            )));
        }
        let cluster = Workloads::read(&kubernetes).await?;
        let mut members = Vec::from_iter(
            cluster.objects.members.iter().filter(|it| it.pool() == Some(name) && !it.is_deleted()),
        );
        let names = Vec::from_iter(members.iter().map(|it| it.name_any()));
        if let Some(unknown) =
            self.nodes.iter().find(|it| !names.iter().any(|name| name == it.as_str()))
        {
            return Err(unknown_name(
                "node of the pool",
                unknown.as_str(),
                names.iter().map(String::as_str),
            )
            .into());
        }
        members.retain(|it| {
            self.nodes.is_empty() || self.nodes.iter().any(|name| name.as_str() == it.name_any())
        });

        let mut at_risk = Vec::from_iter(members.iter().map(|it| cluster.departure(it)));
        at_risk.retain(|node| !node.data.is_empty() && !self.cancel);
        if !at_risk.is_empty() {
            let token = departure::token(&pool, &at_risk);
            let effect = Effect::RollPool {
                name: name.to_owned(),
                cluster: kubernetes.to_string(),
                nodes: at_risk,
            };
            app.changes.require_consent(self.consent.as_deref(), token, effect)?;
        }
        let time = (!self.cancel).then(|| after_all_of(&members).to_string());
        let mark = |annotations: &mut std::collections::BTreeMap<String, String>| {
            annotations.remove(marks::ROLL_BEFORE);
            annotations.extend(time.clone().map(|time| (marks::ROLL_BEFORE.to_owned(), time)));
            Ok(())
        };
        if self.nodes.is_empty() {
            kubernetes
                .change(name, |pool: &mut GeassNodePool| mark(pool.annotations_mut()))
                .await?;
        }
        let is_marked =
            |it: &GeassNode| self.cancel && it.annotations().contains_key(marks::ROLL_BEFORE);
        for member in members.iter().filter(|it| !self.nodes.is_empty() || is_marked(it)) {
            kubernetes
                .change(&member.name_any(), |node: &mut GeassNode| mark(node.annotations_mut()))
                .await?;
        }
        if pool.spec.suspend && !self.cancel {
            app.warn_of(Code::PoolSuspended(name.to_owned()), "it is suspended");
        }
        let nodes = members.iter().filter(|_| !self.cancel).map(|it| it.name_any()).collect();
        Ok(Rolling { name: name.to_owned(), nodes })
    }
}

/// Marks those of the nodes that are still there, for a caller who has the user's consent.
pub(crate) async fn roll_agreed(app: &App, names: &[Name]) -> Result<()> {
    let kubernetes = app.kubernetes().await?;
    for name in names {
        if let Some(node) = kubernetes.find::<GeassNode>(name.as_str()).await? {
            let time = after_all_of(&[&node]).to_string();
            kubernetes.annotate::<GeassNode>(name.as_str(), marks::ROLL_BEFORE, &time).await?;
        }
    }
    Ok(())
}

/// In whole seconds, as creation times are, and right even if this computer's clock is behind.
fn after_all_of(members: &[&GeassNode]) -> Timestamp {
    let now = Timestamp::from_millis(SystemClock.now().as_millis() / 1000 * 1000);
    let made = members.iter().filter_map(|it| it.metadata.creation_timestamp.as_ref());
    made.map(|time| timestamp(time).after(Duration::from_secs(1))).fold(now, Timestamp::max)
}
