//! Gives a node again to each server of the pool that has lost its own, as after a restore.

use geass_resources::{CloudSpec, GeassNode, OrphanPolicy, Storage, marks};
use kube::ResourceExt;

use super::Work;
use super::members::{for_host, for_machine};
use crate::cloud::Unowned;
use crate::operator::Operator;

pub(super) fn to_adopt(operator: &Operator, work: &Work) -> Vec<GeassNode> {
    let (pool, name, view) = (&work.pool, work.pool.name_any(), operator.view());
    let is_free = |node: &str| !view.members.contains_key(node);
    let is_registered = |node: &str| {
        view.nodes.get(node).is_some_and(|node| node.labels.get(marks::POOL) == Some(&name))
    };
    // Later, such a node is one that could not be uninstalled, and is not to come back.
    let is_new = work.status.last_scale_up_at.or(work.status.last_scale_down_at).is_none();
    let hosts = pool.spec.inventory.iter().flat_map(|inventory| &inventory.hosts);
    let hosts = hosts.filter(|host| is_new && is_free(&host.name) && is_registered(&host.name));
    let mut adopted: Vec<_> = hosts.map(|host| for_host(pool, host)).collect();

    let identity = view.clusters.get(&pool.spec.cluster).and_then(|it| it.spec.identity.clone());
    let candidates = work.unowned.iter().filter(|it| {
        it.is_alive()
            && is_free(&it.machine.name)
            && identity.as_deref() == Some(it.cluster.as_str())
    });
    let (nodes, others): (Vec<_>, Vec<_>) = candidates.partition(|it| {
        is_registered(&it.machine.name)
            || view.secrets.contains_key(&marks::host_key_secret(&it.machine.name))
    });
    // With no sign that it ever was a node, one that a restore may have lost still stands in for a purchase.
    let live = work.members.iter().filter(|it| it.counts_toward_maximum() && !it.is_deleted());
    let missing =
        (pool.spec.bounds_at(operator.now()).0 as usize).saturating_sub(live.count() + nodes.len());
    let was_reported =
        |it: &Unowned| work.status.orphans.iter().any(|orphan| orphan.instance_id == it.machine.id);
    let is_kept =
        pool.spec.orphan_policy == OrphanPolicy::Report || pool.spec.storage == Storage::Allow;
    let others = others
        .into_iter()
        .filter(|it| it.is_inherited && !was_reported(it))
        .take(if is_kept { missing } else { 0 });
    for Unowned { machine, connection, region, .. } in nodes.into_iter().chain(others) {
        let size = Some(machine.size.clone()).filter(|size| !size.is_empty());
        let size = size.or(pool.spec.size.clone()).unwrap_or_default();
        let cloud = CloudSpec {
            connection_ref: connection.clone(),
            region: region.clone(),
            size,
            ..Default::default()
        };
        let mut member = for_machine(pool, &machine.name, cloud);
        // The records of its volumes may have been lost with its node.
        if pool.spec.storage == Storage::Allow {
            member.annotations_mut().insert(marks::SCALE_DOWN_DISABLED.into(), "true".into());
        }
        adopted.push(member);
    }
    adopted.sort_by_key(ResourceExt::name_any);
    adopted.dedup_by_key(|member| member.name_any());
    adopted
}
