mod approve;
mod credentials;
mod edit;
mod remove;
mod view;

use geass_host::Connection;
use geass_model::Name;

use self::view::View;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::output;
use crate::store::{Refusal, SavedConnection};

/// Keep the credentials of cloud accounts
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass connections add work --provider hetzner --credential-file token=./token.txt
  geass connections list")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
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
    Remove(remove::Remove),
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        let store = context.home()?.connections();
        output::note(format!("Using {store}."));
        match self.command {
            Command::Add(command) => command.run(context).await,
            Command::List => list(context),
            Command::Show { name } => show(context, &name, &store.get(&name)?),
            Command::Update(command) => command.run(context).await,
            Command::Verify { name } => {
                let saved = store.get(&name)?;
                verify(context, &name, &saved, &context.connect(&name, &saved)?).await
            }
            Command::Approve(command) => command.run(context).await,
            Command::Remove(command) => command.run(context).await,
        }
    }
}

fn list(context: &Context) -> Result<()> {
    let home = context.home()?;
    let mut views = Vec::new();
    for name in home.connections().names()? {
        let view = match home.connections().get(&name) {
            Ok(saved) => View::new(&home, &name, &saved).with_approval(context, &saved),
            Err(error) => {
                output::warn(&error);
                View::unreadable(&name, error)
            }
        };
        views.push(view);
    }
    context.output.show(&views, || view::connections_table(&views))
}

fn show(context: &Context, name: &Name, saved: &SavedConnection) -> Result<()> {
    let view = View::new(&context.home()?, name, saved).with_approval(context, saved);
    context.output.show(&view, || view.describe())
}

/// Asks the cloud, records its answer, and shows the connection or fails with the refusal.
async fn verify(
    context: &Context,
    name: &Name,
    asked: &SavedConnection,
    connection: &Connection,
) -> Result<()> {
    let answer = connection.verify().await;
    let mut status = asked.status.clone();
    status.checked_at = Some(connection.now());
    status.refusal = None;
    match &answer {
        Ok(account) => {
            let before = status.accepted.replace(account.clone());
            if let Some(before) = before.filter(|before| before.name != account.name) {
                output::warn(format!(
                    "the account was {:?} and is now {:?}; machines of another account go on \
                     billing, out of this connection's sight",
                    before.name, account.name
                ));
            }
            status.verified_at = status.checked_at;
        }
        Err(error) => {
            status.refusal = Some(Refusal { kind: error.kind, message: error.message.clone() });
        }
    }
    let (saved, ()) = context.home()?.connections().change(name, |saved| {
        // After an update meanwhile, the answer is about other credentials.
        if *saved == (SavedConnection { status: saved.status.clone(), ..asked.clone() }) {
            saved.status = status;
        }
        Ok(())
    })?;
    answer.map_err(|error| {
        Error::from(error).advise(format!(
            "The connection {name} is kept, as not accepted. Change it with `geass connections \
             update {name}`, or ask again with `geass connections verify {name}`."
        ))
    })?;
    show(context, name, &saved)
}
