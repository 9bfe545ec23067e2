//! The defaults that a user has saved.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Home;
use super::file;
use crate::error::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionStore {
    #[default]
    Local,
    Kubernetes,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Settings {
    connection_store: ConnectionStore,
}

impl Home {
    pub fn default_store(&self) -> Result<ConnectionStore> {
        Ok(self.settings()?.connection_store)
    }

    pub fn set_default_store(&self, store: ConnectionStore) -> Result<()> {
        let lock = self.locks.wait("settings")?;
        let mut settings = self.settings()?;
        settings.connection_store = store;
        lock.write(&self.root.join("settings.json"), &settings)
    }

    fn settings(&self) -> Result<Settings> {
        Ok(file::read(&self.root.join("settings.json"))?.unwrap_or_default())
    }
}
