//! However the objects come back, the same machines remain, and none is bought twice.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use geass_operator::store::Kind;
use geass_resources::marks;
use serde_json::{Value, json};

use crate::world::{GEASS_KINDS, World, minutes, object, text};

async fn with_a_pool(cloud: &'static str, storage: &str) -> (World, Vec<(String, String)>) {
    let mut world = World::new(cloud, 1).await;
    let spec = json!({"minNodes": 3, "maxNodes": 6, "storage": storage, "orphanPolicy": "Delete"});
    world.add_pool("data", spec);
    world.until_nodes("data", 3, minutes(10)).await;
    world.cloud.faults().maximum = Some(3);
    let machines = world.cloud.machines();
    (world, machines)
}

async fn expect_the_same(world: &mut World, machines: &[(String, String)]) {
    world.pass(minutes(60)).await;
    world.check(world.cloud.machines() == machines, "the machines are not the same");
    world.until_nodes("data", 3, minutes(0)).await;
    assert_eq!(world.cluster().installs, 3);
}

#[tokio::test(start_paused = true)]
async fn objects_without_status_come_back_in_any_order_under_a_running_operator() {
    for (seed, cloud) in geass_sim::ids().into_iter().enumerate() {
        let (mut world, machines) = with_a_pool(cloud, ["Allow", "None"][seed % 2]).await;
        let mut backup = world.lose(&[&GEASS_KINDS[..], &[Kind::Secret]].concat());
        Rng::with_seed(seed as u64).shuffle(&mut backup);
        for one in backup {
            world.apply([one]);
            world.pass(minutes(1) / 2).await;
        }
        expect_the_same(&mut world, &machines).await;
        world.delete_leaving_nothing(Kind::Pool, "data").await;
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_that_come_back_before_the_watch_shows_their_loss_keep_their_machines() {
    let (mut world, machines) = with_a_pool("hetzner", "None").await;
    world.watch_lag_ms.store(60_000, Relaxed);
    // This wakes each node while the watch still shows the one that was lost.
    world.members().iter().for_each(|name| world.api.annotate(Kind::Member, name, "note"));
    world.pass(minutes(1) / 2).await;
    world.apply(world.lose(&[Kind::Member]));
    world.pass(minutes(2)).await;
    world.watch_lag_ms.store(10, Relaxed);
    expect_the_same(&mut world, &machines).await;
    assert_eq!(world.api.count_events("Failed"), 0);
}

/// A person deletes the machine and leaves its disk or seed, and then the node's status is lost.
async fn with_a_leftover(cloud: &'static str, storage: &str) -> (World, String, Vec<Value>) {
    let mut world = World::new(cloud, 1).await;
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1, "storage": storage}));
    world.until_nodes("web", 1, minutes(10)).await;
    let name = world.members().remove(0);
    world.kill();
    world.cloud.control("reclaim", json!({"name": name}));
    world.pass(minutes(5)).await;
    let left = world.cloud.billing();
    assert!(!left.is_empty() && world.cloud.machines().is_empty(), "{cloud}: {left:?}");
    world.apply(world.lose(&[Kind::Member]));
    world.start();
    world.pass(minutes(45)).await;
    (world, name, left)
}

#[tokio::test(start_paused = true)]
async fn a_restored_node_deletes_what_its_lost_machine_has_left() {
    for cloud in ["proxmox", "scaleway"] {
        let (mut world, _, left) = with_a_leftover(cloud, "None").await;
        world.until_nodes("web", 1, minutes(0)).await;
        world.check(!world.cloud.billing().iter().any(|it| left.contains(it)), "it still bills");
        assert_eq!(world.api.count_events("Orphan"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restored_node_keeps_the_disk_of_its_lost_machine_if_that_may_hold_data() {
    let (mut world, name, left) = with_a_leftover("scaleway", "Allow").await;
    assert_eq!(world.condition(Kind::Member, &name, "Ready"), "False Held");
    assert_eq!(world.cloud.billing(), left);
    world.delete_leaving_nothing(Kind::Pool, "web").await;
}

#[tokio::test(start_paused = true)]
async fn a_restored_machines_own_firewall_is_still_kept() {
    for runs_ufw in [true, false] {
        let mut world = World::hetzner().await;
        world.cluster().runs_ufw = runs_ufw;
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
        world.until_nodes("web", 1, minutes(10)).await;
        world.apply(world.lose(&[Kind::Member]));
        world.pass(minutes(5)).await;
        world.api.patch(Kind::Pool, "web", json!({"spec": {"ports": [{"port": "8443/tcp"}]}}));
        world.pass(minutes(2)).await;
        let is_sent = world.cluster().inputs.values().any(|it| it.contains("port 8443 proto tcp"));
        assert_eq!((is_sent, world.cluster().installs), (runs_ufw, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_brought_server_that_comes_back_before_its_cluster_and_its_key_does_not_fail() {
    let mut world = World::hetzner().await;
    world.add_secret("key", &json!({"key": "a key"}));
    let spec = json!({"eip": "one.example", "sshUser": "root", "sshKeySecretRef": {"name": "key"}, "hostKeyFingerprint": crate::world::approved()});
    world.add_node("one", spec);
    world.until_phase("one", "Ready", minutes(5)).await;
    for one in world.lose(&[Kind::Member, Kind::Cluster, Kind::Secret]) {
        world.apply([one]);
        world.pass(minutes(1)).await;
    }
    world.until_phase("one", "Ready", minutes(11)).await;
    assert_eq!((world.api.count_events("Failed"), world.cluster().uninstalls), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn manifests_alone_find_the_machines_even_without_their_secrets() {
    for cloud in ["hetzner", "aws", "gcp"] {
        let (mut world, machines) = with_a_pool(cloud, "Allow").await;
        for (name, _) in &machines {
            world.api.erase(Kind::Secret, &marks::host_key_secret(name));
        }
        world.apply_manifests_again();
        expect_the_same(&mut world, &machines).await;
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_that_the_garbage_collector_takes_keep_their_machines() {
    let (mut world, machines) = with_a_pool("hetzner", "None").await;
    world.kill();
    let owner = json!({"apiVersion": "geass.geass.dev/v1alpha1", "kind": "GeassNodePool", "name": "data", "uid": "old"});
    world.restore_in_any_order(&mut Rng::with_seed(1));
    for name in world.members() {
        world.api.patch(Kind::Member, &name, json!({"metadata": {"ownerReferences": [owner]}}));
        world.api.delete(Kind::Member, &name);
    }
    world.start();
    expect_the_same(&mut world, &machines).await;
    assert_eq!(world.api.count_events("Collected"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_restored_machine_that_cannot_join_is_held_until_a_person_removes_it() {
    for (keeps_secrets, kinds) in
        [(true, &[Kind::Member][..]), (false, &[Kind::Member]), (false, &GEASS_KINDS)]
    {
        let mut world = World::hetzner().await;
        world.cluster().closed = true;
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 3}));
        world.pass(minutes(2)).await;
        let machines = world.cloud.machines();
        let name = machines[0].0.clone();
        world.cloud.faults().maximum = Some(1);
        world.kill();
        let backup = world.lose(kinds);
        world.apply(
            backup.into_iter().filter(|(kind, _)| kinds.len() == 1 || *kind != Kind::Member),
        );
        if !keeps_secrets {
            world.api.erase(Kind::Secret, &marks::host_key_secret(&name));
        }
        world.start();
        world.pass(minutes(180)).await;
        assert_eq!(world.cloud.machines(), machines);
        assert_eq!(world.condition(Kind::Member, &name, "Ready"), "False Held");
        assert!(
            text(&world.node(&name)["message"]).contains(&format!("`geass nodes remove {name}`"))
        );

        world.cloud.faults().maximum = None;
        world.api.delete(Kind::Member, &name);
        world.until("deletion", minutes(2), |it| !it.cloud.machines().contains(&machines[0])).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_older_etcd_loses_no_machine_and_buys_none_twice() {
    // Before the pool has nodes; while they boot; before one is replaced; before one is removed.
    for moment in 0..4 {
        let mut world = World::hetzner().await;
        world.add_pool(
            "data",
            json!({"minNodes": 2, "maxNodes": 5, "storage": "Allow", "orphanPolicy": "Delete"}),
        );
        match moment {
            0 => {}
            1 => world.pass(minutes(1) / 6).await,
            _ => drop(world.until_nodes("data", 2, minutes(5)).await),
        }
        let snapshot = world.api.snapshot();
        world.until_nodes("data", 2, minutes(5)).await;
        let first = world.members().remove(0);
        match moment {
            2 => drop(world.cloud.control("reclaim", json!({"name": first}))),
            3 => world.api.delete(Kind::Member, &first),
            _ => {}
        }
        world.pass(minutes(90)).await;
        let machines = world.cloud.machines();
        assert_eq!(machines.len(), 2);
        world.cloud.faults().maximum = Some(2);
        world.cluster().closed = true;

        world.restore_etcd(&snapshot).await;
        world.pass(minutes(120)).await;
        world
            .check(world.cloud.machines() == machines, &format!("moment {moment}: other machines"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replaced_object_gets_its_finalizer_back_at_once() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"maxNodes": 1}));
    world.add_machine("one", json!({}));
    world.until_phase("one", "Ready", minutes(5)).await;
    let objects = [
        (Kind::Member, "one"),
        (Kind::Pool, "web"),
        (Kind::Connection, "cloud"),
        (Kind::Cluster, "default"),
        (Kind::Secret, "credentials"),
    ];
    objects.iter().for_each(|(kind, name)| world.replace(*kind, name));
    tokio::time::sleep(minutes(1) / 60).await;
    for (kind, name) in objects {
        assert!(
            world.api.get(kind, name).unwrap()["metadata"]["finalizers"][0].is_string(),
            "{name}"
        );
    }
    world.delete_leaving_nothing(Kind::Member, "one").await;
}

#[tokio::test(start_paused = true)]
async fn the_default_identity_outlasts_the_cluster_object() {
    let mut world = World::hetzner().await;
    let spec = json!({"serverURL": "https://192.0.2.11:6443", "tokenSecretRef": {"name": "token"}});
    let identity =
        |it: &World, name| it.api.get(Kind::Cluster, name).unwrap()["spec"]["identity"].clone();
    let mut seen = Vec::new();
    for name in ["a", "a", "b"] {
        world.api.erase(Kind::Cluster, name);
        world.api.create(Kind::Cluster, object("GeassCluster", name, spec.clone()));
        world.pass(minutes(1) / 6).await;
        seen.push(identity(&world, name));
    }
    assert!(seen[0].is_string() && seen[0] == seen[1] && seen[0] != seen[2], "{seen:?}");

    world.api.patch(Kind::Cluster, "default", json!({"spec": {"identity": null}}));
    world.pass(minutes(1) / 6).await;
    assert_eq!(identity(&world, "default"), crate::world::IDENTITY);
}

#[tokio::test(start_paused = true)]
async fn a_machine_is_reported_although_nothing_leads_to_it_any_more() {
    for cloud in ["aws", "hetzner"] {
        let mut world = World::new(cloud, 1).await;
        let info = &world.cloud.info;
        let settings =
            Some(&info["otherSettings"]).filter(|it| it.is_object()).unwrap_or(&info["settings"]);
        let far = json!({"connectionRef": "cloud", "size": info["size"], "region": info["otherRegion"], "settings": settings});
        world.add_node("far", json!({"cloud": far}));
        world.until_phase("far", "Ready", minutes(5)).await;
        world.pass(minutes(2)).await;
        world.kill();
        world.api.erase(Kind::Member, "far");
        world.cloud.control("populate", json!({"cluster": crate::world::IDENTITY, "pool": "gone"}));
        world.start();
        let named = |it: &World| {
            it.cloud
                .machines()
                .iter()
                .all(|(name, _)| it.connection()["warnings"].to_string().contains(name))
        };
        world.until("warning", minutes(25), named).await;
        assert_eq!(world.cloud.machines().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn machines_of_an_unknown_identity_are_reported_and_never_touched() {
    // The webhook contract lists one cluster at a time.
    for cloud in geass_sim::ids().into_iter().filter(|id| *id != "webhook") {
        let mut world = World::new(cloud, 1).await;
        world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1, "orphanPolicy": "Delete"}));
        world.until_nodes("web", 1, minutes(10)).await;
        let warnings = |it: &World| it.connection()["warnings"].to_string();
        assert!(!warnings(&world).contains("unknown identities"), "{cloud}");
        let lost = world.cloud.machines().remove(0);

        let mut manifests = world.lose(&GEASS_KINDS);
        manifests.retain(|(kind, _)| *kind != Kind::Member);
        for (_, cluster) in manifests.iter_mut().filter(|(kind, _)| *kind == Kind::Cluster) {
            cluster["spec"]["identity"] = json!("second");
        }
        world.apply(manifests);
        world.until("warning", minutes(2), |it| warnings(it).contains(&lost.0)).await;
        world.pass(minutes(70)).await;
        assert!(world.cloud.machines().contains(&lost), "{cloud}");
        assert!(warnings(&world).contains(&format!(" has 1 ({})", lost.0)), "{}", warnings(&world));
    }
}
