//! Files that something else keeps a fresh token in, and which of them a connection may name.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use geass_model::{Error, ErrorKind, Result, clean_text, decode_text};
use serde_json::Value;

const MAX_BYTES: u64 = 64 * 1024;

/// The token files that a connection may name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum TokenFiles {
    /// Those under these folders, after links and `..` are resolved.
    Under(Vec<PathBuf>),
    /// Any. Only for connections written by someone who could read the files anyway.
    Any,
    /// None: the connection is the operator's, and its paths mean nothing on this computer.
    Elsewhere,
}

impl TokenFiles {
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let real = fs::canonicalize(path);
        let folders = match self {
            Self::Any => return real,
            Self::Under(folders) => &folders[..],
            Self::Elsewhere => &[],
        };
        let is_allowed = |path: &Path| {
            folders.iter().flat_map(fs::canonicalize).any(|folder| path.starts_with(folder))
        };
        // Elsewhere, the error must not tell whether a file exists.
        let is_plain = !path.components().any(|part| part == Component::ParentDir);
        let nearest = || path.ancestors().find_map(|above| fs::canonicalize(above).ok());
        match real {
            Ok(real) if is_allowed(&real) => Ok(real),
            Err(error) if is_plain && nearest().is_some_and(|it| is_allowed(&it)) => Err(error),
            _ => Err(io::Error::other(
                "it is not under a folder that is allowed for token files (the operator's --token-dir)",
            )),
        }
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let real = self.resolve(path)?;
        // Opening a pipe would wait for a writer.
        if !fs::metadata(&real)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        if File::open(real)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other(format!("it is over {MAX_BYTES} bytes")));
        }
        Ok(bytes)
    }
}

#[derive(Clone)]
pub(crate) struct TokenFile {
    pub path: PathBuf,
    /// The token's key, if the file is JSON.
    pub key: Option<String>,
    pub allowed: TokenFiles,
}

impl TokenFile {
    /// No message shows the content.
    pub(crate) async fn token(&self) -> Result<String> {
        let fail = |why: &dyn std::fmt::Display| {
            let message = format!("cannot use the token file {}: {why}", self.path.display());
            Error::new(ErrorKind::Credentials, message)
        };
        if matches!(self.allowed, TokenFiles::Elsewhere) {
            let mut error =
                fail(&"only the operator reads the token file of a cluster's connection");
            error.kind = ErrorKind::Invalid;
            return Err(error);
        }
        let Self { path, allowed, .. } = self.clone();
        // The kubelet removes the old file just after it turns the link to the new one.
        let read = move || allowed.read(&path).or_else(|_| allowed.read(&path));
        let bytes = tokio::task::spawn_blocking(read).await.unwrap_or_else(|it| Err(it.into()));
        let bytes = bytes.map_err(|why| fail(&why))?;
        let mut token = clean_text(&decode_text(&bytes).map_err(|why| fail(&why))?);
        if let Some(key) = &self.key {
            let json: Value = serde_json::from_str(&token).unwrap_or_default();
            let value = json.get(key).and_then(Value::as_str);
            token =
                value.ok_or_else(|| fail(&format!("it is not JSON with the key {key:?}")))?.into();
        }
        if token.is_empty() { Err(fail(&"it is empty")) } else { Ok(token) }
    }
}
