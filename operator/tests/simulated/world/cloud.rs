//! A simulated cloud on the virtual clock, with the faults of the way to it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use geass_host::transport::{Failure, Request, Response};
use geass_host::{Clock, RuntimeClock};
use geass_model::manifest::Access;
use geass_sim::{Pace, Simulation};
use serde_json::{Value, json};

/// A token that Hetzner accepts, and that leads to an empty project.
pub const OTHER_PROJECT: &str = "TokenOfAnotherProject00000000000000000000000000000000000000000000";

pub struct Cloud {
    pub id: &'static str,
    pub info: Value,
    account: Simulation,
    /// Holds no machine.
    empty: Simulation,
    clock: RuntimeClock,
    faults: Mutex<Faults>,
    /// By machine id.
    addresses: Mutex<HashMap<String, String>>,
}

pub struct Faults {
    pub unreachable: bool,
    /// Out of a hundred writes, how many are carried out and never answered.
    pub lost_replies: u32,
    /// The next request for this node's machine reaches the cloud after that long.
    pub late_write: Option<(&'static str, Duration)>,
    /// Each page of Google's price list takes this long.
    pub slow_prices: Option<Duration>,
    /// Hetzner's listings succeed and show nothing.
    pub forgetful: bool,
    /// Hetzner accepts deletes and does nothing.
    pub deletes_stall: bool,
    pub deletes_seen: u32,
    pub last_request: Option<Request>,
    /// No more names than this may ever bill at once.
    pub maximum: Option<usize>,
    pub broken_promises: Vec<String>,
    random: fastrand::Rng,
}

impl Faults {
    pub fn delay_of(&mut self, request: &Request) -> Option<Duration> {
        let text = format!("{} {}", request.url, String::from_utf8_lossy(&request.body));
        if request.url.contains("cloudbilling") {
            return self.slow_prices;
        }
        let is_write = request.access == Access::Write;
        // The node's firewall is named `node-NAME`.
        let is_for = |name: &str| text.replace(&format!("node-{name}"), "").contains(name);
        self.late_write.take_if(|(name, _)| is_write && is_for(name)).map(|(_, delay)| delay)
    }
}

impl Cloud {
    pub fn new(id: &'static str, seed: u64, clock: RuntimeClock) -> Self {
        let [account, empty] = [(); 2].map(|()| Simulation::new(id, seed, Pace::Vendor).unwrap());
        let faults = Mutex::new(Faults {
            unreachable: false,
            lost_replies: 0,
            late_write: None,
            slow_prices: None,
            forgetful: false,
            deletes_stall: false,
            deletes_seen: 0,
            last_request: None,
            maximum: None,
            broken_promises: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        });
        Self {
            id,
            info: account.info(),
            account,
            empty,
            clock,
            faults,
            addresses: Mutex::default(),
        }
    }

    pub fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }

    pub fn answer(&self, request: &Request) -> Result<Response, Failure> {
        let mut faults = self.faults();
        if faults.unreachable {
            return Err(Failure::NotSent("connection refused".into()));
        }
        faults.last_request = Some(request.clone());
        faults.deletes_seen += u32::from(request.method == "DELETE");
        if faults.deletes_stall && request.method == "DELETE" {
            let action =
                json!({"action": {"id": 1, "command": "delete_server", "status": "running"}});
            return Ok(Response::new(200, Vec::new(), action.to_string().into_bytes()));
        }
        let elsewhere =
            request.header("authorization").is_some_and(|it| it.contains(OTHER_PROJECT));
        let forgotten = faults.forgetful && request.url.contains("/servers?");
        let mut builder =
            http::Request::builder().method(request.method.as_str()).uri(&request.url);
        for (name, value) in &request.headers {
            let token = self.info["credentials"]["token"].as_str().unwrap_or_default();
            builder = builder.header(name, value.replace(OTHER_PROJECT, token));
        }
        let account = if elsewhere || forgotten { &self.empty } else { &self.account };
        let sent = builder.body(request.body.clone()).unwrap();
        let (head, body) = account.handle(self.now(), sent).into_parts();
        if request.access == Access::Write {
            self.check_promises(&mut faults);
            if faults.random.u32(..100) < faults.lost_replies {
                return Err(Failure::MaybeSent("timed out".into()));
            }
        }
        let headers = head.headers.iter().map(|(k, v)| (k.to_string(), v.to_str().unwrap().into()));
        Ok(Response::new(head.status.as_u16(), headers.collect(), body))
    }

    /// From the cloud's own ledger, after every write.
    fn check_promises(&self, faults: &mut Faults) {
        let (machines, now) = (self.machines(), self.clock.now());
        let names: BTreeSet<_> = machines.iter().map(|(name, _)| name).collect();
        if names.len() < machines.len() {
            faults.broken_promises.push(format!("{now}: one name has two machines: {machines:?}"));
        }
        if faults.maximum.is_some_and(|maximum| machines.len() > maximum) {
            faults.broken_promises.push(format!("{now}: above the maximum: {machines:?}"));
        }
    }

    fn now(&self) -> u64 {
        self.clock.now().as_millis()
    }

    pub fn try_control(&self, name: &str, body: Value) -> Option<Value> {
        let request = http::Request::post(format!("http://sim/_sim/{name}"));
        let reply = self.account.handle(self.now(), request.body(body.to_string().into()).unwrap());
        reply.status().is_success().then(|| serde_json::from_slice(reply.body()).unwrap())
    }

    pub fn control(&self, name: &str, body: Value) -> Value {
        self.try_control(name, body).unwrap_or_else(|| panic!("{} refused {name}", self.id))
    }

    /// Whether its firewalls let a packet for `port`, such as 22/tcp, in to that node. `None` if it has none.
    pub fn admits(&self, name: &str, port: &str, from: &str, private: bool) -> Option<bool> {
        let (port, protocol) = port.split_once('/').unwrap();
        let packet = json!({
            "name": name, "traffic": "inbound", "protocol": protocol,
            "port": port.parse::<u16>().unwrap(), "address": from, "private": private,
        });
        self.try_control("probe", packet)?["allowed"].as_bool()
    }

    pub fn ledger(&self) -> Value {
        self.account.ledger(self.now())
    }

    /// Machines, disks and addresses.
    pub fn billing(&self) -> Vec<Value> {
        self.ledger()["billing"].as_array().unwrap().clone()
    }

    pub fn billing_elsewhere(&self) -> usize {
        self.empty.ledger(self.now())["billing"].as_array().unwrap().len()
    }

    /// The name and id of each machine that bills.
    pub fn machines(&self) -> Vec<(String, String)> {
        let machines = self.account.billing(self.now()).into_iter();
        machines.filter(|it| it.kind == "machine").map(|it| (it.name, it.id)).collect()
    }

    pub fn requests(&self) -> u64 {
        self.ledger()["requests"].as_u64().unwrap()
    }

    /// The id and the inspection of the running machine that has the address.
    pub fn machine_at(&self, address: &str) -> Option<(String, Value)> {
        let (mut machines, mut seen) = (self.machines(), self.addresses.lock().unwrap());
        // Only the order of the search rests on what was seen before.
        machines
            .sort_by_cached_key(|(_, id)| seen.get(id).map_or(1, |it| 2 * u8::from(it != address)));
        machines.into_iter().find_map(|(name, id)| {
            let machine = self.inspect(&name)?;
            let is_private = address.parse::<geass_model::Cidr>().ok()?.is_private();
            let theirs = machine[if is_private { "privateIPv4" } else { "publicIPv4" }].as_str()?;
            seen.insert(id.clone(), theirs.to_owned());
            (machine["running"] == true && theirs == address).then_some((id, machine))
        })
    }

    pub fn inspect(&self, name: &str) -> Option<Value> {
        self.try_control("inspect", json!({"name": name}))
    }
}
