use serde_json::{Value, json};

use crate::account::{Account, Reply, text, with};

const ZONE: &str = "/instance/v1/zones/fr-par-1";

fn create(account: &Account, changes: Value) -> Reply {
    let usual = json!({
        "name": "n1", "commercial_type": "PLAY2-NANO", "image": "ubuntu_noble", "tags": ["geass-node=n1"],
        "project": account.info["credentials"]["projectId"],
    });
    account.post(&format!("{ZONE}/servers"), with(usual, changes))
}

/// The server's path and its root volume's id.
fn made(account: &Account, changes: Value) -> (String, String) {
    let server = create(account, changes).is(201)["server"].clone();
    (format!("{ZONE}/servers/{}", text(&server["id"])), text(&server["volumes"]["0"]["id"]))
}

fn act(account: &Account, server: &str, action: &str) -> Reply {
    account.post(&format!("{server}/action"), json!({"action": action}))
}

fn local() -> Value {
    json!({"commercial_type": "DEV1-M", "volumes": {"0": {"volume_type": "l_ssd"}}})
}

#[test]
fn a_block_volume_outlives_its_server_without_its_tags() {
    let account = Account::new("scaleway");
    let (server, id) = made(&account, json!({}));
    act(&account, &server, "poweron").is(202);
    act(&account, &server, "poweron").refused(400, "server should be stopped");
    act(&account, &server, "terminate").refused(409, "transient_state");
    assert_eq!(account.get(&server).is(200)["server"]["public_ips"], json!([]));
    account.wait(20);
    assert_eq!(account.get(&server).is(200)["server"]["public_ips"][0]["dynamic"], true);
    act(&account, &server, "terminate").is(202);
    account.wait(12);
    account.get(&server).is(404);
    assert_eq!(account.billing(), ["disk "]);

    let volume = format!("/block/v1/zones/fr-par-1/volumes/{id}");
    account.delete(&format!("{ZONE}/volumes/{id}")).is(404);
    account.delete(&volume).refused(412, "in use");
    account.json("PATCH", &volume, json!({"tags": ["geass-node=n1"]})).is(200);
    assert_eq!(account.billing(), ["disk n1"]);
    account.wait(8);
    account.delete(&volume).is(204);
    assert!(account.billing().is_empty());
}

#[test]
fn a_local_volume_goes_with_terminate_and_stays_after_delete() {
    let account = Account::new("scaleway");
    let (server, _) = made(&account, local());
    act(&account, &server, "poweron").is(202);
    account.wait(20);
    account.delete(&server).refused(400, "precondition_failed");
    act(&account, &server, "terminate").is(202);
    account.wait(12);
    assert!(account.billing().is_empty());

    let (server, _) = made(&account, local());
    act(&account, &server, "terminate").refused(400, "should be running");
    account.delete(&server).is(204);
    assert_eq!(account.billing(), ["disk "]);
}

#[test]
fn a_stock_out_shows_only_at_power_on_and_leaves_the_server() {
    let account = Account::new("scaleway");
    account.control("stock-out", json!({"on": true}));
    let (server, _) = made(&account, json!({}));
    act(&account, &server, "poweron").refused(412, "out_of_stock");
    assert_eq!(account.billing(), ["machine n1"]);
    create(&account, with(local(), json!({"commercial_type": "PLAY2-NANO"})))
        .refused(400, "no local storage");
}

#[test]
fn cloud_init_set_after_the_first_start_is_never_read() {
    let account = Account::new("scaleway");
    let (server, _) = made(&account, json!({}));
    let set = |text: &str| {
        let request = account.request("PATCH", &format!("{server}/user_data/cloud-init"));
        account.send(request.header("content-type", "text/plain"), text).is(204)
    };
    set("early");
    act(&account, &server, "poweron").is(202);
    set("late");
    assert_eq!(account.control("inspect", json!({"name": "n1"}))["userData"], "early");
    assert_eq!(account.ledger("hazards").len(), 1);
}

#[test]
fn a_group_is_stateless_unless_asked_and_lists_the_clouds_rules_first() {
    let account = Account::new("scaleway");
    let group = json!({"name": "g", "project": account.info["credentials"]["projectId"], "inbound_default_policy": "drop"});
    let id = text(
        &account.post(&format!("{ZONE}/security_groups"), group).is(201)["security_group"]["id"],
    );
    made(&account, json!({"security_group": id}));
    assert!(!account.passes("reply", 443, "192.0.2.1"));
    let group = format!("{ZONE}/security_groups/{id}");
    account.json("PATCH", &group, json!({"stateful": true})).is(200);
    assert!(account.passes("reply", 443, "192.0.2.1"));
    let rules = account.get(&format!("{group}/rules"));
    assert_eq!(rules.headers["x-total-count"], "6");
    assert_eq!(rules.is(200)["rules"][0]["editable"], false);
}
