//! `add` and `update`.

use std::path::Path;

use geass_app::connections::credentials::Values;
use geass_app::connections::{self, Settings};
use geass_app::store::SavedConnection;
use geass_app::{Error, Result};
use geass_host::transport::REDACTED;
use geass_model::{Manifest, Name};

use super::view::describe;
use super::{credentials, import};
use crate::context::Context;
use crate::{input, output};

/// Save a connection, and ask the cloud whether it accepts it
///
/// A credential can also be in the environment, as GEASS_CREDENTIAL_ and its key in capitals. At a
/// terminal, one that is still missing is asked for. `geass providers P` explains each.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections add work --provider hetzner --from-env
  geass connections add work --provider aws --from-file ~/.aws/credentials --profile prod
  geass connections add work --provider hetzner --credential-file token=./token.txt
  geass connections add work --provider hetzner --region fsn1 --credential-file token=- < token.txt
  geass connections add work --provider hetzner --credential-command 'pass show hcloud'
  geass connections add lab --provider webhook --credential url=https://machines.example.com")]
#[command(arg = crate::dry_run::flag())]
pub struct Add {
    /// Lower-case letters, digits and hyphens
    // Not a `Name`: the parser would quote it, and after `--credential KEY VALUE` it is the value.
    name: String,
    /// One of `geass providers`
    #[arg(long)]
    provider: String,
    #[command(flatten)]
    import: import::Flags,
    #[command(flatten)]
    credentials: credentials::Flags,
    #[command(flatten)]
    options: Options,
}

/// Replace credentials or options, and ask the cloud again
///
/// Give only what changes. An empty value, as in --region "", takes one out. New credentials are
/// saved only if the cloud accepts them.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections update work --credential-file token=./new-token.txt
  geass connections update work --from-env
  geass connections update work --region nbg1")]
#[command(arg = crate::dry_run::flag())]
pub struct Update {
    /// The connection
    name: String,
    #[command(flatten)]
    import: import::Flags,
    #[command(flatten)]
    credentials: credentials::Flags,
    #[command(flatten)]
    options: Options,
    /// Save new credentials without checking them first, even if the cloud refuses them
    #[arg(long)]
    force: bool,
}

#[derive(Default, PartialEq, clap::Args)]
struct Options {
    /// A program that prints the secret, or credentials as JSON; it runs with no shell whenever they
    /// are needed, and they are not stored
    #[arg(long, value_name = "COMMAND", conflicts_with = "import")]
    credential_command: Option<String>,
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
    fn read(self, context: &Context) -> Result<Settings> {
        if context.server.is_some() && self.credential_command.is_some() {
            return Err(Error::usage(
                "a server runs no credential command; give the credentials, or add --local",
            ));
        }
        let ca_bundle = match self.ca_bundle {
            Some(path) if path.is_empty() => Some(String::new()),
            path => input::read_ca_bundle(path.as_deref().map(Path::new))?,
        };
        let unbalanced = || Error::usage("--credential-command has a quote that does not end");
        let command = self.credential_command.map(|it| shlex::split(&it).ok_or_else(unbalanced));
        Ok(Settings {
            credentials: Values::new(),
            credential_command: command.transpose()?,
            region: self.region,
            endpoint: self.endpoint,
            ca_bundle,
        })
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

/// A server tells which credentials are set, and not what they are.
async fn existing(context: &Context, name: &Name) -> Result<SavedConnection> {
    if context.server.is_none() {
        return context.connections().await?.get(name).await;
    }
    let shown = context.run(connections::Show { name: name.clone() }).await?;
    Ok(SavedConnection {
        provider: shown.provider.unwrap_or_default(),
        credentials: shown.credentials.into_iter().map(|key| (key, REDACTED.to_owned())).collect(),
        region: shown.region,
        ..SavedConnection::default()
    })
}

impl Add {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (name, file) = (parse_name(&self.name)?, context.provider(&self.provider)?);
        let (manifest, imports) = (file.manifest(), !self.import.is_empty());
        let has_command = self.options.credential_command.is_some();
        let credentials = if imports || has_command {
            self.credentials.given(manifest)
        } else {
            self.credentials.read(manifest)
        }?;
        // So that nobody types a secret in vain.
        if context.server.is_none() {
            context.connections().await?.check_free(&name).await?;
        }
        let mut settings = Settings { credentials, ..self.options.read(context)? };
        if imports {
            self.import.fill(context, &self.provider, None, &mut settings)?;
            credentials::complete_from_environment(manifest, &mut settings.credentials)?;
        }
        if !has_command {
            credentials::ask_for_missing(manifest, &mut settings.credentials)?;
        }
        context.show(connections::Add { name, provider: self.provider, settings }, describe).await
    }
}

impl Update {
    pub async fn run(self, context: &Context) -> Result<()> {
        self.credentials.check_form()?;
        let name = parse_name(&self.name)?;
        let before = existing(context, &name).await?;
        let credentials = self
            .new_credentials(context.provider(&before.provider)?.manifest(), &before.credentials)?;
        let mut settings = Settings { credentials, ..self.options.read(context)? };
        if !self.import.is_empty() {
            self.import.fill(context, &before.provider, Some((&name, &before)), &mut settings)?;
        }
        context
            .show(
                connections::Update { name, settings, force: self.force, version: None },
                describe,
            )
            .await
    }

    fn new_credentials(&self, manifest: &Manifest, old: &Values) -> Result<Values> {
        if !self.import.is_empty()
            || self.options.credential_command.as_ref().is_some_and(|it| !it.is_empty())
        {
            return self.credentials.given(manifest);
        }
        // A variable left over from another connection must not ride in on a change of region.
        if self.credentials.is_empty() && self.options != Options::default() {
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
            values = credentials::ask_for_new_secrets(manifest, old)?;
        }
        if !values.is_empty() {
            output::note(format!("Replacing {}.", output::joined(values.keys())));
        }
        Ok(values)
    }
}
