//! The drivers that connections can name.

mod outside;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use geass_host::{Catalogue, Driver, DriverFile, Host};
use geass_model::{Error, ErrorKind, Result};
use tokio::sync::OnceCell;

pub use outside::OutsideDrivers;

use crate::locked;

pub struct Drivers {
    host: Host,
    built_in: BTreeMap<String, Arc<Offered>>,
    /// By where they came from.
    outside: Mutex<BTreeMap<String, Arc<Offered>>>,
}

pub(crate) struct Offered {
    pub file: DriverFile,
    pub built_in: bool,
    /// A driver that no connection names is never compiled.
    compiled: OnceCell<Driver>,
}

impl Offered {
    fn new(file: DriverFile, built_in: bool) -> Arc<Self> {
        Arc::new(Self { file, built_in, compiled: OnceCell::new() })
    }

    fn id(&self) -> &str {
        &self.file.manifest().id
    }
}

impl Drivers {
    pub fn new(host: Host, built_in: &Catalogue) -> Self {
        let offered = built_in.iter().map(|file| Offered::new(file.clone(), true));
        let built_in = offered.map(|driver| (driver.id().to_owned(), driver)).collect();
        Self { host, built_in, outside: Mutex::default() }
    }

    /// By id or display name, in any letter case.
    pub(crate) fn find(&self, provider: &str) -> Result<Arc<Offered>> {
        let mut by_id = self.built_in.clone();
        by_id.extend(locked(&self.outside).values().map(|it| (it.id().to_owned(), it.clone())));
        let named = || by_id.values().find(|driver| driver.file.manifest().is_called(provider));
        let found = by_id.get(&provider.to_ascii_lowercase()).or_else(named).cloned();
        let ids = by_id.keys().map(String::as_str);
        found.ok_or_else(|| geass_model::unknown_name("provider", provider, ids))
    }

    pub(crate) fn built_in_permissions(&self, id: &str) -> BTreeSet<String> {
        self.built_in.get(id).map(|driver| driver.file.manifest().permissions()).unwrap_or_default()
    }

    pub(crate) async fn compiled(&self, offered: &Offered) -> Result<Driver> {
        let compile = || async {
            let (host, file) = (self.host.clone(), offered.file.clone());
            let loaded = tokio::task::spawn_blocking(move || host.load(&file)).await;
            loaded.map_err(|error| Error::new(ErrorKind::DriverFault, error.to_string()))?
        };
        offered.compiled.get_or_try_init(compile).await.cloned()
    }
}
