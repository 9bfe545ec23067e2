mod credentials;
mod edit;
mod import;
mod view;

use geass_app::Result;
use geass_app::connections::{
    Approve, Confirm, CopyToKubernetes, DefaultStore, List, Remove, Show, Verify,
};
use geass_app::store::ConnectionStore;
use geass_model::Name;

use self::view::describe;
use crate::context::{Context, Waiting};
use crate::{input, output};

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
    #[command(arg = crate::dry_run::flag())]
    Verify {
        /// The connection
        name: Name,
    },
    /// Allow what a new version of the connection's driver asks for
    #[command(after_help = "Examples:
  geass connections approve work")]
    #[command(arg = crate::dry_run::flag())]
    Approve {
        /// The connection
        name: Name,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Let a connection use new credentials that see none of its machines
    #[command(after_help = "Examples:
  geass connections confirm work")]
    #[command(arg = crate::dry_run::flag())]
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
    #[command(arg = crate::dry_run::flag())]
    Copy {
        /// The local connection
        name: Name,
        /// Its name in Kubernetes [default: the same]
        #[arg(long = "as", value_name = "NAME")]
        new_name: Option<Name>,
    },
    /// Remove a connection and its credentials, once it has no machines
    #[command(after_help = "Examples:
  geass connections remove work
  geass connections remove closed-account --force")]
    #[command(arg = crate::dry_run::flag())]
    Remove {
        /// The connection
        name: Name,
        /// Remove a local one without asking the cloud; its machines go on billing
        #[arg(long)]
        force: bool,
    },
    /// Show or save where connections are when no flag says
    #[command(after_help = "Examples:
  geass connections store
  geass connections store kubernetes")]
    #[command(arg = crate::dry_run::flag())]
    Store {
        /// The new default
        #[arg(value_parser = store)]
        store: Option<ConnectionStore>,
    },
}

fn store(text: &str) -> Result<ConnectionStore, String> {
    input::one_of(
        text,
        [("local", ConnectionStore::Local), ("kubernetes", ConnectionStore::Kubernetes)],
    )
}

impl Group {
    /// These two are about the local store.
    pub fn is_local(&self) -> bool {
        matches!(self.command, Command::Copy { .. } | Command::Store { .. })
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        let mut context = context.within(self.waiting);
        // A connection that is not in the local store can only be the cluster's.
        let is_local = |name| context.home().is_ok_and(|home| home.connections().get(name).is_ok());
        if matches!(&self.command, Command::Copy { .. })
            || context.server.is_none()
                && matches!(&self.command, Command::Confirm { name, .. } if !is_local(name))
        {
            context = context.in_cluster();
        }
        if !matches!(self.command, Command::Store { .. }) && context.server.is_none() {
            output::note(format!("Using {}.", context.connections().await?));
        }
        match self.command {
            Command::Add(command) => command.run(&context).await,
            Command::Update(command) => command.run(&context).await,
            Command::List => {
                let store = context.server.as_ref().map_or_else(
                    || context.connection_store(),
                    |_| Ok(ConnectionStore::Kubernetes),
                )?;
                context.show(List {}, |all| view::connections_table(all, store)).await
            }
            Command::Show { name } => context.show(Show { name }, describe).await,
            Command::Verify { name } => context.show(Verify { name }, describe).await,
            Command::Approve { name, yes } => {
                context
                    .confirm_and_show(
                        yes,
                        |consent| Approve { name: name.clone(), consent },
                        describe,
                    )
                    .await
            }
            Command::Confirm { name, yes } => {
                context
                    .confirm_and_show(
                        yes,
                        |consent| Confirm { name: name.clone(), consent },
                        describe,
                    )
                    .await
            }
            Command::Copy { name, new_name } => {
                context.show(CopyToKubernetes { name, new_name }, describe).await
            }
            Command::Remove { name, force } => {
                context
                    .show(Remove { name, force }, |it| {
                        format!("Removed the connection {}.", it.name)
                    })
                    .await
            }
            Command::Store { store } => {
                let text = |saved: &DefaultStore| match saved.store {
                    Some(ConnectionStore::Kubernetes) => {
                        "Connections are in Kubernetes, unless --local is given."
                    }
                    _ => "Connections are local, unless --kube is given.",
                };
                context.show(DefaultStore { store }, |saved| text(saved).to_owned()).await
            }
        }
    }
}
