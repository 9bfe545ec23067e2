//! `GeassCloudConnection`: sets the driver up, checks the credentials, and says who may use them.

mod guard;
mod holds;
mod set_up;

use std::sync::Arc;
use std::time::Duration;

use geass_machines::Cloud as _;
use geass_model::Timestamp;
use geass_resources::{
    ConnectionStatus, GeassCloudConnection, Place, READY, Spending, marks, ready_reason,
};
use kube::ResourceExt;
use tokio::time::Instant;

pub(crate) use holds::hold_secret;

use crate::cloud::SetUp;
use crate::operator::Outcome;
use crate::operator::{has_annotation, is_true};
use crate::queue::Key;
use crate::{Operator, locked, store};

const WARN_BEFORE_EXPIRY: Duration = Duration::from_secs(14 * 24 * 3600);

/// Why a connection is not available.
struct Fault {
    reason: &'static str,
    message: String,
}

impl Fault {
    fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

pub(crate) async fn reconcile(operator: &Operator, name: &str) -> Outcome {
    let Some(mut connection) = operator.get::<GeassCloudConnection>(name).await? else {
        locked(&operator.set_ups).remove(name);
        operator.metrics.forget_connection(name);
        return Ok(None);
    };
    if holds::let_go(operator, &mut connection).await? {
        return Ok(None);
    }
    let before = connection.status.clone().unwrap_or_default();
    let mut status = before.clone();
    status.used_by = operator.view().users_of(name);

    let was_usable = operator.cloud(name).ok();
    let checked = check(operator, &connection, &mut status).await?;
    let is_usable = operator.cloud(name).ok();
    if let Some(result) = checked {
        status.available = result.is_ok();
        let fault = result.err().unwrap_or(Fault::new(ready_reason::VERIFIED, ""));
        let seen = operator.observation(&connection);
        status.conditions.set(READY, status.available, fault.reason, &fault.message, seen);
        status.message = fault.message;
    }
    status.warnings = warnings(operator, name, &status);
    if let Some(listing) = locked(&operator.listings).get(name) {
        let place = |(cluster, region)| Place { connection_ref: name.to_owned(), cluster, region };
        status.places = listing.inhabited.iter().cloned().map(place).collect();
    }
    if let Some(running) = locked(&operator.running).as_ref() {
        let running = running.get(name).cloned().unwrap_or_default();
        status.spending = Spending::follow(status.spending.take(), running, operator.now());
    }
    // Woken whatever becomes of the write below: the next pass would see no change.
    if was_usable.as_ref().map(Arc::as_ptr) != is_usable.as_ref().map(Arc::as_ptr) {
        wake_users(operator, name);
    }
    operator.metrics.set_connection(name, &status);
    let first = connection.status.is_none();
    if let Err(error) = operator.set_status(&mut connection, &status).await {
        // The result was not stored, so the next pass must get it again.
        locked(&operator.set_ups).entry(name.to_owned()).and_modify(|it| it.checked_at = None);
        return Err(error);
    }
    if status.available && !before.available {
        operator
            .note(&connection, ready_reason::VERIFIED, "the cloud accepts the credentials")
            .await;
    } else if !status.available && (first || status.message != before.message) {
        operator.warn(&connection, "Unavailable", &status.message).await;
    }
    operator.take_annotation(&mut connection, marks::VERIFY).await?;
    operator.take_annotation(&mut connection, marks::CONFIRM_CREDENTIALS).await?;

    let set_up = locked(&operator.set_ups).get(name).cloned();
    let left = set_up.and_then(|set_up| until_next_check(operator, &set_up));
    Ok(Some(left.unwrap_or(operator.timeouts.failing_connection_check)))
}

fn until_next_check(operator: &Operator, set_up: &SetUp) -> Option<Duration> {
    let timeouts = &operator.timeouts;
    let every = match set_up.last_check.failed {
        true => timeouts.failing_connection_check,
        false => timeouts.connection_check,
    };
    every.checked_sub(set_up.checked_at?.elapsed()).filter(|left| !left.is_zero())
}

fn warnings(operator: &Operator, name: &str, status: &ConnectionStatus) -> Vec<String> {
    let mut warnings = Vec::from_iter(expiry_warning(operator.now(), status.expires_at));
    if let Some(SetUp { last_check, warnings: own, .. }) = locked(&operator.set_ups).get(name) {
        warnings
            .extend(last_check.warnings.iter().chain(own).chain(&last_check.unanswered).cloned());
    }
    warnings.extend(status.origins.iter().flat_map(|it| &it.awaiting_approval).map(|origin| {
        format!("the login now names {origin}: see `geass connections approve {name}`")
    }));
    if let Some(listing) = locked(&operator.listings).get(name) {
        let others = listing.survey.iter().flat_map(|survey| &survey.warning);
        warnings.extend(listing.strays.iter().chain(others).cloned());
    }
    warnings
}

fn wake_users(operator: &Operator, name: &str) {
    operator.queue.wake(Key::Listing(name.to_owned()));
    operator.queue.wake(Key::Pools);
    operator.queue.wake(Key::Network);
    for member in operator.view().members_on(name) {
        operator.queue.wake(Key::Node(member.name_any()));
    }
}

/// `None` when no check was due, or the cloud could not be asked about credentials that worked.
async fn check(
    operator: &Operator,
    connection: &GeassCloudConnection,
    status: &mut ConnectionStatus,
) -> store::Result<Option<Result<(), Fault>>> {
    let name = connection.name_any();
    let mut set_up = match set_up::current(operator, connection, status).await? {
        Ok(set_up) => set_up,
        Err(fault) => {
            locked(&operator.set_ups).remove(&name);
            return Ok(Some(Err(fault)));
        }
    };
    locked(&operator.set_ups).insert(name.clone(), set_up.clone());
    let confirmed = is_true(connection, marks::CONFIRM_CREDENTIALS);
    let asked = confirmed || has_annotation(connection, marks::VERIFY);
    let mut result = None;
    if asked || until_next_check(operator, &set_up).is_none() {
        result = verify(operator, &mut set_up, status).await;
        if matches!(result, Some(Ok(()))) && !set_up.proven {
            let proof =
                if confirmed { Ok(()) } else { guard::prove(operator, &set_up.cloud).await? };
            set_up.proven = proof.is_ok();
            result = Some(proof);
        }
        set_up.checked_at = Some(Instant::now());
        set_up.last_check.failed = !matches!(result, Some(Ok(())));
    }
    if set_up.proven {
        status.proven_version = Some(set_up.version.clone());
    }
    locked(&operator.set_ups).insert(name, set_up);
    let purpose = connection.check_for_machines();
    let purpose = purpose.map_err(|why| Fault::new(ready_reason::NOT_FOR_MACHINES, why));
    Ok(result.map(|result| result.and(purpose)))
}

async fn verify(
    operator: &Operator,
    set_up: &mut SetUp,
    status: &mut ConnectionStatus,
) -> Option<Result<(), Fault>> {
    set_up.last_check.unanswered = None;
    let cloud = &set_up.cloud;
    let answer = cloud.call("verify", cloud.connection.verify()).await;
    status.origins = cloud.connection.origins();
    match answer {
        Ok(account) => {
            status.account = Some(account.name).filter(|name| !name.is_empty());
            (status.verified_at, status.expires_at) = (Some(operator.now()), account.expires_at);
            set_up.last_check.warnings = account.warnings;
            Some(Ok(()))
        }
        // A cloud that is busy or down has not refused anything.
        Err(error) if error.kind.is_temporary() && set_up.proven && status.available => {
            set_up.last_check.unanswered = Some(format!("the last check got no answer: {error}"));
            None
        }
        Err(error) => Some(Err(Fault::new(ready_reason::VERIFICATION_FAILED, error.message))),
    }
}

fn expiry_warning(now: Timestamp, expires_at: Option<Timestamp>) -> Option<String> {
    let expires_at = expires_at.filter(|time| time.since(now) <= WARN_BEFORE_EXPIRY)?;
    Some(format!("the credentials expire at {expires_at}: replace them before then"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expiry_is_warned_of_from_fourteen_days_before() {
        let now = Timestamp::from_millis(1_800_000_000_000);
        let in_days = |days: u64| Some(now.after(Duration::from_secs(days * 86_400)));
        assert_eq!(expiry_warning(now, None), None);
        assert_eq!(expiry_warning(now, in_days(15)), None);
        assert!(expiry_warning(now, in_days(14)).unwrap().contains("2027-01-29"));
    }
}
