//! The connections of a Kubernetes cluster. There the operator asks the cloud.

use std::fmt;

use async_trait::async_trait;
use geass_model::{ErrorKind, Name};
use geass_resources::{
    ConnectionSpec, CredentialsRef, GeassCloudConnection, Purpose, marks, ready_reason,
};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::store::{PendingApproval, Store};
use super::view::{self, Connection, User};
use super::{verification_failed, with_lines};
use crate::kubernetes::users::Users;
use crate::kubernetes::{Kubernetes, secrets};
use crate::store::{ConnectionStore, SavedConnection};
use crate::{App, Code, Error, Result};

pub struct ClusterStore<'a> {
    app: &'a App,
    pub kubernetes: Kubernetes,
}

fn secret_name(connection: &Name) -> String {
    format!("{connection}-credentials")
}

fn pending(connection: &GeassCloudConnection) -> PendingApproval {
    let status = connection.status.clone().unwrap_or_default();
    let driver = status.driver.unwrap_or_default();
    PendingApproval::new((driver.id, driver.digest), driver.awaiting_approval, status.origins)
}

impl<'a> ClusterStore<'a> {
    pub async fn open(app: &'a App) -> Result<Self> {
        Ok(Self { app, kubernetes: app.kubernetes().await? })
    }

    pub async fn resource(&self, name: &str) -> Result<GeassCloudConnection> {
        if let Some(connection) = self.kubernetes.find(name).await? {
            return Ok(connection);
        }
        let local = self.app.home().and_then(|home| home.connections().names()).unwrap_or_default();
        if local.iter().any(|local| local.as_str() == name) {
            let message =
                format!("the connection {name} is only in the local store, and not in {self}");
            return Err(Error::invalid(message).code(Code::ConnectionOnlyLocal(name.to_owned())));
        }
        self.kubernetes.get(name).await.map_err(|error| error.code(Code::UnknownConnection))
    }

    async fn view(&self, connection: GeassCloudConnection, users: &Users) -> Connection {
        // A viewer may not read Secrets, and is shown the rest.
        let secret = self.kubernetes.find::<Secret>(&connection.spec.secret_ref.name).await;
        let secret = secret.ok().flatten().unwrap_or_default();
        let (data, meta) = (secret.data.unwrap_or_default(), &connection.metadata);
        let state =
            serde_json::json!([meta.uid, meta.generation, secret.metadata.resource_version]);
        let (name, spec) = (connection.name_any(), connection.spec.clone());
        let status = connection.status.clone().unwrap_or_default();
        let view = Connection {
            used_by: users.of(&name).into_iter().map(User::Resource).collect(),
            name,
            store: ConnectionStore::Kubernetes,
            provider: Some(spec.provider),
            region: spec.region,
            endpoint: spec.endpoint,
            ca_bundle: spec.ca_bundle.is_some(),
            credentials: data.into_keys().collect(),
            credential_command: None,
            version: Some(crate::version::of(&state)),
            status: match view::ready_reason(&connection) {
                _ if connection.metadata.deletion_timestamp.is_some() => "being removed",
                _ if status.available => "accepted",
                Some(ready_reason::MACHINES_NOT_VISIBLE) => "blocked",
                Some(_) => "not accepted",
                None => "not checked yet",
            }
            .into(),
            available: status.available,
            message: Some(status.message).filter(|message| !message.is_empty()),
            account: status.account,
            checked_at: None,
            verified_at: status.verified_at,
            expires_at: status.expires_at,
            warnings: status.warnings,
            awaiting_approval: pending(&connection).sentences(),
            origins: status.origins.into_iter().flat_map(|it| it.pinned).collect(),
        };
        view.with_warnings(self.app)
    }

    /// The connections besides `own` that read that Secret.
    async fn others_with(&self, secret: &str, own: &Name) -> Result<Vec<String>> {
        let all: Vec<GeassCloudConnection> = self.kubernetes.list().await?;
        let sharing = all.iter().filter(|it| it.spec.secret_ref.name == secret);
        Ok(sharing.map(ResourceExt::name_any).filter(|name| name != own.as_str()).collect())
    }
}

#[async_trait]
impl Store for ClusterStore<'_> {
    async fn list(&self) -> Result<Vec<Connection>> {
        let (all, mut views) = (self.kubernetes.list().await?, Vec::new());
        let users = self.kubernetes.connection_users().await?;
        for connection in all {
            views.push(self.view(connection, &users).await);
        }
        Ok(views)
    }

    async fn show(&self, name: &Name) -> Result<Connection> {
        let connection = self.resource(name.as_str()).await?;
        Ok(self.view(connection, &self.kubernetes.connection_users().await?).await)
    }

    async fn get(&self, name: &Name) -> Result<SavedConnection> {
        let GeassCloudConnection { spec, status, .. } = self.resource(name.as_str()).await?;
        let file =
            self.app.provider(&spec.provider).map_err(|it| it.code(Code::DriverNotInstalled))?;
        let secret: Option<Secret> = self.kubernetes.find(&spec.secret_ref.name).await?;
        let values = secret.as_ref().map(secrets::values).unwrap_or_default();
        // A Secret may hold other keys too.
        let declared = |(key, value): (String, String)| {
            Some((file.manifest().find_credential(&key).ok()?.name.clone(), value))
        };
        let origins = status.as_ref().and_then(|status| status.origins.clone());
        let outside = status.and_then(|status| status.driver).filter(|driver| !driver.built_in);
        Ok(SavedConnection {
            in_cluster: true,
            provider: file.manifest().id.clone(),
            credentials: values.into_iter().filter_map(declared).collect(),
            region: spec.region,
            endpoint: spec.endpoint,
            ca_bundle: spec.ca_bundle,
            approved: outside.map(|driver| driver.approved.into_iter().collect()),
            origins,
            ..Default::default()
        })
    }

    async fn check_free(&self, name: &Name) -> Result<()> {
        if self.kubernetes.find::<GeassCloudConnection>(name.as_str()).await?.is_some() {
            let error = Error::conflict(format!("the connection {name} already exists"));
            return Err(error.code(Code::ConnectionExists(name.to_string())));
        }
        let secret = secret_name(name);
        if let Some(other) = self.others_with(&secret, name).await?.first() {
            return Err(Error::conflict(format!(
                "the connection {other} uses the Secret {secret}; choose another name"
            )));
        }
        self.kubernetes.find(&secret).await?.as_ref().map_or(Ok(()), secrets::check_replaceable)
    }

    async fn add(&self, name: &Name, new: &SavedConnection) -> Result<()> {
        let spec = ConnectionSpec {
            provider: new.provider.clone(),
            secret_ref: CredentialsRef { name: secret_name(name) },
            purposes: vec![Purpose::Compute],
            region: new.region.clone(),
            endpoint: new.endpoint.clone(),
            ca_bundle: new.ca_bundle.clone(),
            ..Default::default()
        };
        // The connection comes first: of two commands with one name, only one writes the Secret.
        self.kubernetes.create(&GeassCloudConnection::new(name.as_str(), spec)).await?;
        let saved = self.kubernetes.save_secret(&secret_name(name), &new.credentials).await;
        saved.map(drop).map_err(|error| {
            let error = error.advise(format!("The connection {name} has no credentials yet."));
            error.code(Code::CredentialsNeeded(name.to_string()))
        })
    }

    /// Writes only what differs between `before` and `after`.
    async fn update(
        &self,
        name: &Name,
        before: &SavedConnection,
        after: &SavedConnection,
    ) -> Result<()> {
        let file = self.app.provider(&before.provider)?;
        let manifest = file.manifest();
        let edit = |connection: &mut GeassCloudConnection| {
            let spec = &mut connection.spec;
            for (field, old, new) in [
                (&mut spec.region, &before.region, &after.region),
                (&mut spec.endpoint, &before.endpoint, &after.endpoint),
                (&mut spec.ca_bundle, &before.ca_bundle, &after.ca_bundle),
            ] {
                if old != new {
                    field.clone_from(new);
                }
            }
            Ok(())
        };
        let secret = self.kubernetes.change(name.as_str(), edit).await?.spec.secret_ref.name;
        let old = before.credentials.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        if manifest.check_credentials(old).ok().as_ref() == Some(&after.credentials) {
            return Ok(());
        }
        let replace = |secret: &mut Secret| {
            secret
                .data
                .get_or_insert_default()
                .retain(|it, _| manifest.find_credential(it).is_err());
            secrets::insert_values(secret, &after.credentials);
            Ok(())
        };
        match self.kubernetes.find::<Secret>(&secret).await? {
            Some(_) => self.kubernetes.change(&secret, replace).await?,
            None => self.kubernetes.save_secret(&secret, &after.credentials).await?,
        };
        for other in self.others_with(&secret, name).await? {
            self.app.warn(format!("the connection {other} reads the Secret {secret} too"));
        }
        Ok(())
    }

    async fn verify(&self, name: &Name) -> Result<()> {
        let before = self.resource(name.as_str()).await?.status;
        let connection: GeassCloudConnection =
            self.kubernetes.ask_operator(name.as_str(), marks::VERIFY).await?;
        let status = connection.status.clone().unwrap_or_default();
        // The operator keeps a connection available while its cloud is only busy or down.
        if status.available && status.verified_at == before.and_then(|it| it.verified_at) {
            let error = Error::new(ErrorKind::Unavailable, "the cloud could not be asked");
            return Err(status.warnings.last().into_iter().fold(error, Error::advise));
        }
        let kind = match view::ready_reason(&connection) {
            _ if status.available => return Ok(()),
            Some(ready_reason::MACHINES_NOT_VISIBLE) => {
                return Err(Error::conflict(status.message)
                    .code(Code::MachinesNotVisible(name.to_string())));
            }
            Some(ready_reason::VERIFICATION_FAILED | ready_reason::CREDENTIALS_MISSING) => {
                ErrorKind::Credentials
            }
            _ => ErrorKind::Invalid,
        };
        Err(verification_failed(name, Error::new(kind, status.message)))
    }

    async fn blocked_version(&self, name: &Name) -> Result<Option<String>> {
        let connection = self.resource(name.as_str()).await?;
        let is_blocked =
            super::view::ready_reason(&connection) == Some(ready_reason::MACHINES_NOT_VISIBLE);
        Ok(is_blocked.then(|| connection.metadata.uid.unwrap_or_default()))
    }

    async fn confirm(&self, name: &Name) -> Result<()> {
        let key = marks::CONFIRM_CREDENTIALS;
        self.kubernetes.annotate::<GeassCloudConnection>(name.as_str(), key, "true").await.map(drop)
    }

    async fn pending_approval(&self, name: &Name) -> Result<PendingApproval> {
        Ok(pending(&self.resource(name.as_str()).await?))
    }

    async fn approve(&self, name: &Name, pending: &PendingApproval) -> Result<()> {
        let edit = |GeassCloudConnection { spec, .. }: &mut GeassCloudConnection| {
            spec.approved_digest = Some(pending.digest.clone());
            spec.approved_origins.extend(pending.origins.clone());
            Ok(())
        };
        self.kubernetes.change(name.as_str(), edit).await?;
        self.verify(name).await
    }

    async fn remove(&self, name: &Name, force: bool) -> Result<()> {
        if force {
            let message = "`force` is for a local connection. In Kubernetes, first let its pools and \
                           nodes go, with `abandonInstance`.";
            return Err(Error::usage(message).fields(&["force", "abandonInstance"]));
        }
        let connection: GeassCloudConnection = self.kubernetes.get(name.as_str()).await?;
        let users = self.kubernetes.connection_users().await?.of(name.as_str());
        if !users.is_empty() {
            let error = Error::conflict(format!("{name} is still in use ({}):", users.len()));
            return Err(with_lines(error, users.iter().map(ToString::to_string))
                .advise("Only it can delete their machines. Delete them first, and wait until they are gone.")
                .code(Code::ConnectionInUse));
        }
        // The Secret goes first, so that a command that was cut off finds it again.
        let secret = &connection.spec.secret_ref.name;
        if let Some(found) = self.kubernetes.find::<Secret>(secret).await? {
            let is_own = *secret == secret_name(name) && found.owner_references().is_empty();
            if is_own && self.others_with(secret, name).await?.is_empty() {
                self.kubernetes.delete(&found).await?;
            } else {
                self.app.note(format!(
                    "The Secret {secret} is not this connection's alone, and stays."
                ));
            }
        }
        self.kubernetes
            .remove(&connection, Some(Kubernetes::ANSWER_LIMIT), |_| None)
            .await
            .map(drop)
    }
}

impl fmt::Display for ClusterStore<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kubernetes.fmt(f)
    }
}
