use std::path::PathBuf;

use geass_app::Result;
use geass_app::pools::plan::{self, File, Plan, Report, Step};
use geass_model::{Arch, Name, Timestamp};

use super::view::with_reasons;
use crate::context::Context;
use crate::input;
use crate::output::{self, details, joined};

const MAX_FILE_BYTES: u64 = 64 << 20;
const MOST_GIBIBYTES: f64 = 65_536.0;

/// Say what the pools would add and remove now, and why; nothing is changed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass pools plan
  geass pools plan -f pool.yaml -f pods.yaml --vcpus 4 --memory 8
  kubectl get nodes,pods,daemonsets -A -o json | geass pools plan -f - -f pool.yaml --vcpus 8 --memory 32")]
pub struct PlanCommand {
    /// Only this pool's part of the plan
    name: Option<Name>,
    /// Plan from manifests, YAML or JSON, instead of the cluster; - is standard input
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Plan as of this time, such as 2026-01-31T12:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    #[command(flatten)]
    machine: Machine,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The pool's machine, with --file")]
struct Machine {
    /// Its processors
    #[arg(long, value_name = "N", requires_all = ["files", "memory"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=4096))]
    vcpus: Option<u32>,
    /// Its memory
    #[arg(long, value_name = "GIB", requires = "vcpus", value_parser = gibibytes)]
    memory: Option<f64>,
    /// amd64 or arm64 [default: amd64]
    #[arg(long, requires = "files")]
    arch: Option<Arch>,
    /// Its price for an hour, to hold against maxHourlyCost
    #[arg(long, value_name = "SUM", requires = "files", value_parser = input::amount)]
    price: Option<f64>,
}

fn gibibytes(text: &str) -> Result<f64, &'static str> {
    let number = input::amount(text).ok().filter(|it| *it > 0.0 && *it <= MOST_GIBIBYTES);
    number.ok_or("give a number of GiB, such as 8 or 0.5")
}

impl PlanCommand {
    pub async fn run(self, context: &Context) -> Result<()> {
        let read = |path: &PathBuf| {
            let text = input::read_text(path, MAX_FILE_BYTES)
                .map_err(|why| input::unusable("-f", path, why))?;
            Ok(File { name: format!("-f {}", path.display()), text })
        };
        let files = self.files.iter().map(read).collect::<Result<_>>()?;
        let Machine { vcpus, memory, arch, price } = self.machine;
        let machine = plan::Machine { vcpus, memory, arch, price };
        let context = context.with_flags(&[("vcpus", "--vcpus N"), ("memory", "--memory GIB")]);
        let report = context.run(Plan { name: self.name, files, at: self.at, machine }).await?;
        report.assumptions.iter().for_each(|text| output::note(format!("note: {text}")));
        context.output.show(&report, || match &report.pools[..] {
            [] => "There are no pools. `geass pools create` makes one.".to_owned(),
            steps => Vec::from_iter(steps.iter().map(|it| describe(&report, it))).join("\n\n"),
        })
    }
}

fn describe(report: &Report, plan: &Step) -> String {
    let removed = joined(plan.drain.iter().chain(&plan.delete));
    let offers = plan.node_offers.iter().map(|(name, amount)| format!("{name}={amount}"));
    let rows = [
        ("Pool", plan.name.clone()),
        ("Add", plan.add.to_string()),
        ("Servers", joined(&plan.hosts)),
        ("Remove", if removed.is_empty() { "none".to_owned() } else { removed }),
        ("Put back", joined(&plan.put_back)),
        ("Nodes wanted", plan.desired_nodes.to_string()),
        ("A node offers", joined(offers)),
    ];
    let notices = plan.notices.iter().map(|notice| ("Notice", notice.clone()));
    let reasons = report.reasons.iter().filter(|it| it.in_pool == plan.name);
    with_reasons(details(rows.into_iter().chain(notices)), reasons.map(|it| &it.reason))
}
