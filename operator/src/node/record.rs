//! A node's status as the store of its machine's record.

use geass_machines::{Accepted, Call, Failure, Goal, Place, Record, Stage, Step, Store, Wait};
use geass_model::{Error, ErrorKind, Machine, State};
use geass_resources::{CloudStatus, GeassNode, Requester, Timeouts, label_value, marks};
use kube::ResourceExt;

use super::context::{Context, Halt, Result};
use super::time_limit;
use crate::cloud::Cloud;
use crate::store;

/// The node's record, and where its machine is looked for.
pub(crate) fn recorded(node: &GeassNode) -> Option<(Place, Record)> {
    node.machine().map(|status| (place_of(&node.name_any(), status), record_of(status)))
}

pub(super) fn place_of(name: &str, status: &CloudStatus) -> Place {
    let regions = status.region.iter().cloned().collect();
    Place { cluster: status.cluster.clone(), name: name.parse().ok(), regions }
}

pub(crate) fn record_of(status: &CloudStatus) -> Record {
    let machine = status.instance_id.clone().map(|id| Accepted {
        id,
        accepted_at: status.accepted_at.unwrap_or(status.attempt.started_at),
        adopted: status.adopted,
        seen_running: status.state == Some(State::Running),
    });
    let stage = match &machine {
        _ if status.releasing => Stage::Deleting,
        Some(_) if !status.incomplete => Stage::Created,
        _ => Stage::Creating,
    };
    Record { stage, attempt: status.attempt.clone(), machine, written: status.written }
}

fn write(record: &Record, status: &mut CloudStatus) {
    status.attempt.clone_from(&record.attempt);
    status.instance_id = record.id().map(str::to_owned);
    status.accepted_at = record.machine.as_ref().map(|machine| machine.accepted_at);
    status.adopted = record.machine.as_ref().is_some_and(|machine| machine.adopted);
    status.written = record.written;
    status.incomplete = record.stage == Stage::Creating && record.machine.is_some();
    status.releasing = record.stage == Stage::Deleting;
}

fn observe(machine: &Machine, status: &mut CloudStatus) {
    // A status from an older etcd may only now learn of a machine that has long been running.
    let age = machine.created_at.zip(status.accepted_at).map(|(made, found)| found.since(made));
    status.adopted |= age > Some(Timeouts::DEFAULT.longest_phase);
    status.state = Some(machine.state);
    status.public_ipv4 = machine.public_ipv4.map(|address| address.to_string());
    status.private_ipv4 = machine.private_ipv4.map(|address| address.to_string());
    status.provider_id = machine.provider_id.clone().or(status.provider_id.take());
    // Where the cloud chose the place.
    let region = Some(&machine.region).filter(|it| !it.is_empty() && status.region.is_none());
    for (key, value) in [(marks::REGION, region), (marks::ZONE, machine.zone.as_ref().or(region))] {
        status.labels.extend(value.map(|value| (key.to_owned(), label_value(value))));
    }
}

/// One step of the life cycle, with what it saw of the machine put in the status.
pub(super) async fn step(cx: &mut Context<'_>, cloud: &Cloud, goal: Goal<'_>) -> Result<Step> {
    let (mut record, name) = (record_of(cx.machine()?), cx.name.clone());
    // A listing may lag or lack states, so it is no ground for failing a node.
    let is_late = matches!(goal, Goal::Run(_))
        && time_limit::has_passed(cx)
        && cx.may_destroy(Requester::Operator).is_ok();
    let mut store = StatusStore { cx, failure: None };
    let Some(step) = cloud.step(&name, &mut store, &mut record, goal, is_late).await else {
        return Ok(Step::Retry(unchanged(cx.machine()?, goal)));
    };
    if let (Step::Failed(Failure::Error(Call::Save, _)), Some(error)) = (&step, store.failure) {
        return Err(error.into());
    }
    if let Some(machine) = step.machine() {
        observe(machine, cx.machine()?);
    } else if step == Step::Retry(Wait::Deletion) {
        cx.machine()?.state = Some(State::Terminating);
    }
    Ok(step)
}

/// What the node was waiting for at its last step.
fn unchanged(status: &CloudStatus, goal: Goal<'_>) -> Wait {
    let mut machine = Machine::default();
    machine.state = status.state.unwrap_or_default();
    match goal {
        Goal::Gone(..) => Wait::Deletion,
        _ if status.incomplete => Wait::SetUp(machine),
        _ => Wait::Start(machine),
    }
}

pub(super) async fn read(cx: &mut Context<'_>, cloud: &Cloud) -> Result<Machine> {
    let status = cx.machine()?;
    let (mut record, cluster) = (record_of(status), status.cluster.clone());
    let machine = geass_machines::read(cloud, &mut record, &cluster).await;
    let machine = machine.map_err(|error| hold(cx, &Wait::Error(Call::Get, error)))?;
    let mut machine = machine.ok_or(Halt::Fail("the status has no id of a machine".to_owned()))?;
    if machine.state == State::Gone {
        // A status from an older etcd names a machine that has since been replaced.
        let place = place_of(&cx.name.clone(), cx.machine()?);
        let found = geass_machines::find(cloud, &place).await;
        let found = found.map_err(|error| hold(cx, &Wait::Error(Call::List, error)))?;
        let is_next = |it: &Machine| it.state != State::Terminating && it.id != machine.id;
        if let Some(next) = found.into_iter().find(is_next) {
            record.accept_found(&next, cx.operator.now());
            machine = next;
        }
    }
    write(&record, cx.machine()?);
    observe(&machine, cx.machine()?);
    Ok(machine)
}

/// A call that failed says nothing about the machine, so no time limit applies.
pub(super) fn hold(cx: &Context<'_>, wait: &Wait) -> Halt {
    Halt::Hold(wait.to_string(), wait.pause(cx.poll()))
}

struct StatusStore<'a, 'o> {
    cx: &'a mut Context<'o>,
    failure: Option<store::Error>,
}

impl StatusStore<'_, '_> {
    async fn put(&mut self, record: &Record) -> store::Result<()> {
        let cx = &mut *self.cx;
        let known = cx.status.cloud.as_ref().and_then(|status| status.instance_id.as_ref());
        let new = record.machine.as_ref().filter(|it| Some(&it.id) != known);
        let new = new.filter(|_| record.stage != Stage::Deleting);
        if let Some(new) = new {
            cx.status.problem = None;
            // A restored node's machine was gone, and this one is not the node that the backup knew.
            if !new.adopted {
                cx.forget_kubernetes_node().await?;
            }
        }
        cx.status.cloud.iter_mut().for_each(|status| write(record, status));
        cx.save().await?;
        if let Some(Accepted { id, adopted, .. }) = new {
            let how = if *adopted { "found" } else { "created" };
            cx.operator.note(&cx.node, "Machine", &format!("{how} machine {id}")).await;
        }
        Ok(())
    }
}

impl Store for StatusStore<'_, '_> {
    async fn save(&mut self, record: &Record) -> geass_model::Result<()> {
        self.put(record).await.map_err(|error| {
            Error::new(ErrorKind::Unavailable, self.failure.insert(error).to_string())
        })
    }
}
