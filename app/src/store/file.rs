//! Private files that a kill, a power cut or a second process cannot leave half written.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use geass_model::{Name, decode_text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::changes::{Action, Changes};
use crate::error::{Error, Kind, Result};

/// The newest format that this release reads.
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    content: T,
}

#[derive(Deserialize)]
struct Version {
    version: u64,
}

pub fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::new(Kind::Store, format!("cannot {verb} {}: {error}", path.display()))
}

pub fn damaged(path: &Path, how: &str) -> Error {
    let path = path.display();
    let cure = "Geass leaves it as it is: repair it, or move it away";
    Error::new(Kind::Store, format!("{path} is damaged ({how}). {cure}"))
}

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(read) if read as u64 > MAX_BYTES => {
            Err(damaged(path, &format!("it is over the limit of {MAX_BYTES} bytes")))
        }
        Ok(_) => decode_text(&bytes).map(Some).map_err(|_| damaged(path, "it is not text")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(cannot("read", path)(error)),
    }
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(text) = read_text(path)? else { return Ok(None) };
    // The parser's own message quotes values, which may be secrets.
    let at = |error: serde_json::Error| {
        damaged(path, &format!("at line {}, column {}", error.line(), error.column()))
    };
    let Version { version } = serde_json::from_str(&text).map_err(at)?;
    if version > VERSION {
        let path = path.display();
        let versions = format!("format {version}; this one reads {VERSION}");
        let message = format!("{path} was written by a newer Geass ({versions}); upgrade Geass");
        return Err(Error::new(Kind::Store, message));
    }
    serde_json::from_str(&text).map(Some).map_err(at)
}

/// The names in a folder that end in `suffix`, without it, in order.
pub fn names(folder: &Path, suffix: &str) -> Result<Vec<Name>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>),
    };
    let name =
        |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_suffix(suffix)?.parse().ok();
    let entries = entries.map_err(cannot("read", folder))?;
    let mut names: Vec<Name> = entries.iter().filter_map(name).collect();
    names.sort();
    Ok(names)
}

/// Makes a folder, and those above it, private and durable.
pub fn make_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().map_or(Ok(()), make_folder)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let made = builder.recursive(true).create(folder);
    made.and_then(|()| sync_parent(folder)).map_err(cannot("make the folder", folder))
}

fn sync_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) if cfg!(unix) => File::open(parent)?.sync_all(),
        _ => Ok(()),
    }
}

fn private() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// One name for each file, so that what a killed writer left goes at the next write or removal.
fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("new")
}

fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| sync_parent(path)),
    }
}

/// A folder of lock files. In a dry run none is made, and no lock writes.
#[derive(Clone)]
pub struct Locks {
    pub folder: PathBuf,
    pub changes: Changes,
}

impl Locks {
    pub fn under(&self, path: impl AsRef<Path>) -> Self {
        Self { folder: self.folder.join(path), changes: self.changes.clone() }
    }

    /// Blocks, so it is for locks that are held only while a file is written.
    pub fn wait(&self, name: &str) -> Result<Lock> {
        self.take(name, File::lock)
    }

    /// Like `wait`, but others may share it.
    pub fn share(&self, name: &str) -> Result<Lock> {
        self.take(name, File::lock_shared)
    }

    pub fn if_free(&self, name: &str) -> Result<Option<Lock>> {
        let mut is_free = true;
        let lock = self.take(name, |file| match file.try_lock() {
            Err(TryLockError::Error(error)) => Err(error),
            tried => {
                is_free = tried.is_ok();
                Ok(())
            }
        })?;
        Ok(is_free.then_some(lock))
    }

    fn take(&self, name: &str, lock: impl FnOnce(&File) -> io::Result<()>) -> Result<Lock> {
        let path = self.folder.join(name);
        let file = if self.changes.is_dry_run() {
            File::open(&path).ok()
        } else {
            make_folder(&self.folder)?;
            Some(private().create(true).append(true).open(&path).map_err(cannot("lock", &path))?)
        };
        file.as_ref().map_or(Ok(()), lock).map_err(cannot("lock", &path))?;
        Ok(Lock { _file: file, changes: self.changes.clone() })
    }
}

/// The right to change some files. Readers need none. The system frees it when its process ends.
pub struct Lock {
    _file: Option<File>,
    changes: Changes,
}

impl Lock {
    /// Whether this is a dry run, which then has the change.
    fn only_notes(&self, path: &Path, if_there: Action, otherwise: Option<Action>) -> bool {
        let is_dry_run = self.changes.is_dry_run();
        if is_dry_run && let Some(action) = path.exists().then_some(if_there).or(otherwise) {
            let kind = if path.is_dir() { "folder" } else { "file" };
            self.changes.note(action, kind, path.display(), Value::Null);
        }
        is_dry_run
    }

    pub fn write(&self, path: &Path, content: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string_pretty(&Versioned { version: VERSION, content });
        self.write_text(path, &(text.map_err(|error| cannot("write", path)(error.into()))? + "\n"))
    }

    pub fn write_text(&self, path: &Path, text: &str) -> Result<()> {
        self.write_bytes(path, text.as_bytes())
    }

    pub fn write_bytes(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        if self.only_notes(path, Action::Update, Some(Action::Create)) {
            return Ok(());
        }
        path.parent().map_or(Ok(()), make_folder)?;
        let draft = draft_of(path);
        let replace = || {
            remove_if_there(&draft)?;
            let mut file = private().write(true).create_new(true).open(&draft)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&draft, path)?;
            sync_parent(path)
        };
        replace().map_err(cannot("write", path))
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        if self.only_notes(path, Action::Delete, None) {
            return Ok(());
        }
        let removed = match path.is_dir() {
            true => fs::remove_dir_all(path),
            false => remove_if_there(&draft_of(path)).and_then(|()| remove_if_there(path)),
        };
        removed.map_err(cannot("remove", path))
    }
}
