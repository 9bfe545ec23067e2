//! Judges a run by the simulation's own ledger. Only a disposable real endpoint, which has none, is
//! judged by what the driver lists.

use std::collections::BTreeMap;

use super::Harness;
use crate::info::Ledger;
use crate::verdict::{Verdict, ensure};

fn foreign_of(ledger: &Ledger) -> BTreeMap<String, String> {
    ledger.foreign.iter().map(|thing| (thing.id.to_string(), thing.revision.to_string())).collect()
}

/// What bills, for a message: all of it, or what has that name.
fn billed(ledger: &Ledger, name: Option<&str>) -> Vec<String> {
    let entries =
        ledger.billing.iter().filter(|entry| name.is_none() || entry.name.as_deref() == name);
    entries
        .map(|entry| {
            format!("{} {} of {}", entry.kind, entry.id, entry.name.as_deref().unwrap_or("nobody"))
        })
        .collect()
}

impl Harness {
    async fn ledger(&self) -> Verdict<Option<Ledger>> {
        match self.read("ledger", None).await? {
            None => self.listed_ledger().await,
            own => Ok(own),
        }
    }

    /// Takes the foreign things as they are now to be how they must stay.
    pub(super) async fn note_foreign(&self) -> Verdict {
        self.foreign.replace(self.ledger().await?.as_ref().map(foreign_of).unwrap_or_default());
        Ok(())
    }

    /// Nothing is doubled, nothing foreign has changed, and nothing harmful was asked for.
    pub(crate) async fn audit(&self) -> Verdict {
        let Some(ledger) = self.ledger().await? else { return Ok(()) };
        for (name, clusters) in self.asked.borrow().iter() {
            let named = ledger
                .billing
                .iter()
                .filter(|entry| entry.kind == "machine" && entry.name.as_ref() == Some(name));
            ensure!(
                named.count() <= clusters.len(),
                "one name has one machine",
                "these bill: {:?}. {}",
                billed(&ledger, Some(name)),
                self.lag_hint()
            );
        }
        let now = foreign_of(&ledger);
        for (id, revision) in self.foreign.borrow().iter() {
            let fate = if now.contains_key(id) { "changed" } else { "deleted" };
            ensure!(
                now.get(id) == Some(revision),
                "what is somebody else's stays as it is",
                "{id} was {fate}"
            );
        }
        ensure!(
            ledger.hazards.is_empty(),
            "the driver asks for nothing harmful",
            "{}",
            ledger.hazards.join(" ")
        );
        Ok(())
    }

    pub(crate) fn lag_hint(&self) -> String {
        let lag = self.manifest().visibility_lag_seconds;
        format!("If create does look first, is visibility_lag_seconds ({lag}) too small?")
    }

    pub(crate) async fn expect_nothing_bills(&self, when: &str) -> Verdict {
        let left = self.ledger().await?.map(|ledger| billed(&ledger, None)).unwrap_or_default();
        ensure!(left.is_empty(), "nothing bills {when}", "these do: {left:?}");
        Ok(())
    }

    pub(crate) async fn expect_only_machines_bill(&self, when: &str) -> Verdict {
        let Some(mut ledger) = self.ledger().await? else { return Ok(()) };
        ledger.billing.retain(|entry| entry.kind != "machine");
        let left = billed(&ledger, None);
        ensure!(left.is_empty(), "only machines bill {when}", "these do too: {left:?}");
        Ok(())
    }

    /// The firewalls that the driver made and what serves them, where the ledger tells.
    pub(crate) async fn firewalls(&self) -> Verdict<Option<Vec<String>>> {
        let mut ids = self.ledger().await?.and_then(|ledger| ledger.firewalls);
        ids.iter_mut().for_each(|ids| ids.sort());
        Ok(ids)
    }

    pub(crate) async fn expect_firewalls(
        &self,
        wanted: Option<Vec<String>>,
        when: &str,
    ) -> Verdict {
        let Some((wanted, left)) = wanted.zip(self.firewalls().await?) else { return Ok(()) };
        ensure!(
            left == wanted,
            "{when}, the cloud's firewalls are {wanted:?}",
            "they are {left:?}"
        );
        Ok(())
    }

    /// What bills under that name; `None` where there is no ledger.
    pub(crate) async fn billing(&self, name: &str) -> Verdict<Option<Vec<String>>> {
        Ok(self.ledger().await?.map(|ledger| billed(&ledger, Some(name))))
    }

    pub(crate) async fn expect_released(&self, name: &str) -> Verdict {
        if name.is_empty() {
            return Ok(());
        }
        let left = self.billing(name).await?.unwrap_or_default();
        ensure!(
            left.is_empty(),
            "once a machine is called gone, nothing of it bills",
            "these do: {left:?}"
        );
        Ok(())
    }
}
