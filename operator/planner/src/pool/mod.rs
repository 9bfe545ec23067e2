//! One pool while it is being planned.

mod limits;
mod member;
mod offer;
mod report;

use std::collections::{BTreeMap, HashSet};

use geass_model::Timestamp;
use geass_resources::{Autoscaling, GeassNodePool, MachineChoice, Marking, PoolStatus};

pub(crate) use self::member::{Member, State};
use self::offer::{Measures, Offer, devices, smallest};
use crate::clock::Clock;
use crate::cluster::{ARCH, HOSTNAME, OS, Snapshot};
use crate::layout::{Layout, SlotId};
use crate::plan::Plan;
use crate::reason::PodCause;
use crate::resources::Resources;

/// Taints that a healthy node loses soon after it turns Ready.
const STARTUP_TAINTS: [&str; 5] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cilium.io/agent-not-ready",
];

/// A node that a pool could add, or that is on its way.
#[derive(Clone)]
pub(crate) struct Blank<'a> {
    pub slot: SlotId,
    pub offer: Offer,
    /// In an inventory pool, the server.
    pub host: Option<&'a str>,
}

/// The pods that wait for this pool.
#[derive(Default)]
pub(crate) struct Demand {
    /// Those that it has found room for, or will.
    pub served: usize,
    /// Those that it would add a node for, but for a limit.
    pub held: usize,
    /// Those whose delay still runs.
    pub early: usize,
    /// Those that no pool helps, and that are too large for this one.
    pub too_large: usize,
}

pub(crate) struct Pool<'a> {
    /// In the snapshot.
    pub position: usize,
    pub name: &'a str,
    pub resource: &'a GeassNodePool,
    /// Oldest first.
    pub members: Vec<Member<'a>>,
    /// What the pool is, if it may neither add nor remove.
    pub stopped: Option<String>,
    pub upgrading: bool,
    allowance: usize,
    /// What stops it once the allowance is used.
    limit: PodCause,
    /// What it could add next: one machine, or each free server.
    pub blanks: Vec<Blank<'a>>,
    /// What it is to add, in this step or in the next ones.
    pub wanted: Vec<Blank<'a>>,
    /// A node is on its way that will show what one offers.
    pub measuring: bool,
    /// Such a node is counted on for a pod that it may be too small for. One is enough.
    pub on_trial: bool,
    pub demand: Demand,
    /// What a new node has for pods.
    pub room: Resources,
    pub plan: Plan,
    measures: Measures,
    /// What the pods that go with a node reserve on the ready ones, at least.
    overhead: Resources,
}

impl<'a> Pool<'a> {
    pub fn new(
        position: usize,
        resource: &'a GeassNodePool,
        snapshot: &Snapshot<'a>,
        layout: &Layout<'a>,
        clock: &Clock,
    ) -> Self {
        let name = resource.metadata.name.as_deref().unwrap_or_default();
        let choice = resource.status.as_ref().and_then(|status| status.machine.as_ref());
        let own = snapshot.members.iter().filter(|member| member.pool() == Some(name));
        let mut members: Vec<_> = own.map(|it| Member::new(it, choice, layout, clock)).collect();
        members.sort_by_key(|member| (member.created_at(), member.name));
        let (allowance, limit) = limits::allowance(resource, &members);
        let ready = members.iter().filter_map(Member::ready_node);
        let overheads: Vec<_> = ready.map(|(slot, _)| layout.overhead(slot)).collect();
        Self {
            position,
            name,
            resource,
            stopped: limits::stopped(resource),
            upgrading: false,
            allowance,
            limit,
            blanks: Vec::new(),
            wanted: Vec::new(),
            measuring: false,
            on_trial: false,
            demand: Demand::default(),
            room: Resources::default(),
            plan: Plan { pool: name.to_owned(), ..Plan::default() },
            measures: Measures::of(resource, &members, clock),
            overhead: smallest(overheads.iter()).unwrap_or_default(),
            members,
        }
    }

    pub fn scaling(&self) -> &'a Autoscaling {
        &self.resource.spec.autoscaling
    }

    pub fn status(&self) -> Option<&'a PoolStatus> {
        self.resource.status.as_ref()
    }

    pub fn choice(&self) -> Option<&'a MachineChoice> {
        self.status()?.machine.as_ref()
    }

    pub fn last_scale_up_at(&self) -> Option<Timestamp> {
        self.status()?.last_scale_up_at
    }

    pub fn min_nodes(&self) -> usize {
        self.resource.spec.min_nodes as usize
    }

    /// The nodes that it has and means to keep.
    pub fn kept(&self) -> usize {
        self.members.iter().filter(|member| member.is_live() && !member.draining).count()
    }

    /// Why it can add no further node.
    pub fn limit(&self) -> Option<PodCause> {
        (self.wanted.len() >= self.allowance)
            .then(|| self.limit.clone())
            .or(self.blanks.is_empty().then_some(PodCause::NoFreeServer))
    }

    fn size(&self) -> &'a str {
        let chosen = self.choice().map(|choice| choice.size.as_str());
        chosen.or(self.resource.spec.size.as_deref()).unwrap_or_default()
    }

    fn offer(&self, kind: &str) -> Offer {
        match self.resource.spec.inventory {
            Some(_) => self.measures.server(kind, self.choice()),
            None => self.measures.machine(kind, self.choice()),
        }
    }

    pub fn prepare_blanks(&mut self, taken: &HashSet<&str>, layout: &mut Layout<'a>) {
        let hosts = self.resource.spec.inventory.iter().flat_map(|inventory| &inventory.hosts);
        for host in hosts.map(|host| host.name.as_str()).filter(|name| !taken.contains(name)) {
            let blank = self.blank(host.to_owned(), host, self.resource.marking(), layout);
            self.blanks.push(Blank { host: Some(host), ..blank });
        }
        let next = self.next_machine(layout);
        let first = self.blanks.first().unwrap_or(&next);
        self.room = layout[first.slot].capacity.less(&layout[first.slot].used);
        if self.resource.spec.inventory.is_none() {
            self.blanks.push(next);
        }
    }

    fn next_machine(&self, layout: &mut Layout<'a>) -> Blank<'a> {
        // No selector can name it, as none can foresee the real name.
        let name = format!("{} (new {})", self.name, self.wanted.len() + 1);
        self.blank(name, self.size(), self.resource.marking(), layout)
    }

    /// The node that a member will be.
    pub fn blank_for(&self, member: &Member<'a>, layout: &mut Layout<'a>) -> Blank<'a> {
        let mut marking = member.resource.marking();
        // Until its machine is asked for, it has none of a machine's labels.
        let is_chosen = |choice: &&MachineChoice| member::is_of(member.resource, Some(choice));
        for (key, value) in self.choice().filter(is_chosen).iter().flat_map(|it| &it.labels) {
            marking.labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
        self.blank(member.name.to_owned(), member.kind(), marking, layout)
    }

    fn blank(
        &self,
        name: String,
        kind: &str,
        marking: Marking,
        layout: &mut Layout<'a>,
    ) -> Blank<'a> {
        let offer = self.offer(kind);
        let mut labels = BTreeMap::from([(HOSTNAME.to_owned(), name.clone())]);
        for (key, value) in [(OS, "linux"), (ARCH, &offer.arch)] {
            labels.insert(key.to_owned(), value.to_owned());
            labels.insert(format!("beta.{key}"), value.to_owned());
        }
        labels.extend(marking.labels);
        let slot = layout.plan_node(name, labels, marking.taints, offer.expected.clone());
        layout[slot].used.raise_to(&self.overhead);
        layout[slot].certain = (!offer.measured).then(|| offer.certain.clone());
        Blank { slot, offer, host: None }
    }

    /// Decides to add one of the blanks.
    pub fn want(&mut self, blank: usize, layout: &mut Layout<'a>) -> Blank<'a> {
        let blank = self.blanks.remove(blank);
        self.measuring |= !blank.offer.measured;
        self.wanted.push(blank.clone());
        if blank.host.is_none() {
            self.blanks.push(self.next_machine(layout));
        }
        blank
    }

    /// Takes a node that has just turned Ready for what it is about to be, so that no second one is
    /// bought while its taints, DaemonSets and devices settle.
    pub fn allow_for_startup(&self, layout: &mut Layout<'a>, clock: &Clock) {
        for member in &self.members {
            let Some((slot, node)) = member.ready_node() else { continue };
            if clock.within(node.ready_changed_at, clock.timeouts.devices_appear) {
                layout[slot].capacity.raise_to(&devices(&self.offer(member.kind()).expected));
                let passing = &member.resource.spec.options.startup_taints;
                layout[slot]
                    .taints
                    .to_mut()
                    .retain(|it| passing.iter().all(|own| own.key != it.key));
            }
            let up_at = member.resource.status.as_ref().and_then(|status| status.ready_at);
            if clock.within(node.ready_changed_at.max(up_at), clock.timeouts.fresh_node) {
                layout[slot]
                    .taints
                    .to_mut()
                    .retain(|it| !STARTUP_TAINTS.contains(&it.key.as_str()));
                for (key, value) in member.resource.marking().labels {
                    layout[slot].labels.to_mut().entry(key).or_insert(value);
                }
                layout.expect_daemons(slot);
            }
        }
    }
}
