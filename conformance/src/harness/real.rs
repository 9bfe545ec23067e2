//! What the suite asks a real cloud for itself, by a connection with no faults and no recorder.

use std::collections::BTreeSet;
use std::time::Duration;

use geass_model::firewall::{Firewall, FirewallRequest};
use geass_model::{Deletion, Machine, Name, State};

use super::Harness;
use crate::info::{Billed, Ledger};
use crate::verdict::{Expect, Verdict};

const REMOVAL_TRIES: usize = 12;

fn billed(machine: Machine) -> Billed {
    let kind = if machine.state == State::Terminating { "remainder" } else { "machine" };
    Billed { kind: kind.into(), id: machine.id.into(), name: Some(machine.name) }
}

impl Harness {
    pub(super) fn clusters(&self) -> BTreeSet<Name> {
        self.asked.borrow().values().flatten().cloned().collect()
    }

    /// At a disposable endpoint, `list` stands for the ledger.
    pub(super) async fn listed_ledger(&self) -> Verdict<Option<Ledger>> {
        let Some(observer) = self.observer.as_ref().filter(|_| self.is_disposable) else {
            return Ok(None);
        };
        let mut ledger = Ledger::default();
        for cluster in self.clusters() {
            let listed = self.patiently(async || observer.list(&self.listing(&cluster)).await);
            ledger.billing.extend(listed.await.must("list")?.into_iter().map(billed));
        }
        Ok(Some(ledger))
    }

    /// A firewall costs nothing, so one that stays is no failure. But an account may have few.
    pub(super) async fn remove_shared_firewalls(&self) {
        let Some(observer) = &self.observer else { return };
        let mut regions = Vec::from_iter(self.regions.borrow().iter().cloned().map(Some));
        regions.resize(regions.len().max(1), None);
        for cluster in self.clusters() {
            let shared = Firewall { name: None, rules: Vec::new() };
            let mut request = FirewallRequest::new(cluster, shared);
            request.settings.clone_from(&self.info.settings);
            for region in &regions {
                request.region.clone_from(region);
                for _ in 0..REMOVAL_TRIES {
                    match observer.remove_firewall(&request).await {
                        Ok(Deletion::InProgress) => {}
                        Err(error) if error.kind.is_temporary() => {}
                        _ => break,
                    }
                    self.pause(Duration::from_secs(5)).await;
                }
            }
        }
    }
}
