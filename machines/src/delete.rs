//! Towards nothing of a name billing, now or once a late request takes effect.

use geass_model::{
    Deletion, Error, ErrorKind, Machine, MachineRef, Result, State, Unanswered, labels,
};

use crate::cloud::Cloud;
use crate::outcome::{Call, Step, Stop, Wait};
use crate::record::{Place, Record, Stage, Store, save};

/// What becomes of a second machine that the record's attempt made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twins {
    Delete,
    /// For a person who chose one of the two by its id.
    Keep,
}

pub(crate) async fn gone(
    cloud: &impl Cloud,
    store: &mut impl Store,
    record: &mut Record,
    place: &Place,
    twins: Twins,
) -> Result<Step, Stop> {
    let stage = std::mem::replace(&mut record.stage, Stage::Deleting);
    let mut gone = Machine::default();
    (gone.id, gone.state) = (record.id().unwrap_or_default().to_owned(), State::Gone);
    gone.name = place.name.as_ref().map(ToString::to_string).unwrap_or_default();
    if !record.may_bill() {
        return Ok(Step::Done(gone));
    }
    record.correct_times(cloud.connection().now());

    match delete_recorded(cloud, store, record, place).await {
        Ok(Deletion::Gone) => {}
        Ok(Deletion::InProgress) => return Ok(Step::Retry(Wait::Deletion)),
        Err(Stop(call, error)) => {
            // A machine that the cloud will not delete is still good to use.
            if !error.kind.is_temporary() && !error.may_have_written {
                record.stage = stage;
            }
            return Err(Stop(call, error));
        }
    }
    let Some(name) = &place.name else { return Ok(Step::Done(gone)) };

    // Taken first: only a listing that began after the wait ended proves anything.
    let unsettled = cloud.connection().unsettled(&place.cluster, name, &mut record.attempt);
    let mut left = match find(cloud, place).await {
        // The cloud has no such region, so nothing was ever made there.
        Err(error) if error.kind == ErrorKind::Invalid && !record.written => Vec::new(),
        found => found.map_err(|error| Stop(Call::List, error))?,
    };
    left.retain(|machine| belongs_to(record, machine, twins));
    for machine in left {
        let mut listed = MachineRef::new(&machine.id, place.cluster.clone());
        if machine.state != State::Terminating {
            record.accept_found(&machine, cloud.connection().now());
            cloud.connection().note_machine(&place.cluster, &machine, &mut record.attempt);
            // A listing may show a new machine before a delete finds it.
            listed.created_at = record.machine.as_ref().map(|it| it.accepted_at);
        }
        if delete(cloud, store, record, place, &listed).await? == Deletion::InProgress {
            return Ok(Step::Retry(Wait::Deletion));
        }
    }
    let is_answered = record.machine.is_some() && record.attempt.unanswered.is_none();
    Ok(match is_answered || unsettled.is_zero() {
        true => Step::Done(gone),
        false => Step::Retry(Wait::LateRequest(unsettled)),
    })
}

/// All that a new listing shows under the place's name.
pub async fn find(cloud: &impl Cloud, place: &Place) -> Result<Vec<Machine>> {
    let Some(name) = &place.name else { return Ok(Vec::new()) };
    let mut machines = cloud.list(&place.list_request()).await?;
    machines.retain(|machine| machine.name == name.as_str());
    Ok(machines)
}

/// Another attempt's machine under the same name is not the record's to delete: it may hold data.
fn belongs_to(record: &Record, machine: &Machine, twins: Twins) -> bool {
    let is_twin = record.attempt.made(machine) || !machine.labels.contains_key(labels::ATTEMPT);
    record.id().map_or(record.may_have_machine(), |id| id == machine.id)
        || machine.state == State::Terminating
        || (is_twin && (twins == Twins::Delete || record.attempt.unanswered.is_some()))
}

async fn delete_recorded(
    cloud: &impl Cloud,
    store: &mut impl Store,
    record: &mut Record,
    place: &Place,
) -> Result<Deletion, Stop> {
    let Some(mut known) = record.machine_ref(&place.cluster) else { return Ok(Deletion::Gone) };
    // The listing that follows would show a machine that a stale "not found" hid.
    known.created_at.take_if(|_| record.machine.as_ref().is_some_and(|it| it.seen_running));
    delete(cloud, store, record, place, &known).await
}

async fn delete(
    cloud: &impl Cloud,
    store: &mut impl Store,
    record: &mut Record,
    place: &Place,
    machine: &MachineRef,
) -> Result<Deletion, Stop> {
    let (before, connection) = (record.attempt.clone(), cloud.connection());
    // Where ids are made from names, a late delete would hit the name's next machine.
    let is_named = place.name.as_ref().is_some_and(|name| machine.id.contains(name.as_str()));
    let landed_by = || connection.now().after(connection.late_write_limit());
    if is_named {
        // The request may wait for the rate budget before it leaves.
        record.attempt.sent_by = Some(landed_by().after(connection.call_time_limit()));
        record.attempt.unanswered = Some(Unanswered::Earlier);
    }
    save(store, record).await?;
    let deletion = cloud.delete(machine).await;
    let is_unanswered =
        |it: &Error| it.kind == ErrorKind::OutcomeUnknown && it.retry_after.is_none();
    if !deletion.as_ref().is_err_and(is_unanswered) {
        record.attempt = before;
    } else if is_named {
        record.attempt.sent_by = Some(landed_by());
    }
    deletion.map_err(|error| Stop(Call::Delete, error))
}
