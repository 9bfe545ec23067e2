//! The Geass server that the user has signed in to.

use serde::{Deserialize, Serialize};

use super::{Home, file};
use crate::error::Result;

const FILE: &str = "server.json";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedServer {
    pub url: String,
    pub token: String,
    pub ca_bundle: Option<String>,
    /// The variable `KUBECONFIG` at the time.
    pub kubeconfig: Option<String>,
}

impl Home {
    pub fn server(&self) -> Result<Option<SavedServer>> {
        file::read(&self.root.join(FILE))
    }

    pub fn set_server(&self, server: Option<&SavedServer>) -> Result<()> {
        let (lock, path) = (self.locks.wait("server")?, self.root.join(FILE));
        server.map_or_else(|| lock.remove(&path), |server| lock.write(&path, server))
    }
}
