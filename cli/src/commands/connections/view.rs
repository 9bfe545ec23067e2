//! What is shown of a connection. No credential's value is in it.

use std::fmt;
use std::time::Duration;

use geass_app::kubernetes::connections;
use geass_app::store::{Home, Journal, SavedConnection};
use geass_app::{Error, Result};
use geass_host::{Clock, SystemClock};
use geass_model::{Name, Timestamp};
use geass_resources::{GeassCloudConnection, ready_reason};
use kube::ResourceExt;
use serde::Serialize;

use crate::context::Context;
use crate::output::{self, details, joined, optional, table, time};

const DAY: Duration = Duration::from_secs(24 * 3600);
const EXPIRY_NOTICE: Duration = DAY.saturating_mul(14);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    name: String,
    store: &'static str,
    provider: Option<String>,
    region: Option<String>,
    endpoint: Option<String>,
    ca_bundle: bool,
    /// The names of those that are set.
    credentials: Vec<String>,
    status: &'static str,
    available: bool,
    message: Option<String>,
    account: Option<String>,
    checked_at: Option<Timestamp>,
    verified_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    warnings: Vec<String>,
    awaiting_approval: Vec<String>,
    used_by: Vec<User>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum User {
    /// A machine in the journal.
    Machine {
        cluster: Name,
        name: Name,
        id: Option<String>,
    },
    Resource(connections::User),
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Machine { cluster, name, .. } => write!(f, "{cluster}/{name}"),
            Self::Resource(user) => user.fmt(f),
        }
    }
}

impl View {
    pub fn new(home: &Home, name: &Name, saved: &SavedConnection) -> Self {
        let status = &saved.status;
        let accepted = status.accepted.clone().unwrap_or_default();
        let available = status.checked_at.is_some() && status.refusal.is_none();
        let mut warnings = accepted.warnings;
        warnings.extend(accepted.expires_at.and_then(|end| expiry_warning(end, SystemClock.now())));
        let used_by = users(&home.journal(&saved.provider, name), &mut warnings);
        let used_by = used_by.unwrap_or_else(|error| {
            warnings.push(error.message);
            Vec::new()
        });
        Self {
            name: name.to_string(),
            store: "local",
            provider: Some(saved.provider.clone()),
            region: saved.region.clone(),
            endpoint: saved.endpoint.clone(),
            ca_bundle: saved.ca_bundle.is_some(),
            credentials: saved.credentials.keys().cloned().collect(),
            status: match status.checked_at {
                None => "not checked yet",
                Some(_) if available => "accepted",
                Some(_) => "not accepted",
            },
            available,
            message: status.refusal.as_ref().map(|refusal| refusal.message.clone()),
            account: Some(accepted.name).filter(|account| !account.is_empty()),
            checked_at: status.checked_at,
            verified_at: status.verified_at,
            expires_at: accepted.expires_at,
            warnings,
            awaiting_approval: Vec::new(),
            used_by,
        }
    }

    pub fn with_approval(mut self, context: &Context, saved: &SavedConnection) -> Self {
        match context.driver_of(saved) {
            Ok(driver) => self.awaiting_approval = driver.awaiting_approval(),
            Err(error) => self.warnings.push(error.message),
        }
        self.with_approval_warning()
    }

    pub fn in_cluster(
        connection: &GeassCloudConnection,
        credentials: Vec<String>,
        users: Vec<connections::User>,
    ) -> Self {
        let (spec, status) =
            (connection.spec.clone(), connection.status.clone().unwrap_or_default());
        let view = Self {
            name: connection.name_any(),
            store: "kubernetes",
            provider: Some(spec.provider),
            region: spec.region,
            endpoint: spec.endpoint,
            ca_bundle: spec.ca_bundle.is_some(),
            credentials,
            status: match connections::ready_reason(connection) {
                _ if connection.metadata.deletion_timestamp.is_some() => "being removed",
                _ if status.available => "accepted",
                Some(ready_reason::MACHINES_NOT_VISIBLE) => "blocked",
                Some(_) => "not accepted",
                None => "not checked yet",
            },
            available: status.available,
            message: Some(status.message).filter(|message| !message.is_empty()),
            account: status.account,
            checked_at: None,
            verified_at: status.verified_at,
            expires_at: status.expires_at,
            warnings: status.warnings,
            awaiting_approval: status.driver.map(|it| it.awaiting_approval).unwrap_or_default(),
            used_by: users.into_iter().map(User::Resource).collect(),
        };
        view.with_approval_warning()
    }

    fn with_approval_warning(mut self) -> Self {
        if !self.awaiting_approval.is_empty() {
            self.warnings.push(format!(
                "Its driver asks for more than before; see `geass connections approve {}`.",
                self.name
            ));
        }
        self
    }

    pub fn unreadable(name: &Name, error: Error) -> Self {
        let (name, message) = (name.to_string(), Some(error.message));
        Self { name, store: "local", status: "unreadable", message, ..Self::default() }
    }

    pub fn describe(&self) -> String {
        let rows = [
            ("Name", self.name.clone()),
            ("Store", self.store.to_owned()),
            ("Provider", optional(self.provider.as_ref())),
            ("Region", optional(self.region.as_ref())),
            ("Endpoint", optional(self.endpoint.as_ref())),
            ("CA bundle", optional(self.ca_bundle.then_some("its own"))),
            ("Credentials", joined(&self.credentials)),
            ("Status", self.status.to_owned()),
            ("Message", optional(self.message.as_ref())),
            ("Account", optional(self.account.as_ref())),
            ("Last accepted", time(self.verified_at)),
            ("Credentials expire", time(self.expires_at)),
            (
                "Used by",
                if self.used_by.is_empty() { "nothing".to_owned() } else { joined(&self.used_by) },
            ),
        ];
        details(rows.into_iter().chain(self.warnings.iter().map(|text| ("Warning", text.clone()))))
    }
}

pub fn connections_table(views: &[View], users_heading: &str) -> String {
    let rows = views.iter().map(|view| {
        if let Some(text) = view.expires_at.and_then(|end| expiry_warning(end, SystemClock.now())) {
            output::warn(format!("{}: {text}", view.name));
        }
        [
            view.name.clone(),
            optional(view.provider.as_ref()),
            optional(view.region.as_ref()),
            view.status.to_owned(),
            optional(view.account.as_ref()),
            time(view.verified_at),
            view.used_by.len().to_string(),
            view.warnings.len().to_string(),
        ]
    });
    let headings = [
        "NAME",
        "PROVIDER",
        "REGION",
        "STATUS",
        "ACCOUNT",
        "LAST ACCEPTED",
        users_heading,
        "WARNINGS",
    ];
    table(headings, rows)
}

fn users(journal: &Journal, warnings: &mut Vec<String>) -> Result<Vec<User>> {
    let mut users = Vec::new();
    for cluster in journal.clusters()? {
        for entry in journal.entries(&cluster)? {
            match entry {
                Ok(entry) if entry.may_have_machine() => {
                    let id = entry.id().map(str::to_owned);
                    users.push(User::Machine {
                        cluster: cluster.clone(),
                        name: entry.request.name,
                        id,
                    });
                }
                Ok(_) => {}
                Err(error) => warnings.push(error.message),
            }
        }
    }
    Ok(users)
}

fn expiry_warning(end: Timestamp, now: Timestamp) -> Option<String> {
    let left = end.since(now);
    let when = match left.as_secs() / DAY.as_secs() {
        _ if left > EXPIRY_NOTICE => return None,
        _ if left.is_zero() => "have expired".to_owned(),
        0 | 1 => "expire within two days".to_owned(),
        days => format!("expire in {days} days"),
    };
    Some(format!("the credentials {when}; replace them with `geass connections update`"))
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
