//! `GeassNode`: one pass takes a node as far as it can go now.
//!
//! Every step is written to the status before it is taken, and can be repeated, so the operator may
//! die anywhere.

mod access;
mod brought;
mod create;
pub(crate) mod drain;
mod join;
mod keys;
mod longhorn;
mod machine;
mod placement;
mod ready;
mod release;
mod removal;

use std::sync::Arc;
use std::time::Duration;

use geass_model::{MachineRef, Timestamp};
use geass_planner::Node;
use geass_resources::{CloudStatus, GeassCluster, GeassNode, NodePhase, NodeStatus, Role, marks};
use kube::ResourceExt;

use crate::operator::Outcome;
use crate::store::has_annotation;
use crate::{Operator, store};

const LOOK_AGAIN: Duration = Duration::from_secs(15);
const QUICKEST_POLL: Duration = Duration::from_secs(3);
const SLOWEST_POLL: Duration = Duration::from_secs(30);

/// Why a pass ends early.
enum Halt {
    /// For something that a time limit applies to.
    Wait(String, Duration),
    /// For something that is not the server's fault, so that no time limit applies.
    Hold(String, Duration),
    Fail(String),
    Store(store::Error),
}

impl From<store::Error> for Halt {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}

type Step<T = ()> = Result<T, Halt>;
/// When to look again, unless a watch says so sooner.
type Next = Option<Duration>;
const AT_ONCE: Next = Some(Duration::ZERO);

struct Pass<'a> {
    operator: &'a Operator,
    name: String,
    /// As it is stored.
    node: GeassNode,
    /// As it is to be stored.
    status: NodeStatus,
}

pub(crate) fn machine_ref(record: &CloudStatus) -> Option<MachineRef> {
    let mut machine = MachineRef::new(record.instance_id.as_ref()?, record.cluster.clone());
    machine.created_at = record.accepted_at;
    Some(machine)
}

pub(crate) async fn reconcile(operator: &Operator, name: &str) -> Outcome {
    let Some(node) = operator.get::<GeassNode>(name).await? else {
        operator.take_doubt(name);
        return Ok(None);
    };
    let status = node.status.clone().unwrap_or_default();
    let mut pass = Pass { operator, name: name.to_owned(), node, status };
    let next = match pass.advance().await {
        Ok(next) => next,
        Err(Halt::Wait(message, wait) | Halt::Hold(message, wait)) => {
            pass.say(message);
            Some(wait)
        }
        Err(Halt::Fail(message)) => {
            pass.fail(message).await;
            AT_ONCE
        }
        Err(Halt::Store(error)) => return Err(error),
    };
    // A node that was just released is no longer there.
    store::found(pass.save().await)?;
    Ok(next)
}

impl Pass<'_> {
    async fn advance(&mut self) -> Step<Next> {
        let spec = &self.node.spec;
        let only_labelled = spec.role == Role::ControlPlane && spec.default;
        if self.status.phase_since.is_none() {
            self.recover_from_backup().await?;
            self.status.phase_since = Some(self.operator.now());
        }
        if self.node.is_deleted() {
            return self.remove().await;
        }
        self.operator.set_finalizer(&mut self.node, marks::NODE_FINALIZER, !only_labelled).await?;

        if self.status.cloud.as_ref().is_some_and(|record| record.releasing) {
            self.release().await?;
            self.save().await?;
        }
        if has_annotation(&self.node, marks::RETRY) {
            if self.status.phase == NodePhase::Failed {
                self.enter(NodePhase::Pending, "trying again");
                (self.status.installed_at, self.status.logs) = (None, None);
                (self.status.problem, self.status.problem_since) = (None, None);
                self.save().await?;
            }
            self.operator.take_annotation(&mut self.node, marks::RETRY).await?;
        }
        match self.node.spec.cloud.clone() {
            Some(spec) => self.advance_machine(&spec).await,
            None => self.advance_brought().await,
        }
    }

    fn enter(&mut self, phase: NodePhase, message: impl Into<String>) {
        if self.status.phase != phase {
            (self.status.phase, self.status.phase_since) = (phase, Some(self.operator.now()));
        }
        self.status.message = message.into();
    }

    /// A failed node keeps its reason.
    fn say(&mut self, message: String) {
        match &mut self.status.cloud {
            Some(record) if self.status.phase == NodePhase::Failed => record.message = message,
            _ => self.status.message = message,
        }
    }

    async fn fail(&mut self, message: String) {
        self.status.logs = self.read_logs().await;
        if let Some(record) = &mut self.status.cloud {
            record.releasing = true;
        }
        self.enter(NodePhase::Failed, message);
    }

    async fn save(&mut self) -> store::Result<()> {
        let (operator, phase_before) = (self.operator, self.node.phase());
        if let Err(error) = operator.set_status(&mut self.node, &self.status).await {
            // A person's new label or annotation is no reason to lose what a step has learnt.
            let same_status = |now: &GeassNode| {
                error.is_conflict()
                    && now.uid() == self.node.uid()
                    && now.status == self.node.status
            };
            let stored = operator.get::<GeassNode>(&self.name).await?;
            let Some(stored) = stored else { return Err(store::Error::new(404, error.message)) };
            self.node = Some(stored).filter(same_status).ok_or(error)?;
            operator.set_status(&mut self.node, &self.status).await?;
        }
        let NodeStatus { phase, message, .. } = &self.status;
        match phase {
            _ if *phase == phase_before => {}
            NodePhase::Failed => operator.warn(&self.node, "Failed", message).await,
            NodePhase::Ready => operator.note(&self.node, "Ready", "the node is Ready").await,
            _ => operator.note(&self.node, &format!("{phase:?}"), message).await,
        }
        Ok(())
    }

    fn phase_since(&self) -> Timestamp {
        self.status.phase_since.unwrap_or_else(|| self.operator.now())
    }

    /// Often at first, and less often the longer the phase lasts.
    fn poll(&self) -> Duration {
        let bounds = [QUICKEST_POLL, SLOWEST_POLL].map(|bound| self.operator.scaled(bound));
        (self.operator.now().since(self.phase_since()) / 5).clamp(bounds[0], bounds[1])
    }

    fn wait(&self, message: impl Into<String>) -> Halt {
        Halt::Wait(message.into(), self.poll())
    }

    fn hold(&self, message: impl Into<String>) -> Halt {
        Halt::Hold(message.into(), self.operator.scaled(LOOK_AGAIN))
    }

    /// A call that failed says nothing about the machine.
    fn hold_for(&self, doing: &str, error: &geass_model::Error) -> Halt {
        let wait = self.poll().max(error.retry_after.unwrap_or_default());
        Halt::Hold(format!("{doing}: {error}"), wait)
    }

    fn kubernetes_node(&self) -> Option<Arc<Node>> {
        self.operator.view().nodes.get(&self.name).cloned()
    }

    fn is_up(&self) -> bool {
        self.kubernetes_node().is_some_and(|node| node.ready)
    }

    /// The cluster that it names, Ready or not.
    async fn cluster(&self) -> Step<Arc<GeassCluster>> {
        let (reference, namespace) = (&self.node.spec.cluster_ref, &self.operator.namespace);
        let name = &reference.name;
        if reference.namespace_or(namespace) != namespace {
            let why = format!("cluster not found: the operator reads clusters only in {namespace}");
            return Err(Halt::Fail(why));
        }
        let cached = self.operator.view().clusters.get(name).cloned();
        let cluster = match cached {
            None if !name.is_empty() => self.operator.get(name).await?.map(Arc::new),
            cached => cached,
        };
        cluster.ok_or_else(|| {
            Halt::Fail(format!(
                "cluster not found: there is no GeassCluster {name:?}; `geass operator init` makes one"
            ))
        })
    }

    async fn ready_cluster(&self) -> Step<Arc<GeassCluster>> {
        let cluster = self.cluster().await?;
        crate::cluster::check_ready(&cluster).map_err(|why| self.hold(why))?;
        Ok(cluster)
    }
}
