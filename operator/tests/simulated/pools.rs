use std::sync::atomic::Ordering::Relaxed;

use geass_operator::store::Kind;
use geass_resources::marks;
use serde_json::json;

use crate::world::{IDENTITY, World, minutes, object, text};

#[tokio::test(start_paused = true)]
async fn a_lagging_watch_buys_nothing_twice_even_with_two_pools() {
    let mut world = World::hetzner().await;
    world.watch_lag_ms.store(4000, Relaxed);
    for pool in ["a", "b"] {
        world.add_pool(
            pool,
            json!({"size": "cx33", "maxNodes": 5, "autoscaling": {"enabled": true}}),
        );
    }
    world.set_offers((1750, 3300), (3750, 7400));
    world.set_load([(1000, 2048); 6]);
    world.until("running pods", minutes(6), |it| it.waiting_pods() == 0).await;
    world.pass(minutes(30)).await;
    assert_eq!(world.api.count_events("Adding"), 2);
    world.set_load([]);
    assert!(
        world.until("empty bill", minutes(13), |it| it.cloud.billing().is_empty()).await
            >= minutes(10)
    );
}

#[tokio::test(start_paused = true)]
async fn three_failures_pause_the_pool_and_one_more_pauses_it_again() {
    let mut world = World::hetzner().await;
    world.cluster().never_register = true;
    world.add_pool("web", json!({"minNodes": 3, "maxNodes": 3}));
    let paused = |it: &World| it.pool("web")["phase"] == "Paused";
    world.until("pause", minutes(20), paused).await;
    assert!(text(&world.pool("web")["lastFailure"]).contains("not Ready 15 minutes"));
    world.pass(minutes(1)).await;
    // One that was made just before the third failure may still be on its way.
    let made = world.api.count_events("Adding");
    assert!(world.until("end of the pause", minutes(30), |it| !paused(it)).await > minutes(28));
    world.until("second pause", minutes(20), paused).await;
    assert_eq!(world.api.count_events("Adding"), made + 1);

    world.cluster().never_register = false;
    world.api.annotate(Kind::Pool, "web", marks::RESUME);
    world.until_nodes("web", 3, minutes(5)).await;
    assert!(world.pool("web")["failures"].is_null());
    world.until("clearing", minutes(30), |it| it.members().len() == 3).await;
}

#[tokio::test(start_paused = true)]
async fn fallbacks_go_by_size_then_region_and_end_after_an_hour() {
    let mut world = World::hetzner().await;
    world.cloud.control("quota", json!({}));
    let fallbacks = json!({"minNodes": 1, "maxNodes": 2, "fallbackSizes": ["cx33"], "fallbackRegions": ["hel1"]});
    world.add_pool("web", fallbacks);
    let choice = |it: &World| {
        let machine = &it.pool("web")["machine"];
        format!("{} {}", text(&machine["size"]), text(&machine["region"]))
    };
    for next in ["cx23 ", "cx33 ", "cx23 hel1", "cx33 hel1"] {
        world.until(next, minutes(4), |it| choice(it) == next).await;
    }
    world.cloud.control("quota", json!({"on": false}));
    world.until_nodes("web", 1, minutes(4)).await;
    let machine = world.cloud.inspect(&world.members()[0]).unwrap();
    assert_eq!((text(&machine["size"]), text(&machine["region"])), ("cx33", "hel1"));
    assert!(
        world.until("first choice", minutes(60), |it| choice(it) == "cx23 ").await > minutes(55)
    );
    world.delete_leaving_nothing(Kind::Pool, "web").await;
}

#[tokio::test(start_paused = true)]
async fn no_fallback_passes_the_cap_in_money() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 5, "fallbackSizes": ["cx33"]}));
    world.until_nodes("web", 1, minutes(5)).await;
    let price = world.pool("web")["estimatedHourlyCost"].as_f64().unwrap();
    world.cloud.control("stock-out", json!({}));
    world.api.patch(
        Kind::Pool,
        "web",
        json!({"spec": {"minNodes": 5, "maxHourlyCost": price * 2.01}}),
    );
    world.pass(minutes(9)).await;
    assert_eq!((world.cloud.machines().len(), world.api.count_events("Fallback")), (1, 0));
    world.cloud.control("stock-out", json!({"on": false}));
    world.pass(minutes(30)).await;
    assert_eq!(world.cloud.machines().len(), 2);
    assert_eq!(world.pool("web")["estimatedHourlyCost"], price * 2.0);

    let mut world = World::new("aws", 1).await;
    world.cloud.control("quirk", json!({"name": "machines-only"}));
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1, "maxHourlyCost": 100}));
    world.pass(minutes(5)).await;
    assert!(
        text(&world.pool("web")["message"]).contains("allow pricing:GetProducts")
            && world.members().is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_node_stays_until_just_before_its_paid_hour_ends() {
    let mut world = World::new("linode", 1).await;
    let scaling = json!({"enabled": true, "removeAtEndOfPaidHour": true});
    world.add_pool("web", json!({"maxNodes": 1, "autoscaling": scaling}));
    world.set_load([(100, 100)]);
    world.until("machine", minutes(2), |it| it.cloud.machines().len() == 1).await;
    let made = world.now();
    world.until("running pod", minutes(5), |it| it.waiting_pods() == 0).await;
    world.set_load([]);
    world.until("empty bill", minutes(60), |it| it.cloud.billing().is_empty()).await;
    assert!((minutes(48)..minutes(60)).contains(&world.now().since(made)));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_will_not_empty_is_put_back() {
    let mut world = World::hetzner().await;
    world.cluster().budget_spent = true;
    world.add_pool("web", json!({"minNodes": 2, "maxNodes": 2, "autoscaling": {"enabled": true}}));
    world.until_nodes("web", 2, minutes(5)).await;
    world.set_load([(100, 100); 2]);
    world.api.patch(Kind::Pool, "web", json!({"spec": {"minNodes": 0}}));
    let cordoned = |it: &World| {
        it.api.all(Kind::Node).values().any(|node| node["spec"]["unschedulable"] == true)
    };
    world.until("cordon", minutes(12), cordoned).await;
    assert!(world.until("put-back", minutes(11), |it| !cordoned(it)).await >= minutes(9));
    assert!(world.until("next try", minutes(14), cordoned).await >= minutes(2));
    assert_eq!((world.members().len(), world.waiting_pods()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn orphans_are_reported_count_toward_the_maximum_and_hold_a_deleted_pool() {
    let mut world = World::hetzner().await;
    world.cloud.faults().maximum = Some(3);
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 2}));
    world.until_nodes("web", 1, minutes(5)).await;
    world.cloud.control("populate", json!({"cluster": IDENTITY, "pool": "web"}));
    world.cloud.control("populate", json!({"cluster": "another", "pool": "web"}));
    let reported = |it: &World| it.pool("web")["orphans"].as_array().map(Vec::len) == Some(1);
    assert!(world.until("report", minutes(22), reported).await >= minutes(20));
    assert!(text(&world.pool("web")["message"]).contains("belong to no node"));
    world.api.patch(Kind::Pool, "web", json!({"spec": {"minNodes": 2}}));
    world.start();
    world.pass(minutes(5)).await;
    assert!(reported(&world) && world.members().len() == 1);

    world.api.delete(Kind::Pool, "web");
    world.pass(minutes(60)).await;
    assert!(
        text(&world.pool("web")["message"]).contains("may still bill")
            && world.members().is_empty()
    );
    world.api.patch(Kind::Pool, "web", json!({"spec": {"orphanPolicy": "Delete"}}));
    world.until("end", minutes(3), |it| it.pool("web").is_null()).await;
    assert_eq!(
        world.cloud.billing().iter().map(|it| text(&it["cluster"])).collect::<Vec<_>>(),
        ["another"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_machine_of_a_node_that_was_torn_away_is_deleted_at_every_cloud() {
    for cloud in geass_sim::ids() {
        let mut world = World::new(cloud, 3).await;
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1, "orphanPolicy": "Delete"}));
        world.until_nodes("web", 1, minutes(8)).await;
        world.api.patch(Kind::Pool, "web", json!({"spec": {"minNodes": 0}}));
        let name = world.members().remove(0);
        // With its key or its Kubernetes node, it would be adopted.
        world.api.erase(Kind::Secret, &marks::host_key_secret(&name));
        world.api.erase(Kind::Node, &name);
        world.api.erase(Kind::Member, &name);
        let took = world.until("empty bill", minutes(26), |it| it.cloud.billing().is_empty()).await;
        assert!(took >= minutes(20), "{cloud}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_invalid_or_suspended_pool_keeps_its_nodes() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 2, "maxNodes": 2}));
    world.until_nodes("web", 2, minutes(5)).await;
    let (before, good) =
        (world.cloud.machines(), world.api.get(Kind::Pool, "web").unwrap()["spec"].take());
    for (change, phase, words) in [
        (json!({"maxNodes": 0, "minNodes": 1}), "Degraded", "at least minNodes"),
        (json!({"settings": {"firewalId": "1"}}), "Degraded", "firewallId"),
        (json!({"region": "no where"}), "Degraded", "not a region"),
        (json!({"minNodes": 0, "connectionRef": "none"}), "Degraded", "does not exist"),
        (json!({"minNodes": 0, "cluster": "none"}), "Pending", "does not exist"),
        (json!({"minNodes": 0, "suspend": true}), "Suspended", "suspend"),
    ] {
        world.api.patch(Kind::Pool, "web", json!({"spec": change}));
        world.pass(minutes(30)).await;
        let status = world.pool("web");
        world.check(status["phase"] == phase && text(&status["message"]).contains(words), words);
        assert_eq!(world.cloud.machines(), before);
        let mut undo = json!({"settings": null, "region": null, "cluster": null, "suspend": null});
        ["minNodes", "maxNodes", "connectionRef"]
            .iter()
            .for_each(|key| undo[key] = good[key].clone());
        world.api.patch(Kind::Pool, "web", json!({"spec": undo}));
    }
    world.until_nodes("web", 2, minutes(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_fallback_region_strands_nothing() {
    for (cloud, region) in
        [("gcp", "europe-west9-z"), ("aws", "eu-nowhere-9"), ("scaleway", "fr-xyz-9")]
    {
        let mut world = World::new(cloud, 1).await;
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 2, "fallbackRegions": [region]}));
        world.until_nodes("web", 1, minutes(8)).await;
        world.cloud.control("quota", json!({}));
        world.api.patch(Kind::Pool, "web", json!({"spec": {"minNodes": 2}}));
        world.pass(minutes(20)).await;
        world.delete_leaving_nothing(Kind::Pool, "web").await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_inventory_pool_joins_and_frees_its_servers() {
    let mut world = World::hetzner().await;
    world.add_secret("key", &json!({"key": "a key"}));
    let hosts = ["a", "b", "c"].map(|name| {
        json!({"name": name, "address": format!("{name}.example"), "sshUser": "root", "sshKeySecretRef": {"name": "key"}, "hostKeyFingerprint": crate::world::approved()})
    });
    let spec =
        json!({"inventory": {"hosts": hosts}, "maxNodes": 3, "autoscaling": {"enabled": true}});
    world.api.create(Kind::Pool, object("GeassNodePool", "own", spec));
    world.set_load([(3000, 1000); 2]);
    world.until("running pods", minutes(8), |it| it.waiting_pods() == 0).await;
    assert_eq!(world.members(), ["a", "b"]);
    let labels = world.api.get(Kind::Node, "a").unwrap()["metadata"]["labels"].take();
    assert_eq!(
        [marks::POOL, marks::AUTOSCALED, marks::STORAGE].map(|key| text(&labels[key])),
        ["own", "true", "none"]
    );
    world.set_load([]);
    world.until("free servers", minutes(15), |it| it.members().is_empty()).await;
    assert_eq!(world.cluster().uninstalls, 2);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_moves_to_another_connection_holds_the_old_one_only_while_it_has_machines() {
    let mut world = World::hetzner().await;
    let spec = json!({"provider": "hetzner", "secretRef": {"name": "credentials"}});
    world.api.create(Kind::Connection, object("GeassCloudConnection", "new", spec));
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
    world.until_nodes("web", 1, minutes(5)).await;
    let moved = json!({"connectionRef": "new", "disruption": {"rollOnChange": false}});
    world.api.patch(Kind::Pool, "web", json!({"spec": moved}));
    world.pass(minutes(5)).await;
    assert_eq!(world.connection()["usedBy"], json!(["pool/web"]));
    world.api.delete(Kind::Member, &world.members()[0]);
    world.until("free connection", minutes(3), |it| it.connection()["usedBy"].is_null()).await;
    world.until_nodes("web", 1, minutes(5)).await;
    world.delete_leaving_nothing(Kind::Pool, "web").await;
}

#[tokio::test(start_paused = true)]
async fn a_lowered_maximum_is_told_of_and_reached_as_nodes_fall_idle() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"maxNodes": 3, "autoscaling": {"enabled": true}}));
    world.set_load([(1500, 1000); 3]);
    world.until_nodes("web", 3, minutes(5)).await;
    world.api.patch(Kind::Pool, "web", json!({"spec": {"maxNodes": 1}}));
    world.pass(minutes(1)).await;
    assert!(text(&world.pool("web")["message"]).contains("2 nodes above maxNodes"));
    world.set_load([(1500, 1000)]);
    world.until_nodes("web", 1, minutes(25)).await;
    assert_eq!(text(&world.pool("web")["message"]), "");
}
