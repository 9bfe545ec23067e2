//! Chooses a pool's spare nodes among the empty ones, and adds what is missing.

use std::cmp::Reverse;

use super::packer::{Packer, Standing};
use crate::layout::SlotId;

impl Packer<'_, '_> {
    pub fn keep_spares(&mut self, index: usize) {
        let (pool, layout) = (&mut self.pools[index], &*self.layout);
        if pool.fixed_size().is_some() || pool.stopped.is_some() {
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
                !it.is_replacement
                    && it.open_slot().or(it.draining_slot().filter(is_vacated)).is_some_and(is_free)
            })
            .collect();
        empty.sort_by_key(|it| {
            let timer = timers.filter(|_| !it.draining).and_then(|timers| timers.get(it.name));
            (it.draining, it.kept_by().is_none(), timer.is_some(), Reverse(timer))
        });
        for member in empty.into_iter().take(missing) {
            member.spare = true;
            missing -= 1;
        }
        let is_planned = |standing| matches!(standing, Standing::Coming(_) | Standing::Wanted(_));
        let planned = (self.owners.iter())
            .filter(|(slot, (owner, it))| *owner == index && is_planned(*it) && is_free(**slot));
        // A node that is being emptied will serve as well as a new one.
        let emptying = pool.members.iter().filter(|it| it.draining_slot().is_some() && !it.spare);
        for _ in 0..missing.saturating_sub(planned.count() + emptying.count()) {
            if let Some(blank) = self.pools[index].usual_blank(false) {
                self.want(index, blank);
            }
        }
    }
}
