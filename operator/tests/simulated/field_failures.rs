//! What has gone wrong for people who run autoscalers. P1 is in `crashes`.

use std::sync::atomic::Ordering::Relaxed;

use geass_operator::store::Kind;
use serde_json::json;

use crate::world::{IDENTITY, World, minutes, text};

#[tokio::test(start_paused = true)]
async fn p2_starting_blind_takes_no_machine_for_an_orphan() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 10, "maxNodes": 11, "orphanPolicy": "Delete"}));
    world.until_nodes("web", 10, minutes(10)).await;
    world.kill();
    world.cloud.control("populate", json!({"cluster": IDENTITY, "pool": "web"}));
    world.pass(minutes(60)).await;

    world.members_unreadable.store(true, Relaxed);
    world.start();
    world.pass(minutes(60)).await;
    assert_eq!(world.cloud.machines().len(), 11);

    // The one true orphan's wait starts only now.
    world.members_unreadable.store(false, Relaxed);
    world.pass(minutes(19)).await;
    assert_eq!((world.cloud.machines().len(), world.api.count_events("Orphan")), (11, 0));
    world.until("deletion", minutes(4), |it| it.cloud.machines().len() == 10).await;
    assert_eq!(world.pool("web")["readyNodes"], 10);
}

#[tokio::test(start_paused = true)]
async fn p3_a_listing_that_forgets_machines_changes_nothing() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 3, "maxNodes": 3, "autoscaling": {"enabled": true}}));
    world.until_nodes("web", 3, minutes(5)).await;
    world.set_load([(3000, 1000); 5]);
    let before = world.cloud.machines();
    world.cloud.faults().forgetful = true;
    world.pass(minutes(45)).await;
    assert_eq!((&world.pool("web")["nodes"], world.cloud.machines()), (&json!(3), before.clone()));
    world.cloud.faults().forgetful = false;
    world.pass(minutes(5)).await;
    assert_eq!((world.cloud.machines(), world.cloud.billing_elsewhere()), (before, 0));
    assert_eq!(world.api.count_events("Replacing"), 0);
}

#[tokio::test(start_paused = true)]
async fn p4_a_delete_that_stalls_keeps_the_record_and_is_paced() {
    let mut world = World::hetzner().await;
    world.cloud.faults().maximum = Some(1);
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
    world.until_nodes("web", 1, minutes(5)).await;
    let node = world.members().remove(0);
    world.cloud.faults().deletes_stall = true;
    world.api.delete(Kind::Member, &node);
    world.pass(minutes(60)).await;
    assert_eq!((world.members(), &world.pool("web")["nodes"]), (vec![node.clone()], &json!(1)));
    assert!(text(&world.node(&node)["message"]).contains("waiting for the cloud to delete"));
    let tries = world.cloud.faults().deletes_seen;
    assert!((30..=150).contains(&tries), "{tries}");

    world.cloud.faults().deletes_stall = false;
    world.until("release", minutes(2), |it| !it.members().contains(&node)).await;
    assert!(world.cloud.machines().iter().all(|(name, _)| *name != node));
    world.until_nodes("web", 1, minutes(5)).await;
}

#[tokio::test(start_paused = true)]
async fn p5_a_stock_out_moves_to_the_fallback_at_every_cloud() {
    for cloud in geass_sim::ids() {
        let mut world = World::new(cloud, 1).await;
        let other = world.cloud.info["otherSize"].clone();
        // The webhook's contract has no word for a stock-out.
        if cloud == "webhook" {
            continue;
        }
        world.cloud.faults().maximum = Some(1);
        world.cloud.control("stock-out", json!({}));
        let scaling = json!({"enabled": true});
        world.add_pool(
            "web",
            json!({"maxNodes": 1, "fallbackSizes": [other], "autoscaling": scaling}),
        );
        world.set_load([(500, 500)]);
        let took = world.until("running pod", minutes(14), |it| it.waiting_pods() == 0).await;
        assert!(took > minutes(3), "{cloud}");
        let status = world.pool("web");
        world.check(
            status["machine"]["size"] == other && status["failures"].is_null(),
            "no fallback",
        );
        world.delete_leaving_nothing(Kind::Pool, "web").await;
    }
}

#[tokio::test(start_paused = true)]
async fn p6_a_node_smaller_than_advertised_is_bought_once() {
    let mut world = World::hetzner().await;
    world.set_offers((1700, 2500), (3750, 7400));
    world.add_pool("web", json!({"maxNodes": 5, "autoscaling": {"enabled": true}}));
    world.set_load([(100, 3200); 3]);
    world.pass(minutes(120)).await;
    world.start();
    world.pass(minutes(120)).await;
    assert_eq!((world.api.count_events("Machine"), world.members().len()), (1, 0));
    assert!(
        text(&world.pool("web")["message"]).contains("3 pods need more than a node of pool web")
    );
}

#[tokio::test(start_paused = true)]
async fn p7_room_is_promised_once_and_the_count_then_holds_still() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 3, "maxNodes": 3, "autoscaling": {"enabled": true}}));
    world.until_nodes("web", 3, minutes(5)).await;
    world.set_load([(1500, 1000); 3]);
    world.api.patch(Kind::Pool, "web", json!({"spec": {"minNodes": 0}}));
    world.pass(minutes(6 * 60)).await;
    assert_eq!((world.members().len(), world.waiting_pods()), (2, 0));
    assert_eq!((world.api.count_events("Adding"), world.api.count_events("Removing")), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn d11_an_idle_hour_leaves_the_allowance_and_a_lost_machine_is_noticed_in_a_minute() {
    let mut world = World::hetzner().await;
    world.cloud.control("page-size", json!({"size": 50}));
    let pools = ["a", "b", "c", "d", "e"];
    for pool in pools {
        world.add_pool(pool, json!({"minNodes": 20, "maxNodes": 21}));
    }
    for pool in pools {
        world.until_nodes(pool, 20, minutes(30)).await;
    }
    let (requests, writes) = (world.cloud.requests(), world.api.version());
    world.pass(minutes(60)).await;
    let (requests, writes) = (world.cloud.requests() - requests, world.api.version() - writes);
    assert!(requests < 200 && writes < 20, "{requests} requests, {writes} writes");

    let lost = world.members().remove(0);
    world.cloud.control("reclaim", json!({"name": lost}));
    world.until("notice", minutes(1), |it| it.node(&lost)["cloud"]["state"] != "running").await;
    world.api.patch(Kind::Pool, "e", json!({"spec": {"minNodes": 21}}));
    let made =
        |it: &World| it.cloud.machines().iter().filter(|(n, _)| n.starts_with("e-")).count() == 21;
    world.until("machine", minutes(1) / 6, made).await;
}
