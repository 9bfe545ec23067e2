//! What every operation works with.

use std::collections::BTreeSet;
use std::sync::Arc;

use geass_host::{Connection, ConnectionConfig, Host};
use geass_model::Name;

use crate::catalogue::ConnectionDriver;
use crate::error::Result;
use crate::kubernetes::{self, Kubernetes};
use crate::machines::Machines;
use crate::observer::Observer;
use crate::store::{Home, SavedConnection};

#[derive(Clone)]
pub struct App {
    pub target: kubernetes::Target,
    pub(crate) observer: Arc<dyn Observer>,
    home: Option<Home>,
}

impl App {
    pub fn new(target: kubernetes::Target, observer: Arc<dyn Observer>) -> Self {
        Self { target, observer, home: None }
    }

    /// The same, with another store than the user's.
    pub fn with_home(&self, home: Home) -> Self {
        Self { home: Some(home), ..self.clone() }
    }

    pub fn home(&self) -> Result<Home> {
        self.home.clone().map_or_else(Home::from_environment, Ok)
    }

    pub async fn kubernetes(&self) -> Result<Kubernetes> {
        self.target.connect().await
    }

    pub fn host(&self) -> Result<Host> {
        Ok(Host::new()?.with_compile_cache(self.home()?.compile_cache()))
    }

    /// Loads the driver and checks the form of all that the connection holds. Nothing is sent.
    pub fn connect(&self, name: &Name, saved: &SavedConnection) -> Result<Connection> {
        let ConnectionDriver { file, approved } = self.driver_of(saved)?;
        Ok(self.host()?.load(&file)?.connect(self.config(name, saved, approved)?)?)
    }

    /// With no `approved`, the driver may do all that it declares.
    pub fn config(
        &self,
        name: &Name,
        saved: &SavedConnection,
        approved: Option<BTreeSet<String>>,
    ) -> Result<ConnectionConfig> {
        // Two connections may lead to one account, so all of a provider's share their locks.
        let locks = self.home()?.driver_locks(&saved.provider)?;
        let mut config = ConnectionConfig::new().name(name.as_str()).lock_directory(locks);
        for (key, value) in &saved.credentials {
            config = config.credential(key, value);
        }
        if let Some(approved) = approved {
            config = config.approved(approved);
        }
        if let Some(region) = &saved.region {
            config = config.region(region);
        }
        if let Some(endpoint) = &saved.endpoint {
            config = config.endpoint(endpoint);
        }
        if let Some(pem) = &saved.ca_bundle {
            config = config.ca_bundle(pem);
        }
        Ok(config)
    }

    /// The local connection of that name, with its journal.
    pub fn machines(&self, name: &Name) -> Result<Machines> {
        let connection = self.connect(name, &self.home()?.connections().get(name)?)?;
        let journal = self.home()?.journal(&connection.manifest().id, name);
        Ok(Machines::new(connection, journal))
    }
}
