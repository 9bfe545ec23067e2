//! Finds other nodes for the pods of a node.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::grow::typical_node;
use crate::layout::{Layout, PodId, Shelf, SlotId};
use crate::pool::Pool;
use crate::reason::NodeCause;
use crate::resources::Resources;

/// The higher of its shares of CPU and memory that would have to move, in millionths.
pub(super) fn usage(layout: &Layout<'_>, slot: SlotId) -> u64 {
    let moving = layout.sum(layout.residents(slot).filter(|pod| pod.would_move()));
    let [cpu, memory] = moving.shares_of(&layout[slot].capacity);
    cpu.max(memory)
}

pub(super) struct Mover<'m, 'a> {
    pub layout: &'m mut Layout<'a>,
    /// The fullest first, so that the nodes that may go next are left alone.
    targets: Shelf,
    positions: HashMap<SlotId, usize>,
    typical: Resources,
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
        if let Some(position) = self.put(pod) {
            self.layout[self.targets.slot(position)].promised_to.get_or_insert(pod);
        }
    }

    fn put(&mut self, pod: PodId) -> Option<usize> {
        let position = self.layout.first_fit(pod, &self.targets, 0)?;
        self.layout.put(pod, self.targets.slot(position));
        self.targets.refresh(self.layout, position);
        Some(position)
    }

    /// Whether all of its pods fit elsewhere. With `commit`, their new room is theirs from now on,
    /// and the node takes no more.
    pub fn empty(&mut self, slot: SlotId, commit: bool) -> Result<(), NodeCause> {
        let mut pods = self.layout[slot].residents.clone();
        pods.retain(|pod| self.layout.pod(*pod).would_move());
        self.layout.sort_for_packing(&mut pods, &self.typical);
        let own = self.positions.get(&slot).copied();
        own.iter().for_each(|position| self.targets.withdraw(*position));
        self.layout.leave(slot);

        let mut moves = Vec::new();
        let result = pods.into_iter().try_for_each(|id| {
            let pod = self.layout.pod(id);
            let position = pod.obstacle.is_none().then(|| self.put(id)).flatten();
            moves.push((
                id,
                position.ok_or_else(|| NodeCause::NoRoomElsewhere { by: pod.full_name() })?,
            ));
            Ok(())
        });
        if commit && result.is_ok() {
            for (pod, position) in moves {
                self.layout[self.targets.slot(position)].promised_to.get_or_insert(pod);
            }
            return result;
        }
        for (pod, position) in moves.into_iter().rev() {
            self.layout.take(pod, self.targets.slot(position));
            self.targets.refresh(self.layout, position);
        }
        self.layout.enter(slot);
        own.iter().for_each(|position| self.targets.refresh(self.layout, *position));
        result
    }
}
