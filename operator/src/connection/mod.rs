//! `GeassCloudConnection`: sets the driver up, checks the credentials, and says who may use them.

mod holds;
mod proof;
mod set_up;

use std::sync::Arc;
use std::time::Duration;

use geass_model::Timestamp;
use geass_resources::{Condition, ConnectionStatus, GeassCloudConnection, marks, ready_reason};
use kube::ResourceExt;

pub(crate) use holds::hold_secret;
pub(crate) use set_up::SetUp;

use crate::cloud::{Cloud, STRAYS};
use crate::operator::Outcome;
use crate::queue::Key;
use crate::store::{has_annotation, is_true};
use crate::{Operator, locked, store};

const CHECK_EVERY: Duration = Duration::from_secs(15 * 60);
const CHECK_FAILING_EVERY: Duration = Duration::from_secs(2 * 60);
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

impl Operator {
    /// The connection's cloud, once its credentials are known to reach the recorded machines.
    pub(crate) fn cloud(&self, name: &str) -> Result<Arc<Cloud>, String> {
        let proven =
            locked(&self.set_ups).get(name).filter(|it| it.proven).map(|it| it.cloud.clone());
        proven.ok_or_else(|| match self.view().connections.get(name) {
            None => format!("connection {name} does not exist"),
            Some(connection) => match connection.status.as_ref().filter(|it| !it.available) {
                Some(status) => format!("connection {name}: {}", status.message),
                None => format!("connection {name} is being checked"),
            },
        })
    }

    /// The same, for making a machine.
    pub(crate) fn cloud_to_create(&self, name: &str) -> Result<Arc<Cloud>, String> {
        let cloud = self.cloud(name)?;
        let connection = self.view().connections.get(name).cloned();
        connection.as_deref().map_or(Ok(()), check_can_create)?;
        Ok(cloud)
    }
}

/// A connection that has not been checked yet passes.
pub(crate) fn check_can_create(connection: &GeassCloudConnection) -> Result<(), String> {
    let name = connection.name_any();
    connection.check_for_machines()?;
    if connection.metadata.deletion_timestamp.is_some() {
        return Err(format!("connection {name} is being deleted"));
    }
    match connection.status.as_ref().filter(|status| !status.available) {
        Some(status) => Err(format!("connection {name}: {}", status.message)),
        None => Ok(()),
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
        record(operator.now(), &connection, &mut status, result);
    }
    if let Some(survey) = locked(&operator.surveys).get(name) {
        status.warnings.retain(|warning| !warning.starts_with(STRAYS));
        status.warnings.extend(survey.strays.clone());
    }
    // Woken whatever becomes of the write below: the next pass would see no change.
    if was_usable.as_ref().map(Arc::as_ptr) != is_usable.as_ref().map(Arc::as_ptr) {
        wake_users(operator, name);
    }
    operator.metrics.set_available(name, status.available);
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
    Ok(Some(left.unwrap_or_else(|| operator.scaled(CHECK_FAILING_EVERY))))
}

fn until_next_check(operator: &Operator, set_up: &SetUp) -> Option<Duration> {
    let every = if set_up.check_failed { CHECK_FAILING_EVERY } else { CHECK_EVERY };
    operator.time_left(set_up.checked_at?, every)
}

fn wake_users(operator: &Operator, name: &str) {
    operator.queue.wake(Key::Survey(name.to_owned()));
    operator.queue.wake(Key::Pools);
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
        result = verify(operator, &set_up, status).await;
        if matches!(result, Some(Ok(()))) && !set_up.proven {
            let proof =
                if confirmed { Ok(()) } else { proof::prove(operator, &set_up.cloud).await? };
            set_up.proven = proof.is_ok();
            result = Some(proof);
        }
        set_up.checked_at = Some(operator.now());
        set_up.check_failed = !matches!(result, Some(Ok(())));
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
    set_up: &SetUp,
    status: &mut ConnectionStatus,
) -> Option<Result<(), Fault>> {
    const UNANSWERED: &str = "the last check got no answer";
    let cloud = &set_up.cloud;
    match cloud.call("verify", cloud.connection.verify()).await {
        Ok(account) => {
            status.account = Some(account.name).filter(|name| !name.is_empty());
            (status.verified_at, status.expires_at) = (Some(operator.now()), account.expires_at);
            status.warnings = account.warnings;
            status.warnings.extend(expiry_warning(operator.now(), account.expires_at));
            status.warnings.extend(set_up.warnings.iter().cloned());
            Some(Ok(()))
        }
        // A cloud that is busy or down has not refused anything.
        Err(error) if error.kind.is_temporary() && set_up.proven && status.available => {
            status.warnings.retain(|warning| !warning.starts_with(UNANSWERED));
            status.warnings.push(format!("{UNANSWERED}: {error}"));
            None
        }
        Err(error) => Some(Err(Fault::new(ready_reason::VERIFICATION_FAILED, error.message))),
    }
}

fn expiry_warning(now: Timestamp, expires_at: Option<Timestamp>) -> Option<String> {
    let expires_at = expires_at.filter(|time| time.since(now) <= WARN_BEFORE_EXPIRY)?;
    Some(format!("the credentials expire at {expires_at}: replace them before then"))
}

fn record(
    now: Timestamp,
    connection: &GeassCloudConnection,
    status: &mut ConnectionStatus,
    result: Result<(), Fault>,
) {
    status.available = result.is_ok();
    let Fault { reason, message } = result.err().unwrap_or(Fault::new(ready_reason::VERIFIED, ""));
    let value = if status.available { "True" } else { "False" };
    let unchanged = status.conditions.first().filter(|condition| condition.status == value);
    status.conditions = vec![Condition {
        kind: "Ready".to_owned(),
        status: value.to_owned(),
        reason: reason.to_owned(),
        message: message.clone(),
        last_transition_time: unchanged.map_or(now, |condition| condition.last_transition_time),
        observed_generation: connection.metadata.generation,
    }];
    status.message = message;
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
