//! The connections of a Kubernetes cluster. The operator asks the cloud; a command waits for it.

use geass_app::kubernetes::connections::{self, Users};
use geass_app::kubernetes::{Kubernetes, secrets};
use geass_app::store::SavedConnection;
use geass_app::{Error, Result};
use geass_model::{ErrorKind, Manifest, Name};
use geass_resources::{
    ConnectionSpec, CredentialsRef, GeassCloudConnection, Purpose, marks, ready_reason,
};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::view::{self, View};
use crate::context::Context;
use crate::waiting::{Wait, Waiting};
use crate::{input, output};

const USERS_NAMED: usize = 20;

pub struct Cluster {
    pub kubernetes: Kubernetes,
    waiting: Waiting,
}

fn secret_name(connection: &Name) -> String {
    format!("{connection}-credentials")
}

impl Cluster {
    pub fn new(kubernetes: Kubernetes, waiting: Waiting) -> Self {
        Self { kubernetes, waiting }
    }

    pub async fn list(&self, context: &Context) -> Result<()> {
        let all: Vec<GeassCloudConnection> = self.kubernetes.list().await?;
        let users = self.kubernetes.connection_users().await?;
        let mut views = Vec::new();
        for connection in &all {
            views.push(self.view(connection, &users).await);
        }
        context.output.show(&views, || view::connections_table(&views, "USED BY"))
    }

    pub async fn show(&self, context: &Context, name: &Name) -> Result<()> {
        let connection = self.kubernetes.connection(context, name.as_str()).await?;
        let view = self.view(&connection, &self.kubernetes.connection_users().await?).await;
        context.output.show(&view, || view.describe())
    }

    async fn view(&self, connection: &GeassCloudConnection, users: &Users) -> View {
        // A viewer may not read Secrets, and is shown the rest.
        let secret = self.kubernetes.find::<Secret>(&connection.spec.secret_ref.name).await;
        let data = secret.ok().flatten().and_then(|secret| secret.data).unwrap_or_default();
        View::in_cluster(connection, data.into_keys().collect(), users.of(&connection.name_any()))
    }

    pub async fn get(&self, context: &Context, name: &Name) -> Result<SavedConnection> {
        let connection = self.kubernetes.connection(context, name.as_str()).await?;
        self.kubernetes.as_saved(context, &connection).await
    }

    pub async fn check_free(&self, name: &Name) -> Result<()> {
        if self.kubernetes.find::<GeassCloudConnection>(name.as_str()).await?.is_some() {
            return Err(Error::conflict(format!(
                "the connection {name} already exists; change it with `geass connections update \
                 {name} --kube`, or choose another name"
            )));
        }
        let secret = secret_name(name);
        if let Some(other) = self.others_with(&secret, name).await?.first() {
            return Err(Error::conflict(format!(
                "the connection {other} uses the Secret {secret}; choose another name"
            )));
        }
        self.kubernetes.find(&secret).await?.as_ref().map_or(Ok(()), secrets::check_replaceable)
    }

    /// The connections besides `own` that read that Secret.
    async fn others_with(&self, secret: &str, own: &Name) -> Result<Vec<String>> {
        let all: Vec<GeassCloudConnection> = self.kubernetes.list().await?;
        let sharing = all.iter().filter(|it| it.spec.secret_ref.name == secret);
        Ok(sharing.map(ResourceExt::name_any).filter(|name| name != own.as_str()).collect())
    }

    pub async fn add(&self, context: &Context, name: &Name, new: &SavedConnection) -> Result<()> {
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
        self.kubernetes.save_secret(&secret_name(name), &new.credentials).await.map_err(
            |error| {
                error.advise(format!(
                "The connection {name} has no credentials yet. Give them with `geass connections \
                 update {name} --kube`."
            ))
            },
        )?;
        self.verify(context, name).await
    }

    pub async fn copy(&self, context: &Context, from: &Name, to: &Name) -> Result<()> {
        let local = context.home()?.connections();
        output::note(format!("Copying from {local}."));
        let saved = local.get(from)?;
        self.check_free(to).await?;
        if let Some(endpoint) = &saved.endpoint {
            output::note(format!("The operator must be able to reach its endpoint, {endpoint}."));
        }
        self.add(context, to, &saved).await
    }

    /// Writes only what differs between `before` and `after`.
    pub async fn update(
        &self,
        context: &Context,
        name: &Name,
        manifest: &Manifest,
        before: &SavedConnection,
        after: &SavedConnection,
    ) -> Result<()> {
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
        if manifest.check_credentials(old).ok().as_ref() != Some(&after.credentials) {
            self.replace_credentials(&secret, manifest, after).await?;
            for other in self.others_with(&secret, name).await? {
                output::warn(format!("the connection {other} reads the Secret {secret} too"));
            }
        }
        self.verify(context, name).await
    }

    async fn replace_credentials(
        &self,
        secret: &str,
        manifest: &Manifest,
        new: &SavedConnection,
    ) -> Result<()> {
        if self.kubernetes.find::<Secret>(secret).await?.is_none() {
            return self.kubernetes.save_secret(secret, &new.credentials).await.map(drop);
        }
        let edit = |secret: &mut Secret| {
            secret
                .data
                .get_or_insert_default()
                .retain(|it, _| manifest.find_credential(it).is_err());
            secrets::insert_values(secret, &new.credentials);
            Ok(())
        };
        self.kubernetes.change(secret, edit).await.map(drop)
    }

    /// Has the operator ask the cloud, and shows the connection or fails with the refusal.
    pub async fn verify(&self, context: &Context, name: &Name) -> Result<()> {
        let before = self.kubernetes.connection(context, name.as_str()).await?.status;
        let connection: GeassCloudConnection =
            self.kubernetes.ask_operator(name.as_str(), marks::VERIFY, self.waiting).await?;
        let status = connection.status.clone().unwrap_or_default();
        // The operator keeps a connection available while its cloud is only busy or down.
        if status.available && status.verified_at == before.and_then(|it| it.verified_at) {
            let error = Error::new(ErrorKind::Unavailable, "the cloud could not be asked");
            return Err(status.warnings.last().into_iter().fold(error, Error::advise));
        }
        if status.available {
            return self.show(context, name).await;
        }
        let kind = match connections::ready_reason(&connection) {
            Some(ready_reason::MACHINES_NOT_VISIBLE) => {
                return Err(Error::conflict(status.message).advise(format!(
                    "Put the old credentials back with `geass connections update {name} --kube`, \
                     or keep these with `geass connections confirm {name}`."
                )));
            }
            Some(ready_reason::VERIFICATION_FAILED | ready_reason::CREDENTIALS_MISSING) => {
                ErrorKind::Credentials
            }
            _ => ErrorKind::Invalid,
        };
        Err(Error::new(kind, status.message).advise(format!(
            "The connection {name} is kept, as not accepted. Change it with `geass connections \
             update {name} --kube`, or ask again with `geass connections verify {name} --kube`."
        )))
    }

    pub async fn approve(&self, context: &Context, name: &Name, digest: &str) -> Result<()> {
        let edit = |connection: &mut GeassCloudConnection| {
            connection.spec.approved_digest = Some(digest.to_owned());
            Ok(())
        };
        self.kubernetes.change(name.as_str(), edit).await?;
        self.verify(context, name).await
    }

    pub async fn confirm(&self, context: &Context, name: &Name, yes: bool) -> Result<()> {
        let connection = self.kubernetes.connection(context, name.as_str()).await?;
        if connections::ready_reason(&connection) != Some(ready_reason::MACHINES_NOT_VISIBLE) {
            output::note("It is not blocked, so there is nothing to confirm.");
            return self.show(context, name).await;
        }
        output::note(format!(
            "The new credentials of {name} see none of its machines. Geass will take those for \
             gone and replace them; if they exist in another account, they go on billing there."
        ));
        input::require_consent(yes, "Use the new credentials?").await?;
        let mark = marks::CONFIRM_CREDENTIALS;
        self.kubernetes.annotate::<GeassCloudConnection>(name.as_str(), mark, "true").await?;
        self.verify(context, name).await
    }

    pub async fn remove(&self, name: &Name) -> Result<()> {
        let connection: GeassCloudConnection = self.kubernetes.get(name.as_str()).await?;
        let users = self.kubernetes.connection_users().await?.of(name.as_str());
        if !users.is_empty() {
            let error = Error::conflict(format!("{name} is still in use ({}):", users.len()));
            let lines = users.iter().take(USERS_NAMED).map(|user| format!("  {user}"));
            return Err(lines.fold(error, Error::advise).advise(
                "Only it can delete their machines. Delete them first, and wait until they are \
                 gone; a cluster lets go with `geass operator init --firewall-connection \"\"`.",
            ));
        }
        // The Secret goes first, so that a command that was cut off finds it again.
        let secret = &connection.spec.secret_ref.name;
        if let Some(found) = self.kubernetes.find::<Secret>(secret).await? {
            let is_own = *secret == secret_name(name) && found.owner_references().is_empty();
            if is_own && self.others_with(secret, name).await?.is_empty() {
                self.kubernetes.delete(&found).await?;
            } else {
                output::note(format!(
                    "The Secret {secret} is not this connection's alone, and stays."
                ));
            }
        }
        self.kubernetes.delete(&connection).await?;
        self.kubernetes.wait_until_gone(&connection, self.waiting.for_answer(), |_| None).await
    }
}
