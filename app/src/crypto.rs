//! Random values and digests, as hexadecimal text.

use geass_host::{Random, SystemRandom};
use ring::digest::{SHA256, digest};

pub fn random_hex(bytes: usize) -> String {
    let mut bytes = vec![0; bytes];
    SystemRandom.fill(&mut bytes);
    hex::encode(bytes)
}

/// Enough for a random secret, which needs no slow hash. Comparing digests tells a guesser nothing.
pub fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}
