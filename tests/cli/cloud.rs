//! A simulation behind a gateway that can hold one request.

use std::process::Child;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use geass_host::{Clock, SystemClock};
use geass_sim::{Pace, Simulation};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

/// Whether the cloud acts on a held request. Its sender never hears.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Before,
    After,
}

struct Hold {
    requests_to_pass: u64,
    moment: Moment,
    reached: mpsc::Sender<()>,
}

#[derive(Clone)]
struct Gateway {
    simulation: Simulation,
    hold: Arc<Mutex<Option<Hold>>>,
    hides_controls: Arc<AtomicBool>,
    /// The name of a machine to take away as soon as it is made.
    doomed: Arc<Mutex<Option<&'static str>>>,
    /// When the simulation last answered. Tests read its ledger as of then, so that they see what
    /// the last command saw, however late they look.
    answered_at: Arc<AtomicU64>,
}

impl Gateway {
    fn handle(&self, request: http::Request<Vec<u8>>) -> http::Response<Vec<u8>> {
        let now = SystemClock.now().as_millis();
        self.answered_at.fetch_max(now, Ordering::SeqCst);
        self.simulation.handle(now, request)
    }

    fn ledger(&self) -> Value {
        self.simulation.ledger(self.answered_at.load(Ordering::SeqCst))
    }
}

pub struct Cloud {
    pub id: &'static str,
    pub url: String,
    gateway: Gateway,
    _runtime: Runtime,
}

/// Once it is dropped, no further request is held.
pub struct Held {
    reached: mpsc::Receiver<()>,
    hold: Arc<Mutex<Option<Hold>>>,
}

impl Held {
    pub fn wait(self) {
        self.reached.recv_timeout(Duration::from_secs(240)).expect("the request comes");
    }

    /// False if the command ends with fewer requests, as a slow one does: it polls less often.
    pub fn is_reached_by(&self, command: &mut Child) -> bool {
        while command.try_wait().unwrap().is_none() {
            if self.reached.recv_timeout(Duration::from_millis(50)).is_ok() {
                return true;
            }
        }
        false
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.hold.lock().unwrap().take();
    }
}

async fn answer(State(gateway): State<Gateway>, request: Request) -> Response {
    if gateway.hides_controls.load(Ordering::SeqCst) && request.uri().path().contains("/_sim/") {
        return Response::builder().status(404).body(Body::empty()).unwrap();
    }
    let (head, body) = request.into_parts();
    let request = http::Request::from_parts(head, to_bytes(body, usize::MAX).await.unwrap().into());
    let hold = gateway.hold.lock().unwrap().take_if(|hold| {
        let left = hold.requests_to_pass.checked_sub(1);
        hold.requests_to_pass = left.unwrap_or(0);
        left.is_none()
    });
    let Some(hold) = hold else {
        let reply = gateway.handle(request);
        gateway.doomed.lock().unwrap().take_if(|name| {
            let body = json!({"name": name}).to_string().into();
            let reclaim = http::Request::post("/_sim/reclaim").body(body).unwrap();
            gateway.handle(reclaim).status() == 200
        });
        return reply.map(Body::from);
    };
    if hold.moment == Moment::After {
        gateway.handle(request);
    }
    hold.reached.send(()).ok();
    std::future::pending().await
}

impl Cloud {
    pub fn start(id: &'static str) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let simulation = Simulation::new(id, 1, Pace::Quick).unwrap();
        simulation.set_url(&url);
        let gateway = Gateway {
            simulation,
            hold: Arc::default(),
            hides_controls: Arc::default(),
            doomed: Arc::default(),
            answered_at: Arc::new(SystemClock.now().as_millis().into()),
        };
        let router = axum::Router::new().fallback(answer).with_state(gateway.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { id, url, gateway, _runtime: runtime }
    }

    /// Lets that many requests pass, and never answers the next.
    pub fn hold(&self, requests_to_pass: u64, moment: Moment) -> Held {
        let (reached, held) = mpsc::channel();
        *self.gateway.hold.lock().unwrap() = Some(Hold { requests_to_pass, moment, reached });
        Held { reached: held, hold: self.gateway.hold.clone() }
    }

    pub fn reclaim_once_made(&self, name: &'static str) {
        *self.gateway.doomed.lock().unwrap() = Some(name);
    }

    /// From outside, it then looks like a real service.
    pub fn hide_controls(&self) {
        self.gateway.hides_controls.store(true, Ordering::SeqCst);
    }

    pub fn control(&self, name: &str, body: Value) -> Value {
        let request = http::Request::post(format!("/_sim/{name}")).body(body.to_string().into());
        let reply = self.gateway.handle(request.unwrap());
        assert_eq!(reply.status(), 200, "{}", String::from_utf8_lossy(reply.body()));
        serde_json::from_slice(reply.body()).unwrap()
    }

    pub fn info(&self, key: &str) -> String {
        self.gateway.simulation.info()[key].as_str().unwrap().to_owned()
    }

    /// The entries of `credentials` or `settings`.
    pub fn pairs(&self, key: &str) -> Vec<(String, String)> {
        let info = self.gateway.simulation.info();
        let entries = info[key].as_object().unwrap().iter();
        entries.map(|(key, value)| (key.clone(), value.as_str().unwrap().to_owned())).collect()
    }

    pub fn token(&self) -> String {
        self.pairs("credentials").into_iter().find(|(key, _)| key == "token").unwrap().1
    }

    pub fn billing(&self) -> Vec<Value> {
        self.gateway.ledger()["billing"].as_array().unwrap().clone()
    }

    pub fn requests(&self) -> u64 {
        self.gateway.ledger()["requests"].as_u64().unwrap()
    }

    pub fn inspect(&self, name: &str) -> Value {
        self.control("inspect", json!({"name": name}))
    }

    pub fn user_data(&self, name: &str) -> String {
        self.inspect(name)["userData"].as_str().unwrap().to_owned()
    }
}
