//! Finds each pod a node.

use std::collections::HashMap;

use super::Outcome;
use super::ask::{ask, delay};
use crate::clock::Clock;
use crate::cluster::{Pod, Scheduling};
use crate::layout::{Layout, PodId, Shelf, SlotId};
use crate::pool::{Blank, Pool, State};
use crate::reason::{NodeCause, PodCause};

/// What a slot is to a pool.
#[derive(Clone, Copy)]
pub(super) enum Standing {
    /// The member at this position, Ready for some time.
    Settled(usize),
    Fresh(usize),
    Coming(usize),
    /// The nth node to add, from 1.
    Wanted(usize),
}

pub(super) struct Packer<'p, 'a> {
    pub pools: &'p mut [Pool<'a>],
    pub layout: &'p mut Layout<'a>,
    pub clock: &'p Clock,
    /// So many of the pools are asked for new nodes.
    reach: usize,
    pub owners: HashMap<SlotId, (usize, Standing)>,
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
    pub fn new(pools: &'p mut [Pool<'a>], layout: &'p mut Layout<'a>, clock: &'p Clock) -> Self {
        let mut owners = HashMap::new();
        let (mut fresh, mut settled, mut elsewhere) = (Vec::new(), Vec::new(), Vec::new());
        let (mut idle, mut draining, mut coming) = (Vec::new(), Vec::new(), Vec::new());
        for (index, pool) in pools.iter_mut().enumerate() {
            for (position, member) in pool.members.iter().enumerate() {
                if member.state == State::Coming {
                    let blank = pool.blank_for(member, layout);
                    pool.measuring |= !blank.offer.measured;
                    owners.insert(blank.slot, (index, Standing::Coming(position)));
                    coming.push((member.created_at(), blank.slot));
                }
                let Some((slot, node)) = member.ready_node() else { continue };
                let is_fresh = member.draining_slot().is_none()
                    && clock.within(node.ready_changed_at, clock.timeouts.fresh_node);
                let standing =
                    if is_fresh { Standing::Fresh(position) } else { Standing::Settled(position) };
                owners.insert(slot, (index, standing));
                match member.open_slot() {
                    // A schedule's maximum holds even if pods have to wait.
                    None if pool.scaling().enabled && pool.fixed_size().is_some() => {}
                    None => draining.extend(member.draining_slot()),
                    Some(_) if is_fresh => fresh.push(slot),
                    Some(_) => {
                        settled.push(slot);
                        idle.extend((layout.is_empty(slot) && !node.cordoned).then_some(slot));
                    }
                }
            }
        }
        for (slot, node) in layout.open_nodes().filter(|(slot, _)| !owners.contains_key(slot)) {
            let is_fresh = clock.within(node.ready_changed_at, clock.timeouts.fresh_node);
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
            reach: 0,
            owners,
            pools,
            layout,
            clock,
        };
        for index in 0..packer.pools.len() {
            // A pool that chooses its sizes buys for the pods first.
            if !(packer.pools[index].chooses() && packer.pools[index].scaling().enabled) {
                packer.reach_minimum(index);
            }
        }
        packer
    }

    pub fn ask_pools_before(&mut self, end: usize) {
        (self.reach, self.last) = (end, None);
    }

    pub fn reach_minimum(&mut self, index: usize) {
        loop {
            let pool = &self.pools[index];
            let on_demand = pool.on_demand_nodes() < pool.on_demand_floor();
            let is_short = pool.kept() + pool.wanted.len() < pool.min_nodes();
            let for_floor = on_demand.then(|| pool.usual_blank(true)).flatten();
            let Some(blank) = for_floor.or_else(|| is_short.then(|| pool.usual_blank(false))?)
            else {
                return;
            };
            let slot = self.want(index, blank);
            self.unopened.push(self.layout, slot);
        }
    }

    pub fn want(&mut self, index: usize, blank: usize) -> SlotId {
        let Blank { slot, host, .. } = self.pools[index].want(blank, self.layout).blank;
        self.owners.insert(slot, (index, Standing::Wanted(self.pools[index].wanted.len())));
        if host.is_some() {
            // Two inventories may list one server.
            self.pools.iter_mut().for_each(|pool| pool.blanks.retain(|it| it.host != host));
        }
        slot
    }

    pub fn consider(&mut self, id: PodId) -> Outcome {
        let pod = self.layout.pod(id);
        match (&pod.scheduling, pod.obstacle) {
            _ if pod.expendable => return Outcome::Aside(PodCause::Expendable),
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
            let answers = (0..self.pools.len())
                .filter_map(|pool| ask(&self.pools[pool], id, self.layout, self.clock).err());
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
        self.seat(id)
    }

    /// Finds the pod room, and adds a node if it must.
    pub fn seat(&mut self, id: PodId) -> Outcome {
        let packed = self.pack(id);
        self.last = Some((id, packed.clone()));
        packed.map_or_else(|outcome| outcome, |position| self.promise(id, position))
    }

    /// Gives the pod room at that position of `room`.
    pub fn promise(&mut self, id: PodId, position: usize) -> Outcome {
        let slot = self.room.slot(position);
        self.layout.promise(id, slot);
        self.room.refresh(self.layout, position);
        if let Some(&(pool, Standing::Wanted(number))) = self.owners.get(&slot) {
            self.pools[pool].wanted[number - 1].pods.push(self.layout.pod(id));
        }
        self.placed(id, slot)
    }

    /// Lets pods be packed on the node, and gives its position in `room`.
    pub fn take_into_use(&mut self, slot: SlotId) -> usize {
        self.room.position(slot).unwrap_or_else(|| {
            self.unopened.position(slot).into_iter().for_each(|at| self.unopened.withdraw(at));
            self.layout.enter(slot);
            self.room.push(self.layout, slot)
        })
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
        let since = pod.refused_since();
        since.is_some() && !self.clock.within(since, self.clock.timeouts.overlooked_pod)
    }

    /// Finds the pod a position in `room`, and makes one if it must.
    fn pack(&mut self, id: PodId) -> Result<usize, Outcome> {
        let pod = self.layout.pod(id);
        let mut start = 0;
        match self
            .last
            .as_ref()
            .filter(|(last, _)| self.layout.likeness(*last) == self.layout.likeness(id))
        {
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

    pub fn note_trial(&mut self, id: PodId, slot: SlotId) {
        if let Some((pool, _)) = self.owners.get(&slot) {
            self.pools[*pool].on_trial |= self.layout.may_lack_room(id, slot);
        }
    }

    fn open(&mut self, id: PodId, slot: SlotId) -> SlotId {
        self.note_trial(id, slot);
        self.layout.enter(slot);
        slot
    }

    fn open_new(&mut self, id: PodId) -> Result<SlotId, Outcome> {
        let answers: Vec<_> = (0..self.reach)
            .map(|pool| ask(&self.pools[pool], id, self.layout, self.clock))
            .collect();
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
            Standing::Settled(_) | Standing::Fresh(_) => PodCause::HasRoom { on: on() },
            Standing::Coming(_) => PodCause::NodeComing { on: on() },
            Standing::Wanted(number) if pool.wanted[number - 1].waits => {
                PodCause::Measuring { pool: pool.name.to_owned() }
            }
            Standing::Wanted(number) => PodCause::NewNode { pool: pool.name.to_owned(), number },
        };
        Outcome::Served(index, cause)
    }
}
