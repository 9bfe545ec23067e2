//! One node of a pool, from its `GeassNode` and its Kubernetes node together.

use std::rc::Rc;

use geass_model::Timestamp;
use geass_resources::{GeassNode, GeassNodePool, MachineChoice, NodePhase, marks, timestamp};

use super::choice_of;
use crate::clock::Clock;
use crate::cluster::Node;
use crate::cluster::annotations::keeps_node;
use crate::facts::Facts;
use crate::layout::{Layout, SlotId};
use crate::market::listing;
use crate::reason::{NodeCause, Outdated};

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
    /// Geass has cordoned it for a replacement, which decides when its pods are evicted.
    pub shielded: bool,
    /// It was cordoned, and returns to service in this plan.
    pub is_put_back: bool,
    /// It goes once other nodes are ready.
    pub is_replaced: bool,
    /// It is one of those.
    pub is_replacement: bool,
    pub outdated: Option<Outdated>,
    /// What its measurements are filed under: its kind of machine, or a server's own name.
    pub kind: String,
    /// What is known of its machine.
    pub machine: Rc<MachineChoice>,
    /// Its full price, in the currency of comparisons.
    pub price: Option<f64>,
    /// It is one of the empty nodes that the pool keeps.
    pub spare: bool,
    /// What this plan does with it, and why, once that is decided.
    pub cause: Option<NodeCause>,
}

impl<'a> Member<'a> {
    pub fn new(
        resource: &'a GeassNode,
        pool: &GeassNodePool,
        facts: &Facts<'_>,
        layout: &Layout<'a>,
        clock: &Clock,
    ) -> Self {
        let name = resource.metadata.name.as_deref().unwrap_or_default();
        let node = layout.slot_of(name).and_then(|slot| Some((slot, layout[slot].node?)));
        let state = state(resource, node.map(|(_, node)| node), choice_of(pool), clock);
        let cordoned = node.is_some_and(|(_, node)| node.cordoned_by_geass_at.is_some());
        let machine = machine(resource, pool, facts);
        let is_interrupted =
            resource.is_interrupted() && !matches!(state, State::Leaving | State::Failed);
        let state = if is_interrupted { State::Leaving } else { state };
        Self {
            name,
            resource,
            node,
            state,
            draining: cordoned && matches!(state, State::Ready | State::Down),
            shielded: false,
            is_put_back: false,
            is_replaced: false,
            is_replacement: false,
            outdated: None,
            kind: if resource.spec.cloud.is_some() { kind_of(&machine) } else { name.to_owned() },
            price: facts.money.comparable(machine.full_hourly_price(), machine.currency.as_deref()),
            machine: Rc::new(machine),
            spare: false,
            cause: is_interrupted.then_some(NodeCause::Interrupted),
        }
    }

    pub fn goes(&self) -> bool {
        (self.draining && !self.spare) || self.cause.as_ref().is_some_and(NodeCause::goes)
    }

    /// Whether the pool still has it once all that is decided has happened.
    pub fn stays(&self) -> bool {
        self.is_live() && !self.goes() && !self.is_replaced
    }

    pub fn is_spot(&self) -> bool {
        self.resource.spec.cloud.as_ref().is_some_and(|it| it.spot)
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
        let (slot, node) = self.ready_node().filter(|_| !self.draining && !self.shielded)?;
        (!node.cordoned || node.cordoned_by_geass_at.is_some()).then_some(slot)
    }

    /// Its slot, if it would take pods but for Geass's cordon.
    pub fn draining_slot(&self) -> Option<SlotId> {
        self.ready_node().filter(|_| self.draining || self.shielded).map(|(slot, _)| slot)
    }

    pub fn put_back(&mut self, cause: NodeCause) {
        (self.draining, self.shielded, self.is_put_back) = (false, false, true);
        self.cause = Some(cause);
    }

    /// The annotation with which its owner keeps it.
    pub fn kept_by(&self) -> Option<&'static str> {
        self.node.and_then(|(_, node)| node.kept_by).or_else(|| keeps_node(&self.resource.metadata))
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

/// The size; in a pool with sources, with its connection and region.
pub(super) fn kind_of(machine: &MachineChoice) -> String {
    let MachineChoice { connection_ref, region, size, .. } = machine;
    match connection_ref {
        Some(connection) => [connection, region.as_deref().unwrap_or_default(), size].join("/"),
        None => size.clone(),
    }
}

/// As the cloud lists it today, or else as it was when it was bought.
fn machine(resource: &GeassNode, pool: &GeassNodePool, facts: &Facts<'_>) -> MachineChoice {
    let Some(spec) = &resource.spec.cloud else { return MachineChoice::default() };
    let size = resource.machine().map_or(&spec.size, |it| &it.size);
    let chosen =
        choice_of(pool).filter(|it| is_of(resource, Some(it)) && spec.spot == pool.spec.spot);
    let listed = listing(&facts.snapshot.markets, spec).map(|(market, offer)| market.choice(offer));
    // A pool's own choice has the on-demand price, even for spot machines.
    let spot_price = listed.as_ref().filter(|_| spec.spot).and_then(|it| it.hourly_price);
    let mut machine = chosen.cloned().or(listed).unwrap_or_default();
    machine.hourly_price = spot_price.or(machine.hourly_price);
    if machine.hourly_price.is_none() {
        let currency =
            resource.metadata.annotations.as_ref().and_then(|it| it.get(marks::CURRENCY));
        machine.hourly_price = resource.hourly_price();
        machine.currency =
            currency.or(choice_of(pool).and_then(|it| it.currency.as_ref())).cloned();
    }
    MachineChoice {
        connection_ref: pool.spec.chooses().then(|| spec.connection_ref.clone()),
        region: machine.region.or(spec.region.clone()),
        size: size.clone(),
        spot: spec.spot,
        billing_step_seconds: machine
            .billing_step_seconds
            .or(choice_of(pool).and_then(|it| it.billing_step_seconds)),
        ..machine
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
