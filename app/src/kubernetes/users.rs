//! Which pools, nodes and clusters need each connection.

use std::collections::BTreeMap;
use std::fmt;

use geass_resources::{GeassCluster, GeassNode, GeassNodePool};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kubernetes, Object};
use crate::error::Result;

/// A pool, node or cluster that needs a connection.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ResourceUser")]
pub struct User {
    pub kind: String,
    pub name: String,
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
        let user = User { kind: K::NOUN.to_owned(), name: object.name_any() };
        for connection in uses {
            let users = self.0.entry(connection.clone()).or_default();
            if users.last() != Some(&user) {
                users.push(user.clone());
            }
        }
    }
}

impl Kubernetes {
    /// Read from the resources themselves, since a connection's status may lag behind them.
    pub async fn connection_users(&self) -> Result<Users> {
        let (pools, nodes, clusters): (Vec<GeassNodePool>, Vec<GeassNode>, Vec<GeassCluster>) =
            tokio::try_join!(self.list(), self.list(), self.list())?;
        let mut users = Users::default();
        for pool in &pools {
            let places = pool.status.iter().flat_map(|status| &status.places);
            let earlier = places.map(|place| &place.connection_ref);
            users.note(pool, pool.spec.connections().chain(earlier));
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
}
