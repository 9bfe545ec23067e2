use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::clouds;
use crate::framework::{
    Bill, Cloud, Constructor, Fields, Ids, Pace, Request, Response, World, controls, json_reply,
};

/// One account at one simulated cloud. Clones share it.
#[derive(Clone)]
pub struct Simulation {
    id: &'static str,
    account: Arc<Mutex<Account>>,
}

struct Account {
    /// The cloud's place among the simulations.
    place: u32,
    constructor: Constructor,
    cloud: Box<dyn Cloud>,
    world: World,
    advanced_ms: u64,
    requests: u64,
}

impl Simulation {
    /// An account with no machines, or `None` if no cloud has that id.
    pub fn new(id: &str, seed: u64, pace: Pace) -> Option<Simulation> {
        let (place, &(id, constructor)) =
            (0..).zip(clouds::ALL).find(|(_, (known, _))| known.eq_ignore_ascii_case(id))?;
        let account = Account::new(place, constructor, World::new(Ids::new(place, seed), pace));
        Some(Simulation { id, account: Arc::new(Mutex::new(account)) })
    }

    /// Answers a request to the cloud's API or to `/_sim`. `now_ms` is the caller's Unix time; the
    /// simulation's own is that plus every `advance` so far.
    pub fn handle(&self, now_ms: u64, request: http::Request<Vec<u8>>) -> http::Response<Vec<u8>> {
        let request = Request::from(request);
        let mut account = self.lock();
        account.catch_up(now_ms);
        match request.path.strip_prefix("/_sim/") {
            Some(route) => account.sim_route(route, &request),
            None => account.api(&request),
        }
    }

    /// The object of `GET /_sim/info`.
    pub fn info(&self) -> Value {
        self.lock().info()
    }

    /// The object of `GET /_sim/ledger`.
    pub fn ledger(&self, now_ms: u64) -> Value {
        let mut account = self.lock();
        account.catch_up(now_ms);
        account.ledger()
    }

    /// The ledger's `billing`, for a caller that reads it too often to go through JSON.
    pub fn billing(&self, now_ms: u64) -> Vec<Bill> {
        let mut account = self.lock();
        account.catch_up(now_ms);
        account.cloud.billing(&account.world)
    }

    /// Tells the simulation where it is served, for a cloud whose address is a credential.
    pub fn set_url(&self, url: &str) {
        self.lock().world.url = Some(url.trim_end_matches('/').to_owned());
    }

    fn lock(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Simulation").field(&self.id).finish()
    }
}

impl Account {
    fn new(place: u32, constructor: Constructor, mut world: World) -> Account {
        let cloud = constructor(&mut world);
        Account { place, constructor, cloud, world, advanced_ms: 0, requests: 0 }
    }

    fn catch_up(&mut self, caller_ms: u64) {
        self.world.set_time(caller_ms, self.advanced_ms);
        self.cloud.settle(&mut self.world);
    }

    fn api(&mut self, request: &Request) -> Response {
        self.requests += 1;
        if request.names_a_public_host() && !self.cloud.serves(&request.host) {
            return failure(421, format!("this cloud has no host {}", request.host));
        }
        if self.world.switches.other_not_found > 0
            && let Some(error) = self.cloud.other_not_found()
        {
            self.world.switches.other_not_found -= 1;
            return error;
        }
        self.cloud.api(&mut self.world, request)
    }

    fn sim_route(&mut self, route: &str, request: &Request) -> Response {
        match (request.method.as_str(), route) {
            ("GET", "info") => json_reply(200, &self.info()),
            ("GET", "ledger") => json_reply(200, &self.ledger()),
            ("POST", name) if self.controls().contains(&name) => {
                match self.control(name, &request.body) {
                    Ok(answer) => json_reply(200, &answer),
                    Err(why) => failure(400, why),
                }
            }
            (method, _) => failure(404, format!("there is no route {method} /_sim/{route}")),
        }
    }

    fn controls(&self) -> Vec<&'static str> {
        let mut controls =
            [&["reset", "advance"], controls::ALL, self.cloud.extra_controls()].concat();
        controls.retain(|name| !self.cloud.missing_controls().contains(name));
        controls.extend(self.cloud.other_not_found().map(|_| "other-not-found"));
        controls.extend((!self.cloud.quirks().is_empty()).then_some("quirk"));
        controls
    }

    fn control(&mut self, name: &str, body: &[u8]) -> Result<Value, String> {
        let body = match body.trim_ascii() {
            [] => json!({}),
            text => serde_json::from_slice(text)
                .map_err(|error| format!("the body is not JSON: {error}"))?,
        };
        let fields = Fields::open(&body)?;
        match name {
            "reset" => {
                let ids = Ids::new(self.place, fields.or_default("seed")?);
                let mut world = World::new(ids, self.world.pace);
                world.url = self.world.url.take();
                *self = Account::new(self.place, self.constructor, world);
            }
            "advance" => self.advanced_ms = self.advanced_ms.saturating_add(fields.required("ms")?),
            _ => return controls::run(self.cloud.as_mut(), &mut self.world, name, &fields),
        }
        Ok(json!({}))
    }

    fn info(&self) -> Value {
        let mut info = self.cloud.info(&self.world);
        info["version"] = json!(1);
        info["controls"] = json!(self.controls());
        if !self.cloud.quirks().is_empty() {
            info["quirks"] = json!(self.cloud.quirks());
        }
        info
    }

    fn ledger(&self) -> Value {
        json!({
            "billing": self.cloud.billing(&self.world),
            "firewalls": self.cloud.firewall_ids(&self.world),
            "foreign": self.world.foreign.entries(),
            "requests": self.requests,
            "hazards": self.world.hazards(),
        })
    }
}

fn failure(status: u16, why: String) -> Response {
    json_reply(status, &json!({"error": why}))
}
