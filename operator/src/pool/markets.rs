//! What the pools' connections sell, as far as it has been read.

use std::collections::BTreeSet;
use std::sync::Arc;

use geass_planner::Market;
use geass_resources::GeassNodePool;

use crate::Operator;

pub(super) fn markets(operator: &Operator, pools: &[Arc<GeassNodePool>]) -> Vec<Market> {
    let machines = pools.iter().flat_map(|pool| pool.spec.machines());
    let places: BTreeSet<_> = machines.map(|it| (it.connection_ref, it.region)).collect();
    let mut markets = Vec::<Market>::new();
    for (connection, asked) in places {
        let Ok(cloud) = operator.cloud(&connection) else { continue };
        let (Ok(region), Some(Ok(offers))) =
            (cloud.region(asked.as_deref()), cloud.offers(asked.as_deref()))
        else {
            continue;
        };
        // Machines that are there and not listed would not be counted.
        if operator.check_listed(&connection, asked.as_deref()).is_ok() {
            let market = Market::new(connection, region, Some(cloud.connection.manifest()), offers);
            Market { is_default: asked.is_none(), ..market }.add_to(&mut markets);
        }
    }
    markets
}

impl Operator {
    /// What its plans choose among. No cloud is asked.
    pub fn markets(&self) -> Vec<Market> {
        let pools = self.view().pools.all();
        markets(self, &pools)
    }
}
