//! What commands need to know of a cluster's connections.

use std::collections::BTreeMap;
use std::fmt;

use geass_host::DriverFile;
use geass_resources::{GeassCloudConnection, GeassCluster, GeassNode, GeassNodePool};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::Serialize;

use super::{Kubernetes, Object, secrets};
use crate::app::App;
use crate::error::{Error, Result};
use crate::store::SavedConnection;

/// A pool, node or cluster that needs a connection.
#[derive(Clone, PartialEq, Serialize)]
pub struct User {
    kind: &'static str,
    name: String,
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// The users of each connection, by its name.
#[derive(Default)]
pub struct Users(BTreeMap<String, Vec<User>>);

impl Users {
    pub fn of(&self, connection: &str) -> Vec<User> {
        self.0.get(connection).cloned().unwrap_or_default()
    }

    fn note<'a, K: Object>(&mut self, object: &K, uses: impl IntoIterator<Item = &'a String>) {
        let user = User { kind: K::NOUN, name: object.name_any() };
        for connection in uses {
            let users = self.0.entry(connection.clone()).or_default();
            if users.last() != Some(&user) {
                users.push(user.clone());
            }
        }
    }
}

/// The reason of the `Ready` condition; `None` before the operator has looked.
pub fn ready_reason(connection: &GeassCloudConnection) -> Option<&str> {
    let conditions = &connection.status.as_ref()?.conditions;
    conditions.iter().find(|it| it.kind == "Ready").map(|it| it.reason.as_str())
}

impl Kubernetes {
    /// For one that is only local, the error gives the command that copies it over.
    pub async fn connection(&self, app: &App, name: &str) -> Result<GeassCloudConnection> {
        if let Some(connection) = self.find(name).await? {
            return Ok(connection);
        }
        let local = app.home().and_then(|home| home.connections().names()).unwrap_or_default();
        if local.iter().any(|local| local.as_str() == name) {
            let flags = app.target.as_typed();
            return Err(Error::invalid(format!(
                "the connection {name} is only in the local store, and not in {self}"
            ))
            .advise(format!("Copy it over with `geass connections copy {name}{flags}`.")));
        }
        let missing = self.get(name).await;
        missing.map_err(|error| error.advise("Add one with `geass connections add --kube`."))
    }

    /// Read from the resources themselves, since a connection's status may lag behind them.
    pub async fn connection_users(&self) -> Result<Users> {
        let (pools, nodes, clusters): (Vec<GeassNodePool>, Vec<GeassNode>, Vec<GeassCluster>) =
            tokio::try_join!(self.list(), self.list(), self.list())?;
        let mut users = Users::default();
        for pool in &pools {
            let places = pool.status.iter().flat_map(|status| &status.places);
            let earlier = places.map(|place| &place.connection_ref);
            users.note(pool, pool.spec.connection_ref.iter().chain(earlier));
        }
        for node in &nodes {
            let opening = node.machine().and_then(|machine| machine.access.as_ref());
            let maker = node.spec.cloud.iter().map(|cloud| &cloud.connection_ref);
            users.note(node, maker.chain(opening.map(|access| &access.connection_ref)));
        }
        for cluster in &clusters {
            let firewall = cluster.spec.network.control_plane_firewall.as_ref();
            users.note(cluster, firewall.map(|firewall| &firewall.connection_ref));
        }
        Ok(users)
    }

    /// The connection with its credentials, for a call from this computer.
    pub async fn as_saved(
        &self,
        app: &App,
        connection: &GeassCloudConnection,
    ) -> Result<SavedConnection> {
        let file = local_driver(app, connection)?;
        let (manifest, spec) = (file.manifest(), connection.spec.clone());
        let secret: Option<Secret> = self.find(&spec.secret_ref.name).await?;
        let values = secret.as_ref().map(secrets::values).unwrap_or_default();
        // A Secret may hold other keys too.
        let declared = |(key, value): (String, String)| {
            Some((manifest.find_credential(&key).ok()?.name.clone(), value))
        };
        let driver = connection.status.as_ref().and_then(|status| status.driver.as_ref());
        Ok(SavedConnection {
            provider: manifest.id.clone(),
            credentials: values.into_iter().filter_map(declared).collect(),
            region: spec.region,
            endpoint: spec.endpoint,
            ca_bundle: spec.ca_bundle,
            approved: driver
                .filter(|driver| !driver.built_in)
                .map(|driver| driver.approved.iter().cloned().collect()),
            status: Default::default(),
        })
    }
}

/// This computer's driver for a connection of the cluster.
pub fn local_driver(app: &App, connection: &GeassCloudConnection) -> Result<DriverFile> {
    app.provider(&connection.spec.provider).map_err(|error| {
        error.advise("An outside driver must be installed here too: `geass drivers install`.")
    })
}
