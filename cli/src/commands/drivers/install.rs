use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::Arc;

use geass_app::catalogue;
use geass_app::store::Installed;
use geass_app::{Error, Result};
use geass_host::registry::{self, Reference};
use geass_host::transport::{Boxed, Failure, Request, Resolver, Response, Transport};
use geass_host::{Driver, DriverFile, Signature, TrustedKey};
use geass_model::{ErrorKind, Manifest};
use serde_json::json;

use super::installed::users;
use super::source::{Source, docker_login};
use crate::context::Context;
use crate::{input, output};

/// Install a driver, or a new version of one
///
/// It shows the hosts, calls and credentials that the driver asks for, and pins its digest.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers install ./acme.wasm
  geass drivers install registry.example.com/drivers/acme:1.0.0 --yes")]
pub struct Install {
    /// A component's file, or an OCI reference
    #[arg(value_name = "FILE|REFERENCE")]
    driver: String,
    #[command(flatten)]
    source: Source,
    /// Use it in place of the built-in driver with its id
    #[arg(long)]
    replace_built_in: bool,
    /// Install it even if a connection that uses it would stop working
    #[arg(long)]
    force: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Install {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (file, signature, source) = self.fetch().await?;
        let (manifest, drivers) = (file.manifest(), context.home()?.drivers());
        let keys = drivers.trusted_keys()?;
        let signer = file.check_signature(signature.as_ref(), &keys)?.map(TrustedKey::id);
        self.check_name(context, manifest)?;

        output::note(super::inspect::describe(&file));
        output::note(match &signer {
            Some(key) => format!("\nSigned by the trusted key {key}."),
            None => "\nIts signature is not checked, because no key is trusted; see `geass drivers trust`.".into(),
        });
        if let Ok(present) = context.provider(&manifest.id) {
            show_difference(present.manifest(), manifest);
        }
        input::require_consent(
            self.yes,
            &format!("Install {} {}?", manifest.id, output::printable(&manifest.version)),
        )
        .await?;

        let kept =
            |error: Error| error.advise("Nothing was installed; what was there stays in use.");
        let driver = context.host()?.load(&file).map_err(|error| kept(error.into()))?;
        if !self.force {
            rehearse(context, &driver).await.map_err(kept)?;
        }
        let signature = signature.as_ref().map(Signature::to_base64);
        drivers.install(
            &file,
            &Installed { digest: file.digest().into(), source: source.clone(), signature },
        )?;

        let mut waiting = users(context, &manifest.id).unwrap_or_default();
        waiting.retain(|(_, saved)| {
            context.driver_of(saved).is_ok_and(|driver| !driver.awaiting_approval().is_empty())
        });
        let waiting: Vec<_> = waiting.into_iter().map(|(name, _)| name).collect();
        for name in &waiting {
            output::warn(format!(
                "the connection {name} allows it only what it allowed before, until `geass connections approve {name}`"
            ));
        }
        let data = json!({
            "id": manifest.id, "version": manifest.version, "digest": file.digest(), "source": source,
            "signedBy": signer, "permissions": manifest.permissions(), "awaitingApproval": waiting,
        });
        context
            .output
            .show(&data, || format!("Installed {}, pinned to {}.", manifest.id, file.digest()))
    }

    async fn fetch(&self) -> Result<(DriverFile, Option<Signature>, String)> {
        let path = Path::new(&self.driver);
        let is_file =
            path.exists() || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("wasm"));
        if is_file {
            let source =
                std::path::absolute(path).unwrap_or_else(|_| path.into()).display().to_string();
            return Ok((DriverFile::read(path)?, self.source.signature(Some(path))?, source));
        }
        let reference: Reference = self.driver.parse().map_err(|why| {
            Error::invalid(format!("there is no file {:?}, and {why}", self.driver))
        })?;
        let (transport, login) = (self.source.transport()?, docker_login(&reference));
        let pulled = registry::pull(&transport, &reference, login.as_ref()).await?;
        Ok((
            pulled.file,
            self.source.signature(None)?.or(pulled.signature),
            pulled.pinned.to_string(),
        ))
    }

    /// A driver gets the credentials of whoever names it, so it must not pass for another.
    fn check_name(&self, context: &Context, manifest: &Manifest) -> Result<()> {
        let is_installed =
            context.home()?.drivers().ids()?.iter().any(|id| id.as_str() == manifest.id);
        if catalogue::built_in()?.find(&manifest.id).is_ok()
            && !is_installed
            && !self.replace_built_in
        {
            return Err(Error::conflict(format!(
                "{} is a built-in driver, and this one would get its connections' requests; add \
                 --replace-built-in if you mean that",
                manifest.id
            )));
        }
        let catalogue = context.catalogue()?;
        let mut others =
            catalogue.iter().map(DriverFile::manifest).filter(|other| other.id != manifest.id);
        match others.find(|other| other.is_called(&manifest.name) || other.is_called(&manifest.id))
        {
            Some(other) => Err(Error::conflict(format!(
                "its name is that of the {} driver; it needs one of its own",
                other.id
            ))),
            None => Ok(()),
        }
    }
}

fn show_difference(present: &Manifest, new: &Manifest) {
    let (had, has) = (present.permissions(), new.permissions());
    let lines = has
        .difference(&had)
        .map(|it| format!("  + {it}"))
        .chain(had.difference(&has).map(|it| format!("  - {it}")));
    let lines: Vec<String> = lines.map(|line| output::printable(&line)).collect();
    let (version, change) = (
        &present.version,
        if lines.is_empty() {
            "the same permissions.".into()
        } else {
            format!("\n{}", lines.join("\n"))
        },
    );
    output::note(format!("Compared with version {version}: {change}"));
}

/// Starts the driver on each connection that would use it, with no network: it must fit the
/// credentials, and must not crash.
async fn rehearse(context: &Context, driver: &Driver) -> Result<()> {
    for (name, saved) in users(context, &driver.manifest().id)? {
        let mut limits = geass_host::Limits::default();
        limits.read_retries = 0;
        let config = context.config(&name, &saved, None)?.limits(limits);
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
                "this version would break the connection {name} (--force installs it all the same): {error}"
            );
            return Err(Error::new(error.kind, message));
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
