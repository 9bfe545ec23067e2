//! The dashboard, the API and its clients on a large cluster in memory, over loopback.

use std::sync::Arc;
use std::time::{Duration, Instant};

use geass_demo::{ApiServer, Clouds, Objects};
use geass_host::transport::{HttpTransport, Request, Transport};
use geass_resources::{NAMESPACE, marks};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::programs::command;
use crate::Result;
use crate::measure::{Process, ensure, output, timed};
use crate::report::{Line, time};

const PODS_ON_A_NODE: u32 = 20;
const POOLS: u32 = 5;
const ROUNDS: usize = 21;
const DASHBOARDS: usize = 50;
const REFRESH: Duration = Duration::from_secs(2);
const PAGES: &str = "/ /usage /usage?page=2 /pools /pools/pool-0 /pools/pool-0/settings /new-pool /nodes /nodes/node-7 \
    /connections /sizes /drivers /tokens /api/v1/overview /api/v1/plan /api/v1/pools /api/v1/pools/pool-0 \
    /api/v1/nodes?limit=1000 /api/v1/usage?limit=1000 /api/v1/connections /api/v1/offers /api/v1/drivers /api/v1/tokens";

fn object(kind: &str, name: &str, spec: Value, status: Value) -> Value {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": "geass.geass.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn fill(objects: &Objects, clouds: &Clouds, nodes: u32) {
    let login = geass_demo::connection(clouds, "hetzner")["settings"].take();
    let token =
        k8s_openapi::ByteString(login["credentials"]["token"].as_str().unwrap_or_default().into());
    objects.add(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": NAMESPACE}, "data": {"token": token}}));
    let connection =
        json!({"provider": "hetzner", "secretRef": {"name": "login"}, "region": login["region"]});
    objects.add(object("GeassCloudConnection", "cloud", connection, json!({"available": true})));
    for pool in 0..POOLS {
        let spec = json!({"sources": [{"connectionRef": "cloud"}], "maxNodes": nodes / POOLS, "autoscaling": {"enabled": true}});
        objects.add(object(
            "GeassNodePool",
            &format!("pool-{pool}"),
            spec,
            json!({"phase": "Ready"}),
        ));
    }
    for number in 0..nodes {
        let (name, pool) = (format!("node-{number}"), format!("pool-{}", number % POOLS));
        let spec = json!({"role": "Worker", "storage": "None", "clusterRef": {"name": "default"}, "cloud": {"connectionRef": "cloud", "size": "cx53"}});
        let member = object("GeassNode", &name, spec, json!({"phase": "Ready", "nodeName": name}));
        for mut it in [member, geass_demo::node(&name, "192.0.2.1", (16, 32768), number)] {
            it["metadata"]["labels"][marks::POOL] = json!(pool);
            objects.add(it);
        }
    }
    (0..nodes * PODS_ON_A_NODE).for_each(|number| {
        objects.add(geass_demo::pod(number, Some(&format!("node-{}", number / PODS_ON_A_NODE))))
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

/// Each interface's slowest kind of request, by its median.
const INTERFACES: [&str; 4] = ["Dashboard", "API", "MCP", "Command line"];
const COMMANDS: [&str; 5] =
    ["pools list", "pools show pool-0", "pools plan", "pools spending", "nodes list"];

pub fn pages() -> Result<Vec<Line>> {
    let small = Runtime::new()?.block_on(async { slowest(&serve(100).await?.0).await })?;
    Runtime::new()?.block_on(async {
        let (browser, clouds) = serve(1000).await?;
        let measured = INTERFACES.iter().zip(slowest(&browser).await?).zip(small);
        let mut lines =
            Vec::from_iter(measured.map(|((interface, (large, what)), (small, _))| Line {
                geass: format!("{} (`{what}`)", time(large)),
                ..Line::tenfold(
                    format!("{interface}: the slowest read, 1,000 nodes and 20,000 pods"),
                    [large, small],
                )
            }));
        lines.push(open_dashboards(&browser, &clouds).await?);
        Ok(lines)
    })
}

async fn serve(nodes: u32) -> Result<(Browser, Arc<Clouds>)> {
    let (api, clouds, pods) =
        (ApiServer::default(), Arc::new(Clouds::default()), nodes * PODS_ON_A_NODE);
    fill(&api.objects, &clouds, nodes);
    let app = geass_demo::without_operator(&api, &clouds)?;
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
        for number in pods.. {
            objects.add(geass_demo::pod(number, None));
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    });

    let (_, overview) = browser.get("/api/v1/overview").await.ok_or("the overview failed")?;
    let overview: Value = serde_json::from_slice(&overview)?;
    ensure(
        overview["data"]["usage"]["pods"]["requested"] == pods,
        "the server does not see every pod",
    )?;
    Ok((browser, clouds))
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// In the order of `INTERFACES`.
async fn slowest(browser: &Browser) -> Result<[(Duration, String); 4]> {
    let mut slowest = [(); 4].map(|()| (Duration::ZERO, String::new()));
    let mut note = |at: usize, what: &str, times| {
        slowest[at] = (median(times), what.to_owned()).max(slowest[at].clone())
    };
    for path in PAGES.split_whitespace() {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            times.push(browser.get(path).await.ok_or_else(|| format!("{path} failed"))?.0);
        }
        note(path.starts_with("/api").into(), path, times);
    }

    let home = tempfile::tempdir()?;
    let signed_in = |line: &str| -> Result<_> {
        let mut command = command(home.path(), line)?;
        command.env("GEASS_URL", &browser.url).env("GEASS_TOKEN", &browser.token);
        Ok(command)
    };
    let mut agent = Process::start(&mut signed_in("mcp")?)?;
    let client = json!({"name": "bench", "version": "1"});
    ask(
        &mut agent,
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    )?;
    agent.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
    let tools = ask(&mut agent, "tools/list", json!({}))?;
    for tool in tools["tools"].as_array().into_iter().flatten() {
        let (name, schema) = (tool["name"].as_str().unwrap_or_default(), &tool["inputSchema"]);
        let call = json!({"name": name, "arguments": {}});
        // Those that read, and need no argument here.
        if tool["annotations"]["readOnlyHint"] == true
            && schema["required"].is_null()
            && ask(&mut agent, "tools/call", call.clone()).is_ok()
        {
            let times = (0..ROUNDS)
                .map(|_| timed(|| ask(&mut agent, "tools/call", call.clone()).map(drop)));
            note(2, name, times.collect::<Result<_>>()?);
        }
    }
    for line in COMMANDS {
        let times = (0..ROUNDS).map(|_| timed(|| output(&mut signed_in(line)?).map(drop)));
        note(3, line, times.collect::<Result<_>>()?);
    }
    ensure(slowest.iter().all(|(took, _)| !took.is_zero()), "an interface was not measured")
        .map(|()| slowest)
}

fn ask(agent: &mut Process, method: &str, params: Value) -> Result<Value> {
    agent.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))?;
    let result = serde_json::from_str::<Value>(&agent.receive()?)?["result"].take();
    ensure(result.is_object() && result["isError"] != true, format!("{method} failed"))
        .map(|()| result)
}

async fn open_dashboards(browser: &Browser, clouds: &Clouds) -> Result<Line> {
    let (before, mut open) = (clouds.requests(), JoinSet::new());
    for path in
        PAGES.split_whitespace().filter(|it| !it.starts_with("/api")).cycle().take(DASHBOARDS)
    {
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
    Ok(Line {
        work: "Cloud requests added by 50 open dashboards".to_owned(),
        geass: added.to_string(),
        beside: format!("the first view of each page: {before}"),
        result: "in 500 page loads".to_owned(),
        target: "none",
        verdict: (added == 0).into(),
    })
}
