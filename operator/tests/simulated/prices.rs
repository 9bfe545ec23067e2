//! A price list is read beside the pools' work, and only a cap waits for it.

use std::time::Duration;

use geass_operator::store::Kind;
use serde_json::json;

use crate::world::{World, minutes, text};

/// Of two pages, each just within a request's time limit.
const SLOW_PAGE: Duration = Duration::from_secs(29);

fn has_price(world: &World, pool: &str) -> bool {
    world.pool(pool)["machine"]["hourlyPrice"].is_number()
}

#[tokio::test(start_paused = true)]
async fn a_pools_status_has_the_price_at_clouds_with_a_price_list() {
    for cloud in ["aws", "azure", "gcp", "oci", "ovhcloud"] {
        let mut world = World::new(cloud, 1).await;
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1, "maxHourlyCost": 100}));
        world.until_nodes("web", 1, minutes(15)).await;
        let pool = world.pool("web");
        assert!(pool["estimatedHourlyCost"].as_f64() > Some(0.0), "{cloud}: {pool}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_price_list_holds_back_only_a_new_pool_with_a_cap() {
    let mut world = World::new("gcp", 1).await;
    world.cloud.faults().slow_prices = Some(SLOW_PAGE);
    world.add_pool("free", json!({"minNodes": 1, "maxNodes": 1}));
    world.add_pool("capped", json!({"minNodes": 1, "maxNodes": 2, "maxHourlyCost": 100}));
    world.until("a machine", minutes(5), |it| it.cloud.machines().len() == 1).await;
    assert!(!has_price(&world, "free"));
    assert_eq!(world.condition(Kind::Pool, "capped", "CanAddNodes"), "False PricesNotRead");
    world.until_nodes("capped", 1, minutes(10)).await;
    assert!(has_price(&world, "free"));

    // A new operator goes by the price in the status until it has the list.
    world.kill();
    world.cloud.control("deny-prices", json!({}));
    world.api.patch(Kind::Pool, "capped", json!({"spec": {"minNodes": 2}}));
    world.start();
    world.until_nodes("capped", 2, minutes(10)).await;
    assert!(has_price(&world, "capped"));
}

#[tokio::test(start_paused = true)]
async fn a_refused_price_list_is_a_warning_until_it_is_allowed() {
    let mut world = World::new("gcp", 1).await;
    world.cloud.control("deny-prices", json!({}));
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
    world.until_nodes("web", 1, minutes(10)).await;
    let warnings = |world: &World| world.pool("web")["warnings"].to_string();
    assert!(warnings(&world).contains("enable the Cloud Billing API"), "{}", warnings(&world));
    assert_eq!(text(&world.pool("web")["phase"]), "Ready");

    world.cloud.control("deny-prices", json!({"on": false}));
    world.until("a price", minutes(15), |it| has_price(it, "web")).await;
    assert!(!warnings(&world).contains("Billing"));
}
