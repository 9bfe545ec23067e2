//! Who may use the dashboard and the API. All of it is in Secrets, which every request reads anew, so
//! a revocation holds at once and on every replica.

pub mod devices;
mod records;
pub mod sessions;
pub mod tokens;
pub mod users;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{App, Caller, Error, Operation, Result};

/// Says who the caller is.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Identify {}

impl Operation for Identify {
    type Response = Caller;

    async fn run(self, app: &App) -> Result<Caller> {
        app.caller.clone().ok_or_else(|| Error::usage("nobody is signed in"))
    }
}
