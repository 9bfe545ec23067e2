//! One run of one check: a fresh cloud, the real component in the real host, and a caller.

mod calls;
mod checker;
mod controls;
mod fault;
mod firewall;
mod life_cycle;
mod node;
mod output;
mod real;
mod secrets;
mod wire;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use geass_host::testing::unauthenticated;
use geass_host::{Connection, ConnectionConfig, Driver, RuntimeClock, SeededRandom};
use geass_model::{Manifest, Name, Timestamp};
use geass_sim::{Pace, Simulation};
use serde_json::json;

pub(crate) use self::calls::names_and_ids;
pub(crate) use self::fault::Fault;
pub(crate) use self::firewall::{Flow, rules};
pub(crate) use self::node::Node;
pub(crate) use self::wire::Wire;
use crate::cloud::{BuiltIn, Cloud, DocumentationAddress, Remote};
use crate::info::Info;
use crate::recording::{Player, Recording};
use crate::report::Step;
use crate::verdict::{Expect, Stop, Verdict, failed, skipped};
use crate::{Live, Options};

/// When every run against a built-in simulation starts: 2026-12-01T00:00:00Z.
const VIRTUAL_START_MS: u64 = 1_796_083_200_000;
const SERVICE_MACHINES: u32 = 3;

/// Where a harness's requests go.
#[derive(Clone, Copy)]
pub(crate) enum Site<'a> {
    BuiltIn,
    Remote(&'a Remote),
    Live(&'a Live),
    Replay(&'a Recording),
}

/// All that a harness is made from.
#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    pub driver: &'a Driver,
    pub site: Site<'a>,
    pub options: &'a Options,
    pub seed: u64,
}

pub(crate) struct Harness {
    pub info: Info,
    pub wire: Arc<Wire>,
    pub cluster: Name,
    pub seed: u64,
    pub started: Timestamp,
    pub max_machines: Option<u32>,
    pub is_disposable: bool,
    /// At a real account, a connection that no fault or recorder sees.
    observer: Option<Connection>,
    driver: Driver,
    config: ConnectionConfig,
    connection: RefCell<Connection>,
    random: RefCell<fastrand::Rng>,
    /// Every name ever asked for, with the clusters that asked.
    asked: RefCell<BTreeMap<String, BTreeSet<Name>>>,
    regions: RefCell<BTreeSet<String>>,
    /// The revision of each foreign thing.
    foreign: RefCell<BTreeMap<String, String>>,
    /// What must never be shown, and what to call it.
    secrets: RefCell<Vec<(String, String)>>,
    /// Errors and logs.
    shown: RefCell<Vec<String>>,
}

/// How a check ended, and the harness if one could be set up.
pub(crate) struct Run {
    pub verdict: Verdict,
    pub steps: Vec<Step>,
    pub harness: Option<Harness>,
}

impl Setup<'_> {
    /// Runs `script` on a fresh harness, then cleans up and audits.
    pub(crate) fn run(self, script: impl AsyncFnOnce(&Harness) -> Verdict) -> Run {
        let is_live = matches!(self.site, Site::Live(_));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(!is_live)
            .build();
        let not_set_up = |verdict| Run { verdict, steps: Vec::new(), harness: None };
        let runtime = match runtime {
            Ok(runtime) => runtime,
            Err(error) => return not_set_up(failed("a runtime starts", error)),
        };
        runtime.block_on(async {
            let harness = match Harness::new(self).await {
                Ok(harness) => harness,
                Err(stop) => return not_set_up(Err(stop)),
            };
            let verdict = tokio::select! {
                biased;
                // Audited before the clean-up, so that a failure shows the requests that led to it.
                verdict = async { script(&harness).await?; harness.audit().await } => verdict,
                () = self.options.cancel.cancelled() => skipped("the run was interrupted"),
            };
            let steps_to_failure =
                matches!(verdict, Err(Stop::Failed { .. })).then(|| Step::all(&harness.wire));
            let verdict = harness.finish(verdict).await;
            let steps = steps_to_failure.unwrap_or_else(|| Step::all(&harness.wire));
            Run { verdict, steps, harness: Some(harness) }
        })
    }

    /// The far end, what it says of itself, the connection to it, and the time.
    fn far_end(self) -> Verdict<(Cloud, Info, ConnectionConfig, Timestamp)> {
        let id = &self.driver.manifest().id;
        let offline = ConnectionConfig::new().resolver(Arc::new(DocumentationAddress));
        Ok(match self.site {
            Site::BuiltIn => {
                let Some(simulation) = Simulation::new(id, self.seed, Pace::Vendor) else {
                    return skipped(format!(
                        "no simulation of {id} is built in; give one with --sim URL"
                    ));
                };
                let info = serde_json::from_value(simulation.info())
                    .or_else(|error| failed("/_sim/info can be read", error))?;
                let start = Timestamp::from_millis(VIRTUAL_START_MS);
                let clock = RuntimeClock::starting_at(start);
                (Cloud::BuiltIn(BuiltIn { simulation, clock }), info, offline, start)
            }
            Site::Remote(remote) => {
                let mut info = remote.info().cloned().unwrap_or_else(|| Info {
                    credentials: self.options.service_credentials.clone(),
                    ..Info::default()
                });
                info.credentials.extend(self.options.credentials.clone());
                let config = remote.connection(self.driver.manifest(), &mut info.credentials);
                (Cloud::Remote(Box::new(remote.fresh())), info, config, SystemTime::now().into())
            }
            Site::Live(live) => (
                Cloud::Live(Default::default()),
                Info::default(),
                live.connection.clone(),
                SystemTime::now().into(),
            ),
            Site::Replay(recording) => {
                let mut info = recording.context.info.clone();
                info.credentials = recording.context.fields.clone();
                let player = Arc::new(Player::new(recording));
                (Cloud::Replay(player), info, unauthenticated(offline), recording.context.started)
            }
        })
    }
}

impl Harness {
    async fn new(setup: Setup<'_>) -> Verdict<Self> {
        let Setup { driver, site, options, seed } = setup;
        let (cloud, mut info, mut config, started) = setup.far_end()?;
        let wire = Arc::new(Wire::new(cloud));
        if matches!(site, Site::BuiltIn | Site::Live(_)) {
            info.credentials.extend(options.credentials.clone());
        }
        if !matches!(site, Site::Replay(_)) {
            info.settings.extend(options.settings.clone());
            info.region =
                options.region.clone().or(info.region).filter(|region| !region.is_empty());
            info.size = options.size.clone().unwrap_or(info.size);
        }
        if !matches!(site, Site::Live(_)) {
            let clock = Arc::new(RuntimeClock::starting_at(started));
            config = config
                .transport(wire.clone())
                .clock(clock)
                .random(Arc::new(SeededRandom::new(seed)));
        }
        config = info
            .credentials
            .iter()
            .fold(config, |config, (key, value)| config.credential(key, value));
        config = info.region.iter().fold(config, ConnectionConfig::region);
        let observer = matches!(site, Site::Live(_)).then(|| driver.connect(config.clone()));
        let observer = observer.transpose().must("connecting with these credentials")?;
        let is_disposable = matches!(site, Site::Live(live) if live.disposable);
        if is_disposable {
            config = wire.before_real_transport(config);
        }
        config = config.recorder(wire.clone());
        let connection =
            driver.connect(config.clone()).must("connecting with these credentials")?;
        info.region = connection.default_region().map(str::to_owned);

        let mut random = fastrand::Rng::with_seed(seed);
        let mut harness = Self {
            cluster: node::name(&format!("suite-{:08x}", random.u32(..)))?,
            max_machines: match site {
                Site::Live(live) => Some(live.max_machines),
                Site::Remote(remote) if remote.info().is_none() => {
                    Some(options.max_machines.unwrap_or(SERVICE_MACHINES))
                }
                _ => None,
            },
            secrets: RefCell::new(secrets::of_credentials(driver.manifest(), &info.credentials)),
            is_disposable,
            observer,
            driver: driver.clone(),
            connection: RefCell::new(connection),
            random: RefCell::new(random),
            asked: RefCell::default(),
            regions: RefCell::default(),
            foreign: RefCell::default(),
            shown: RefCell::default(),
            info,
            wire,
            seed,
            started,
            config,
        };
        if matches!(site, Site::Remote(_)) && harness.has("reset") {
            harness.ask("reset", Some(&json!({ "seed": seed }))).await?;
        }
        harness.note_foreign().await?;
        if harness.info.size.is_empty() {
            harness.info.size = harness.cheapest_size().await?;
            harness.wire.forget();
            harness.restart()?;
        }
        Ok(harness)
    }

    async fn cheapest_size(&self) -> Verdict<String> {
        let sizes = self.connection().sizes(None).await.must("sizes")?;
        let fit =
            |size: &&geass_model::Size| size.available && size.arch == geass_model::Arch::Amd64;
        let roomy = sizes.iter().filter(fit).find(|size| size.memory_mib >= 1024);
        // A service with no sizes takes whatever it is given.
        Ok(roomy.or(sizes.first()).map_or("default", |size| &size.id).to_owned())
    }

    pub(crate) fn is_webhook(&self) -> bool {
        crate::cloud::is_webhook(self.manifest())
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        self.driver.manifest()
    }

    pub(crate) fn connection(&self) -> Connection {
        self.connection.borrow().clone()
    }

    /// A new process: no token, cache or memory of earlier calls.
    pub(crate) fn restart(&self) -> Verdict {
        self.connection.replace(self.driver.connect(self.config.clone()).must("connecting again")?);
        Ok(())
    }

    pub(crate) fn random(&self, below: usize) -> usize {
        self.random.borrow_mut().u32(..u32::try_from(below).unwrap_or(u32::MAX).max(1)) as usize
    }

    /// Waits as a caller does between two looks.
    pub(crate) async fn pause(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
        self.wire.cloud.wait_really(duration / 5).await;
    }

    /// Waits until listings show all that was asked for so far.
    pub(crate) async fn let_lag_pass(&self) {
        self.wire.let_late_requests_land().await;
        let lag = self.manifest().visibility_lag();
        tokio::time::sleep(lag).await;
        self.wire.cloud.wait_really(lag).await;
    }

    async fn finish(&self, verdict: Verdict) -> Verdict {
        self.wire.plan([]);
        self.wire.outage(None);
        let outlives_us = matches!(*self.wire.cloud, Cloud::Live(_) | Cloud::Remote(_));
        let verdict = match verdict {
            Ok(()) => self.final_audit().await,
            Err(stop) if outlives_us => match (stop, self.clean_up().await) {
                (stop, Ok(())) | (stop, Err(Stop::Skipped(_))) => Err(stop),
                (stop, Err(Stop::Failed { happened: left, .. })) => {
                    let warning = format!(
                        "Machines of cluster {} may be left and billing: {left}",
                        self.cluster
                    );
                    match stop {
                        Stop::Failed { expected, happened } => {
                            failed(expected, format!("{happened}\n{warning}"))
                        }
                        Stop::Skipped(_) => failed("the clean-up succeeds", warning),
                    }
                }
            },
            stop => stop,
        };
        self.remove_shared_firewalls().await;
        match &*self.wire.cloud {
            // Whatever else went wrong followed from the first departure.
            Cloud::Replay(player) => player.verdict(verdict),
            _ => verdict,
        }
    }

    async fn final_audit(&self) -> Verdict {
        self.clean_up().await?;
        if let Cloud::Remote(remote) = &*self.wire.cloud
            && let Some(dropped) = remote.dropped()
        {
            return failed("the simulation answers every request; see its own output", dropped);
        }
        self.audit().await?;
        self.expect_nothing_bills("after deleting all that `list` shows").await?;
        self.expect_no_secret_shown()
    }
}
