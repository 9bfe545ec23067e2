//! The dashboard and the API on a large cluster in memory, over loopback.

use std::sync::Arc;
use std::time::{Duration, Instant};

use geass_app::{App, Resident, catalogue};
use geass_demo::{ApiServer, Clouds, Objects};
use geass_host::Host;
use geass_host::transport::{HttpTransport, Request, Transport};
use geass_operator::Drivers;
use geass_resources::{NAMESPACE, marks};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Result;
use crate::measure::ensure;
use crate::report::{Line, time};

const NODES: u32 = 1000;
const PODS: u32 = 20_000;
const POOLS: u32 = 5;
const DASHBOARDS: usize = 50;
const REFRESH: Duration = Duration::from_secs(2);
const PAGES: &str = "/ /usage /usage?page=20 /pools /pools/pool-0 /pools/pool-0/settings /new-pool /nodes /nodes/node-7 \
    /connections /sizes /drivers /tokens /api/v1/overview /api/v1/plan /api/v1/pools /api/v1/pools/pool-0 \
    /api/v1/nodes?limit=1000 /api/v1/usage?limit=1000 /api/v1/connections /api/v1/offers /api/v1/drivers /api/v1/tokens";

fn object(kind: &str, name: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": "geass.geass.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn fill(objects: &Objects, clouds: &Clouds) {
    let login = geass_demo::connection(clouds, "hetzner")["settings"].take();
    let token =
        k8s_openapi::ByteString(login["credentials"]["token"].as_str().unwrap_or_default().into());
    objects.add(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": NAMESPACE}, "data": {"token": token}}));
    let connection =
        json!({"provider": "hetzner", "secretRef": {"name": "login"}, "region": login["region"]});
    objects.add(object("GeassCloudConnection", "cloud", connection, json!({"available": true})));
    for pool in 0..POOLS {
        let spec = json!({"sources": [{"connectionRef": "cloud"}], "maxNodes": NODES / POOLS, "autoscaling": {"enabled": true}});
        objects.add(object(
            "GeassNodePool",
            &format!("pool-{pool}"),
            spec,
            json!({"phase": "Ready"}),
        ));
    }
    for number in 0..NODES {
        let (name, pool) = (format!("node-{number}"), format!("pool-{}", number % POOLS));
        let spec = json!({"role": "Worker", "storage": "None", "clusterRef": {"name": "default"}, "cloud": {"connectionRef": "cloud", "size": "cx53"}});
        let member = object("GeassNode", &name, spec, json!({"phase": "Ready", "nodeName": name}));
        for mut it in [member, geass_demo::node(&name, "192.0.2.1", (16, 32768), number)] {
            it["metadata"]["labels"][marks::POOL] = json!(pool);
            objects.add(it);
        }
    }
    (0..PODS).for_each(|number| {
        objects.add(geass_demo::pod(number, Some(&format!("node-{}", number / (PODS / NODES)))))
    });
}

#[derive(Clone)]
struct Browser {
    url: String,
    token: String,
    transport: Arc<HttpTransport>,
}

impl Browser {
    /// `None` for a failure.
    async fn get(&self, path: &str) -> Option<(Duration, Vec<u8>)> {
        let mut request = Request::new("GET", &format!("{}{path}", self.url));
        request.headers.push(("authorization".into(), format!("Bearer {}", self.token)));
        (request.max_reply_bytes, request.addresses) = (1 << 26, Some(Vec::new()));
        let started = Instant::now();
        let response = self.transport.send(&request).await.ok().filter(|it| it.status == 200)?;
        Some((started.elapsed(), response.body))
    }
}

pub fn pages() -> Result<Vec<Line>> {
    tokio::runtime::Runtime::new()?.block_on(measure())
}

async fn measure() -> Result<Vec<Line>> {
    let (api, clouds) = (ApiServer::default(), Arc::new(Clouds::default()));
    fill(&api.objects, &clouds);
    let drivers = Drivers::new(Host::new()?, &catalogue::built_in()?);
    let app = App::resident(
        api.kubernetes(),
        Resident::alone(drivers, clouds.connection_defaults()),
        None,
    );
    let token =
        geass_demo::access(&app).await?.tokens.remove(&geass_app::Role::Admin).unwrap_or_default();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let browser = Browser {
        url: format!("http://{}", listener.local_addr()?),
        token,
        transport: Arc::new(HttpTransport::new(None)?),
    };
    tokio::spawn(geass_listener::serve(
        listener,
        geass_server::router(app, Default::default()),
        std::future::pending(),
    ));
    // The cluster keeps changing, so that the server keeps reading and planning it.
    let objects = api.objects.clone();
    tokio::spawn(async move {
        for number in PODS.. {
            objects.add(geass_demo::pod(number, None));
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    });

    let (first, overview) = browser.get("/api/v1/overview").await.ok_or("the overview failed")?;
    let overview: Value = serde_json::from_slice(&overview)?;
    ensure(
        overview["data"]["usage"]["pods"]["requested"] == PODS,
        "the server does not see every pod",
    )?;
    let (paths, mut medians) = (Vec::from_iter(PAGES.split_whitespace()), Vec::new());
    for path in &paths {
        let mut times = Vec::new();
        for _ in 0..21 {
            times.push(browser.get(path).await.ok_or_else(|| format!("{path} failed"))?.0);
        }
        times.sort();
        medians.push((times[times.len() / 2], *path));
    }
    medians.sort();
    let ((slowest, path), middle) = (medians[medians.len() - 1], medians[medians.len() / 2].0);

    let (before, mut open) = (clouds.requests(), JoinSet::new());
    for path in paths.into_iter().filter(|it| !it.starts_with("/api")).cycle().take(DASHBOARDS) {
        let browser = browser.clone();
        open.spawn(async move {
            for _ in 0..10 {
                browser.get(path).await?;
                tokio::time::sleep(REFRESH).await;
            }
            Some(())
        });
    }
    ensure(before > 0 && open.join_all().await.iter().all(Option::is_some), "a dashboard failed")?;
    let added = clouds.requests() - before;
    Ok(vec![
        Line {
            work: "The slowest page or list, 1,000 nodes and 20,000 pods".to_owned(),
            geass: format!("{} (`{path}`)", time(slowest)),
            beside: format!("the middle one: {}", time(middle)),
            result: format!("the first request, which starts the watches: {}", time(first)),
            target: "under 100 ms",
            verdict: (slowest < Duration::from_millis(100)).into(),
        },
        Line {
            work: "Cloud requests added by 50 open dashboards".to_owned(),
            geass: added.to_string(),
            beside: format!("the first view of each page: {before}"),
            result: "in 500 page loads".to_owned(),
            target: "none",
            verdict: (added == 0).into(),
        },
    ])
}
