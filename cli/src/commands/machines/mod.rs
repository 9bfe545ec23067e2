mod create;

use std::time::Duration;

use geass_app::{Error, Result, machines};
use geass_model::{Machine, Name, labels};

use crate::context::Context;
use crate::input;
use crate::output::{details, joined, optional, table, time};

const RESUME_DELETE: &str = "It may bill until it is gone. Run the same command again to finish.";

/// Create, find and delete machines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass machines create web-1 --connection work --size cx23 --wait
  geass machines list --connection work
  geass machines delete web-1 --connection work")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Create(Box<create::Create>),
    /// Show one machine; one that does not exist has the state gone
    #[command(after_help = "Examples:
  geass machines get 4711 --connection work
  geass machines get web-1 --connection work -o json")]
    Get {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        scope: Scope,
    },
    /// List the cluster's machines that may still bill
    #[command(after_help = "Examples:
  geass machines list --connection work
  geass machines list --connection work --cluster prod --pool workers")]
    List {
        #[command(flatten)]
        scope: Scope,
        /// Only this pool's
        #[arg(long)]
        pool: Option<Name>,
        /// Only those here [default: the connection's region and every one created in]
        #[arg(long)]
        region: Option<String>,
    },
    /// Delete a machine with its disk and its address, and wait until nothing of it bills
    #[command(after_help = "Examples:
  geass machines delete web-1 --connection work
  geass machines delete 4711 --connection work --yes")]
    #[command(arg = crate::dry_run::flag())]
    Delete {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        scope: Scope,
        /// Take one step; run it again until the state is gone
        #[arg(long)]
        no_wait: bool,
        /// Go on until nothing of it bills, as is the default
        #[arg(long, conflicts_with = "no_wait")]
        wait: bool,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
        /// When to stop waiting, such as 90s or 5m
        #[arg(long, value_name = "TIME", default_value = "10m", value_parser = input::timeout)]
        timeout: Duration,
    },
}

/// Whose machines a command means.
#[derive(Clone, clap::Args)]
struct Scope {
    /// The connection to use
    #[arg(short, long, value_name = "NAME")]
    connection: Name,
    /// The cluster that owns the machines [default: an identity made once per GEASS_HOME]
    #[arg(long, value_name = "ID")]
    cluster: Option<Name>,
}

impl From<Scope> for machines::Scope {
    fn from(Scope { connection, cluster }: Scope) -> Self {
        Self { connection, cluster }
    }
}

#[derive(clap::Args)]
struct Which {
    /// The machine's id, or its name
    #[arg(value_name = "ID")]
    machine: String,
    /// Take ID as an id, even if it is also a machine's name
    #[arg(long)]
    id: bool,
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.require_local("machines")?;
        match self.command {
            Command::Create(command) => command.run(context).await,
            Command::Get { which: Which { machine, id }, scope } => {
                context.show(machines::Get { scope: scope.into(), machine, id }, describe).await
            }
            Command::List { scope, pool, region } => {
                let request = machines::List { scope: scope.into(), pool, region };
                context.show(request, |listed| machines_table(listed)).await
            }
            Command::Delete { which, scope, no_wait, wait: _, yes, timeout } => {
                if !yes && !input::at_keyboard() && !context.changes.is_dry_run() {
                    return Err(Error::usage(
                        "there is no terminal to ask at; add --yes to delete",
                    ));
                }
                let request = |consent| {
                    let (scope, machine) = (scope.clone().into(), which.machine.clone());
                    machines::Delete { scope, machine, id: which.id, no_wait, consent }
                };
                context
                    .limited(timeout, RESUME_DELETE)
                    .confirm_and_show(yes, request, describe)
                    .await
            }
        }
    }
}

pub fn machines_table(machines: &[Machine]) -> String {
    let rows = machines.iter().map(|machine| {
        [
            machine.name.clone(),
            machine.id.clone(),
            machine.state.to_string(),
            optional(machine.public_ipv4.or(machine.private_ipv4)),
            machine.region.clone(),
            machine.size.clone(),
            optional(machine.labels.get(labels::POOL)),
            time(machine.created_at),
        ]
    });
    table(["NAME", "ID", "STATE", "ADDRESS", "REGION", "SIZE", "POOL", "CREATED"], rows)
}

fn describe(machine: &Machine) -> String {
    details([
        ("Name", machine.name.clone()),
        ("ID", machine.id.clone()),
        ("State", machine.state.to_string()),
        ("Failure", optional(machine.failure.as_ref().map(|failure| &failure.message))),
        ("Public IPv4", optional(machine.public_ipv4)),
        ("Private IPv4", optional(machine.private_ipv4)),
        ("Region", machine.region.clone()),
        ("Size", machine.size.clone()),
        ("Created", time(machine.created_at)),
        ("Labels", joined(machine.labels.iter().map(|(key, value)| format!("{key}={value}")))),
    ])
}
