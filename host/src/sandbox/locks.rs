use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use geass_model::{Error, ErrorKind, Result};
use tokio::sync::OwnedMutexGuard;

use crate::{locked, sha256};

const FILE_POLL: Duration = Duration::from_millis(20);

/// A connection's named locks. With a folder, they hold between processes too, and the system
/// releases those of a process that dies.
pub(crate) struct Locks {
    in_process: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
    directory: Option<PathBuf>,
}

/// Released when dropped.
pub(crate) struct Held {
    _file: Option<File>,
    _in_process: OwnedMutexGuard<()>,
}

impl Locks {
    pub(crate) fn new(directory: Option<PathBuf>) -> Self {
        Self { in_process: Mutex::default(), directory }
    }

    pub(crate) async fn acquire(&self, key: &str) -> Result<Held> {
        let in_process = self.mutex(key).lock_owned().await;
        let file = match &self.directory {
            Some(directory) => Some(lock_file(directory, key).await.map_err(|error| {
                let message = format!("cannot take a lock in {}: {error}", directory.display());
                Error::new(ErrorKind::Unavailable, message)
            })?),
            None => None,
        };
        Ok(Held { _file: file, _in_process: in_process })
    }

    fn mutex(&self, key: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut mutexes = locked(&self.in_process);
        mutexes.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let mutex = Arc::default();
            mutexes.retain(|_, other| other.strong_count() > 0);
            mutexes.insert(key.to_owned(), Arc::downgrade(&mutex));
            mutex
        })
    }
}

async fn lock_file(directory: &Path, key: &str) -> io::Result<File> {
    fs::create_dir_all(directory)?;
    let path = directory.join(format!("{}.lock", hex::encode(sha256(key))));
    let file = File::options().create(true).append(true).open(path)?;
    // Polled, because a blocking wait could not be given up at the call's deadline.
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(FILE_POLL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn is_free(locks: &Locks, key: &str) -> bool {
        tokio::time::timeout(Duration::from_secs(1), locks.acquire(key)).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_is_held_against_all_who_share_the_folder() {
        let directory = tempfile::tempdir().unwrap();
        let [ours, theirs] = [(); 2].map(|()| Locks::new(Some(directory.path().into())));
        let held = ours.acquire("a").await.unwrap();
        assert!(!is_free(&ours, "a").await);
        assert!(!is_free(&theirs, "a").await);
        assert!(is_free(&theirs, "b").await);
        drop(held);
        assert!(is_free(&theirs, "a").await);
    }
}
