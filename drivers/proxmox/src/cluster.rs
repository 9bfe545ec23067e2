//! The cluster's nodes and guests, as far as the token sees them.

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::id::{Id, Tags};

#[derive(Deserialize)]
pub struct Node {
    #[serde(rename = "node")]
    pub name: String,
    pub status: String,
    /// These two need `Sys.Audit`.
    pub maxcpu: Option<u32>,
    pub maxmem: Option<u64>,
}

/// A VM, a template or a container. Its `name`, `status` and `mem` are some seconds old.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Guest {
    #[serde(rename = "type")]
    kind: String,
    pub vmid: u32,
    pub node: String,
    pub name: String,
    pub status: String,
    pub mem: u64,
    template: u8,
    tags: String,
}

impl Node {
    pub fn is_online(&self) -> bool {
        self.status == "online"
    }
}

impl Guest {
    pub fn is_vm(&self) -> bool {
        self.kind == "qemu"
    }

    pub fn is_template(&self) -> bool {
        self.is_vm() && self.template == 1
    }

    pub fn tags(&self) -> Tags {
        Tags::parse(&self.tags)
    }

    /// Its id, if Geass made it.
    pub fn id(&self) -> Option<Id> {
        self.tags().id(self.vmid).filter(|_| self.is_vm() && !self.is_template())
    }

    pub fn machine(&self) -> Option<Machine> {
        Some(self.tags().machine(&self.id()?, &self.status).region(&self.node))
    }
}

pub fn nodes(api: &Api) -> Result<Vec<Node>> {
    api.get("/nodes").member("data")
}

pub fn node(api: &Api, name: &str) -> Result<Node> {
    let nodes = nodes(api)?;
    text::check_region(Some(name), nodes.iter().map(|node| node.name.as_str()))?;
    let node = nodes.into_iter().find(|node| node.name == name);
    node.ok_or_else(|| Error::unavailable("Proxmox lists no nodes"))
}

pub fn has_left(api: &Api, name: &str) -> Result<bool> {
    let nodes = nodes(api)?;
    Ok(!nodes.is_empty() && nodes.iter().all(|node| node.name != name))
}

pub fn guests(api: &Api) -> Result<Vec<Guest>> {
    let mut all: Vec<Guest> = api.get("/cluster/resources").query("type", "vm").member("data")?;
    all.retain(|guest| guest.is_vm() || guest.kind == "lxc");
    Ok(all)
}

/// Whether any guest has the VMID, be it one that the token cannot see.
pub fn is_taken(api: &Api, vmid: u32) -> Result<bool> {
    match api.get("/cluster/nextid").query("vmid", vmid).member::<Value>("data") {
        Err(error) if error.mentions("already exists") => Ok(true),
        outcome => outcome.map(|_| false),
    }
}
