//! Files that a user names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use geass_model::decode_text;

/// The error is the reason, without the path.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, String> {
    not_empty(read_text_or_nothing(path, max_bytes)?)
}

pub(crate) fn read_text_or_nothing(path: &Path, max_bytes: u64) -> Result<String, String> {
    decode_any(File::open(expand_home(path)).map_err(|error| error.to_string())?, max_bytes)
}

pub fn decode(source: impl Read, max_bytes: u64) -> Result<String, String> {
    not_empty(decode_any(source, max_bytes)?)
}

pub(crate) fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>, String> {
    limited(File::open(expand_home(path)).map_err(|error| error.to_string())?, max_bytes)
}

fn decode_any(source: impl Read, max_bytes: u64) -> Result<String, String> {
    decode_text(&limited(source, max_bytes)?).map_err(|error| error.message)
}

fn limited(source: impl Read, max_bytes: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > max_bytes {
        return Err(format!("it is over the limit of {max_bytes} bytes; is it the right file?"));
    }
    Ok(bytes)
}

fn not_empty(text: String) -> Result<String, String> {
    if text.trim().is_empty() { Err("it is empty".to_owned()) } else { Ok(text) }
}

/// Most shells leave the `~` of `token=~/file` as it is.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
