//! From a node's spec to a machine that runs with an address.

use geass_machines::{Call, Failure, Goal, Step, Wait};
use geass_model::{CreateRequest, ErrorKind, Machine, State};
use geass_resources::{CloudSpec, NodePhase, Problem, Requester, marks};
use tokio::time::Instant;

use super::context::{Context, Halt, Result};
use super::{access, keys, record, request, restore, termination, time_limit};
use crate::cloud::Cloud;
use crate::operator::SecretData;

pub(super) async fn launch(cx: &mut Context<'_>, spec: &CloudSpec) -> Result {
    let (operator, secret_name) = (cx.operator, marks::host_key_secret(&cx.name));
    let secret = operator.secret(&secret_name).await?;
    let is_sent =
        cx.status.cloud.as_ref().is_some_and(|it| record::record_of(it).may_have_machine());
    let cloud = match is_sent {
        true => operator.cloud(&spec.connection_ref),
        false => operator.cloud_to_create(&spec.connection_ref),
    };
    let cloud = cloud.map_err(|why| cx.hold(why))?;
    let request = match secret.as_ref().and_then(keys::stored_request) {
        _ if !is_sent => prepare(cx, &cloud, spec, secret.as_ref()).await?,
        Some(stored) => stored,
        None => {
            if cx.machine()?.instance_id.is_some() {
                let machine = record::read(cx, &cloud).await?;
                if termination::is_lost(cx, &machine) {
                    return Err(lost(cx, &machine).await);
                }
            }
            return Err(cx.wait(format!("cannot log in: Secret {secret_name} is missing")));
        }
    };

    let status = cx.machine()?;
    let runs = status.state == Some(State::Running) && !status.incomplete;
    // The connection's listing watches a machine that runs, and asks for a read if that changes.
    if !operator.take_recheck_flag(&cx.name) && runs && cx.address().is_some() {
        return Ok(());
    }

    let asked_at = Instant::now();
    match record::step(cx, &cloud, Goal::Run(&request)).await? {
        Step::Done(_) => {}
        Step::Failed(Failure::Lost(machine)) if termination::is_lost(cx, &machine) => {
            return Err(lost(cx, &machine).await);
        }
        Step::Failed(Failure::Lost(machine)) if machine.state == State::Running => {}
        Step::Failed(Failure::Lost(machine)) => {
            return Err(cx.wait(Wait::Start(machine).to_string()));
        }
        Step::Retry(Wait::Error(call, error)) if error.kind == ErrorKind::Throttled => {
            return Err(time_limit::hold_throttled(cx, asked_at, &call.to_string(), &error));
        }
        Step::Retry(Wait::Error(call, error)) | Step::Failed(Failure::Error(call, error)) => {
            let (kind, wait) = (error.kind, Wait::Error(call, error));
            return Err(match problem_of(kind) {
                _ if call != Call::Create => record::hold(cx, &wait),
                Some(problem) => wait_for_room(cx, problem, &wait.to_string()),
                // A size that is retired, or not sold in the region.
                None if kind == ErrorKind::Invalid && has_fallback(cx, spec) => {
                    wait_for_room(cx, Problem::Capacity, &wait.to_string())
                }
                None if kind.is_temporary() || kind == ErrorKind::DriverFault => {
                    Halt::Wait(wait.to_string(), wait.pause(cx.poll()))
                }
                None => Halt::Fail(wait.to_string()),
            });
        }
        Step::Retry(wait) => return Err(cx.wait(wait.to_string())),
    }
    cx.status.problem_since = None;
    Ok(())
}

/// Stores a new request, for a node of which no machine can exist.
async fn prepare(
    cx: &mut Context<'_>,
    cloud: &Cloud,
    spec: &CloudSpec,
    secret: Option<&SecretData>,
) -> Result<CreateRequest> {
    let cluster = cx.ready_cluster().await?;
    cx.check_pool_has_room()?;
    cx.check_name_is_free()?;
    access::check_can_open(cx, &cluster)?;
    let (login, host_key) = (keys::login_key(cx).await?, keys::key_pair_or_new(cx, secret)?);
    let request = request::make(cx, cloud, &cluster, spec, login.public, &host_key).await?;

    let fresh =
        restore::new_status(cx, request.cluster.clone(), request.region.clone(), &request.size);
    let status = cx.status.cloud.get_or_insert(fresh.clone());
    if status.written && (status.region != fresh.region || status.cluster != fresh.cluster) {
        // A refused try may have left a part behind, which must go before that place is forgotten.
        cx.condemn(Requester::Operator).map_err(|hold| cx.held("its region has changed", &hold))?;
        return Err(cx.wait("clearing what was left in the earlier region"));
    }
    (status.region, status.size, status.cluster) = (fresh.region, fresh.size, fresh.cluster);
    status.firewall = fresh.firewall;
    status.labels = request::machine_labels(
        cloud.connection.manifest(),
        request.region.as_deref(),
        &request.size,
        request.spot,
    );
    if cx.status.phase != NodePhase::Creating {
        cx.enter(NodePhase::Creating, "creating the machine");
    }
    // The status comes first: a Secret without one is read as a restored backup.
    cx.save().await?;
    if secret.and_then(keys::stored_request).as_ref() != Some(&request) {
        keys::store_request(cx, secret, &host_key, &request).await?;
    }
    Ok(request)
}

/// The cloud accepted the machine, and then failed it or took it back.
async fn lost(cx: &mut Context<'_>, machine: &Machine) -> Halt {
    let Some(failure) = &machine.failure else { return termination::vanished(cx, machine).await };
    let message = format!("the cloud failed the machine: {}", failure.message);
    match problem_of(failure.kind) {
        _ if cx.status.ready_at.is_some() => termination::replace(cx, &message).await,
        Some(problem) => match cx.condemn(Requester::Operator) {
            Ok(()) => wait_for_room(cx, problem, &message),
            Err(hold) => cx.held(&message, &hold),
        },
        None => Halt::Fail(message),
    }
}

fn has_fallback(cx: &Context<'_>, spec: &CloudSpec) -> bool {
    let own = (spec.region.as_deref(), spec.size.as_str());
    cx.pool().is_some_and(|pool| {
        pool.spec.chooses() || pool.spec.choices().last().is_some_and(|last| *last != own)
    })
}

fn problem_of(kind: ErrorKind) -> Option<Problem> {
    match kind {
        ErrorKind::Capacity => Some(Problem::Capacity),
        ErrorKind::Quota => Some(Problem::Quota),
        _ => None,
    }
}

fn wait_for_room(cx: &mut Context<'_>, problem: Problem, message: &str) -> Halt {
    cx.status.problem = Some(problem);
    cx.status.problem_since.get_or_insert(cx.operator.now());
    Halt::Wait(format!("{problem:?}: {message}"), cx.operator.timeouts.capacity_retry)
}
