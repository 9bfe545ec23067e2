//! Saved connections: one file each, so that a damaged one costs no other.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use geass_model::manifest::Origins;
use geass_model::{Account, ErrorKind, Name, Timestamp, unknown_name};
use serde::{Deserialize, Serialize};

use super::file::{self, Lock, Locks};
use crate::code::Code;
use crate::error::{Error, Result};

/// It has no `Debug`, and is never printed: it holds the secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedConnection {
    pub provider: String,
    pub credentials: BTreeMap<String, String>,
    /// A program, with its arguments, that prints further credentials.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credential_command: Vec<String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub ca_bundle: Option<String>,
    /// What a person allowed an installed driver. A built-in one is approved by upgrading Geass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<BTreeSet<String>>,
    /// Where a driver discovers its hosts, those that its login has named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origins: Option<Origins>,
    #[serde(default)]
    pub status: Status,
    /// It is a cluster's, so others may have written it, and its paths are the operator's.
    #[serde(skip)]
    pub in_cluster: bool,
}

impl SavedConnection {
    /// Changes with all that decides which account is reached. It is too short to test guesses by.
    pub fn fingerprint(&self) -> String {
        let account = serde_json::json!([self.endpoint, self.credentials]).to_string()
            + &self.credential_command.join("\0");
        hex::encode(&ring::digest::digest(&ring::digest::SHA256, account.as_bytes()).as_ref()[..4])
    }

    /// Whoever can write to a cluster must not be able to run a program in the operator, or here.
    pub fn check_command(&self) -> Result<()> {
        if self.in_cluster && !self.credential_command.is_empty() {
            return Err(Error::invalid(
                "the operator runs no credential command; give a connection in Kubernetes its \
                 secrets, or a token file",
            ));
        }
        Ok(())
    }

    /// Whether the two differ in no more than what the cloud last said.
    pub fn is_same(&self, other: &Self) -> bool {
        let Self { status, origins, in_cluster, .. } = self.clone();
        *self == Self { status, origins, in_cluster, ..other.clone() }
    }
}

/// What the cloud last said.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// `None` until the present credentials have been checked.
    pub checked_at: Option<Timestamp>,
    pub refusal: Option<Refusal>,
    /// The last acceptance, which a refusal does not erase.
    pub verified_at: Option<Timestamp>,
    pub accepted: Option<Account>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub kind: ErrorKind,
    pub message: String,
}

pub struct Connections {
    folder: PathBuf,
    locks: Locks,
}

impl Connections {
    pub(super) fn new(folder: PathBuf, locks: Locks) -> Self {
        Self { folder, locks }
    }

    pub fn names(&self) -> Result<Vec<Name>> {
        file::names(&self.folder, ".json")
    }

    pub fn get(&self, name: &Name) -> Result<SavedConnection> {
        if let Some(saved) = file::read(&self.path(name))? {
            return Ok(saved);
        }
        let names = self.names()?;
        let error = unknown_name("connection", name.as_str(), names.iter().map(Name::as_str));
        Err(Error::from(error)
            .advise(format!("It is not in {self}."))
            .code(Code::UnknownConnection))
    }

    pub fn check_free(&self, name: &Name) -> Result<()> {
        match file::read::<SavedConnection>(&self.path(name))? {
            None => Ok(()),
            Some(_) => Err(Error::conflict(format!("the connection {name} already exists"))
                .code(Code::ConnectionExists(name.to_string()))),
        }
    }

    pub fn add(&self, name: &Name, connection: &SavedConnection) -> Result<()> {
        let lock = self.lock(name)?;
        self.check_free(name)?;
        lock.write(&self.path(name), connection)
    }

    /// Changes the connection as it is now. If `edit` fails, nothing changes.
    pub fn change(
        &self,
        name: &Name,
        edit: impl FnOnce(&mut SavedConnection) -> Result<()>,
    ) -> Result<()> {
        let lock = self.lock(name)?;
        let mut saved = self.get(name)?;
        edit(&mut saved)?;
        lock.write(&self.path(name), &saved)
    }

    pub fn remove(&self, name: &Name) -> Result<()> {
        self.lock(name)?.remove(&self.path(name))
    }

    /// Keeps the connection from being removed while a machine is being made with it.
    pub fn hold(&self, name: &Name) -> Result<Lock> {
        self.locks.share(&format!("{name}.use"))
    }

    /// Keeps machines from being made with the connection. `None` while one is.
    pub fn hold_alone(&self, name: &Name) -> Result<Option<Lock>> {
        self.locks.if_free(&format!("{name}.use"))
    }

    fn lock(&self, name: &Name) -> Result<Lock> {
        self.locks.wait(name.as_str())
    }

    fn path(&self, name: &Name) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }
}

impl fmt::Display for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the local store ({})", self.folder.display())
    }
}
