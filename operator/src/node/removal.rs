//! What happens between `kubectl delete` and the object's end.

use std::time::Duration;

use geass_resources::{NodePhase, Role, marks};
use kube::ResourceExt;

use super::{Halt, Next, Pass, Step, drain};
use crate::store::{deleted_at, has_annotation, is_true};

const DRAIN_LIMIT: Duration = Duration::from_secs(5 * 60);

impl Pass<'_> {
    pub(super) async fn remove(&mut self) -> Step<Next> {
        if !self.node.finalizers().iter().any(|name| name == marks::NODE_FINALIZER) {
            return Ok(None);
        }
        if self.status.phase != NodePhase::Deleting {
            self.enter(NodePhase::Deleting, "removing the node");
            self.save().await?;
        }
        if self.node.spec.cloud.is_some() {
            self.remove_machine().await?;
        } else if self.node.spec.role == Role::Worker {
            self.remove_brought().await?;
        }
        self.save().await?;
        self.operator.set_finalizer(&mut self.node, marks::NODE_FINALIZER, false).await?;
        Ok(None)
    }

    async fn remove_machine(&mut self) -> Step {
        let Some(record) = self.status.cloud.clone() else { return Ok(()) };
        if !record.releasing {
            self.drain().await?;
            self.record()?.releasing = true;
            self.status.message = "deleting the machine".to_owned();
            self.save().await?;
        }
        if !self.is_abandoned() {
            return self.release().await;
        }
        let mut left =
            format!("left machine {} at the cloud", record.instance_id.unwrap_or_default());
        if self.close_access().await.is_err() {
            left += ", and its rule in the control plane's firewall";
        }
        self.operator.warn(&self.node, "Abandoned", &left).await;
        self.forget_machine().await
    }

    fn is_abandoned(&self) -> bool {
        let pool = self.node.pool().and_then(|name| self.operator.view().pools.get(name).cloned());
        is_true(&self.node, marks::ABANDON)
            || pool.is_some_and(|pool| pool.is_deleted() && is_true(&*pool, marks::ABANDON))
    }

    async fn remove_brought(&mut self) -> Step {
        if !self.status.install_started {
            return Ok(());
        }
        if has_annotation(&self.node, marks::DRAIN) {
            self.drain().await?;
        }
        let uninstalled = match self.brought_target().await? {
            Ok(target) => {
                let uninstall =
                    async { self.operator.ssh.connect(&target).await?.uninstall().await };
                uninstall.await.map_err(|failure| failure.message)
            }
            Err(why) => Err(why),
        };
        if let Err(why) = uninstalled {
            let message = format!("K3s may still be on the server: {why}");
            self.operator.warn(&self.node, "NotUninstalled", &message).await;
        }
        self.forget_kubernetes_node().await
    }

    /// Nothing stops the pods of a node that is down, so that is not waited for.
    async fn drain(&self) -> Step {
        let operator = self.operator;
        let node = self.kubernetes_node().filter(|node| node.ready && self.status.install_started);
        let left = deleted_at(&self.node).and_then(|since| operator.time_left(since, DRAIN_LIMIT));
        let (Some(node), Some(left)) = (node, left) else { return Ok(()) };
        drain::cordon(operator, &node).await?;
        match drain::evict_pods(operator, &self.name).await {
            None => Ok(()),
            Some(staying) => Err(Halt::Hold(
                format!("draining the node: {staying}"),
                operator.scaled(drain::EVICT_EVERY).min(left),
            )),
        }
    }
}
