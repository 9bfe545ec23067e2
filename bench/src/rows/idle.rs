//! The real operator on virtual time.

use std::time::{Duration, Instant};

use geass_operator::store::Kind;
use serde_json::json;
use tokio::runtime::Builder;

use crate::Result;
use crate::measure::ensure;
use crate::report::Line;
use crate::world::{World, minutes};

const ALLOWANCE: u64 = 3600;
const POOLS: [&str; 5] = ["a", "b", "c", "d", "e"];
const NODES_IN_EACH: usize = 40;

pub fn requests() -> Result<Vec<Line>> {
    let runtime = Builder::new_current_thread().enable_all().start_paused(true).build()?;
    let (requests, noticed) = runtime.block_on(run());
    let percent = requests as f64 * 100.0 / ALLOWANCE as f64;
    Ok(vec![Line {
        work: "Cloud requests in an idle hour, 5 pools, 200 nodes".to_owned(),
        geass: requests.to_string(),
        beside: "Hetzner's allowance: 3,600".to_owned(),
        result: format!("{percent:.1}%; a lost machine noticed in {} s", noticed.as_secs()),
        target: "at most 5%; within a minute",
        verdict: (percent <= 5.0 && noticed <= minutes(1)).into(),
    }])
}

pub fn large_pool() -> Result<Vec<Line>> {
    let life = |nodes: usize| -> Result<Duration> {
        let runtime = Builder::new_current_thread().enable_all().start_paused(true).build()?;
        runtime.block_on(async {
            let mut world = World::hetzner().await;
            world.cloud.control("page-size", json!({"size": 50}));
            world.cloud.faults().maximum = Some(nodes);
            let started = Instant::now();
            world.add_pool("web", json!({"minNodes": nodes, "maxNodes": nodes}));
            world.until_nodes("web", nodes, minutes(240)).await;
            ensure(world.api.count_events("Machine") == nodes, "a machine was made twice")?;
            world.delete_leaving_nothing(Kind::Pool, "web").await;
            Ok(started.elapsed())
        })
    };
    let work = "Operator: a pool of 1,000 nodes comes up and is deleted".to_owned();
    Ok(vec![Line::tenfold(work, [life(1000)?, life(100)?])])
}

async fn run() -> (u64, Duration) {
    let mut world = World::hetzner().await;
    world.cloud.control("page-size", json!({"size": 50}));
    for pool in POOLS {
        let scaling = json!({"enabled": true});
        world.add_pool(
            pool,
            json!({"minNodes": NODES_IN_EACH, "maxNodes": 50, "autoscaling": scaling}),
        );
    }
    for pool in POOLS {
        world.until_nodes(pool, NODES_IN_EACH, minutes(120)).await;
    }
    let before = world.cloud.requests();
    world.pass(minutes(60)).await;
    let requests = world.cloud.requests() - before;

    // Each loss falls at another point between two listings.
    let mut slowest = Duration::ZERO;
    for (lost, turn) in world.members().into_iter().zip(0..6) {
        world.pass(minutes(5) + Duration::from_secs(10 * turn)).await;
        let machine = world.node(&lost)["cloud"]["instanceID"].clone();
        world.cloud.control("reclaim", json!({"name": lost}));
        let noticed = |world: &World| {
            let cloud = &world.node(&lost)["cloud"];
            cloud["state"] != "running" || cloud["instanceID"] != machine
        };
        slowest = slowest.max(world.until("notice", minutes(30), noticed).await);
    }
    (requests, slowest)
}
