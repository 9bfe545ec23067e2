//! Machines that carry the cluster's labels and belong to no node.

use std::collections::BTreeMap;

use geass_machines::Cloud as _;
use geass_model::{Deletion, Machine, MachineRef, Name};
use geass_resources::{GeassNode, GeassNodePool, OrphanPolicy};
use kube::ResourceExt;

use crate::cloud::{Cloud, MachineListing, Unowned};
use crate::{Operator, locked, store};

const STRAYS: &str = "machines that belong to no node or pool may still bill";

/// A node owns the machine whose id it recorded; until it has one, any machine of its name.
fn owns(member: &GeassNode, machine: &Machine) -> bool {
    match member.machine() {
        Some(record) if !record.releasing => {
            record.instance_id.as_ref().is_none_or(|id| *id == machine.id)
        }
        Some(_) => true,
        None => member.spec.cloud.is_some() && member.counts_toward_maximum(),
    }
}

fn is_owned<'a>(machine: &Machine, mut members: impl Iterator<Item = &'a GeassNode>) -> bool {
    members.any(|member| {
        let recorded = member.machine().and_then(|record| record.instance_id.as_ref());
        recorded == Some(&machine.id)
            || (member.metadata.name.as_ref() == Some(&machine.name) && owns(member, machine))
    })
}

pub(super) fn unowned(
    operator: &Operator,
    cloud: &Cloud,
    listed: Vec<(Name, Machine)>,
    earlier: &BTreeMap<String, Unowned>,
) -> BTreeMap<String, Unowned> {
    // Every node is asked, since two connections may lead to one account.
    let members = operator.view().members.all();
    let unowned = listed.into_iter().filter(|(_, machine)| {
        !cloud.is_known_gone(&machine.id) && !is_owned(machine, members.iter().map(AsRef::as_ref))
    });
    let dated = unowned.map(|(cluster, machine)| {
        let since = earlier.get(&machine.id).map_or_else(|| operator.now(), |it| it.since);
        (machine.id.clone(), Unowned { machine, cluster, since })
    });
    dated.collect()
}

pub(super) fn describe_strays(
    operator: &Operator,
    unowned: &BTreeMap<String, Unowned>,
) -> Option<String> {
    let has_pool =
        |it: &Unowned| it.pool().is_some_and(|name| operator.view().pools.contains_key(name));
    let strays = unowned.values().filter(|it| operator.is_orphan(it) && !has_pool(it));
    let named = strays.take(20).map(|it| format!("{} ({})", it.machine.name, it.machine.id));
    Some(named.collect::<Vec<_>>().join(", "))
        .filter(|it| !it.is_empty())
        .map(|it| format!("{STRAYS}: {it}"))
}

fn wants_deleted(pool: &GeassNodePool, unowned: &Unowned) -> bool {
    pool.spec.orphan_policy == OrphanPolicy::Delete
        && (!pool.spec.suspend || pool.is_deleted())
        && unowned.pool() == Some(&pool.name_any())
}

pub(super) async fn delete_by_policy(
    operator: &Operator,
    cloud: &Cloud,
    listing: &MachineListing,
) -> store::Result<()> {
    let cached = operator.view().pools.all();
    let mut doomed: Vec<_> = listing.unowned.values().filter(|it| operator.is_orphan(it)).collect();
    doomed.retain(|orphan| cached.iter().any(|pool| wants_deleted(pool, orphan)));
    if doomed.is_empty() {
        return Ok(());
    }
    // This cannot be undone, so the cache is not taken at its word.
    let pools: Vec<GeassNodePool> = operator.list().await?;
    let members: Vec<GeassNode> = operator.list().await?;
    for orphan in doomed.into_iter().filter(|it| !is_owned(&it.machine, members.iter())) {
        let Some(pool) = pools.iter().find(|pool| wants_deleted(pool, orphan)) else { continue };
        let Machine { id, name, .. } = &orphan.machine;
        match cloud.delete(&MachineRef::new(id, orphan.cluster.clone())).await {
            Ok(Deletion::Gone) => {
                if let Some(listing) = locked(&operator.listings).get_mut(&cloud.name) {
                    listing.unowned.remove(id);
                }
                operator.note(pool, "OrphanDeleted", &format!("deleted {name} ({id})")).await;
            }
            Ok(Deletion::InProgress) => {
                operator.note(pool, "DeletingOrphan", &format!("deleting {name} ({id})")).await;
            }
            Err(error) => {
                let message = format!("cannot delete {name} ({id}): {error}");
                operator.warn(pool, "OrphanNotDeleted", &message).await;
            }
        }
    }
    Ok(())
}
