use std::path::PathBuf;

use geass_app::Result;
use geass_app::pools::plan::{self, File, NextStep, Plan, PlannedMachine, Report, Step};
use geass_model::{Arch, Name, Timestamp};
use geass_planner::HourlyCost;

use super::spending::money;
use super::view::with_reasons;
use crate::context::Context;
use crate::input;
use crate::output::{self, details, joined, optional, table};

const MAX_FILE_BYTES: u64 = 64 << 20;
const MOST_GIBIBYTES: f64 = 65_536.0;

/// Say what the pools would add and remove now, and why; nothing is changed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass pools plan
  geass pools plan -f pool.yaml -f pods.yaml --vcpus 4 --memory 8
  geass pools plan -f pool.yaml -f deployment.yaml --offers offers.json
  kubectl get nodes,pods,daemonsets -A -o json | geass pools plan -f - -f pool.yaml --vcpus 8 --memory 32")]
pub struct PlanCommand {
    /// Only this pool's part of the plan
    name: Option<Name>,
    /// Plan from manifests, YAML or JSON, instead of the cluster; - is standard input
    #[arg(short, long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What `geass sizes --all -o json` prints, instead of asking the clouds
    #[arg(long, value_name = "FILE")]
    offers: Option<PathBuf>,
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
    /// Its GPUs
    #[arg(long, value_name = "N", requires = "files")]
    gpus: Option<u32>,
    /// Its price for an hour, to hold against maxHourlyCost
    #[arg(long, value_name = "SUM", requires = "files", value_parser = input::amount)]
    price: Option<f64>,
}

fn gibibytes(text: &str) -> Result<f64, &'static str> {
    let number = input::amount(text).ok().filter(|it| *it > 0.0 && *it <= MOST_GIBIBYTES);
    number.ok_or("give a number of GiB, such as 8 or 0.5")
}

impl PlanCommand {
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    pub async fn run(self, context: &Context) -> Result<()> {
        let read = |flag: &str, path: &PathBuf| -> Result<File> {
            let text = input::read_text(path, MAX_FILE_BYTES)
                .map_err(|why| input::unusable(flag, path, why))?;
            Ok(File { name: format!("{flag} {}", path.display()), text })
        };
        let files: Vec<File> =
            self.files.iter().map(|path| read("-f", path)).collect::<Result<_>>()?;
        let offers = self.offers.as_ref().map(|path| read("--offers", path)).transpose()?;
        let Machine { vcpus, memory, arch, gpus, price } = self.machine;
        let machine = plan::Machine { vcpus, memory, arch, gpus, price };
        let context = context.with_flags(&[
            ("vcpus", "--vcpus N"),
            ("memory", "--memory GIB"),
            ("offers", "--offers FILE"),
        ]);
        let report = match files.is_empty() && offers.is_none() && self.at.is_none() {
            true => context.run(NextStep { pool: self.name }).await?,
            false => {
                context.run(Plan { name: self.name, files, offers, at: self.at, machine }).await?
            }
        };
        report.assumptions.iter().for_each(|text| output::note(format!("note: {text}")));
        context.output.show(&report, || match &report.pools[..] {
            [] => "There are no pools. `geass pools create` makes one.".to_owned(),
            steps => {
                let total = report.cost.as_ref().filter(|_| steps.len() > 1);
                let total = total.map(|it| details([("All pools, per hour", cost(it))]));
                Vec::from_iter(steps.iter().map(|it| describe(&report, it)).chain(total))
                    .join("\n\n")
            }
        })
    }
}

fn cost(HourlyCost { before, after, currency }: &HourlyCost) -> String {
    let [before, after] = [before, after].map(|sum| money(Some(*sum), currency.as_deref()));
    format!("{before} now, {after} afterwards")
}

fn machines_table(machines: &[&PlannedMachine]) -> String {
    let rows = machines.iter().map(|it| {
        [
            it.connection.clone(),
            optional(it.region.as_ref()),
            format!("{}{}", it.size, if it.spot { " (spot)" } else { "" }),
            money(it.hourly_price, it.currency.as_deref()),
            it.pods.len().to_string(),
            if it.now { "now" } else { "later" }.to_owned(),
            joined(&it.replaces),
        ]
    });
    table(["CONNECTION", "REGION", "SIZE", "PER HOUR", "PODS", "WHEN", "REPLACES"], rows)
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
        (
            "Cost per hour",
            optional(plan.cost.as_ref().filter(|it| it.before + it.after > 0.0).map(cost)),
        ),
    ];
    let notices = plan.notices.iter().map(|notice| ("Notice", notice.clone()));
    let reasons = report.reasons.iter().filter(|it| it.in_pool == plan.name);
    let mut text = details(rows.into_iter().chain(notices));
    let machines = Vec::from_iter(report.machines.iter().filter(|it| it.pool == plan.name));
    text.extend((!machines.is_empty()).then(|| format!("\n\n{}", machines_table(&machines))));
    with_reasons(text, reasons.map(|it| &it.reason))
}
