//! A machine's life through a connection and its journal: create until done, wait until running,
//! delete until gone. Every step may be cut off at any point and begun again.

mod create;
mod find;
mod patience;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Mutex;

use geass_host::Connection;
use geass_model::{Deletion, ErrorKind, ListRequest, Machine, MachineRef, Name, State, labels};

pub use create::Order;
pub use find::Target;
pub use patience::Patience;

use crate::error::{Error, Result};
use crate::ssh;
use crate::store::{Entry, Journal, Slot};

pub struct Machines {
    connection: Connection,
    journal: Journal,
    /// For each cluster, the name that each id had when its entries were last all read.
    names_by_id: Mutex<BTreeMap<Name, BTreeMap<String, Name>>>,
}

impl Machines {
    pub fn new(connection: Connection, journal: Journal) -> Self {
        Self { connection, journal, names_by_id: Mutex::default() }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub async fn get(&self, target: &Target) -> geass_model::Result<Machine> {
        let mut machine = self.connection.get(&target.machine).await?;
        if let Some(name) = &target.name {
            if machine.name.is_empty() {
                machine.name = name.to_string();
            }
            self.note_state(&target.machine, name, machine.state);
        }
        Ok(machine)
    }

    /// The cluster's machines in `region`, or else in every region that it was ever created in.
    pub async fn list(
        &self,
        cluster: &Name,
        pool: Option<Name>,
        region: Option<&str>,
    ) -> Result<Vec<Machine>> {
        let region = region.map(|it| self.connection.manifest().check_region(it)).transpose()?;
        let mut request = match region {
            Some(_) => ListRequest::new(cluster.clone()),
            None => self.everywhere(cluster)?,
        };
        request.pool = pool;
        request.regions.extend(region.clone());
        let mut machines = self.connection.list(&request).await?;
        // A cloud with one listing for all its regions answers with all of them.
        if let Some(region) = region {
            machines.retain(|it| it.region.is_empty() || it.region.eq_ignore_ascii_case(&region));
        }
        Ok(machines)
    }

    fn everywhere(&self, cluster: &Name) -> Result<ListRequest> {
        let mut request = ListRequest::new(cluster.clone());
        request.regions.extend(self.journal.regions(cluster)?);
        request.regions.extend(self.connection.default_region().map(str::to_owned));
        Ok(request)
    }

    /// Waits until the machine runs and has the address that it will be reached on.
    pub async fn wait_until_running(
        &self,
        entry: &Entry,
        patience: Patience<'_>,
    ) -> Result<Machine> {
        let name = &entry.request.name;
        let target = Target::of(entry)
            .ok_or_else(|| Error::invalid(format!("the cloud has not accepted {name} yet")))?;
        let has_run = entry.machine.as_ref().is_some_and(|made| made.seen_running);
        let mut pace = patience.pace();
        loop {
            let machine = pace.persist(|| self.get(&target)).await?;
            check_alive(&machine)?;
            match machine.state {
                State::Running if address(entry, &machine).is_some() => return Ok(machine),
                State::Running => pace.pause(&format!("waiting for the address of {name}")).await,
                State::Stopped if has_run => {
                    let message = format!("{name} is switched off; start it at the cloud");
                    return Err(Error::conflict(message));
                }
                state => pace.pause(&format!("waiting for {name} to run; it is {state}")).await,
            }
        }
    }

    /// The command that logs in to a running machine. It pins the host key, unless the machine was
    /// adopted and so has another.
    pub async fn login(
        &self,
        entry: &Entry,
        machine: &Machine,
        patience: Patience<'_>,
    ) -> Result<Option<String>> {
        let Some(address) = address(entry, machine) else { return Ok(None) };
        let is_ours = entry.machine.as_ref().is_some_and(|made| !made.adopted);
        let Some(host_key) = entry.host_key.as_ref().filter(|_| is_ours) else {
            return Ok(Some(ssh::command(address, None, None)));
        };
        let slot = self.lock(&entry.request.cluster, &entry.request.name, patience).await?;
        if slot.read()?.and_then(|now| now.host_key).is_none_or(|now| now.public != host_key.public)
        {
            return Err(Error::conflict(format!("{} was deleted meanwhile", machine.name)));
        }
        let addresses: Vec<_> =
            machine.public_ipv4.into_iter().chain(machine.private_ipv4).collect();
        let known_hosts = slot.pin(host_key, &addresses)?;
        Ok(Some(ssh::command(address, entry.identity_file.as_deref(), Some(&known_hosts))))
    }

    /// Takes the next step towards nothing of the machine billing.
    pub async fn delete(&self, target: &Target) -> geass_model::Result<Deletion> {
        let deletion = self.connection.delete(&target.machine).await?;
        if let (Deletion::Gone, Some(name)) = (deletion, &target.name) {
            for part in self.stranded_parts(&target.machine, name).await? {
                if self.connection.delete(&part).await? == Deletion::InProgress {
                    return Ok(Deletion::InProgress);
                }
            }
            self.note_state(&target.machine, name, State::Gone);
        }
        Ok(deletion)
    }

    /// A machine that was lost before its create finished may have left a disk under another id.
    async fn stranded_parts(
        &self,
        machine: &MachineRef,
        name: &Name,
    ) -> geass_model::Result<Vec<MachineRef>> {
        let never_ran = |entry: &Entry| {
            entry.machine.as_ref().is_some_and(|made| made.id == machine.id && !made.seen_running)
        };
        let entry = self.journal.entry(&machine.cluster, name).ok().flatten();
        let Some(entry) = entry.filter(never_ran) else { return Ok(Vec::new()) };
        let mut request = ListRequest::new(machine.cluster.clone());
        request.regions.extend(entry.request.region.clone());
        request.details = false;
        let mut parts = self.connection.list(&request).await?;
        parts.retain(|it| it.state == State::Terminating && is_made_by(&entry, it));
        Ok(parts.into_iter().map(|it| MachineRef::new(it.id, machine.cluster.clone())).collect())
    }

    pub async fn delete_until_gone(&self, target: &Target, patience: Patience<'_>) -> Result<()> {
        let mut pace = patience.pace();
        while pace.persist(|| self.delete(target)).await? == Deletion::InProgress {
            pace.pause(&format!("waiting for {target} to be gone")).await;
        }
        Ok(())
    }

    async fn lock(&self, cluster: &Name, name: &Name, patience: Patience<'_>) -> Result<Slot> {
        let mut pace = patience.pace();
        loop {
            match self.journal.try_lock(cluster, name)? {
                Some(slot) => return Ok(slot),
                None => pace.pause(&format!("waiting for another command on {name}")).await,
            }
        }
    }

    /// Keeps the journal up to date. Failing to is harmless: the entry is then only more cautious,
    /// and the next create of the name asks the cloud again.
    fn note_state(&self, machine: &MachineRef, name: &Name, state: State) {
        let update = || {
            let Some(slot) = self.journal.try_lock(&machine.cluster, name)? else { return Ok(()) };
            let entry = slot.read()?.filter(|entry| entry.id() == Some(&machine.id));
            let Some(mut entry) = entry else { return Ok(()) };
            match (state, &mut entry.machine) {
                (State::Gone, _) => slot.forget(&entry),
                (State::Running, Some(made)) if !made.seen_running => {
                    made.seen_running = true;
                    slot.write(&entry)
                }
                _ => Ok(()),
            }
        };
        if let Err(error) = update() {
            tracing::warn!("cannot note that {name} is {state}: {error}");
        }
    }
}

fn address(entry: &Entry, machine: &Machine) -> Option<Ipv4Addr> {
    if entry.request.private_address { machine.private_ipv4 } else { machine.public_ipv4 }
}

/// Fails for a machine that will never run.
fn check_alive(machine: &Machine) -> Result<()> {
    let Machine { name, id, state, .. } = machine;
    match (&machine.failure, state) {
        (Some(failure), _) => Err(Error::new(
            failure.kind,
            format!("the cloud accepted {name} ({id}) and then failed it: {}", failure.message),
        )),
        (None, State::Gone) => Err(Error::new(
            ErrorKind::Unavailable,
            format!("{name} ({id}) is gone, and the cloud gave no reason"),
        )),
        (None, State::Terminating) => Err(Error::conflict(format!(
            "{name} ({id}) is being deleted; its name is free again once it is gone"
        ))),
        _ => Ok(()),
    }
}

pub fn is_made_by(entry: &Entry, machine: &Machine) -> bool {
    machine.labels.get(labels::ATTEMPT).is_some_and(|label| label == entry.attempt.label())
}
