//! What a burst costs once the real scheduler has placed it and consolidation has settled.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use geass_test_cluster::{TestCluster, is_ready, kind};
use serde_json::{Value, json};

use super::cluster::install;
use crate::Result;
use crate::measure::ensure;
use crate::model::catalogue::services;
use crate::report::Line;

const BURSTS: u64 = 3;
/// Longer than the pool's two waits together.
const QUIET: Duration = Duration::from_secs(200);
const LIMIT: Duration = Duration::from_secs(1500);

pub fn settled(printed: String) -> Result<Vec<Line>> {
    let (pods, ratios): (usize, Vec<f64>) = serde_json::from_str(&printed)?;
    let each = Vec::from_iter(ratios.iter().map(|ratio| format!("{:+.1}%", (ratio - 1.0) * 100.0)));
    Ok(vec![Line {
        work: format!(
            "{BURSTS} bursts of {pods} pods in all, with the real scheduler and operator, once settled"
        ),
        geass: each.join(", "),
        beside: "the plan's cost".to_owned(),
        result: format!("{:.2} times at worst", ratios.iter().copied().fold(0.0, f64::max)),
        target: "within 15%",
        verdict: ratios.iter().all(|ratio| *ratio <= 1.15).into(),
    }])
}

/// A pool, and Deployments that select it.
fn burst(seed: u64) -> (Vec<Value>, usize) {
    let name = format!("burst-{seed}");
    let waits = json!({"enabled": true, "maxScaleUp": 50, "scaleDownAfterMinutes": 1, "scaleDownDelayAfterAddMinutes": 1});
    // The sizes whose hardware the test cluster knows, in the region that sells them all.
    let spec = json!({
        "sources": [{"connectionRef": "cloud", "regions": ["hel1"]}], "requirements": {"sizes": ["cx23", "cx33", "cx43"]},
        "maxNodes": 40, "autoscaling": waits,
    });
    let metadata = json!({"name": name, "namespace": "geass-system"});
    let mut objects = vec![
        json!({"apiVersion": "geass.geass.dev/v1alpha1", "kind": "GeassNodePool", "metadata": metadata, "spec": spec}),
    ];
    let load = services(&mut Rng::with_seed(seed), 6);
    for (number, ((cpu, memory), most)) in load.iter().enumerate() {
        let labels = json!({"app": format!("{name}-{number}")});
        // Halved, or the largest would each have a machine, and leave room for any placement.
        let requests =
            json!({"cpu": format!("{}m", cpu / 2), "memory": format!("{}Mi", memory / 2)});
        let pod = json!({
            "nodeSelector": {"geass.dev/pool": name}, "tolerations": [{"key": "geass.dev/ephemeral", "operator": "Exists"}],
            "containers": [{"name": "app", "image": "app.invalid/app", "resources": {"requests": requests}}],
        });
        objects.push(json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": labels["app"]},
            "spec": {"replicas": most, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }));
    }
    (objects, load.iter().map(|(_, most)| most).sum())
}

pub fn settle_bursts() -> Result<()> {
    let cluster = TestCluster::start();
    let (geass, cloud, api) = (install(&cluster)?, cluster.cloud("hetzner"), &cluster.api);
    api.apply(&cloud.connection("cloud"))?;
    let _operator = geass.operator("");
    geass.run("connections store kubernetes").ok();
    cluster.write(
        "offers.json",
        &geass.run("sizes --all --connection cloud --region hel1 -o json").ok(),
    );
    let (objects, counts): (Vec<_>, Vec<_>) = (0..BURSTS).map(burst).unzip();
    let manifests = Vec::from_iter(objects.concat().iter().map(Value::to_string)).join("\n");
    cluster.write("bursts.json", &manifests);
    let plan: Value = serde_json::from_str(
        &geass.run("pools plan -f bursts.json --offers offers.json -o json").ok(),
    )?;
    api.apply(&manifests)?;

    let (pods, started) = (counts.iter().sum::<usize>(), Instant::now());
    let (mut machines, mut changed) = (Vec::new(), Instant::now());
    while changed.elapsed() < QUIET {
        ensure(started.elapsed() < LIMIT, "the pools did not settle")?;
        thread::sleep(Duration::from_secs(2));
        let all_run = api.list(kind::POD).iter().filter(|pod| is_ready(pod)).count() == pods;
        if std::mem::replace(&mut machines, cloud.billing()) != machines || !all_run {
            changed = Instant::now();
        }
    }
    let ratio = |(planned, pool): (&Value, Value)| {
        Some(pool["status"]["estimatedHourlyCost"].as_f64()? / planned["cost"]["after"].as_f64()?)
    };
    let ratios: Option<Vec<_>> = plan["pools"]
        .as_array()
        .into_iter()
        .flatten()
        .zip(api.list(kind::POOL))
        .map(ratio)
        .collect();
    println!("{}", json!([pods, ratios.ok_or("a pool has no cost")?]));
    Ok(())
}
