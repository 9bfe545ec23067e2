//! No machine is bought for nothing, and no setting keeps an idle one billing.

use geass_operator::store::Kind;
use serde_json::json;

use crate::world::{World, minutes, text};

#[tokio::test(start_paused = true)]
async fn machines_that_vanish_pause_a_pool_and_fail_a_single_node() {
    for is_pool in [true, false] {
        let mut world = World::hetzner().await;
        if is_pool {
            world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}))
        } else {
            world.add_machine("web", json!({}))
        }
        for _ in 0..12 * 25 {
            for (name, _) in world.cloud.machines() {
                world.cloud.try_control("reclaim", json!({"name": name}));
            }
            world.pass(minutes(1) / 12).await;
        }
        assert_eq!(world.api.count_events("Machine"), 3);
        let status = if is_pool { world.pool("web") } else { world.node("web") };
        assert_eq!(status["phase"], if is_pool { "Paused" } else { "Failed" });
        assert!(text(&status["message"]).contains("before it became a node"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_stops_purchases_does_not_stop_removals() {
    for (change, reason) in [
        (json!({"maxHourlyCost": 1}), "NoPrice"),
        (json!({"settings": {"nonsense": "1"}}), "InvalidSettings"),
    ] {
        let mut world = World::new("gcp", 1).await;
        world.cloud.control("deny-prices", json!({}));
        world.add_pool(
            "web",
            json!({"minNodes": 1, "maxNodes": 2, "autoscaling": {"enabled": true}}),
        );
        world.until_nodes("web", 1, minutes(5)).await;
        world.api.patch(Kind::Pool, "web", json!({"spec": change}));
        world.api.patch(Kind::Pool, "web", json!({"spec": {"minNodes": 0}}));
        world.until("scale-down", minutes(30), |it| it.cloud.billing().is_empty()).await;
        assert_eq!(world.condition(Kind::Pool, "web", "CanAddNodes"), format!("False {reason}"));
        world.set_load([(100, 100)]);
        world.pass(minutes(10)).await;
        assert!(world.members().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_cannot_work_is_a_condition_with_its_cause() {
    let mut world = World::hetzner().await;
    for (name, mut spec, reason, words) in [
        ("a", json!({"size": "cx32"}), "UnknownSize", "did you mean"),
        ("b", json!({"region": "fsn"}), "UnknownRegion", "fsn1"),
        ("c", json!({"spot": true}), "NoSpotMachines", "full price"),
    ] {
        spec["maxNodes"] = json!(1);
        world.add_pool(name, spec);
        world.pass(minutes(1)).await;
        assert_eq!(world.condition(Kind::Pool, name, "SettingsApply"), format!("False {reason}"));
        assert_eq!(world.condition(Kind::Pool, name, "Ready"), "False Degraded");
        assert!(text(&world.pool(name)["message"]).contains(words), "{}", world.pool(name));
    }
}

#[tokio::test(start_paused = true)]
async fn a_size_that_is_not_sold_gives_way_to_the_fallback() {
    for cloud in geass_sim::ids().into_iter().filter(|id| *id != "webhook") {
        let mut world = World::new(cloud, 1).await;
        let size = world.cloud.info["size"].clone();
        world.add_pool(
            "web",
            json!({"minNodes": 1, "maxNodes": 1, "size": "retired", "fallbackSizes": [size]}),
        );
        world.until_nodes("web", 1, minutes(12)).await;
        world.check(world.api.count_events("Failed") == 0, "a node failed");
    }
}
