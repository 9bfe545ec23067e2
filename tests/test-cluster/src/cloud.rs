//! A simulated cloud whose machines really boot, each from the user data that it was sent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{self, header::AUTHORIZATION};
use axum::response::Response;
use geass_sim::{Pace, Simulation};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::cloud_config::set_up_script;
use crate::wait::{keep_doing, wait_for};
use crate::{Machine, lock, text};

/// A request to the cloud's API.
pub struct Call<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub moment: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The cloud has not seen it yet.
    Before,
    /// It has taken effect, and the reply has not left.
    After,
}

/// A machine that the cloud has started.
pub(crate) struct Boot<'a> {
    pub name: &'a str,
    pub size: &'a str,
    pub public: &'a str,
    pub private: Option<&'a str>,
    /// Its user data, as shell text.
    pub set_up: &'a str,
    pub simulation: &'a Simulation,
}

type Booter = Box<dyn Fn(&Boot) -> Arc<Machine> + Send + Sync>;
type Interceptor = Arc<dyn Fn(&Call) -> Option<u16> + Send + Sync>;

pub struct Cloud {
    pub provider: String,
    pub url: String,
    simulation: Simulation,
    boot: Booter,
    /// By the cloud's id: the node's name, and the machine.
    booted: Mutex<BTreeMap<String, (String, Arc<Machine>)>>,
    history: Mutex<History>,
    interceptor: Mutex<Option<Interceptor>>,
    boot_command: Mutex<String>,
    /// The project that each issued token opens.
    tokens: Mutex<BTreeMap<String, Simulation>>,
}

#[derive(Default)]
struct History {
    /// Node name and id.
    machines: BTreeSet<(String, String)>,
    most_at_once: usize,
}

impl Cloud {
    pub(crate) fn start(
        provider: &str,
        runtime: &Runtime,
        boot: impl Fn(&Boot) -> Arc<Machine> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let listener =
            runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port");
        let cloud = Arc::new(Self {
            provider: provider.to_owned(),
            url: format!("http://{}", listener.local_addr().expect("an address")),
            simulation: Simulation::new(provider, 0, Pace::Quick).expect("a simulated provider"),
            boot: Box::new(boot),
            booted: Mutex::default(),
            history: Mutex::default(),
            interceptor: Mutex::default(),
            boot_command: Mutex::default(),
            tokens: Mutex::default(),
        });
        cloud.simulation.set_url(&cloud.url);
        let router = axum::Router::new().fallback(answer).with_state(cloud.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        keep_doing(&cloud, Self::follow_the_ledger);
        cloud
    }

    /// The object of `GET /_sim/info`.
    pub fn info(&self) -> Value {
        self.simulation.info()
    }

    /// The object of `GET /_sim/ledger`.
    pub fn ledger(&self) -> Value {
        self.simulation.ledger(now_ms())
    }

    /// The node names of all that costs money, in order.
    pub fn billing(&self) -> Vec<String> {
        let mut names: Vec<_> = self.bills().iter().map(|it| text(it, "/name").into()).collect();
        names.sort();
        names
    }

    /// The node name of each machine that the API has ever made, in order.
    pub fn ever_made(&self) -> Vec<String> {
        lock(&self.history).machines.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn most_machines_at_once(&self) -> usize {
        lock(&self.history).most_at_once
    }

    /// `POST /_sim/<name>`.
    #[track_caller]
    pub fn control(&self, name: &str, body: Value) -> Value {
        try_control(&self.simulation, name, &body).expect("a control that the simulation can do")
    }

    /// Waits for the machine of that node to boot.
    #[track_caller]
    pub fn machine(&self, node: &str) -> Arc<Machine> {
        wait_for("a machine to boot", || self.booted(node))
    }

    fn booted(&self, node: &str) -> Option<Arc<Machine>> {
        lock(&self.booted).values().find(|(name, _)| name == node).map(|(_, it)| it.clone())
    }

    /// Shell text that each machine from now on runs after its user data, to give it a fault.
    pub fn boot_with(&self, command: &str) {
        command.clone_into(&mut lock(&self.boot_command));
    }

    /// `interceptor` sees each request twice. A status from it ends the request there, with no body.
    pub fn intercept(&self, interceptor: impl Fn(&Call) -> Option<u16> + Send + Sync + 'static) {
        *lock(&self.interceptor) = Some(Arc::new(interceptor));
    }

    /// Makes `token` open `project`, at a cloud whose credential is a bearer token.
    pub fn issue_token(&self, token: &str, project: &Self) {
        lock(&self.tokens).insert(token.to_owned(), project.simulation.clone());
    }

    pub fn revoke_token(&self, token: &str) {
        lock(&self.tokens).remove(token);
    }

    /// A connection to it and its Secret, as manifests.
    pub fn connection(&self, name: &str) -> String {
        let (info, secret) = (self.info(), format!("{name}-credentials"));
        let secret_manifest = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "Opaque",
            "metadata": {"name": secret, "namespace": "geass-system"},
            "stringData": info["credentials"],
        });
        let connection = json!({
            "apiVersion": "geass.geass.dev/v1alpha1", "kind": "GeassCloudConnection",
            "metadata": {"name": name, "namespace": "geass-system"},
            "spec": {
                "provider": self.provider, "secretRef": {"name": secret}, "purposes": ["Compute"],
                "region": info["region"], "endpoint": self.url,
            },
        });
        format!("{secret_manifest}\n{connection}")
    }

    fn bills(&self) -> Vec<Value> {
        serde_json::from_value(self.ledger()["billing"].take()).expect("a ledger")
    }

    /// Node name and id.
    fn machines(&self) -> Vec<(String, String)> {
        let machines = self.bills().into_iter().filter(|bill| bill["kind"] == "machine");
        machines.map(|bill| (text(&bill, "/name").into(), text(&bill, "/id").into())).collect()
    }

    fn follow_the_ledger(&self) {
        let machines = self.machines();
        lock(&self.booted).retain(|booted, _| machines.iter().any(|(_, id)| id == booted));
        for (name, id) in machines {
            let Ok(held) = try_control(&self.simulation, "inspect", &json!({"name": name})) else {
                continue;
            };
            let (address, user_data) = (text(&held, "/publicIPv4"), text(&held, "/userData"));
            let can_boot = held["running"] == true && !address.is_empty() && !user_data.is_empty();
            if can_boot && self.booted(&name).is_none() {
                let set_up = set_up_script(user_data).expect("user data that cloud-init can use");
                let set_up = format!("{set_up}\n{}", lock(&self.boot_command));
                let machine = (self.boot)(&Boot {
                    name: &name,
                    size: text(&held, "/size"),
                    public: address,
                    private: held["privateIPv4"].as_str(),
                    set_up: &set_up,
                    simulation: &self.simulation,
                });
                lock(&self.booted).insert(id, (name, machine));
            }
        }
    }

    fn pass_on(&self, mut request: http::Request<Vec<u8>>) -> http::Response<Vec<u8>> {
        let (method, path) = (request.method().to_string(), request.uri().path().to_owned());
        let interceptor = lock(&self.interceptor).clone();
        let intercepted = |moment| {
            let status = interceptor.as_ref()?(&Call { method: &method, path: &path, moment })?;
            http::Response::builder().status(status).body(Vec::new()).ok()
        };
        if let Some(reply) = intercepted(Moment::Before) {
            return reply;
        }
        let reply = self.project_of(&mut request).handle(now_ms(), request);
        let machines = self.machines();
        let mut history = lock(&self.history);
        history.most_at_once = history.most_at_once.max(machines.len());
        history.machines.extend(machines);
        drop(history);
        intercepted(Moment::After).unwrap_or(reply)
    }

    /// Trades an issued token for the only one that a simulation knows.
    fn project_of(&self, request: &mut http::Request<Vec<u8>>) -> Simulation {
        let header = request.headers_mut().get_mut(AUTHORIZATION);
        let issued = header.and_then(|header| {
            let token = header.to_str().ok()?.strip_prefix("Bearer ")?;
            let project = lock(&self.tokens).get(token)?.clone();
            *header =
                format!("Bearer {}", text(&self.info(), "/credentials/token")).parse().ok()?;
            Some(project)
        });
        issued.unwrap_or_else(|| self.simulation.clone())
    }
}

async fn answer(State(cloud): State<Arc<Cloud>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return Response::default() };
    let request = http::Request::from_parts(head, body.into());
    let reply = tokio::task::spawn_blocking(move || cloud.pass_on(request)).await;
    reply.expect("a reply").map(Body::from)
}

pub(crate) fn try_control(
    simulation: &Simulation,
    name: &str,
    body: &Value,
) -> Result<Value, Value> {
    let request = http::Request::post(format!("/_sim/{name}")).body(body.to_string().into());
    let reply = simulation.handle(now_ms(), request.expect("a request"));
    let answer = serde_json::from_slice(reply.body()).expect("JSON");
    if reply.status().is_success() { Ok(answer) } else { Err(answer) }
}

fn now_ms() -> u64 {
    jiff::Timestamp::now().as_millisecond().unsigned_abs()
}
