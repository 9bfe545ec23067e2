//! What every stage of a node's pass works with.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use geass_model::Timestamp;
use geass_planner::{Hold, Node};
use geass_resources::{
    AddressType, CloudStatus, GeassCluster, GeassNode, GeassNodePool, NodePhase, NodeStatus,
    Requester, UNAPPROVED_HOST_KEY, marks,
};
use kube::ResourceExt;

use super::conditions;
use crate::operator::{Operator, is_true};
use crate::store::{self, Kind};

/// Why a pass ends early.
pub(super) enum Halt {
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

pub(super) type Result<T = (), E = Halt> = std::result::Result<T, E>;
/// When to look again, unless a watch says so sooner.
pub(super) type Next = Option<Duration>;
pub(super) const AT_ONCE: Next = Some(Duration::ZERO);

pub(super) struct Context<'a> {
    pub operator: &'a Operator,
    pub name: String,
    /// As it is stored.
    pub node: GeassNode,
    /// As it is to be stored.
    pub status: NodeStatus,
    /// The cloud has been asked about the machine since its node went NotReady.
    pub checked_since_down: bool,
    /// Only a person can take it further.
    pub is_held: bool,
    pub awaits_approval: bool,
}

impl<'a> Context<'a> {
    pub fn new(operator: &'a Operator, node: GeassNode) -> Self {
        let status = node.status.clone().unwrap_or_default();
        let checked_since_down = conditions::checked_since_down(&status);
        Self {
            operator,
            name: node.name_any(),
            node,
            status,
            checked_since_down,
            is_held: false,
            awaits_approval: false,
        }
    }

    pub fn enter(&mut self, phase: NodePhase, message: impl Into<String>) {
        if self.status.phase != phase {
            (self.status.phase, self.status.phase_since) = (phase, Some(self.operator.now()));
        }
        self.status.message = message.into();
    }

    /// A failed node keeps its reason.
    pub fn say(&mut self, message: String) {
        match &mut self.status.cloud {
            Some(machine) if self.status.phase == NodePhase::Failed => machine.message = message,
            _ => self.status.message = message,
        }
    }

    pub async fn save(&mut self) -> store::Result<()> {
        let (operator, phase_before, is_up) = (self.operator, self.node.phase(), self.is_up());
        let seen = operator.observation(&self.node);
        conditions::update(
            &mut self.status,
            &self.node.spec,
            is_up,
            self.checked_since_down,
            self.awaits_approval.then_some(UNAPPROVED_HOST_KEY).or(self.is_held.then_some("Held")),
            seen,
        );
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

    pub fn machine(&mut self) -> Result<&mut CloudStatus> {
        self.status.cloud.as_mut().ok_or(Halt::Fail("the status has no record of a machine".into()))
    }

    /// The address that the spec says to reach the machine on.
    pub fn address(&self) -> Option<&str> {
        let machine = self.status.cloud.as_ref()?;
        match self.node.spec.cloud.as_ref()?.address_type {
            AddressType::Public => machine.public_ipv4.as_deref(),
            AddressType::Private => machine.private_ipv4.as_deref(),
        }
    }

    /// The machine's private address, if the spec says to use that one.
    pub fn private_address(&self) -> Option<IpAddr> {
        self.node.spec.cloud.as_ref().filter(|spec| spec.address_type == AddressType::Private)?;
        self.address()?.parse().ok()
    }

    /// Asks the gate, about the status as it is to be stored.
    pub fn may_destroy(&self, requester: Requester) -> Result<(), Hold> {
        self.operator.may_destroy(&self.current(), requester)
    }

    /// The node with its status as it is to be stored.
    pub fn current(&self) -> GeassNode {
        GeassNode { status: Some(self.status.clone()), ..self.node.clone() }
    }

    /// Marks the machine for deletion, if the gate lets it. Nothing else does.
    pub fn condemn(&mut self, requester: Requester) -> Result<(), Hold> {
        self.may_destroy(requester)?;
        self.status.cloud.iter_mut().for_each(|machine| machine.releasing = true);
        Ok(())
    }

    /// Says what has gone wrong, why the server stays all the same, and what releases it.
    pub fn held(&mut self, trouble: &str, hold: &Hold) -> Halt {
        self.is_held = true;
        Halt::Hold(
            format!("{trouble}. {}", hold.explain(&self.name)),
            self.operator.timeouts.resync,
        )
    }

    /// Whether the annotation is `true` on the node, or on its pool that is being deleted.
    pub fn is_marked(&self, annotation: &str) -> bool {
        let pool = self.pool().filter(|pool| pool.is_deleted());
        is_true(&self.node, annotation) || pool.is_some_and(|pool| is_true(&*pool, annotation))
    }

    pub fn is_abandoned(&self) -> bool {
        self.node.is_deleted() && self.is_marked(marks::ABANDON)
    }

    pub fn pool(&self) -> Option<Arc<GeassNodePool>> {
        self.operator.view().pools.get(self.node.pool()?).cloned()
    }

    pub fn check_pool_has_room(&self) -> Result {
        // The pool has just decided on a new node's first machine.
        let is_decided = self.status.phase == NodePhase::Pending
            && self.operator.view().just_made.contains(&self.name);
        let Some(pool) = self.pool().filter(|_| !is_decided) else { return Ok(()) };
        self.operator.check_room_for(&self.name, &pool).map_err(|why| self.hold(why))
    }

    pub fn phase_since(&self) -> Timestamp {
        self.status.phase_since.unwrap_or_else(|| self.operator.now())
    }

    /// Often at first, and less often the longer the phase lasts.
    pub fn poll(&self) -> Duration {
        let (timeouts, age) =
            (&self.operator.timeouts, self.operator.now().since(self.phase_since()));
        (age / 5).clamp(timeouts.quickest_poll, timeouts.slowest_poll)
    }

    pub fn wait(&self, message: impl Into<String>) -> Halt {
        Halt::Wait(message.into(), self.poll())
    }

    pub fn hold(&self, message: impl Into<String>) -> Halt {
        Halt::Hold(message.into(), self.operator.timeouts.blocked_poll)
    }

    /// For a missing object. A restore may yet bring it, so a node that may have a working server waits.
    pub fn lacks(&self, why: String) -> Halt {
        if self.node.spec.cloud.is_some() || self.is_up() {
            self.hold(why)
        } else {
            Halt::Fail(why)
        }
    }

    pub fn kubernetes_node(&self) -> Option<Arc<Node>> {
        self.operator.view().nodes.get(&self.name).cloned()
    }

    pub fn is_up(&self) -> bool {
        self.operator.is_up(&self.name)
    }

    /// Removal deletes the Kubernetes node of this name, so it must not be another server's. A
    /// server that the user brings may be a worker already.
    pub fn check_name_is_free(&self) -> Result {
        let taken = self.kubernetes_node().is_some_and(|node| {
            self.node.spec.cloud.is_some() || node.labels.contains_key(marks::CONTROL_PLANE)
        });
        if taken && !self.status.install_started {
            let name = &self.name;
            return Err(Halt::Fail(format!(
                "the cluster already has a node named {name}: choose another name"
            )));
        }
        Ok(())
    }

    pub async fn forget_kubernetes_node(&mut self) -> store::Result<()> {
        if self.status.install_started {
            self.operator.delete(Kind::Node, &self.name).await?;
            // Without waiting for the watch, or the old node would be taken for a name in use.
            self.operator.observe::<Node>(&self.name, None);
        }
        (self.status.install_started, self.status.host_key) = (false, None);
        self.status.has_host_firewall = false;
        (self.status.installed_at, self.status.ready_at, self.status.node_name) =
            (None, None, None);
        Ok(())
    }

    /// The cluster that it names, Ready or not.
    pub async fn cluster(&self) -> Result<Arc<GeassCluster>> {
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
            self.lacks(format!(
                "cluster not found: there is no GeassCluster {name:?}; `geass operator init` makes one"
            ))
        })
    }

    pub async fn ready_cluster(&self) -> Result<Arc<GeassCluster>> {
        let cluster = self.cluster().await?;
        crate::cluster::check_ready(&cluster).map_err(|why| self.hold(why))?;
        Ok(cluster)
    }
}
