use geass_model::{
    Attempt, CreateRequest, ListRequest, Machine, MachineRef, Name, Result, State, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::outcome::{Call, Stop};

/// All that is known of one name's machine, from before the first request until nothing of it bills.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(default)]
    pub stage: Stage,
    pub attempt: Attempt,
    pub machine: Option<Accepted>,
    /// A request changed something at the cloud, so a part of a machine may be left even with no id.
    #[serde(default)]
    pub written: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// A create is to be sent, or repeated.
    #[default]
    Creating,
    /// The cloud needs no further call.
    Created,
    /// No create is sent again.
    Deleting,
}

/// The machine that the cloud answered with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub id: String,
    pub accepted_at: Timestamp,
    /// Another attempt made it, so it does not have the request's user data.
    pub adopted: bool,
    pub seen_running: bool,
}

/// Where a record's machine is looked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub cluster: Name,
    /// `None` for a machine that is known only by its id.
    pub name: Option<Name>,
    /// Empty where the cloud chooses.
    pub regions: Vec<String>,
}

impl Place {
    /// The cheapest listing that shows the place.
    pub fn list_request(&self) -> ListRequest {
        let mut request = ListRequest::new(self.cluster.clone());
        (request.regions, request.details) = (self.regions.clone(), false);
        request
    }
}

impl From<&CreateRequest> for Place {
    fn from(request: &CreateRequest) -> Self {
        let regions = request.region.iter().cloned().collect();
        Self { cluster: request.cluster.clone(), name: Some(request.name.clone()), regions }
    }
}

impl Record {
    pub fn new(attempt: Attempt) -> Self {
        Self { stage: Stage::Creating, attempt, machine: None, written: false }
    }

    pub fn id(&self) -> Option<&str> {
        self.machine.as_ref().map(|machine| machine.id.as_str())
    }

    /// While it may, only the very same request may be sent.
    pub fn may_have_machine(&self) -> bool {
        self.machine.is_some() || self.attempt.may_have_machine()
    }

    /// Whether anything may bill, if only an address that a refused create left.
    pub fn may_bill(&self) -> bool {
        self.written || self.may_have_machine()
    }

    /// With its age, since "not found" may only mean "not yet".
    pub fn machine_ref(&self, cluster: &Name) -> Option<MachineRef> {
        let Accepted { id, accepted_at, .. } = self.machine.as_ref()?;
        Some(MachineRef::new(id, cluster.clone()).created_at(*accepted_at))
    }

    /// Takes the machine for the record's own, in the place of any other.
    pub fn accept(&mut self, machine: &Machine, adopted: bool, accepted_at: Timestamp) {
        let known = self.machine.take().filter(|known| known.id == machine.id);
        let new = || Accepted { id: machine.id.clone(), accepted_at, adopted, seen_running: false };
        let accepted = self.machine.insert(known.unwrap_or_else(new));
        accepted.seen_running |= machine.state == State::Running;
        self.written = true;
    }

    /// The same, for a machine that a read has come across.
    pub fn accept_found(&mut self, machine: &Machine, now: Timestamp) {
        self.accept(
            machine,
            !self.attempt.made(machine),
            machine.created_at.unwrap_or(now).min(now),
        );
    }

    /// A time from before the clock was set back would hold everything up until the clock reached it.
    pub(crate) fn correct_times(&mut self, now: Timestamp) {
        if let Some(machine) = &mut self.machine {
            machine.accepted_at = machine.accepted_at.min(now);
        }
    }
}

/// Where a record lives: a file, a node's status, or memory.
#[expect(async_fn_in_trait, reason = "every caller knows its own type, and so whether it is Send")]
pub trait Store {
    /// Durable once it returns. It is often given an unchanged record.
    async fn save(&mut self, record: &Record) -> Result<()>;
}

/// The last record that was saved.
#[derive(Debug, Default)]
pub struct InMemory(pub Option<Record>);

impl Store for InMemory {
    async fn save(&mut self, record: &Record) -> Result<()> {
        self.0 = Some(record.clone());
        Ok(())
    }
}

pub(crate) async fn save(store: &mut impl Store, record: &Record) -> Result<(), Stop> {
    store.save(record).await.map_err(|error| Stop(Call::Save, error))
}
