//! What a change was based on, so that it cannot overwrite a later one.

use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::error::{Error, Result};

pub fn of(state: &Value) -> String {
    hex::encode(&digest(&SHA256, state.to_string().as_bytes()).as_ref()[..8])
}

pub fn check(noun: &str, based_on: Option<&str>, now: &str) -> Result<()> {
    match based_on {
        Some(version) if version != now => Err(Error::conflict(format!(
            "The {noun} changed while you were editing it. Reload and try again."
        ))),
        _ => Ok(()),
    }
}
