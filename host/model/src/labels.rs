//! The labels by which Geass knows its machines.

use crate::name::is_portable;
use crate::text::quoted;
use crate::{Error, Result};

/// `true` on everything that Geass makes.
pub const MANAGED: &str = "geass-managed";
/// The cluster's identity.
pub const CLUSTER: &str = "geass-cluster";
/// The pool's name, on a machine that has a pool.
pub const POOL: &str = "geass-pool";
/// The machine's name.
pub const NODE: &str = "geass-node";
/// Which attempt made the machine, and so whose user data it has.
pub const ATTEMPT: &str = "geass-attempt";

/// The most labels of the user's own on one machine.
pub const MAX_OWN: usize = 10;

/// Checks that a label of the user's is one that every cloud stores unchanged.
pub fn check(key: &str, value: &str) -> Result<()> {
    if key.starts_with("geass-") {
        return Err(Error::invalid(format!(
            "the label {} starts with \"geass-\", which Geass keeps for itself; choose another key",
            quoted(key)
        )));
    }
    let starts_with_letter = key.starts_with(|c: char| c.is_ascii_lowercase());
    if starts_with_letter && is_portable(key, &['-', '_']) && is_portable(value, &['-', '_']) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the label {}={} cannot be stored at every cloud: use 1 to 63 lower-case letters and \
         digits, with - or _ between them, and start the key with a letter",
        quoted(key),
        quoted(value)
    )))
}
