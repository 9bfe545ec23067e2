//! Every write is accepted with an operation, and only that tells whether it worked.

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Project};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    name: String,
    status: String,
    #[serde(default)]
    operation_type: String,
    #[serde(default)]
    insert_time: String,
    zone: Option<String>,
    error: Option<Faults>,
    http_error_status_code: Option<u16>,
}

#[derive(Deserialize)]
struct Faults {
    errors: Vec<Fault>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fault {
    code: String,
    message: String,
}

impl Operation {
    pub fn is_done(&self) -> bool {
        self.status == "DONE"
    }

    pub fn is(&self, verb: &str) -> bool {
        self.operation_type == verb
    }

    pub fn failure(&self) -> Option<Error> {
        let Fault { code, message } = self.error.as_ref()?.errors.first()?;
        let reply = Response::new(self.http_error_status_code.unwrap_or(500), "");
        let error = reply.refusal(code, message).with_not_found(false);
        Some(match code.as_str() {
            "QUOTA_EXCEEDED" => error.with_kind(ErrorKind::Quota),
            "RATE_LIMIT_EXCEEDED" | "RESOURCE_OPERATION_RATE_EXCEEDED" => {
                error.with_kind(ErrorKind::Throttled)
            }
            "RESOURCE_NOT_READY" => error.with_kind(ErrorKind::Unavailable),
            _ if code.contains("EXHAUSTED") => error.with_kind(ErrorKind::Capacity),
            _ => error,
        })
    }

    /// The operation when it is done, or as it was if `patience` runs out first.
    pub fn watch(self, project: &Project, patience: Duration) -> Result<Self> {
        if self.is_done() {
            return Ok(self);
        }
        let path = match &self.zone {
            Some(zone) => path!("/zones/{}/operations/{}", text::last_segment(zone), self.name),
            None => path!("/global/operations/{}", self.name),
        };
        let look = || Ok(project.api.get(&path).optional::<Self>()?.filter(Self::is_done));
        Ok(host::poll(Duration::from_secs(2), patience, look)?.unwrap_or(self))
    }
}

/// The newest operation on an instance of that name, which is still there when the instance is not.
pub fn latest(project: &Project, zone: &str, name: &str) -> Result<Option<Operation>> {
    let link = format!(
        "https://www.googleapis.com/compute/v1/projects/{}/zones/{zone}/instances/{name}",
        project.id
    );
    let listing = project.api.get(path!("/zones/{}/operations", zone));
    let listing = listing.query("filter", format!("targetLink = \"{link}\""));
    let operations = if_permitted(api::every::<Operation>(listing))?.unwrap_or_default();
    Ok(operations.into_iter().max_by_key(|it| (text::parse_time(&it.insert_time), !it.is_done())))
}
