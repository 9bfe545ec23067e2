use std::fmt::Display;

use async_trait::async_trait;
use geass_model::Name;
use geass_model::manifest::Origins;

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
    /// Allows what `pending_approval` gave, and nothing that has come since.
    async fn approve(&self, name: &Name, pending: &PendingApproval) -> Result<()>;
    async fn remove(&self, name: &Name, force: bool) -> Result<()>;
}

/// What a connection's driver asks for and does not have.
pub struct PendingApproval {
    pub driver: String,
    pub digest: String,
    pub permissions: Vec<String>,
    /// Those that its login has named since they were pinned.
    pub origins: Vec<String>,
}

impl PendingApproval {
    pub(super) fn new(
        (driver, digest): (String, String),
        permissions: Vec<String>,
        origins: Option<Origins>,
    ) -> Self {
        let origins = origins.into_iter().flat_map(|it| it.awaiting_approval).collect();
        Self { driver, digest, permissions, origins }
    }

    /// All of it, as a person reads it.
    pub(super) fn sentences(&self) -> Vec<String> {
        let origins = self.origins.iter().map(|origin| format!("send the credentials to {origin}"));
        self.permissions.iter().cloned().chain(origins).collect()
    }

    /// Consent to one digest and set of origins is none to another.
    pub(super) fn token(&self) -> String {
        self.origins.iter().fold(self.digest.clone(), |token, origin| format!("{token},{origin}"))
    }
}
