//! What the planner must know of a pool: whether it may act, and with which machine.

use std::collections::BTreeSet;
use std::sync::Arc;

use geass_planner::Plan;
use geass_resources::{
    CAN_ADD_NODES, CAN_REMOVE_NODES, GeassNode, GeassNodePool, Orphan, Place, PoolPhase, READY,
    Requester, marks,
};
use kube::ResourceExt;

use super::{Stop, Work, adopt, choice, connection, failures, network, revision, sources};
use crate::cache::connections_of_pool;
use crate::operator::is_true;
use crate::{Operator, cluster, locked};

pub(super) fn assess(operator: &Operator, pool: &GeassNodePool, all: &[Arc<GeassNode>]) -> Work {
    let name = pool.name_any();
    let mut work = Work {
        pool: pool.clone(),
        status: pool.status.clone().unwrap_or_default(),
        members: all.iter().filter(|member| member.pool() == Some(&name)).cloned().collect(),
        discard: Vec::new(),
        unowned: Vec::new(),
        adopt: Vec::new(),
        flaw: None,
        finished: false,
        plan: Plan::default(),
        timers: Vec::new(),
    };
    work.status.warnings.clear();
    if !pool.spec.chooses() {
        (work.status.unusable_sources, work.status.set_aside) = Default::default();
    }
    remember_places(&mut work);
    count_unowned(operator, &mut work);
    forget_earlier_connections(operator, &mut work);
    let no_room_anywhere = failures::count(operator, &mut work);
    let stop = match pool.is_deleted() {
        true => Some(Stop::all(PoolPhase::Deleting, "Deleting", wind_up(operator, &mut work))),
        false => check(operator, &mut work, no_room_anywhere).err(),
    };
    let (status, seen) = (&mut work.status, operator.observation(pool));
    for (condition, stop) in
        [(CAN_ADD_NODES, stop.as_ref()), (CAN_REMOVE_NODES, stop.as_ref().filter(|it| it.halts))]
    {
        let (reason, message) = stop.map_or(("Allowed", ""), |it| (it.reason, &it.message));
        status.conditions.set(condition, stop.is_none(), reason, message, seen);
    }
    let (reason, flaw) = work.flaw.clone().unwrap_or(("Accepted", String::new()));
    status.conditions.set("SettingsApply", work.flaw.is_none(), reason, &flaw, seen);
    (status.phase, status.message) = match stop {
        Some(stop) => (Some(stop.phase), stop.message),
        None => {
            (Some(if work.flaw.is_some() { PoolPhase::Degraded } else { PoolPhase::Ready }), flaw)
        }
    };
    work
}

fn check(operator: &Operator, work: &mut Work, no_room_anywhere: bool) -> Result<(), Stop> {
    use PoolPhase::{Degraded, Pending, Suspended};
    let pool = work.pool.clone();
    pool.check().map_err(|why| Stop::all(Degraded, "InvalidSpec", why))?;
    if pool.spec.suspend {
        return Err(Stop::all(Suspended, "Suspended", "spec.suspend is on"));
    }
    let cluster = operator.view().clusters.get(&pool.spec.cluster).cloned().ok_or_else(|| {
        format!("cluster {} does not exist: `geass operator init` makes it", pool.spec.cluster)
    });
    let cluster = cluster.map_err(|why| Stop::all(Pending, "ClusterNotReady", why))?;
    revision::follow(operator, work, &cluster);
    // Removing a node needs no join token.
    cluster::check_ready(&cluster).map_err(|why| Stop::buying(Pending, "ClusterNotReady", why))?;
    failures::clear_old(operator, work);
    work.adopt = adopt::to_adopt(operator, work);
    cluster::check_options(&cluster, &pool.spec.options)
        .map_err(|why| Stop::buying(Degraded, "InvalidSettings", why))?;

    if pool.spec.chooses() {
        sources::check(operator, work, &cluster)?;
    } else if let Some(name) = &pool.spec.connection_ref {
        let driver = connection::check(operator, work, name)?;
        let manifest = driver.file.manifest();
        let refusal = network::check(operator, work, &cluster, name, manifest).err();
        network::record(operator, work, refusal.as_ref());
        let chosen = choice::choose(operator, work, manifest, no_room_anywhere);
        refusal.map_or(chosen, |it| Err(it.stop()))?;
    } else {
        work.status.machine = None;
    }
    failures::check_not_paused(work)?;
    let is_restoring =
        !work.adopt.is_empty() || work.members.iter().any(|it| operator.is_collected(it));
    if is_restoring {
        return Err(Stop::buying(Pending, "Adopting", "giving nodes to the servers that it has"));
    }
    operator.check_accounted_for(&pool).map_err(|why| {
        work.timers.push(operator.now().after(operator.timeouts.blocked_poll));
        Stop::buying(Pending, "MachinesNotCounted", why)
    })
}

fn remember_places(work: &mut Work) {
    let used = work.members.iter().filter_map(|member| {
        let record = member.machine().filter(|record| record.written)?;
        Some(Place {
            connection_ref: member.spec.cloud.as_ref()?.connection_ref.clone(),
            cluster: record.cluster.clone(),
            region: record.region.clone(),
        })
    });
    let places: BTreeSet<_> = work.status.places.drain(..).chain(used).collect();
    work.status.places = places.into_iter().collect();
}

/// A connection that the pool has moved away from is let go once its listing shows nothing left.
fn forget_earlier_connections(operator: &Operator, work: &mut Work) {
    let Work { pool, status, members, .. } = work;
    let specs = members.iter().filter_map(|member| member.spec.cloud.as_ref());
    let in_use: BTreeSet<_> =
        specs.map(|it| &it.connection_ref).chain(pool.spec.connections()).collect();
    let listings = locked(&operator.listings);
    let is_clear = |connection: &String| {
        status.unowned_machines == 0
            && listings.get(connection).is_some_and(|it| it.failure.is_none())
    };
    status.places.retain(|it| in_use.contains(&it.connection_ref) || !is_clear(&it.connection_ref));
}

/// Until every connection has been listed, what the status says stands.
fn count_unowned(operator: &Operator, work: &mut Work) {
    let (name, mut unowned) = (work.pool.name_any(), Vec::new());
    for connection in connections_of_pool(&work.pool) {
        let exists = operator.view().connections.contains_key(connection);
        let failure = locked(&operator.listings).get(connection).and_then(|it| it.failure.clone());
        work.status.warnings.extend(failure.map(|why| format!("cannot list the machines: {why}")));
        match operator.unowned_of(&name, connection) {
            Some(ours) => unowned.extend(ours),
            // A source that has never worked must not hide what the others have.
            None if exists
                && (!work.pool.spec.chooses()
                    || work.status.places.iter().any(|it| it.connection_ref == connection)) =>
            {
                return;
            }
            None => {}
        }
    }
    unowned.sort_by(|a, b| a.machine.id.cmp(&b.machine.id));
    unowned.dedup_by(|a, b| a.machine.id == b.machine.id);
    work.status.unowned_machines = u32::try_from(unowned.len()).unwrap_or(u32::MAX);
    work.unowned.clone_from(&unowned);
    let reported = std::mem::take(&mut work.status.orphans);
    unowned.retain(|it| {
        operator.is_orphan(it) || reported.iter().any(|o| o.instance_id == it.machine.id)
    });
    let machines = unowned.into_iter().map(|it| it.machine);
    work.status.orphans = machines
        .map(|it| Orphan { instance_id: it.id, name: it.name, region: it.region })
        .collect();
}

/// Deletes a deleted pool's nodes, and says what the pool still waits for.
fn wind_up(operator: &Operator, work: &mut Work) -> String {
    // One that the pool or a timer was removing, and that is held, is now the person's to lose too.
    let is_asked = |member: &GeassNode| {
        member.is_deleted()
            && member
                .annotations()
                .get(marks::REMOVED_BY)
                .is_none_or(|who| who == Requester::User.as_str())
    };
    let staying = work.members.iter().filter(|member| !is_asked(member));
    work.discard = staying.map(|member| (member.name_any(), Requester::User)).collect();
    if !work.members.is_empty() {
        let holding = work.members.iter().find_map(|it| {
            Some((
                it.name_any(),
                it.status.as_ref().filter(|it| it.conditions.reason(READY) == Some("Held"))?,
            ))
        });
        let why = holding.map(|(name, status)| format!("; {name}: {}", status.message));
        return format!("removing {} nodes{}", work.members.len(), why.unwrap_or_default());
    }
    let name = work.pool.name_any();
    let unlisted =
        work.status.places.iter().map(|place| &place.connection_ref).find(|connection| {
            let exists = operator.view().connections.contains_key(*connection);
            let listings = locked(&operator.listings);
            exists && !listings.get(*connection).is_some_and(|it| it.emptied_pools.contains(&name))
        });
    let or_abandon = format!("or annotate the pool {}=true to leave them", marks::ABANDON);
    let waiting = match (work.status.unowned_machines, unlisted) {
        (0, None) => None,
        (0, Some(connection)) => Some(format!(
            "waiting for connection {connection} to show that no machines are left, {or_abandon}"
        )),
        (count, _) => Some(format!(
            "{count} machines of the pool belong to no node and may still bill: delete them at the \
             cloud, set orphanPolicy: Delete, {or_abandon}"
        )),
    };
    work.finished = waiting.is_none() || is_true(&work.pool, marks::ABANDON);
    waiting.unwrap_or_default()
}
