//! Which size and region the pool's next machine has: the first choice, or a fallback.

use std::sync::Arc;

use geass_model::{ErrorKind, Manifest, Offers, Size, Timestamp, unknown_name};
use geass_resources::{GeassNode, MachineChoice, NodePhase, PoolPhase, Requester, marks};
use kube::ResourceExt;

use super::report::rounded;
use super::{Stop, Work};
use crate::Operator;
use crate::node::machine_labels;

type Choice<'a> = (Option<&'a str>, &'a str);

pub(super) fn choose(
    operator: &Operator,
    work: &mut Work,
    manifest: &Manifest,
    no_room_anywhere: bool,
) -> Result<(), Stop> {
    let (pool, earlier) = (work.pool.clone(), work.status.machine.clone().unwrap_or_default());
    let choices = pool.spec.choices();
    let look_up = |choice| describe(operator, work, manifest, choice);
    let described: Vec<_> = choices.iter().copied().map(look_up).collect();

    let mut fallback_since = earlier.fallback_since;
    fallback_since.take_if(|since| {
        no_room_anywhere || operator.has_passed(*since, operator.timeouts.fallback)
    });
    let position = choices.iter().position(|it| *it == (earlier.region.as_deref(), &earlier.size));
    let mut current = position.filter(|_| fallback_since.is_some()).unwrap_or(0);

    // A paused pool would make nothing in their place.
    let stuck =
        if work.status.paused_until.is_none() { stuck_members(operator, work) } else { Vec::new() };
    let is_at = |member: &GeassNode, index: usize| {
        let theirs = member.spec.cloud.as_ref().map(|it| (it.region.as_deref(), it.size.as_str()));
        theirs == choices.get(index).copied()
    };
    if stuck.iter().any(|member| is_at(member, current)) {
        let staying = work.members.iter().filter(|member| {
            member.counts_toward_maximum()
                && !stuck.iter().any(|it| it.name_any() == member.name_any())
        });
        let spent: f64 = staying.filter_map(|member| member.hourly_price()).sum();
        let affordable = |index: &usize| {
            let price = described.get(*index).and_then(|it| it.as_ref().ok()?.hourly_price);
            let cap = pool.spec.max_hourly_cost;
            cap.is_none_or(|cap| price.is_some_and(|price| rounded(spent + price) <= cap))
        };
        if let Some(next) = (current + 1..choices.len()).find(affordable) {
            (current, fallback_since) = (next, Some(operator.now()));
        }
    }
    let elsewhere = stuck.iter().filter(|member| !is_at(member, current));
    let elsewhere =
        elsewhere.filter(|member| operator.may_destroy(member, Requester::Operator).is_ok());
    work.discard.extend(elsewhere.map(|member| (member.name_any(), Requester::Operator)));

    let prices = described.iter().map(|it| it.as_ref().ok()?.hourly_price);
    if let Some(dearest) = prices.flatten().reduce(f64::max) {
        let at_maximum = rounded(dearest * f64::from(pool.spec.max_nodes));
        work.status.highest_hourly_cost =
            Some(at_maximum.min(pool.spec.max_hourly_cost.unwrap_or(at_maximum)));
    }
    let Some(chosen) = described.into_iter().nth(current) else { return Ok(()) };
    let mut machine =
        chosen.map_err(|why| Stop::buying(PoolPhase::Pending, "SizesNotRead", why))?;
    machine.fallback_since = fallback_since.filter(|_| current > 0);
    // The limit may have started again, and a timer in the past would wake the pools without a pause.
    let left =
        machine.fallback_since.and_then(|it| operator.time_left(it, operator.timeouts.fallback));
    work.timers.extend(left.map(|left| operator.now().after(left)));
    let (size, listed, priced) =
        (machine.size.clone(), machine.vcpus.is_some(), machine.hourly_price.is_some());
    let offers = offers_in(operator, work, machine.region.as_deref()).and_then(Result::ok);
    let offers = offers.unwrap_or_default();
    work.status.warnings.extend(offers.warnings.iter().cloned());
    work.status.machine = Some(machine);
    if !listed {
        work.flaw = unknown_choice(operator, work).or(work.flaw.take());
        work.status.warnings.push(format!(
            "the cloud does not list the size {size} there, so what a node offers is not known \
             before one has joined"
        ));
    }
    if pool.spec.max_hourly_cost.is_some() && !priced {
        let why = match offers.warnings.first() {
            Some(warning) => format!("maxHourlyCost needs the price of {size}, and {warning}"),
            None if offers.prices_due && offers.prices_read_at.is_none() => {
                let why = "reading the cloud's prices".to_owned();
                return Err(Stop::buying(PoolPhase::Pending, "PricesNotRead", why));
            }
            None => format!("{} states no price for {size}: remove maxHourlyCost", manifest.name),
        };
        return Err(Stop::buying(PoolPhase::Degraded, "NoPrice", why));
    }
    Ok(())
}

/// What the last reading at the pool's connection gave.
fn offers_in(
    operator: &Operator,
    work: &Work,
    region: Option<&str>,
) -> Option<geass_model::Result<Arc<Offers>>> {
    operator.cloud(work.pool.spec.connection_ref.as_ref()?).ok()?.offers(region)
}

fn sizes(offers: &Offers) -> impl Iterator<Item = &Size> {
    offers.offers.iter().filter(|offer| !offer.spot).map(|offer| &offer.size)
}

/// Some clouds sell sizes that they do not list, so the pool tries all the same, and a machine of the
/// size ends the doubt.
fn unknown_choice(operator: &Operator, work: &Work) -> Option<(&'static str, String)> {
    let choice = work.status.machine.as_ref()?;
    let mut machines = work.members.iter().filter_map(|member| member.machine());
    if machines.any(|it| it.size == choice.size && it.instance_id.is_some())
        || work.status.observed.iter().any(|it| it.size == choice.size)
    {
        return None;
    }
    match offers_in(operator, work, choice.region.as_deref())? {
        Err(error) if error.kind == ErrorKind::Invalid => Some(("UnknownRegion", error.message)),
        Ok(offers) if offers.offers.is_empty() => choice.region.as_ref().map(|region| {
            ("UnknownRegion", format!("the cloud sells no size in the region {region:?}"))
        }),
        Ok(offers) => Some((
            "UnknownSize",
            unknown_name("size", &choice.size, sizes(&offers).map(|it| it.id.as_str())).message,
        )),
        Err(_) => None,
    }
}

/// The nodes that have waited for room long enough.
fn stuck_members(operator: &Operator, work: &mut Work) -> Vec<Arc<GeassNode>> {
    let mut stuck = Vec::new();
    for member in work.members.iter().filter(|it| !it.is_deleted()) {
        let waiting = member.status.as_ref().filter(|it| it.phase == NodePhase::Creating);
        let since: Option<Timestamp> = waiting.and_then(|it| it.problem.and(it.problem_since));
        match since.map(|since| since.after(operator.timeouts.capacity_wait)) {
            Some(end) if end > operator.now() => work.timers.push(end),
            Some(_) => stuck.push(member.clone()),
            None => {}
        }
    }
    stuck
}

/// What the cloud says of a choice; while it cannot be asked, what it said before.
fn describe(
    operator: &Operator,
    work: &Work,
    manifest: &Manifest,
    (region, size): Choice<'_>,
) -> Result<MachineChoice, String> {
    let connection = work.pool.spec.connection_ref.as_deref().unwrap_or_default();
    let earlier = work.status.machine.clone();
    let earlier = earlier.filter(|it| it.size == size && it.region.as_deref() == region);
    let listed = match offers_in(operator, work, region) {
        Some(Ok(offers)) => {
            let mut listed = sizes(&offers).find(|it| it.id.eq_ignore_ascii_case(size)).cloned();
            // A new operator has no price list yet, and a pool with a cap must not wait for one.
            let lacks_list = offers.prices_due || !offers.warnings.is_empty();
            let unpriced = listed.as_mut().filter(|it| lacks_list && it.hourly_price.is_none());
            if let (Some(listed), Some(earlier)) = (unpriced, &earlier) {
                (listed.hourly_price, listed.currency) =
                    (earlier.hourly_price, earlier.currency.clone());
            }
            listed
        }
        Some(Err(error)) if error.kind.is_temporary() => {
            return earlier.ok_or(format!("reading the cloud's sizes: {error}"));
        }
        Some(Err(_)) => None,
        None => return earlier.ok_or("reading the cloud's sizes".to_owned()),
    };
    let listed = listed.as_ref();
    let place = operator.cloud(connection).ok().and_then(|cloud| cloud.region(region).ok()?);
    let mut labels = machine_labels(manifest, place.as_deref(), size, work.pool.spec.spot);
    // Where the cloud chooses the place, the newest machine shows the likely one.
    let machines =
        work.members.iter().filter_map(|it| it.machine()).filter(|it| it.region == place);
    let newest =
        machines.filter(|it| it.labels.contains_key(marks::ZONE)).max_by_key(|it| it.accepted_at);
    let known = newest.map(|it| &it.labels).or(earlier.as_ref().map(|it| &it.labels));
    for key in [marks::REGION, marks::ZONE] {
        if let Some(value) = known.and_then(|labels| labels.get(key)) {
            labels.entry(key.to_owned()).or_insert_with(|| value.clone());
        }
    }
    let mut machine = MachineChoice {
        size: size.to_owned(),
        region: region.map(str::to_owned),
        billing_step_seconds: manifest.billing_step_seconds,
        labels,
        ..MachineChoice::default()
    };
    listed.into_iter().for_each(|size| machine.describe(size, manifest.offers.is_some()));
    Ok(machine)
}
