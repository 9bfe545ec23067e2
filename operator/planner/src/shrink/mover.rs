//! Finds other nodes for the pods of a node.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::grow::typical_node;
use crate::layout::{Layout, PodId, Shelf, SlotId};
use crate::pool::Pool;
use crate::reason::NodeCause;
use crate::resources::Resources;

/// Among so many of the emptiest nodes the scheduler's choice is foreseen.
const EMPTIEST: usize = 48;
const REHEARSALS: u64 = 4;
/// The scheduler's scores are whole percentages. In millionths.
const ONE_POINT: u64 = 10_000;

/// Its largest share of any resource that would have to move, in millionths.
pub(super) fn usage(layout: &Layout<'_>, slot: SlotId) -> u64 {
    let moving = layout.sum(layout.residents(slot).filter(|pod| pod.would_move()));
    moving.largest_share_of(&layout[slot].capacity)
}

pub(super) struct Mover<'m, 'a> {
    pub layout: &'m mut Layout<'a>,
    /// The fullest first, so that the nodes that may go next are left alone.
    targets: Shelf,
    /// Of those that still take pods.
    positions: HashMap<SlotId, usize>,
    emptiest: Vec<SlotId>,
    typical: Resources,
}

/// Nodes taken out and pods moved, until that is undone.
struct Trial {
    gone: Vec<(SlotId, Option<usize>)>,
    moves: Vec<(PodId, SlotId)>,
    left_out: Vec<PodId>,
}

impl<'m, 'a> Mover<'m, 'a> {
    pub fn new(pools: &[Pool<'a>], layout: &'m mut Layout<'a>) -> Self {
        let mut open: HashMap<_, _> = layout.open_nodes().map(|(slot, _)| (slot, true)).collect();
        for member in pools.iter().flat_map(|pool| &pool.members) {
            open.extend(member.open_slot().map(|slot| (slot, !member.spare)));
        }
        let mut slots: Vec<_> = open.into_iter().filter(|it| it.1).map(|it| it.0).collect();
        slots.sort_by_cached_key(|slot| (Reverse(usage(layout, *slot)), *slot));
        Self {
            positions: slots.iter().copied().zip(0..).collect(),
            emptiest: slots.iter().rev().take(EMPTIEST).copied().collect(),
            targets: Shelf::new(layout, slots),
            typical: typical_node(pools),
            layout,
        }
    }

    pub fn promise_on(&self, slot: SlotId) -> Option<NodeCause> {
        let pod = self.layout.pod(self.layout[slot].promised_to?);
        Some(NodeCause::Promised { to: pod.full_name() })
    }

    /// Keeps room for a pod that the scheduler may be about to place.
    pub fn reserve(&mut self, pod: PodId) {
        if let Some(slot) = self.first_fit(pod) {
            self.layout.promise(pod, slot);
            self.refresh(slot);
        }
    }

    /// The node takes no more pods. Gives where it stood.
    pub fn close(&mut self, slot: SlotId) -> Option<usize> {
        self.positions.remove(&slot).inspect(|position| self.targets.withdraw(*position))
    }

    /// The pods that would move, in the order of packing.
    pub fn pods_of(&self, slots: &[SlotId]) -> Vec<PodId> {
        let residents = slots.iter().flat_map(|slot| &self.layout[*slot].residents).copied();
        let mut pods = Vec::from_iter(residents.filter(|pod| self.layout.pod(*pod).would_move()));
        self.layout.sort_for_packing(&mut pods, &self.typical);
        pods
    }

    /// Whether all of its pods fit elsewhere. With `commit`, their new room is theirs from now on,
    /// and the node takes no more.
    pub fn empty(&mut self, slot: SlotId, commit: bool) -> Result<(), NodeCause> {
        let pods = self.pods_of(&[slot]);
        let mut trial = self.try_out(&[slot], &pods, Self::first_fit);
        if commit && !trial.left_out.is_empty() {
            self.undo(trial);
            trial = self.try_out(&[slot], &pods, |mover, pod| mover.spread(pod, &[], None));
        }
        if commit && trial.left_out.is_empty() {
            trial
                .moves
                .into_iter()
                .for_each(|(pod, slot)| _ = self.layout[slot].promised_to.get_or_insert(pod));
            return Ok(());
        }
        let left_out = self.undo(trial);
        self.verdict(&left_out)
    }

    /// Shows `look` the cluster without those nodes, and the pods for which it then has no room.
    pub fn without<T>(
        &mut self,
        slots: &[SlotId],
        look: impl FnOnce(&[PodId], &mut Layout<'a>) -> T,
    ) -> T {
        let trial = self.try_out(slots, &self.pods_of(slots), Self::first_fit);
        let seen = look(&trial.left_out, self.layout);
        self.undo(trial);
        seen
    }

    /// The pods that the scheduler would leave out, if nodes like the `new` ones joined and those were
    /// drained one after another. It does not pack: it gives each pod the emptiest node, and picks at
    /// random among nearly equal ones. So this is tried several times.
    pub fn rehearse(&mut self, slots: &[SlotId], new: &[SlotId]) -> Vec<PodId> {
        let new = Vec::from_iter(new.iter().map(|slot| self.layout.duplicate(*slot)));
        new.iter().for_each(|slot| self.layout.enter(*slot));
        let pods = Vec::from_iter(slots.iter().flat_map(|slot| self.pods_of(&[*slot])));
        let mut tries = (0..REHEARSALS).map(|seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let trial =
                self.try_out(slots, &pods, |mover, pod| mover.spread(pod, &new, Some(&mut random)));
            self.undo(trial)
        });
        let left_out = tries.find(|pods| !pods.is_empty()).unwrap_or_default();
        new.iter().for_each(|slot| self.layout.leave(*slot));
        left_out
    }

    /// Whether the scheduler too would find room for all of the node's pods.
    pub fn would_spread(&mut self, slot: SlotId) -> Result<(), NodeCause> {
        let left_out = self.rehearse(&[slot], &[]);
        self.verdict(&left_out)
    }

    fn verdict(&self, left_out: &[PodId]) -> Result<(), NodeCause> {
        left_out.first().map_or(Ok(()), |pod| {
            Err(NodeCause::NoRoomElsewhere { by: self.layout.pod(*pod).full_name() })
        })
    }

    fn first_fit(&mut self, pod: PodId) -> Option<SlotId> {
        self.layout.first_fit(pod, &self.targets, 0).map(|position| self.targets.slot(position))
    }

    /// The scheduler's scores for a free node and for a balanced one add up to a score for the fuller
    /// of CPU and memory.
    fn spread(
        &mut self,
        pod: PodId,
        new: &[SlotId],
        mut random: Option<&mut fastrand::Rng>,
    ) -> Option<SlotId> {
        let Self { layout, positions, emptiest, .. } = self;
        let requests = &layout.pod(pod).requests;
        let open = new.iter().chain(emptiest.iter().filter(|slot| positions.contains_key(slot)));
        let load = |slot: &SlotId| {
            layout.fits(pod, *slot).then(|| {
                let [used, wanted] =
                    [&layout[*slot].used, requests].map(|it| it.shares_of(&layout[*slot].capacity));
                let [cpu, memory] = [0, 1].map(|at| used[at].saturating_add(wanted[at]));
                let noise = random.as_mut().map_or(0, |random| random.u64(..ONE_POINT));
                (cpu.max(memory).saturating_add(noise), *slot)
            })
        };
        let best = open.filter_map(load).min().map(|(_, slot)| slot);
        best.or_else(|| self.first_fit(pod))
    }

    fn refresh(&mut self, slot: SlotId) {
        if let Some(position) = self.positions.get(&slot) {
            self.targets.refresh(self.layout, *position);
        }
    }

    fn try_out(
        &mut self,
        slots: &[SlotId],
        pods: &[PodId],
        mut choose: impl FnMut(&mut Self, PodId) -> Option<SlotId>,
    ) -> Trial {
        let gone = Vec::from_iter(slots.iter().map(|slot| (*slot, self.close(*slot))));
        slots.iter().for_each(|slot| self.layout.leave(*slot));
        let mut trial = Trial { gone, moves: Vec::new(), left_out: Vec::new() };
        for &pod in pods {
            match self.layout.pod(pod).obstacle.is_none().then(|| choose(self, pod)).flatten() {
                Some(slot) => {
                    self.layout.put(pod, slot);
                    self.refresh(slot);
                    trial.moves.push((pod, slot));
                }
                None => trial.left_out.push(pod),
            }
        }
        trial
    }

    /// Gives the pods that were left out.
    fn undo(&mut self, trial: Trial) -> Vec<PodId> {
        for (pod, slot) in trial.moves.into_iter().rev() {
            self.layout.take(pod, slot);
            self.refresh(slot);
        }
        for (slot, position) in trial.gone {
            self.layout.enter(slot);
            self.positions.extend(position.map(|position| (slot, position)));
            self.refresh(slot);
        }
        trial.left_out
    }
}
