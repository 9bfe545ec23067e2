//! Replaces some of a pool's nodes with cheaper ones, or with none.

use std::collections::BTreeSet;
use std::time::Duration;

use super::budget::Budget;
use super::holds::{hold, keeper, too_young};
use super::mover::{Mover, usage};
use super::replace::{self, back_off};
use crate::clock::{Clock, minutes};
use crate::facts::Facts;
use crate::grow::{Buyer, Order};
use crate::layout::{PodId, SlotId};
use crate::pool::{Member, Pool};
use crate::reason::NodeCause;

const EFFORT: u64 = 20_000;
/// How many of the most wasteful nodes are tried alone, in pairs, and together.
const MOST_NODES: usize = 10;
const MOST_PAIRED: usize = 5;
const RANDOM_SETS: usize = 30;
/// For how long old and new machines both run.
const OVERLAP: Duration = minutes(10);
/// A saving must repay that overlap, and the paid time that is given up, within this many hours.
const PAYBACK_HOURS: f64 = 3.0;
/// A mix of sizes is seldom this many times cheaper than the best size cut to fit.
const HOPE: f64 = 1.05;

struct Candidate {
    member: usize,
    slot: SlotId,
    price: f64,
    /// Its price, less the lowest that its pods could cost.
    waste: f64,
    /// In hours: how long it would still be paid for after it could be gone.
    paid_ahead: f64,
}

struct Proposal {
    /// In the order of their drains.
    members: Vec<usize>,
    orders: Vec<Order>,
    saving_percent: u32,
    /// The saving for each eviction, with a few more for the trouble of any change.
    merit: f64,
    pays_back: bool,
}

pub(super) fn consolidate<'a>(
    pools: &mut [Pool<'a>],
    index: usize,
    facts: &Facts<'_>,
    mover: &mut Mover<'_, 'a>,
    clock: &Clock,
) {
    let pool = &pools[index];
    if !pool.scaling().enabled
        || !pool.resource.spec.disruption.consolidate
        || pool.stopped.is_some()
    {
        return;
    }
    let since =
        pool.status().and_then(|status| status.consolidation_since).map(|it| it.min(clock.now));
    let is_changing =
        |it: &Member<'_>| it.is_replaced || it.is_replacement || it.goes() && it.is_live();
    let is_held = hold(pool, clock).is_some()
        || back_off(pool, clock).is_some()
        || pool.plan.tight_drain.is_some()
        || pool.members.iter().any(is_changing)
        || Budget::of(pool, clock).check(false).is_err();
    // The search is not cheap, so while the time runs it is taken to find the same.
    let wait = minutes(pool.scaling().scale_down_after_minutes);
    if is_held || clock.within(since, wait) {
        pools[index].plan.consolidation_since = since;
        return;
    }
    let Some(best) = search(pools, index, facts, mover, clock) else { return };
    pools[index].plan.consolidation_since = since.or(Some(clock.now));
    let Proposal { members, orders, saving_percent: percent, pays_back, .. } = best;
    let cause = match clock.running(since.is_none().then_some(clock.now), wait) {
        Some(until) => NodeCause::CheaperLater { percent, until },
        None if !pays_back => NodeCause::CheaperAfterPaidTime { percent },
        None if orders.is_empty() => {
            let member = &mut pools[index].members[members[0]];
            let Some((slot, _)) = member.node else { return };
            let percent = usage(mover.layout, slot).div_ceil(10_000);
            member.cause = Some(
                mover.empty(slot, true).map_or_else(|it| it, |()| NodeCause::Unneeded { percent }),
            );
            return;
        }
        None => {
            replace::begin(
                pools,
                &Vec::from_iter(members.iter().map(|it| (index, *it))),
                orders,
                mover.layout,
            );
            NodeCause::Cheaper { percent }
        }
    };
    members.into_iter().for_each(|member| pools[index].members[member].cause = Some(cause.clone()));
}

fn search<'a>(
    pools: &[Pool<'a>],
    index: usize,
    facts: &Facts<'_>,
    mover: &mut Mover<'_, 'a>,
    clock: &Clock,
) -> Option<Proposal> {
    let spec = &pools[index].resource.spec;
    let buyer = Buyer::new(pools, clock, |at, blank| {
        let other = &pools[at].resource.spec;
        let may_take = match at == index {
            true => spec.chooses(),
            false => {
                other.autoscaling.enabled
                    && other.priority >= spec.priority
                    && other.cluster == spec.cluster
            }
        };
        blank.price.filter(|_| may_take)
    });
    if !spec.chooses() && buyer.is_empty() {
        return None;
    }
    let members = pools[index].members.iter().enumerate();
    let mut candidates = Vec::from_iter(
        members.filter_map(|it| candidate(&pools[index], it, &buyer, facts, mover, clock)),
    );
    candidates.sort_by(|a, b| b.waste.total_cmp(&a.waste));

    let (worst, paired) = (candidates.len().min(MOST_NODES), candidates.len().min(MOST_PAIRED));
    let alone = (0..worst).map(|one| vec![one]);
    let pairs = (0..paired).flat_map(|one| (one + 1..paired).map(move |other| vec![one, other]));
    let together = (3..=worst).map(|count| Vec::from_iter(0..count));
    // Nodes that waste little may still do better together, if one lacks CPU and another memory.
    let mut random = fastrand::Rng::with_seed(0);
    let by_chance = (0..RANDOM_SETS).map(|_| {
        let count = random.usize(2..=MOST_PAIRED);
        BTreeSet::from_iter((0..count).filter_map(|_| random.choice(0..candidates.len())))
            .into_iter()
            .collect()
    });
    let sets =
        BTreeSet::<Vec<usize>>::from_iter(alone.chain(pairs).chain(together).chain(by_chance));
    let proposals = sets.into_iter().filter(|set| !set.is_empty()).filter_map(|set| {
        let set = Vec::from_iter(set.into_iter().map(|at| &candidates[at]));
        propose(pools, index, &set, (&buyer, facts), mover)
    });
    proposals.max_by(|a, b| a.pays_back.cmp(&b.pays_back).then(a.merit.total_cmp(&b.merit)))
}

fn candidate<'a>(
    pool: &Pool<'a>,
    (position, member): (usize, &Member<'a>),
    buyer: &Buyer<'_, 'a>,
    facts: &Facts<'_>,
    mover: &Mover<'_, 'a>,
    clock: &Clock,
) -> Option<Candidate> {
    let (slot, price, layout) = (member.open_slot()?, member.price?, &*mover.layout);
    let is_busy =
        usage(layout, slot) / 10_000 >= pool.scaling().scale_down_utilization_percent.into();
    // One that is about to go anyway needs no replacement.
    let is_free = !member.spare
        && member.outdated.is_none_or(|_| !member.is_rolling())
        && (pool.resource.spec.chooses() || !is_busy)
        && !(pool.plan.candidates.contains_key(member.name) && pool.staying() > pool.min_nodes())
        && layout[slot].promised_to.is_none()
        && keeper(member, facts, layout, clock).is_none()
        && too_young(pool, member, clock).is_none();
    let requests = layout.sum(layout.residents(slot).filter(|pod| pod.would_move()));
    let lowest = buyer.lowest_price(&requests, layout);
    let step = member.machine.billing_step_seconds.filter(|it| *it > 0);
    let paid_ahead = step.zip(member.started_at()).map_or(0.0, |(step, started)| {
        let (age, step) = ((clock.now.since(started) + OVERLAP).as_secs(), u64::from(step));
        (age.next_multiple_of(step) - age) as f64 / 3600.0
    });
    let waste = price - if lowest.is_finite() { lowest } else { 0.0 };
    (is_free && facts.evictions.refusal(&layout.leaving(slot)).is_none()).then_some(Candidate {
        member: position,
        slot,
        price,
        waste,
        paid_ahead,
    })
}

fn propose<'a>(
    pools: &[Pool<'a>],
    index: usize,
    set: &[&Candidate],
    (buyer, facts): (&Buyer<'_, 'a>, &Facts<'_>),
    mover: &mut Mover<'_, 'a>,
) -> Option<Proposal> {
    let pool = &pools[index];
    let slots = Vec::from_iter(set.iter().map(|it| it.slot));
    let evicted = Vec::from_iter(slots.iter().flat_map(|slot| mover.layout.leaving(*slot)));
    if facts.evictions.refusal(&evicted).is_some()
        || evicted.iter().any(|pod| pod.obstacle.is_some())
    {
        return None;
    }
    let old_price: f64 = set.iter().map(|it| it.price).sum();
    let most =
        old_price * (1.0 - f64::from(pool.resource.spec.disruption.min_saving_percent) / 100.0);
    let blank = |order: &Order| &pools[order.pool].blanks[order.blank];
    let price = |orders: &[Order]| orders.iter().filter_map(|it| blank(it).price).sum::<f64>();
    let mut on_demand = vec![0; pools.len()];
    let lost = set.iter().filter(|it| !pool.members[it.member].is_spot()).count();
    on_demand[index] = (pool.on_demand_floor() + lost).saturating_sub(pool.on_demand_nodes());

    let buy = |pods: &[PodId], layout: &mut _| buyer.propose(pods, &on_demand, layout, EFFORT);
    // Most sets are hopeless, and a rough price shows that sooner than a search.
    let orders = mover.without(&slots, |pods, layout| {
        let requests = layout.sum(pods.iter().map(|id| layout.pod(*id)));
        (pods.is_empty() || buyer.lowest_price(&requests, layout) <= most * HOPE)
            .then(|| buy(pods, layout))
    })?;
    let orders = replace::rehearse((pools, mover), &slots, orders, buy, |it| price(it) <= most)?;
    let own = || orders.iter().filter(|it| it.pool == index);
    let keeps_floors = pool.staying() + own().count() >= pool.min_nodes() + set.len()
        && own().filter(|it| !blank(it).machine.spot).count() >= on_demand[index];
    let is_new_kind = pool.resource.spec.chooses() || !orders.is_empty();
    if !keeps_floors || !is_new_kind || !replace::is_affordable(pools, &orders) {
        return None;
    }
    let (new_price, saving) = (price(&orders), old_price - price(&orders));
    let paid_ahead = set.iter().map(|it| it.paid_ahead * it.price).sum::<f64>() / old_price;
    // A Job's pod starts its work again.
    let trouble: usize = evicted.iter().map(|pod| if pod.job.is_some() { 10 } else { 1 }).sum();
    (saving > 0.0).then(|| Proposal {
        members: set.iter().map(|it| it.member).collect(),
        saving_percent: (100.0 * saving / old_price).round() as u32,
        merit: saving / (trouble + 20) as f64,
        pays_back: new_price * (paid_ahead + OVERLAP.as_secs_f64() / 3600.0)
            <= saving * PAYBACK_HOURS,
        orders,
    })
}
