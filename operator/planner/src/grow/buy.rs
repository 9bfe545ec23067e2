//! Chooses machines for pods, where a pool or several have more than one to choose from.

use std::collections::{BTreeSet, HashMap};

use super::ask::delay;
use crate::clock::Clock;
use crate::cluster::HOSTNAME;
use crate::cluster::rules::{HostPort, PeerTerm};
use crate::layout::{Interner, Layout, PodId, SlotId};
use crate::mix::{self, Item, Limits, MachineType, Problem};
use crate::money::Purse;
use crate::pool::{Blank, Pool};
use crate::resources::Resources;

/// One machine to buy.
#[derive(Clone)]
pub(crate) struct Order {
    pub pool: usize,
    /// Among the pool's blanks.
    pub blank: usize,
    pub pods: Vec<PodId>,
}

/// Pods that go on one machine together. Nearly always it is one pod.
struct Bundle {
    pods: Vec<PodId>,
    requests: Resources,
    /// Set where rules between pods have settled it.
    place: Option<usize>,
}

struct Choice<'p, 'a> {
    pool: usize,
    position: usize,
    blank: &'p Blank<'a>,
    weight: f64,
    /// The same for one pool's machines in one region.
    place: usize,
}

/// What pods compete for on a machine.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Dimension<'a> {
    Resource(String),
    Port(&'a HostPort),
    /// At most so many pods that have the term.
    Apart(&'a PeerTerm, u32),
}

pub(crate) struct Buyer<'p, 'a> {
    pools: &'p [Pool<'a>],
    choices: Vec<Choice<'p, 'a>>,
    clock: &'p Clock,
}

impl<'p, 'a> Buyer<'p, 'a> {
    /// With every blank that `accepts` gives a weight, which is its price or stands for it.
    pub fn new(
        pools: &'p [Pool<'a>],
        clock: &'p Clock,
        accepts: impl Fn(usize, &Blank<'a>) -> Option<f64>,
    ) -> Self {
        let (mut places, mut choices) = (Interner::default(), Vec::new());
        for (index, pool) in pools.iter().enumerate() {
            for (position, blank) in pool.blanks.iter().enumerate() {
                let weight = accepts(index, blank)
                    .filter(|_| blank.is_sized() && pool.limit_for(blank).is_none());
                let Some(weight) = weight else { continue };
                let place =
                    places.number((index, &blank.machine.connection_ref, &blank.machine.region));
                choices.push(Choice { pool: index, position, blank, weight, place });
            }
        }
        Self { pools, choices, clock }
    }

    pub fn is_empty(&self) -> bool {
        self.choices.is_empty()
    }

    pub fn has_a_choice(&self) -> bool {
        self.choices.len() > 1
    }

    /// The least that machines for these requests could cost, were they cut to size.
    pub fn lowest_price(&self, requests: &Resources, layout: &Layout<'a>) -> f64 {
        self.choices.iter().map(|it| it.share(requests, layout)).fold(f64::INFINITY, f64::min)
    }

    /// Machines for as many of the pods as the limits allow. The layout is as it was afterwards.
    /// `on_demand` is how many of each pool's must not be spot machines.
    pub fn propose(
        &self,
        pods: &[PodId],
        on_demand: &[usize],
        layout: &mut Layout<'a>,
        effort: u64,
    ) -> Vec<Order> {
        let (mut classes, mut members) = (Interner::default(), Vec::<Vec<Bundle>>::new());
        for bundle in self.bundles(pods, layout) {
            let kinds = Vec::from_iter(bundle.pods.iter().map(|id| layout.likeness(*id)));
            let pod = layout.pod(bundle.pods[0]);
            let due =
                Vec::from_iter(self.pools.iter().map(|it| delay(it, pod, self.clock).is_none()));
            let class = classes.number((kinds, bundle.place, due));
            members.resize_with(classes.values.len(), Vec::new);
            members[class].push(bundle);
        }
        let mut dimensions = Interner::default();
        for name in ["cpu", "memory"] {
            dimensions.number(Dimension::Resource(name.to_owned()));
        }
        let mut items = Vec::new();
        for (bundles, (_, _, due)) in members.iter().zip(&classes.values) {
            let bundle = &bundles[0];
            let mut needs = HashMap::new();
            for (dimension, amount) in bundle.needs(layout) {
                needs.entry(dimensions.number(dimension)).or_insert(amount);
            }
            let mut needs = Vec::from_iter(needs);
            needs.sort_unstable();
            let allowed = self.choices.iter().map(|choice| {
                due[choice.pool]
                    && bundle.place.is_none_or(|it| it == choice.place)
                    && choice.holds(bundle, layout)
            });
            items.push(Item {
                needs,
                count: bundles.len().try_into().unwrap_or(u32::MAX),
                allowed: allowed.collect(),
            });
        }
        let types = self.choices.iter().map(|choice| MachineType {
            room: dimensions.values.iter().map(|it| choice.room(it, layout)).collect(),
            price: choice.weight,
            pool: choice.pool,
        });
        let problem = Problem { items, types: types.collect(), limits: self.limits() };
        let mut bins = mix::solve(&problem, effort);
        self.keep_on_demand(&problem, &mut bins, on_demand);

        let mut waiting = Vec::from_iter(members.into_iter().map(Vec::into_iter));
        let order = |bin: mix::Bin| {
            let mut pods = Vec::new();
            for (item, count) in bin.load {
                pods.extend(waiting[item].by_ref().take(count as usize).flat_map(|it| it.pods));
            }
            let choice = &self.choices[bin.machine];
            Order { pool: choice.pool, blank: choice.position, pods }
        };
        bins.into_iter().map(order).collect()
    }

    fn limits(&self) -> Limits {
        let mut money = Vec::new();
        let mut shared = Vec::<(&Purse, Vec<usize>)>::new();
        for (index, pool) in self.pools.iter().enumerate() {
            if let Some((purse, choice)) =
                pool.purse.as_ref().zip(self.choices.iter().find(|it| it.pool == index))
            {
                // Its own cap is in its own currency.
                let rate =
                    choice.blank.charge.filter(|it| *it > 0.0).map_or(1.0, |it| choice.weight / it);
                money.push((purse.left() * rate, vec![index]));
            }
            let Some(purse) = &pool.cluster_purse else { continue };
            match shared.iter_mut().find(|(other, _)| other.is(purse)) {
                Some((_, pools)) => pools.push(index),
                None => shared.push((purse, vec![index])),
            }
        }
        money.extend(shared.into_iter().map(|(purse, pools)| (purse.left(), pools)));
        Limits { machines: self.pools.iter().map(Pool::machines_left).collect(), money }
    }

    /// Turns spot machines into on-demand ones that hold their pods, where that adds least.
    fn keep_on_demand(&self, problem: &Problem, bins: &mut [mix::Bin], on_demand: &[usize]) {
        let is = |at: usize, pool: usize, spot: bool| {
            self.choices[at].pool == pool && self.choices[at].blank.machine.spot == spot
        };
        for (pool, wanted) in on_demand.iter().enumerate() {
            for _ in bins.iter().filter(|bin| is(bin.machine, pool, false)).count()..*wanted {
                let spot = bins.iter().enumerate().filter(|(_, bin)| is(bin.machine, pool, true));
                let changes = spot.flat_map(|(number, bin)| {
                    let others = (0..self.choices.len())
                        .filter(|at| is(*at, pool, false) && problem.holds(*at, &bin.load));
                    others.map(move |at| {
                        (self.choices[at].weight - self.choices[bin.machine].weight, number, at)
                    })
                });
                let Some((_, number, machine)) = changes.min_by(|a, b| a.0.total_cmp(&b.0)) else {
                    break;
                };
                bins[number].machine = machine;
            }
        }
    }

    /// Settles, one pod after another, what depends on where the others went: the region of a pod
    /// with rules on zones, and who shares a machine. Each such pod stands on a node of its own meanwhile.
    fn bundles(&self, pods: &[PodId], layout: &mut Layout<'a>) -> Vec<Bundle> {
        let sought = pods.iter().flat_map(|id| &layout.pod(*id).peers.affinity);
        let mut terms = Interner::default();
        sought.for_each(|term| _ = terms.number(term));
        let (mut bundles, mut probes) = (Vec::<Bundle>::new(), Vec::<(SlotId, usize)>::new());
        for &id in pods {
            let pod = layout.pod(id);
            let mut bundle = Bundle { pods: vec![id], requests: pod.requests.clone(), place: None };
            let is_sought = terms.values.iter().any(|it| it.selects(&pod.namespace, &pod.labels));
            if !is_sought && !pod.peers.reach_beyond_a_node() {
                bundles.push(bundle);
                continue;
            }
            let needs_company = pod.peers.affinity.iter().any(|term| term.key == HOSTNAME);
            let mut company = probes.iter().filter(|_| needs_company);
            if let Some(&(probe, at)) = company.find(|(probe, _)| layout.fits(id, *probe)) {
                layout.put(id, probe);
                bundles[at].pods.push(id);
                bundles[at].requests.add(&pod.requests);
            } else if let Some(largest) = self.cheapest_place(&bundle, layout) {
                let probe = layout.duplicate(largest.blank.slot);
                layout.enter(probe);
                layout.put(id, probe);
                probes.push((probe, bundles.len()));
                bundle.place = Some(largest.place);
                bundles.push(bundle);
            }
        }
        for (probe, at) in probes {
            bundles[at].pods.iter().rev().for_each(|id| layout.take(*id, probe));
            layout.leave(probe);
        }
        bundles
    }

    /// The largest machine of the place in which the pod costs least and breaks no rule.
    fn cheapest_place(&self, bundle: &Bundle, layout: &mut Layout<'a>) -> Option<&Choice<'p, 'a>> {
        let mut fitting = Vec::from_iter(self.choices.iter().filter(|it| it.holds(bundle, layout)));
        let share = |choice: &Choice<'_, 'a>| choice.share(&bundle.requests, layout);
        fitting.sort_by(|a, b| share(a).total_cmp(&share(b)));
        let mut tried = BTreeSet::new();
        let mut places = fitting.iter().filter(|it| tried.insert(it.place));
        let place =
            places.find(|it| layout.objection(bundle.pods[0], it.blank.slot).is_none())?.place;
        let there = fitting.iter().filter(|it| it.place == place);
        there
            .max_by_key(|it| (it.blank.offer.expected.memory, it.blank.offer.expected.cpu))
            .copied()
    }
}

impl Bundle {
    fn needs<'a>(&self, layout: &Layout<'a>) -> Vec<(Dimension<'a>, u64)> {
        let amounts = self.requests.amounts().filter(|(_, amount)| *amount > 0);
        let mut needs = Vec::from_iter(
            amounts.map(|(name, amount)| (Dimension::Resource(name.to_owned()), amount)),
        );
        for pod in self.pods.iter().map(|id| layout.pod(*id)) {
            let apart = pod.peers.anti_affinity.iter().map(|term| (term, 1));
            let spread = pod.peers.spread.iter().map(|rule| (&rule.term, rule.max_skew));
            let own = apart.chain(spread).filter(|(term, _)| {
                term.key == HOSTNAME && term.selects(&pod.namespace, &pod.labels)
            });
            needs.extend(own.map(|(term, most)| (Dimension::Apart(term, most), 1)));
            needs.extend(pod.ports.iter().map(|port| (Dimension::Port(port), 1)));
        }
        needs
    }
}

impl<'a> Choice<'_, 'a> {
    fn holds(&self, bundle: &Bundle, layout: &mut Layout<'a>) -> bool {
        let slot = self.blank.slot;
        layout[slot].capacity.lacks(&bundle.requests, &layout[slot].used).is_none()
            && bundle.pods.iter().all(|id| {
                self.blank.suits(layout.pod(*id))
                    && layout.admits(*id, slot)
                    && layout.clashing_port(*id, slot).is_none()
            })
    }

    fn room(&self, dimension: &Dimension<'_>, layout: &Layout<'a>) -> u64 {
        let slot = &layout[self.blank.slot];
        match dimension {
            Dimension::Resource(name) => slot.capacity.left(name, &slot.used),
            Dimension::Port(_) => 1,
            Dimension::Apart(_, most) => (*most).into(),
        }
    }

    /// The part of its price that the requests take up.
    fn share(&self, requests: &Resources, layout: &Layout<'a>) -> f64 {
        let slot = &layout[self.blank.slot];
        let parts = requests.amounts().filter(|(_, amount)| *amount > 0);
        let parts =
            parts.map(|(name, amount)| amount as f64 / slot.capacity.left(name, &slot.used) as f64);
        self.weight * parts.fold(0.0, f64::max)
    }
}
