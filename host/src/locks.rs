use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::task::Poll;
use std::time::Duration;

use geass_model::{Error, ErrorKind, Result};
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::{locked, sha256};

const FILE_POLL: Duration = Duration::from_millis(20);

type TryLock = fn(&File) -> Result<(), TryLockError>;

/// A connection's named locks. With a folder, they hold between processes too, and the system
/// releases those of a process that dies.
pub(crate) struct Locks {
    in_process: Mutex<HashMap<String, Weak<RwLock<()>>>>,
    directory: Option<PathBuf>,
}

/// Released when dropped.
pub(crate) struct Held<Guard = OwnedRwLockWriteGuard<()>> {
    _file: Option<File>,
    _in_process: Guard,
}

impl Locks {
    pub(crate) fn new(directory: Option<PathBuf>) -> Self {
        Self { in_process: Mutex::default(), directory }
    }

    pub(crate) async fn acquire(&self, key: &str) -> Result<Held> {
        let in_process = self.lock(key).write_owned().await;
        Ok(Held { _file: self.wait_for_file(key, File::try_lock).await?, _in_process: in_process })
    }

    /// Holds the key together with any others who share it.
    pub(crate) async fn share(&self, key: &str) -> Result<Held<OwnedRwLockReadGuard<()>>> {
        let in_process = self.lock(key).read_owned().await;
        let file = self.wait_for_file(key, File::try_lock_shared).await?;
        Ok(Held { _file: file, _in_process: in_process })
    }

    /// `None` while anybody holds the key.
    pub(crate) fn try_acquire(&self, key: &str) -> Result<Option<Held>> {
        let Ok(in_process) = self.lock(key).try_write_owned() else { return Ok(None) };
        let Poll::Ready(file) = self.try_file(key, File::try_lock)? else { return Ok(None) };
        Ok(Some(Held { _file: file, _in_process: in_process }))
    }

    fn lock(&self, key: &str) -> Arc<RwLock<()>> {
        let mut locks = locked(&self.in_process);
        locks.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.retain(|_, other| other.strong_count() > 0);
            locks.insert(key.to_owned(), Arc::downgrade(&lock));
            lock
        })
    }

    /// Polls, because a blocking wait could not be given up at the call's deadline.
    async fn wait_for_file(&self, key: &str, lock: TryLock) -> Result<Option<File>> {
        loop {
            match self.try_file(key, lock)? {
                Poll::Ready(file) => return Ok(file),
                Poll::Pending => tokio::time::sleep(FILE_POLL).await,
            }
        }
    }

    fn try_file(&self, key: &str, lock: TryLock) -> Result<Poll<Option<File>>> {
        let Some(directory) = &self.directory else { return Ok(Poll::Ready(None)) };
        let attempt = || {
            fs::create_dir_all(directory)?;
            let path = directory.join(format!("{}.lock", hex::encode(sha256(key))));
            let file = File::options().create(true).read(true).append(true).open(path)?;
            match lock(&file) {
                Ok(()) => Ok(Poll::Ready(Some(file))),
                Err(TryLockError::WouldBlock) => Ok(Poll::Pending),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        attempt().map_err(|error| {
            let message = format!("cannot take a lock in {}: {error}", directory.display());
            Error::new(ErrorKind::Unavailable, message)
        })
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

    #[tokio::test(start_paused = true)]
    async fn a_shared_key_keeps_out_only_those_who_want_it_alone() {
        let directory = tempfile::tempdir().unwrap();
        let [ours, theirs] = [(); 2].map(|()| Locks::new(Some(directory.path().into())));
        let held = [ours.share("a").await.unwrap(), ours.share("a").await.unwrap()];
        drop(theirs.share("a").await.unwrap());
        assert!([&ours, &theirs].iter().all(|locks| locks.try_acquire("a").unwrap().is_none()));
        drop(held);
        assert!(theirs.try_acquire("a").unwrap().is_some());
    }
}
