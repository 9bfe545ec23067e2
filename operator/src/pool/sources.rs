//! Which of a pool's sources it can buy from now, and which offers it passes over.

use std::collections::BTreeSet;

use geass_model::Timestamp;
use geass_resources::{
    GeassCluster, GeassNode, NodePhase, PoolPhase, Problem, Requester, SetAside,
};
use kube::ResourceExt;

use super::{Stop, Work, connection, network};
use crate::{Operator, locked};

/// After so many refused sizes the whole region is set aside. A quota seldom concerns one size.
const REFUSALS_OF_CAPACITY: usize = 8;
const REFUSALS_OF_QUOTA: usize = 3;

/// One source that is down stops no other. One that has yet to answer stops all, or the pool would buy
/// from whichever cloud answered first.
pub(super) fn check(
    operator: &Operator,
    work: &mut Work,
    cluster: &GeassCluster,
) -> Result<(), Stop> {
    work.status.machine = None;
    set_aside(operator, work);
    let connections: BTreeSet<_> = work.pool.spec.connections().cloned().collect();
    let (mut stops, mut refusal) = (Vec::new(), None);
    for name in &connections {
        let checked = connection::check(operator, work, name).and_then(|driver| {
            let network = network::check(operator, work, cluster, name, driver.file.manifest());
            network.map_err(|it| refusal.insert(it).stop())?;
            check_offers(operator, work, name)
        });
        stops.extend(checked.err().map(|stop| (name, stop)));
    }
    network::record(operator, work, refusal.as_ref());
    work.status.unusable_sources =
        stops.iter().map(|(name, it)| ((*name).clone(), it.message.clone())).collect();
    let halts = connections.iter().all(|name| operator.cloud(name).is_err());
    let awaited = stops
        .iter()
        .position(|(_, it)| it.phase == PoolPhase::Pending && it.reason != PRICES_NOT_READ);
    if let Some(at) = awaited.or((stops.len() == connections.len()).then_some(0)) {
        return Err(Stop { halts, ..stops.swap_remove(at).1 });
    }
    let warning = |(name, stop): (&String, Stop)| {
        format!("nothing is bought through {name}: {}", stop.message)
    };
    work.status.warnings.extend(stops.into_iter().map(warning));
    Ok(())
}

/// A price list may take minutes, and consolidation makes up for what is bought elsewhere meanwhile.
const PRICES_NOT_READ: &str = "PricesNotRead";

/// Whether one of the connection's regions at least can be bought in.
fn check_offers(operator: &Operator, work: &mut Work, name: &str) -> Result<(), Stop> {
    use PoolPhase::{Degraded, Pending};
    let cloud =
        operator.cloud(name).map_err(|why| Stop::buying(Pending, "ConnectionUnavailable", why))?;
    let has_failed = locked(&operator.listings).get(name).is_some_and(|it| it.failure.is_some());
    let check = |region: Option<&str>| match cloud.offers(region) {
        None => Err(Stop::buying(Pending, "SizesNotRead", "reading the cloud's sizes")),
        Some(Err(error)) => Err(Stop::buying(
            Degraded,
            "SizesNotRead",
            format!("reading the cloud's sizes: {error}"),
        )),
        Some(Ok(it)) if it.prices_due && it.prices_read_at.is_none() && it.warnings.is_empty() => {
            Err(Stop::buying(Pending, PRICES_NOT_READ, "reading the cloud's prices"))
        }
        Some(Ok(offers)) => match operator.check_listed(name, region) {
            Err(why) => Err(Stop::buying(
                if has_failed { Degraded } else { Pending },
                "MachinesNotCounted",
                why,
            )),
            Ok(()) => Ok(offers),
        },
    };
    let mut machines = work.pool.spec.machines();
    machines.retain(|it| it.connection_ref == name);
    let (mut failures, mut warnings) = (Vec::new(), BTreeSet::new());
    for region in machines.iter().map(|it| it.region.as_deref()) {
        match check(region) {
            Ok(offers) => warnings.extend(offers.warnings.iter().cloned()),
            Err(stop) if stop.phase == Pending => return Err(stop),
            Err(stop) => failures.push((region.unwrap_or_default(), stop)),
        }
    }
    if failures.len() == machines.len() {
        return failures.pop().map_or(Ok(()), |(_, stop)| Err(stop));
    }
    warnings.extend(
        failures
            .iter()
            .map(|(region, it)| format!("nothing is bought in {region}: {}", it.message)),
    );
    work.status.warnings.extend(warnings.into_iter().map(|it| format!("{name}: {it}")));
    Ok(())
}

/// Notes what the cloud has refused, failed or taken back, and gives up the nodes that wait for it.
fn set_aside(operator: &Operator, work: &mut Work) {
    let (now, period) = (operator.now(), operator.timeouts.set_aside);
    let all = &mut work.status.set_aside;
    all.retain(|it| it.until > now);
    for member in work.members.iter().filter(|it| !it.is_deleted()) {
        let (Some(spec), Some((since, problem, message))) =
            (&member.spec.cloud, trouble(member, now))
        else {
            continue;
        };
        if problem.is_some() && operator.may_destroy(member, Requester::Operator).is_ok() {
            work.discard.push((member.name_any(), Requester::Operator));
        }
        let region = spec.region.as_deref();
        if since.after(period) <= now
            || all.iter().any(|it| it.covers(&spec.connection_ref, region, &spec.size, spec.spot))
        {
            continue;
        }
        let is_here = |it: &&SetAside| {
            (&it.connection_ref, &it.region, it.spot)
                == (&spec.connection_ref, &spec.region, spec.spot)
        };
        let most =
            if problem == Some(Problem::Quota) { REFUSALS_OF_QUOTA } else { REFUSALS_OF_CAPACITY };
        let is_one_size = all.iter().filter(is_here).count() + 1 < most;
        all.push(SetAside {
            connection_ref: spec.connection_ref.clone(),
            region: spec.region.clone(),
            size: is_one_size.then(|| spec.size.clone()),
            spot: spec.spot,
            until: since.after(period),
            message,
        });
    }
    work.timers.extend(all.iter().map(|it| it.until));
}

/// Since when a node's offer is in doubt, and why.
fn trouble(member: &GeassNode, now: Timestamp) -> Option<(Timestamp, Option<Problem>, String)> {
    let status = member.status.as_ref()?;
    match status.phase {
        _ if member.is_interrupted() => {
            Some((now, None, "the cloud took a spot machine back".to_owned()))
        }
        NodePhase::Creating if status.problem.is_some() => {
            Some((now, status.problem, status.message.clone()))
        }
        NodePhase::Failed => Some((status.phase_since?, None, status.message.clone())),
        _ => None,
    }
}
