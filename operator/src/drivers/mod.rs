//! The drivers that connections can name.

mod outside;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use geass_host::{Catalogue, CatalogueEntry, Driver, DriverFile, Host};
use geass_model::{Error, ErrorKind, Result};
use tokio::sync::OnceCell;

pub use outside::OutsideDrivers;

use crate::locked;

pub struct Drivers {
    host: Host,
    built_in: Catalogue,
    /// By where they came from.
    outside: Mutex<BTreeMap<String, DriverFile>>,
    /// By digest. A driver that no connection names is never compiled.
    compiled: Mutex<BTreeMap<String, Arc<OnceCell<Driver>>>>,
}

impl Drivers {
    pub fn new(host: Host, built_in: &Catalogue) -> Self {
        Self {
            host,
            built_in: built_in.clone(),
            outside: Mutex::default(),
            compiled: Mutex::default(),
        }
    }

    /// By id or display name, in any letter case.
    pub(crate) fn find(&self, provider: &str) -> Result<CatalogueEntry> {
        self.all().entry(provider)
    }

    pub fn all(&self) -> Catalogue {
        self.catalogue(None)
    }

    fn catalogue(&self, without_source: Option<&str>) -> Catalogue {
        let mut catalogue = self.built_in.clone();
        for (source, file) in locked(&self.outside).iter() {
            if without_source != Some(source) {
                catalogue.install(file.clone());
            }
        }
        catalogue
    }

    pub(crate) async fn compiled(&self, file: &DriverFile) -> Result<Driver> {
        let compile = || async {
            let (host, file) = (self.host.clone(), file.clone());
            let loaded = tokio::task::spawn_blocking(move || host.load(&file)).await;
            loaded.map_err(|error| Error::new(ErrorKind::DriverFault, error.to_string()))?
        };
        self.cell(file).get_or_try_init(compile).await.cloned()
    }

    /// The same, for a caller that cannot await.
    pub fn load(&self, file: &DriverFile) -> Result<Driver> {
        let cell = self.cell(file);
        if let Some(driver) = cell.get() {
            return Ok(driver.clone());
        }
        let driver = tokio::task::block_in_place(|| self.host.load(file))?;
        drop(cell.set(driver.clone()));
        Ok(driver)
    }

    fn cell(&self, file: &DriverFile) -> Arc<OnceCell<Driver>> {
        Arc::clone(locked(&self.compiled).entry(file.digest().to_owned()).or_default())
    }
}
