//! Towards a machine that exists: however often a step is cut off, one name has one machine.

use geass_host::ReadPrices;
use geass_model::{
    CreateRequest, Created, Error, ErrorKind, Machine, Name, Offers, Result, State, unknown_name,
};
use tokio::sync::Mutex;

use crate::cloud::Cloud;
use crate::outcome::{Call, Failure, Step, Stop, Wait};
use crate::record::{Record, Stage, Store};

/// The record's machine as it is now; `None` while the record has no id.
pub async fn read(
    cloud: &impl Cloud,
    record: &mut Record,
    cluster: &Name,
) -> Result<Option<Machine>> {
    let connection = cloud.connection();
    record.correct_times(connection.now());
    let Some(known) = record.machine_ref(cluster) else { return Ok(None) };
    let machine = cloud.get(&known).await?;
    if let Some(accepted) = &mut record.machine {
        accepted.seen_running |= machine.state == State::Running;
    }
    connection.note_machine(cluster, &machine, &mut record.attempt);
    if machine.incomplete && record.stage == Stage::Created && !is_lost(&machine) {
        record.stage = Stage::Creating;
    }
    Ok(Some(machine))
}

/// Whether the cloud has failed the machine or is taking it away.
pub fn is_lost(machine: &Machine) -> bool {
    machine.failure.is_some() || matches!(machine.state, State::Gone | State::Terminating)
}

/// The address that the machine is reached on.
pub fn address(request: &CreateRequest, machine: &Machine) -> Option<std::net::Ipv4Addr> {
    if request.private_address { machine.private_ipv4 } else { machine.public_ipv4 }
}

pub(crate) async fn run(
    cloud: &impl Cloud,
    store: &mut impl Store,
    record: &mut Record,
    request: &CreateRequest,
) -> Result<Step, Stop> {
    Ok(match exist(cloud, store, record, request).await? {
        Step::Done(it) if it.state != State::Running || address(request, &it).is_none() => {
            Step::Retry(Wait::Start(it))
        }
        step => step,
    })
}

pub(crate) async fn exist(
    cloud: &impl Cloud,
    store: &mut impl Store,
    record: &mut Record,
    request: &CreateRequest,
) -> Result<Step, Stop> {
    // If a known machine were lost, a repeat would make another, and what it left would be forgotten.
    let known = read(cloud, record, &request.cluster).await.map_err(|it| Stop(Call::Get, it))?;
    let machine = match (record.stage, known) {
        (Stage::Deleting, known) => {
            let alive = known.filter(|machine| machine.state != State::Gone);
            let state = if alive.is_some() { State::Terminating } else { State::Gone };
            let mut machine = alive.unwrap_or_default();
            machine.state = state;
            machine
        }
        (stage, Some(machine)) if stage == Stage::Created || is_lost(&machine) => machine,
        _ => send(cloud, store, record, request).await.map_err(|it| Stop(Call::Create, it))?,
    };
    Ok(match machine {
        machine if is_lost(&machine) => Step::Failed(Failure::Lost(machine)),
        machine if machine.incomplete => Step::Retry(Wait::SetUp(machine)),
        machine => Step::Done(machine),
    })
}

async fn send(
    cloud: &impl Cloud,
    store: &mut impl Store,
    record: &mut Record,
    request: &CreateRequest,
) -> Result<Machine> {
    let (connection, before) = (cloud.connection(), record.clone());
    let mut attempt = before.attempt.clone();
    let answer = {
        let (store, before) = (&Mutex::new(store), &before);
        let save = |attempt: geass_model::Attempt| async move {
            // A refusal ends an attempt. If the caller dies now, nothing else shows that it wrote.
            let written = before.written || attempt.key != before.attempt.key;
            store.lock().await.save(&Record { attempt, written, ..before.clone() }).await
        };
        cloud.call("create", connection.resume(request, before.id(), &mut attempt, save)).await
    };
    record.attempt = attempt;
    let Created { machine, adopted, .. } = match answer {
        Ok(created) => created,
        Err(error) => {
            record.written = before.may_bill() || error.may_have_written;
            return Err(explain(cloud, request, error).await);
        }
    };
    record.accept(&machine, adopted, connection.now());
    record.stage = if machine.incomplete { Stage::Creating } else { Stage::Created };
    Ok(machine)
}

/// Clouds say little more than "invalid" of a size or a region that they do not have.
async fn explain(cloud: &impl Cloud, request: &CreateRequest, mut error: Error) -> Error {
    if error.kind != ErrorKind::Invalid {
        return error;
    }
    let (connection, region) = (cloud.connection(), request.region.as_deref());
    let offers = cloud.call("sizes", connection.offers(region, ReadPrices::Never)).await;
    let cause = match offers.map(Offers::into_sizes) {
        Ok(sizes) if !sizes.is_empty() && sizes.iter().all(|size| size.id != request.size) => {
            unknown_name("size", &request.size, sizes.iter().map(|size| size.id.as_str()))
        }
        Err(cause) if cause.kind == ErrorKind::Invalid && cause.message != error.message => cause,
        _ => return error,
    };
    error.message = format!("{cause}. The cloud said: {error}");
    error
}
