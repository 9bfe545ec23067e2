//! From a server that answers SSH to a Ready node.

use std::time::Duration;

use geass_resources::{GeassCluster, Logs, NodePhase, marks};

use super::{Halt, Next, Pass, Step};
use crate::cluster;
use crate::ssh::{self, Join, Target};

const REGISTRATION_LIMIT: Duration = Duration::from_secs(15 * 60);
const CHECK_READY_EVERY: Duration = Duration::from_secs(10 * 60);
const REGISTERING: &str = "waiting for the node to register";

impl Pass<'_> {
    /// Removal deletes the Kubernetes node of this name, so it must not be another server's. A
    /// server that the user brings may be a worker already.
    pub(super) fn check_name_is_free(&self) -> Step {
        let taken = self.kubernetes_node().is_some_and(|node| {
            self.node.spec.cloud.is_some() || node.labels.contains_key(marks::CONTROL_PLANE)
        });
        if taken && !self.status.install_started {
            let name = &self.name;
            return Err(Halt::Fail(format!(
                "the cluster already has a node named {name}: choose another name"
            )));
        }
        Ok(())
    }

    pub(super) async fn install(
        &mut self,
        cluster: &GeassCluster,
        target: &Target,
    ) -> Step<Result<(), ssh::Failure>> {
        let operator = self.operator;
        let token = cluster::join_token(operator, cluster).await?.map_err(|why| self.hold(why))?;
        let (server_url, version) = {
            let view = operator.view();
            (cluster::server_url_for_nodes(&view, cluster), cluster::k3s_version(&view, cluster))
        };
        let join = Join {
            node_name: self.name.clone(),
            server_url: server_url.map_err(|why| self.hold(why))?,
            token,
            version,
            marking: self.node.marking(),
            external_address: cluster.spec.network.multi_site.then(|| target.host.clone()),
            first_boot: self.node.spec.cloud.is_some() && self.status.ready_at.is_none(),
        };
        let mut session = match operator.ssh.connect(target).await {
            Ok(session) => session,
            Err(failure) => return Ok(Err(failure)),
        };
        self.status.install_started = true;
        self.status.message = "installing k3s agent".to_owned();
        self.save().await?;
        if let Err(failure) = session.install(&join).await {
            return Ok(Err(failure));
        }
        self.status.installed_at = Some(operator.now());
        self.enter(NodePhase::Joining, REGISTERING);
        self.save().await?;
        Ok(Ok(()))
    }

    pub(super) async fn await_registration(&mut self) -> Step<Next> {
        if self.is_up() {
            return self.become_ready().await;
        }
        self.enter(NodePhase::Joining, REGISTERING);
        let has_limit = self.node.spec.cloud.is_some() || self.node.pool().is_some();
        let Some(installed_at) =
            self.status.installed_at.filter(|_| has_limit && !self.holds_data())
        else {
            return Ok(None);
        };
        self.operator.time_left(installed_at, REGISTRATION_LIMIT).map(Some).ok_or_else(|| {
            Halt::Fail(
                "the node was not Ready 15 minutes after K3s was installed. Check that it can reach \
                 the control plane's API and the overlay's port"
                    .to_owned(),
            )
        })
    }

    /// A server that has worked and may hold data is never given up on.
    pub(super) fn holds_data(&self) -> bool {
        self.status.ready_at.is_some() && self.node.spec.storage == geass_resources::Storage::Allow
    }

    pub(super) async fn become_ready(&mut self) -> Step<Next> {
        self.apply_placement().await?;
        self.enter(NodePhase::Ready, "");
        self.status.node_name = Some(self.name.clone());
        self.status.ready_at.get_or_insert(self.operator.now());
        self.save().await?;
        self.tell_longhorn().await?;
        Ok(Some(self.operator.scaled(CHECK_READY_EVERY)))
    }

    /// The last chance to learn why a machine failed, since it is about to be deleted.
    pub(super) async fn read_logs(&self) -> Option<Logs> {
        self.status.cloud.as_ref().filter(|record| !record.releasing)?;
        let target = self.machine_target().await.ok()?;
        let token = match self.cluster().await {
            Ok(cluster) => cluster::join_token(self.operator, &cluster).await.ok()?.ok(),
            Err(_) => None,
        };
        // Logs that may hold the token are not kept unless it can be taken out.
        if token.is_none() && self.status.install_started {
            return None;
        }
        let mut session = self.operator.ssh.connect(&target).await.ok()?;
        Some(session.logs(token.as_ref()).await)
    }
}
