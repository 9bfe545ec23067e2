use geass_operator::store::Kind;
use geass_resources::marks;
use serde_json::json;

use crate::world::{OTHER_PROJECT, World, minutes, object, secret_data, text};

fn reason(world: &World) -> String {
    text(&world.connection()["conditions"][0]["reason"]).to_owned()
}

fn set_token(world: &World, token: &str) {
    world.api.patch(Kind::Secret, "credentials", secret_data(&json!({"token": token})));
}

#[tokio::test(start_paused = true)]
async fn credentials_are_checked_every_fifteen_minutes_and_every_two_while_refused() {
    let mut world = World::hetzner().await;
    world.cloud.control("revoke", json!({}));
    let refused =
        world.until("refusal", minutes(15), |it| reason(it) == "VerificationFailed").await;
    assert!(refused > minutes(14));
    world.cloud.control("revoke", json!({"on": false}));
    assert!(
        world.until("acceptance", minutes(2), |it| reason(it) == "Verified").await > minutes(1)
    );

    let before = world.connection()["verifiedAt"].clone();
    world.api.annotate(Kind::Connection, "cloud", marks::VERIFY);
    world.pass(minutes(1) / 12).await;
    assert_ne!(world.connection()["verifiedAt"], before);
    let stored = world.api.get(Kind::Connection, "cloud").unwrap();
    assert_eq!(stored["metadata"]["annotations"], json!({}));
}

#[tokio::test(start_paused = true)]
async fn a_cloud_that_is_down_has_not_refused_the_credentials() {
    let mut world = World::hetzner().await;
    world.cloud.faults().unreachable = true;
    world.pass(minutes(20)).await;
    assert_eq!(world.connection()["available"], true);
    assert!(world.connection()["warnings"].to_string().contains("got no answer"));
}

#[tokio::test(start_paused = true)]
async fn the_driver_is_set_up_once_until_the_secret_changes() {
    let mut world = World::new("azure", 1).await;
    let cost_of_a_check = async |world: &mut World| {
        let before = world.cloud.requests();
        world.api.annotate(Kind::Connection, "cloud", marks::VERIFY);
        world.pass(minutes(1) / 6).await;
        world.cloud.requests() - before
    };
    let with_a_token = cost_of_a_check(&mut world).await;
    world.api.annotate(Kind::Secret, "credentials", "note");
    assert_eq!(cost_of_a_check(&mut world).await, with_a_token);
    world.start();
    assert!(cost_of_a_check(&mut world).await > with_a_token);
}

#[tokio::test(start_paused = true)]
async fn a_secret_is_watched_and_read_as_people_save_it() {
    let mut world = World::hetzner().await;
    let token = text(&world.cloud.info["credentials"]["token"]).to_owned();
    set_token(&world, " \n");
    world.until("complaint", minutes(1) / 12, |it| reason(it) == "CredentialsMissing").await;
    assert!(text(&world.connection()["message"]).contains("needs token"));
    set_token(&world, &format!("\u{feff}{token}\r\n"));
    world.api.patch(Kind::Secret, "credentials", secret_data(&json!({"comment": "mine"})));
    world.until("acceptance", minutes(1) / 12, |it| reason(it) == "Verified").await;
    assert!(world.connection()["warnings"].to_string().contains("comment"));
    assert!(!world.api.history().contains(&token));
}

#[tokio::test(start_paused = true)]
async fn credentials_of_another_project_block_creating_and_releasing() {
    let mut world = World::hetzner().await;
    let token = text(&world.cloud.info["credentials"]["token"]).to_owned();
    world.add_pool("web", json!({"minNodes": 2, "maxNodes": 4}));
    world.until_nodes("web", 2, minutes(5)).await;
    // Changed while no operator runs, so that only what is stored can tell.
    world.kill();
    set_token(&world, OTHER_PROJECT);
    world.start();
    world.until("block", minutes(1), |it| reason(it) == "MachinesNotVisible").await;
    let members = world.members();
    world.api.delete(Kind::Member, &members[0]);
    world.add_machine("single", json!({}));
    world.start();
    world.pass(minutes(60)).await;
    assert_eq!((world.members().len(), world.cloud.billing_elsewhere()), (3, 0));
    assert_eq!(world.pool("web")["phase"], "Degraded");

    set_token(&world, &token);
    world.until_phase("single", "Ready", minutes(5)).await;
    world.until_nodes("web", 2, minutes(5)).await;
    assert!(!world.members().contains(&members[0]) && world.cloud.machines().len() == 3);
}

#[tokio::test(start_paused = true)]
async fn a_person_can_confirm_credentials_that_see_no_machine() {
    let mut world = World::hetzner().await;
    world.add_machine("web-1", json!({}));
    world.until_phase("web-1", "Ready", minutes(5)).await;
    set_token(&world, OTHER_PROJECT);
    world.until("block", minutes(1), |it| reason(it) == "MachinesNotVisible").await;
    world.api.delete(Kind::Member, "web-1");
    world.api.annotate(Kind::Connection, "cloud", marks::CONFIRM_CREDENTIALS);
    world.until("release", minutes(2), |it| it.members().is_empty()).await;
    assert_eq!(reason(&world), "Verified");
}

#[tokio::test(start_paused = true)]
async fn a_connection_its_secret_and_the_cluster_outlast_their_machines() {
    let mut world = World::hetzner().await;
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
    world.until_nodes("web", 1, minutes(5)).await;
    assert_eq!(world.connection()["usedBy"], json!(["pool/web"]));
    let held =
        [(Kind::Secret, "credentials"), (Kind::Connection, "cloud"), (Kind::Cluster, "default")];
    held.iter().for_each(|(kind, name)| world.api.delete(*kind, name));
    world.start();
    world.pass(minutes(30)).await;
    let left =
        |it: &World| held.iter().filter(|(kind, name)| it.api.get(*kind, name).is_some()).count();
    assert_eq!(left(&world), 3);
    world.delete_leaving_nothing(Kind::Pool, "web").await;
    world.until("release", minutes(1), |it| left(it) == 0).await;
}

#[tokio::test(start_paused = true)]
async fn only_a_connection_for_compute_and_of_no_project_makes_machines() {
    let mut world = World::new("aws", 1).await;
    world.add_pool("web", json!({"maxNodes": 1}));
    for (spec, words) in [
        (json!({"purposes": null}), "is not for compute"),
        (json!({"purposes": ["Compute"], "project": "shop"}), "belongs to project shop"),
        (json!({"project": null, "provider": "awz"}), "aws"),
    ] {
        world.api.patch(Kind::Connection, "cloud", json!({"spec": spec}));
        world.pass(minutes(1)).await;
        world.api.patch(Kind::Pool, "web", json!({"spec": {"minNodes": 1}}));
        world.pass(minutes(1)).await;
        let status = world.pool("web");
        world.check(
            status["phase"] == "Degraded" && text(&status["message"]).contains(words),
            words,
        );
    }
    assert!(world.members().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_cluster_gets_an_identity_and_takes_it_back_from_its_machines() {
    let mut world = World::hetzner().await;
    let spec = json!({"serverURL": "https://192.0.2.11:6443", "tokenSecretRef": {"name": "token"}});
    world.api.create(Kind::Cluster, object("GeassCluster", "second", spec.clone()));
    world.add_machine("web-1", json!({"clusterRef": {"name": "second"}}));
    world.until_phase("web-1", "Ready", minutes(5)).await;
    let identity =
        |it: &World| it.api.get(Kind::Cluster, "second").unwrap()["spec"]["identity"].clone();
    assert_eq!(identity(&world), world.cloud.billing()[0]["cluster"]);
    world.api.erase(Kind::Cluster, "second");
    world.api.create(Kind::Cluster, object("GeassCluster", "second", spec));
    world.pass(minutes(1)).await;
    assert_eq!(identity(&world), world.cloud.billing()[0]["cluster"]);
}

#[tokio::test(start_paused = true)]
async fn a_machine_with_neither_node_nor_pool_is_named_until_it_is_gone() {
    let mut world = World::new("gcp", 1).await;
    world.add_machine("single", json!({}));
    world.until_phase("single", "Ready", minutes(5)).await;
    world.pass(minutes(1)).await;
    world.api.erase(Kind::Member, "single");
    let named =
        |it: &World| it.connection()["warnings"].to_string().contains("may still bill: single");
    assert!(world.until("warning", minutes(22), named).await >= minutes(20));
    world.cloud.control("reclaim", json!({"name": "single"}));
    world.until("end of the warning", minutes(3), |it| !named(it)).await;
}

#[tokio::test(start_paused = true)]
async fn an_origin_that_was_not_pinned_gets_no_request_until_it_is_approved() {
    let mut world = World::new("openstack", 1).await;
    let pinned = world.connection()["origins"]["pinned"].clone();
    assert!(!pinned.as_array().unwrap().is_empty());
    // As if the catalogue had named another when the connection was added.
    world.kill();
    let earlier = json!({"origins": {"pinned": ["https://earlier.example"]}});
    world.api.patch(Kind::Connection, "cloud", json!({"status": earlier}));
    world.start();
    world.add_pool("web", json!({"minNodes": 1, "maxNodes": 1}));
    world.pass(minutes(5)).await;
    let awaited = world.connection()["origins"]["awaitingApproval"].clone();
    assert!(awaited.is_array() && world.cloud.billing().is_empty(), "{}", world.connection());
    world.api.patch(Kind::Connection, "cloud", json!({"spec": {"approvedOrigins": pinned}}));
    world.until_nodes("web", 1, minutes(10)).await;
}
