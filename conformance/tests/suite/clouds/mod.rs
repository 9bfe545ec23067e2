//! What is particular to one cloud, which no scenario for all of them can see. Each test calls the
//! driver's real component, connected to its simulation in this process.

mod aws;
mod azure;
mod digitalocean;
mod exoscale;
mod federation;
mod firewalls;
mod gcp;
mod linode;
mod oci;
mod offers;
mod openstack;
mod ovhcloud;
mod price_cache;
mod proxmox;
mod scaleway;
mod upcloud;
mod vultr;

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use geass_host::model::cloud_init::FirstBoot;
use geass_host::model::firewall::{Firewall, FirewallRequest, Rule};
use geass_host::model::manifest::Access;
use geass_host::model::{
    CreateRequest, Deletion, ErrorKind, ListRequest, Machine, MachineRef, Result, Size, State,
    Timestamp,
};
use geass_host::transport::{Boxed, Failure, Request, Resolver, Response, Transport};
use geass_host::{Clock, Connection, ConnectionConfig, RuntimeClock, TokenFiles};
use geass_sim::{Pace, Simulation};
use serde_json::{Value, json};

use crate::{HOST, built_in};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

struct Wire {
    simulation: Simulation,
    clock: Arc<RuntimeClock>,
    writes: Mutex<Vec<Request>>,
    /// The URL of each request, and the size of its reply.
    answered: Mutex<Vec<(String, usize)>>,
    /// Replies that answer, in the simulation's place, the requests whose URL or body has that text.
    stand_ins: Mutex<Vec<(&'static str, Response)>>,
}

impl Wire {
    fn handle(&self, request: http::request::Builder, body: Vec<u8>) -> http::Response<Vec<u8>> {
        self.simulation.handle(self.clock.now().as_millis(), request.body(body).unwrap())
    }
}

impl Transport for Wire {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        if request.access == Access::Write {
            self.writes.lock().unwrap().push(request.clone());
        }
        let text = format!("{} {}", request.url, String::from_utf8_lossy(&request.body));
        if let Some((_, reply)) =
            self.stand_ins.lock().unwrap().iter().find(|it| text.contains(it.0))
        {
            return Box::pin(std::future::ready(Ok(reply.clone())));
        }
        let head = http::Request::builder().method(&*request.method).uri(&request.url);
        let head =
            request.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        let (head, body) = self.handle(head, request.body.clone()).into_parts();
        self.answered.lock().unwrap().push((request.url.clone(), body.len()));
        let headers = head.headers.iter().map(|(k, v)| (k.to_string(), v.to_str().unwrap().into()));
        Box::pin(std::future::ready(Ok(Response::new(head.status.into(), headers.collect(), body))))
    }
}

impl Resolver for Wire {
    fn resolve<'a>(&'a self, _: &'a str) -> Boxed<'a, std::io::Result<Vec<IpAddr>>> {
        Box::pin(std::future::ready(Ok(vec![[192, 0, 2, 1].into()])))
    }
}

struct Cloud {
    wire: Arc<Wire>,
    config: ConnectionConfig,
    connection: Connection,
}

impl Cloud {
    fn new(id: &str) -> Self {
        Self::with_credentials(id, |info| info["credentials"].clone())
    }

    fn with_credentials(id: &str, choose: impl FnOnce(&Value) -> Value) -> Self {
        let simulation = Simulation::new(id, 1, Pace::Vendor).unwrap();
        let info = simulation.info();
        let clock = Arc::new(RuntimeClock::starting_at(Timestamp::from_millis(1_767_225_600_000)));
        let wire = Arc::new(Wire {
            simulation,
            clock: clock.clone(),
            writes: Mutex::default(),
            answered: Mutex::default(),
            stand_ins: Mutex::default(),
        });
        let mut config = ConnectionConfig::new()
            .region(info["region"].as_str().unwrap())
            .clock(clock)
            .token_files(TokenFiles::Under(vec![env!("CARGO_TARGET_TMPDIR").into()]))
            .resolver(wire.clone())
            .transport(wire.clone());
        for (key, value) in choose(&info).as_object().unwrap() {
            config = config.credential(key, value.as_str().unwrap());
        }
        let connection = HOST.load(&built_in(id)).unwrap().connect(config.clone()).unwrap();
        Self { wire, config, connection }
    }

    fn stand_in(&self, for_text: &'static str, status: u16, body: impl Into<Vec<u8>>) {
        let reply = Response::new(status, Vec::new(), body.into());
        self.wire.stand_ins.lock().unwrap().push((for_text, reply));
    }

    fn control(&self, name: &str, body: Value) -> Value {
        let head = http::Request::post(format!("/_sim/{name}"));
        let reply = self.wire.handle(head, body.to_string().into_bytes());
        assert_eq!(reply.status(), 200, "{}", String::from_utf8_lossy(reply.body()));
        serde_json::from_slice(reply.body()).unwrap()
    }

    fn quirk(&self, name: &str) -> &Self {
        self.control("quirk", json!({ "name": name, "on": true }));
        self
    }

    fn inspect(&self) -> Value {
        self.control("inspect", json!({ "name": "web" }))
    }

    fn ledger(&self) -> Value {
        self.wire.simulation.ledger(self.wire.clock.now().as_millis())
    }

    fn billing(&self) -> Value {
        self.ledger()["billing"].take()
    }

    /// The warnings of `verify`, one on each line.
    async fn warnings(&self) -> String {
        self.connection.verify().await.unwrap().warnings.join("\n")
    }

    async fn size(&self, region: &str, id: &str) -> Option<Size> {
        self.connection.sizes(Some(region)).await.unwrap().into_iter().find(|size| size.id == id)
    }

    async fn assert_price(&self, region: &str, id: &str, hourly: f64, currency: &str) {
        let size = self.size(region, id).await.unwrap();
        assert!((size.hourly_price.unwrap() - hourly).abs() < 1e-6, "{size:?}");
        assert_eq!(size.currency.as_deref(), Some(currency));
    }

    /// A plain request for the machine `web`, with one change.
    fn request(&self, change: impl FnOnce(&mut CreateRequest)) -> CreateRequest {
        let info = self.wire.simulation.info();
        let size = info["size"].as_str().unwrap();
        let mut request = CreateRequest::new("web".parse().unwrap(), "prod".parse().unwrap(), size);
        request.authorized_keys.push(KEY.into());
        request.settings = serde_json::from_value(info["settings"].clone()).unwrap();
        change(&mut request);
        let user_data = self.connection.manifest().user_data_for(&request);
        request.user_data = FirstBoot::new(request.name.clone()).render(&user_data);
        request
    }

    /// Creates the machine of that request until it is whole.
    async fn create(&self, change: impl FnOnce(&mut CreateRequest)) -> Result<Machine> {
        let request = self.request(change);
        let mut attempt = self.connection.new_attempt();
        for _ in 0..5 {
            let created = self.connection.create(&request, &mut attempt, async |_| Ok(())).await?;
            if !created.machine.incomplete {
                return Ok(created.machine);
            }
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
        panic!("the machine stays incomplete");
    }

    /// Creates the machine `web` behind the firewall `web`, which lets SSH in.
    async fn create_behind_firewall(&self) -> Result<Machine> {
        self.create(|request| request.firewall = Some(web_firewall(&["22"]))).await
    }

    fn firewall_request(&self, ports: &[&str]) -> FirewallRequest {
        let mut request = FirewallRequest::new("prod".parse().unwrap(), web_firewall(ports));
        request.settings = self.request(|_| {}).settings;
        request
    }

    /// What a policy that cannot delete firewalls makes of a removal, after all else has worked.
    async fn refused_removal(&self) -> String {
        let machine = self.create_behind_firewall().await.unwrap();
        tokio::time::sleep(Duration::from_secs(120)).await;
        self.connection.apply_firewall(&self.firewall_request(&["443"])).await.unwrap();
        self.delete(&machine).await;
        let error = self.connection.remove_firewall(&self.firewall_request(&[])).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Permission);
        error.message
    }

    async fn delete(&self, machine: &Machine) {
        let reference = MachineRef::new(&machine.id, "prod".parse().unwrap());
        for _ in 0..10 {
            if self.connection.delete(&reference).await.unwrap() == Deletion::Gone {
                return;
            }
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
        panic!("the machine stays");
    }

    async fn delete_in_console(&self, machine: &Machine) {
        tokio::time::sleep(Duration::from_secs(60)).await;
        self.control("reclaim", json!({ "name": machine.name }));
    }

    async fn assert_only_its_disk_is_left_and_goes(&self, machine: &Machine) {
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(self.billing()[0]["kind"], "disk");
        let listed =
            self.connection.list(&ListRequest::new("prod".parse().unwrap())).await.unwrap();
        let listed: Vec<_> =
            listed.iter().map(|it| (&it.id, it.state, &it.labels["geass-node"])).collect();
        assert_eq!(listed, [(&machine.id, State::Terminating, &machine.name)]);
        let reference = MachineRef::new(&machine.id, "prod".parse().unwrap());
        for _ in 0..2 {
            self.connection.delete(&reference).await.unwrap();
            tokio::time::sleep(Duration::from_secs(10)).await;
        }
        assert_eq!(self.billing(), json!([]));
    }
}

fn web_firewall(ports: &[&str]) -> Firewall {
    let rule = |ports: &&str| Rule::new(ports.parse().unwrap(), "192.0.2.10".parse().unwrap());
    Firewall { name: Some("web".parse().unwrap()), rules: ports.iter().map(rule).collect() }
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in: {text}");
}
