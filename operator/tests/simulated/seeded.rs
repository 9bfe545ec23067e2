//! Days of random load and random faults.
//!
//! `GEASS_SIMULATE=SEEDS` runs that many seeds of a week each; `GEASS_SEED=N` runs one of them again.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use geass_operator::store::Kind;
use geass_resources::marks;
use serde_json::json;

use crate::world::{GEASS_KINDS, IDENTITY, Room, World, minutes, object};

const MAX_NODES: usize = 6;

/// At most what the pool holds with a node to spare, so that every pod must run in the end.
fn random_load(random: &mut Rng) -> Vec<Room> {
    let count = if random.u8(..5) == 0 { 0 } else { random.usize(1..=12) };
    (0..count).map(|_| (random.u64(1..=12) * 100, random.u64(1..=22) * 100)).collect()
}

fn disturb(world: &mut World, random: &mut Rng, loses_nodes: bool) {
    let on = json!({"on": random.u8(..3) == 0});
    match random.u8(..14) {
        0 => drop(world.cloud.try_control("stock-out", on)),
        1 => drop(world.cloud.try_control("quota", on)),
        2 => drop(world.cloud.try_control("throttle", json!({"ms": random.u64(5_000..180_000)}))),
        3 => world.cloud.faults().lost_replies = [0, 20, 60][random.usize(..3)],
        4 | 5 => {
            let name = random.choice(world.cloud.machines()).map(|(name, _)| name);
            world.cloud.try_control("reclaim", json!({"name": name}));
        }
        6 => world.start(),
        7 => world.steps_to_death.store(random.i64(1..30), Relaxed),
        8 => world.watch_lag_ms.store(random.u64(10..3000), Relaxed),
        9 => world.api_down.store(random.u8(..4) == 0, Relaxed),
        10 => world.cloud.faults().unreachable = random.u8(..4) == 0,
        11 => drop(world.cloud.try_control("fail-late", json!({}))),
        12 if loses_nodes && random.bool() => world.apply_manifests_again(),
        12 => world.restore_in_any_order(random),
        _ => {
            let kind = GEASS_KINDS[random.usize(..GEASS_KINDS.len())];
            let names = world
                .api
                .all(kind)
                .into_iter()
                .filter(|(_, it)| it["metadata"]["deletionTimestamp"].is_null());
            random.choice(Vec::from_iter(names)).inspect(|(name, _)| world.replace(kind, name));
        }
    }
}

fn calm(world: &World) {
    for control in ["stock-out", "quota"] {
        world.cloud.try_control(control, json!({"on": false}));
    }
    world.api_down.store(false, Relaxed);
    let mut faults = world.cloud.faults();
    (faults.lost_replies, faults.unreachable) = (0, false);
}

/// What a restore has left to a person, with the command to run.
fn follow_advice(world: &World) {
    if world.condition(Kind::Connection, "cloud", "Ready") == "False MachinesNotVisible" {
        world.api.annotate(Kind::Connection, "cloud", marks::CONFIRM_CREDENTIALS);
    }
    for name in world.members() {
        if world.condition(Kind::Member, &name, "Ready") == "False Held" {
            world.api.patch(
                Kind::Member,
                &name,
                json!({"metadata": {"annotations": {marks::REMOVED_BY: "user"}}}),
            );
            world.api.delete(Kind::Member, &name);
        }
    }
}

async fn simulate(seed: u64, days: u64) {
    let (mut random, clouds) = (Rng::with_seed(seed), geass_sim::ids());
    let cloud = clouds[usize::try_from(seed).unwrap() % clouds.len()];
    let mut world = World::new(cloud, seed).await;
    world.cloud.control("plant", json!({"cluster": IDENTITY, "name": "web-bcdfg", "count": 2}));
    let foreign = world.cloud.ledger()["foreign"].take();
    world.cloud.faults().maximum = Some(MAX_NODES);
    let mut spec = json!({
    "maxNodes": MAX_NODES,
           "minNodes": random.usize(..2),
           "fallbackSizes": [world.cloud.info["otherSize"]],
           "orphanPolicy": "Delete",
           "autoscaling": {"enabled": true, "spareNodes": random.usize(..2)},
       });
    if seed % 4 >= 2 {
        let info = &world.cloud.info;
        spec["sources"] = json!([{"connectionRef": "cloud", "settings": info["settings"]}]);
        spec["requirements"] = json!({"sizes": [info["size"], info["otherSize"]]});
        spec["fallbackSizes"] = json!([]);
        world.api.create(Kind::Pool, object("GeassNodePool", "web", spec));
    } else {
        world.add_pool("web", spec);
    }
    let mut orphans = 0;

    // Each half day: eight rough hours, two to settle, and two in which nothing may happen.
    for half_day in 0..days * 2 {
        // What a lost node's refused create has left, such as an address, does become an orphan.
        let loses_nodes = half_day % 2 == 1;
        let (calm_at, snapshot) = (world.now().after(minutes(8 * 60)), world.api.snapshot());
        let roll = json!({marks::ROLL_BEFORE: world.now().after(minutes(2 * 60))});
        world.api.patch(Kind::Pool, "web", json!({"metadata": {"annotations": roll}}));
        while world.now() < calm_at {
            if random.u8(..4) == 0 {
                world.set_load(random_load(&mut random));
            }
            disturb(&mut world, &mut random, loses_nodes);
            world.pass(minutes(random.u64(1..20)) / 2).await;
        }
        calm(&world);

        let found = world.api.count_events("Orphan");
        world.check(loses_nodes || found == orphans, "a machine lost its node");
        if half_day % 4 == 1 {
            world.restore_etcd(&snapshot).await;
        }
        world.api.annotate(Kind::Pool, "web", marks::RESUME);
        world.pass(minutes(60)).await;
        follow_advice(&world);
        world.pass(minutes(60)).await;
        if loses_nodes {
            orphans = world.api.count_events("Orphan");
        }
        let changes = |it: &World| {
            ["Adding", "Removing", "Replacing", "PutBack"].map(|e| it.api.count_events(e))
        };
        let settled = changes(&world);
        world.pass(minutes(120)).await;
        world.check(changes(&world) == settled, "the pool flaps under a steady load");
        world.check(world.waiting_pods() == 0, "pods wait although there is room to be had");
        let billing = world.cloud.billing().len();
        world.check(world.pool("web")["readyNodes"] == billing, "something bills that is no node");
    }
    world.check(world.api.count_events("Orphan") == orphans, "a machine lost its node");
    world.check(world.api.count_events("Machine") > 5, "too little happened to prove anything");
    world.steps_to_death.store(random.i64(1..30), Relaxed);
    world.delete_leaving_nothing(Kind::Pool, "web").await;
    world.check(world.cloud.ledger()["foreign"] == foreign, "something foreign was touched");
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

/// Two halves, so that two cores share them.
async fn simulate_half(half: u64) {
    let (seeds, days): (Vec<u64>, _) = match (number("GEASS_SEED"), number("GEASS_SIMULATE")) {
        (Some(seed), _) => (vec![seed], 7),
        (None, Some(count)) => ((0..count).collect(), 7),
        // AWS, Azure, DigitalOcean and Google Cloud.
        (None, None) => ((0..4).collect(), 2),
    };
    for seed in seeds.into_iter().filter(|seed| seed % 2 == half) {
        simulate(seed, number("GEASS_DAYS").unwrap_or(days)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn days_of_even_seeds_keep_every_promise() {
    simulate_half(0).await;
}

#[tokio::test(start_paused = true)]
async fn days_of_odd_seeds_keep_every_promise() {
    simulate_half(1).await;
}
