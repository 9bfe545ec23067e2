use std::fmt::Display;

use async_trait::async_trait;
use geass_model::Name;

use super::view::Connection;
use crate::error::Result;
use crate::store::SavedConnection;

/// Where connections are kept.
#[async_trait]
pub trait Store: Display + Send + Sync {
    async fn list(&self) -> Result<Vec<Connection>>;
    async fn show(&self, name: &Name) -> Result<Connection>;
    /// The connection with its credentials, for a call from this process.
    async fn get(&self, name: &Name) -> Result<SavedConnection>;
    async fn check_free(&self, name: &Name) -> Result<()>;
    async fn add(&self, name: &Name, new: &SavedConnection) -> Result<()>;
    /// `before` is what `get` gave.
    async fn update(
        &self,
        name: &Name,
        before: &SavedConnection,
        after: &SavedConnection,
    ) -> Result<()>;
    /// Asks the cloud and records its answer. A refusal is the error.
    async fn verify(&self, name: &Name) -> Result<()>;
    /// Set while new credentials see none of the recorded machines. It names what `confirm` accepts.
    async fn blocked_version(&self, name: &Name) -> Result<Option<String>>;
    async fn confirm(&self, name: &Name) -> Result<()>;
    async fn pending_approval(&self, name: &Name) -> Result<PendingApproval>;
    /// Allows all that the driver with that digest asks for.
    async fn approve(&self, name: &Name, digest: &str) -> Result<()>;
    async fn remove(&self, name: &Name, force: bool) -> Result<()>;
}

/// What a connection's driver asks for and does not have.
pub struct PendingApproval {
    pub driver: String,
    pub digest: String,
    pub permissions: Vec<String>,
}
