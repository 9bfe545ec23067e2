//! The installed drivers, and the keys that may sign them.

use std::collections::BTreeMap;

use geass_host::TrustedKey;
use geass_model::{Name, unknown_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::store::SavedConnection;
use crate::{App, Error, Operation, Result, catalogue};

/// Lists the drivers, built in and installed.
#[derive(Deserialize, JsonSchema)]
pub struct List {}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedDriver {
    pub id: String,
    pub version: Option<String>,
    pub built_in: bool,
    pub source: Option<String>,
    pub digest: Option<String>,
    /// Why it cannot be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Operation for List {
    type Response = Vec<ListedDriver>;

    async fn run(self, app: &App) -> Result<Vec<ListedDriver>> {
        let (drivers, mut all) = (app.home()?.drivers(), BTreeMap::new());
        let mut add = |driver: ListedDriver| all.insert(driver.id.clone(), driver);
        for file in catalogue::built_in()?.iter() {
            let (id, version) = (file.manifest().id.clone(), Some(file.manifest().version.clone()));
            let digest = Some(file.digest().to_owned());
            add(ListedDriver { id, version, built_in: true, source: None, digest, problem: None });
        }
        for id in drivers.ids()? {
            let (source, digest) =
                drivers.get(&id).ok().flatten().map(|it| (it.source, it.digest)).unzip();
            let loaded =
                drivers.load(&id).inspect_err(|it| app.warn_of(it.code.clone(), &it.message));
            let version = loaded.iter().flatten().map(|it| it.manifest().version.clone()).next();
            let problem = loaded.err().map(|error| error.message);
            add(ListedDriver { id: id.into(), version, built_in: false, source, digest, problem });
        }
        Ok(all.into_values().collect())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Remove {
    pub id: String,
    /// Removes it even if connections use it.
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct RemovedDriver {
    pub id: Name,
    pub removed: bool,
}

impl Operation for Remove {
    type Response = RemovedDriver;

    async fn run(self, app: &App) -> Result<RemovedDriver> {
        let (drivers, given) = (app.home()?.drivers(), self.id.to_ascii_lowercase());
        let (ids, is_built_in) = (drivers.ids()?, geass_builtin::component(&given).is_some());
        let Some(id) = ids.iter().find(|id| id.as_str() == given) else {
            if is_built_in {
                return Err(Error::invalid(format!(
                    "{given} is built in, and only an installed driver can be removed"
                )));
            }
            return Err(
                unknown_name("installed driver", &self.id, ids.iter().map(Name::as_str)).into()
            );
        };
        let users = if self.force || is_built_in { Vec::new() } else { users(app, &given)? };
        if !users.is_empty() {
            let names = Vec::from_iter(users.iter().map(|(name, _)| name.as_str())).join(", ");
            let message = format!(
                "without the {id} driver, machines of these connections could not be deleted: {names}. \
                 Remove them first, or add `force`"
            );
            return Err(Error::conflict(message).fields(&["force"]));
        }
        drivers.remove(id)?;
        app.changes.end_dry_run()?;
        if is_built_in {
            app.note("The built-in driver is in use again.");
        }
        Ok(RemovedDriver { id: id.clone(), removed: true })
    }
}

/// Lists the keys that may sign drivers, after adding or removing one.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Trust {
    /// An ECDSA P-256 public key, as PEM.
    pub add: Option<String>,
    pub remove: Option<Name>,
}

#[derive(Serialize, JsonSchema)]
pub struct Key {
    pub id: String,
}

impl Operation for Trust {
    type Response = Vec<Key>;

    async fn run(self, app: &App) -> Result<Vec<Key>> {
        let drivers = app.home()?.drivers();
        self.add.iter().try_for_each(|pem| drivers.trust(&TrustedKey::from_pem(pem)?, pem))?;
        self.remove.iter().try_for_each(|id| drivers.distrust(id))?;
        app.changes.end_dry_run()?;
        for error in drivers.ids()?.iter().filter_map(|id| drivers.load(id).err()) {
            app.warn_of(error.code, error.message);
        }
        let keys = drivers.trusted_keys()?;
        if keys.is_empty() {
            app.note("No key is trusted, so signatures are not checked.");
        }
        Ok(keys.iter().map(|key| Key { id: key.id() }).collect())
    }
}

/// The connections that use a driver. One that cannot be read may be among them, so it is an error.
pub fn users(app: &App, driver: &str) -> Result<Vec<(Name, SavedConnection)>> {
    let connections = app.home()?.connections();
    let all = connections.names()?.into_iter().map(|name| Ok((connections.get(&name)?, name)));
    let all = all.collect::<Result<Vec<_>>>()?.into_iter();
    Ok(all
        .filter(|(saved, _)| saved.provider == driver)
        .map(|(saved, name)| (name, saved))
        .collect())
}
