use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use geass_host::transport::{Boxed, Failure, Request, Resolver, Response, Transport};
use geass_host::{Driver, Signature, TrustedKey};
use geass_model::{ErrorKind, Manifest, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::installed::users;
use super::package::Package;
use crate::consent::{Effect, Upgrade};
use crate::store::Installed;
use crate::{App, Code, Error, Operation, Result};

/// Installs a driver, or a new version of one, and pins its digest.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Install {
    pub package: Package,
    #[serde(default)]
    pub replace_built_in: bool,
    /// Installs it even if a connection that uses it would stop working.
    #[serde(default)]
    pub force: bool,
    pub consent: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Installation {
    pub id: String,
    pub version: String,
    pub digest: String,
    pub source: String,
    pub signed_by: Option<String>,
    pub permissions: BTreeSet<String>,
    /// The connections that do not allow all of those yet.
    pub awaiting_approval: Vec<Name>,
}

impl Operation for Install {
    type Response = Installation;

    async fn run(self, app: &App) -> Result<Installation> {
        let (file, signature) = (&self.package.component.0, self.package.signature()?);
        let (manifest, drivers) = (file.manifest(), app.home()?.drivers());
        let (id, version, digest) =
            (manifest.id.clone(), manifest.version.clone(), file.digest().to_owned());
        let signed_by =
            file.check_signature(signature.as_ref(), &drivers.trusted_keys()?)?.map(TrustedKey::id);
        self.check_name(app, manifest)?;
        let effect = Effect::InstallDriver {
            id: id.clone(),
            version: version.clone(),
            signed_by: signed_by.clone(),
            upgrade: app.provider(&id).ok().map(|present| upgrade(present.manifest(), manifest)),
        };
        app.changes.require_consent(self.consent.as_deref(), digest.clone(), effect)?;

        let kept =
            |error: Error| error.advise("Nothing was installed; what was there stays in use.");
        let driver = app.host()?.load(file).map_err(|error| kept(error.into()))?;
        if !self.force {
            rehearse(app, &driver).await.map_err(kept)?;
        }
        let (source, signature) =
            (self.package.source, signature.as_ref().map(Signature::to_base64));
        drivers.install(
            file,
            &Installed { digest: digest.clone(), source: source.clone(), signature },
        )?;

        app.changes.end_dry_run()?;
        let (entry, mut awaiting_approval) = (app.driver(&id)?, Vec::new());
        for (name, saved) in users(app, &id).unwrap_or_default() {
            if !entry.awaiting_approval(saved.approved).is_empty() {
                let text = format!("the connection {name} allows it only what it allowed before");
                app.warn_of(Code::ApprovalNeeded(name.to_string()), text);
                awaiting_approval.push(name);
            }
        }
        let permissions = manifest.permissions();
        Ok(Installation { id, version, digest, source, signed_by, permissions, awaiting_approval })
    }
}

impl Install {
    /// A driver gets the credentials of whoever names it, so it must not pass for another.
    fn check_name(&self, app: &App, new: &Manifest) -> Result<()> {
        if let Some(other) = app.catalogue()?.lookalike(new) {
            let message =
                format!("its name is that of the {other} driver; it needs one of its own");
            return Err(Error::conflict(message));
        }
        if app.driver(&new.id).is_ok_and(|present| present.built_in) && !self.replace_built_in {
            let message = format!(
                "{} is a built-in driver, and this one would get its connections' requests; add \
                 `replaceBuiltIn` if you mean that",
                new.id
            );
            return Err(Error::conflict(message).fields(&["replaceBuiltIn"]));
        }
        Ok(())
    }
}

fn upgrade(present: &Manifest, new: &Manifest) -> Upgrade {
    let (had, has) = (present.permissions(), new.permissions());
    let (added, removed) = (Vec::from_iter(&has - &had), Vec::from_iter(&had - &has));
    Upgrade { from: present.version.clone(), added, removed }
}

/// Starts the driver on each connection that would use it, with no network: it must fit the
/// credentials, and must not crash.
async fn rehearse(app: &App, driver: &Driver) -> Result<()> {
    for (name, saved) in users(app, &driver.manifest().id)? {
        let mut limits = geass_host::Limits::default();
        limits.read_retries = 0;
        let config = app.config(&name, &saved, None)?.limits(limits);
        let fault =
            match driver.connect(config.transport(Arc::new(Offline)).resolver(Arc::new(Offline))) {
                Ok(connection) => connection
                    .verify()
                    .await
                    .err()
                    .filter(|it| matches!(it.kind, ErrorKind::DriverFault | ErrorKind::Denied)),
                Err(error) => Some(error),
            };
        if let Some(error) = fault {
            let message = format!(
                "this version would break the connection {name} (`force` installs it anyway): {error}"
            );
            return Err(Error::new(error.kind, message).fields(&["force"]));
        }
    }
    Ok(())
}

struct Offline;

impl Transport for Offline {
    fn send<'a>(&'a self, _: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        Box::pin(std::future::ready(Err(Failure::NotSent("this is a rehearsal".into()))))
    }
}

impl Resolver for Offline {
    fn resolve<'a>(&'a self, _: &'a str) -> Boxed<'a, std::io::Result<Vec<IpAddr>>> {
        Box::pin(std::future::ready(Ok(vec![Ipv4Addr::LOCALHOST.into()])))
    }
}
