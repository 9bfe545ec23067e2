//! How many machines a pool may add, and whether it may remove any.

use std::collections::HashMap;

use geass_resources::{
    CAN_ADD_NODES, CAN_REMOVE_NODES, FAILURES_THAT_PAUSE, GeassNodePool, PoolPhase, PoolSpec,
    PoolStatus,
};

use super::member::{Member, State, is_of};
use super::{Blank, Pool, choice_of};
use crate::clock::Clock;
use crate::facts::Facts;
use crate::money::Purse;
use crate::reason::PodCause;

/// The fewest and the most nodes now. It notes when a window next opens or closes.
pub(super) fn bounds(spec: &PoolSpec, clock: &Clock) -> (u32, u32) {
    if let Some(now) = spec.local_time(clock.now) {
        let budgets = spec.disruption.windows.iter().map(|it| &it.window);
        let windows = spec.schedules.iter().map(|it| &it.window).chain(budgets);
        windows.filter_map(|it| it.next_change(&now)).for_each(|time| _ = clock.is_before(time));
    }
    spec.bounds_at(clock.now)
}

/// What the pool is, if it may neither add nor remove.
pub(super) fn stopped(pool: &GeassNodePool) -> Option<String> {
    let phase = pool.status.as_ref().and_then(|status| status.phase);
    if pool.is_deleted() || phase == Some(PoolPhase::Deleting) {
        return Some("being deleted".to_owned());
    }
    if let Err(flaw) = pool.check() {
        return Some(format!("invalid: {flaw}"));
    }
    if pool.spec.suspend {
        return Some("suspended".to_owned());
    }
    pool.status.as_ref().and_then(|status| prevented(status, CAN_REMOVE_NODES))
}

fn prevented(status: &PoolStatus, condition: &str) -> Option<String> {
    let what = match status.phase {
        Some(PoolPhase::Suspended) => "suspended",
        Some(PoolPhase::Paused) => "paused",
        Some(PoolPhase::Pending) => "waiting for its cluster or its cloud",
        _ => "degraded",
    };
    (!status.can(condition)).then(|| what.to_owned())
}

/// The most machines that it may add, and what stops the next one.
pub(super) fn allowance(
    pool: &GeassNodePool,
    nodes: u32,
    members: &[Member<'_>],
) -> (usize, PodCause) {
    let no_status = Default::default();
    let status = pool.status.as_ref().unwrap_or(&no_status);
    if let Some(why) = stopped(pool).or_else(|| prevented(status, CAN_ADD_NODES)) {
        return (0, PodCause::PoolStopped { why });
    }
    let is_stuck =
        |it: &Member<'_>| it.state == State::Stuck && is_of(it.resource, choice_of(pool));
    if !pool.spec.chooses() && members.iter().any(is_stuck) {
        return (0, PodCause::WaitingForCapacity);
    }

    let machines = members.iter().filter(|it| it.resource.counts_toward_maximum()).count();
    let left = (nodes.saturating_sub(status.unowned_machines) as usize).saturating_sub(machines);
    let is_trying = || members.iter().any(|it| matches!(it.state, State::Coming | State::Stuck));
    match (status.failures >= FAILURES_THAT_PAUSE).then(|| usize::from(!is_trying())) {
        Some(tries) if tries < left => (tries, PodCause::OneAtATime),
        _ => (left, PodCause::AtMaximum { nodes }),
    }
}

/// Works out what is left under each cap.
pub(super) fn open_purses(pools: &mut [Pool<'_>], facts: &Facts<'_>) {
    let mut shared = HashMap::new();
    for cluster in &facts.snapshot.clusters {
        let (cost, name) = (&cluster.spec.cost, cluster.metadata.name.as_ref());
        let Some(cap) = cost.max_hourly else { continue };
        let own = pools.iter().filter(|pool| Some(&pool.resource.spec.cluster) == name);
        let spent: f64 = own.map(|pool| pool.spent(|it| it.price, |it| it.price)).sum();
        let left = facts.money.comparable(Some(cap), Some(cost.currency())).unwrap_or(0.0) - spent;
        let cause = PodCause::ClusterCostCap { cap, currency: cost.currency().to_owned() };
        shared.insert(name, Purse::new(left, cause));
    }
    for pool in pools.iter_mut().filter(|pool| pool.resource.spec.inventory.is_none()) {
        let spec = &pool.resource.spec;
        pool.cluster_purse = shared.get(&Some(&spec.cluster)).cloned();
        pool.purse = spec.max_hourly_cost.map(|cap| {
            let charge = |it: &Member<'_>| pool.charge(it.price, it.resource.hourly_price(), facts);
            Purse::new(cap - pool.spent(charge, |it| it.charge), PodCause::CostCap { cap })
        });
    }
}

impl<'a> Pool<'a> {
    /// The currency of its cap and its costs.
    pub(super) fn currency<'f>(&'f self, facts: &Facts<'f>) -> Option<&'f str> {
        if !self.chooses() {
            return self.choice()?.currency.as_deref();
        }
        let mut clusters = facts.snapshot.clusters.iter();
        let cluster =
            clusters.find(|it| it.metadata.name.as_ref() == Some(&self.resource.spec.cluster));
        Some(cluster.map_or("USD", |it| it.spec.cost.currency()))
    }

    /// What a machine counts toward the pool's cap: with one size, only its list price.
    pub(super) fn charge(
        &self,
        price: Option<f64>,
        list_price: Option<f64>,
        facts: &Facts<'_>,
    ) -> Option<f64> {
        match self.chooses() {
            true => facts.money.in_currency(price?, self.currency(facts)?),
            false => list_price.filter(|it| it.is_finite() && *it >= 0.0),
        }
    }

    /// A machine whose price is not known counts as the dearest that is.
    fn spent(
        &self,
        of_member: impl Fn(&Member<'_>) -> Option<f64>,
        of_blank: impl Fn(&Blank<'_>) -> Option<f64>,
    ) -> f64 {
        let machines = self.members.iter().filter(|it| it.resource.counts_toward_maximum());
        let prices = Vec::from_iter(machines.map(of_member));
        let known = prices.iter().flatten().copied().filter(|_| self.chooses());
        let guess = known.chain(self.blanks.first().and_then(of_blank)).fold(0.0, f64::max);
        let unowned = self.status().map_or(0, |status| status.unowned_machines);
        prices.iter().map(|it| it.unwrap_or(guess)).sum::<f64>() + f64::from(unowned) * guess
    }

    pub fn machines_left(&self) -> usize {
        self.allowance.saturating_sub(self.wanted.len())
    }

    /// Why the caps do not allow machines that count so much toward its own, and toward the cluster's.
    pub fn refusal(&self, own: Option<f64>, shared: Option<f64>) -> Option<PodCause> {
        let by_own = self.purse.as_ref().and_then(|purse| purse.refusal(own));
        by_own.or_else(|| self.cluster_purse.as_ref()?.refusal(shared))
    }

    pub fn limit_for(&self, blank: &Blank<'a>) -> Option<PodCause> {
        (self.machines_left() == 0)
            .then(|| self.limit.clone())
            .or_else(|| self.refusal(blank.charge, blank.price))
    }

    /// Why it can add no further node.
    pub fn limit(&self) -> Option<PodCause> {
        if self.blanks.iter().any(|blank| self.limit_for(blank).is_none()) {
            return None;
        }
        Some(self.blanks.first().and_then(|blank| self.limit_for(blank)).unwrap_or_else(|| {
            match self.machines_left() {
                0 => self.limit.clone(),
                _ if self.chooses() => PodCause::NoOffers,
                _ => PodCause::NoFreeServer,
            }
        }))
    }

    /// The limit that several more machines would most likely meet.
    pub fn ceiling(&self) -> PodCause {
        let purse = self.purse.as_ref().or(self.cluster_purse.as_ref());
        purse.map_or_else(|| self.limit.clone(), Purse::cause)
    }
}
