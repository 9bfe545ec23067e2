mod calendar;
mod choosing;
mod flags;
mod plan;
mod spending;
mod view;

use geass_app::Result;
use geass_app::kubernetes::{Removal, RemovalState};
use geass_app::pools::{
    Create, Delete, List, Resume, Roll, Rolling, SetCap, Show, Spending, Update,
};
use geass_model::Name;

use self::flags::PoolFlags;
use self::view::describe;
use crate::context::{Context, Waiting};

/// Make and change groups of nodes that Geass adds and removes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass pools create burst --connection hetzner --size cx23 --max 5 --autoscale
  geass pools show burst")]
pub struct Group {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a pool, at a cloud or of servers that you own
    #[command(after_help = "Examples:
  geass pools create burst --connection hetzner --region fsn1 --size cx23 --fallback-size cx33 --min 0 --max 5 --autoscale
  geass pools create any --source hetzner --source aws:eu-central-1 --max-vcpus 16 --max 20 --autoscale
  geass pools create fixed --connection hetzner --size cx23 --min 2 --max 2 --no-autoscale
  geass pools create spare --inventory-file ./servers.json --inventory-key-file ~/.ssh/geass_ed25519 --max 2 --autoscale")]
    #[command(arg = crate::dry_run::flag())]
    Create {
        /// Lower-case letters, digits and hyphens; at most 48
        name: Name,
        /// The most nodes that it ever has: the cap on its cost
        #[arg(long, value_name = "N")]
        max: u32,
        #[command(flatten)]
        flags: Box<PoolFlags>,
    },
    /// List the pools
    #[command(after_help = "Examples:
  geass pools list")]
    List,
    /// Show a pool and its nodes, with why each node stays and each pod waits
    #[command(after_help = "Examples:
  geass pools show burst")]
    Show {
        /// The pool
        name: Name,
    },
    Plan(plan::PlanCommand),
    /// Change a pool
    ///
    /// Give only what changes. An empty value, as in --image "", takes one out. Nodes that no longer have the
    /// pool's size, region, image or settings are replaced gradually. Placement and storage apply to new nodes.
    #[command(after_help = "Examples:
  geass pools update burst --max 10 --spare-nodes 1
  geass pools update burst --suspend")]
    #[command(arg = crate::dry_run::flag())]
    Update {
        /// The pool
        name: Name,
        /// The most nodes that it ever has
        #[arg(long, value_name = "N")]
        max: Option<u32>,
        /// Do not ask before a change that removes nodes
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        flags: Box<PoolFlags>,
    },
    /// Replace a pool's nodes gradually, each once its replacement is ready
    #[command(after_help = "Examples:
  geass pools roll burst
  geass pools roll burst --node burst-x7k2p")]
    #[command(arg = crate::dry_run::flag())]
    Roll {
        /// The pool
        name: Name,
        /// Only this node; may be repeated
        #[arg(long, value_name = "NAME")]
        node: Vec<Name>,
        /// Withdraw the request
        #[arg(long)]
        cancel: bool,
        /// Do not ask, even if a node may hold data
        #[arg(short, long)]
        yes: bool,
    },
    /// Estimate what the pools have cost this month, by pool and connection
    #[command(after_help = "Examples:
  geass pools spending")]
    Spending,
    /// Cap what all pools together cost for an hour
    #[command(after_help = "Examples:
  geass pools cap 2.50 --currency EUR")]
    #[command(arg = crate::dry_run::flag())]
    Cap {
        /// No machine is added past it; "" takes the cap off
        #[arg(value_parser = flags::cap)]
        sum: flags::Cap,
        /// Of the cap, and of the costs of pools with sources [default: USD]
        #[arg(long, value_name = "CODE")]
        currency: Option<String>,
        /// The GeassCluster
        #[arg(long, value_name = "NAME", default_value = "default")]
        cluster: Name,
    },
    /// End the pause of a pool whose machines failed, and forget the failures
    #[command(after_help = "Examples:
  geass pools resume burst")]
    #[command(arg = crate::dry_run::flag())]
    Resume {
        /// The pool
        name: Name,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Delete a pool, its nodes and their machines
    #[command(after_help = "Examples:
  geass pools delete burst
  geass pools delete burst --yes --wait")]
    #[command(arg = crate::dry_run::flag())]
    Delete {
        /// The pool
        name: Name,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Wait until it is gone, and nothing of it bills
        #[arg(long)]
        wait: bool,
        /// Leave its machines at the cloud, where they go on billing: for a connection that is lost
        #[arg(long)]
        abandon_instance: bool,
        /// End a drain after five minutes, even if a disruption budget keeps pods there
        #[arg(long)]
        ignore_disruption_budgets: bool,
        #[command(flatten)]
        waiting: Waiting,
    },
}

impl Group {
    pub fn is_local(&self) -> bool {
        matches!(&self.command, Command::Plan(plan) if plan.has_files())
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        let context = context.with_flags(flags::BY_FIELD);
        match self.command {
            Command::Create { name, max, flags } => {
                context.show(Create { name, pool: flags.read(Some(max))? }, describe).await
            }
            Command::Update { name, max, yes, flags } => {
                let pool = flags.read(max)?;
                let request = |consent| Update {
                    name: name.clone(),
                    pool: pool.clone(),
                    consent,
                    version: None,
                };
                context.confirm_and_show(yes, request, describe).await
            }
            Command::List => context.show(List {}, |all| view::pools_table(all)).await,
            Command::Show { name } => context.show(Show { name }, view::describe_fully).await,
            Command::Plan(command) => command.run(&context).await,
            Command::Roll { name, node, cancel, yes } => {
                let request =
                    |consent| Roll { name: name.clone(), nodes: node.clone(), cancel, consent };
                context.confirm_and_show(yes, request, describe_roll).await
            }
            Command::Spending => context.show(Spending {}, spending::describe).await,
            Command::Cap { sum, currency, cluster } => {
                context
                    .show(SetCap { cluster, max_hourly: sum, currency }, spending::describe_cap)
                    .await
            }
            Command::Resume { name, waiting } => {
                context.within(waiting).show(Resume { name }, describe).await
            }
            Command::Delete {
                name,
                yes,
                wait,
                abandon_instance,
                ignore_disruption_budgets,
                waiting,
            } => {
                let request = |consent| Delete {
                    name: name.clone(),
                    abandon_instance,
                    ignore_disruption_budgets,
                    wait,
                    consent,
                };
                context.within(waiting).confirm_and_show(yes, request, describe_removal).await
            }
        }
    }
}

fn describe_roll(Rolling { name, nodes }: &Rolling) -> String {
    match nodes.len() {
        0 => format!("No node of the pool {name} is to be replaced on request."),
        count => format!(
            "The operator replaces {count} of the pool's nodes; `geass pools show {name}` shows how far it is."
        ),
    }
}

fn describe_removal(Removal { name, state }: &Removal) -> String {
    match state {
        RemovalState::Gone => format!("The pool {name} is gone."),
        RemovalState::Deleting => {
            format!("The pool {name} is being deleted; `geass nodes list` shows what is left.")
        }
    }
}
