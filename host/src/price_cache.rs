//! A connection's price lists, in memory and on disk. A file is a checksum and then JSON.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use geass_model::Timestamp;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::locks::Locks;
use crate::price_list::PriceList;
use crate::{ConnectionConfig, DriverFile, locked, sha256};

/// An older list is not used.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
/// How soon a list is asked for again that could not be read, or of which a part could not.
const RETRY_FAILED: Duration = Duration::from_secs(5 * 60);
const RETRY_PARTIAL: Duration = Duration::from_secs(3600);
const EXTENSION: &str = "prices";

/// What is known of one region's prices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The last list that was read, and when.
    pub list: Option<(PriceList, Timestamp)>,
    pub tried_at: Timestamp,
    /// Why the last try gave no list.
    pub failure: Option<String>,
}

impl Entry {
    pub(crate) fn usable_list(&self, now: Timestamp) -> Option<&(PriceList, Timestamp)> {
        self.list.as_ref().filter(|(_, read_at)| now.since(*read_at) < MAX_AGE)
    }

    pub(crate) fn is_due(&self, now: Timestamp, lifetime: Duration) -> bool {
        let lifetime = lifetime.min(match (&self.failure, &self.list) {
            (None, Some((list, _))) if list.warnings.is_empty() => MAX_AGE,
            (None, _) => RETRY_PARTIAL,
            (Some(_), _) => RETRY_FAILED,
        });
        // A time in the future was written by a wrong clock.
        now < self.tried_at || now.since(self.tried_at) >= lifetime
    }
}

pub(crate) struct PriceCache {
    /// Everything that decides whose prices these are, as a digest.
    owner: String,
    directory: Option<PathBuf>,
    entries: Mutex<HashMap<String, Arc<Entry>>>,
    readers: Locks,
    readers_elsewhere: Locks,
}

impl PriceCache {
    pub(crate) fn new(file: &DriverFile, config: &ConnectionConfig) -> Self {
        let has_list = file.manifest().price_list_lifetime().is_some();
        let directory = config.price_cache.clone().filter(|_| has_list);
        // Hashing the component takes time, and only a shared folder needs it.
        let owner = directory.as_ref().map(|_| {
            let credentials = config.credentials.iter().map(|(key, it)| (key, it.expose_secret()));
            let credentials = Vec::from_iter(credentials);
            hex::encode(sha256(json!([file.digest(), config.endpoint, credentials]).to_string()))
        });
        Self {
            owner: owner.unwrap_or_default(),
            entries: Mutex::default(),
            readers: Locks::new(None),
            readers_elsewhere: Locks::new(directory.clone()),
            directory,
        }
    }

    /// The name of a region's entry, which tells nothing of the connection.
    pub(crate) fn key(&self, region: Option<&str>) -> String {
        hex::encode(sha256(json!([self.owner, region]).to_string()))
    }

    /// Waits until nobody else is reading that list from the cloud. A folder that cannot be written
    /// only lets another process read it too.
    pub(crate) async fn lock(&self, key: &str) -> impl Send + use<> {
        let here = self.readers.acquire(key).await.ok();
        let _ = self.directory.as_deref().map(make_private);
        (here, self.readers_elsewhere.acquire(key).await.ok())
    }

    /// The later of this connection's entry and the one that any process left on disk.
    pub(crate) fn get(&self, key: &str) -> Option<Arc<Entry>> {
        let on_disk = self.directory.as_ref().and_then(|directory| read(directory, key));
        let in_memory = locked(&self.entries).get(key).cloned();
        on_disk.map(Arc::new).into_iter().chain(in_memory).max_by_key(|entry| entry.tried_at)
    }

    pub(crate) fn set(&self, key: &str, entry: Entry) {
        // A bare failure stays in this process, so that the next one sees the cure at once.
        if let (Some(directory), Some(_)) = (&self.directory, &entry.list)
            && let Err(error) = write(directory, key, &entry)
        {
            tracing::warn!("cannot keep prices in {}: {error}", directory.display());
        }
        locked(&self.entries).insert(key.to_owned(), Arc::new(entry));
    }
}

/// It covers the key too, so that a renamed file is not taken for another's.
fn checksum(key: &str, json: &str) -> String {
    hex::encode(sha256(format!("{key}{json}")))
}

/// `None` if the file is missing or damaged.
fn read(directory: &Path, key: &str) -> Option<Entry> {
    let text = fs::read_to_string(directory.join(key).with_extension(EXTENSION)).ok()?;
    let (_, json) = text.split_once('\n').filter(|(sum, json)| *sum == checksum(key, json))?;
    serde_json::from_str(json).ok()
}

fn make_private(directory: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory)
}

fn write(directory: &Path, key: &str, entry: &Entry) -> io::Result<()> {
    make_private(directory)?;
    let json = serde_json::to_string(entry)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(format!("{}\n{json}", checksum(key, &json)).as_bytes())?;
    file.persist(directory.join(key).with_extension(EXTENSION))?;
    remove_unused(directory);
    Ok(())
}

/// Each new key or driver version leaves its forerunner's files behind.
fn remove_unused(directory: &Path) {
    for file in fs::read_dir(directory).into_iter().flatten().flatten() {
        let age = file.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
        let path = file.path();
        let is_ours = path.extension().is_some_and(|it| it == EXTENSION || it == "lock");
        if is_ours && age.is_some_and(|it| it > MAX_AGE) {
            let _ = fs::remove_file(path);
        }
    }
}
