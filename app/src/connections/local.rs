//! The connections of the local store.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use geass_model::Name;

use super::store::{PendingApproval, Store};
use super::view::{Connection, User};
use super::{verification_failed, with_lines};
use crate::machines::Machines;
use crate::store::{ConnectionStore, Connections, Home, Journal, Refusal, SavedConnection};
use crate::{App, Code, Error, Kind, Result};

const SEARCH_LIMIT: Duration = Duration::from_secs(600);

pub struct LocalStore<'a> {
    app: &'a App,
    home: Home,
    files: Connections,
}

impl<'a> LocalStore<'a> {
    pub fn open(app: &'a App) -> Result<Self> {
        let home = app.home()?;
        Ok(Self { app, files: home.connections(), home })
    }

    /// Notes which credentials reach the journal's machines, before others can take their place.
    fn claim_journal(&self, name: &Name, saved: &SavedConnection) -> Result<()> {
        let journal = self.home.journal(&saved.provider, name);
        let has_created = journal.clusters().is_ok_and(|clusters| !clusters.is_empty());
        if has_created { journal.claim_credentials(&saved.fingerprint()) } else { Ok(()) }
    }

    fn pending(&self, saved: &SavedConnection) -> Result<PendingApproval> {
        let entry = self.app.driver(&saved.provider)?;
        let driver = (saved.provider.clone(), entry.file.digest().to_owned());
        Ok(PendingApproval::new(
            driver,
            entry.awaiting_approval(saved.approved.clone()),
            saved.origins.clone(),
        ))
    }

    async fn check_unused(&self, name: &Name) -> Result<()> {
        let search = async { Machines::open(self.app, name)?.remaining().await };
        let timed_out =
            |_| Err(Error::new(Kind::Timeout, format!("not done after {SEARCH_LIMIT:?}")));
        let found = tokio::time::timeout(SEARCH_LIMIT, search).await.unwrap_or_else(timed_out);
        let remaining = found.map_err(|error| {
            let advice = format!(
                "Geass cannot tell whether {name} still has machines. Add `force` to remove it anyway."
            );
            error.advise(advice).fields(&["force"])
        })?;
        if remaining.is_empty() {
            return Ok(());
        }
        let lines = remaining.iter().map(|(cluster, machine)| {
            format!("{} ({}) in the cluster {cluster}", machine.name, machine.id)
        });
        let error = Error::conflict(format!("{name} still has machines ({}):", remaining.len()));
        Err(with_lines(error, lines).code(Code::ConnectionHasMachines))
    }
}

#[async_trait]
impl Store for LocalStore<'_> {
    async fn list(&self) -> Result<Vec<Connection>> {
        let mut all = Vec::new();
        for name in self.files.names()? {
            all.push(self.show(&name).await.unwrap_or_else(|error| {
                self.app.warn(&error.message);
                let (name, message) = (name.into(), Some(error.message));
                Connection { name, status: "unreadable".into(), message, ..Connection::default() }
            }));
        }
        Ok(all)
    }

    async fn show(&self, name: &Name) -> Result<Connection> {
        let saved = self.files.get(name)?;
        let pending = self.pending(&saved);
        let (status, journal) = (saved.status, self.home.journal(&saved.provider, name));
        let accepted = status.accepted.unwrap_or_default();
        let available = status.checked_at.is_some() && status.refusal.is_none();
        let mut warnings = accepted.warnings;
        let used_by = users(&journal, &mut warnings).map_err(|error| warnings.push(error.message));
        let pending = pending.map_err(|error| warnings.push(error.message));
        let connection = Connection {
            name: name.to_string(),
            store: ConnectionStore::Local,
            provider: Some(saved.provider),
            region: saved.region,
            endpoint: saved.endpoint,
            ca_bundle: saved.ca_bundle.is_some(),
            credentials: saved.credentials.into_keys().collect(),
            credential_command: saved.credential_command.into_iter().next(),
            status: match status.checked_at {
                None => "not checked yet",
                Some(_) if available => "accepted",
                Some(_) => "not accepted",
            }
            .into(),
            version: None,
            available,
            message: status.refusal.map(|refusal| refusal.message),
            account: Some(accepted.name).filter(|account| !account.is_empty()),
            checked_at: status.checked_at,
            verified_at: status.verified_at,
            expires_at: accepted.expires_at,
            warnings,
            awaiting_approval: pending.map(|it| it.sentences()).unwrap_or_default(),
            origins: saved.origins.into_iter().flat_map(|it| it.pinned).collect(),
            used_by: used_by.unwrap_or_default(),
        };
        Ok(connection.with_warnings(self.app))
    }

    async fn get(&self, name: &Name) -> Result<SavedConnection> {
        self.files.get(name)
    }

    async fn check_free(&self, name: &Name) -> Result<()> {
        self.files.check_free(name)
    }

    async fn add(&self, name: &Name, new: &SavedConnection) -> Result<()> {
        self.files.add(name, new)
    }

    async fn update(
        &self,
        name: &Name,
        before: &SavedConnection,
        after: &SavedConnection,
    ) -> Result<()> {
        self.files.change(name, |saved| {
            if !saved.is_same(before) {
                return Err(Error::conflict(format!("{name} was changed meanwhile; try again")));
            }
            self.claim_journal(name, before)?;
            *saved = SavedConnection { origins: saved.origins.take(), ..after.clone() };
            (saved.status.checked_at, saved.status.refusal) = (None, None);
            Ok(())
        })
    }

    async fn verify(&self, name: &Name) -> Result<()> {
        let asked = self.files.get(name)?;
        let connection = self.app.connect(name, &asked)?;
        let answer = connection.verify().await;
        let mut status = asked.status.clone();
        status.checked_at = Some(connection.now());
        status.refusal =
            answer.clone().err().map(|it| Refusal { kind: it.kind, message: it.message });
        if let Ok(account) = &answer {
            let before = status.accepted.replace(account.clone());
            if let Some(before) = before.filter(|before| before.name != account.name) {
                self.app.warn(format!(
                    "the account was {:?} and is now {:?}; machines of another account go on \
                     billing, out of this connection's sight",
                    before.name, account.name
                ));
            }
            status.verified_at = status.checked_at;
        }
        self.files.change(name, |saved| {
            // After an update meanwhile, the answer is about other credentials.
            if saved.is_same(&asked) {
                saved.status = status;
                if saved.origins == asked.origins {
                    saved.origins = connection.origins();
                }
            }
            Ok(())
        })?;
        answer.map_err(|refusal| verification_failed(name, refusal.into()))?;
        if let Err(error) = Machines::open(self.app, name)?.check_credentials().await {
            self.app.warn_of(error.code, error.message);
        }
        Ok(())
    }

    async fn blocked_version(&self, name: &Name) -> Result<Option<String>> {
        match Machines::open(self.app, name)?.check_credentials().await {
            Err(Error { code: Code::MachinesNotVisible(_), .. }) => {
                Ok(Some(self.files.get(name)?.fingerprint()))
            }
            checked => checked.map(|()| None),
        }
    }

    async fn confirm(&self, name: &Name) -> Result<()> {
        Machines::open(self.app, name)?.confirm_credentials()
    }

    async fn pending_approval(&self, name: &Name) -> Result<PendingApproval> {
        self.pending(&self.files.get(name)?)
    }

    async fn approve(&self, name: &Name, pending: &PendingApproval) -> Result<()> {
        self.files.change(name, |saved| {
            let entry = self.app.driver(&saved.provider)?;
            if entry.file.digest() != pending.digest {
                return Err(Error::conflict("the driver was replaced meanwhile; try again"));
            }
            saved.approved = entry.approved(Some(entry.file.manifest().permissions()));
            saved.origins.iter_mut().for_each(|it| it.approve(pending.origins.clone()));
            Ok(())
        })
    }

    async fn remove(&self, name: &Name, force: bool) -> Result<()> {
        let journal = self.home.journal(&self.files.get(name)?.provider, name);
        let alone = self.files.hold_alone(name)?;
        let ever_created = !journal.clusters().is_ok_and(|clusters| clusters.is_empty());
        if force {
            self.claim_journal(name, &self.files.get(name)?)?;
            self.files.remove(name)?;
            if ever_created {
                self.app.warn(format!(
                    "any machines of {name} go on billing. Its journal is kept: add {name} again \
                     to reach them."
                ));
            }
            return Ok(());
        }
        if alone.is_none() {
            let message = format!("a machine is being created with {name}, so it is not removed");
            return Err(Error::conflict(message));
        }
        if ever_created {
            self.check_unused(name).await?;
            if !self.app.changes.is_dry_run() {
                Machines::open(self.app, name)?.remove_unused_firewalls(Duration::ZERO).await;
            }
        }
        self.files.remove(name)?;
        journal.erase()
    }
}

impl fmt::Display for LocalStore<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.fmt(f)
    }
}

fn users(journal: &Journal, warnings: &mut Vec<String>) -> Result<Vec<User>> {
    let mut users = Vec::new();
    for cluster in journal.clusters()? {
        for entry in journal.entries(&cluster)? {
            match entry {
                Ok(entry) if entry.record.may_have_machine() => {
                    let id = entry.record.id().map(str::to_owned);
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
