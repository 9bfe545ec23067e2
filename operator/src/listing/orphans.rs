//! Machines that carry the cluster's labels and belong to no node.

use std::collections::{BTreeMap, HashMap, HashSet};

use geass_machines::Cloud as _;
use geass_model::{Deletion, Machine, MachineRef};
use geass_resources::{GeassNode, GeassNodePool, OrphanPolicy};
use kube::ResourceExt;

use crate::cloud::{Cloud, MachineListing, Unowned};
use crate::{Operator, locked, store};

const STRAYS: &str = "machines that belong to no node or pool may still bill";

/// Who answers for the machines that a listing shows.
pub(super) struct Owners<'a> {
    ids: HashSet<&'a str>,
    by_name: HashMap<&'a str, &'a GeassNode>,
}

impl<'a> Owners<'a> {
    pub fn of(members: impl Iterator<Item = &'a GeassNode> + Clone) -> Self {
        let ids = members.clone().filter_map(|it| it.machine()?.instance_id.as_deref()).collect();
        Self {
            ids,
            by_name: members.filter_map(|it| Some((it.metadata.name.as_deref()?, it))).collect(),
        }
    }

    /// A node owns the machine whose id it recorded; until it has one, any machine of its name.
    pub fn own(&self, machine: &Machine) -> bool {
        let by_name = |member: &&GeassNode| match member.machine() {
            Some(record) => record.releasing || record.instance_id.is_none(),
            None => member.spec.cloud.is_some() && member.counts_toward_maximum(),
        };
        self.ids.contains(machine.id.as_str())
            || self.by_name.get(machine.name.as_str()).is_some_and(by_name)
    }

    pub fn lack_record_of(&self, machine: &Machine) -> bool {
        self.by_name.get(machine.name.as_str()).is_some_and(|member| member.machine().is_none())
    }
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

fn wants_deleted(operator: &Operator, pool: &GeassNodePool, unowned: &Unowned) -> bool {
    pool.spec.orphan_policy == OrphanPolicy::Delete
        && (!pool.spec.suspend || pool.is_deleted())
        && unowned.pool() == Some(&pool.name_any())
        && operator.view().has_identity(unowned.cluster.as_str())
        && operator.may_destroy_orphan(pool, &unowned.machine.name).is_ok()
}

pub(super) async fn delete_by_policy(
    operator: &Operator,
    cloud: &Cloud,
    listing: &MachineListing,
) -> store::Result<()> {
    let cached = operator.view().pools.all();
    let mut doomed: Vec<_> = listing.unowned.values().filter(|it| operator.is_orphan(it)).collect();
    doomed.retain(|orphan| cached.iter().any(|pool| wants_deleted(operator, pool, orphan)));
    if doomed.is_empty() {
        return Ok(());
    }
    // This cannot be undone, so the cache is not taken at its word.
    let pools: Vec<GeassNodePool> = operator.list().await?;
    let members: Vec<GeassNode> = operator.list().await?;
    let owners = Owners::of(members.iter());
    for orphan in doomed.into_iter().filter(|it| !owners.own(&it.machine)) {
        let Some(pool) = pools.iter().find(|pool| wants_deleted(operator, pool, orphan)) else {
            continue;
        };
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
