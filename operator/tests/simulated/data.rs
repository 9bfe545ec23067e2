//! What may hold data is destroyed only when a person asks for that.

use geass_operator::store::Kind;
use geass_resources::marks;
use k8s_openapi::api::core::v1::PersistentVolume;
use serde_json::{Value, json};

use crate::world::{World, minutes, text};

/// The operator reads volumes when it starts.
fn pin_volume(world: &mut World, node: &str) {
    let requirement = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
    let affinity =
        json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}});
    let volume: PersistentVolume = serde_json::from_value(
        json!({"metadata": {"name": "pv-db"}, "spec": {"nodeAffinity": affinity}}),
    )
    .unwrap();
    world.cluster().volumes.insert("pv-db".into(), (&volume).into());
    world.start();
}

fn inventory_pool(world: &World) {
    world.add_secret("key", &json!({"id_rsa": "a key"}));
    let host = json!({"name": "one", "address": "one.example", "sshUser": "root", "sshKeySecretRef": {"name": "key"}, "hostKeyFingerprint": crate::world::approved()});
    let spec = json!({"connectionRef": null, "size": null, "settings": {}, "inventory": {"hosts": [host]}, "minNodes": 1, "maxNodes": 1});
    world.add_pool("web", spec);
}

#[tokio::test(start_paused = true)]
async fn a_pinned_volume_keeps_its_node_from_every_pool_and_every_timer() {
    let idle = json!({"spec": {"minNodes": 0, "autoscaling": {"enabled": true}}});
    let fixed = json!({"spec": {"minNodes": 0}});
    for (is_inventory, change) in [
        (false, &idle),
        (false, &fixed),
        (true, &idle),
        (true, &Value::Null),
        (false, &Value::Null),
    ] {
        let mut world = World::hetzner().await;
        if is_inventory {
            inventory_pool(&world)
        } else {
            world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}))
        }
        world.until_nodes("web", 1, minutes(5)).await;
        let (name, machines) = (world.members().remove(0), world.cloud.machines());
        pin_volume(&mut world, &name);
        if change.is_null() {
            world.cluster().silent.insert(name.clone());
            world.cluster().closed = true;
        } else {
            world.api.patch(Kind::Pool, "web", change.clone());
        }
        world.pass(minutes(180)).await;
        assert_eq!((world.members(), world.cloud.machines()), (vec![name.clone()], machines));
        assert_eq!(world.cluster().uninstalls, 0);
        if change.is_null() {
            let said = format!("{} {}", world.node(&name), world.pool("web"));
            assert!(said.contains("pv-db") && said.contains("geass nodes remove"), "{said}");
        }
        world.delete_leaving_nothing(Kind::Pool, "web").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_volume_that_comes_after_the_pools_decision_still_holds_the_node() {
    let mut world = World::hetzner().await;
    world.add_machine("web-1", json!({"storage": "None"}));
    world.until_phase("web-1", "Ready", minutes(5)).await;
    let removed_by = |who| json!({"metadata": {"annotations": {marks::REMOVED_BY: who}}});
    world.kill();
    world.api.patch(Kind::Member, "web-1", removed_by("pool"));
    world.api.delete(Kind::Member, "web-1");
    pin_volume(&mut world, "web-1");
    world.pass(minutes(60)).await;
    assert_eq!(
        (world.cloud.machines().len(), world.condition(Kind::Member, "web-1", "Ready").as_str()),
        (1, "False Held")
    );
    world.api.patch(Kind::Member, "web-1", removed_by("user"));
    world.until("end", minutes(2), |it| it.members().is_empty()).await;
    assert!(world.cloud.billing().is_empty());
}

#[tokio::test(start_paused = true)]
async fn switching_autoscaling_off_passes_no_disruption_budget() {
    let mut world = World::hetzner().await;
    world.cluster().budget_spent = true;
    world.add_pool("web", json!({"minNodes": 3, "maxNodes": 3, "autoscaling": {"enabled": true}}));
    world.until_nodes("web", 3, minutes(5)).await;
    world.set_load([(100, 100)]);
    world.api.patch(
        Kind::Pool,
        "web",
        json!({"spec": {"minNodes": 0, "autoscaling": {"enabled": false}}}),
    );
    world.pass(minutes(120)).await;
    assert_eq!((world.cloud.machines().len(), world.waiting_pods()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_a_disruption_budget_until_it_is_told_not_to() {
    for is_own_server in [false, true] {
        let mut world = World::hetzner().await;
        world.cluster().budget_spent = true;
        if is_own_server {
            inventory_pool(&world)
        } else {
            world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}))
        }
        world.set_load([(100, 100)]);
        world.until("running pod", minutes(5), |it| it.waiting_pods() == 0).await;
        world.api.delete(Kind::Pool, "web");
        world.pass(minutes(120)).await;
        let message = text(&world.pool("web")["message"]).to_owned();
        assert!(
            message.contains("disruption budget")
                && message.contains("--ignore-disruption-budgets"),
            "{message}"
        );
        assert_eq!((world.waiting_pods(), world.cluster().uninstalls), (0, 0));
        world.api.annotate(Kind::Pool, "web", marks::IGNORE_BUDGETS);
        world.until("end", minutes(2), |it| it.members().is_empty()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_policy_deletes_an_orphan_that_may_hold_data() {
    let mut world = World::hetzner().await;
    world.cloud.control("populate", json!({"cluster": crate::world::IDENTITY, "pool": "data"}));
    world.add_pool("data", json!({"maxNodes": 1, "storage": "Allow", "orphanPolicy": "Delete"}));
    world.pass(minutes(120)).await;
    assert_eq!((world.cloud.machines().len(), world.api.count_events("Orphan")), (1, 1));
    world.delete_leaving_nothing(Kind::Pool, "data").await;
}

#[tokio::test(start_paused = true)]
async fn a_server_without_known_hosts_is_sent_nothing_until_its_key_is_approved() {
    let mut world = World::hetzner().await;
    inventory_pool(&world);
    let approve = |world: &World, fingerprint: Option<String>| {
        let mut spec = world.api.get(Kind::Pool, "web").unwrap()["spec"].take();
        spec["inventory"]["hosts"][0]["hostKeyFingerprint"] = json!(fingerprint);
        world.api.patch(Kind::Pool, "web", json!({"spec": spec}));
    };
    approve(&world, None);
    world.pass(minutes(120)).await;
    assert_eq!(world.condition(Kind::Member, "one", "Ready"), "False UnapprovedHostKey");
    assert!(text(&world.node("one")["message"]).contains(&crate::world::approved()));
    assert!(world.cluster().inputs.is_empty() && world.api.names(Kind::BootstrapToken).is_empty());
    approve(&world, Some(crate::world::approved()));
    world.until_nodes("web", 1, minutes(2)).await;

    world.cluster().own_servers_key = crate::world::host_key(1);
    world.api.erase(Kind::Node, "one");
    world.until_phase("one", "Failed", minutes(2)).await;
    world.api.annotate(Kind::Member, "one", marks::RETRY);
    world.pass(minutes(2)).await;
    assert_eq!(world.cluster().installs, 1);
}
