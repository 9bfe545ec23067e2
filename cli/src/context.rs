//! What every command works with.

use std::collections::BTreeSet;

use geass_host::{Connection, ConnectionConfig, Host};
use geass_model::Name;

use crate::catalogue::ConnectionDriver;
use crate::error::{Error, Result};
use crate::kubernetes::{self, Kubernetes};
use crate::lifecycle::Machines;
use crate::output::Output;
use crate::store::{ConnectionStore, Home, SavedConnection};

#[derive(Clone)]
pub struct Context {
    pub output: Output,
    pub kube_flags: kubernetes::Flags,
    home: Option<Home>,
}

impl Context {
    pub fn new(output: Output, kube_flags: kubernetes::Flags) -> Self {
        Self { output, kube_flags, home: None }
    }

    /// The same, with another store than the user's.
    pub fn with_home(&self, home: Home) -> Self {
        Self { home: Some(home), ..self.clone() }
    }

    pub fn home(&self) -> Result<Home> {
        self.home.clone().map_or_else(Home::from_environment, Ok)
    }

    pub async fn kubernetes(&self) -> Result<Kubernetes> {
        self.kube_flags.connect().await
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

    /// Which connections a command means: as the flags say, or else the saved default.
    pub fn connection_store(&self) -> Result<ConnectionStore> {
        self.kube_flags.chosen_store()?.map_or_else(|| self.home()?.default_store(), Ok)
    }

    /// Fails where the connections meant are the cluster's, whose machines only the operator makes.
    pub fn require_local(&self, command: &str) -> Result<()> {
        match self.connection_store()? {
            ConnectionStore::Local => Ok(()),
            ConnectionStore::Kubernetes => Err(Error::usage(format!(
                "`geass {command}` takes only a local connection, and the store in use is \
                 Kubernetes. For a local one, give --local and no Kubernetes flag; for a machine \
                 of the cluster, use `geass nodes`."
            ))),
        }
    }

    /// The local connection of that name, with its journal.
    pub fn machines(&self, name: &Name) -> Result<Machines> {
        let connection = self.connect(name, &self.home()?.connections().get(name)?)?;
        let journal = self.home()?.journal(&connection.manifest().id, name);
        Ok(Machines::new(connection, journal))
    }
}
