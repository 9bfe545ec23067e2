//! Single calls of the interface, repeated until they answer. Scenarios use these and not the life
//! cycle: they judge what a driver itself says, and a recording fixes which calls they make.

use std::time::Duration;

use geass_machines::address;
use geass_model::{
    Created, Deletion, Error, ErrorKind, ListRequest, Machine, MachineRef, Name, Result, State,
};
use tokio::time::Instant;

use super::{Harness, Node};
use crate::verdict::{Expect, Verdict, describe, ensure, failed};

const PATIENCE: Duration = Duration::from_secs(20 * 60);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CLEAN_UP_ROUNDS: usize = 5;

/// Growing pauses, until patience runs out.
pub(crate) struct Waiting<'a> {
    harness: &'a Harness,
    next: Duration,
    until: Instant,
}

impl Waiting<'_> {
    /// False once it is time to give up.
    pub(crate) async fn again(&mut self, at_least: Option<Duration>) -> bool {
        if Instant::now() >= self.until {
            return false;
        }
        self.harness.pause(self.next.max(at_least.unwrap_or_default())).await;
        // A sweep in real time has hundreds of these waits.
        let growth = if self.harness.is_disposable { 1.3 } else { 3.0 };
        self.next = self.next.mul_f64(growth).min(LONGEST_PAUSE);
        true
    }
}

impl Harness {
    pub(crate) fn waiting(&self) -> Waiting<'_> {
        Waiting { harness: self, next: FIRST_PAUSE, until: Instant::now() + PATIENCE }
    }

    /// Runs one call. If the host dies in it, a new one starts.
    pub(crate) async fn once<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            biased;
            () = self.wire.host_died.notified() => None,
            outcome = call => Some(outcome),
        };
        let outcome = outcome.unwrap_or_else(|| {
            let _ = self.restart();
            Err(Error::new(ErrorKind::OutcomeUnknown, "the host died"))
        });
        if let Err(error) = &outcome {
            self.shown.borrow_mut().push(error.message.clone());
        }
        outcome
    }

    /// Repeats a call while its failure is temporary.
    pub(crate) async fn patiently<T>(&self, call: impl AsyncFn() -> Result<T>) -> Result<T> {
        let mut waiting = self.waiting();
        loop {
            match call().await {
                Err(error)
                    if error.kind.is_temporary() && waiting.again(error.retry_after).await => {}
                outcome => return outcome,
            }
        }
    }

    pub(super) fn note_asked(&self, node: &Node) {
        let (request, mut asked) = (&node.request, self.asked.borrow_mut());
        asked.entry(node.name().into()).or_default().insert(request.cluster.clone());
        self.regions.borrow_mut().extend(request.region.clone());
    }

    pub(crate) async fn create_once(&self, node: &Node) -> Result<Created> {
        self.resume_once(node, None).await
    }

    /// A create with the id that an earlier one gave, if the caller knows it.
    pub(crate) async fn resume_once(&self, node: &Node, id: Option<&str>) -> Result<Created> {
        self.note_asked(node);
        let (request, mut attempt) = (&node.request, node.saved.borrow().attempt.clone());
        let key = attempt.key.clone();
        let save = |attempt| {
            node.saved.borrow_mut().attempt = attempt;
            std::future::ready(Ok(()))
        };
        let outcome = self.once(self.connection().resume(request, id, &mut attempt, save)).await;
        if attempt.key != key {
            // The host's new key is truly random at a real cloud, and a replay needs the same one.
            node.saved.borrow_mut().attempt = self.new_attempt();
        }
        outcome
    }

    /// Creates until the machine is whole, or the cloud refuses.
    pub(crate) async fn create(&self, node: &Node) -> Result<Created> {
        let mut waiting = self.waiting();
        loop {
            let created = self.patiently(async || self.create_once(node).await).await?;
            if !created.machine.incomplete || created.machine.failure.is_some() {
                return Ok(created);
            }
            if !waiting.again(None).await {
                return Err(Error::new(
                    ErrorKind::DriverFault,
                    "the machine is still incomplete after 20 minutes",
                ));
            }
        }
    }

    pub(crate) fn reference(&self, node: &Node, machine: &Machine) -> MachineRef {
        let reference = MachineRef::new(&machine.id, node.request.cluster.clone());
        reference.created_at(
            machine.created_at.unwrap_or_else(|| node.saved.borrow().attempt.started_at),
        )
    }

    pub(crate) async fn get_once(&self, machine: &MachineRef) -> Result<Machine> {
        self.once(self.connection().get(machine)).await
    }

    pub(crate) async fn get(&self, machine: &MachineRef) -> Result<Machine> {
        self.patiently(async || self.get_once(machine).await).await
    }

    /// Looks until the machine runs with an address, or has come to some other end.
    pub(crate) async fn await_outcome(
        &self,
        node: &Node,
        mut machine: Machine,
    ) -> Verdict<Machine> {
        let reference = self.reference(node, &machine);
        let mut waiting = self.waiting();
        loop {
            let reachable =
                machine.public_ipv4.is_some() || address(&node.request, &machine).is_some();
            let over = machine.failure.is_some() || machine.state == State::Gone;
            if over || (machine.state == State::Running && reachable) || !waiting.again(None).await
            {
                return Ok(machine);
            }
            machine = if machine.incomplete {
                self.create(node).await.must("create, repeated for an incomplete machine")?.machine
            } else {
                self.get(&reference).await.must("get")?
            };
            ensure!(
                machine.id == reference.id,
                "a machine's id keeps one spelling",
                "{} became {}",
                reference.id,
                machine.id
            );
        }
    }

    pub(crate) async fn await_running(&self, node: &Node, machine: Machine) -> Verdict<Machine> {
        let machine = self.await_outcome(node, machine).await?;
        ensure!(
            machine.state == State::Running && machine.failure.is_none(),
            "the machine comes to run, and is never reported as gone or failed on the way",
            "it is {machine:?}"
        );
        Ok(machine)
    }

    /// Creates the node's machine and waits until it runs.
    pub(crate) async fn launch(&self, node: &Node) -> Verdict<Machine> {
        let created = self.create(node).await.must("create")?;
        ensure!(
            !created.adopted,
            "an attempt's own machine is not reported as adopted",
            "{} was",
            node.name()
        );
        self.await_running(node, created.machine).await
    }

    /// Launches side by side.
    pub(crate) async fn launch_all(&self, nodes: &[Node]) -> Verdict<Vec<Machine>> {
        futures_util::future::join_all(nodes.iter().map(|node| self.launch(node)))
            .await
            .into_iter()
            .collect()
    }

    pub(crate) fn listing(&self, cluster: &Name) -> ListRequest {
        let mut request = ListRequest::new(cluster.clone());
        request.regions = self.regions.borrow().iter().cloned().collect();
        request
    }

    pub(crate) async fn list_once(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        self.once(self.connection().list(request)).await
    }

    pub(crate) async fn list(&self, request: &ListRequest) -> Verdict<Vec<Machine>> {
        self.patiently(async || self.list_once(request).await).await.must("list")
    }

    /// Expects exactly these machines in the listing, once the lag has passed.
    pub(crate) async fn expect_listed(
        &self,
        request: &ListRequest,
        machines: &[&Machine],
    ) -> Verdict<Vec<Machine>> {
        self.let_lag_pass().await;
        let listed = self.list(request).await?;
        let (wanted, got) = (names_and_ids(machines.iter().copied()), names_and_ids(&listed));
        ensure!(wanted == got, "list gives {wanted:?}", "it gave {got:?}");
        Ok(listed)
    }

    /// One delete. If it says `gone`, nothing of that name may bill.
    pub(crate) async fn delete_once(
        &self,
        machine: &MachineRef,
        name: &str,
    ) -> Verdict<Result<Deletion>> {
        let outcome = self.once(self.connection().delete(machine)).await;
        if outcome == Ok(Deletion::Gone) {
            self.expect_released(name).await?;
        }
        Ok(outcome)
    }

    /// Deletes until the machine is gone.
    pub(crate) async fn delete(&self, machine: &MachineRef, name: &str) -> Verdict {
        const EXPECTED: &str = "delete, repeated, comes to say `gone`";
        let mut waiting = self.waiting();
        loop {
            match self.delete_once(machine, name).await? {
                Ok(Deletion::Gone) => return Ok(()),
                Ok(Deletion::InProgress) if waiting.again(None).await => {}
                Ok(Deletion::InProgress) => {
                    return failed(EXPECTED, "it was still in progress after 20 minutes");
                }
                Err(error)
                    if error.kind.is_temporary() && waiting.again(error.retry_after).await => {}
                Err(error) => return failed(EXPECTED, describe(&error)),
            }
        }
    }

    /// Removes all that was ever made, by `list` and `delete` alone.
    pub(crate) async fn clean_up(&self) -> Verdict {
        let clusters = self.clusters();
        if !clusters.is_empty() {
            self.let_lag_pass().await;
        }
        for cluster in &clusters {
            for round in 1.. {
                let listed = self.list(&self.listing(cluster)).await?;
                if listed.is_empty() {
                    break;
                }
                ensure!(
                    round <= CLEAN_UP_ROUNDS,
                    "a machine that is gone leaves the list",
                    "it still has {:?}",
                    names_and_ids(&listed)
                );
                // All are asked first, so that they go side by side. Two entries may share a name, so
                // the bill is checked once all are gone.
                let references: Vec<MachineRef> =
                    listed.iter().map(|it| MachineRef::new(&it.id, cluster.clone())).collect();
                for reference in references.iter().skip(1) {
                    let _ = self.delete_once(reference, "").await?;
                }
                for reference in &references {
                    self.delete(reference, "").await?;
                }
                self.let_lag_pass().await;
            }
        }
        Ok(())
    }
}

pub(crate) fn names_and_ids<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> Vec<String> {
    let mut all: Vec<String> =
        machines.into_iter().map(|machine| format!("{} ({})", machine.name, machine.id)).collect();
    all.sort();
    all
}
