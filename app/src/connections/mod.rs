//! The credentials of cloud accounts, in the local store or in Kubernetes.

pub(crate) mod cluster;
pub mod credentials;
mod edit;
pub mod import;
mod local;
mod store;
mod view;

use geass_model::{ErrorKind, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::cluster::ClusterStore;
pub use self::edit::{Add, Settings, Update};
use self::local::LocalStore;
pub use self::store::Store;
pub use self::view::Connection;
use crate::consent::Effect;
use crate::store::{ConnectionStore, SavedConnection};
use crate::{App, Code, Error, Kind, Operation, Result};

impl App {
    pub async fn connections(&self) -> Result<Box<dyn Store + '_>> {
        Ok(match self.connection_store()? {
            ConnectionStore::Local => Box::new(LocalStore::open(self)?),
            ConnectionStore::Kubernetes => Box::new(ClusterStore::open(self).await?),
        })
    }
}

async fn verified(store: &dyn Store, name: &Name) -> Result<Connection> {
    store.verify(name).await?;
    store.show(name).await
}

/// Verifies a connection that was just saved. In a dry run it was not, so this computer asks the cloud.
async fn saved_and_verified(
    app: &App,
    store: &dyn Store,
    name: &Name,
    saved: &SavedConnection,
) -> Result<Connection> {
    if app.changes.is_dry_run() {
        let ask = async { Ok::<_, Error>(app.connect(name, saved)?.verify().await?) };
        match ask.await {
            Ok(account) => app.note(format!("The cloud accepts it, as {:?}.", account.name)),
            // The operator may reach a cloud, or have a driver, that this computer does not.
            Err(error)
                if app.connection_store()? == ConnectionStore::Kubernetes
                    && !matches!(
                        error.kind,
                        Kind::Call(ErrorKind::Credentials | ErrorKind::Permission)
                    ) =>
            {
                app.warn(format!("the cloud cannot be asked from this computer: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    app.changes.end_dry_run()?;
    verified(store, name).await
}

fn verification_failed(name: &Name, refusal: Error) -> Error {
    refusal
        .advise(format!("The connection {name} is saved, but verification failed."))
        .code(Code::VerificationFailed(name.to_string()))
}

/// Lists the connections, without their credentials.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Operation for List {
    type Response = Vec<Connection>;

    async fn run(self, app: &App) -> Result<Vec<Connection>> {
        app.connections().await?.list().await
    }
}

/// Shows a connection, without its credentials.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Show {
    pub name: Name,
}

impl Operation for Show {
    type Response = Connection;

    async fn run(self, app: &App) -> Result<Connection> {
        app.connections().await?.show(&self.name).await
    }
}

/// Asks the cloud again whether it accepts the credentials.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Verify {
    pub name: Name,
}

impl Operation for Verify {
    type Response = Connection;

    async fn run(self, app: &App) -> Result<Connection> {
        verified(&*app.connections().await?, &self.name).await
    }
}

/// Allows what a new version of the connection's driver asks for, and new hosts of its login.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Approve {
    pub name: Name,
    pub consent: Option<String>,
}

impl Operation for Approve {
    type Response = Connection;

    async fn run(self, app: &App) -> Result<Connection> {
        let store = app.connections().await?;
        let pending = store.pending_approval(&self.name).await?;
        let permissions = pending.sentences();
        if permissions.is_empty() {
            app.note("Its driver asks for nothing new.");
        } else {
            let effect = Effect::ApproveDriver { id: pending.driver.clone(), permissions };
            app.changes.require_consent(self.consent.as_deref(), pending.token(), effect)?;
            store.approve(&self.name, &pending).await?;
            app.changes.end_dry_run()?;
        }
        store.show(&self.name).await
    }
}

/// Lets a connection use new credentials that see none of its machines.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Confirm {
    pub name: Name,
    pub consent: Option<String>,
}

impl Operation for Confirm {
    type Response = Connection;

    async fn run(self, app: &App) -> Result<Connection> {
        let (store, name) = (app.connections().await?, &self.name);
        let Some(version) = store.blocked_version(name).await? else {
            app.note("It is not blocked, so there is nothing to confirm.");
            return store.show(name).await;
        };
        let effect = Effect::ConfirmCredentials { connection: name.to_string() };
        app.changes.require_consent(self.consent.as_deref(), version, effect)?;
        store.confirm(name).await?;
        app.changes.end_dry_run()?;
        verified(&*store, name).await
    }
}

/// Copies a local connection, with its credentials, to Kubernetes.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CopyToKubernetes {
    pub name: Name,
    pub new_name: Option<Name>,
}

impl Operation for CopyToKubernetes {
    type Response = Connection;

    async fn run(self, app: &App) -> Result<Connection> {
        let (from, to) = (LocalStore::open(app)?, ClusterStore::open(app).await?);
        app.note(format!("Copying from {from}."));
        let (saved, name) = (from.get(&self.name).await?, self.new_name.unwrap_or(self.name));
        SavedConnection { in_cluster: true, ..saved.clone() }.check_command()?;
        to.check_free(&name).await?;
        if let Some(endpoint) = &saved.endpoint {
            app.note(format!("The operator must be able to reach its endpoint, {endpoint}."));
        }
        to.add(&name, &saved).await?;
        saved_and_verified(app, &to, &name, &saved).await
    }
}

/// Removes a connection that nothing uses, with its credentials.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Remove {
    pub name: Name,
    /// Removes a local one without asking the cloud; its machines go on billing.
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Removed {
    pub name: Name,
    pub store: ConnectionStore,
    pub removed: bool,
}

impl Operation for Remove {
    type Response = Removed;

    async fn run(self, app: &App) -> Result<Removed> {
        let store = app.connection_store()?;
        app.connections().await?.remove(&self.name, self.force).await?;
        Ok(Removed { name: self.name, store, removed: true })
    }
}

/// Where connections are by default. Giving a `store` saves it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DefaultStore {
    pub store: Option<ConnectionStore>,
}

impl Operation for DefaultStore {
    type Response = Self;

    async fn run(self, app: &App) -> Result<Self> {
        let home = app.home()?;
        self.store.map_or(Ok(()), |store| home.set_default_store(store))?;
        Ok(Self { store: Some(home.default_store()?) })
    }
}

/// The start of a list that may be long, with each item on its own line.
fn with_lines(error: Error, items: impl Iterator<Item = String>) -> Error {
    items.take(20).map(|item| format!("  {item}")).fold(error, Error::advise)
}
