//! What a change was based on, so that it cannot overwrite a later one.

use serde_json::Value;

use crate::crypto::sha256;
use crate::error::{Error, Result};

pub fn of(state: &Value) -> String {
    format!("{:.16}", sha256(&state.to_string()))
}

pub fn check(noun: &str, based_on: Option<&str>, now: &str) -> Result<()> {
    match based_on {
        Some(version) if version != now => Err(Error::conflict(format!(
            "The {noun} changed while you were editing it. Reload and try again."
        ))),
        _ => Ok(()),
    }
}
