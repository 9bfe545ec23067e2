//! Outside simulations, behind a transport that opens no socket.

use std::sync::Mutex;
use std::time::SystemTime;

use geass_host::transport::Boxed;
use geass_host::{Driver, DriverFile, Host, RuntimeClock};
use geass_model::Timestamp;
use geass_sim::{Pace, Simulation};
use serde_json::json;

use super::*;
use crate::harness::{Harness, Setup, Site};
use crate::verdict::{Stop, Verdict};
use crate::{Options, locked, scenarios};

const SIMULATION: &str = "http://127.0.0.1:1";

struct Fake {
    answer: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    seen: Mutex<Vec<Request>>,
}

impl Transport for Fake {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        locked(&self.seen).push(request.clone());
        Box::pin(std::future::ready(Ok((self.answer)(request))))
    }
}

struct Outside {
    remote: Remote,
    fake: Arc<Fake>,
    runtime: tokio::runtime::Runtime,
}

impl Outside {
    fn new(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let fake = Arc::new(Fake { answer: Box::new(answer), seen: Mutex::default() });
        let sockets = Sockets::new(runtime.handle().clone(), fake.clone());
        let remote = Remote::discover(&SIMULATION.parse().unwrap(), sockets).unwrap();
        Self { remote, fake, runtime }
    }

    /// It gives these credentials, and takes any request.
    fn with_credentials(credentials: Value) -> Self {
        Self::new(move |request| {
            let answer = match request.url.rsplit('/').next() {
                Some("info") => json!({ "controls": [], "size": "s", "credentials": credentials }),
                Some("token") => json!({ "access_token": "a-fetched-token" }),
                _ => json!({ "billing": [] }),
            };
            Response::new(200, Vec::new(), answer.to_string().into())
        })
    }

    /// A built-in simulation that offers no control of its pages.
    fn simulating(cloud: &str) -> Self {
        let simulation = Simulation::new(cloud, 0, Pace::Vendor).unwrap();
        let mut info = simulation.info();
        info["controls"].as_array_mut().unwrap().retain(|it| it != "page-size" && it != "reset");
        let start: Timestamp = SystemTime::now().into();
        let simulation =
            Mutex::new(BuiltIn { simulation, clock: RuntimeClock::starting_at(start) });
        Self::new(move |request| match request.url.strip_prefix(SIMULATION) {
            Some("/_sim/info") => Response::new(200, Vec::new(), info.to_string().into()),
            _ => locked(&simulation).send(request).unwrap(),
        })
    }

    fn run(
        &self,
        driver: &Driver,
        options: &Options,
        script: impl AsyncFnOnce(&Harness) -> Verdict,
    ) -> Verdict {
        Setup { driver, site: Site::Remote(&self.remote), options, seed: 0 }.run(script).verdict
    }

    fn scenario(&self, driver: &Driver, name: &str) -> Verdict {
        let scenario = scenarios::named(name).unwrap();
        self.run(driver, &Options::default(), async |harness| (scenario.script)(harness).await)
    }

    /// The `Host` header and the destination of each request of a `verify` that gets `url`.
    fn route(&self, driver: &Driver, url: &str, mut options: Options) -> Vec<String> {
        options.credentials.insert("mode".into(), format!("send GET {url}"));
        let mut route = Vec::new();
        let _verdict = self.run(driver, &options, async |harness| {
            locked(&self.fake.seen).clear();
            harness.connection().verify().await.unwrap();
            for request in locked(&self.fake.seen).iter() {
                assert_eq!(request.addresses, Some(vec![[127, 0, 0, 1].into()]));
                route.push(format!("{} {}", request.header("host").unwrap(), request.destination));
            }
            Ok(())
        });
        route
    }
}

fn load(component: &[u8]) -> Driver {
    Host::new().unwrap().load(&DriverFile::parse(component.to_vec()).unwrap()).unwrap()
}

fn repacked(component: &[u8], manifest: &str) -> Driver {
    let mut component = component.to_vec();
    let name = geass_model::manifest::SECTION.as_bytes();
    let section = component.windows(name.len()).rposition(|bytes| bytes == name).unwrap();
    component[section] = b'x';
    load(&geass_pack::with_manifest(component, manifest.as_bytes()).unwrap())
}

/// A driver with a login and two hosts, the second of them at `network`.
fn several_origins(network: &str) -> Driver {
    let manifest = format!(
        r#"
        format = 1
        id = "several"
        name = "Several"
        description = ""
        version = "1"
        region = {{ meaning = "", pattern = ".+" }}
        credentials = [
            {{ name = "mode", description = "", secret = false }},
            {{ name = "key", description = "", secret = true }},
            {{ name = "identity", description = "", secret = false }},
            {{ name = "compute", description = "", secret = false }},
            {{ name = "network", description = "", secret = false }},
        ]
        auth = [{{ scheme = "oauth2", token_url = "{{identity}}/token", client_id = "a", client_secret = "{{key}}" }}]
        hosts = [{{ url = "{{compute}}", reads = ["GET /servers"] }}, {{ url = "{network}", reads = ["GET /ports"] }}]
        "#
    );
    repacked(geass_test_guests::component("misbehaving").unwrap(), &manifest)
}

fn credentials(identity: &str, compute: &str, network: &str) -> Value {
    json!({ "key": "a-secret-key", "identity": identity, "compute": compute, "network": network })
}

#[test]
fn every_origin_leads_to_the_simulation() {
    let apart = credentials("https://id.test/v3", "https://vm.test", "https://net.test/v2");
    let apart = Outside::with_credentials(apart);
    let token = "id.test http://127.0.0.1:1/v3/token";
    let driver = several_origins("{network}");
    assert_eq!(
        apart.route(&driver, "https://net.test/v2/ports", Options::default()),
        [token, "net.test http://127.0.0.1:1/v2/ports"]
    );
    assert_eq!(
        apart.route(
            &several_origins("https://fixed.test"),
            "https://fixed.test/ports",
            Options::default()
        ),
        [token, "fixed.test http://127.0.0.1:1/ports"]
    );

    let together = credentials("https://a.test/id", "https://a.test/vm", "https://a.test/net");
    let together = Outside::with_credentials(together);
    assert_eq!(
        together.route(&driver, "http://127.0.0.1:1/net/ports", Options::default()),
        ["127.0.0.1:1 http://127.0.0.1:1/id/token", "127.0.0.1:1 http://127.0.0.1:1/net/ports"]
    );
    let mut options = Options::default();
    options.credentials.insert("network".into(), "https://mine.test".into());
    assert_eq!(
        together.route(&driver, "https://mine.test/ports", options),
        ["a.test http://127.0.0.1:1/id/token", "mine.test http://127.0.0.1:1/ports"]
    );
}

#[test]
fn any_other_destination_is_refused() {
    let outside = Outside::with_credentials(json!({}));
    locked(&outside.fake.seen).clear();
    for url in ["https://elsewhere.test/", "http://127.0.0.1:2/", "https://127.0.0.1:1/"] {
        let refused = outside.runtime.block_on(outside.remote.send(&Request::new("GET", url)));
        let why = format!("the suite sends requests only to {SIMULATION}");
        assert_eq!(refused, Err(Failure::NotSent(why)));
    }
    assert!(locked(&outside.fake.seen).is_empty());
}

#[test]
fn a_driver_whose_hosts_are_all_fields_is_held_to_a_clouds_rules() {
    let webhook = geass_builtin::component("webhook").unwrap();
    let manifest = include_str!("../../../drivers/webhook/driver.toml");
    let other = repacked(webhook, &manifest.replace("id = \"webhook\"", "id = \"private-cloud\""));
    let verdict = |driver| Outside::simulating("webhook").scenario(driver, "foreign-not-found");
    assert!(matches!(verdict(&other), Err(Stop::Failed { .. })));
    let webhook = load(webhook);
    assert!(
        matches!(verdict(&webhook), Err(Stop::Skipped(why)) if why.contains("webhook contract"))
    );
}

#[test]
fn small_pages_are_not_requests_for_each_machine() {
    let driver = load(geass_builtin::component("hetzner").unwrap());
    let outside = Outside::simulating("hetzner");
    let tiny = sim_request(SIMULATION, "page-size", Some(&json!({ "size": 1 })));
    assert_eq!((outside.fake.answer)(&tiny).status, 200);
    outside.scenario(&driver, "idle-allowance").unwrap();
    assert!(locked(&outside.fake.seen).iter().any(|request| request.url.ends_with("page=10")));
}
