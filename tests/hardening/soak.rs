//! Good, failing and misbehaving connections side by side, over real sockets, for many calls.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs};

use fastrand::Rng;
use geass_host::testing::without_budget;
use geass_host::transport::{Boxed, Failure, HttpTransport, Request, Response, Transport};
use geass_host::{Connection, ConnectionConfig, Driver, Limits};
use geass_model::{Deletion, ErrorKind, ListRequest, MachineRef, Result, State};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::calls::Agreeable;
use crate::cloud::{config_from, request_from};
use crate::{HOST, built_in, misbehaving, mutate, number};

const ALONE: &str = "GEASS_SOAK_ALONE";
/// A plain token, a signature, and a token that is fetched.
const PROVIDERS: [&str; 3] = ["hetzner", "aws", "ovhcloud"];
const MODES: [&str; 12] = [
    "loop",
    "sleep",
    "hog",
    "recurse",
    "panic",
    "log-flood",
    "request-flood",
    "lock-flood",
    "huge-request",
    "forge-key",
    "ignore-denial",
    "list-foreign",
];
const WORKERS: u64 = 8;
const ROUNDS: u64 = 10;
/// The rounds in which pools and caches fill.
const WARM_UP: usize = 3;
const MEMORY_SLACK_KIB: u64 = 12 * 1024;

/// A simulation in a process of its own, so that its memory is not counted.
struct Served(Child);

impl Served {
    fn start(provider: &str) -> (Self, Value) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_geass"));
        command.args(["sim", "serve", provider]).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut served, mut line) = (Self(command.spawn().unwrap()), String::new());
        BufReader::new(served.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        (served, serde_json::from_str(&line).unwrap())
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The real transport, on a bad day.
struct Faulty(HttpTransport, Mutex<Rng>);

impl Transport for Faulty {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        let mut rng = self.1.lock().unwrap().fork();
        Box::pin(async move {
            let mut reply = self.0.send(request).await?;
            match rng.u8(..12) {
                0 => return Err(Failure::NotSent("refused".into())),
                1 => return Err(Failure::MaybeSent("reset".into())),
                2 => std::future::pending().await,
                3 => reply.status = *mutate::pick(&mut rng, &[401, 500, 503]),
                4 => reply.body.truncate(reply.body.len() / 2),
                _ => {}
            }
            Ok(reply)
        })
    }
}

struct Account {
    info: Value,
    driver: Driver,
    config: ConnectionConfig,
    good: Connection,
    faulty: Connection,
    machine: MachineRef,
    _served: Served,
}

fn impatient() -> Limits {
    let mut limits = Limits::default();
    limits.request_timeout = Duration::from_millis(100);
    limits.deadline = Duration::from_millis(200);
    limits.compute = Duration::from_millis(10);
    (limits.read_retries, limits.requests) = (0, 20);
    (limits.memory_bytes, limits.log_bytes) = (8 << 20, 4096);
    limits
}

impl Account {
    async fn open(provider: &str, locks: &std::path::Path) -> Self {
        let (_served, info) = Served::start(provider);
        let driver = HOST.load(&built_in(provider)).unwrap();
        let config = config_from(&info).endpoint(info["url"].as_str().unwrap());
        let config = without_budget(config).lock_directory(locks);
        let good = driver.connect(config.clone()).unwrap();
        let wire = Faulty(HttpTransport::new(None).unwrap(), Mutex::new(Rng::with_seed(1)));
        let faulty = driver.connect(config.clone().transport(Arc::new(wire)).limits(impatient()));
        let machine = launch(&good, &info, "standing").await.0;
        Self { info, driver, config, good, faulty: faulty.unwrap(), machine, _served }
    }

    async fn read(&self, connection: &Connection, rng: &mut Rng) -> Result<()> {
        match rng.u8(..20) {
            0 => connection.sizes(None).await.map(drop),
            1..3 => connection.verify().await.map(drop),
            3..8 => {
                let listed =
                    connection.list(&ListRequest::new(self.machine.cluster.clone())).await?;
                assert!(listed.iter().any(|machine| machine.id == self.machine.id));
                Ok(())
            }
            _ => connection.get(&self.machine).await.map(|it| assert_eq!(it.state, State::Running)),
        }
    }

    /// Gives the number of calls that it took.
    async fn whole_life(&self, name: &str) -> u64 {
        let (machine, mut calls) = launch(&self.good, &self.info, name).await;
        while self.good.delete(&machine).await.unwrap() != Deletion::Gone {
            calls += 1;
            sleep(Duration::from_millis(300)).await;
        }
        calls + 1
    }
}

async fn launch(connection: &Connection, info: &Value, name: &str) -> (MachineRef, u64) {
    let (request, mut attempt) = (request_from(info, connection, name), connection.new_attempt());
    let created = connection.create(&request, &mut attempt, async |_| Ok(())).await.unwrap();
    let machine = MachineRef::new(&created.machine.id, request.cluster);
    for calls in 2..1000 {
        if connection.get(&machine).await.unwrap().state == State::Running {
            return (machine, calls);
        }
        sleep(Duration::from_millis(300)).await;
    }
    panic!("{name} does not start");
}

struct World {
    accounts: Vec<Account>,
    misbehaving: Vec<Connection>,
    calls: AtomicU64,
    failed: AtomicU64,
}

impl World {
    /// A good connection's call must succeed, whatever goes on beside it.
    async fn one_call(&self, rng: &mut Rng) {
        let account = mutate::pick(rng, &self.accounts);
        match rng.u8(..100) {
            0..65 => account.read(&account.good, rng).await.unwrap(),
            65..68 => {
                let new = account.driver.connect(account.config.clone()).unwrap();
                account.read(&new, rng).await.unwrap();
            }
            68..73 => {
                // The caller gives up in the middle.
                let patience = Duration::from_micros(rng.u64(..3000));
                timeout(patience, account.read(&account.good, rng))
                    .await
                    .unwrap_or(Ok(()))
                    .unwrap();
            }
            73..90 => {
                let failed = account.read(&account.faulty, rng).await.is_err();
                self.failed.fetch_add(failed.into(), Ordering::Relaxed);
            }
            _ => {
                let listing = ListRequest::new(account.machine.cluster.clone());
                let error = mutate::pick(rng, &self.misbehaving).list(&listing).await.unwrap_err();
                assert!(
                    matches!(error.kind, ErrorKind::DriverFault | ErrorKind::Denied),
                    "{error}"
                );
            }
        }
    }

    async fn run_until(self: &Arc<Self>, calls: u64, round: u64) {
        let mut workers = JoinSet::new();
        for worker in 0..WORKERS {
            let (world, mut rng) = (Arc::clone(self), Rng::with_seed(round * WORKERS + worker));
            workers.spawn(async move {
                for life in 0.. {
                    if world.calls.load(Ordering::Relaxed) >= calls {
                        break;
                    }
                    let made = match worker {
                        0 => {
                            let account = mutate::pick(&mut rng, &world.accounts);
                            account.whole_life(&format!("m-{round}-{life}")).await
                        }
                        _ => {
                            world.one_call(&mut rng).await;
                            1
                        }
                    };
                    world.calls.fetch_add(made, Ordering::Relaxed);
                }
            });
        }
        workers.join_all().await;
    }
}

#[derive(Clone, Copy, Debug)]
struct Usage {
    memory_kib: u64,
    threads: u64,
    descriptors: u64,
}

impl Usage {
    fn now() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let field = |name: &str| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.split_whitespace().next().unwrap().parse().unwrap()
        };
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().count() as u64;
        Self { memory_kib: field("RssAnon:"), threads: field("Threads:"), descriptors }
    }
}

async fn soak(total: u64) {
    let locks = tempfile::tempdir().unwrap();
    let mut accounts = Vec::new();
    for provider in PROVIDERS {
        accounts.push(Account::open(provider, locks.path()).await);
    }
    let guest = misbehaving();
    let misbehaving = MODES.map(|mode| {
        let config =
            without_budget(ConnectionConfig::new().transport(Arc::new(Agreeable::default())));
        let config = config.limits(impatient()).lock_directory(locks.path());
        guest
            .connect(config.credential("token", "hunter2-hunter2").credential("mode", mode))
            .unwrap()
    });
    let (misbehaving, [calls, failed]) = (misbehaving.into(), Default::default());
    let world = Arc::new(World { accounts, misbehaving, calls, failed });

    let mut samples = Vec::new();
    for round in 1..=ROUNDS {
        world.run_until(total * round / ROUNDS, round).await;
        let (calls, usage) = (world.calls.load(Ordering::Relaxed), Usage::now());
        println!("after {calls} calls: {usage:?}");
        samples.push(usage);
    }
    assert!(world.failed.load(Ordering::Relaxed) > total / 50, "the faults did not bite");
    let (early, last) = (&samples[..WARM_UP], samples[samples.len() - 1]);
    let most = |of: fn(&Usage) -> u64| early.iter().map(of).max().unwrap();
    assert!(last.memory_kib <= most(|it| it.memory_kib) + MEMORY_SLACK_KIB, "memory grows");
    assert!(last.threads <= most(|it| it.threads) + 2, "threads grow");
    // How many idle sockets the pools hold depends on the last moments.
    assert!(last.descriptors <= most(|it| it.descriptors) + 2 * WORKERS, "descriptors grow");
}

#[test]
fn memory_threads_and_descriptors_stay_flat() {
    if env::var_os(ALONE).is_some() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        return runtime.block_on(soak(number("GEASS_SOAK_CALLS", 2000)));
    }
    // Other tests must not be counted, and neither must compiling.
    PROVIDERS.iter().for_each(|id| drop(HOST.load(&built_in(id)).unwrap()));
    misbehaving();
    let name = std::thread::current().name().unwrap().to_owned();
    let mut alone = Command::new(env::current_exe().unwrap());
    let ran = alone.args(["--exact", &name, "--nocapture"]).env(ALONE, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    println!("{printed}");
    assert!(ran.status.success() && printed.contains("1 passed"));
}
