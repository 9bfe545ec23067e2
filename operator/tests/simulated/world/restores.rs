//! The ways in which a cluster's objects are lost and come back.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use geass_operator::store::Kind;
use serde_json::{Value, json};

use super::World;

pub const GEASS_KINDS: [Kind; 4] = [Kind::Connection, Kind::Cluster, Kind::Pool, Kind::Member];

/// What `kubectl get -o yaml` saves and `kubectl apply` can bring back.
pub type Backup = Vec<(Kind, Value)>;

impl World {
    /// Takes the objects away, as a person does who strips their finalizers.
    pub fn lose(&self, kinds: &[Kind]) -> Backup {
        self.has_restored.store(true, Relaxed);
        let mut backup = Vec::new();
        for (kind, (name, mut object)) in
            kinds.iter().flat_map(|kind| self.api.all(*kind).into_iter().map(move |it| (*kind, it)))
        {
            object.as_object_mut().unwrap().remove("status");
            object["metadata"].as_object_mut().unwrap().remove("deletionTimestamp");
            self.api.erase(kind, &name);
            backup.push((kind, object));
        }
        backup
    }

    /// With new uids. What the operator has made again meanwhile stays.
    pub fn apply(&self, backup: impl IntoIterator<Item = (Kind, Value)>) {
        for (kind, object) in backup {
            if self.api.get(kind, object["metadata"]["name"].as_str().unwrap()).is_none() {
                self.api.create(kind, object);
            }
        }
    }

    pub fn restore_in_any_order(&self, random: &mut Rng) {
        let mut backup = self.lose(&[&GEASS_KINDS[..], &[Kind::Secret]].concat());
        random.shuffle(&mut backup);
        self.apply(backup);
    }

    /// As from git, which has no nodes.
    pub fn apply_manifests_again(&self) {
        self.apply(self.lose(&GEASS_KINDS).into_iter().filter(|(kind, _)| *kind != Kind::Member));
    }

    /// `kubectl replace` with the unchanged manifest.
    pub fn replace(&self, kind: Kind, name: &str) {
        self.api.patch(kind, name, json!({"metadata": {"finalizers": null}}));
    }

    /// Puts etcd back. The control plane, and the operator on it, are down for some minutes.
    pub async fn restore_etcd(&mut self, snapshot: &super::api::Snapshot) {
        self.kill();
        self.pass(super::minutes(3)).await;
        self.has_restored.store(true, Relaxed);
        self.api.restore(snapshot);
        self.cluster().report_again(&self.shared);
        self.start();
    }
}
