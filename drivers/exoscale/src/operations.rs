//! Every write is answered with an operation, which alone says why the write failed.

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{OVER_QUOTA, Reference, Zone};

const POLL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(30);
const REMEMBERED: Duration = Duration::from_secs(30 * 60);

#[derive(Deserialize)]
pub struct Operation {
    id: String,
    #[serde(default)]
    state: String,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
    reference: Option<Reference>,
}

impl Operation {
    fn read(zone: &Zone, id: &str) -> Result<Option<Self>> {
        zone.api.get(path!("/operation/{}", id)).optional()
    }

    fn failure(&self) -> Option<Error> {
        let kind = match (self.state.as_str(), self.reason.as_str()) {
            ("failure", "forbidden") => ErrorKind::Permission,
            ("failure", "incorrect" | "unsupported") => ErrorKind::Invalid,
            ("failure", "conflict") => ErrorKind::Conflict,
            ("failure" | "timeout", _) => ErrorKind::Unavailable,
            _ => return None,
        };
        let words = if self.message.is_empty() { &self.state } else { &self.message };
        Some(
            Error::from_status(0, &self.reason, words)
                .with_kind(kind)
                .with_kind_by_words(&[OVER_QUOTA]),
        )
    }

    /// The id of what it makes or changes.
    pub fn subject(&self) -> Result<&str> {
        let unnamed = || Error::unavailable("Exoscale's operation names nothing").after_write();
        let id = self.reference.as_ref().map(|it| it.id.as_str());
        id.ok_or_else(|| self.failure().unwrap_or_else(unnamed))
    }

    pub fn remember_as_create_of(&self, instance: &str) {
        cache::set(&format!("create/{instance}"), &self.id, REMEMBERED);
    }
}

/// Why the instance's create failed, if it did and this connection still knows its operation.
pub fn create_failure(zone: &Zone, instance: &str) -> Result<Option<Error>> {
    let Some(id) = cache::get::<String>(&format!("create/{instance}")) else { return Ok(None) };
    let failure = Operation::read(zone, &id)?.and_then(|operation| operation.failure());
    Ok(failure.map(|error| match error.code.as_str() {
        "unavailable" => error.with_kind(ErrorKind::Capacity),
        _ => error,
    }))
}

/// Sends a write, and follows its operation for at most `patience`.
pub fn start(zone: &Zone, write: Request, patience: Duration) -> Result<Operation> {
    let mut operation: Operation = write.json()?;
    for _ in 0..patience.div_duration_f32(POLL) as u32 {
        if operation.state == "success" || operation.failure().is_some() {
            break;
        }
        host::sleep(POLL);
        operation = Operation::read(zone, &operation.id)?.unwrap_or(operation);
    }
    operation.failure().map_or(Ok(operation), Err)
}

/// Sends a write, and waits until it has taken effect.
pub fn perform(zone: &Zone, write: Request) -> Result<Operation> {
    match start(zone, write, PATIENCE)? {
        operation if operation.state == "success" => Ok(operation),
        Operation { id, .. } => {
            Err(Error::unavailable(format!("operation {id} has not ended")).after_write())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_takes_its_kind_from_its_reason_or_its_words() {
        let kind = |state: &str, reason: &str, message: &str| {
            let json = json!({ "id": "1", "state": state, "reason": reason, "message": message });
            Response::new(200, json).json::<Operation>().unwrap().failure().map(|it| it.kind)
        };
        assert_eq!(kind("pending", "", ""), None);
        assert_eq!(kind("timeout", "", ""), Some(ErrorKind::Unavailable));
        assert_eq!(kind("failure", "incorrect", ""), Some(ErrorKind::Invalid));
        let quota = "Usage of resource 'instance' has been exceeded";
        assert_eq!(kind("failure", "conflict", quota), Some(ErrorKind::Quota));
    }
}
