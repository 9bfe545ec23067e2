//! Create until done: however often it is cut off and run again, one name has one machine.

use std::collections::BTreeMap;
use std::future::ready;
use std::path::PathBuf;

use geass_model::cloud_init::{FirstBoot, HostKey, with_first_boot_commands};
use geass_model::{CreateRequest, Created, ErrorKind, Machine, Name, State};

use super::{Machines, Patience, check_alive};
use crate::error::{Error, Result};
use crate::ssh::{KeyPair, new_key_pair};
use crate::store::{Entry, Made, Slot};

/// The machine that a user wants.
pub struct Order {
    /// Its user data is written here, around a new host key.
    pub request: CreateRequest,
    /// The user's own cloud-config or script.
    pub own_user_data: Option<String>,
    pub identity_file: Option<PathBuf>,
    /// Set for a caller that has written the request's user data itself, with the labels that it sent.
    pub caller_labels: Option<BTreeMap<String, String>>,
}

pub struct Outcome {
    pub machine: Machine,
    pub entry: Entry,
    /// An earlier create had already been given this machine.
    pub existed: bool,
}

impl Machines {
    /// Makes the machine or resumes making it, and returns once the cloud needs no further call.
    pub async fn create(&self, order: &Order, patience: Patience<'_>) -> Result<Outcome> {
        let CreateRequest { cluster, name, .. } = &order.request;
        let fresh = self.new_entry(order)?;
        let slot = self.lock(cluster, name, patience).await?;
        if let Some(earlier) = self.live_entry(&slot, patience).await? {
            if self.request_for(order, earlier.host_key.as_ref())? != earlier.request {
                patience.observer.warn(&format!(
                    "{name} was first asked for with other options (size {}), and the first \
                     request wins. To change it, delete it and create it again.",
                    earlier.request.size
                ));
            }
            let outcome = self.send(&slot, earlier, patience).await?;
            // A cloud may answer an old idempotency token with a machine that is long deleted.
            if outcome.machine.state != State::Gone || outcome.machine.failure.is_some() {
                return check_alive(&outcome.machine).map(|()| outcome);
            }
        }
        let outcome = self.send(&slot, fresh, patience).await?;
        check_alive(&outcome.machine).map(|()| outcome)
    }

    /// Takes the steps that are left of a create that was cut off, unless another is taking them.
    pub async fn finish(&self, cluster: &Name, name: &Name, patience: Patience<'_>) -> Result<()> {
        let Some(slot) = self.journal.try_lock(cluster, name)? else { return Ok(()) };
        match self.live_entry(&slot, patience).await? {
            Some(entry) => self.send(&slot, entry, patience).await.map(drop),
            None => Ok(()),
        }
    }

    fn new_entry(&self, order: &Order) -> Result<Entry> {
        let host_key = order.caller_labels.is_none().then(new_key_pair).transpose()?;
        Ok(Entry {
            request: self.request_for(order, host_key.as_ref())?,
            caller_labels: order.caller_labels.clone().unwrap_or_default(),
            attempt: self.connection.new_attempt(),
            host_key,
            identity_file: order.identity_file.clone(),
            machine: None,
        })
    }

    /// The request with its region and settings fixed, so that later defaults cannot change a repeat.
    fn request_for(&self, order: &Order, host_key: Option<&KeyPair>) -> Result<CreateRequest> {
        let manifest = self.connection.manifest();
        let mut request = order.request.clone();
        let mut boot = FirstBoot::new(request.name.clone());
        boot.authorized_keys.clone_from(&request.authorized_keys);
        boot.host_key = host_key.map(|key| HostKey::new(&key.private, &key.public));
        request.user_data = match &order.own_user_data {
            _ if order.caller_labels.is_some() => {
                with_first_boot_commands(&manifest.user_data, &request.user_data)?
            }
            None => boot.render(&manifest.user_data),
            Some(own) => boot
                .render_with(&manifest.user_data, own)
                .map_err(|why| Error::invalid(format!("cannot use the user data: {why}")))?,
        };
        Ok(manifest.check_create(&request, self.connection.default_region())?)
    }

    /// The name's entry, unless it certainly has no machine.
    async fn live_entry(&self, slot: &Slot, patience: Patience<'_>) -> Result<Option<Entry>> {
        let Some(entry) = slot.read()? else { return Ok(None) };
        let live = match self.machine_of(&entry, patience).await? {
            None => entry.may_have_machine(),
            Some(machine) if machine.state == State::Gone => false,
            Some(machine) => check_alive(&machine).map(|()| true)?,
        };
        if !live {
            slot.forget(&entry)?;
        }
        Ok(live.then_some(entry))
    }

    /// `None` until the cloud has answered with an id.
    async fn machine_of(&self, entry: &Entry, patience: Patience<'_>) -> Result<Option<Machine>> {
        let Some(known) = entry.machine_ref() else { return Ok(None) };
        let mut machine = patience.pace().persist(|| self.connection.get(&known)).await?;
        machine.name = entry.request.name.to_string();
        Ok(Some(machine))
    }

    async fn send(&self, slot: &Slot, mut entry: Entry, patience: Patience<'_>) -> Result<Outcome> {
        let known_id = entry.id().map(str::to_owned);
        let mut may_have_written = entry.may_have_machine();
        let (mut pace, mut is_repeat) = (patience.pace(), false);
        loop {
            // If the machine were lost meanwhile, a repeat would make another and forget this one.
            if std::mem::replace(&mut is_repeat, true)
                && let Some(machine) = self.machine_of(&entry, patience).await?
            {
                check_alive(&machine)?;
            }
            let mut attempt = entry.attempt.clone();
            let save =
                |attempt| {
                    let saved = slot.write(&Entry { attempt, ..entry.clone() });
                    ready(saved.map_err(|why| {
                        geass_model::Error::new(ErrorKind::Unavailable, why.message)
                    }))
                };
            let answer = self.connection.create(&entry.request, &mut attempt, save).await;
            entry.attempt = attempt;
            let error = match answer {
                Ok(created) => {
                    may_have_written = true;
                    self.record(slot, &mut entry, &created)?;
                    let machine = created.machine;
                    if !machine.incomplete || check_alive(&machine).is_err() {
                        let existed = known_id.as_ref() == Some(&machine.id);
                        return Ok(Outcome { machine, entry, existed });
                    }
                    pace.pause(&format!("finishing the set-up of {}", entry.request.name)).await;
                    continue;
                }
                Err(error) => error,
            };
            may_have_written |= error.may_have_written;
            if let Err(error) = pace.bear(error).await {
                if !entry.may_have_machine() {
                    if may_have_written { slot.forget(&entry)? } else { slot.discard()? }
                }
                return Err(error.into());
            }
        }
    }

    fn record(&self, slot: &Slot, entry: &mut Entry, created: &Created) -> Result<()> {
        let Created { machine, adopted, .. } = created;
        if machine.state == State::Gone {
            return slot.forget(entry);
        }
        let mut made = entry.machine.take().filter(|made| made.id == machine.id).unwrap_or(Made {
            id: machine.id.clone(),
            accepted_at: self.connection.now(),
            adopted: *adopted,
            seen_running: false,
        });
        made.seen_running |= machine.state == State::Running;
        entry.machine = Some(made);
        slot.write(entry)?;
        let chosen_by_cloud = self.connection.manifest().check_region(&machine.region).ok();
        let region = entry.request.region.clone().or(chosen_by_cloud);
        self.journal.remember(&entry.request.cluster, region.as_deref())
    }
}
