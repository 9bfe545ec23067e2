//! One node of a pool, from its `GeassNode` and its Kubernetes node together.

use geass_model::Timestamp;
use geass_resources::{GeassNode, MachineChoice, NodePhase, marks, timestamp};

use crate::clock::Clock;
use crate::cluster::{Node, flag};
use crate::layout::{Layout, SlotId};
use crate::reason::NodeCause;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Leaving,
    Failed,
    /// The cloud has no machine for it.
    Stuck,
    /// It was Ready, or should be by now.
    Down,
    Coming,
    Ready,
}

pub(crate) struct Member<'a> {
    pub name: &'a str,
    pub resource: &'a GeassNode,
    pub node: Option<(SlotId, &'a Node)>,
    pub state: State,
    /// Geass has cordoned it, and has not decided to put it back.
    pub draining: bool,
    /// It is one of the empty nodes that the pool keeps.
    pub spare: bool,
    /// What this plan does with it, and why, once that is decided.
    pub cause: Option<NodeCause>,
}

impl<'a> Member<'a> {
    pub fn new(
        resource: &'a GeassNode,
        choice: Option<&MachineChoice>,
        layout: &Layout<'a>,
        clock: &Clock,
    ) -> Self {
        let name = resource.metadata.name.as_deref().unwrap_or_default();
        let node = layout.slot_of(name).and_then(|slot| Some((slot, layout[slot].node?)));
        let state = state(resource, node.map(|(_, node)| node), choice, clock);
        let cordoned = node.is_some_and(|(_, node)| node.cordoned_by_geass_at.is_some());
        let draining = cordoned && matches!(state, State::Ready | State::Down);
        Self { name, resource, node, state, draining, spare: false, cause: None }
    }

    /// Whether it counts toward `minNodes`.
    pub fn is_live(&self) -> bool {
        !matches!(self.state, State::Leaving | State::Failed)
    }

    pub fn ready_node(&self) -> Option<(SlotId, &'a Node)> {
        self.node.filter(|_| self.state == State::Ready)
    }

    /// Its slot, if pods can be put there once this plan is carried out.
    pub fn open_slot(&self) -> Option<SlotId> {
        let (slot, node) = self.ready_node().filter(|_| !self.draining)?;
        (!node.cordoned || node.cordoned_by_geass_at.is_some()).then_some(slot)
    }

    /// Its slot, if it would take pods but for Geass's cordon.
    pub fn draining_slot(&self) -> Option<SlotId> {
        self.ready_node().filter(|_| self.draining).map(|(slot, _)| slot)
    }

    pub fn put_back(&mut self, cause: NodeCause) {
        self.draining = false;
        self.cause = Some(cause);
    }

    /// Whether its owner has asked the autoscaler to leave it.
    pub fn is_pinned(&self) -> bool {
        self.node.is_some_and(|(_, node)| node.scale_down_disabled)
            || flag(&self.resource.metadata, marks::SCALE_DOWN_DISABLED) == Some(true)
    }

    /// What its measurements are filed under: its size, or a server's own name.
    pub fn kind(&self) -> &'a str {
        let asked_for = self.resource.spec.cloud.as_ref().map(|cloud| &cloud.size);
        let size = self.resource.machine().map(|machine| &machine.size).or(asked_for);
        size.map_or(self.name, String::as_str)
    }

    pub fn created_at(&self) -> Option<Timestamp> {
        self.resource.metadata.creation_timestamp.as_ref().map(timestamp)
    }

    /// When its present machine began to cost money.
    pub fn started_at(&self) -> Option<Timestamp> {
        let accepted = self.resource.machine().and_then(|machine| machine.accepted_at);
        accepted.or(self.created_at()).or(self.node.and_then(|(_, node)| node.created_at))
    }
}

fn state(
    resource: &GeassNode,
    node: Option<&Node>,
    choice: Option<&MachineChoice>,
    clock: &Clock,
) -> State {
    let no_status = Default::default();
    let status = resource.status.as_ref().unwrap_or(&no_status);
    let releasing = resource.machine().is_some_and(|machine| machine.releasing);
    let too_slow = || {
        status.phase_since.is_some()
            && !clock.within(status.phase_since, clock.timeouts.longest_phase)
    };
    match status.phase {
        _ if resource.is_deleted() => State::Leaving,
        NodePhase::Deleting => State::Leaving,
        NodePhase::Failed => State::Failed,
        _ if status.problem.is_some() => {
            // The pool has moved on to a fallback, and this node has the rest of its wait.
            let outrun = !is_of(resource, choice)
                && clock.within(status.problem_since, clock.timeouts.capacity_wait);
            if outrun { State::Coming } else { State::Stuck }
        }
        _ if !releasing && node.is_some_and(Node::is_up) => State::Ready,
        NodePhase::Ready => State::Down,
        _ if (status.ready_at.is_some() && !releasing) || too_slow() => State::Down,
        _ => State::Coming,
    }
}

/// Whether it asks for what the pool would ask for now.
pub(super) fn is_of(resource: &GeassNode, choice: Option<&MachineChoice>) -> bool {
    resource.spec.cloud.as_ref().zip(choice).is_none_or(|(cloud, choice)| {
        let regions = cloud.region.as_ref().zip(choice.region.as_ref());
        cloud.size == choice.size && regions.is_none_or(|(one, other)| one == other)
    })
}
