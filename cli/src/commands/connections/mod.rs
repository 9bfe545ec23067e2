mod approve;
mod cluster;
mod credentials;
mod edit;
mod local;
mod remove;
mod view;

use geass_app::store::{ConnectionStore, Connections};
use geass_app::{Error, Result};
use geass_model::Name;
use serde_json::json;

use self::cluster::Cluster;
use crate::context::Context;
use crate::output;
use crate::waiting::Waiting;

/// Keep the credentials of cloud accounts
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections add work --provider hetzner --credential-file token=./token.txt
  geass connections list
  geass connections list --kube")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(clap::Subcommand)]
enum Command {
    Add(edit::Add),
    /// List the connections, with what each cloud last said
    #[command(after_help = "Examples:
  geass connections list
  geass connections list -o json")]
    List,
    /// Show one connection, never its credentials
    #[command(after_help = "Examples:
  geass connections show work")]
    Show {
        /// The connection
        name: Name,
    },
    Update(edit::Update),
    /// Ask the cloud again whether it accepts the credentials
    #[command(after_help = "Examples:
  geass connections verify work")]
    Verify {
        /// The connection
        name: Name,
    },
    Approve(approve::Approve),
    /// Let a connection in Kubernetes use new credentials that see none of its machines
    #[command(after_help = "Examples:
  geass connections confirm work")]
    Confirm {
        /// The connection
        name: Name,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Copy a local connection, with its credentials, to Kubernetes
    #[command(after_help = "Examples:
  geass connections copy work
  geass connections copy work --as hetzner --context prod")]
    Copy {
        /// The local connection
        name: Name,
        /// Its name in Kubernetes [default: the same]
        #[arg(long = "as", value_name = "NAME")]
        new_name: Option<Name>,
    },
    Remove(remove::Remove),
    /// Show or save where connections are when no flag says
    #[command(after_help = "Examples:
  geass connections store
  geass connections store kubernetes")]
    Store {
        /// The new default
        #[arg(value_parser = store)]
        store: Option<ConnectionStore>,
    },
}

/// Where a command finds its connections.
enum Store {
    Local(Connections),
    Cluster(Box<Cluster>),
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { command, waiting } = self;
        let chosen = match command {
            Command::Store { store } => return default_store(context, store),
            Command::Copy { .. } | Command::Confirm { .. } => ConnectionStore::Kubernetes,
            _ => context.connection_store()?,
        };
        let store = match chosen {
            ConnectionStore::Local => Store::Local(context.home()?.connections()),
            ConnectionStore::Kubernetes => {
                Store::Cluster(Box::new(Cluster::new(context.kubernetes().await?, waiting)))
            }
        };
        match &store {
            Store::Local(local) => output::note(format!("Using {local}.")),
            Store::Cluster(cluster) => output::note(format!("Using {}.", cluster.kubernetes)),
        }
        command.run(context, &store).await
    }
}

impl Command {
    async fn run(self, context: &Context, store: &Store) -> Result<()> {
        match (self, store) {
            (Self::Add(command), _) => command.run(context, store).await,
            (Self::Update(command), _) => command.run(context, store).await,
            (Self::Approve(command), _) => command.run(context, store).await,
            (Self::Remove(command), _) => command.run(context, store).await,
            (Self::Store { store }, _) => default_store(context, store),

            (Self::List, Store::Local(_)) => local::list(context),
            (Self::Show { name }, Store::Local(it)) => local::show(context, &name, &it.get(&name)?),
            (Self::Verify { name }, Store::Local(it)) => {
                let saved = it.get(&name)?;
                local::verify(context, &name, &saved, &context.connect(&name, &saved)?).await
            }
            (Self::Copy { .. } | Self::Confirm { .. }, Store::Local(_)) => {
                Err(Error::usage("this command works on Kubernetes"))
            }

            (Self::List, Store::Cluster(it)) => it.list(context).await,
            (Self::Show { name }, Store::Cluster(it)) => it.show(context, &name).await,
            (Self::Verify { name }, Store::Cluster(it)) => it.verify(context, &name).await,
            (Self::Confirm { name, yes }, Store::Cluster(it)) => {
                it.confirm(context, &name, yes).await
            }
            (Self::Copy { name, new_name }, Store::Cluster(it)) => {
                it.copy(context, &name, new_name.as_ref().unwrap_or(&name)).await
            }
        }
    }
}

fn store(text: &str) -> Result<ConnectionStore, String> {
    crate::input::one_of(
        text,
        [("local", ConnectionStore::Local), ("kubernetes", ConnectionStore::Kubernetes)],
    )
}

fn default_store(context: &Context, new: Option<ConnectionStore>) -> Result<()> {
    let home = context.home()?;
    new.map_or(Ok(()), |store| home.set_default_store(store))?;
    let store = home.default_store()?;
    context.output.show(&json!({"store": store}), || {
        match store {
            ConnectionStore::Local => "Connections are local, unless --kube is given.",
            ConnectionStore::Kubernetes => {
                "Connections are in Kubernetes, unless --local is given."
            }
        }
        .to_owned()
    })
}
