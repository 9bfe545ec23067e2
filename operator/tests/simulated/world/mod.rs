//! A cluster, a cloud and an operator, all on the paused runtime's clock.

mod api;
mod cloud;
mod cluster;
pub mod overlay;
mod process;
mod restores;
mod ssh;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_host::{Catalogue, Clock, Connection, DriverFile, Host, RuntimeClock};
use geass_model::Timestamp;
use geass_operator::Drivers;
use geass_operator::ssh::{KeyPair, fingerprint};
use geass_operator::store::Kind;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub use self::cloud::OTHER_PROJECT;
pub use self::cluster::Room;
use self::overlay::{CONTROL_PLANE, CONTROL_PLANE_PUBLIC};
use self::process::Process;
pub use self::restores::GEASS_KINDS;

pub const TOKEN: &str = "K10c0ffee::server:the-join-token";
pub const CA: &str = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----\n";
pub const IDENTITY: &str = "prod";
const TICK: Duration = Duration::from_secs(5);

pub const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

/// The public half.
pub fn host_key(seed: u64) -> String {
    KeyPair::generate(&geass_host::SeededRandom::new(seed)).unwrap().public
}

/// That of the user's own servers, until a test changes their key.
pub fn approved() -> String {
    fingerprint(&host_key(0)).unwrap()
}

fn host() -> Host {
    Host::new().unwrap().with_compile_cache(concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled"))
}

fn driver_file(id: &str) -> Option<DriverFile> {
    geass_builtin::component(id).map(|it| DriverFile::parse(it).unwrap())
}

fn only_driver(id: &str) -> Drivers {
    Drivers::new(host(), &driver_file(id).into_iter().collect::<Catalogue>())
}

pub struct Shared {
    pub api: api::Api,
    pub cloud: cloud::Cloud,
    cluster: Mutex<cluster::Cluster>,
    pub clock: RuntimeClock,
    /// How far the operator's own clock is ahead.
    pub clock_error_ms: AtomicI64,
    pub api_down: AtomicBool,
    has_restored: AtomicBool,
    /// A starting operator can read everything but the `GeassNode`s.
    pub members_unreadable: AtomicBool,
    pub watch_lag_ms: AtomicU64,
    /// Counts down with each change that the operator makes; it dies on reaching zero.
    pub steps_to_death: AtomicI64,
}

impl Shared {
    pub fn cluster(&self) -> MutexGuard<'_, cluster::Cluster> {
        self.cluster.lock().unwrap()
    }
}

pub struct World {
    shared: Arc<Shared>,
    pub drivers: Arc<Drivers>,
    seed: u64,
    pub starts: u64,
    pub process: Option<Process>,
    /// A second operator, which believes that it leads too.
    pub rival: Option<Process>,
}

impl std::ops::Deref for World {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": geass_resources::NAMESPACE});
    json!({"apiVersion": "geass.geass.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn secret_data(values: &Value) -> Value {
    let values = values.as_object().unwrap().iter();
    let data: BTreeMap<_, _> =
        values.map(|(k, v)| (k, STANDARD.encode(v.as_str().unwrap()))).collect();
    json!({"data": data})
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

impl World {
    pub async fn hetzner() -> Self {
        Self::new("hetzner", 1).await
    }

    /// With the cluster `default`, the connection `cloud`, and a running operator.
    pub async fn new(cloud: &'static str, seed: u64) -> Self {
        let clock = RuntimeClock::starting_at(Timestamp::from_millis(1_800_000_000_000));
        let shared = Arc::new(Shared {
            api: api::Api::new(clock),
            cloud: cloud::Cloud::new(cloud, seed, clock),
            cluster: Mutex::default(),
            clock,
            clock_error_ms: 0.into(),
            api_down: false.into(),
            has_restored: false.into(),
            members_unreadable: false.into(),
            watch_lag_ms: 20.into(),
            steps_to_death: 0.into(),
        });
        let drivers = Arc::new(only_driver(cloud));
        let mut world = Self { shared, drivers, seed, starts: 0, process: None, rival: None };
        world.api.create(Kind::Namespace, json!({"metadata": {"name": "kube-system"}}));
        world
            .api
            .create(Kind::Node, overlay::control_plane_node(CONTROL_PLANE, CONTROL_PLANE_PUBLIC));
        let ca = json!({"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": CA}});
        world.api.create(Kind::ConfigMap, ca);
        world.cluster().own_servers_key = host_key(0);
        world.set_offers((3750, 7400), (7750, 15400));
        world.add_secret("token", &json!({"token": format!("{TOKEN}\n")}));
        world.add_secret("credentials", &world.cloud.info["credentials"]);
        let cluster = json!({
            "serverURL": "https://192.0.2.10:6443", "tokenSecretRef": {"name": "token"},
            "identity": IDENTITY,
        });
        world.api.create(Kind::Cluster, object("GeassCluster", "default", cluster));
        let connection = json!({
            "provider": cloud, "secretRef": {"name": "credentials"}, "purposes": ["Compute"],
            "region": world.cloud.info["region"],
        });
        world.api.create(Kind::Connection, object("GeassCloudConnection", "cloud", connection));
        world.start();
        world
            .until("a checked connection", minutes(1), |it| it.connection()["available"] == true)
            .await;
        world
    }

    /// What real nodes of the cloud's `size` and `otherSize` offer.
    pub fn set_offers(&self, size: Room, other_size: Room) {
        let sizes = [("size", size), ("otherSize", other_size)].into_iter();
        let named =
            sizes.filter_map(|(key, room)| Some((self.cloud.info[key].as_str()?.into(), room)));
        self.cluster().offers = named.collect();
    }

    pub fn add_secret(&self, name: &str, values: &Value) {
        self.api
            .create(Kind::Secret, with(json!({"metadata": {"name": name}}), secret_data(values)));
    }

    pub fn add_pool(&self, name: &str, spec: Value) {
        let info = &self.cloud.info;
        let base =
            json!({"connectionRef": "cloud", "size": info["size"], "settings": info["settings"]});
        self.api.create(Kind::Pool, object("GeassNodePool", name, with(base, spec)));
    }

    pub fn add_machine(&self, name: &str, spec: Value) {
        let info = &self.cloud.info;
        let cloud =
            json!({"connectionRef": "cloud", "size": info["size"], "settings": info["settings"]});
        self.add_node(name, with(json!({"cloud": cloud}), spec));
    }

    pub fn add_node(&self, name: &str, spec: Value) {
        let base = json!({"role": "Worker", "clusterRef": {"name": "default"}});
        self.api.create(Kind::Member, object("GeassNode", name, with(base, spec)));
    }

    pub fn set_load(&self, pods: impl IntoIterator<Item = Room>) {
        let mut cluster = self.cluster();
        let named =
            pods.into_iter().enumerate().map(|(n, it)| (format!("p{n}-{}-{}", it.0, it.1), it));
        cluster.wanted = named.collect();
        cluster.keep_pods(&self.shared);
    }

    fn status(&self, kind: Kind, name: &str) -> Value {
        self.api.get(kind, name).map(|mut object| object["status"].take()).unwrap_or_default()
    }

    pub fn connection(&self) -> Value {
        self.status(Kind::Connection, "cloud")
    }

    pub fn pool(&self, name: &str) -> Value {
        self.status(Kind::Pool, name)
    }

    pub fn node(&self, name: &str) -> Value {
        self.status(Kind::Member, name)
    }

    /// The status and the reason of a condition.
    pub fn condition(&self, kind: Kind, name: &str, condition: &str) -> String {
        let status = self.status(kind, name);
        let found = status["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["type"] == condition);
        found
            .map(|it| format!("{} {}", text(&it["status"]), text(&it["reason"])))
            .unwrap_or_default()
    }

    pub fn members(&self) -> Vec<String> {
        self.api.names(Kind::Member)
    }

    pub fn waiting_pods(&self) -> usize {
        self.api.all(Kind::Pod).values().filter(|pod| pod["spec"]["nodeName"].is_null()).count()
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The driver with the cloud's credentials, and no operator.
    pub fn connect(&self) -> Connection {
        let mut config = process::bare_connection_config(&self.shared);
        for (key, value) in self.cloud.info["credentials"].as_object().unwrap() {
            config = config.credential(key, text(value));
        }
        let driver = host().load(&driver_file(self.cloud.id).unwrap()).unwrap();
        driver.connect(config.region(text(&self.cloud.info["region"]))).unwrap()
    }

    /// How many calls of that kind the running operator has made to the driver.
    pub fn calls(&self, operation: &str) -> u64 {
        let metrics = self.process.as_ref().unwrap().operator.metrics.render();
        let label = format!("operation=\"{operation}\"");
        let mut lines = metrics.lines();
        let line = lines.find(|it| it.starts_with("geass_driver_calls") && it.contains(&label));
        line.map_or(0, |line| line.rsplit_once(' ').unwrap().1.parse().unwrap())
    }

    pub fn new_process(&mut self) -> Process {
        self.starts += 1;
        process::start(&self.shared, &self.drivers, self.seed * 1_000_000 + self.starts)
    }

    /// Starts the operator, in the place of any that runs.
    pub fn start(&mut self) {
        self.kill();
        self.process = Some(self.new_process());
    }

    pub fn kill(&mut self) {
        self.process.take().inspect(|process| process.task.abort());
    }

    async fn tick(&mut self) {
        sleep(TICK).await;
        self.cluster().tick(&self.shared);
        let broken = self.cloud.faults().broken_promises.first().cloned();
        self.check(broken.is_none(), &broken.unwrap_or_default());
        if let Some(ended) = self.process.take_if(|process| process.task.is_finished()) {
            ended.task.await.unwrap();
            self.start();
        }
    }

    pub async fn pass(&mut self, time: Duration) {
        let end = Instant::now() + time;
        while Instant::now() < end {
            self.tick().await;
        }
    }

    /// Gives how long it took.
    pub async fn until(
        &mut self,
        what: &str,
        limit: Duration,
        holds: impl Fn(&Self) -> bool,
    ) -> Duration {
        let start = Instant::now();
        while !holds(self) {
            self.check(start.elapsed() <= limit, &format!("no {what} within {limit:?}"));
            self.tick().await;
        }
        start.elapsed()
    }

    pub async fn until_phase(&mut self, node: &str, phase: &str, limit: Duration) -> Duration {
        self.until(&format!("{phase} node"), limit, |it| it.node(node)["phase"] == phase).await
    }

    /// Until the pool has exactly that many nodes, all Ready.
    pub async fn until_nodes(&mut self, pool: &str, count: usize, limit: Duration) -> Duration {
        let settled = |it: &Self| {
            let status = it.pool(pool);
            status["readyNodes"] == count && status["nodes"] == count && status["phase"] == "Ready"
        };
        self.until(&format!("pool of {count}"), limit, settled).await
    }

    /// Deletes an object, and checks that nothing bills from the moment that it is gone.
    pub async fn delete_leaving_nothing(&mut self, kind: Kind, name: &str) {
        self.api.delete(kind, name);
        // A cloud's allowance of requests paces a large pool.
        let limit = minutes(30.max(self.members().len() as u64 / 10));
        self.until("end", limit, |it| it.api.get(kind, name).is_none()).await;
        self.check_nothing_is_left();
    }

    pub fn check_nothing_is_left(&self) {
        self.check(self.cloud.billing().is_empty(), "something still bills");
        let (secrets, history) = (self.api.names(Kind::Secret), self.api.history());
        self.check(!secrets.iter().any(|name| name.ends_with("-hostkey")), "a host key is left");
        // One whose node lost its status is left to expire.
        let has_lost_status = self.has_restored.load(Relaxed);
        self.check(
            has_lost_status || self.api.names(Kind::BootstrapToken).is_empty(),
            "a token is left",
        );
        self.check(self.api.names(Kind::Node) == [CONTROL_PLANE], "a Kubernetes node is left");
        self.check(!history.contains(TOKEN) && !history.contains("PRIVATE KEY"), "a secret leaked");
        self.check(self.cloud.ledger()["hazards"] == json!([]), "the cloud saw a hazard");
    }

    #[track_caller]
    pub fn check(&self, holds: bool, otherwise: &str) {
        if holds {
            return;
        }
        let kinds = [Kind::Connection, Kind::Pool, Kind::Member].into_iter();
        let objects = kinds.flat_map(|kind| self.api.all(kind));
        let statuses: Vec<_> =
            objects.map(|(name, it)| format!("{name}: {}", it["status"])).collect();
        panic!(
            "{}, seed {}, at {}: {otherwise}\n{}\nbilling: {}\n{}",
            self.cloud.id,
            self.seed,
            self.now(),
            statuses.join("\n"),
            json!(self.cloud.billing()),
            self.api.last_events().join("\n"),
        );
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.kill();
        self.rival.take().inspect(|rival| rival.task.abort());
    }
}

/// The text of a status field.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
