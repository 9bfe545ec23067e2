//! The clusters that were made from this store: a folder each, with its record and its keys.

use std::path::PathBuf;

use geass_model::Name;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::file::{self, Lock, Locks};
use crate::error::{Error, Result};

const RECORD: &str = "cluster.json";

pub struct Clusters {
    folder: PathBuf,
    locks: Locks,
}

/// The files beside a cluster's record, for the user's own tools.
#[derive(Clone, Copy)]
pub enum ClusterFile {
    Kubeconfig,
    SshKey,
    KnownHosts,
}

impl ClusterFile {
    fn name(self) -> &'static str {
        match self {
            Self::Kubeconfig => "kubeconfig",
            Self::SshKey => "id_ed25519",
            Self::KnownHosts => "known_hosts",
        }
    }
}

impl Clusters {
    pub(super) fn new(folder: PathBuf, locks: Locks) -> Self {
        Self { folder, locks }
    }

    pub fn names(&self) -> Result<Vec<Name>> {
        let mut names = file::names(&self.folder, "")?;
        names.retain(|name| self.folder.join(name.as_str()).join(RECORD).exists());
        Ok(names)
    }

    pub fn record<T: DeserializeOwned>(&self, name: &Name) -> Result<Option<T>> {
        file::read(&self.folder.join(name.as_str()).join(RECORD))
    }

    pub fn path(&self, name: &Name, file: ClusterFile) -> PathBuf {
        self.folder.join(name.as_str()).join(file.name())
    }

    pub fn text(&self, name: &Name, file: ClusterFile) -> Result<Option<String>> {
        file::read_text(&self.path(name, file))
    }

    /// The sole right to change the cluster.
    pub fn lock(&self, name: &Name) -> Result<ClusterLock> {
        let busy = || Error::conflict(format!("another command is changing the cluster {name}"));
        let lock = self.locks.if_free(name.as_str())?.ok_or_else(busy)?;
        Ok(ClusterLock { folder: self.folder.join(name.as_str()), lock })
    }
}

pub struct ClusterLock {
    folder: PathBuf,
    lock: Lock,
}

impl ClusterLock {
    pub fn save(&self, record: &impl Serialize) -> Result<()> {
        self.lock.write(&self.folder.join(RECORD), record)
    }

    pub fn write(&self, file: ClusterFile, text: &str) -> Result<()> {
        self.lock.write_text(&self.folder.join(file.name()), text)
    }

    /// The record goes last, so that no key outlasts it.
    pub fn erase(&self) -> Result<()> {
        for file in [ClusterFile::Kubeconfig, ClusterFile::SshKey, ClusterFile::KnownHosts] {
            self.lock.remove(&self.folder.join(file.name()))?;
        }
        self.lock.remove(&self.folder)
    }
}
