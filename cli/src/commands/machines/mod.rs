mod create;
mod delete;

use std::time::Duration;

use geass_app::Result;
use geass_app::machines::{Machines, Patience, Target};
use geass_model::cloud_init::shell_quote;
use geass_model::{Machine, Name, State, labels};

use crate::context::Context;
use crate::output::{self, details, joined, optional, table, time};
use crate::progress::Progress;

const GET_LIMIT: Duration = Duration::from_secs(600);

/// Create, find and delete machines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass machines create web-1 --connection work --size cx23 --wait
  geass machines list --connection work
  geass machines delete web-1 --connection work --wait")]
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
    Delete(delete::Delete),
}

/// Whose machines a command means.
#[derive(clap::Args)]
struct Scope {
    /// The connection to use
    #[arg(short, long, value_name = "NAME")]
    connection: Name,
    /// The cluster that owns the machines [default: an identity made once per GEASS_HOME]
    #[arg(long, value_name = "ID")]
    cluster: Option<Name>,
}

impl Scope {
    fn open(&self, context: &Context) -> Result<(Machines, Name)> {
        let machines = context.machines(&self.connection)?;
        let cluster = self.cluster.clone().map_or_else(|| context.home()?.default_cluster(), Ok)?;
        Ok((machines, cluster))
    }

    fn delete_command(&self, id: &str) -> String {
        let cluster = optional(self.cluster.as_ref().map(|id| format!(" --cluster {id}")));
        let (id, connection) = (shell_quote(id), &self.connection);
        format!("geass machines delete {id} --connection {connection}{cluster} --wait")
    }
}

#[derive(clap::Args)]
struct Which {
    /// The machine's id, or the name of one that was made here
    #[arg(value_name = "ID")]
    machine: String,
    /// Take ID as an id, even if it is also a machine's name
    #[arg(long)]
    id: bool,
}

impl Which {
    async fn find(
        &self,
        machines: &Machines,
        cluster: &Name,
        patience: Patience<'_>,
    ) -> Result<Option<Target>> {
        if self.id {
            return machines.by_id(cluster, &self.machine).await.map(Some);
        }
        machines.by_id_or_name(cluster, &self.machine, patience).await
    }

    /// What to show for a name whose create made nothing.
    fn never_made(&self) -> Machine {
        let mut machine = Machine::default();
        machine.name.clone_from(&self.machine);
        machine.state = State::Gone;
        machine
    }
}

impl Group {
    pub async fn run(self, context: &Context) -> Result<()> {
        context.require_local("machines")?;
        match self.command {
            Command::Create(command) => command.run(context).await,
            Command::Get { which, scope } => get(context, &which, &scope).await,
            Command::List { scope, pool, region } => list(context, &scope, pool, region).await,
            Command::Delete(command) => command.run(context).await,
        }
    }
}

async fn get(context: &Context, which: &Which, scope: &Scope) -> Result<()> {
    let (machines, cluster) = scope.open(context)?;
    let progress = Progress::default();
    let work = async {
        match which.find(&machines, &cluster, Patience::new(GET_LIMIT, &progress)).await? {
            Some(target) => Ok(machines.get(&target).await?),
            None => Ok(which.never_made()),
        }
    };
    let machine = progress.run(GET_LIMIT, "Nothing was changed.", work).await?;
    context.output.show(&machine, || describe(&machine))
}

async fn list(
    context: &Context,
    scope: &Scope,
    pool: Option<Name>,
    region: Option<String>,
) -> Result<()> {
    let (machines, cluster) = scope.open(context)?;
    for error in machines.journal().entries(&cluster)?.into_iter().filter_map(Result::err) {
        output::warn(error);
    }
    let listed = machines.list(&cluster, pool, region.as_deref()).await?;
    for same in listed.chunk_by(|a, b| a.name == b.name) {
        if let [first, _, ..] = same {
            let ids = joined(same.iter().map(|machine| &machine.id));
            output::warn(format!(
                "several machines are named {}, and each bills: {ids}",
                first.name
            ));
        }
    }
    if scope.cluster.is_none() {
        let mut others = machines.journal().clusters().unwrap_or_default();
        others.remove(&cluster);
        if !others.is_empty() {
            output::note(format!("Other clusters, for --cluster: {}.", joined(others)));
        }
    }
    context.output.show(&listed, || machines_table(&listed))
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
