//! One pool while it is being planned.

mod blank;
mod labels;
mod limits;
mod member;
mod offer;
mod outdated;
mod report;
mod startup;

use geass_model::Timestamp;
use geass_resources::{Autoscaling, GeassNodePool, MachineChoice, PoolStatus};

pub(crate) use self::blank::{Blank, Wanted};
pub(crate) use self::member::{Member, State};
use self::offer::{Measures, smallest};
use crate::clock::Clock;
use crate::facts::Facts;
use crate::layout::Layout;
use crate::money::Purse;
use crate::plan::Plan;
use crate::reason::PodCause;
use crate::resources::Resources;

/// The pods that wait for this pool.
#[derive(Default)]
pub(crate) struct Demand {
    /// Those that it has found room for, or will.
    pub served: usize,
    /// Those that it would add a node for, but for a limit.
    pub held: usize,
    /// The limit that held the last of those.
    pub held_by: Option<PodCause>,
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
    /// The fewest and the most nodes at this time.
    bounds: (usize, usize),
    allowance: usize,
    /// What stops it once the allowance is used.
    limit: PodCause,
    /// Of its own cap, and of the cluster's.
    pub purse: Option<Purse>,
    pub cluster_purse: Option<Purse>,
    /// What it could add next, cheapest first: each kind of machine, or each free server.
    pub blanks: Vec<Blank<'a>>,
    /// What it is to add, in this step or in the next ones.
    pub wanted: Vec<Wanted<'a>>,
    /// A node is on its way that will show what one offers.
    pub measuring: bool,
    /// Such a node is counted on for a pod that it may be too small for. One is enough.
    pub on_trial: bool,
    pub demand: Demand,
    /// What its usual new node has for pods.
    pub room: Resources,
    pub plan: Plan,
    measures: Measures,
    /// What the pods that go with a node reserve on the ready ones, at least.
    overhead: Resources,
}

/// The pools, in the order in which they are asked for a node: by tier, then by price, then by name.
pub(crate) fn prepare<'a>(
    facts: &Facts<'a>,
    layout: &mut Layout<'a>,
    clock: &Clock,
) -> Vec<Pool<'a>> {
    let upgrading = crate::upgrade::under_way(&facts.snapshot.nodes, clock);
    let wishes = blank::Wishes::of(facts.snapshot, layout);
    let mut pools = Vec::new();
    for (position, resource) in facts.snapshot.pools.iter().enumerate() {
        let mut pool = Pool::new(position, resource, facts, layout, clock);
        pool.upgrading = upgrading;
        pool.prepare_blanks(&wishes, facts, layout, clock);
        pool.allow_for_startup(layout, clock);
        pools.push(pool);
    }
    limits::open_purses(&mut pools, facts);
    let price =
        |pool: &Pool<'_>| pool.blanks.first().and_then(|it| it.price).unwrap_or(f64::INFINITY);
    pools.sort_by(|one, other| {
        let by_price = price(one).total_cmp(&price(other));
        one.tier().cmp(&other.tier()).then(by_price).then(one.name.cmp(other.name))
    });
    pools
}

impl<'a> Pool<'a> {
    fn new(
        position: usize,
        resource: &'a GeassNodePool,
        facts: &Facts<'a>,
        layout: &Layout<'a>,
        clock: &Clock,
    ) -> Self {
        let name = resource.metadata.name.as_deref().unwrap_or_default();
        let own = facts.snapshot.members.iter().filter(|member| member.pool() == Some(name));
        let mut members: Vec<_> =
            own.map(|it| Member::new(it, resource, facts, layout, clock)).collect();
        members.sort_by_key(|member| (member.created_at(), member.name));
        for member in &mut members {
            member.outdated = outdated::why(resource, member, &facts.snapshot.markets, clock);
        }
        let bounds = limits::bounds(&resource.spec, clock);
        let (allowance, limit) = limits::allowance(resource, bounds.1, &members);
        let ready = members.iter().filter_map(Member::ready_node);
        let overheads: Vec<_> = ready.map(|(slot, _)| layout.overhead(slot)).collect();
        Self {
            position,
            name,
            resource,
            stopped: limits::stopped(resource),
            upgrading: false,
            bounds: (bounds.0 as usize, bounds.1 as usize),
            allowance,
            limit,
            purse: None,
            cluster_purse: None,
            blanks: Vec::new(),
            wanted: Vec::new(),
            measuring: false,
            on_trial: false,
            demand: Demand::default(),
            room: Resources::default(),
            plan: Plan { pool: name.to_owned(), ..Plan::default() },
            measures: Measures::of(resource, &members, layout, clock),
            overhead: smallest(overheads.iter()).unwrap_or_default(),
            members,
        }
    }

    /// Pools of one tier compete by price. Servers that are paid for anyway come before machines.
    pub fn tier(&self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.resource.spec.priority), self.resource.spec.inventory.is_none())
    }

    pub fn scaling(&self) -> &'a Autoscaling {
        &self.resource.spec.autoscaling
    }

    pub fn chooses(&self) -> bool {
        self.resource.spec.chooses()
    }

    pub fn status(&self) -> Option<&'a PoolStatus> {
        self.resource.status.as_ref()
    }

    pub fn choice(&self) -> Option<&'a MachineChoice> {
        choice_of(self.resource)
    }

    pub fn last_scale_up_at(&self) -> Option<Timestamp> {
        self.status()?.last_scale_up_at
    }

    pub fn roll_requested_at(&self) -> Option<Timestamp> {
        let own = self.members.iter().map(|member| &member.resource.metadata);
        own.chain([&self.resource.metadata]).filter_map(outdated::roll_requested_at).max()
    }

    pub fn min_nodes(&self) -> usize {
        self.bounds.0
    }

    /// How many nodes it is cut down to, whatever they run: a fixed pool's minimum, or a schedule's
    /// maximum while it has more.
    pub fn fixed_size(&self) -> Option<usize> {
        let (fewest, most) = self.bounds;
        let is_over = || self.members.iter().filter(|it| it.is_live()).count() > most;
        match self.scaling().enabled {
            true => (most < self.resource.spec.max_nodes as usize && is_over()).then_some(most),
            false => Some(fewest),
        }
    }

    /// The nodes that it has and is not emptying.
    pub fn kept(&self) -> usize {
        self.members.iter().filter(|member| member.is_live() && !member.draining).count()
    }

    /// Those that it will have once all that is decided has happened.
    pub fn staying(&self) -> usize {
        self.members.iter().filter(|member| member.stays()).count() + self.wanted.len()
    }

    pub fn on_demand_floor(&self) -> usize {
        (self.resource.spec.min_on_demand_nodes as usize).min(self.bounds.1)
    }

    /// Of those that are [staying](Self::staying).
    pub fn on_demand_nodes(&self) -> usize {
        self.members.iter().filter(|it| it.stays() && !it.is_spot()).count()
            + self.wanted.iter().filter(|it| !it.blank.machine.spot).count()
    }

    pub fn is_at_on_demand_floor(&self, member: &Member<'_>) -> bool {
        self.on_demand_floor() > 0
            && !member.is_spot()
            && self.on_demand_nodes() <= self.on_demand_floor()
    }
}

/// The next machine of a pool with one size.
fn choice_of(pool: &GeassNodePool) -> Option<&MachineChoice> {
    pool.status.as_ref()?.machine.as_ref().filter(|_| !pool.spec.chooses())
}
