//! Deletes until gone. It needs no write to the store.

use std::time::Duration;

use geass_machines::{Failure, Goal, Record, Step, Store, Wait, step};
use geass_model::Machine;

use super::backoff::Backoff;
use super::find::Target;
use super::{Machines, best_effort};
use crate::Result;
use crate::store::{Entry, Slot};

/// All that a lost save costs is that the next command looks again.
struct IfWritable<'a>(Option<(&'a Slot, Entry)>);

impl Store for IfWritable<'_> {
    async fn save(&mut self, record: &Record) -> geass_model::Result<()> {
        if let Some((slot, entry)) = self.0.as_mut().filter(|(_, entry)| entry.record != *record) {
            entry.record.clone_from(record);
            best_effort(slot.write(entry));
        }
        Ok(())
    }
}

impl Machines {
    /// Takes the next step towards nothing of the machine billing. Gives what it then waits for.
    pub async fn delete_step(&self, target: &mut Target) -> Result<Option<Wait>> {
        let (cluster, name) = (&target.place.cluster, target.place.name.as_ref());
        let (mut slot, mut entry) = (None, None);
        if let Some(name) = name.filter(|_| target.is_journaled) {
            slot = best_effort(self.lock(cluster, name).await);
            entry = self.journal.entry(cluster, name)?;
            // Another command has finished this delete, and the id may be the next machine's.
            let same =
                entry.as_ref().filter(|it| it.record.attempt.key == target.record.attempt.key);
            let Some(Entry { record, .. }) = same else { return Ok(None) };
            let machine = record.machine.clone().or(target.record.machine.take());
            target.record = Record { machine, ..record.clone() };
        }
        let mut store = IfWritable(slot.as_ref().zip(entry));
        let goal = Goal::Gone(&target.place, target.twins);
        match step(&self.connection, &mut store, &mut target.record, goal).await {
            Step::Done(Machine { id, name, .. }) => {
                match store.0 {
                    Some((slot, entry)) => best_effort(slot.forget(&entry)),
                    None => best_effort(self.journal.note_gone(cluster, [id, name])),
                };
                Ok(None)
            }
            Step::Retry(wait) => Ok(Some(wait)),
            Step::Failed(Failure::Error(_, error)) => Err(error.into()),
            Step::Failed(Failure::Lost(_)) => Ok(Some(Wait::Deletion)),
        }
    }

    pub async fn delete(&self, target: &mut Target, limit: Duration) -> Result<()> {
        self.delete_while(target, limit, |_| true).await.map(drop)
    }

    /// Gives whether it is gone. It stops early at a wait that `goes_on` turns down.
    pub(super) async fn delete_while(
        &self,
        target: &mut Target,
        limit: Duration,
        goes_on: impl Fn(&Wait) -> bool,
    ) -> Result<bool> {
        let mut backoff = Backoff::new(limit);
        while let Some(wait) = self.delete_step(target).await? {
            if !goes_on(&wait) {
                return Ok(false);
            }
            backoff.retry(wait, &target.to_string(), &*self.observer).await?;
        }
        Ok(true)
    }
}
