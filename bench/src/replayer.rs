//! A simulated cloud on loopback that answers a repeated read from memory. The simulation's own
//! work would otherwise be most of both sides of a ratio, and flatter it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::serve::ListenerExt;
use geass_host::{Clock, ConnectionConfig, SystemClock};
use geass_sim::{Pace, Simulation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use crate::Result;
use crate::measure::ensure;

pub const CLUSTER: &str = "bench";
/// Hetzner's largest.
const PAGE_SIZE: usize = 50;

pub struct Replayer {
    pub account: Account,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

/// All that a client needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub provider: String,
    pub url: String,
    pub region: Option<String>,
    pub credentials: HashMap<String, String>,
}

struct Shared {
    simulation: Simulation,
    replies: Mutex<HashMap<http::Uri, http::Response<Bytes>>>,
    open: watch::Sender<bool>,
    waiting: AtomicUsize,
}

impl Account {
    pub fn config(&self) -> ConnectionConfig {
        let config =
            geass_host::testing::without_budget(ConnectionConfig::new().endpoint(&self.url));
        let config = self.region.iter().fold(config, |config, region| config.region(region));
        self.credentials.iter().fold(config, |config, (key, value)| config.credential(key, value))
    }

    pub fn token(&self) -> &str {
        self.credentials.get("token").map_or("", String::as_str)
    }
}

impl Replayer {
    /// With that many machines in [`CLUSTER`].
    pub fn start(provider: &str, pool: &str, machines: usize) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}", listener.local_addr()?);
        let simulation = Simulation::new(provider, 0, Pace::Quick).ok_or("no such simulation")?;
        simulation.set_url(&url);
        let mut info = simulation.info();
        let account = Account {
            provider: provider.to_owned(),
            url,
            region: serde_json::from_value(info["region"].take())?,
            credentials: serde_json::from_value(info["credentials"].take())?,
        };
        let (replies, waiting) = Default::default();
        let shared =
            Arc::new(Shared { simulation, replies, open: watch::Sender::new(true), waiting });
        if machines > 0 {
            shared.control("page-size", json!({"size": PAGE_SIZE}))?;
            let fleet = json!({"cluster": CLUSTER, "pool": pool, "count": machines});
            shared.control("populate", fleet)?;
        }
        let router = axum::Router::new().fallback(answer).with_state(Arc::clone(&shared));
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, router).into_future());
        Ok(Self { account, shared, _runtime: runtime })
    }

    /// The name and id of each machine.
    pub fn machines(&self) -> Vec<(String, String)> {
        let ledger = self.shared.simulation.ledger(now());
        let bills = ledger["billing"].as_array().into_iter().flatten();
        let named =
            |bill: &Value| Some((bill["name"].as_str()?.into(), bill["id"].as_str()?.into()));
        bills.filter(|bill| bill["kind"] == "machine").filter_map(named).collect()
    }

    pub fn first_machine(&self) -> Result<(String, String)> {
        Ok(self.machines().into_iter().next().ok_or("the cloud has no machine")?)
    }

    /// While it is not open, requests wait for their replies.
    pub fn set_open(&self, open: bool) {
        self.shared.open.send_replace(open);
    }

    pub fn waiting(&self) -> usize {
        self.shared.waiting.load(Ordering::Relaxed)
    }
}

impl Shared {
    fn control(&self, name: &str, body: Value) -> Result<()> {
        let request = http::Request::post(format!("/_sim/{name}")).body(body.to_string().into())?;
        let reply = self.simulation.handle(now(), request);
        ensure(reply.status().is_success(), String::from_utf8_lossy(reply.body()))
    }
}

fn now() -> u64 {
    SystemClock.now().as_millis()
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> http::Response<Body> {
    shared.waiting.fetch_add(1, Ordering::Relaxed);
    let _ = shared.open.subscribe().wait_for(|open| *open).await;
    shared.waiting.fetch_sub(1, Ordering::Relaxed);

    let (head, body) = request.into_parts();
    let body = to_bytes(body, 1 << 21).await.unwrap_or_default();
    let mut replies = shared.replies.lock().expect("no panic under the lock");
    let read = (head.method == http::Method::GET).then(|| head.uri.clone());
    if let Some(reply) = read.as_ref().and_then(|uri| replies.get(uri)) {
        return reply.clone().map(Body::from);
    }
    let request = http::Request::from_parts(head, body.into());
    let reply = shared.simulation.handle(now(), request).map(Bytes::from);
    replies.extend(read.filter(|_| reply.status().is_success()).map(|uri| (uri, reply.clone())));
    reply.map(Body::from)
}
