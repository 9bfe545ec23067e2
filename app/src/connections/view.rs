//! What is shown of a connection. No credential's value is in it.

use std::fmt;
use std::time::Duration;

use geass_host::{Clock, SystemClock};
use geass_model::{Name, Timestamp};
use geass_resources::GeassCloudConnection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kubernetes::users;
use crate::store::ConnectionStore;
use crate::{App, Code};

const DAY: Duration = Duration::from_secs(24 * 3600);
const EXPIRY_NOTICE: Duration = DAY.saturating_mul(14);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    pub name: String,
    pub store: ConnectionStore,
    pub provider: Option<String>,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub ca_bundle: bool,
    /// The names of those that are set.
    pub credentials: Vec<String>,
    /// The program that prints the rest, without its arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_command: Option<String>,
    /// `accepted`, `not accepted`, `not checked yet`, `unreadable`, `blocked` or `being removed`.
    pub status: String,
    pub available: bool,
    pub message: Option<String>,
    pub account: Option<String>,
    pub checked_at: Option<Timestamp>,
    pub verified_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub warnings: Vec<String>,
    pub awaiting_approval: Vec<String>,
    /// The pinned origins of a driver that discovers its hosts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<String>,
    pub used_by: Vec<User>,
    /// For an update to say what it is based on. A local connection has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum User {
    /// A machine in the journal.
    Machine {
        cluster: Name,
        name: Name,
        id: Option<String>,
    },
    Resource(users::User),
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine { cluster, name, .. } => write!(f, "{cluster}/{name}"),
            Self::Resource(user) => user.fmt(f),
        }
    }
}

impl Connection {
    /// Warns of what the user should act on.
    pub(super) fn with_warnings(mut self, app: &App) -> Self {
        let expiry = self.expires_at.and_then(|end| expiry_warning(end, SystemClock.now()));
        if let Some(text) = expiry {
            app.warn_of(
                Code::CredentialsNeeded(self.name.clone()),
                format!("{}: {text}", self.name),
            );
            // In Kubernetes, the operator writes its own.
            self.warnings.extend((self.store == ConnectionStore::Local).then_some(text));
        }
        if !self.awaiting_approval.is_empty() {
            let text = "its driver asks for more than was approved";
            app.warn_of(Code::ApprovalNeeded(self.name.clone()), format!("{}: {text}", self.name));
            self.warnings.push(text.to_owned());
        }
        self
    }
}

/// The reason of the `Ready` condition; `None` before the operator has looked.
pub fn ready_reason(connection: &GeassCloudConnection) -> Option<&str> {
    let conditions = &connection.status.as_ref()?.conditions;
    conditions.iter().find(|it| it.kind == "Ready").map(|it| it.reason.as_str())
}

fn expiry_warning(end: Timestamp, now: Timestamp) -> Option<String> {
    let left = end.since(now);
    let when = match left.as_secs() / DAY.as_secs() {
        _ if left > EXPIRY_NOTICE => return None,
        _ if left.is_zero() => "have expired".to_owned(),
        0 | 1 => "expire within two days".to_owned(),
        days => format!("expire in {days} days"),
    };
    Some(format!("the credentials {when}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expiry_is_warned_of_from_fourteen_days_before() {
        let now = Timestamp::from_millis(1_800_000_000_000);
        let warning = |left| expiry_warning(now.after(left), now);
        assert_eq!(warning(DAY * 14 + Duration::from_secs(1)), None);
        assert!(warning(DAY * 14).unwrap().contains("in 14 days"));
        assert!(warning(DAY / 2).unwrap().contains("within two days"));
        assert!(warning(Duration::ZERO).unwrap().contains("have expired"));
    }
}
