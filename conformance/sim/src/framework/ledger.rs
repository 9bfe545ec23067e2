//! What bills, and what is somebody else's.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{CLUSTER, Labels, NODE};

#[derive(Serialize)]
pub struct Bill {
    pub kind: &'static str,
    pub id: String,
    pub name: String,
    pub cluster: String,
}

impl Bill {
    pub fn new(kind: &'static str, id: &str, name: &str, cluster: &str) -> Bill {
        Bill { kind, id: id.to_owned(), name: name.to_owned(), cluster: cluster.to_owned() }
    }

    /// A thing of which the cloud knows only what its labels say.
    pub fn labelled(kind: &'static str, id: &str, labels: &Labels) -> Bill {
        let label = |key| labels.get(key).map_or("", String::as_str);
        Bill::new(kind, id, label(NODE), label(CLUSTER))
    }
}

/// The revisions of foreign things, by an id such as `firewall/12`. A cloud reports every change
/// and deletion here, whoever's the thing is.
#[derive(Default)]
pub struct Foreign(BTreeMap<String, u64>);

impl Foreign {
    pub fn add(&mut self, id: &str) {
        self.0.entry(id.to_owned()).or_insert(1);
    }

    pub fn contains(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// Those of the ids that are not foreign.
    pub fn without(&self, ids: impl IntoIterator<Item = String>) -> Vec<String> {
        ids.into_iter().filter(|id| !self.contains(id)).collect()
    }

    pub fn touch(&mut self, id: &str) {
        if let Some(revision) = self.0.get_mut(id) {
            *revision += 1;
        }
    }

    pub fn remove(&mut self, id: &str) {
        self.0.remove(id);
    }

    pub fn entries(&self) -> Vec<Value> {
        self.0.iter().map(|(id, revision)| json!({"id": id, "revision": revision})).collect()
    }
}
