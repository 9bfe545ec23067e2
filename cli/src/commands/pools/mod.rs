mod delete;
mod edit;
mod fields;
mod inventory;
mod plan;
mod view;

use geass_app::Result;
use geass_model::Name;
use geass_resources::{GeassNodePool, marks};

use crate::context::Context;
use crate::output;
use crate::waiting::{Wait, Waiting};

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
    Create(Box<edit::Create>),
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
    Update(Box<edit::Update>),
    /// End the pause of a pool whose machines failed, and forget the failures
    #[command(after_help = "Examples:
  geass pools resume burst")]
    Resume {
        /// The pool
        name: Name,
        #[command(flatten)]
        waiting: Waiting,
    },
    Delete(delete::Delete),
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self.command {
            Command::Create(command) => command.run(context).await,
            Command::List => view::list(context).await,
            Command::Show { name } => view::show(context, &name).await,
            Command::Plan(command) => command.run(context).await,
            Command::Update(command) => command.run(context).await,
            Command::Resume { name, waiting } => resume(context, &name, waiting).await,
            Command::Delete(command) => command.run(context).await,
        }
    }
}

async fn resume(context: &Context, name: &Name, waiting: Waiting) -> Result<()> {
    let kubernetes = context.kubernetes().await?;
    let mut pool: GeassNodePool = kubernetes.get(name.as_str()).await?;
    if pool.status.as_ref().is_some_and(|it| it.failures > 0 || it.paused_until.is_some()) {
        kubernetes.ask_operator::<GeassNodePool>(name.as_str(), marks::RESUME, waiting).await?;
        pool = kubernetes.get(name.as_str()).await?;
    } else {
        output::note("It is not paused, and has no failures to forget.");
    }
    if pool.spec.suspend {
        output::warn(format!(
            "it is suspended; end that with `geass pools update {name} --no-suspend`"
        ));
    }
    view::show_briefly(context, &pool)
}
