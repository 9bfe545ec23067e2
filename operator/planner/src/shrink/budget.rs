//! The one limit on how many of a pool's nodes go at once, whatever the reason.

use crate::clock::Clock;
use crate::pool::{Member, Pool, State};
use crate::reason::NodeCause;

const EMPTY_NODES_AT_ONCE: usize = 10;

pub(super) struct Budget {
    /// `None` for the default.
    pub nodes: Option<usize>,
    under_way: usize,
}

impl Budget {
    pub fn of(pool: &Pool<'_>, clock: &Clock) -> Self {
        let (spec, live) = (&pool.resource.spec, pool.members.iter().filter(|it| it.is_live()));
        let nodes = spec.disruption.budget(live.count(), spec.local_time(clock.now).as_ref());
        let is_going = |member: &&Member<'_>| match member.state {
            // By default the next drain does not wait for the cloud to delete a machine.
            State::Leaving => nodes.is_some() && member.node.is_some(),
            // It waits for its turn.
            _ if member.cause == Some(NodeCause::Surplus) => false,
            _ => member.goes(),
        };
        Self { nodes, under_way: pool.members.iter().filter(is_going).count() }
    }

    /// Counts nodes that will go once their replacements are ready.
    pub fn with_more(self, nodes: usize) -> Self {
        Self { under_way: self.under_way + nodes, ..self }
    }

    pub fn check(&self, is_empty: bool) -> Result<(), NodeCause> {
        match self.nodes.unwrap_or(if is_empty { EMPTY_NODES_AT_ONCE } else { 1 }) {
            0 => Err(NodeCause::NoDisruptionNow),
            nodes if self.under_way >= nodes => Err(NodeCause::OthersFirst),
            _ => Ok(()),
        }
    }

    pub fn spend(&mut self) {
        self.under_way += 1;
    }
}
