//! Scale-up: packs the pods that wait, largest first, each onto the first node with room.
//!
//! A node on its way is taken into use only when a pod fits nowhere else, just as it was when it
//! was ordered. So the same pods pack the same way on the next pass, and buy nothing more.

use std::collections::HashMap;
use std::time::Duration;

use geass_model::Timestamp;

use crate::clock::{Clock, minutes};
use crate::cluster::{Pod, Scheduling};
use crate::layout::{Layout, PodId, Shelf, SlotId};
use crate::pool::{Blank, FRESH, Pool, State};
use crate::reason::{NodeCause, PodCause, Reason};
use crate::resources::{GIB, Resources, UNKNOWN, write_amount};

/// The least time between two steps of an autoscaling pool, which gives `maxScaleUp` its meaning.
const STEP: Duration = Duration::from_secs(10);
/// A pod that has waited this long beside room is kept off it by something unseen here.
const OVERLOOKED_AFTER: Duration = minutes(15);

/// Decides what each pool adds. Gives the pods that the scheduler may yet place by itself.
pub(crate) fn grow<'a>(
    pools: &mut [Pool<'a>],
    layout: &mut Layout<'a>,
    clock: &Clock,
) -> Vec<PodId> {
    let mut pending = std::mem::take(&mut layout.pending);
    layout.sort_for_packing(&mut pending, &typical_node(pools));
    let mut packer = Packer::new(pools, layout, clock);
    let mut unsettled = Vec::new();
    for id in pending {
        let outcome = packer.consider(id);
        if matches!(outcome, Outcome::Early(_) | Outcome::Aside(PodCause::Untried)) {
            unsettled.push(id);
        }
        packer.record(id, outcome);
    }
    for pool in 0..packer.pools.len() {
        packer.keep_spares(pool);
        take_step(&mut packer.pools[pool], clock);
    }
    unsettled
}

pub(crate) fn typical_node(pools: &[Pool<'_>]) -> Resources {
    let mut rooms = pools.iter().filter(|pool| pool.scaling().enabled).map(|pool| &pool.room);
    let known = rooms.find(|room| room.cpu != UNKNOWN).cloned();
    known.unwrap_or(Resources { cpu: 4000, memory: 8 * GIB, ..Resources::default() })
}

fn take_step(pool: &mut Pool<'_>, clock: &Clock) {
    let mut count = pool.wanted.len();
    if pool.scaling().enabled && count > 0 {
        let too_soon = clock.within(pool.last_scale_up_at(), STEP);
        count = if too_soon { 0 } else { count.min(pool.scaling().max_scale_up as usize) };
    }
    pool.plan.add = u32::try_from(count).unwrap_or(0);
    let hosts = pool.wanted.iter().take(count).filter_map(|blank| blank.host);
    pool.plan.hosts = hosts.map(str::to_owned).collect();
}

#[derive(Clone)]
enum Outcome {
    /// No pool is to do anything for it.
    Aside(PodCause),
    /// This pool has room for it, or will.
    Served(usize, PodCause),
    /// What each pool says.
    Early(Vec<PodCause>),
    Unserved(Vec<PodCause>),
}

/// What a slot is to a pool.
#[derive(Clone, Copy)]
enum Standing {
    /// The member at this position, Ready for some time.
    Settled(usize),
    Fresh,
    Coming,
    /// The nth node to add, from 1.
    Wanted(usize),
}

struct Packer<'p, 'a> {
    pools: &'p mut [Pool<'a>],
    layout: &'p mut Layout<'a>,
    clock: &'p Clock,
    owners: HashMap<SlotId, (usize, Standing)>,
    /// Where the scheduler is expected to put pods. New nodes join it.
    room: Shelf,
    /// The other nodes. The scheduler's refusal rules them out.
    elsewhere: Shelf,
    /// Empty nodes of pools, which are as good as new ones.
    idle: Shelf,
    draining: Shelf,
    /// Nodes on their way, and those that `minNodes` calls for, that have no pod yet.
    unopened: Shelf,
    /// The last pod that was packed, and its position in `room`.
    last: Option<(PodId, Result<usize, Outcome>)>,
}

impl<'p, 'a> Packer<'p, 'a> {
    fn new(pools: &'p mut [Pool<'a>], layout: &'p mut Layout<'a>, clock: &'p Clock) -> Self {
        let mut owners = HashMap::new();
        let (mut fresh, mut settled, mut elsewhere) = (Vec::new(), Vec::new(), Vec::new());
        let (mut idle, mut draining, mut coming) = (Vec::new(), Vec::new(), Vec::new());
        for (index, pool) in pools.iter_mut().enumerate() {
            for (position, member) in pool.members.iter().enumerate() {
                if member.state == State::Coming {
                    let blank = pool.blank_for(member, layout);
                    pool.measuring |= !blank.offer.measured;
                    owners.insert(blank.slot, (index, Standing::Coming));
                    coming.push((member.created_at(), blank.slot));
                }
                let Some((slot, node)) = member.ready_node() else { continue };
                let is_fresh = !member.draining && clock.within(node.ready_changed_at, FRESH);
                let standing = if is_fresh { Standing::Fresh } else { Standing::Settled(position) };
                owners.insert(slot, (index, standing));
                match member.open_slot() {
                    None => draining.extend(member.draining.then_some(slot)),
                    Some(_) if is_fresh => fresh.push(slot),
                    Some(_) => {
                        settled.push(slot);
                        idle.extend((layout.is_empty(slot) && !node.cordoned).then_some(slot));
                    }
                }
            }
        }
        for (slot, node) in layout.open_nodes().filter(|(slot, _)| !owners.contains_key(slot)) {
            let is_fresh = clock.within(node.ready_changed_at, FRESH);
            if is_fresh { &mut fresh } else { &mut elsewhere }.push(slot);
        }
        coming.sort();
        let mut packer = Self {
            room: Shelf::new(layout, fresh.into_iter().chain(settled)),
            elsewhere: Shelf::new(layout, elsewhere),
            idle: Shelf::new(layout, idle),
            draining: Shelf::new(layout, draining),
            unopened: Shelf::new(layout, coming.into_iter().map(|(_, slot)| slot)),
            last: None,
            owners,
            pools,
            layout,
            clock,
        };
        (0..packer.pools.len()).for_each(|pool| packer.reach_minimum(pool));
        packer
    }

    fn reach_minimum(&mut self, index: usize) {
        let missing = self.pools[index].min_nodes().saturating_sub(self.pools[index].kept());
        for _ in 0..missing {
            if self.pools[index].limit().is_none() {
                let slot = self.want(index, 0);
                self.unopened.push(self.layout, slot);
            }
        }
    }

    fn want(&mut self, index: usize, blank: usize) -> SlotId {
        let Blank { slot, host, .. } = self.pools[index].want(blank, self.layout);
        self.owners.insert(slot, (index, Standing::Wanted(self.pools[index].wanted.len())));
        if host.is_some() {
            // Two inventories may list one server.
            self.pools.iter_mut().for_each(|pool| pool.blanks.retain(|it| it.host != host));
        }
        slot
    }

    fn consider(&mut self, id: PodId) -> Outcome {
        let pod = self.layout.pod(id);
        match (&pod.scheduling, pod.obstacle) {
            (Scheduling::Untried, _) => return Outcome::Aside(PodCause::Untried),
            (Scheduling::Gated, _) => return Outcome::Aside(PodCause::Gated),
            (Scheduling::Nominated(node), _) => {
                return Outcome::Aside(PodCause::Nominated { on: node.clone() });
            }
            (scheduling, Some(obstacle)) => {
                if matches!(scheduling, Scheduling::Refused { by_one_node: true, .. }) {
                    self.keep_witness(id);
                }
                return Outcome::Aside(PodCause::Blocked { obstacle });
            }
            (Scheduling::Assumed | Scheduling::Refused { .. }, None) => {}
        }
        let autoscaling = self.pools.iter().filter(|pool| pool.scaling().enabled);
        let delays: Vec<_> = autoscaling.map(|pool| delay(pool, pod, self.clock)).collect();
        if !delays.is_empty() && delays.iter().all(Option::is_some) {
            let answers = (0..self.pools.len()).filter_map(|pool| self.ask(pool, id).err());
            return Outcome::Early(answers.collect());
        }
        if pod.scheduling == Scheduling::Assumed
            && let Some(position) = self.layout.first_fit(id, &self.elsewhere, 0)
        {
            let slot = self.elsewhere.slot(position);
            self.layout.promise(id, slot);
            self.elsewhere.refresh(self.layout, position);
            return self.placed(id, slot);
        }
        if let Some(slot) = self.keep_witness(id) {
            return self.placed(id, slot);
        }
        let packed = self.pack(id);
        self.last = Some((id, packed.clone()));
        packed.map_or_else(
            |outcome| outcome,
            |position| {
                let slot = self.room.slot(position);
                self.layout.promise(id, slot);
                self.room.refresh(self.layout, position);
                self.placed(id, slot)
            },
        )
    }

    /// An empty node that the scheduler will not use shows that a new one would be no use either.
    /// It is kept: were it removed, the pod would buy it again.
    fn keep_witness(&mut self, id: PodId) -> Option<SlotId> {
        let pod = self.layout.pod(id);
        if pod.obstacle.is_none() && !self.has_waited_long(pod) {
            return None;
        }
        let slot = self.idle.slot(self.layout.first_fit(id, &self.idle, 0)?);
        let (pool, _) = self.owners.get(&slot)?;
        self.pools[*pool].last_scale_up_at()?;
        self.layout[slot].promised_to.get_or_insert(id);
        Some(slot)
    }

    fn has_waited_long(&self, pod: &Pod) -> bool {
        let since = refused_since(pod);
        since.is_some() && !self.clock.within(since, OVERLOOKED_AFTER)
    }

    /// Finds the pod a position in `room`, and makes one if it must.
    fn pack(&mut self, id: PodId) -> Result<usize, Outcome> {
        let pod = self.layout.pod(id);
        let mut start = 0;
        match self.last.as_ref().filter(|(last, _)| self.layout.are_alike(*last, id)) {
            Some((last, Err(outcome))) if self.layout.pod(*last).scheduling == pod.scheduling => {
                return Err(outcome.clone());
            }
            Some((_, Ok(position))) => start = *position,
            _ => {}
        }
        // What refused a like pod refuses this one too, unless that pod has itself made a place.
        let may_go_back =
            start > 0 && !(pod.peers.affinity.is_empty() && pod.peers.spread.is_empty());
        let found = self.layout.first_fit(id, &self.room, start);
        let found =
            found.or_else(|| may_go_back.then(|| self.layout.first_fit(id, &self.room, 0))?);
        if let Some(position) = found {
            return Ok(position);
        }
        let slot = match self.take_back(id).or_else(|| self.open_coming(id)) {
            Some(slot) => slot,
            None => self.open_new(id)?,
        };
        Ok(self.room.push(self.layout, slot))
    }

    fn take_back(&mut self, id: PodId) -> Option<SlotId> {
        let position = self.layout.first_fit(id, &self.draining, 0)?;
        self.draining.withdraw(position);
        let slot = self.draining.slot(position);
        if let Some(&(pool, Standing::Settled(member))) = self.owners.get(&slot) {
            self.pools[pool].members[member].put_back(NodeCause::NeededAgain);
        }
        Some(slot)
    }

    fn open_coming(&mut self, id: PodId) -> Option<SlotId> {
        let requests = &self.layout.pod(id).requests;
        let position = self.unopened.find(requests, 0, |slot| {
            let on_trial = self.owners.get(&slot).is_some_and(|it| self.pools[it.0].on_trial);
            !(on_trial && self.layout.may_lack_room(id, slot)) && self.layout.would_fit(id, slot)
        })?;
        self.unopened.withdraw(position);
        Some(self.open(id, self.unopened.slot(position)))
    }

    fn open(&mut self, id: PodId, slot: SlotId) -> SlotId {
        if let Some((pool, _)) = self.owners.get(&slot) {
            self.pools[*pool].on_trial |= self.layout.may_lack_room(id, slot);
        }
        self.layout.enter(slot);
        slot
    }

    fn open_new(&mut self, id: PodId) -> Result<SlotId, Outcome> {
        let answers: Vec<_> = (0..self.pools.len()).map(|pool| self.ask(pool, id)).collect();
        let mut causes = Vec::new();
        let measuring = answers.iter().position(|it| matches!(it, Err(PodCause::Measuring { .. })));
        for (index, answer) in answers.into_iter().enumerate() {
            match answer {
                Ok(blank) if measuring.is_none() => {
                    let slot = self.want(index, blank);
                    return Ok(self.open(id, slot));
                }
                Ok(_) => {}
                Err(cause) if measuring == Some(index) => {
                    return Err(Outcome::Served(index, cause));
                }
                Err(cause) => causes.push(cause),
            }
        }
        Err(Outcome::Unserved(causes))
    }

    /// Which of its blanks the pool would add for the pod.
    fn ask(&mut self, index: usize, id: PodId) -> Result<usize, PodCause> {
        let (pool, pod) = (&self.pools[index], self.layout.pod(id));
        if !pool.scaling().enabled {
            return Err(PodCause::Fixed);
        }
        let (mut objection, mut found) = (None, None);
        for (position, blank) in pool.blanks.iter().enumerate() {
            let used = &self.layout[blank.slot].used;
            let is_certain = blank.offer.certain.lacks(&pod.requests, used).is_none();
            let too_large = too_large(pod, blank, used);
            match self.layout.objection(id, blank.slot).or(too_large) {
                Some(cause) => objection = objection.or(Some(cause)),
                None if is_certain => {
                    found = Some((position, true));
                    break;
                }
                None => found = found.or(Some((position, false))),
            }
        }
        if let Some(cause) = objection.filter(|_| found.is_none()) {
            return Err(cause);
        }
        if let Some(until) = delay(pool, pod, self.clock) {
            return Err(PodCause::Delay { until });
        }
        match (found, pool.limit()) {
            (_, Some(limit)) => Err(limit),
            (Some((_, false)), _) if pool.measuring => {
                Err(PodCause::Measuring { pool: pool.name.to_owned() })
            }
            (found, None) => found.map(|(position, _)| position).ok_or(PodCause::NoFreeServer),
        }
    }

    fn placed(&self, id: PodId, slot: SlotId) -> Outcome {
        let on = || self.layout[slot].name.to_string();
        let Some(&(index, standing)) = self.owners.get(&slot) else {
            return Outcome::Aside(PodCause::HasRoom { on: on() });
        };
        let pool = &self.pools[index];
        let is_overlooked = || {
            pool.last_scale_up_at().is_some()
                && self.layout[slot].node.is_some_and(|node| !node.cordoned)
                && self.has_waited_long(self.layout.pod(id))
        };
        let cause = match standing {
            Standing::Settled(_) if is_overlooked() => {
                return Outcome::Aside(PodCause::Overlooked { on: on() });
            }
            Standing::Settled(_) | Standing::Fresh => PodCause::HasRoom { on: on() },
            Standing::Coming => PodCause::NodeComing { on: on() },
            Standing::Wanted(number) => PodCause::NewNode { pool: pool.name.to_owned(), number },
        };
        Outcome::Served(index, cause)
    }

    fn record(&mut self, id: PodId, outcome: Outcome) {
        let name = self.layout.pod(id).full_name();
        for (index, pool) in self.pools.iter_mut().enumerate() {
            let cause = match &outcome {
                Outcome::Aside(cause) => cause,
                Outcome::Served(by, cause) => {
                    pool.demand.served += usize::from(*by == index);
                    cause
                }
                Outcome::Early(causes) | Outcome::Unserved(causes) => {
                    let Some(cause) = causes.get(index) else { continue };
                    match cause {
                        PodCause::Delay { .. } => pool.demand.early += 1,
                        PodCause::TooLarge { .. } => pool.demand.too_large += 1,
                        _ => pool.demand.held += usize::from(cause.is_limit()),
                    }
                    cause
                }
            };
            pool.plan.reasons.push(Reason::Pod { name: name.clone(), cause: cause.clone() });
        }
    }

    fn keep_spares(&mut self, index: usize) {
        let (pool, layout) = (&mut self.pools[index], &*self.layout);
        if !pool.scaling().enabled || pool.stopped.is_some() {
            return;
        }
        let is_free = |slot: SlotId| layout[slot].promised_to.is_none() && layout.is_empty(slot);
        // The pods that are leaving a drained node still need the room that it will seem to have.
        let is_vacated = |slot: &SlotId| layout.residents(*slot).all(|pod| pod.goes_with_node);
        let mut missing = pool.scaling().spare_nodes as usize;
        // First those that stay anyway; last those whose time as a candidate is already running.
        let timers = pool.status().map(|status| &status.candidates);
        let mut empty: Vec<_> = (pool.members.iter_mut())
            .filter(|it| {
                it.open_slot().or(it.draining_slot().filter(is_vacated)).is_some_and(is_free)
            })
            .collect();
        empty.sort_by_key(|it| {
            let timer = timers.filter(|_| !it.draining).and_then(|timers| timers.get(it.name));
            (it.draining, !it.is_pinned(), timer.is_some(), std::cmp::Reverse(timer))
        });
        for member in empty.into_iter().take(missing) {
            member.spare = true;
            missing -= 1;
        }
        let is_planned = |standing| matches!(standing, Standing::Coming | Standing::Wanted(_));
        let planned = (self.owners.iter())
            .filter(|(slot, (owner, it))| *owner == index && is_planned(*it) && is_free(**slot));
        // A node that is being emptied will serve as well as a new one.
        let emptying = pool.members.iter().filter(|it| it.draining_slot().is_some() && !it.spare);
        for _ in 0..missing.saturating_sub(planned.count() + emptying.count()) {
            if self.pools[index].limit().is_none() {
                self.want(index, 0);
            }
        }
    }
}

fn refused_since(pod: &Pod) -> Option<Timestamp> {
    match pod.scheduling {
        Scheduling::Refused { since, .. } => since,
        _ => None,
    }
}

fn delay(pool: &Pool<'_>, pod: &Pod, clock: &Clock) -> Option<Timestamp> {
    let delay = Duration::from_secs(pool.scaling().scale_up_delay_seconds.into());
    clock.running(refused_since(pod), delay)
}

fn too_large(pod: &Pod, blank: &Blank<'_>, used: &Resources) -> Option<PodCause> {
    let resource = blank.offer.possible.lacks(&pod.requests, used)?;
    let offers = blank.offer.possible.get(resource).saturating_sub(used.get(resource));
    Some(PodCause::TooLarge {
        resource: resource.to_owned(),
        needs: write_amount(resource, pod.requests.get(resource)),
        offers: write_amount(resource, offers),
    })
}
