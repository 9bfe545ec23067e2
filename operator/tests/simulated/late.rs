//! Requests that take effect after their sender gave up, and clocks that are set.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use geass_operator::store::Kind;
use serde_json::json;

use crate::world::{OTHER_PROJECT, World, minutes, secret_data};

const DAY_MS: i64 = 24 * 3600 * 1000;

async fn with_a_late_create(cloud: &'static str, seconds: u64) -> World {
    let mut world = World::new(cloud, 1).await;
    world.cloud.faults().late_write = Some(("tardy", Duration::from_secs(seconds)));
    world.add_machine("tardy", json!({}));
    world.until("request", minutes(2), |it| it.cloud.faults().late_write.is_none()).await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_node_deleted_while_its_create_is_on_the_way_leaves_nothing() {
    for cloud in geass_sim::ids() {
        // Just past the request's time-out; after a repeat has made and deleted another machine.
        for (seconds, deleted_after) in [(34, 0), (110, 1)] {
            let mut world = with_a_late_create(cloud, seconds).await;
            world.pass(minutes(deleted_after)).await;
            world.delete_leaving_nothing(Kind::Member, "tardy").await;
            world.pass(minutes(3)).await;
            world.check(world.cloud.billing().is_empty(), "the late request made a machine");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_that_lands_after_the_operator_died_makes_no_second_machine() {
    for cloud in geass_sim::ids() {
        let mut world = with_a_late_create(cloud, 100).await;
        world.start();
        world.until_phase("tardy", "Ready", minutes(8)).await;
        world.pass(minutes(3)).await;
        world.check(world.cloud.machines().len() == 1, "the node has two machines");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_requests_were_all_answered_is_released_without_a_wait() {
    let mut world = World::hetzner().await;
    world.add_machine("web-1", json!({}));
    world.until("machine", minutes(1), |it| it.cloud.machines().len() == 1).await;
    world.api.delete(Kind::Member, "web-1");
    world.until("end", minutes(1), |it| it.members().is_empty()).await;
    assert!(world.cloud.billing().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_clock_set_back_delays_no_delete() {
    for cloud in ["hetzner", "digitalocean", "aws"] {
        for is_answered in [true, false] {
            let mut world = World::new(cloud, 1).await;
            if !is_answered {
                world.cloud.faults().late_write = Some(("tardy", Duration::from_secs(3)));
            }
            world.add_machine("tardy", json!({}));
            while world.cloud.faults().late_write.is_some()
                || (is_answered && world.cloud.machines().is_empty())
            {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            world.kill();
            // AWS refuses a signature that is more than five minutes out.
            world.clock_error_ms.store(if cloud == "aws" { -280_000 } else { -DAY_MS }, Relaxed);
            world.api.delete(Kind::Member, "tardy");
            world.pass(minutes(1)).await;
            world.check(world.cloud.machines().len() == 1, "no machine was made");
            world.start();
            world.until("deletion", minutes(1), |it| it.cloud.machines().is_empty()).await;
            world.until("release", minutes(4), |it| it.members().is_empty()).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_set_forward_fails_no_booting_node() {
    for (while_stopped, phase) in [(false, "Creating"), (true, "Creating"), (false, "Joining")] {
        let mut world = World::hetzner().await;
        world.cluster().closed = phase == "Creating";
        world.cluster().never_register = true;
        world.add_machine("web-1", json!({}));
        world.pass(minutes(3)).await;
        world.clock_error_ms.store(DAY_MS, Relaxed);
        if while_stopped {
            world.start();
        }
        world.api.annotate(Kind::Member, "web-1", "wake");
        world.pass(minutes(9)).await;
        assert_eq!(
            (world.node("web-1")["phase"].as_str(), world.cloud.machines().len()),
            (Some(phase), 1)
        );
        // Its machine now looks a day old, as after a restore, so the limit leaves it to a person.
        let is_held = |it: &World| it.condition(Kind::Member, "web-1", "Ready") == "False Held";
        world.until("limit", minutes(11), is_held).await;
    }
}

#[tokio::test(start_paused = true)]
async fn credentials_swapped_during_an_unanswered_create_are_held_back() {
    let mut world = with_a_late_create("hetzner", 20).await;
    world.kill();
    world.pass(minutes(1)).await;
    world.api.patch(Kind::Secret, "credentials", secret_data(&json!({"token": OTHER_PROJECT})));
    world.start();
    world.pass(minutes(10)).await;
    assert_eq!(world.condition(Kind::Connection, "cloud", "Ready"), "False MachinesNotVisible");
    assert_eq!((world.cloud.machines().len(), world.cloud.billing_elsewhere()), (1, 0));
}
