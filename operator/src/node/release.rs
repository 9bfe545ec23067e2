//! Deletes a node's machine, and forgets it only when nothing of it bills.

use std::collections::BTreeSet;

use geass_model::{Deletion, ErrorKind, MachineRef, State};
use geass_resources::{CloudStatus, marks};

use super::{Halt, Pass, Step, machine_ref};
use crate::cloud::Cloud;
use crate::store::Kind;

const DELETING: &str = "waiting for the cloud to delete the machine";

impl Pass<'_> {
    pub(super) async fn release(&mut self) -> Step {
        // K3s refuses a new machine's password while the old machine's node exists.
        if self.status.install_started {
            self.operator.delete(Kind::Node, &self.name).await?;
        }
        // A firewall that cannot be changed must not keep a machine billing.
        let closed = self.close_access().await;
        self.delete_machine().await?;
        closed?;
        self.forget_machine().await
    }

    pub(super) async fn forget_machine(&mut self) -> Step {
        // The kubelet may have registered again before its machine went.
        self.forget_kubernetes_node().await?;
        self.operator.delete(Kind::Secret, &self.host_key_secret()).await?;
        self.status.cloud = None;
        Ok(())
    }

    pub(super) async fn forget_kubernetes_node(&mut self) -> Step {
        if self.status.install_started {
            self.operator.delete(Kind::Node, &self.name).await?;
            // Without waiting for the watch, or the old node would be taken for a name in use.
            self.operator.observe::<geass_planner::Node>(&self.name, None);
        }
        self.status.install_started = false;
        (self.status.installed_at, self.status.ready_at, self.status.node_name) =
            (None, None, None);
        Ok(())
    }

    async fn delete_machine(&mut self) -> Step {
        let record = self.record()?.clone();
        if !record.written && !record.attempt.may_have_machine() {
            return Ok(());
        }
        let connection = self.node.spec.cloud.as_ref().map(|spec| spec.connection_ref.as_str());
        let cloud = self.operator.cloud(connection.unwrap_or_default()).map_err(|why| {
            self.hold(format!(
                "cannot delete the machine: {why}. If the connection is gone for good, annotate the \
                 node {}=true and delete the machine at the cloud",
                marks::ABANDON
            ))
        })?;
        match machine_ref(&record) {
            Some(known) => self.delete_by_id(&cloud, &known).await?,
            None => self.await_visibility(&cloud, &record)?,
        }
        self.delete_by_name(&cloud, &record).await
    }

    async fn delete_by_id(&mut self, cloud: &Cloud, machine: &MachineRef) -> Step {
        let deletion = cloud.delete(machine).await;
        let deletion = deletion.map_err(|error| self.hold_for("deleting the machine", &error))?;
        let is_gone = deletion == Deletion::Gone;
        self.record()?.state = Some(if is_gone { State::Gone } else { State::Terminating });
        if is_gone { Ok(()) } else { Err(Halt::Hold(DELETING.to_owned(), self.poll())) }
    }

    /// With no id, only a listing can show what a request made, and listings lag.
    fn await_visibility(&self, cloud: &Cloud, record: &CloudStatus) -> Step {
        let last_write = record.attempt.sent_by.unwrap_or(record.attempt.started_at);
        let visible_at = last_write.after(cloud.connection.manifest().visibility_lag());
        match visible_at.since(self.operator.now()) {
            left if left.is_zero() => Ok(()),
            left => Err(Halt::Hold("waiting to see whether the cloud made a machine".into(), left)),
        }
    }

    /// Finds what has no recorded id: the machine of a lost reply, a part of a refused one, a twin.
    async fn delete_by_name(&mut self, cloud: &Cloud, record: &CloudStatus) -> Step {
        let regions: BTreeSet<_> = record.region.iter().cloned().collect();
        let listed = match cloud.list(&record.cluster, &regions).await {
            // The cloud has no such region, so nothing was ever made there.
            Err(error) if error.kind == ErrorKind::Invalid && !record.written => return Ok(()),
            listed => listed.map_err(|error| self.hold_for("looking for what is left", &error))?,
        };
        let left = listed.iter().filter(|it| it.name == self.name);
        for machine in left.collect::<Vec<_>>() {
            let found = self.record()?;
            (found.instance_id, found.accepted_at) = (Some(machine.id.clone()), machine.created_at);
            found.written = true;
            self.save().await?;
            self.delete_by_id(cloud, &MachineRef::new(&machine.id, record.cluster.clone())).await?;
        }
        Ok(())
    }
}
