//! The providers, and the drivers behind them.

mod install;
mod installed;
mod package;
mod usable;

use std::collections::BTreeSet;

use geass_host::DriverFile;
use geass_model::Manifest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::install::Install;
pub use self::installed::{List, ListedDriver, Remove, Trust};
pub(crate) use self::package::login;
pub use self::package::{Component, Package, Pull, Push};
pub use self::usable::{Field, ListUsable, UsableDriver};
use crate::{App, Operation, Result};

#[derive(Deserialize, JsonSchema)]
pub struct ListProviders {}

impl Operation for ListProviders {
    type Response = Vec<Manifest>;

    async fn run(self, app: &App) -> Result<Vec<Manifest>> {
        Ok(app.catalogue()?.iter().map(DriverFile::manifest).cloned().collect())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ShowProvider {
    /// An id or a display name.
    pub provider: String,
}

impl Operation for ShowProvider {
    type Response = Manifest;

    async fn run(self, app: &App) -> Result<Manifest> {
        Ok(app.provider(&self.provider)?.manifest().clone())
    }
}

/// Shows all that a driver takes and may call, without running it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Inspect {
    Provider(String),
    Component(Component),
}

#[derive(Serialize, JsonSchema)]
pub struct Inspection {
    #[serde(flatten)]
    pub manifest: Manifest,
    pub digest: String,
    pub interface: String,
    pub imports: Vec<String>,
    pub permissions: BTreeSet<String>,
    pub bytes: usize,
}

impl Operation for Inspect {
    type Response = Inspection;

    async fn run(self, app: &App) -> Result<Inspection> {
        let file = match self {
            Self::Provider(name) => app.provider(&name)?,
            Self::Component(Component(file)) => file,
        };
        Ok(Inspection {
            manifest: file.manifest().clone(),
            digest: file.digest().to_owned(),
            interface: file.interface(),
            imports: file.imports().to_vec(),
            permissions: file.manifest().permissions(),
            bytes: file.bytes().len(),
        })
    }
}
