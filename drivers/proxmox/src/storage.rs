//! A node's storages and what is on them.

use geass_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Storage {
    #[serde(rename = "storage")]
    pub name: String,
    content: String,
    active: Option<u8>,
}

#[derive(Deserialize)]
pub struct Volume {
    pub volid: String,
    pub ctime: Option<u64>,
}

impl Storage {
    pub fn holds(&self, kind: &str) -> bool {
        self.active == Some(1) && self.content.split(',').any(|it| it == kind)
    }
}

/// Those that the token may use.
pub fn of_node(api: &Api, node: &str) -> Result<Vec<Storage>> {
    api.get(path!("/nodes/{}/storage", node)).member("data")
}

/// Fails unless the storage that `field` names takes that kind of content.
pub fn require(storages: &[Storage], field: &str, name: &str, kind: &str) -> Result<()> {
    let fitting = Vec::from_iter(storages.iter().filter(|it| it.holds(kind)).map(|it| &*it.name));
    if fitting.contains(&name) {
        return Ok(());
    }
    let cure = match fitting.is_empty() {
        true => "give the token Datastore.Audit on one".to_owned(),
        false => format!("set {field} to one of: {}", fitting.join(", ")),
    };
    Err(Error::invalid(format!(
        "the token sees no active storage {name:?} with the content type {kind} on this node; {cure}"
    )))
}

pub fn content(api: &Api, node: &str, storage: &str, kind: &str) -> Result<Vec<Volume>> {
    let listing = api.get(path!("/nodes/{}/storage/{}/content", node, storage));
    listing.query("content", kind).member("data").map_err(|error| {
        match error.mentions(&format!("storage '{storage}' does not exist")) {
            true => error.with_kind(ErrorKind::Invalid),
            false => error,
        }
    })
}
