//! A client for a simulation whose credential is one header, on a clock that stands still.

use geass_sim::{Pace, Simulation};
use serde_json::{Value, json};

pub const NOW: u64 = 1_800_000_000_000;

pub struct Account {
    pub simulation: Simulation,
    pub info: Value,
    credential: (&'static str, String),
}

pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub body: Value,
}

impl Reply {
    /// The body, which must have come with this status.
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub fn refused(self, status: u16, words: &str) {
        let body = self.is(status).to_string();
        assert!(body.contains(words), "{body} lacks {words}");
    }
}

impl Account {
    pub fn new(id: &str) -> Account {
        Account::paced(id, Pace::Vendor)
    }

    pub fn paced(id: &str, pace: Pace) -> Account {
        let simulation = Simulation::new(id, 7, pace).unwrap();
        let info = simulation.info();
        let field = |name: &str| info["credentials"][name].as_str().unwrap_or_default();
        let credential = match id {
            "proxmox" => (
                "authorization",
                format!("PVEAPIToken={}={}", field("tokenId"), field("tokenSecret")),
            ),
            "scaleway" => ("x-auth-token", field("secretKey").to_owned()),
            "vultr" => ("authorization", format!("Bearer {}", field("apiKey"))),
            _ => ("authorization", format!("Bearer {}", field("token"))),
        };
        Account { simulation, info, credential }
    }

    pub fn request(&self, method: &str, path: &str) -> http::request::Builder {
        http::Request::builder()
            .method(method)
            .uri(path)
            .header(self.credential.0, &self.credential.1)
    }

    pub fn send(&self, request: http::request::Builder, body: impl Into<Vec<u8>>) -> Reply {
        let (head, body) =
            self.simulation.handle(NOW, request.body(body.into()).unwrap()).into_parts();
        let body = serde_json::from_slice(&body).unwrap_or_default();
        Reply { status: head.status.as_u16(), headers: head.headers, body }
    }

    pub fn json(&self, method: &str, path: &str, body: Value) -> Reply {
        self.send(
            self.request(method, path).header("content-type", "application/json"),
            body.to_string(),
        )
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(self.request("GET", path), "")
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send(self.request("DELETE", path), "")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.json("POST", path, body)
    }

    #[track_caller]
    pub fn control(&self, name: &str, body: Value) -> Value {
        self.post(&format!("/_sim/{name}"), body).is(200)
    }

    pub fn wait(&self, seconds: u64) {
        self.control("advance", json!({"ms": seconds * 1000}));
    }

    pub fn ledger(&self, part: &str) -> Vec<Value> {
        self.simulation.ledger(NOW)[part].as_array().unwrap().clone()
    }

    /// Each thing that bills, as its kind and its node's name.
    pub fn billing(&self) -> Vec<String> {
        self.ledger("billing")
            .iter()
            .map(|bill| format!("{} {}", text(&bill["kind"]), text(&bill["name"])))
            .collect()
    }

    /// Whether a TCP packet passes the firewalls of the node `n1`.
    pub fn passes(&self, traffic: &str, port: u16, address: &str) -> bool {
        let packet = json!({"name": "n1", "traffic": traffic, "protocol": "tcp", "port": port, "address": address});
        self.control("probe", packet)["allowed"].as_bool().unwrap()
    }

    /// Whether a TCP packet from the private address of `n1` passes to its private address, and to
    /// its public one.
    pub fn passes_from_itself(&self, port: u16) -> [bool; 2] {
        let address = &self.control("inspect", json!({"name": "n1"}))["privateIPv4"];
        [true, false].map(|private| {
            let packet = json!({
                "name": "n1", "traffic": "inbound", "protocol": "tcp", "port": port,
                "address": address, "private": private,
            });
            self.control("probe", packet)["allowed"] == true
        })
    }
}

/// A string or a number, as it goes into a path.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The object with some members replaced.
pub fn with(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}
