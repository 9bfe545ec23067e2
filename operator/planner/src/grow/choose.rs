//! The packer's part in a choice of machines: it buys what the buyer proposes, and on later passes
//! seats the same pods on the same machines, so that nothing more is bought for them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use geass_resources::marks;

use super::Outcome;
use super::buy::{Buyer, Order};
use super::packer::{Packer, Standing};
use crate::clock::Clock;
use crate::cluster::Scheduling;
use crate::layout::{PodId, SlotId};
use crate::pool::Pool;

const EFFORT: u64 = 300_000;

impl<'a> Packer<'_, 'a> {
    /// Where each tier of the pools ends.
    fn tiers(&self) -> Vec<usize> {
        let is_end = |end: &usize| {
            self.pools.get(*end).is_none_or(|next| next.tier() != self.pools[end - 1].tier())
        };
        (1..=self.pools.len()).filter(is_end).collect()
    }

    pub fn has_a_choice(&self) -> bool {
        buyer(self.pools, 0..self.pools.len(), self.clock).has_a_choice()
    }

    /// `pending` is in packing order.
    pub fn seat_bought_for(&mut self, pending: &[PodId]) -> HashMap<PodId, Outcome> {
        let mut machines = HashMap::new();
        for (slot, (pool, standing)) in &self.owners {
            if let Standing::Coming(member) | Standing::Fresh(member) = standing {
                let member = &self.pools[*pool].members[*member];
                let is_open = member.open_slot().is_some() || member.ready_node().is_none();
                let pods = member.resource.listed(marks::BOUGHT_FOR).filter(|_| is_open);
                for pod in pods {
                    machines
                        .entry(pod)
                        .and_modify(|other| *other = (*slot).max(*other))
                        .or_insert(*slot);
                }
            }
        }
        let machine_of = |id: &PodId| {
            let pod = self.layout.pod(*id);
            let waits = matches!(pod.scheduling, Scheduling::Assumed | Scheduling::Refused { .. });
            let waits = waits && pod.obstacle.is_none() && !pod.expendable && !machines.is_empty();
            Some((*id, *waits.then(|| machines.get(pod.full_name().as_str()))??))
        };
        let seats = Vec::from_iter(pending.iter().filter_map(machine_of));
        let mut positions = HashMap::new();
        for &(id, slot) in &seats {
            self.note_trial(id, slot);
            positions.entry(slot).or_insert_with(|| self.take_into_use(slot));
        }
        let mut outcomes = HashMap::new();
        for (id, slot) in seats {
            if self.layout.fits(id, slot) {
                outcomes.insert(id, self.promise(id, positions[&slot]));
            }
        }
        outcomes
    }

    /// Asks each tier in turn for the pods that have no room. What the buyer leaves out is packed one by one.
    pub fn buy_for(&mut self, mut pods: Vec<PodId>) -> Vec<(PodId, Outcome)> {
        let (mut outcomes, mut start) = (Vec::new(), 0);
        for end in self.tiers() {
            let buyer = buyer(self.pools, start..end, self.clock);
            if buyer.has_a_choice() && !pods.is_empty() {
                let missing = self
                    .pools
                    .iter()
                    .map(|it| it.on_demand_floor().saturating_sub(it.on_demand_nodes()));
                let orders = buyer.propose(&pods, &Vec::from_iter(missing), self.layout, EFFORT);
                let bought = self.carry_out(&orders, &pods);
                let served: HashSet<_> = bought.iter().map(|(id, _)| *id).collect();
                pods.retain(|id| !served.contains(id));
                outcomes.extend(bought);
            }
            self.ask_pools_before(end);
            pods.retain(|id| match self.seat(*id) {
                Outcome::Unserved(_) if end < self.pools.len() => true,
                outcome => {
                    outcomes.push((*id, outcome));
                    false
                }
            });
            start = end;
        }
        outcomes
    }

    /// The pods, in packing order, that break no rule on their machines once all of those are there.
    fn verify(&mut self, orders: &[Order], pods: &[PodId]) -> Vec<(PodId, usize)> {
        let numbered = orders.iter().enumerate();
        let numbers: HashMap<_, _> =
            numbered.flat_map(|(at, it)| it.pods.iter().map(move |id| (*id, at))).collect();
        let probes = orders
            .iter()
            .map(|it| self.layout.duplicate(self.pools[it.pool].blanks[it.blank].slot));
        let probes: Vec<SlotId> = probes.collect();
        probes.iter().for_each(|probe| self.layout.enter(*probe));
        let mut seats = Vec::from_iter(pods.iter().filter_map(|id| Some((*id, *numbers.get(id)?))));
        seats.retain(|(id, at)| {
            let fits = self.layout.fits(*id, probes[*at]);
            if fits {
                self.layout.put(*id, probes[*at]);
            }
            fits
        });
        seats.iter().rev().for_each(|(id, at)| self.layout.take(*id, probes[*at]));
        probes.iter().for_each(|probe| self.layout.leave(*probe));
        seats
    }

    fn carry_out(&mut self, orders: &[Order], pods: &[PodId]) -> Vec<(PodId, Outcome)> {
        let seats = self.verify(orders, pods);
        let used: HashSet<_> = seats.iter().map(|(_, at)| *at).collect();
        let mut positions = HashMap::new();
        for (at, order) in orders.iter().enumerate().filter(|(at, _)| used.contains(at)) {
            let pool = &self.pools[order.pool];
            let blank = &pool.blanks[order.blank];
            if pool.limit_for(blank).is_some() {
                continue;
            }
            let is_trial = order.pods.iter().any(|id| self.layout.may_lack_room(*id, blank.slot));
            let waits = is_trial && (pool.on_trial || (pool.measuring && !pool.chooses()));
            let slot = self.want(order.pool, order.blank);
            let pool = &mut self.pools[order.pool];
            pool.on_trial |= is_trial;
            pool.wanted
                .last_mut()
                .into_iter()
                .for_each(|it| (it.is_chosen, it.waits) = (true, waits));
            positions.insert(at, self.take_into_use(slot));
        }
        let placed = seats.into_iter().filter_map(|(id, at)| Some((id, *positions.get(&at)?)));
        placed.map(|(id, position)| (id, self.promise(id, position))).collect()
    }
}

fn buyer<'p, 'a>(pools: &'p [Pool<'a>], among: Range<usize>, clock: &'p Clock) -> Buyer<'p, 'a> {
    Buyer::new(pools, clock, |at, blank| {
        blank.weight.filter(|_| among.contains(&at) && pools[at].scaling().enabled)
    })
}
