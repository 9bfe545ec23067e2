//! What must be known before a machine is bought, and before a server is destroyed.

use std::collections::BTreeSet;
use std::sync::Arc;

use geass_model::Timestamp;
use geass_planner::{History, Hold, Node, Server, may_destroy, pinned_volumes};
use geass_resources::{
    CloudSpec, GeassNode, GeassNodePool, NodePhase, Requester, Storage, marks, timestamp,
};
use kube::ResourceExt;

use super::Operator;
use crate::cloud::Unowned;
use crate::locked;

impl Operator {
    pub(crate) fn may_destroy(&self, member: &GeassNode, requester: Requester) -> Result<(), Hold> {
        let name = member.name_any();
        let history = History::of(member, self.is_up(&name), self.now());
        may_destroy(&self.server(&name, member.spec.storage, history), requester)
    }

    /// For `orphanPolicy: Delete`. Only with the pool's own deletion has a person asked.
    pub(crate) fn may_destroy_orphan(&self, pool: &GeassNodePool, name: &str) -> Result<(), Hold> {
        let requester = if pool.is_deleted() { Requester::User } else { Requester::Pool };
        let server = self.server(name, pool.spec.storage, History::Inherited);
        may_destroy(&Server { is_up: false, ..server }, requester)
    }

    /// Whether Kubernetes deleted the node because its owner reference names a pool that is gone.
    pub(crate) fn is_collected(&self, member: &GeassNode) -> bool {
        let view = self.view();
        let mut pools = member.owner_references().iter().filter(|it| it.kind == "GeassNodePool");
        member.is_deleted()
            && pools.any(|owner| {
                view.pools.get(&owner.name).is_none_or(|it| it.uid().as_ref() != Some(&owner.uid))
            })
    }

    fn server(&self, name: &str, storage: Storage, history: History) -> Server {
        let (is_up, view) = (self.is_up(name), self.view());
        let node = Vec::from_iter(view.nodes.get(name).map(AsRef::as_ref));
        let volume = pinned_volumes(view.volumes.values().map(AsRef::as_ref), &node).remove(name);
        let has_volume_copy = view.volume_copies.values().any(|copy| copy.node == name);
        Server { storage, history, is_up, volume, has_volume_copy }
    }

    pub(crate) fn is_up(&self, node: &str) -> bool {
        self.view().nodes.get(node).is_some_and(|node| node.is_up())
    }

    /// Whether the region has been listed since objects were last restored or lost. Until then a
    /// machine without a node would not be counted.
    pub(crate) fn check_listed(
        &self,
        connection: &str,
        region: Option<&str>,
    ) -> Result<(), String> {
        // A region that the driver refuses has no machines.
        let Ok(region) = self.cloud(connection)?.region(region) else { return Ok(()) };
        let (epoch, listings) = (self.view().epoch, locked(&self.listings));
        let listing = listings.get(connection);
        if listing.is_some_and(|it| it.listed_in.get(&region) == Some(&epoch)) {
            return Ok(());
        }
        let failure = listing.and_then(|it| it.failure.as_ref()).map(|why| format!(": {why}"));
        Err(format!("waiting for a listing of the cloud's machines{}", failure.unwrap_or_default()))
    }

    /// The machines with the pool's labels and no node; `None` before the connection's first listing.
    pub(crate) fn unowned_of(&self, pool: &str, connection: &str) -> Option<Vec<Unowned>> {
        let listings = locked(&self.listings);
        let unowned = listings.get(connection)?.unowned.values();
        Some(unowned.filter(|it| it.pool() == Some(pool)).cloned().collect())
    }

    /// Whether a node of the pool may buy a machine. After a restore, another may have taken its place.
    /// Nodes without one go in the order of their names, so that no two take the last place.
    pub(crate) fn check_room_for(&self, node: &str, pool: &GeassNodePool) -> Result<(), String> {
        self.check_accounted_for(pool)?;
        let (name, mut unowned, mut found) = (pool.name_any(), Vec::new(), Vec::new());
        for connection in BTreeSet::from_iter(pool.spec.connections()) {
            unowned.extend(self.unowned_of(&name, connection).unwrap_or_default());
            found.extend(
                locked(&self.listings)
                    .get(connection)
                    .iter()
                    .flat_map(|it| it.unrecorded.keys().cloned()),
            );
        }
        let view = self.view();
        let ahead = view.members.iter().filter(|(other, member)| {
            let has_claim = || {
                other.as_str() < node
                    || view.just_made.contains(*other) && member.phase() == NodePhase::Pending
            };
            let has_machine = found.contains(other)
                || member
                    .machine()
                    .is_some_and(|it| it.instance_id.is_some() || it.attempt.may_have_machine());
            *other != node
                && member.pool() == Some(&name)
                && (has_machine
                    || (member.counts_toward_maximum() && !member.is_deleted() && has_claim()))
        });
        let (leaving, staying): (Vec<_>, Vec<_>) =
            ahead.partition(|(_, it)| it.is_deleted() || it.phase() == NodePhase::Failed);
        let inherited = unowned.iter().filter(|it| it.is_inherited && it.is_alive()).count();
        let (fewest, most) = pool.spec.bounds_at(self.now());
        let is_extra = view.members.get(node).is_some_and(|it| {
            let is_for_floor = pool.spec.min_on_demand_nodes > 0
                && it.spec.cloud.as_ref().is_some_and(|it| !it.spot);
            is_for_floor || it.listed(marks::REPLACES).any(|old| view.members.contains_key(old))
        });
        let is_full = staying.len() + leaving.len() + unowned.len() >= most as usize
            || (!pool.spec.autoscaling.enabled
                && !is_extra
                && staying.len() + inherited >= fewest as usize);
        if is_full { Err(format!("pool {name} has as many machines as it may")) } else { Ok(()) }
    }

    /// Whether the pool knows all of its machines, so that none is bought twice.
    pub(crate) fn check_accounted_for(&self, pool: &GeassNodePool) -> Result<(), String> {
        if let Some(connection) = &pool.spec.connection_ref {
            let current = pool.status.as_ref().and_then(|it| it.machine.as_ref());
            self.check_listed(
                connection,
                current.map_or(&pool.spec.region, |it| &it.region).as_deref(),
            )?;
        } else if !pool.spec.chooses() {
            return Ok(());
        }
        // Another region or source that is down, or misspelt, matters only if a node may have been lost.
        let may_be_lost =
            !self.nodeless_keys(pool).is_empty() || !self.memberless_nodes(pool).is_empty();
        for CloudSpec { connection_ref, region, .. } in pool.spec.machines() {
            let has_failed =
                locked(&self.listings).get(&connection_ref).is_some_and(|it| it.failure.is_some());
            if may_be_lost || !(has_failed || self.cloud(&connection_ref).is_err()) {
                self.check_listed(&connection_ref, region.as_deref())?;
            }
        }
        let connections = BTreeSet::from_iter(pool.spec.connections()).into_iter();
        let unowned = Vec::from_iter(
            connections.filter_map(|it| self.unowned_of(&pool.name_any(), it)).flatten(),
        );
        let may_register =
            |it: &&Unowned| it.is_alive() && !self.has_passed(it.since, self.timeouts.adoption);
        // A machine that was asked for a moment ago is not listed yet, and only its Secret shows it.
        let keys = self.nodeless_keys(pool).into_iter();
        let unlisted = keys.filter(|(_, made)| self.now().since(*made) < self.timeouts.adoption);
        match unowned.iter().filter(may_register).count().max(unlisted.count()) {
            0 => Ok(()),
            count => {
                Err(format!("waiting to see whether {count} machines without a node register"))
            }
        }
    }

    /// The names that are like those of the pool's nodes, and have a host key but no node; and since when.
    pub(crate) fn nodeless_keys(&self, pool: &GeassNodePool) -> Vec<(String, Timestamp)> {
        let (view, prefix) = (self.view(), format!("{}-", pool.name_any()));
        let of_pool = view.secrets.range(prefix.clone()..);
        let keys =
            of_pool.take_while(|(name, _)| name.starts_with(&prefix)).filter_map(|(name, head)| {
                let made = timestamp(head.0.creation_timestamp.as_ref()?);
                Some((name.strip_suffix("-hostkey")?.to_owned(), made))
            });
        keys.filter(|(node, _)| node.len() == prefix.len() + 5 && !view.members.contains_key(node))
            .collect()
    }

    /// The Kubernetes nodes with the pool's label and no `GeassNode`.
    pub(crate) fn memberless_nodes(&self, pool: &GeassNodePool) -> Vec<Arc<Node>> {
        let (view, name) = (self.view(), pool.name_any());
        let of_pool =
            view.nodes.values().filter(|node| node.labels.get(marks::POOL) == Some(&name));
        of_pool.filter(|node| !view.members.contains_key(&node.name)).cloned().collect()
    }
}
