//! Wherever the operator dies, one node has one machine, and nothing is left billing.

use std::sync::atomic::Ordering::Relaxed;

use geass_operator::store::Kind;
use serde_json::json;

use crate::world::{World, minutes};

/// Gives false once the life of a node has fewer steps than that.
async fn life_with_a_death(cloud: &'static str, step: i64, stock_out: bool) -> bool {
    let mut world = World::new(cloud, step.unsigned_abs()).await;
    let firewall = world.cloud.info["controlPlaneFirewall"].clone();
    if let Some(target) = firewall["target"].as_str() {
        let guard =
            json!({"connectionRef": "cloud", "target": target, "region": firewall["region"]});
        let patch = json!({"spec": {"network": {"controlPlaneFirewall": guard}}});
        world.api.patch(Kind::Cluster, "default", patch);
    }
    world.pass(minutes(1) / 6).await;
    world.cloud.faults().maximum = Some(1);
    world.steps_to_death.store(step, Relaxed);
    if stock_out {
        world.cloud.control("quota", json!({}));
    }
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
    if stock_out {
        let refused =
            |it: &World| it.members().iter().any(|name| it.node(name)["problem"] == "Quota");
        world.until("refusal", minutes(9), refused).await;
        world.delete_leaving_nothing(Kind::Pool, "web").await;
        return world.starts > 1;
    }
    world.until_nodes("web", 1, minutes(10)).await;
    world.check(world.cloud.machines().len() == 1, "the node has no machine");
    world.check(world.api.count_events("Failed") == 0, "a node failed");
    let address = world.node(&world.members()[0])["cloud"]["publicIPv4"].clone();
    let packet = json!({
        "target": firewall["target"], "traffic": "inbound", "protocol": "tcp", "port": 6443,
        "address": address,
    });
    let allowed = |it: &World| it.cloud.control("probe", packet.clone())["allowed"] == true;
    world.check(firewall.is_null() || allowed(&world), "the control plane was not opened");
    world.delete_leaving_nothing(Kind::Pool, "web").await;
    world.check(firewall.is_null() || !allowed(&world), "the control plane was left open");
    world.starts > 1
}

async fn sweep(cloud: &'static str, stock_out: bool) {
    let mut step = 1;
    while life_with_a_death(cloud, step, stock_out).await {
        step += 1;
    }
    assert!(step > 15, "{cloud} had only {step} steps");
}

macro_rules! p1_at {
    ($($cloud:ident)*) => {
        mod p1_a_death_at_each_step_leaves_one_machine_and_then_none {$(
            #[tokio::test(start_paused = true)]
            async fn $cloud() {
                super::sweep(stringify!($cloud), false).await;
            }
        )*}
    };
}
// Unique names; a token and a lag; neither; several resources; a create in steps; a file that outlives.
p1_at!(hetzner aws digitalocean azure upcloud proxmox openstack);

#[tokio::test(start_paused = true)]
async fn a_death_around_a_refused_create_leaves_no_address_behind() {
    sweep("azure", true).await;
}

#[tokio::test(start_paused = true)]
async fn two_operators_that_both_lead_make_one_machine_for_a_node() {
    for cloud in ["hetzner", "digitalocean", "aws", "vultr", "proxmox"] {
        let mut world = World::new(cloud, 1).await;
        world.rival = Some(world.new_process());
        world.pass(minutes(1)).await;
        world.add_machine("web-1", json!({}));
        world.until_phase("web-1", "Ready", minutes(10)).await;
        assert_eq!(world.cloud.machines().len(), 1);
        world.delete_leaving_nothing(Kind::Member, "web-1").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_deleted_while_its_create_is_unanswered_leaves_nothing() {
    for cloud in geass_sim::ids() {
        let mut world = World::new(cloud, 1).await;
        // The first makes the firewall that the two share, so that the lost reply is the machine's.
        let add = |world: &World, name| {
            world.add_machine(name, json!({}));
            world.api.patch(
                Kind::Member,
                name,
                json!({"metadata": {"labels": {"geass.dev/pool": "gone"}}}),
            );
        };
        add(&world, "first");
        world.until_phase("first", "Ready", minutes(10)).await;

        world.cloud.faults().lost_replies = 100;
        let before = world.cloud.billing().len();
        add(&world, "second");
        world.until("machine", minutes(9), |it| it.cloud.billing().len() > before).await;
        world.cloud.faults().lost_replies = 0;
        world.api.delete(Kind::Member, "first");
        world.api.delete(Kind::Member, "second");
        world.until("end", minutes(30), |it| it.members().is_empty()).await;
        world.check_nothing_is_left();
    }
}

/// As a backup tool restores them: new uids, and no status.
fn restore(world: &mut World) {
    world.kill();
    world.restore_in_any_order(&mut fastrand::Rng::with_seed(1));
}

#[tokio::test(start_paused = true)]
async fn a_restored_backup_finds_its_machines_and_replaces_the_one_that_went() {
    let mut world = World::hetzner().await;
    world.cloud.faults().maximum = Some(2);
    world.add_pool("web", json!({"minNodes": 2, "maxNodes": 2}));
    world.until_nodes("web", 2, minutes(5)).await;
    let before = world.cloud.machines();
    restore(&mut world);
    world.cloud.control("reclaim", json!({"name": before[1].0}));
    world.start();
    world.until_nodes("web", 2, minutes(5)).await;
    world.pass(minutes(5)).await;
    assert_eq!(world.pool("web")["readyNodes"], 2);
    assert!(world.cloud.machines().contains(&before[0]));
    assert_eq!(world.cluster().installs, 3);

    restore(&mut world);
    world.members().iter().for_each(|name| world.api.delete(Kind::Member, name));
    world.start();
    world.delete_leaving_nothing(Kind::Pool, "web").await;
}
