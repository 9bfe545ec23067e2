//! A server that the user brings, or a control plane node that is there already.

use std::time::Duration;

use geass_resources::{NodePhase, Role};

use super::{AT_ONCE, Halt, Next, Pass, Step};
use crate::cluster::join_token;
use crate::ssh::{HostKeyCheck, Target};

const KEY_NAMES: [&str; 4] = ["ssh-privatekey", "id_rsa", "private-key", "key"];
const NOT_READY_LIMIT: Duration = Duration::from_secs(5 * 60);

impl Pass<'_> {
    pub(super) async fn advance_brought(&mut self) -> Step<Next> {
        match (self.node.spec.role, self.status.phase) {
            // The server was down when Geass tried it again, and has come back by itself.
            (_, NodePhase::Failed) if self.status.ready_at.is_some() && self.is_up() => {
                self.status.installed_at.get_or_insert(self.operator.now());
                self.become_ready().await
            }
            (_, NodePhase::Failed) => Ok(None),
            (Role::ControlPlane, _) => self.await_control_plane().await,
            (Role::Worker, NodePhase::Ready) => self.keep_worker().await,
            (Role::Worker, _) => self.provision().await,
        }
    }

    async fn await_control_plane(&mut self) -> Step<Next> {
        if !self.node.spec.default && self.status.phase == NodePhase::Pending {
            self.ready_cluster().await?;
        }
        if self.is_up() {
            return self.become_ready().await;
        }
        self.enter(NodePhase::Joining, "waiting for control plane node registration");
        Ok(None)
    }

    async fn keep_worker(&mut self) -> Step<Next> {
        let why = match self.kubernetes_node() {
            Some(node) if node.ready => return self.become_ready().await,
            Some(node) => {
                self.apply_placement().await?;
                let since = node.ready_changed_at.unwrap_or_else(|| self.phase_since());
                if let Some(left) = self.operator.time_left(since, NOT_READY_LIMIT) {
                    return Err(Halt::Hold("the node is NotReady".to_owned(), left));
                }
                "node NotReady, re-provisioning"
            }
            None => "the Kubernetes node is gone, re-provisioning",
        };
        self.enter(NodePhase::Pending, why);
        self.status.installed_at = None;
        Ok(AT_ONCE)
    }

    async fn provision(&mut self) -> Step<Next> {
        if self.status.installed_at.is_none() {
            let cluster = self.cluster().await?;
            if !cluster.is_ready() {
                // A missing token is the user's to mend; any other cause is waited out.
                join_token(self.operator, &cluster).await?.map_err(Halt::Fail)?;
            }
            let cluster = self.ready_cluster().await?;
            self.check_name_is_free()?;
            let target = self.brought_target().await?.map_err(Halt::Fail)?;
            self.enter(NodePhase::Joining, "installing k3s agent");
            self.save().await?;
            self.install(&cluster, &target).await?.map_err(|why| Halt::Fail(why.message))?;
        }
        self.await_registration().await
    }

    /// The inner error is the user's to mend.
    pub(super) async fn brought_target(&self) -> Step<Result<Target, String>> {
        let spec = &self.node.spec;
        let Some(reference) = spec.ssh_key_secret_ref.as_ref().filter(|it| !it.name.is_empty())
        else {
            return Ok(Err("ssh key secret ref is required for worker nodes".to_owned()));
        };
        let secret = self.operator.users_secret(reference).await?;
        let keys = secret.and_then(|secret| {
            // A known_hosts that is there and empty pins nothing, and must not pass for "unchecked".
            let host_key = match secret.values.contains_key("known_hosts") {
                true => HostKeyCheck::KnownHosts(secret.text(&["known_hosts"])?),
                false => HostKeyCheck::Unchecked,
            };
            Ok((secret.text(&KEY_NAMES)?, host_key))
        });
        let required = |value: &Option<String>, field: &str| {
            let value = value.as_deref().map(str::trim).filter(|value| !value.is_empty());
            value.map(str::to_owned).ok_or(format!("spec.{field} is required for worker nodes"))
        };
        Ok(keys.map_err(|why| format!("ssh key: {why}")).and_then(|(private_key, host_key)| {
            Ok(Target {
                host: required(&spec.eip, "eip")?,
                port: spec.ssh_port,
                user: required(&spec.ssh_user, "sshUser")?,
                private_key: private_key.into(),
                host_key,
            })
        }))
    }
}
