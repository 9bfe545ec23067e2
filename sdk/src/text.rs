//! Names, encodings and times, as clouds want them.

use std::collections::BTreeSet;

use base64::Engine;
use sha2::{Digest, Sha256};

pub use crate::time::{format_time, parse_time};
use crate::{Error, Result};

const HASH_DIGITS: usize = 8;

/// Standard base64, padded.
pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

/// Lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// The first `digits` hexadecimal digits, at most 64, of the SHA-256 of `text`.
pub fn hash(text: &str, digits: usize) -> String {
    let mut hash = hex(&Sha256::digest(text));
    hash.truncate(digits);
    hash
}

/// A UUID that is the same for the same `text`.
pub fn uuid(text: &str) -> String {
    let hash = hash(text, 32);
    let part = |from: usize, to: usize| hash.get(from..to).unwrap_or_default();
    format!("{}-{}-4{}-8{}-{}", part(0, 8), part(8, 12), part(13, 16), part(17, 20), part(20, 32))
}

/// `name` if it has at most `limit` bytes; else its start and a hash of the whole, so that two long
/// names stay apart.
pub fn shorten(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let (start, _) = name.split_at(name.floor_char_boundary(limit.saturating_sub(HASH_DIGITS + 1)));
    format!("{}-{}", start.trim_end_matches('-'), hash(name, HASH_DIGITS))
}

/// Whether `id` has only letters, digits, `-`, `_` and `.`, and starts with a letter or a digit.
pub fn is_plain(id: &str) -> bool {
    id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether `id` is a UUID with its hyphens.
pub fn is_uuid(id: &str) -> bool {
    id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// What follows the last slash, as in the links that some clouds give for ids.
pub fn last_segment(link: &str) -> &str {
    link.rsplit('/').next().unwrap_or(link)
}

/// The region, at a cloud that needs one.
pub fn required_region(region: Option<&str>) -> Result<&str> {
    region.ok_or_else(|| {
        Error::invalid("this cloud needs a region; give one, or set the connection's default")
    })
}

/// Fails for a region that is not among those that the cloud named, with the nearest ones first.
pub fn check_region<'a>(region: Option<&str>, known: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut known = Vec::from_iter(known.collect::<BTreeSet<_>>());
    let Some(region) = region.filter(|it| !known.is_empty() && !known.contains(it)) else {
        return Ok(());
    };
    known.sort_by_key(|name| strsim::levenshtein(region, name));
    Err(Error::invalid(format!(
        "unknown region {region:?}; the nearest first: {}",
        known.join(", ")
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_stay_apart_and_within_the_limit() {
        let [a, b] = ["a", "b"].map(|end| shorten(&format!("{}{end}", "x".repeat(40)), 32));
        assert_ne!(a, b);
        assert_eq!(a.len(), 32);
        assert_eq!(shorten("short", 32), "short");
    }
}
