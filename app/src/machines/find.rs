//! Which machine a word means, and which machines may still exist.

use std::fmt;
use std::sync::PoisonError;

use geass_model::{ErrorKind, Machine, MachineRef, Name, State};

use super::{Machines, Patience, is_made_by};
use crate::error::{Error, Result};
use crate::store::{Entry, Made};

/// One machine, with what the journal knows of it.
pub struct Target {
    pub machine: MachineRef,
    pub name: Option<Name>,
}

impl Target {
    pub fn of(entry: &Entry) -> Option<Self> {
        Some(Self { machine: entry.machine_ref()?, name: Some(entry.request.name.clone()) })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} ({})", self.machine.id),
            None => f.write_str(&self.machine.id),
        }
    }
}

impl Machines {
    /// The machine with that id, if `by_id` has come across it and its entry still says so.
    pub fn recall(&self, id: &str) -> Option<Target> {
        let index = self.names_by_id.lock().unwrap_or_else(PoisonError::into_inner);
        let (cluster, name) = index
            .iter()
            .find_map(|(cluster, names)| Some((cluster.clone(), names.get(id)?.clone())))?;
        drop(index);
        let entry = self.journal.entry(&cluster, &name).ok()??;
        Target::of(&entry).filter(|target| target.machine.id == id)
    }

    /// The machine with that id. It reads all of the cluster's entries.
    pub async fn by_id(&self, cluster: &Name, id: &str) -> Result<Target> {
        let entries: Vec<_> = self.journal.entries(cluster)?.into_iter().flatten().collect();
        let names =
            entries.iter().filter_map(|it| Some((it.id()?.to_owned(), it.request.name.clone())));
        (self.names_by_id.lock().unwrap_or_else(PoisonError::into_inner))
            .insert(cluster.clone(), names.collect());
        if let Some(known) =
            entries.iter().find(|entry| entry.id() == Some(id)).and_then(Target::of)
        {
            return Ok(known);
        }
        // A create that was cut off never learnt the id. Its entry must go with the machine.
        if entries.iter().any(|entry| entry.machine.is_none())
            && let Some(machine) = self.existing(cluster, id).await
            && let Ok(name) = machine.name.parse()
            && let Some(slot) = self.journal.try_lock(cluster, &name)?
            && let Some(mut entry) = slot.read()?
            && entry.machine.is_none()
            && is_made_by(&entry, &machine)
        {
            entry.machine = Some(self.made(&entry, &machine));
            slot.write(&entry)?;
            return Ok(Target::of(&entry).unwrap_or_else(|| unknown(cluster, id)));
        }
        Ok(unknown(cluster, id))
    }

    /// The machine with that id, or with that name in the journal if the word can mean nothing else.
    /// `None` for a name whose create was cut off and made no machine.
    pub async fn by_id_or_name(
        &self,
        cluster: &Name,
        word: &str,
        patience: Patience<'_>,
    ) -> Result<Option<Target>> {
        let by_id = self.by_id(cluster, word).await?;
        let Ok(name) = word.parse::<Name>() else { return Ok(Some(by_id)) };
        let Some(entry) = self.journal.entry(cluster, &name)? else {
            if by_id.name.is_none() && self.existing(cluster, word).await.is_none() {
                self.refuse_name_from_elsewhere(cluster, &name, patience).await?;
            }
            return Ok(Some(by_id));
        };
        let by_name = match Target::of(&entry) {
            Some(known) => Some(known),
            None => self.settle(cluster, &name, patience).await?,
        };
        let is_an_id = by_id.name.is_some() || self.existing(cluster, word).await.is_some();
        match by_name {
            Some(named) if is_an_id && named.machine.id != word => Err(Error::invalid(format!(
                "{word} is the id of one machine and the name of another. For the first, add --id; \
                 for the second, give its id, {}",
                named.machine.id
            ))),
            None if is_an_id => Ok(Some(by_id)),
            by_name => Ok(by_name),
        }
    }

    /// Every machine of every cluster that may still bill. It fails where that cannot be known.
    pub async fn remaining(&self, patience: Patience<'_>) -> Result<Vec<(Name, Machine)>> {
        let mut remaining = Vec::new();
        for cluster in self.journal.clusters()? {
            let mut machines = self.list(&cluster, None, None).await?;
            // Absence from a listing proves nothing, so each entry is confirmed.
            for entry in self.journal.entries(&cluster)? {
                let entry = entry?;
                let target = match Target::of(&entry) {
                    Some(known) => Some(known),
                    None => self.settle(&cluster, &entry.request.name, patience).await?,
                };
                if let Some(target) = target
                    && machines.iter().all(|listed| listed.id != target.machine.id)
                {
                    machines.push(self.get(&target).await?);
                }
            }
            machines.retain(|machine| machine.state != State::Gone);
            remaining.extend(machines.into_iter().map(|machine| (cluster.clone(), machine)));
        }
        Ok(remaining)
    }

    /// Finds out, with reads alone, whether a create that was cut off made a machine.
    async fn settle(
        &self,
        cluster: &Name,
        name: &Name,
        patience: Patience<'_>,
    ) -> Result<Option<Target>> {
        let slot = self.lock(cluster, name, patience).await?;
        let Some(mut entry) = slot.read()? else { return Ok(None) };
        // With the lock in hand, the call that died can write no more.
        entry.attempt.sent_by = entry.attempt.sent_by.map(|time| time.min(self.connection.now()));
        slot.write(&entry)?;
        let lag = self.connection.manifest().visibility_lag();
        let visible_by = entry.attempt.sent_by.map(|time| time.after(lag));
        let (mut pace, request) = (patience.pace(), self.everywhere(cluster)?);
        while entry.machine.is_none() {
            let asked_at = self.connection.now();
            let mut found = pace.persist(|| self.connection.list(&request)).await?;
            found.retain(|machine| machine.name == name.as_str());
            if let Some(machine) = found.iter().max_by_key(|found| is_made_by(&entry, found)) {
                entry.machine = Some(self.made(&entry, machine));
                slot.write(&entry)?;
            } else if visible_by.is_none_or(|time| asked_at >= time) {
                slot.forget(&entry)?;
                return Ok(None);
            } else {
                pace.pause(&format!("waiting to see whether the cloud made {name}")).await;
            }
        }
        Ok(Target::of(&entry))
    }

    /// Taken as an id, the name of a machine that bills would be answered with "gone".
    async fn refuse_name_from_elsewhere(
        &self,
        cluster: &Name,
        name: &Name,
        patience: Patience<'_>,
    ) -> Result<()> {
        let refuse = |message| Err(Error::new(ErrorKind::Invalid, message));
        for other in self.journal.clusters().unwrap_or_default() {
            if self.journal.entry(&other, name).is_ok_and(|entry| entry.is_some()) {
                return refuse(format!("{name} is in another cluster; add --cluster {other}"));
            }
        }
        let request = self.everywhere(cluster)?;
        let listed = match patience.pace().persist(|| self.connection.list(&request)).await {
            // With no region to look in, an id must still work.
            Err(error) if error.kind == ErrorKind::Invalid => Vec::new(),
            listed => listed?,
        };
        match listed.iter().find(|found| found.name == name.as_str() && found.id != found.name) {
            Some(found) => refuse(format!("{name} was not made here; give its id, {}", found.id)),
            None => Ok(()),
        }
    }

    /// An error here means that the word is no id, or comes again in the call that follows.
    async fn existing(&self, cluster: &Name, id: &str) -> Option<Machine> {
        let found = self.connection.get(&MachineRef::new(id, cluster.clone())).await.ok();
        found.filter(|machine| machine.state != State::Gone)
    }

    fn made(&self, entry: &Entry, machine: &Machine) -> Made {
        Made {
            id: machine.id.clone(),
            accepted_at: machine.created_at.unwrap_or_else(|| self.connection.now()),
            adopted: !is_made_by(entry, machine),
            seen_running: machine.state == State::Running,
        }
    }
}

fn unknown(cluster: &Name, id: &str) -> Target {
    Target { machine: MachineRef::new(id, cluster.clone()), name: None }
}
