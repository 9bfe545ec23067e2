use geass_model::{Manifest, Name};
use schemars::JsonSchema;
use serde::Deserialize;

use super::credentials::{self, Values};
use super::saved_and_verified;
use super::view::Connection;
use crate::edit::set_text;
use crate::store::SavedConnection;
use crate::{App, Error, Operation, Result};

/// Saves a connection, and asks the cloud whether it accepts it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Add {
    pub name: Name,
    pub provider: String,
    pub settings: Settings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Update {
    pub name: Name,
    pub settings: Settings,
    /// Saves new credentials without checking them first.
    #[serde(default)]
    pub force: bool,
}

/// What is left out stays as it is, and an empty value takes one out.
#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub credentials: Values,
    /// A program, with its arguments, that prints the secrets. Only this computer's user may name one.
    #[serde(skip)]
    pub credential_command: Option<Vec<String>>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    /// PEM certificates to trust besides the system's.
    pub ca_bundle: Option<String>,
}

impl Settings {
    fn apply(&self, manifest: &Manifest, saved: &mut SavedConnection) -> Result<()> {
        set_text(&mut saved.region, &self.region);
        set_text(&mut saved.endpoint, &self.endpoint);
        set_text(&mut saved.ca_bundle, &self.ca_bundle);
        if let (Some(_), Some(region)) = (&self.region, &mut saved.region) {
            *region = manifest.check_region(region)?;
        }
        if let Some(command) = &self.credential_command {
            saved.credential_command.clone_from(command);
            // It is there so that they need not be stored.
            let is_secret = |name: &str| manifest.find_credential(name).is_ok_and(|it| it.secret);
            saved.credentials.retain(|name, _| command.is_empty() || !is_secret(name));
        }
        for (key, value) in &self.credentials {
            saved.credentials.insert(manifest.find_credential(key)?.name.clone(), value.clone());
        }
        if saved.credential_command.is_empty() {
            saved.credentials = credentials::check(manifest, &saved.credentials)?;
        } else {
            // They are checked together with what it prints.
            saved.credentials.retain(|_, value| !value.is_empty());
        }
        Ok(())
    }
}

impl Operation for Add {
    type Response = Connection;

    async fn run(self, app: &App) -> Result<Connection> {
        let (store, driver) = (app.connections().await?, app.driver(&self.provider)?);
        let manifest = driver.file.manifest();
        store.check_free(&self.name).await?;
        let approved = driver.approved(Some(manifest.permissions()));
        let mut saved =
            SavedConnection { provider: manifest.id.clone(), approved, ..Default::default() };
        saved.in_cluster = app.connection_store()? == super::ConnectionStore::Kubernetes;
        self.settings.apply(manifest, &mut saved)?;
        app.connect(&self.name, &saved)?;
        store.add(&self.name, &saved).await?;
        saved_and_verified(app, &*store, &self.name, &saved).await
    }
}

impl Operation for Update {
    type Response = Connection;

    async fn run(self, app: &App) -> Result<Connection> {
        let store = app.connections().await?;
        let before = store.get(&self.name).await?;
        if self.settings == Settings::default() {
            return Err(Error::nothing_to_change());
        }
        let mut after = before.clone();
        self.settings.apply(app.provider(&before.provider)?.manifest(), &mut after)?;
        let connection = app.connect(&self.name, &after)?;
        // The old credentials may be the only copy, so anything but an acceptance keeps them.
        let has_new_login =
            !self.settings.credentials.is_empty() || self.settings.credential_command.is_some();
        if has_new_login && !self.force {
            let kept = "Nothing was changed: the old credentials are kept. To save these unchecked, add `force`.";
            connection
                .verify()
                .await
                .map_err(|why| Error::from(why).advise(kept).fields(&["force"]))?;
        }
        store.update(&self.name, &before, &after).await?;
        saved_and_verified(app, &*store, &self.name, &after).await
    }
}
