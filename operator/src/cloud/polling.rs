//! Steps of the life cycle that wait for the cloud through the shared listing.

use std::sync::Mutex;

use geass_host::Connection;
use geass_machines::{Call, Goal, Place, Record, Stage, Step, Store, Wait};
use geass_model::{ErrorKind, Machine, MachineRef, Result, State};

use super::Cloud;
use super::watchlist::Watchlist;
use crate::locked;

/// What the shared listing says of a machine that is waited for.
enum Sighting {
    Unchanged,
    /// Only the cloud's answer about this machine can tell more.
    Changed,
    /// It runs, with its address.
    Ready(Machine),
    /// It is not lost, which is all that is read before its create is repeated.
    Incomplete(Machine),
}

impl Sighting {
    fn of(goal: Goal<'_>, listed: Option<&Machine>) -> Self {
        let (request, machine) = match (goal, listed) {
            (Goal::Run(request) | Goal::Exist(request), Some(machine)) => (request, machine),
            (Goal::Gone(..), None) => return Self::Changed,
            // A listing may lag, so a new machine's absence is no news.
            _ => return Self::Unchanged,
        };
        match machine.state {
            _ if geass_machines::is_lost(machine) => Self::Changed,
            _ if machine.incomplete => Self::Incomplete(machine.clone()),
            State::Running if geass_machines::address(request, machine).is_some() => {
                Self::Ready(machine.clone())
            }
            State::Running => Self::Changed,
            _ => Self::Unchanged,
        }
    }

    fn is_change(&self) -> bool {
        matches!(self, Self::Changed | Self::Ready(_))
    }
}

impl Cloud {
    /// The node's next step; `None` if the listing shows that it would only wait. With `must_ask`
    /// the listing is not consulted.
    pub async fn step(
        &self,
        node: &str,
        store: &mut impl Store,
        record: &mut Record,
        goal: Goal<'_>,
        must_ask: bool,
    ) -> Option<Step> {
        let (watchlist, place) = self.watchlist(node, goal);
        let max_age = locked(watchlist).watch(node).filter(|_| !must_ask);
        let mut sighting = Sighting::Unchanged;
        if let (Some(max_age), Some(id)) = (max_age, record.id()) {
            let listing = self.shared_listing(&place.list_request(), max_age, max_age).await;
            // After another failure the machine is polled at a slow pace. Here that would only add requests.
            if let Err(error) = &listing.machines
                && error.kind == ErrorKind::Throttled
            {
                let call = if matches!(goal, Goal::Gone(..)) { Call::List } else { Call::Get };
                return Some(Step::Retry(Wait::Error(call, error.clone())));
            }
            let watchlist = locked(watchlist);
            if let (Ok(machines), true) =
                (&listing.machines, watchlist.is_news(node, listing.began))
            {
                sighting = Sighting::of(goal, machines.iter().find(|machine| machine.id == id));
            }
            let is_free = matches!(sighting, Sighting::Ready(_)) && record.stage == Stage::Created;
            if !is_free && !watchlist.is_due(node, listing.began, sighting.is_change()) {
                return None;
            }
        }

        let was_changed = sighting.is_change();
        let step = match sighting {
            Sighting::Ready(machine) | Sighting::Incomplete(machine) => {
                let cloud = AlreadyRead { cloud: self, machine };
                Box::pin(geass_machines::step(&cloud, store, record, goal)).await
            }
            _ => Box::pin(geass_machines::step(self, store, record, goal)).await,
        };
        let mut watchlist = locked(watchlist);
        match &step {
            Step::Done(_) => watchlist.note_finished(node),
            Step::Retry(Wait::Error(..)) => {}
            Step::Retry(_) => watchlist.note_unfinished(node, was_changed),
            Step::Failed(_) => watchlist.remove(node),
        }
        Some(step)
    }

    fn watchlist(&self, node: &str, goal: Goal<'_>) -> (&Mutex<Watchlist>, Place) {
        let (watchlist, other, place) = match goal {
            Goal::Gone(place, _) => (&self.deleting, &self.starting, place.clone()),
            Goal::Run(it) | Goal::Exist(it) => (&self.starting, &self.deleting, it.into()),
        };
        locked(other).remove(node);
        (watchlist, place)
    }
}

/// The cloud, for a step whose machine a listing has just shown.
struct AlreadyRead<'a> {
    cloud: &'a Cloud,
    machine: Machine,
}

impl geass_machines::Cloud for AlreadyRead<'_> {
    fn connection(&self) -> Connection {
        self.cloud.connection()
    }

    async fn call<T>(
        &self,
        operation: &'static str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.cloud.call(operation, call).await
    }

    async fn get(&self, _: &MachineRef) -> Result<Machine> {
        Ok(self.machine.clone())
    }
}
