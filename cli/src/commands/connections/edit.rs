//! `add` and `update`.

use std::path::{Path, PathBuf};

use geass_app::store::SavedConnection;
use geass_app::{Error, Result};
use geass_model::{Manifest, Name};

use super::credentials::{self, Values};
use super::{Store, local};
use crate::context::Context;
use crate::input::unless_empty;
use crate::{input, output};

/// Save a connection, and ask the cloud whether it accepts it
///
/// A credential can also be in the environment, as GEASS_CREDENTIAL_ and its key in capitals. At a
/// terminal, one that is still missing is asked for. `geass providers P` explains each.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections add work --provider hetzner --credential-file token=./token.txt
  geass connections add work --provider hetzner --region fsn1 --credential-file token=- < token.txt
  geass connections add lab --provider webhook --credential url=https://machines.example.com")]
pub struct Add {
    /// Lower-case letters, digits and hyphens
    // Not a `Name`: the parser would quote it, and after `--credential KEY VALUE` it is the value.
    name: String,
    /// One of `geass providers`
    #[arg(long)]
    provider: String,
    #[command(flatten)]
    credentials: credentials::Flags,
    #[command(flatten)]
    options: Options,
}

/// Replace credentials or options, and ask the cloud again
///
/// Give only what changes. An empty value, as in --region "", takes one out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections update work --credential-file token=./new-token.txt
  geass connections update work --region nbg1")]
pub struct Update {
    /// The connection
    name: String,
    #[command(flatten)]
    credentials: credentials::Flags,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// The region for commands that name none
    #[arg(long)]
    region: Option<String>,
    /// Send every request here, not to the cloud: for a simulation, an emulator or a gateway
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// Certificates (PEM) to trust besides the system's; they are copied into the connection
    #[arg(long, value_name = "PATH")]
    ca_bundle: Option<std::ffi::OsString>,
}

impl Options {
    fn is_empty(&self) -> bool {
        self.region.is_none() && self.endpoint.is_none() && self.ca_bundle.is_none()
    }

    /// The text of the CA bundle: empty to take it out.
    fn read_ca_bundle(&self) -> Result<Option<String>> {
        let read = |path: &Path| {
            if path.as_os_str().is_empty() {
                return Ok(String::new());
            }
            input::read_ca_bundle(path)
        };
        self.ca_bundle.as_ref().map(|path| read(&PathBuf::from(path))).transpose()
    }

    fn apply(
        &self,
        manifest: &Manifest,
        ca_bundle: Option<String>,
        saved: &mut SavedConnection,
    ) -> Result<()> {
        if let Some(region) = &self.region {
            saved.region = unless_empty(region).map(|it| manifest.check_region(&it)).transpose()?;
        }
        if let Some(endpoint) = &self.endpoint {
            saved.endpoint = unless_empty(endpoint);
        }
        if let Some(pem) = ca_bundle {
            saved.ca_bundle = unless_empty(&pem);
        }
        Ok(())
    }
}

fn parse_name(text: &str) -> Result<Name> {
    text.parse().map_err(|_| {
        Error::usage(
            "a connection's name is 1 to 63 lower-case letters, digits and hyphens, with no hyphen \
             at either end",
        )
    })
}

impl Add {
    pub async fn run(self, context: &Context, store: &Store) -> Result<()> {
        let name = parse_name(&self.name)?;
        let mut saved = SavedConnection { provider: self.provider, ..Default::default() };
        let driver = context.driver_of(&saved)?;
        let manifest = driver.file.manifest();
        let mut values = self.credentials.read(manifest)?;
        match store {
            Store::Local(local) => local.check_free(&name)?,
            Store::Cluster(cluster) => cluster.check_free(&name).await?,
        }

        saved.provider.clone_from(&manifest.id);
        saved.approved = driver.approved.as_ref().map(|_| manifest.permissions());
        self.options.apply(manifest, self.options.read_ca_bundle()?, &mut saved)?;
        credentials::ask_for_missing(manifest, &mut values)?;
        saved.credentials = credentials::check(manifest, &values)?;
        let connection = context.connect(&name, &saved)?;
        match store {
            Store::Local(local) => {
                local.add(&name, &saved)?;
                local::verify(context, &name, &saved, &connection).await
            }
            Store::Cluster(cluster) => cluster.add(context, &name, &saved).await,
        }
    }
}

impl Update {
    pub async fn run(self, context: &Context, store: &Store) -> Result<()> {
        self.credentials.check_form()?;
        let name = parse_name(&self.name)?;
        let before = match store {
            Store::Local(local) => local.get(&name)?,
            Store::Cluster(cluster) => cluster.get(context, &name).await?,
        };
        let file = context.provider(&before.provider)?;
        let manifest = file.manifest();
        let new_values = self.new_credentials(manifest, &before)?;
        let ca_bundle = self.options.read_ca_bundle()?;
        let edit = |saved: &mut SavedConnection| {
            self.options.apply(manifest, ca_bundle, saved)?;
            saved.credentials.extend(new_values);
            saved.credentials = credentials::check(manifest, &saved.credentials)?;
            (saved.status.checked_at, saved.status.refusal) = (None, None);
            context.connect(&name, saved)
        };
        match store {
            Store::Local(local) => {
                let (saved, connection) = local.change(&name, edit)?;
                local::verify(context, &name, &saved, &connection).await
            }
            Store::Cluster(cluster) => {
                let mut after = before.clone();
                edit(&mut after)?;
                cluster.update(context, &name, manifest, &before, &after).await
            }
        }
    }

    fn new_credentials(&self, manifest: &Manifest, before: &SavedConnection) -> Result<Values> {
        // A variable left over from another connection must not ride in on a change of region.
        if self.credentials.is_empty() && !self.options.is_empty() {
            if !credentials::from_environment(manifest)?.is_empty() {
                output::warn(
                    "the credentials stay as they are; to take those in the environment, run \
                     `update` with no flag",
                );
            }
            return Ok(Values::new());
        }
        let mut values = self.credentials.read(manifest)?;
        if values.is_empty() && input::at_keyboard() {
            values = credentials::ask_for_new_secrets(manifest, &before.credentials)?;
        }
        if values.is_empty() {
            return Err(Error::usage(
                "nothing to change; give --credential-file, --credential, --region, --endpoint or \
                 --ca-bundle",
            ));
        }
        output::note(format!("Replacing {}.", output::joined(values.keys())));
        Ok(values)
    }
}
