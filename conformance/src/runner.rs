//! Turns options into jobs, and runs them on every core.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use geass_host::transport::HttpTransport;
use geass_host::{Driver, DriverFile, Host};
use geass_model::{Error, Result, unknown_name};

use crate::cloud::{Remote, Sockets, is_webhook};
use crate::compare;
use crate::harness::{Run, Setup, Site};
use crate::recording::{self, Recording};
use crate::scenarios::{self, Replay, Scenario};
use crate::sweep::{self, Sweep};
use crate::vendor::{self, Evidence, Tally, Traffic};
use crate::verdict::{Verdict, failed, skipped};
use crate::{Check, Layer, Options, Outcome, Report, Target, locked};

const REPLAY_RULE: &str = "The driver sends the same requests as when it was recorded.";

/// A check has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The check.
    pub check: &'a Check,
    /// How many have ended.
    pub done: usize,
    /// How many there are.
    pub total: usize,
    /// Whether the machines are real, so that checks take turns and each may take minutes.
    pub real_machines: bool,
    /// The name of the check that begins now, where checks take turns.
    pub next: Option<&'a str>,
}

enum Work {
    Scenario(&'static Scenario),
    Sweep(Sweep),
    Replay(PathBuf),
    Compare(PathBuf),
    Vendor(Evidence),
    Skip(String),
}

struct Job {
    driver: usize,
    layer: Layer,
    name: String,
    rule: &'static str,
    work: Work,
}

struct Runner<'a> {
    host: &'a Host,
    files: &'a [DriverFile],
    drivers: Vec<OnceLock<Result<Driver>>>,
    traffic: Vec<Traffic>,
    options: &'a Options,
    site: Site<'a>,
}

/// Runs the suite on each driver. This blocks, and must not be called on an async runtime's thread.
///
/// It is an error if the options are wrong or the target cannot be reached; a driver that breaks a
/// rule is in the report.
pub fn run(
    host: &Host,
    drivers: &[DriverFile],
    options: &Options,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Report> {
    let sockets =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let sockets =
        sockets.map_err(|error| Error::invalid(format!("cannot start a runtime: {error}")))?;
    let remote;
    let site = match &options.target {
        Target::Url(_) | Target::Live(_) if drivers.len() != 1 => {
            return Err(Error::invalid(
                "a simulation or an account serves one driver; name it with --driver",
            ));
        }
        Target::Url(url) => {
            remote = discover(
                url,
                drivers,
                Sockets::new(
                    sockets.handle().clone(),
                    Arc::new(HttpTransport::new(options.ca_bundle.as_deref())?),
                ),
            )?;
            Site::Remote(&remote)
        }
        Target::Live(live) => Site::Live(live),
        _ => Site::BuiltIn,
    };
    let runner = Runner {
        host,
        files: drivers,
        drivers: drivers.iter().map(|_| OnceLock::new()).collect(),
        traffic: drivers.iter().map(|_| Traffic::new()).collect(),
        options,
        site,
    };
    let jobs = runner.jobs()?;

    // An outside simulation and an account have one state, which checks must take turns with.
    let threads = if matches!(site, Site::BuiltIn) {
        std::thread::available_parallelism().map_or(1, usize::from)
    } else {
        1
    };
    let real_machines = match site {
        Site::Remote(remote) => remote.info().is_none(),
        site => matches!(site, Site::Live(_)),
    };
    // The longest first, so that no core waits for another at the end.
    let mut order: Vec<(usize, &Job)> = jobs.iter().enumerate().collect();
    order.sort_by_key(|(_, job)| (job.driver, threads == 1 || job.layer != Layer::Faults));
    let (next, ended) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some((place, job)) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let check = runner.check(job);
                    let mut ended = locked(&ended);
                    let done = ended.len() + 1;
                    let following = order.get(done).filter(|_| threads == 1);
                    let next = following.map(|(_, job)| job.name.as_str());
                    progress(Progress {
                        check: &check,
                        done,
                        total: jobs.len(),
                        real_machines,
                        next,
                    });
                    ended.push((*place, check));
                }
            });
        }
    });
    let mut ended = std::mem::take(&mut *locked(&ended));
    ended.sort_by_key(|(place, _)| *place);
    let mut checks: Vec<Check> = ended.into_iter().map(|(_, check)| check).collect();
    checks.extend(unmet_requirements(drivers, &options.require, &checks));
    Ok(Report { checks, seed: options.seed, interrupted: options.cancel.is_cancelled() })
}

fn discover(url: &str, drivers: &[DriverFile], sockets: Sockets) -> Result<Remote> {
    let parsed = url::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let parsed = parsed
        .ok_or_else(|| Error::invalid("give the simulation's address as http://HOST:PORT"))?;
    geass_host::transport::check_origin(url)?;
    let remote = Remote::discover(&parsed, sockets)?;
    if remote.info().is_none() && !drivers.iter().all(|file| is_webhook(file.manifest())) {
        return Err(Error::invalid(format!(
            "{url} does not answer GET /_sim/info as a simulation must; see docs/simulations.md"
        )));
    }
    Ok(remote)
}

fn unmet_requirements(drivers: &[DriverFile], layers: &[Layer], checks: &[Check]) -> Vec<Check> {
    let mut unmet = Vec::new();
    for (file, layer) in drivers.iter().flat_map(|file| layers.iter().map(move |it| (file, *it))) {
        // A service of the user's own has no vendor, and nor has a cloud whose login names its hosts.
        let manifest = file.manifest();
        if layer == Layer::Vendor && (is_webhook(manifest) || !manifest.discovered.is_empty()) {
            continue;
        }
        let driver = &file.manifest().id;
        let of_layer =
            || checks.iter().filter(|check| check.driver == *driver && check.layer == layer);
        if of_layer().all(|check| check.outcome == Outcome::Skipped) {
            let why = of_layer()
                .find_map(|check| check.reason.clone())
                .unwrap_or_else(|| "none of its checks was chosen".into());
            let verdict =
                failed(format!("the layer `{layer}` runs"), format!("it was skipped: {why}"));
            unmet.push(Check::new(
                driver,
                layer,
                &format!("require-{layer}"),
                "A required layer runs.",
                verdict,
            ));
        }
    }
    unmet
}

impl Runner<'_> {
    fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for (driver, file) in self.files.iter().enumerate() {
            let mut add = |layer, name: &str, rule, work| {
                jobs.push(Job { driver, layer, name: name.into(), rule, work })
            };
            let recordings = match &self.options.target {
                Target::Replay(directory) => Some(directory),
                _ => {
                    for scenario in scenarios::ALL {
                        add(
                            Layer::Scenarios,
                            scenario.name,
                            scenario.rule,
                            Work::Scenario(scenario),
                        );
                    }
                    for (sweep, name, rule) in sweep::ALL {
                        add(Layer::Faults, name, rule, Work::Sweep(sweep));
                    }
                    self.options.recordings.as_ref()
                }
            };
            let files = recordings
                .map(|directory| recording::files_of(directory, &file.manifest().id))
                .unwrap_or_default();
            if files.is_empty() {
                let why = recordings.map_or("no recordings were given".into(), |directory| {
                    format!("{} has no recordings of it", directory.display())
                });
                add(Layer::Recordings, "replay", REPLAY_RULE, Work::Skip(why));
            }
            for path in files {
                let name = named_after("replay", &path);
                add(Layer::Recordings, &name, REPLAY_RULE, Work::Replay(path));
            }
            if let Some(directory) = &self.options.compare {
                let files = recording::files_of(directory, &file.manifest().id);
                if files.is_empty() {
                    let why = format!("{} has no recordings of it", directory.display());
                    add(Layer::Recordings, "compare", compare::RULE, Work::Skip(why));
                }
                for path in files {
                    add(
                        Layer::Recordings,
                        &named_after("compare", &path),
                        compare::RULE,
                        Work::Compare(path),
                    );
                }
            }
            if !matches!(self.options.target, Target::Replay(_)) {
                for (evidence, name, rule) in vendor::ALL {
                    add(Layer::Vendor, name, rule, Work::Vendor(evidence));
                }
            }
        }
        let known = || {
            jobs.iter()
                .map(|job| job.name.as_str())
                .chain(Layer::ALL.iter().map(|layer| layer.as_str()))
                .chain(self.options.compare.as_ref().map(|_| "compare"))
        };
        if let Some(unknown) =
            self.options.only.iter().find(|name| !known().any(|known| known == name.as_str()))
        {
            return Err(unknown_name(
                "scenario",
                unknown,
                known().collect::<std::collections::BTreeSet<_>>(),
            ));
        }
        jobs.retain(|job| self.options.selects(job.layer, &job.name));
        Ok(jobs)
    }

    fn check(&self, job: &Job) -> Check {
        let (file, started) = (&self.files[job.driver], Instant::now());
        let ended = |verdict| (Run { verdict, steps: Vec::new(), harness: None }, None);
        let loaded = || self.drivers[job.driver].get_or_init(|| self.host.load(file));
        let mut counts = BTreeMap::new();
        let (run, cases) = match &job.work {
            _ if self.options.cancel.is_cancelled() => ended(skipped("the run was interrupted")),
            Work::Skip(why) => ended(skipped(why)),
            _ => match loaded() {
                Ok(driver) => self.perform(
                    job,
                    Setup {
                        driver,
                        site: self.site,
                        options: self.options,
                        seed: self.options.seed,
                    },
                    &self.traffic[job.driver],
                    &mut counts,
                ),
                Err(error) => ended(failed("the component loads", error)),
            },
        };
        let mut check =
            Check::new(&file.manifest().id, job.layer, &job.name, job.rule, run.verdict);
        check.cases = cases.filter(|_| check.outcome != Outcome::Skipped);
        check.counts = counts;
        // A random run has a seed of its own, which repeats it as the first.
        let own_seed =
            run.harness.filter(|_| job.layer == Layer::Faults).map(|harness| harness.seed);
        check.seed = own_seed.unwrap_or(self.options.seed);
        check.duration = started.elapsed();
        check.keep_steps(run.steps);
        check
    }

    fn perform(
        &self,
        job: &Job,
        setup: Setup,
        traffic: &Traffic,
        counts: &mut BTreeMap<String, u64>,
    ) -> (Run, Option<u64>) {
        let not_run = |verdict| Run { verdict, steps: Vec::new(), harness: None };
        match &job.work {
            Work::Scenario(scenario) => {
                let mut run = self
                    .seeded_for(scenario.name, setup)
                    .run(async |harness| (scenario.script)(harness).await);
                run.verdict = run.verdict.clone().and_then(|()| self.record(scenario, &run));
                if self.options.vendor.is_some() {
                    traffic.keep(scenario, &run);
                }
                (run, None)
            }
            Work::Sweep(sweep) => {
                let (run, cases) = sweep.run(self.seeded_for(&job.name, setup));
                (run, Some(cases))
            }
            Work::Replay(path) | Work::Compare(path) => match read(path, setup) {
                Ok((recording, scenario)) if matches!(job.work, Work::Compare(_)) => {
                    (compare::run(setup, &recording, scenario, counts), None)
                }
                Ok((recording, scenario)) => {
                    let setup =
                        Setup { site: Site::Replay(&recording), seed: recording.seed, ..setup };
                    (setup.run(async |harness| (scenario.script)(harness).await), None)
                }
                Err(stop) => (not_run(Err(stop)), None),
            },
            Work::Vendor(evidence) => {
                let mut tally = Tally::default();
                let verdict = evidence.check(setup, traffic, &mut tally);
                *counts = tally.counts;
                (Run { verdict, steps: tally.steps, harness: None }, Some(tally.cases))
            }
            Work::Skip(why) => (not_run(skipped(why)), None),
        }
    }

    /// Where nothing resets the cloud, each check needs a cluster and idempotency tokens of its own.
    fn seeded_for<'a>(&self, check: &str, setup: Setup<'a>) -> Setup<'a> {
        let resets = match self.site {
            Site::Remote(remote) => {
                remote.info().is_some_and(|info| info.controls.iter().any(|it| it == "reset"))
            }
            site => matches!(site, Site::BuiltIn),
        };
        let own = check
            .bytes()
            .fold(setup.seed, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        Setup { seed: if resets { setup.seed } else { own }, ..setup }
    }

    fn record(&self, scenario: &Scenario, run: &Run) -> Verdict {
        let by_name = self.options.only.iter().any(|name| name == scenario.name);
        let wanted = match scenario.replay {
            Replay::Main => true,
            Replay::Possible => by_name || matches!(self.site, Site::Live(_)),
            Replay::Never => false,
        };
        match (&self.options.record, &run.harness) {
            (Some(directory), Some(harness)) if wanted => {
                harness.record(scenario.name, directory).or_else(|error| {
                    failed(format!("a recording is written to {}", directory.display()), error)
                })
            }
            _ => Ok(()),
        }
    }
}

fn named_after(kind: &str, recording: &Path) -> String {
    format!("{kind}-{}", recording.file_stem().unwrap_or_default().to_string_lossy())
}

fn read(path: &Path, setup: Setup) -> Verdict<(Recording, &'static Scenario)> {
    let recording = Recording::read(path)
        .or_else(|why| failed(format!("{} is a recording", path.display()), why))?;
    let context = &recording.context;
    if context.driver != setup.driver.manifest().id {
        return skipped(format!("it is a recording of {}", context.driver));
    }
    let Some(scenario) = scenarios::named(&context.scenario) else {
        return failed(
            "the recording is of a known scenario",
            format!("it is of {:?}; upgrade Geass", context.scenario),
        );
    };
    Ok((recording, scenario))
}
