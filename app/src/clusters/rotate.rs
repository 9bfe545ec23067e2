//! Replaces both SSH keys of a cluster: the store's, for the servers, and the operator's, for the nodes.

use geass_model::Name;
use geass_operator::ssh::{Russh, replace_login_key};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::record::{Cluster, State, resumable};
use crate::changes::Action;
use crate::rotation::{self, Rotated};
use crate::ssh::new_key_pair;
use crate::{App, Operation, Result};

/// A server of the user's own keeps the user's key.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RotateSshKey {
    pub name: Name,
}

impl Operation for RotateSshKey {
    type Response = Rotated;

    async fn run(self, app: &App) -> Result<Rotated> {
        let mut cluster = Cluster::open(app, &self.name)?;
        cluster.record.require_ready_or(State::Ready)?;
        app.changes.note(Action::Update, "SSH keys of the cluster", &self.name, Value::Null);
        app.changes.end_dry_run()?;
        let steps = async {
            let mut nodes = cluster.rotate_servers_key().await?;
            nodes.extend(rotation::RotateSshKey {}.run(&cluster.inside().await?).await?.nodes);
            Ok(Rotated { nodes })
        };
        resumable(app, (&self.name, "rotate-ssh-key"), steps).await
    }
}

impl Cluster {
    async fn rotate_servers_key(&mut self) -> Result<Vec<String>> {
        if self.record.spec.servers.existing.is_some() {
            return Ok(Vec::new());
        }
        let old = match self.record.previous_ssh_key.clone() {
            Some(old) => old,
            None => std::mem::replace(&mut self.record.ssh_key, new_key_pair()?),
        };
        self.record.previous_ssh_key = Some(old.clone());
        self.save()?;
        for (index, server) in self.record.servers.clone().iter().enumerate() {
            self.report(format!("{}: replacing its SSH key", server.name));
            let (target, Some(host_key)) = self.record.target(server).await? else { continue };
            let keys = (&old, &self.record.ssh_key);
            replace_login_key(&Russh, &target, keys, &host_key).await.map_err(server.failed())?;
            self.note_host_key(index, Some(host_key))?;
        }
        self.record.previous_ssh_key = None;
        self.save()?;
        Ok(self.record.servers.iter().map(|it| it.name.to_string()).collect())
    }
}
