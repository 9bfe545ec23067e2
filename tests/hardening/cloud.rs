//! A real driver with its simulation in this process, on virtual time. No socket is opened.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use geass_host::transport::{Boxed, Failure, Request, Resolver, Response, Transport};
use geass_host::{Clock, Connection, ConnectionConfig, Driver, RuntimeClock, SeededRandom};
use geass_model::cloud_init::FirstBoot;
use geass_model::{Attempt, CreateRequest, Created, MachineRef, Result, State, Timestamp};
use geass_sim::{Pace, Simulation};
use serde_json::Value;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
/// Longer than any cloud hides a new machine, or takes for one step.
pub const A_WHILE: Duration = Duration::from_secs(400);

type Tamper = Box<dyn FnMut(&Request, &mut Response) + Send>;

struct Wire {
    simulation: Simulation,
    clock: Arc<RuntimeClock>,
    tamper: Mutex<Option<Tamper>>,
}

impl Transport for Wire {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        let mut plain = http::Request::builder().method(&*request.method).uri(&request.url);
        for (name, value) in &request.headers {
            plain = plain.header(name, value);
        }
        let plain = plain.body(request.body.clone()).map_err(|it| Failure::NotSent(it.to_string()));
        Box::pin(std::future::ready(plain.map(|plain| {
            let answer = self.simulation.handle(self.clock.now().as_millis(), plain);
            let headers = answer.headers().iter();
            let headers = headers.map(|(name, it)| (name.to_string(), it.to_str().unwrap().into()));
            let mut reply =
                Response::new(answer.status().into(), headers.collect(), answer.body().clone());
            if let Some(tamper) = &mut *self.tamper.lock().unwrap() {
                tamper(request, &mut reply);
            }
            reply
        })))
    }
}

pub struct NoLookUp;

impl Resolver for NoLookUp {
    fn resolve<'a>(&'a self, _: &'a str) -> Boxed<'a, std::io::Result<Vec<IpAddr>>> {
        Box::pin(std::future::ready(Ok(vec![[192, 0, 2, 1].into()])))
    }
}

/// The region and the credentials that a simulation's `/_sim/info` offers.
pub fn config_from(info: &Value) -> ConnectionConfig {
    let config = ConnectionConfig::new().region(info["region"].as_str().unwrap());
    let credentials = info["credentials"].as_object().unwrap().iter();
    credentials.fold(config, |config, (key, value)| config.credential(key, value.as_str().unwrap()))
}

pub fn request_from(info: &Value, connection: &Connection, name: &str) -> CreateRequest {
    let (name, cluster) = (name.parse().unwrap(), "prod".parse().unwrap());
    let mut request = CreateRequest::new(name, cluster, info["size"].as_str().unwrap());
    let first_boot = FirstBoot::new(request.name.clone());
    request.user_data = first_boot.render(&connection.manifest().user_data_for(&request));
    request.authorized_keys.push(KEY.into());
    request.settings = serde_json::from_value(info["settings"].clone()).unwrap();
    request
}

pub struct Cloud {
    wire: Arc<Wire>,
    pub connection: Connection,
}

impl Cloud {
    pub fn new(driver: &Driver) -> Self {
        let simulation = Simulation::new(&driver.manifest().id, 1, Pace::Vendor).unwrap();
        let clock = Arc::new(RuntimeClock::starting_at(Timestamp::from_millis(1_767_225_600_000)));
        let wire = Arc::new(Wire { simulation, clock: clock.clone(), tamper: Mutex::default() });
        let config = config_from(&wire.simulation.info())
            .clock(clock)
            .random(Arc::new(SeededRandom::new(1)))
            .resolver(Arc::new(NoLookUp))
            .transport(wire.clone());
        Self { connection: driver.connect(config).unwrap(), wire }
    }

    /// Lets `tamper` change each reply that `call` gets.
    pub async fn tampered<T>(
        &self,
        tamper: impl FnMut(&Request, &mut Response) + Send + 'static,
        call: impl Future<Output = T>,
    ) -> T {
        *self.wire.tamper.lock().unwrap() = Some(Box::new(tamper));
        let outcome = call.await;
        *self.wire.tamper.lock().unwrap() = None;
        outcome
    }

    pub async fn create(&self, name: &str, attempt: &mut Attempt) -> Result<Created> {
        let request = request_from(&self.wire.simulation.info(), &self.connection, name);
        self.connection.create(&request, attempt, async |_| Ok(())).await
    }

    /// A machine that runs, and that every read shows.
    pub async fn launch(&self, name: &str) -> MachineRef {
        let mut attempt = self.connection.new_attempt();
        for _ in 0..5 {
            let machine = self.create(name, &mut attempt).await.unwrap().machine;
            tokio::time::sleep(A_WHILE).await;
            if !machine.incomplete {
                let reference = MachineRef::new(&machine.id, "prod".parse().unwrap());
                assert_eq!(self.connection.get(&reference).await.unwrap().state, State::Running);
                return reference;
            }
        }
        panic!("the machine stays incomplete");
    }

    /// What costs money now, as JSON objects with a `kind`.
    pub fn billing(&self) -> Vec<Value> {
        let mut ledger = self.wire.simulation.ledger(self.wire.clock.now().as_millis());
        serde_json::from_value(ledger["billing"].take()).unwrap()
    }
}
