//! What one connection has asked its cloud for: an entry for each machine that may exist, and every
//! cluster and region that it ever created in.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use geass_model::{Attempt, CreateRequest, MachineRef, Name, Timestamp};
use serde::{Deserialize, Serialize};

use super::file::{self, Lock};
use crate::error::Result;
use crate::ssh::KeyPair;

/// All that a repeated create needs. It is saved before anything is sent.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub request: CreateRequest,
    pub attempt: Attempt,
    /// The key in the request's user data; `None` where a caller of `serve` wrote that.
    pub host_key: Option<KeyPair>,
    /// The labels that such a caller sent. A cloud cannot store them all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub caller_labels: BTreeMap<String, String>,
    /// The private key that logs in, where Geass knows its file.
    pub identity_file: Option<PathBuf>,
    pub machine: Option<Made>,
}

/// The machine that the cloud answered with.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Made {
    pub id: String,
    pub accepted_at: Timestamp,
    /// Another attempt made it, so it does not have the entry's host key.
    pub adopted: bool,
    pub seen_running: bool,
}

impl Entry {
    pub fn may_have_machine(&self) -> bool {
        self.machine.is_some() || self.attempt.may_have_machine()
    }

    pub fn id(&self) -> Option<&str> {
        self.machine.as_ref().map(|made| made.id.as_str())
    }

    /// Until the machine has been seen running, "not found" may only mean "not yet".
    pub fn machine_ref(&self) -> Option<MachineRef> {
        let made = self.machine.as_ref()?;
        let machine = MachineRef::new(&made.id, self.request.cluster.clone());
        Some(if made.seen_running { machine } else { machine.created_at(made.accepted_at) })
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Places {
    clusters: BTreeMap<Name, BTreeSet<String>>,
}

#[derive(Clone)]
pub struct Journal {
    folder: PathBuf,
    locks: PathBuf,
}

impl Journal {
    pub(super) fn new(folder: PathBuf, locks: PathBuf) -> Self {
        Self { folder, locks }
    }

    pub fn entry(&self, cluster: &Name, name: &Name) -> Result<Option<Entry>> {
        file::read(&self.path(cluster, name, "json"))
    }

    /// A cluster's entries by name. One that cannot be read does not hide the others.
    pub fn entries(&self, cluster: &Name) -> Result<Vec<Result<Entry>>> {
        let names = self.names(cluster)?;
        Ok(names.iter().filter_map(|name| self.entry(cluster, name).transpose()).collect())
    }

    /// Every cluster in which something may have been made.
    pub fn clusters(&self) -> Result<BTreeSet<Name>> {
        let mut clusters: BTreeSet<_> = self.places()?.clusters.into_keys().collect();
        for cluster in file::names(&self.folder, "")? {
            if !self.names(&cluster)?.is_empty() {
                clusters.insert(cluster);
            }
        }
        Ok(clusters)
    }

    /// Every region in which something of the cluster may have been made.
    pub fn regions(&self, cluster: &Name) -> Result<BTreeSet<String>> {
        // In this order, because an entry's region is remembered before the entry goes.
        let entries = self.entries(cluster)?.into_iter().flatten();
        let mut regions = self.places()?.clusters.remove(cluster).unwrap_or_default();
        regions.extend(entries.filter_map(|entry| entry.request.region));
        Ok(regions)
    }

    pub fn remember(&self, cluster: &Name, region: Option<&str>) -> Result<()> {
        let lock = Lock::wait(&self.locks.join("places.lock"))?;
        let mut places = self.places()?;
        places.clusters.entry(cluster.clone()).or_default().extend(region.map(str::to_owned));
        lock.write(&self.folder.join("places.json"), &places)
    }

    /// The sole right to change one name's entry; `None` while another has it.
    pub fn try_lock(&self, cluster: &Name, name: &Name) -> Result<Option<Slot>> {
        let lock = Lock::if_free(&self.locks.join(cluster.as_str()).join(name.as_str()))?;
        let (journal, cluster, name) = (self.clone(), cluster.clone(), name.clone());
        Ok(lock.map(|lock| Slot { journal, cluster, name, lock }))
    }

    /// Only for a connection of which nothing is left at the cloud.
    pub fn erase(&self) -> Result<()> {
        match std::fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(file::cannot("remove", &self.folder)),
        }
    }

    fn names(&self, cluster: &Name) -> Result<Vec<Name>> {
        file::names(&self.folder.join(cluster.as_str()), ".json")
    }

    fn places(&self) -> Result<Places> {
        Ok(file::read(&self.folder.join("places.json"))?.unwrap_or_default())
    }

    fn path(&self, cluster: &Name, name: &Name, extension: &str) -> PathBuf {
        self.folder.join(cluster.as_str()).join(format!("{name}.{extension}"))
    }
}

/// One name's place in the journal, locked.
pub struct Slot {
    journal: Journal,
    cluster: Name,
    name: Name,
    lock: Lock,
}

impl Slot {
    pub fn read(&self) -> Result<Option<Entry>> {
        self.journal.entry(&self.cluster, &self.name)
    }

    pub fn write(&self, entry: &Entry) -> Result<()> {
        self.lock.write(&self.path("json"), entry)
    }

    /// Frees the name once its machine is gone. The region stays known.
    pub fn forget(&self, entry: &Entry) -> Result<()> {
        self.journal.remember(&self.cluster, entry.request.region.as_deref())?;
        self.discard()
    }

    /// Drops an entry for which nothing was ever written at the cloud. Its region is not kept: it may
    /// be mistyped, and would then fail every listing.
    pub fn discard(&self) -> Result<()> {
        self.lock.remove(&self.path("known_hosts"))?;
        self.lock.remove(&self.path("json"))
    }

    /// Pins the host key in a file of the machine's own, since clouds give an address out again.
    pub fn pin(&self, host_key: &KeyPair, addresses: &[Ipv4Addr]) -> Result<PathBuf> {
        let lines = addresses.iter().map(|address| format!("{address} {}\n", host_key.public));
        let path = self.path("known_hosts");
        self.lock.write_text(&path, &lines.collect::<String>())?;
        Ok(path)
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.journal.path(&self.cluster, &self.name, extension)
    }
}
