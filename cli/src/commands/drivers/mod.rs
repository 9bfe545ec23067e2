mod build;
mod new;
mod source;
mod view;

use std::path::PathBuf;

use geass_app::Result;
use geass_app::drivers::{Component, Inspect, Install, List, Push, Remove, Trust};
use geass_host::registry::Reference;
use geass_model::Name;

use self::source::Source;
use crate::context::Context;
use crate::{input, output};

/// Write, publish, install and inspect drivers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers new acme
  geass drivers inspect hetzner
  geass drivers install ./acme.wasm
  geass drivers list")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    New(new::New),
    Build(build::Build),
    /// Show all that a driver takes and may call, without running it
    #[command(after_help = "Examples:
  geass drivers inspect hetzner
  geass drivers inspect ./my-cloud.wasm -o json")]
    Inspect {
        /// A provider, or a component's file
        #[arg(value_name = "PROVIDER|FILE")]
        driver: PathBuf,
    },
    /// Install a driver, or a new version of one
    ///
    /// It shows the hosts, calls and credentials that the driver asks for, and pins its digest.
    #[command(after_help = "Examples:
  geass drivers install ./acme.wasm
  geass drivers install registry.example.com/drivers/acme:1.0.0 --yes")]
    #[command(arg = crate::dry_run::flag())]
    Install {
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
    },
    /// List the drivers, built in and installed
    #[command(after_help = "Examples:
  geass drivers list")]
    List,
    /// Remove an installed driver
    #[command(after_help = "Examples:
  geass drivers remove acme")]
    #[command(arg = crate::dry_run::flag())]
    Remove {
        /// The driver's id
        id: String,
        /// Even if connections use it. Their machines cannot be deleted until it is installed again.
        #[arg(long)]
        force: bool,
    },
    /// Publish a driver in an OCI registry, with Docker's stored login
    ///
    /// It prints the reference with its digest.
    #[command(after_help = "Examples:
  geass drivers push ./acme.wasm registry.example.com/drivers/acme:1.0.0")]
    #[command(arg = crate::dry_run::flag())]
    Push {
        /// The component
        file: PathBuf,
        /// Where to: REGISTRY/REPOSITORY:TAG
        reference: Reference,
        #[command(flatten)]
        source: Source,
    },
    /// Add, remove or list the keys that may sign drivers
    ///
    /// Once there is a key, a driver that none of them signed is neither installed nor run. Built-in
    /// drivers are part of Geass itself.
    #[command(after_help = "Examples:
  geass drivers trust ./author.pub
  geass drivers trust
  geass drivers trust --remove 3f1a9c07b2e4d856")]
    #[command(arg = crate::dry_run::flag())]
    Trust {
        /// An ECDSA P-256 public key to add, as PEM
        #[arg(conflicts_with = "remove")]
        key: Option<PathBuf>,
        /// Stop trusting the key with this id
        #[arg(long, value_name = "ID")]
        remove: Option<Name>,
    },
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::New(command) => command.run(context),
            Command::Build(command) => command.run(context),
            Command::Inspect { driver } => {
                let component = Component(context.provider_or_file(&driver)?);
                context.show(Inspect::Component(component), view::describe).await
            }
            Command::Install { driver, source, replace_built_in, force, yes } => {
                let package = source.fetch(context, driver).await?;
                output::note(view::describe(
                    &context.run(Inspect::Component(package.component.clone())).await?,
                ));
                let request = |consent| Install {
                    package: package.clone(),
                    replace_built_in,
                    force,
                    consent,
                };
                context
                    .confirm_and_show(yes, request, |it| {
                        format!("Installed {}, pinned to {}.", it.id, it.digest)
                    })
                    .await
            }
            Command::List => context.show(List {}, |all| view::drivers_table(all)).await,
            Command::Remove { id, force } => {
                context
                    .show(Remove { id, force }, |it| format!("Removed the {} driver.", it.id))
                    .await
            }
            Command::Push { file, reference, source } => {
                let (package, ca_bundle) = (source.read(&file)?, source.ca_bundle()?);
                let request = Push { package, reference: reference.to_string(), ca_bundle };
                context.show(request, |it| it.reference.clone()).await
            }
            Command::Trust { key, remove } => {
                let add = key.map(|path| input::read_trusted_key("the key", &path)).transpose()?;
                let request = Trust { add: add.map(|(_, pem)| pem), remove };
                context
                    .show(request, |keys| {
                        output::table(["TRUSTED KEY"], keys.iter().map(|it| [it.id.clone()]))
                    })
                    .await
            }
        }
    }
}
