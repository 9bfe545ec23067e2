//! Kubernetes objects in memory, with versions, finalizers and a log of changes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use geass_host::{Clock, SystemClock};
use geass_model::Timestamp;
use http::StatusCode;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{locked, text};

const CHANGES_KEPT: usize = 4096;

/// A collection's plural name, a namespace and a name. Kinds of different groups share no name here.
pub type Key = (String, String, String);

#[derive(Default)]
pub struct Objects {
    state: Mutex<State>,
    pub(crate) version: watch::Sender<u64>,
}

#[derive(Default)]
struct State {
    all: BTreeMap<Key, Value>,
    /// Each with its version, as a watch gives it.
    changes: VecDeque<(u64, Key, Value)>,
}

pub fn collection(kind: &str) -> String {
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural
}

/// As Kubernetes writes it, to the second.
pub(crate) fn now() -> Value {
    json!(Timestamp::from_millis(SystemClock.now().as_millis() / 1000 * 1000))
}

pub(crate) fn key_of(plural: &str, object: &Value) -> Key {
    let metadata = &object["metadata"];
    (plural.to_owned(), text(&metadata["namespace"]).to_owned(), text(&metadata["name"]).to_owned())
}

fn is_in(key: &Key, plural: &str, namespace: &str) -> bool {
    key.0 == plural && (namespace.is_empty() || key.1 == namespace)
}

impl Objects {
    /// With the version that it is of. An empty namespace stands for all.
    pub(crate) fn list(&self, plural: &str, namespace: &str) -> (Vec<Value>, u64) {
        let state = locked(&self.state);
        let from_start =
            state.all.range((plural.to_owned(), namespace.to_owned(), String::new())..);
        let found = from_start.take_while(|(key, _)| is_in(key, plural, namespace));
        (found.map(|(_, it)| it.clone()).collect(), *self.version.borrow())
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Value> {
        locked(&self.state).all.get(key).cloned()
    }

    /// The changes after a version, and the newest version. `None` if some are no longer kept.
    pub(crate) fn changes(
        &self,
        plural: &str,
        namespace: &str,
        after: u64,
    ) -> Option<(Vec<Value>, u64)> {
        let changes = &locked(&self.state).changes;
        let new = changes.range(changes.partition_point(|it| it.0 <= after)..);
        let events = new.filter(|(_, key, _)| is_in(key, plural, namespace)).map(|it| it.2.clone());
        changes
            .front()
            .is_none_or(|oldest| oldest.0 <= after + 1)
            .then(|| (events.collect(), *self.version.borrow()))
    }

    /// Makes an object that has a `kind`, unless it exists.
    pub fn add(&self, object: Value) {
        drop(self.create(&key_of(&collection(text(&object["kind"])), &object), object, false));
    }

    pub(crate) fn create(
        &self,
        key: &Key,
        mut object: Value,
        is_dry_run: bool,
    ) -> Result<Value, StatusCode> {
        let state = &mut *locked(&self.state);
        if state.all.contains_key(key) {
            return Err(StatusCode::CONFLICT);
        }
        let uid = format!("uid-{}", *self.version.borrow());
        let namespace = Some(&key.1).filter(|it| !it.is_empty());
        let made = json!({"metadata": {"uid": uid, "generation": 1, "creationTimestamp": now(), "namespace": namespace}});
        json_patch::merge(&mut object, &made);
        Ok(if is_dry_run || key.0 == "events" {
            object
        } else {
            self.write(state, key, object, "ADDED")
        })
    }

    /// `expected` may hold the `uid` and the `resourceVersion` that the object must have.
    pub(crate) fn change(
        &self,
        key: &Key,
        expected: &Value,
        is_dry_run: bool,
        edit: impl FnOnce(&mut Value),
    ) -> Result<Value, StatusCode> {
        let state = &mut *locked(&self.state);
        let stored = state.all.get(key).ok_or(StatusCode::NOT_FOUND)?;
        if ["uid", "resourceVersion"]
            .iter()
            .any(|it| !expected[it].is_null() && expected[it] != stored["metadata"][it])
        {
            return Err(StatusCode::CONFLICT);
        }
        let mut object = stored.clone();
        edit(&mut object);
        if object["spec"] != stored["spec"] {
            object["metadata"]["generation"] =
                json!(stored["metadata"]["generation"].as_u64().unwrap_or(0) + 1);
        }
        let metadata = &object["metadata"];
        let stays = metadata["deletionTimestamp"].is_null()
            || metadata["finalizers"].as_array().is_some_and(|it| !it.is_empty());
        Ok(match is_dry_run || object == *stored {
            true => object,
            false => self.write(state, key, object, if stays { "MODIFIED" } else { "DELETED" }),
        })
    }

    pub(crate) fn merge(
        &self,
        key: &Key,
        patch: &Value,
        is_dry_run: bool,
    ) -> Result<Value, StatusCode> {
        self.change(key, &patch["metadata"], is_dry_run, |object| json_patch::merge(object, patch))
    }

    pub(crate) fn delete(
        &self,
        key: &Key,
        expected: &Value,
        is_dry_run: bool,
    ) -> Result<Value, StatusCode> {
        self.change(key, expected, is_dry_run, |object| {
            let time = &mut object["metadata"]["deletionTimestamp"];
            *time = if time.is_null() { now() } else { time.take() };
        })
    }

    fn write(&self, state: &mut State, key: &Key, mut object: Value, event: &str) -> Value {
        self.version.send_modify(|version| *version += 1);
        let version = *self.version.borrow();
        object["metadata"]["resourceVersion"] = json!(version.to_string());
        if state.changes.len() >= CHANGES_KEPT {
            state.changes.pop_front();
        }
        state.changes.push_back((version, key.clone(), json!({"type": event, "object": object})));
        match event {
            "DELETED" => state.all.remove(key),
            _ => state.all.insert(key.clone(), object.clone()),
        };
        object
    }
}
