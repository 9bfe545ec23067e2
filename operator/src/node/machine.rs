//! A node whose machine Geass makes: its phases and their time limits.

use std::time::Duration;

use geass_model::{Machine, State};
use geass_resources::{CloudSpec, CloudStatus, NodePhase};

use super::create::problem_of;
use super::{AT_ONCE, Halt, Next, Pass, Step, machine_ref};
use crate::{Operator, locked};

/// Both count from when the machine was asked for.
const RUNNING_LIMIT: Duration = Duration::from_secs(10 * 60);
const SSH_LIMIT: Duration = Duration::from_secs(18 * 60);

impl Operator {
    /// Whether a listing has cast doubt on the node's machine since this was last asked.
    pub(super) fn take_doubt(&self, node: &str) -> bool {
        locked(&self.doubted).remove(node)
    }
}

impl Pass<'_> {
    pub(super) async fn advance_machine(&mut self, spec: &CloudSpec) -> Step<Next> {
        match self.status.phase {
            NodePhase::Failed | NodePhase::Deleting => Ok(None),
            NodePhase::Pending | NodePhase::Creating => {
                let step = self.bring_up(spec).await;
                step.map_err(|halt| self.apply_time_limit(halt))
            }
            NodePhase::Joining => {
                if self.operator.take_doubt(&self.name) && !self.is_up() {
                    let machine = self.read_machine(spec).await?;
                    if self.is_lost(&machine) {
                        return self.replace(&loss(&machine)).await;
                    }
                }
                self.await_registration().await
            }
            NodePhase::Ready => self.keep_machine(spec).await,
        }
    }

    pub(super) fn record(&mut self) -> Step<&mut CloudStatus> {
        self.status.cloud.as_mut().ok_or(Halt::Fail("the status has no record of a machine".into()))
    }

    async fn bring_up(&mut self, spec: &CloudSpec) -> Step<Next> {
        let machine = self.made_machine(spec).await?;
        self.take_in(&machine)?;
        if self.is_lost(&machine) {
            return self.lost_on_the_way(&machine).await;
        }
        if machine.state != State::Running || machine.incomplete {
            let state = machine.state;
            return Err(
                self.wait(format!("waiting for the provider to start the machine (state {state})"))
            );
        }
        self.status.problem_since = None;
        let target = self.machine_target().await?;
        let cluster = self.ready_cluster().await?;
        self.open_access(&cluster).await?;
        if self.status.installed_at.is_none()
            && let Err(failure) = self.install(&cluster, &target).await?
        {
            return Err(match failure.unreachable {
                true => self.wait(format!(
                    "waiting for the machine to accept SSH while it finishes its first boot: {failure}"
                )),
                false => Halt::Fail(failure.message),
            });
        }
        self.await_registration().await
    }

    /// A known machine is read before its create is repeated. If it were lost, the repeat would make
    /// another, and what the first left would be forgotten with its id.
    async fn made_machine(&mut self, spec: &CloudSpec) -> Step<Machine> {
        let known = self.status.cloud.as_ref().filter(|it| it.instance_id.is_some());
        if let Some(incomplete) = known.map(|it| it.incomplete) {
            let machine = self.ask_for_machine(spec).await?;
            if !incomplete || self.is_lost(&machine) {
                return Ok(machine);
            }
        }
        self.create(spec).await
    }

    /// A limit ends a wait, and never a step: after a long outage a machine still gets its try.
    fn apply_time_limit(&self, halt: Halt) -> Halt {
        let (message, wait) = match halt {
            Halt::Fail(message) | Halt::Wait(message, _) if self.holds_data() => {
                return self.hold(message);
            }
            Halt::Wait(message, wait) => (message, wait),
            other => return other,
        };
        let record = self.status.cloud.as_ref();
        let running =
            record.is_some_and(|it| it.state == Some(State::Running)) && self.address().is_some();
        let (limit, what) = match running {
            true => (SSH_LIMIT, "did not accept SSH within 18"),
            false => (RUNNING_LIMIT, "was not running with an address within 10"),
        };
        let accepted_at =
            record.and_then(|it| it.accepted_at).filter(|_| self.status.problem.is_none());
        match self.operator.time_left(
            accepted_at.max(self.status.phase_since).unwrap_or(self.phase_since()),
            limit,
        ) {
            Some(left) => Halt::Wait(message, wait.min(left)),
            None => Halt::Fail(format!("the machine {what} minutes: {message}")),
        }
    }

    /// The cloud accepted the machine, and then failed it or took it back.
    async fn lost_on_the_way(&mut self, machine: &Machine) -> Step<Next> {
        let Some(failure) = &machine.failure else {
            if self.operator.has_passed(self.phase_since(), SSH_LIMIT) && !self.holds_data() {
                return Err(Halt::Fail(format!("{} before it became a node", loss(machine))));
            }
            return self.replace(&loss(machine)).await;
        };
        let message = format!("the cloud failed the machine: {}", failure.message);
        match problem_of(failure.kind) {
            _ if self.status.ready_at.is_some() => self.replace(&message).await,
            Some(problem) => {
                self.record()?.releasing = true;
                Err(self.wait_for_room(problem, message))
            }
            None => Err(Halt::Fail(message)),
        }
    }

    /// Has the machine released, and then another made for the same node.
    pub(super) async fn replace(&mut self, why: &str) -> Step<Next> {
        self.record()?.releasing = true;
        self.enter(NodePhase::Creating, format!("replacing the machine: {why}"));
        self.save().await?;
        self.operator.warn(&self.node, "Replacing", why).await;
        Ok(AT_ONCE)
    }

    pub(super) async fn read_machine(&mut self, spec: &CloudSpec) -> Step<Machine> {
        let machine = self.ask_for_machine(spec).await?;
        self.take_in(&machine)?;
        Ok(machine)
    }

    async fn ask_for_machine(&mut self, spec: &CloudSpec) -> Step<Machine> {
        let cloud = self.operator.cloud(&spec.connection_ref).map_err(|why| self.hold(why))?;
        let known = machine_ref(self.record()?);
        let known = known.ok_or(Halt::Fail("the status has no id of a machine".to_owned()))?;
        let machine = cloud.get(&known).await;
        machine.map_err(|error| self.hold_for("reading the machine", &error))
    }

    /// It will not run again. A failed machine may yet be repaired, which matters if it holds data.
    pub(super) fn is_lost(&self, machine: &Machine) -> bool {
        matches!(machine.state, State::Gone | State::Terminating)
            || (machine.failure.is_some() && machine.state != State::Running && !self.holds_data())
    }

    fn take_in(&mut self, machine: &Machine) -> Step {
        let incomplete = machine.incomplete && !self.is_lost(machine);
        let record = self.record()?;
        (record.state, record.incomplete) = (Some(machine.state), incomplete);
        record.public_ipv4 = machine.public_ipv4.map(|address| address.to_string());
        record.private_ipv4 = machine.private_ipv4.map(|address| address.to_string());
        Ok(())
    }
}

pub(super) fn loss(machine: &Machine) -> String {
    let reason = machine.failure.as_ref().map(|failure| format!(" ({})", failure.message));
    format!("machine {} is {}{}", machine.id, machine.state, reason.unwrap_or_default())
}
