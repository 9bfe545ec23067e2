use serde_json::{Value, json};

use crate::account::{Account, Reply, with};

fn create(account: &Account, changes: Value) -> Reply {
    let usual = json!({
        "label": "node-1", "region": "eu-west", "type": "g6-standard-2", "image": "linode/ubuntu24.04",
        "root_pass": "a-long-Password-1", "interface_generation": "legacy_config", "tags": ["geass-node=n1"],
    });
    account.post("/v4/linode/instances", with(usual, changes))
}

#[test]
fn only_the_text_tells_refusals_apart() {
    let account = Account::new("linode");
    create(&account, json!({"label": "a--b"})).refused(400, "in a row");
    create(&account, json!({"tags": ["x".repeat(51)]})).refused(400, "3-50");
    create(&account, json!({"root_pass": null})).refused(400, "Must provide");
    create(&account, json!({"root_pass": "password"})).refused(400, "strength");
    create(&account, json!({"region": "ap-west", "metadata": {"user_data": ""}}))
        .refused(400, "Metadata service");
    create(&account, json!({"type": "g7-premium-2"})).refused(403, "not currently available");
    create(&account, json!({})).is(200);
    create(&account, json!({})).refused(400, "must be unique");
    account.control("quota", json!({"on": true}));
    create(&account, json!({"label": "node-2"})).refused(400, "reached a limit");
}

#[test]
fn scopes_show_in_a_header_and_regions_answer_a_bad_token() {
    let account = Account::new("linode");
    account.get("/v4/account/settings").refused(401, "not authorized");
    account.control("read-only", json!({"on": true}));
    let scopes = account.get("/v4/profile").headers["x-oauth-scopes"].clone();
    assert!(scopes.to_str().unwrap().contains("linodes:read_only"));
    create(&account, json!({})).refused(401, "not authorized");
    account.control("revoke", json!({"on": true}));
    let regions = account.get("/v4/regions");
    assert_eq!(regions.headers["x-oauth-scopes"], "unknown");
    regions.is(200);
}

#[test]
fn a_split_label_reads_as_one_and_filters_by_its_parts() {
    let account = Account::new("linode");
    create(
        &account,
        json!({"tags": ["geass-node=n1", "geass-cluster.2=def", "geass-cluster.1=abc"]}),
    )
    .is(200);
    assert_eq!(account.ledger("billing")[0]["cluster"], "abcdef");
    let list = |filter: &str| {
        account.send(account.request("GET", "/v4/linode/instances").header("x-filter", filter), "")
    };
    assert_eq!(list(r#"{"tags": "geass-cluster.1=abc"}"#).is(200)["results"], 1);
    assert_eq!(list(r#"{"tags": "geass-cluster=abcdef"}"#).is(200)["results"], 0);
    list(r#"{"foo": 1}"#).refused(400, "Cannot filter on foo");
}

#[test]
fn account_settings_override_the_request() {
    let account = Account::new("linode");
    account.control("quirk", json!({"name": "account-backups"}));
    account.control("quirk", json!({"name": "linode-interfaces-only"}));
    create(&account, json!({})).refused(400, "interface_generation");
    let firewall: u64 =
        account.info["sampleSettings"]["firewallId"].as_str().unwrap().parse().unwrap();
    let modern = json!({"interface_generation": "linode", "interfaces": [{"firewall_id": firewall, "public": {}}], "backups_enabled": false});
    assert_eq!(create(&account, modern).is(200)["backups"]["enabled"], true);
    assert!(!account.passes("inbound", 80, "192.0.2.1"));
}
