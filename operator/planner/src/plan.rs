use std::collections::BTreeMap;

use geass_model::Timestamp;
use geass_resources::{MachineChoice, Observed, TightDrain};

use crate::reason::{Outdated, Reason};

/// What one pool does next, and why. Nodes are given by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub pool: String,
    /// How many nodes to make.
    pub add: u32,
    /// All that it means to add, in this step and in the next ones.
    pub machines: Vec<NewMachine>,
    /// In an inventory pool, the servers that it adds now.
    pub hosts: Vec<String>,
    /// Nodes to cordon, or to keep cordoned, and whose pods to evict.
    pub drain: Vec<String>,
    /// Nodes to cordon before that, or to keep cordoned, so that the evicted pods do not land on
    /// them: spare ones, and those that are to go next.
    pub shield: Vec<String>,
    /// Nodes to delete now: drained ones that are empty, and a fixed pool's surplus.
    pub delete: Vec<String>,
    /// Nodes that Geass cordoned and that return to service.
    pub put_back: Vec<String>,
    /// One of those would not empty in time, so `lastPutBackAt` is to be set.
    pub gave_up_draining: bool,

    /// New nodes that no longer replace any.
    pub release: Vec<String>,
    /// A replacement was bought in vain, so `lastAbandonedAt` is to be set.
    pub abandoned: bool,
    /// The nodes that a roll has yet to replace.
    pub outdated: BTreeMap<String, Outdated>,
    /// `None` if a price is not known.
    pub cost: Option<HourlyCost>,

    /// The full hourly price of the machines that it has, by connection and currency.
    pub running: BTreeMap<(String, String), f64>,

    /// The next values of the status fields of these names.
    pub candidates: BTreeMap<String, Timestamp>,
    pub consolidation_since: Option<Timestamp>,
    pub tight_drain: Option<TightDrain>,
    pub observed: Vec<Observed>,
    pub node_offers: BTreeMap<String, String>,
    pub desired_nodes: u32,
    pub pending_pods: u32,
    /// The pods that one of its limits holds, and those too large for it that no pool helps.
    pub unservable_pods: u32,

    /// For the pool's message: what holds pods back, such as the maximum. They do not change from
    /// one second to the next.
    pub notices: Vec<String>,
    pub reasons: Vec<Reason>,
    /// The earliest time at which the same snapshot could give other actions.
    pub look_again_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewMachine {
    pub machine: MachineChoice,
    /// Each as `namespace/name`.
    pub pods: Vec<String>,
    /// It is made in this step.
    pub now: bool,
    /// Its size was chosen for those pods, so later plans must know them.
    pub is_chosen: bool,
    /// The nodes that go once it is ready.
    pub replaces: Vec<String>,
}

/// What a pool's machines cost for an hour, with their addresses and disks.
#[derive(
    Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
pub struct HourlyCost {
    pub before: f64,
    /// Once all of the plan is carried out.
    pub after: f64,
    /// `None` for prices from a file that names none.
    pub currency: Option<String>,
}

impl HourlyCost {
    /// Without the noise of binary fractions.
    pub fn new(before: f64, after: f64, currency: Option<&str>) -> Self {
        let [before, after] = [before, after].map(|sum| (sum * 1e6).round() / 1e6);
        Self { before, after, currency: currency.map(str::to_owned) }
    }
}
