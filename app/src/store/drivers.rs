//! Installed drivers, and the keys that may sign them.

use std::path::{Path, PathBuf};

use geass_host::{DriverFile, Signature, TrustedKey};
use geass_model::{Name, unknown_name};
use serde::{Deserialize, Serialize};

use super::file::{self, Locks};
use crate::code::Code;
use crate::error::{Error, Result};

const LOCK: &str = "installed";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    /// Of the component. One that no longer has it is not run.
    pub digest: String,
    /// The file, or the OCI reference with its digest.
    pub source: String,
    /// As base64. It is kept unchecked too, for a key that is trusted later.
    pub signature: Option<String>,
}

pub struct Drivers {
    folder: PathBuf,
    keys: PathBuf,
    locks: Locks,
}

impl Drivers {
    pub(super) fn new(root: &Path, locks: Locks) -> Self {
        Self { folder: root.join("drivers"), keys: root.join("trusted-keys"), locks }
    }

    pub fn ids(&self) -> Result<Vec<Name>> {
        file::names(&self.folder, ".json")
    }

    pub fn get(&self, id: &Name) -> Result<Option<Installed>> {
        file::read(&self.record(id))
    }

    /// The installed driver, if it is still what was pinned and is still trusted.
    pub fn load(&self, id: &Name) -> Result<Option<DriverFile>> {
        if self.get(id)?.is_none() {
            return Ok(None);
        }
        // An install removes the old component once the record names the new one.
        let _no_install = self.locks.share(LOCK)?;
        let Some(installed) = self.get(id)? else { return Ok(None) };
        let cure = |error: Error| error.code(Code::DriverUnusable(id.to_string()));
        let path = self.component(id, &installed.digest);
        let file = DriverFile::read(&path).map_err(|error| cure(error.into()))?;
        if file.digest() != installed.digest || file.manifest().id != id.as_str() {
            let message =
                format!("{} was altered: it does not have the pinned digest", path.display());
            return Err(cure(Error::new(geass_model::ErrorKind::Denied, message)));
        }
        let signature = installed.signature.and_then(|text| Signature::parse(text.as_bytes()).ok());
        file.check_signature(signature.as_ref(), &self.trusted_keys()?)
            .map_err(|error| cure(error.into()))?;
        Ok(Some(file))
    }

    /// The record changes last and at once, so a kill leaves the old version or the new.
    pub fn install(&self, file: &DriverFile, installed: &Installed) -> Result<()> {
        let (id, lock) = (file.manifest().id.parse()?, self.locks.wait(LOCK)?);
        let old = self.get(&id).ok().flatten().filter(|old| old.digest != installed.digest);
        lock.write_bytes(&self.component(&id, &installed.digest), file.bytes())?;
        lock.write(&self.record(&id), installed)?;
        old.map_or(Ok(()), |old| lock.remove(&self.component(&id, &old.digest)))
    }

    pub fn remove(&self, id: &Name) -> Result<()> {
        let lock = self.locks.wait(LOCK)?;
        let old = self.get(id).ok().flatten();
        lock.remove(&self.record(id))?;
        old.map_or(Ok(()), |old| lock.remove(&self.component(id, &old.digest)))
    }

    /// Every `.pem` or `.pub` file of the folder. One that cannot be read is an error, since passing
    /// over the only key would trust every driver.
    pub fn trusted_keys(&self) -> Result<Vec<TrustedKey>> {
        Ok(self.key_files()?.into_iter().map(|(key, _)| key).collect())
    }

    fn key_files(&self) -> Result<Vec<(TrustedKey, PathBuf)>> {
        let entries = match std::fs::read_dir(&self.keys) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect::<std::io::Result<Vec<_>>>),
        };
        let mut paths: Vec<_> = entries
            .map_err(file::cannot("read", &self.keys))?
            .iter()
            .map(|entry| entry.path())
            .collect();
        paths.retain(|path| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("pem") || it.eq_ignore_ascii_case("pub"))
        });
        paths.sort();
        let read = |path: PathBuf| {
            let key = TrustedKey::from_pem(&file::read_text(&path)?.unwrap_or_default());
            Ok((key.map_err(|error| file::damaged(&path, &error.message))?, path))
        };
        paths.into_iter().map(read).collect()
    }

    pub fn trust(&self, key: &TrustedKey, pem: &str) -> Result<()> {
        self.locks.wait(LOCK)?.write_text(&self.keys.join(format!("{}.pem", key.id())), pem)
    }

    pub fn distrust(&self, id: &Name) -> Result<()> {
        let lock = self.locks.wait(LOCK)?;
        let keys: Vec<_> =
            self.key_files()?.into_iter().map(|(key, path)| (key.id(), path)).collect();
        if keys.iter().all(|(key, _)| key != id.as_str()) {
            return Err(
                unknown_name("key", id.as_str(), keys.iter().map(|(key, _)| key.as_str())).into()
            );
        }
        keys.iter()
            .filter(|(key, _)| key == id.as_str())
            .try_for_each(|(_, path)| lock.remove(path))
    }

    fn record(&self, id: &Name) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }

    fn component(&self, id: &Name, digest: &str) -> PathBuf {
        let hash: String =
            digest.trim_start_matches("sha256:").chars().filter(char::is_ascii_hexdigit).collect();
        self.folder.join(format!("{id}-{hash}.wasm"))
    }
}
