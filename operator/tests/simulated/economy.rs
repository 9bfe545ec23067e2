//! Pools that choose their sizes, roll their nodes and count their cost, through real drivers.

use geass_operator::store::Kind;
use geass_resources::marks;
use serde_json::{Value, json};

use crate::world::{World, minutes, object, text};

/// It may buy the cloud's `size` and `otherSize`, and names a second connection that does not exist.
fn add_sourced(world: &World, more: Value) {
    let info = &world.cloud.info;
    let mut spec = json!({
        "sources": [{"connectionRef": "cloud", "settings": info["settings"]}, {"connectionRef": "absent"}],
        "requirements": {"sizes": [info["size"], info["otherSize"]]},
        "maxNodes": 6, "autoscaling": {"enabled": true},
    });
    more.as_object().unwrap().iter().for_each(|(key, value)| spec[key] = value.clone());
    world.api.create(Kind::Pool, object("GeassNodePool", "any", spec));
}

fn specs(world: &World, field: &str) -> Vec<Value> {
    world.api.all(Kind::Member).values().map(|it| it["spec"]["cloud"][field].clone()).collect()
}

async fn until_pods_run(world: &mut World, limit: u64) {
    world.until("room for every pod", minutes(limit), |it| it.waiting_pods() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_sold_out_size_gives_way_at_once_and_returns_by_consolidation() {
    let mut world = World::hetzner().await;
    let [size, other] = ["size", "otherSize"].map(|key| world.cloud.info[key].clone());
    add_sourced(&world, json!({}));
    world.until_nodes("any", 0, minutes(2)).await;
    assert!(text(&world.pool("any")["unusableSources"]["absent"]).contains("does not exist"));
    world.cloud.control("stock-out", json!({"on": true}));
    world.set_load([(500, 500)]);
    until_pods_run(&mut world, 4).await;
    world.until_nodes("any", 1, minutes(5)).await;
    assert_eq!(
        (specs(&world, "size"), &world.pool("any")["setAside"][0]["size"]),
        (vec![other], &size)
    );
    assert_eq!(world.api.count_events("AddingNode"), 1);

    world.cloud.control("stock-out", json!({"on": false}));
    let is_cheap = |it: &World| specs(it, "size") == [size.clone()];
    world
        .until("a cheaper node", minutes(150), |it| {
            it.check(it.waiting_pods() == 0, "a pod waits for a machine");
            is_cheap(it)
        })
        .await;
    world.set_load([(500, 500), (64_000, 500)]);
    world.until("a refusal", minutes(2), |it| it.api.count_events("NotAddingNode") == 1).await;
    world.delete_leaving_nothing(Kind::Pool, "any").await;
}

#[tokio::test(start_paused = true)]
async fn a_pool_with_sources_comes_and_goes_at_every_cloud() {
    for cloud in geass_sim::ids() {
        let mut world = World::new(cloud, 1).await;
        if world.cloud.info["otherSize"].is_null() {
            continue;
        }
        add_sourced(&world, json!({"minNodes": 1}));
        world.until_nodes("any", 1, minutes(15)).await;
        world.delete_leaving_nothing(Kind::Pool, "any").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_rolls_a_fixed_pool_one_node_at_a_time_through_crashes() {
    for steps_to_death in [0, 3, 11] {
        let mut world = World::hetzner().await;

        world.add_pool("web", json!({"minNodes": 3, "maxNodes": 6}));
        world.until_nodes("web", 3, minutes(5)).await;
        world.set_load([(3000, 500); 3]);
        let other = world.cloud.info["otherSize"].clone();
        world.set_offers((3750, 7400), (3750, 15400));
        world.cloud.faults().maximum = Some(5);
        world.api.patch(Kind::Pool, "web", json!({"spec": {"size": other}}));
        world.steps_to_death.store(steps_to_death, std::sync::atomic::Ordering::Relaxed);
        world
            .until("a rolled pool", minutes(40), |it| {
                it.check(it.waiting_pods() == 0, "a pod has no room");
                specs(it, "size") == [other.clone(), other.clone(), other.clone()]
            })
            .await;
        world.pass(minutes(30)).await;
        assert_eq!(
            (world.api.count_events("Machine"), &world.pool("web")["outdatedNodes"]),
            (6, &Value::Null)
        );
        world.delete_leaving_nothing(Kind::Pool, "web").await;
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_from_before_revisions_stay_until_the_next_change() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 2}));
    world.until_nodes("web", 1, minutes(5)).await;
    let (old, other) = (world.members(), world.cloud.info["otherSize"].clone());
    world.kill();
    world.api.patch(
        Kind::Pool,
        "web",
        json!({"spec": {"size": other}, "status": {"revision": null}}),
    );
    world.start();
    world.pass(minutes(30)).await;
    assert_eq!(world.members(), old);
    world.api.patch(Kind::Pool, "web", json!({"spec": {"kubelet": {"max-pods": "60"}}}));
    world.until("a new node", minutes(15), |it| specs(it, "size") == [other.clone()]).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_version_rolls_a_node_once_even_if_the_new_one_lags_too() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 2}));
    world.until_nodes("web", 1, minutes(5)).await;
    let (old, newer) = (world.members(), json!({"nodeInfo": {"kubeletVersion": "v1.35.0+k3s1"}}));
    world.api.patch(Kind::Node, crate::world::overlay::CONTROL_PLANE, json!({"status": newer}));
    world.pass(minutes(20)).await;
    assert_eq!(world.members(), old, "the upgrade may still be under way");
    world.until("a new node", minutes(30), |it| !it.members().contains(&old[0])).await;
    world.api.patch(Kind::Pool, "web", json!({"spec": {"fallbackRegions": ["hel1"]}}));
    world.pass(minutes(90)).await;
    assert_eq!((world.members().len(), world.api.count_events("Machine")), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_spot_notice_drains_its_node_before_the_machine_is_taken() {
    let mut world = World::new("aws", 1).await;
    add_sourced(&world, json!({"spot": true}));
    world.set_load([(500, 500)]);
    until_pods_run(&mut world, 10).await;
    world.pass(minutes(3)).await;
    let node = world.members().remove(0);
    assert_eq!(specs(&world, "spot"), [json!(true)]);
    world.cloud.control("interrupt", json!({"name": node}));
    let is_evicted =
        |it: &World| it.api.all(Kind::Pod).values().all(|pod| pod["spec"]["nodeName"] != node);
    world.until("an eviction", minutes(1) / 2, is_evicted).await;
    assert_eq!(world.api.count_events("Interrupted"), 1);
    until_pods_run(&mut world, 5).await;
    world.until_nodes("any", 1, minutes(10)).await;
    assert!(!world.members().contains(&node) && world.pool("any")["setAside"][0]["spot"] == true);
    world.delete_leaving_nothing(Kind::Pool, "any").await;
}

#[tokio::test(start_paused = true)]
async fn spending_outlasts_a_restart_and_the_pool() {
    let mut world = World::hetzner().await;
    add_sourced(&world, json!({"minNodes": 2}));
    world.until_nodes("any", 2, minutes(5)).await;
    let member = world.api.all(Kind::Member).pop_first().unwrap().1;
    let price: f64 = text(&member["metadata"]["annotations"][marks::HOURLY_PRICE]).parse().unwrap();
    world.pass(minutes(60)).await;
    world.kill();
    world.pass(minutes(60)).await;
    world.start();
    world.pass(minutes(60)).await;
    world.delete_leaving_nothing(Kind::Pool, "any").await;
    world.pass(minutes(60)).await;
    let spent = &world.connection()["spending"]["pools"][0];
    let hours = spent["estimatedSum"].as_f64().unwrap() / (2.0 * price);
    assert!(
        (3.0..3.15).contains(&hours) && spent["hourlyRate"] == 0.0 && spent["pool"] == "any",
        "{hours}: {spent}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_metrics_have_all_that_the_alerts_and_the_dashboard_read_and_go_with_the_pool() {
    let mut world = World::hetzner().await;
    add_sourced(&world, json!({"minNodes": 1, "maxHourlyCost": 2.5}));
    world.set_load([(64_000, 500)]);
    world.until_nodes("any", 1, minutes(5)).await;
    let metrics = |it: &World| it.process.as_ref().unwrap().operator.metrics.render();
    let text = metrics(&world);
    let cost = world.pool("any")["estimatedHourlyCost"].clone();
    for line in [
        r#"geass_pool_phase{pool="any",phase="Ready"} 1"#,
        r#"geass_pool_phase{pool="any",phase="Scaling"} 0"#,
        r#"geass_pool_unservable_pods{pool="any"} 1"#,
        r#"geass_pool_max_hourly_cost{pool="any",currency="USD"} 2.5"#,
        &format!(r#"geass_pool_hourly_cost{{pool="any",currency="USD"}} {cost}"#),
    ] {
        assert!(text.lines().any(|it| it == line), "{line}\n{text}");
    }
    let read = concat!(
        include_str!("../../../charts/geass/files/alerts.yaml"),
        include_str!("../../../charts/geass/files/dashboard.json")
    );
    let words = read.split(|it: char| !it.is_ascii_lowercase() && it != '_');
    let source = include_str!("../../src/metrics.rs");
    for name in words.filter_map(|it| it.strip_prefix("geass_")) {
        assert!(source.contains(&format!("\"{}\"", name.trim_end_matches("_total"))), "{name}");
    }
    world.delete_leaving_nothing(Kind::Pool, "any").await;
    world.pass(minutes(1)).await;
    assert!(!metrics(&world).contains("pool=\"any\""));
}
