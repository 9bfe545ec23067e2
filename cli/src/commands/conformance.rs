use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use geass_app::{Error, Kind, Result};
use geass_conformance::{Check, Layer, Live, Options, Outcome, Progress, Report, Target};
use geass_host::{DriverFile, Random, SystemRandom};
use geass_model::Name;
use geass_model::cloud_init::shell_quote;
use indicatif::{ProgressBar, ProgressStyle};

use crate::context::Context;
use crate::project::{Project, Simulation};
use crate::{input, output};

/// Hold drivers to the rules of the interface, offline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass conformance
  geass conformance --driver hetzner --only faults --seed 7
  geass conformance --driver ./my-cloud.wasm --sim http://127.0.0.1:8080 --html report.html
  geass conformance --driver webhook --sim http://127.0.0.1:9000/geass
  geass conformance --connection work --max-machines 2 --record recordings
  geass conformance --connection lab --max-machines 6 --disposable --only faults --sample 10
  geass conformance --driver hetzner --compare recordings --only compare
  geass conformance --driver ./my-cloud.wasm --replay recordings")]
pub struct Conformance {
    /// A provider, or a component's file [default: the project in this folder, or else every built-in
    /// driver]
    #[arg(long, value_name = "PROVIDER|FILE")]
    driver: Vec<PathBuf>,
    /// Run against the simulation, or your own webhook service, at this address
    #[arg(long, value_name = "URL", conflicts_with_all = ["connection", "replay"])]
    sim: Option<String>,
    /// Run against this connection's real account, which costs money
    #[arg(short, long, value_name = "NAME", requires = "max_machines", conflicts_with = "replay")]
    connection: Option<Name>,
    /// The most machines at once, at an account or a service with no /_sim routes
    #[arg(long, value_name = "N")]
    max_machines: Option<u32>,
    /// Nothing in the connection's account matters: break its requests too, which may leave machines
    #[arg(long, requires = "connection")]
    disposable: bool,
    /// Run at most this many cases of each fault sweep, chosen by the seed
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
    /// Do not ask before making real machines
    #[arg(short, long)]
    yes: bool,
    /// Write recordings to this folder
    #[arg(long, value_name = "DIR", conflicts_with = "replay")]
    record: Option<PathBuf>,
    /// Run only the recordings in this folder, with no simulation
    #[arg(long, value_name = "DIR")]
    replay: Option<PathBuf>,
    /// Replay the recordings in this folder as well as the other layers
    #[arg(long, value_name = "DIR", conflicts_with_all = ["replay", "record"])]
    recordings: Option<PathBuf>,
    /// Compare the simulation with the recordings of a real account in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["replay", "connection"])]
    compare: Option<PathBuf>,
    /// The vendors' API descriptions and real replies, in a folder for each driver
    #[arg(long, value_name = "DIR")]
    vendor: Option<PathBuf>,
    /// Fail if this layer is skipped: scenarios, faults, recordings or vendor
    #[arg(long, value_name = "LAYER", value_delimiter = ',')]
    require: Vec<Layer>,
    /// Run only this scenario or layer
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// What all that is random follows from [default: 0; a fresh one where nothing is simulated]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The region to use [default: the simulation's, or the connection's]
    #[arg(long)]
    region: Option<String>,
    /// The size to use [default: the simulation's, or the cheapest]
    #[arg(long)]
    size: Option<String>,
    /// A setting for every machine
    #[arg(long, value_name = "K=V")]
    setting: Vec<String>,
    /// A credential for --sim, from a file; GEASS_CREDENTIAL_* serves a service with no /_sim routes
    #[arg(long, value_name = "K=PATH", requires = "sim")]
    credential_file: Vec<String>,
    /// PEM certificates to trust for --sim, beside the system's
    #[arg(long, value_name = "PATH", requires = "sim")]
    ca_bundle: Option<PathBuf>,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write a report as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Conformance {
    pub async fn run(self, context: &Context) -> Result<()> {
        let project = if self.driver.is_empty() { Project::here()? } else { None };
        let (drivers, mut options) = self.prepare(context, project.as_ref()).await?;
        let simulation = project.as_ref().map(|it| self.aim_at(it, &mut options)).transpose()?;
        let mut report = run_suite(context, drivers, options).await?;
        drop(simulation);
        for check in report.checks.iter_mut().filter(|check| check.outcome == Outcome::Failed) {
            check.repeat = Some(self.command_to_repeat(check, project.is_some()));
        }
        context.output.show(&report.checks, || {
            let parts = [report.matrix(), report.failures_text(), report.summary()];
            let parts = parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty());
            parts.collect::<Vec<_>>().join("\n\n")
        })?;
        self.junit.iter().try_for_each(|path| write_report(path, &report.junit()))?;
        self.html.iter().try_for_each(|path| write_report(path, &report.html()))?;
        if report.passed() {
            return Ok(());
        }
        Err(Error::new(Kind::Reported, format!("the suite did not pass: {}", report.summary())))
    }

    /// Takes from the project what the flags leave open: its recordings and its simulation.
    fn aim_at(&self, project: &Project, options: &mut Options) -> Result<Option<Simulation>> {
        if self.replay.is_some() {
            return Ok(None);
        }
        if self.record.is_none() && self.recordings.is_none() {
            options.recordings = project.recordings();
            if let Some(folder) = &options.recordings {
                output::note(format!("Using the recordings in {}", folder.display()));
            }
        }
        if self.sim.is_some() || self.connection.is_some() {
            return Ok(None);
        }
        let simulation = project.start_simulation()?;
        output::note(format!("Running the suite against {}", simulation.url()));
        options.target = Target::Url(simulation.url().to_owned());
        Ok(Some(simulation))
    }

    async fn prepare(
        &self,
        context: &Context,
        project: Option<&Project>,
    ) -> Result<(Vec<DriverFile>, Options)> {
        for (flag, folder) in [
            ("--replay", &self.replay),
            ("--recordings", &self.recordings),
            ("--compare", &self.compare),
            ("--vendor", &self.vendor),
        ] {
            if let Some(folder) = folder.as_ref().filter(|folder| !folder.is_dir()) {
                return Err(input::unusable(flag, folder, "there is no such folder"));
            }
        }
        let mut drivers = self
            .driver
            .iter()
            .map(|given| context.provider_or_file(given))
            .collect::<Result<Vec<_>>>()?;
        if let Some(project) = project {
            drivers.push(project.build()?.file);
        }
        let mut options = Options::default();
        options.seed = self.seed.unwrap_or(0);
        options.only.clone_from(&self.only);
        options.require.clone_from(&self.require);
        options.record.clone_from(&self.record);
        options.recordings.clone_from(&self.recordings);
        options.compare.clone_from(&self.compare);
        options.sample = self.sample.map(usize::from);
        options.vendor.clone_from(&self.vendor);
        options.region.clone_from(&self.region);
        options.size.clone_from(&self.size);
        options.settings = input::pairs("--setting", &self.setting)?;
        options.max_machines = self.max_machines;

        if let Some(name) = &self.connection {
            context.require_local("conformance")?;
            let saved = context.home()?.connections().get(name)?;
            let driver = context.driver(&saved.provider)?;
            let approved = driver.approved(saved.approved.clone());
            if drivers.is_empty() {
                drivers.push(driver.file);
            }
            if drivers.iter().any(|file| file.manifest().id != saved.provider) {
                return Err(Error::usage(format!(
                    "the connection {name} is for the driver {}",
                    saved.provider
                )));
            }
            let most = self.max_machines.unwrap_or(0);
            self.ask_before_spending(name, most).await?;
            let config = context.config(name, &saved, approved)?;
            output::note(format!("Running the suite against the account of the connection {name}"));
            let mut live = Live::new(config, most);
            live.disposable = self.disposable;
            options.target = Target::Live(Box::new(live));
            // Idempotency tokens follow from the seed, and a real cloud remembers them.
            options.seed = self.seed.unwrap_or_else(fresh_seed);
        } else if let Some(url) = &self.sim {
            options.target = Target::Url(url.clone());
            options.ca_bundle = input::read_ca_bundle(self.ca_bundle.as_deref())?;
            self.read_credentials(&drivers, &mut options)?;
        } else if let Some(folder) = &self.replay {
            options.target = Target::Replay(folder.clone());
        }
        if drivers.is_empty() {
            drivers = geass_app::catalogue::built_in()?.iter().cloned().collect();
        }
        Ok((drivers, options))
    }

    fn read_credentials(&self, drivers: &[DriverFile], options: &mut Options) -> Result<()> {
        let Some(manifest) = drivers.first().map(DriverFile::manifest) else { return Ok(()) };
        for field in &manifest.credentials {
            let value = std::env::var(field.environment_variable()).ok();
            options.service_credentials.extend(value.map(|value| (field.name.clone(), value)));
        }
        for (key, path) in input::pairs("--credential-file", &self.credential_file)? {
            let unusable =
                |why| Error::invalid(format!("cannot use the file given for {key}: {why}"));
            let value = input::read_text(Path::new(&path), 64 * 1024).map_err(unusable)?;
            options.credentials.insert(manifest.find_credential(&key)?.name.clone(), value);
        }
        Ok(())
    }

    async fn ask_before_spending(&self, connection: &Name, most: u32) -> Result<()> {
        let mut what = format!(
            "This makes and deletes real machines with the connection {connection}: at most {most} at once"
        );
        if self.disposable {
            let total = self.sample.map_or("hundreds".into(), |cases| {
                format!("about {}", cases.get().saturating_mul(6).saturating_add(40))
            });
            what += &format!(
                ", and up to {total} in all. It breaks their requests, so a faulty driver may leave some behind."
            );
        } else {
            what += &format!(
                ", and up to about {} in all.",
                most.saturating_mul(3).saturating_add(10).min(60)
            );
        }
        what += " Many clouds bill a full hour for each.";
        input::require_consent(self.yes || most == 0, &format!("{what} Go on?")).await
    }

    fn command_to_repeat(&self, check: &Check, in_project: bool) -> String {
        let text = |path: &PathBuf| path.display().to_string();
        let driver = match &self.driver[..] {
            [only] => text(only),
            _ => check.driver.clone(),
        };
        let required = check.name.strip_prefix("require-");
        let flags = [
            ("--driver", (!in_project).then_some(driver)),
            ("--sim", self.sim.clone()),
            ("--connection", self.connection.as_ref().map(Name::to_string)),
            ("--max-machines", self.max_machines.map(|most| most.to_string())),
            ("--replay", self.replay.as_ref().map(text)),
            ("--recordings", self.recordings.as_ref().map(text)),
            ("--compare", self.compare.as_ref().map(text)),
            ("--vendor", self.vendor.as_ref().map(text)),
            ("--ca-bundle", self.ca_bundle.as_ref().map(text)),
            ("--region", self.region.clone()),
            ("--size", self.size.clone()),
            ("--require", required.map(Into::into)),
            ("--only", Some(required.unwrap_or(&check.name).to_owned())),
            ("--seed", self.connection.is_none().then(|| check.seed.to_string())),
        ];
        let repeated = [("--setting", &self.setting), ("--credential-file", &self.credential_file)];
        let repeated = repeated
            .into_iter()
            .flat_map(|(flag, values)| values.iter().map(move |value| (flag, Some(value.clone()))));
        let words = flags
            .into_iter()
            .chain(repeated)
            .filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_quote(&value?))));
        let disposable = if self.disposable { " --disposable" } else { "" };
        format!("geass conformance{}{disposable}", words.collect::<String>())
    }
}

fn fresh_seed() -> u64 {
    let mut bytes = [0; 8];
    SystemRandom.fill(&mut bytes);
    u64::from_le_bytes(bytes)
}

/// The first Ctrl-C lets the scenario under way delete its machines, and the second does not.
async fn run_suite(
    context: &Context,
    drivers: Vec<DriverFile>,
    options: Options,
) -> Result<Report> {
    // CI may have no home to keep compiled drivers in.
    let host = context.host().or_else(|_| geass_host::Host::new())?;
    let cancel = options.cancel.clone();
    let (done, finished) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let bar = progress_bar();
        let report =
            geass_conformance::run(&host, &drivers, &options, &|progress| show(&bar, &progress));
        bar.finish_and_clear();
        let _ = done.send(report);
    });
    let interrupts = async {
        tokio::signal::ctrl_c().await?;
        cancel.cancel();
        output::note("Stopping, and deleting what was made. Press Ctrl-C again to leave at once.");
        tokio::signal::ctrl_c().await
    };
    tokio::select! {
        report = finished => Ok(report.map_err(|_| Error::new(Kind::System, "the suite crashed"))??),
        Ok(()) = interrupts => Err(Error::new(
            Kind::Interrupted,
            "interrupted; machines whose label geass-cluster starts with suite- may be left at the cloud",
        )),
    }
}

fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}");
    ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Away from a terminal: each check of real machines; otherwise each failure, and each tenth of the run.
fn show(bar: &ProgressBar, progress: &Progress) {
    let Progress { check, done, total, real_machines, next, .. } = progress;
    let mut line = format!("{} {} {}", check.driver, check.name, check.outcome);
    if *real_machines {
        line += &match &check.reason {
            Some(reason) => format!(" ({reason})"),
            None => format!(" in {} s", check.duration.as_secs()),
        };
        line.extend(next.map(|next| format!("; next: {next}")));
    }
    if std::io::stderr().is_terminal() {
        bar.set_length(*total as u64);
        bar.set_position(*done as u64);
        bar.set_message(output::printable(&line));
    } else if *real_machines
        || check.outcome == Outcome::Failed
        || done * 10 / total != (done - 1) * 10 / total
    {
        output::note(format!("[{done}/{total}] {line}"));
    }
}

fn write_report(path: &Path, text: &str) -> Result<()> {
    let written = path
        .parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| std::fs::write(path, text));
    written.map_err(|error| {
        Error::new(Kind::System, format!("cannot write {}: {error}", path.display()))
    })
}
