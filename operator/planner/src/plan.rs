use std::collections::BTreeMap;

use geass_model::Timestamp;
use geass_resources::{Observed, TightDrain};

use crate::reason::Reason;

/// What one pool does next, and why. Nodes are given by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub pool: String,
    /// How many nodes to make.
    pub add: u32,
    /// In an inventory pool, the servers that those are.
    pub hosts: Vec<String>,
    /// Nodes to cordon, or to keep cordoned, and whose pods to evict.
    pub drain: Vec<String>,
    /// Spare nodes to cordon before that, or to keep cordoned, so that the evicted pods do not land
    /// on them. They are put back when the drain ends.
    pub shield: Vec<String>,
    /// Nodes to delete now: drained ones that are empty, and a fixed pool's surplus.
    pub delete: Vec<String>,
    /// Nodes that Geass cordoned and that return to service.
    pub put_back: Vec<String>,
    /// One of those would not empty in time, so `lastPutBackAt` is to be set.
    pub gave_up_draining: bool,

    /// The next values of the status fields of these names.
    pub candidates: BTreeMap<String, Timestamp>,
    pub tight_drain: Option<TightDrain>,
    pub observed: Vec<Observed>,
    pub node_offers: BTreeMap<String, String>,
    pub desired_nodes: u32,
    pub pending_pods: u32,

    /// For the pool's message: what holds pods back, such as the maximum. They do not change from
    /// one second to the next.
    pub notices: Vec<String>,
    pub reasons: Vec<Reason>,
    /// The earliest time at which the same snapshot could give other actions.
    pub look_again_at: Option<Timestamp>,
}
