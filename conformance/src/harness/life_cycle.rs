//! Runs the life cycle that the command line and the operator run, and dies when the host does.

use std::cell::RefCell;

use geass_host::Connection;
use geass_machines::{Cloud, Failure, Goal, Place, Record, Step, Store, Twins, Wait, step};
use geass_model::{Deletion, Machine, MachineRef, Result};

use super::{Harness, Node};
use crate::verdict::{Verdict, describe, ensure, failed};

impl Store for &Node {
    async fn save(&mut self, record: &Record) -> Result<()> {
        self.saved.replace(record.clone());
        Ok(())
    }
}

/// The life cycle looks again after a delete, which must not hide a driver's false `gone`.
struct Audited<'a> {
    harness: &'a Harness,
    node: &'a Node,
    verdict: RefCell<Verdict>,
}

impl Cloud for Audited<'_> {
    fn connection(&self) -> Connection {
        self.harness.connection()
    }

    async fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let deletion = self.connection().delete(machine).await?;
        // Where a create was given up or landed late, several things may share the name.
        let is_alone = self.node.saved.borrow().machine.as_ref().is_some_and(|it| it.seen_running)
            && !self.harness.wire.has_been_late();
        if deletion == Deletion::Gone && is_alone {
            let released = self.harness.expect_released(self.node.name()).await;
            drop(self.verdict.replace_with(|earlier| earlier.clone().and(released)));
        }
        Ok(deletion)
    }
}

impl Harness {
    /// One step from the saved record. `None` if the host died in it.
    pub(crate) async fn step(&self, node: &Node, goal: Goal<'_>) -> Verdict<Option<Step>> {
        self.note_asked(node);
        let cloud = Audited { harness: self, node, verdict: RefCell::new(Ok(())) };
        let (mut store, mut record) = (node, node.saved.borrow().clone());
        let taken = self.once(async { Ok(step(&cloud, &mut store, &mut record, goal).await) });
        let taken = taken.await.ok();
        if let Some(Step::Retry(Wait::Error(_, error)) | Step::Failed(Failure::Error(_, error))) =
            &taken
        {
            self.note_shown(error.message.clone());
        }
        cloud.verdict.into_inner().map(|()| taken)
    }

    pub(crate) async fn reach(&self, node: &Node, goal: Goal<'_>) -> Verdict<Machine> {
        let expected = match goal {
            Goal::Exist(_) => "create, repeated, comes to give a whole machine",
            Goal::Run(_) => "the machine comes to run, and is never reported as gone or failed",
            Goal::Gone(..) => "delete, repeated, comes to say `gone`",
        };
        let mut waiting = self.waiting();
        loop {
            let known = node.saved.borrow().id().map(str::to_owned);
            let wait = match self.step(node, goal).await? {
                Some(Step::Done(machine)) => {
                    let is_same = known.as_ref().is_none_or(|id| *id == machine.id);
                    ensure!(
                        is_same,
                        "a machine's id keeps one spelling",
                        "{known:?} became {}",
                        machine.id
                    );
                    return Ok(machine);
                }
                Some(Step::Failed(Failure::Error(_, error))) => {
                    return failed(expected, describe(&error));
                }
                Some(Step::Failed(Failure::Lost(it))) => {
                    return failed(expected, format!("it is {it:?}"));
                }
                Some(Step::Retry(wait)) => Some(wait),
                None => None,
            };
            if !waiting.again(wait.as_ref().map(|wait| wait.pause(Default::default()))).await {
                return failed(expected, format!("after 20 minutes it was at {wait:?}"));
            }
        }
    }

    pub(crate) async fn bring_up(&self, node: &Node) -> Verdict<Machine> {
        let machine = self.reach(node, Goal::Run(&node.request)).await?;
        let is_adopted = node.saved.borrow().machine.as_ref().is_some_and(|it| it.adopted);
        ensure!(!is_adopted, "the attempt's own machine is not reported as adopted", "it was");
        Ok(machine)
    }

    /// Once the life cycle says that the name is gone, nothing of it may bill, now or later.
    pub(crate) async fn tear_down(&self, node: &Node) -> Verdict {
        self.reach(node, Goal::Gone(&Place::from(&node.request), Twins::Delete)).await?;
        self.expect_released(node.name()).await
    }
}
