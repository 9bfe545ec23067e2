//! Looks after a machine that has become a node.

use std::time::Duration;

use geass_model::State;
use geass_planner::{Node, upgrade_under_way};
use geass_resources::{CloudSpec, NodePhase, Storage};
use kube::ResourceExt;

use super::machine::loss;
use super::{AT_ONCE, Halt, Next, Pass, Step};

const NOT_READY_LIMIT: Duration = Duration::from_secs(30 * 60);
const RECONSIDER: Duration = Duration::from_secs(60);
const NOT_READY: &str = "the node is NotReady";

impl Pass<'_> {
    pub(super) async fn keep_machine(&mut self, spec: &CloudSpec) -> Step<Next> {
        let node = self.kubernetes_node();
        let is_up = node.as_ref().is_some_and(|node| node.ready);
        // The shared listing watches a node that stays down, so it costs one request and no more.
        let just_went_down = !is_up && !self.status.message.starts_with(NOT_READY);
        if self.operator.take_doubt(&self.name) || just_went_down {
            let machine = self.read_machine(spec).await?;
            if self.is_lost(&machine) && !is_up {
                return self.replace(&loss(&machine)).await;
            }
            self.follow_address().await?;
        }
        let Some(node) = node else {
            self.enter(NodePhase::Creating, "the Kubernetes node is gone, re-provisioning");
            self.status.installed_at = None;
            return Ok(AT_ONCE);
        };
        let state = self.record()?.state.unwrap_or_default();
        match state {
            // A node that still reports has a machine, whatever the cloud says. If that is gone, the
            // reports stop within a minute.
            State::Gone | State::Terminating if is_up => Err(Halt::Hold(
                format!("the cloud says that the machine is {state}; waiting for the node to stop"),
                self.operator.scaled(NOT_READY_LIMIT),
            )),
            _ if is_up => self.become_ready().await,
            _ => self.bear_not_ready(&node, state).await,
        }
    }

    async fn bear_not_ready(&mut self, node: &Node, state: State) -> Step<Next> {
        self.apply_placement().await?;
        let since = node.ready_changed_at.unwrap_or_else(|| self.phase_since());
        let message = format!("{NOT_READY}, and its machine is {state}");
        if let Some(left) = self.operator.time_left(since, NOT_READY_LIMIT) {
            return Err(Halt::Hold(message, left));
        }
        match self.reason_to_keep() {
            Some(why) => {
                let message = format!("{message}. It is not replaced, because {why}");
                Err(Halt::Hold(message, self.operator.scaled(RECONSIDER)))
            }
            None => self.replace("the node has been NotReady for 30 minutes").await,
        }
    }

    fn reason_to_keep(&self) -> Option<&'static str> {
        let view = self.operator.view();
        let pool = self.node.pool();
        let peers = view.members.values().filter(|member| pool.is_some() && member.pool() == pool);
        let joined = peers.filter(|member| member.phase() == NodePhase::Ready);
        let (up, down): (Vec<_>, Vec<_>) =
            joined.partition(|it| view.nodes.get(&it.name_any()).is_some_and(|node| node.ready));
        let nodes: Vec<&Node> = view.nodes.values().map(AsRef::as_ref).collect();
        if self.node.spec.storage == Storage::Allow {
            Some("it may hold data")
        } else if pool.and_then(|name| view.pools.get(name)).is_some_and(|it| it.spec.suspend) {
            Some("its pool is suspended")
        } else if down.len() > 1 && down.len() > up.len() {
            Some("most of its pool is down, which points to the network or the control plane")
        } else if upgrade_under_way(&nodes, self.operator.now()) {
            Some("K3s is being upgraded")
        } else {
            None
        }
    }
}
