use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::account::{Account, Reply, text, with};

fn create(account: &Account, changes: Value) -> Reply {
    let usual = json!({"label": "n1", "region": "fra", "plan": "vc2-2c-4gb", "os_id": 2284});
    account.post("/v2/instances", with(usual, changes))
}

fn path_of(created: Reply) -> String {
    format!("/v2/instances/{}", text(&created.is(202)["instance"]["id"]))
}

#[test]
fn an_early_delete_fails_and_the_instance_goes_on_billing() {
    let account = Account::new("vultr");
    let instance = path_of(create(&account, json!({})));
    account.wait(5);
    account.get(&instance).refused(404, "instance not found");
    account.delete(&instance).refused(500, "not currently active");
    account.wait(3600);
    assert_eq!(account.get(&instance).is(200)["instance"]["server_status"], "ok");
    assert_eq!(account.billing(), ["machine n1"]);
    assert!(account.ledger("hazards").iter().any(|hazard| text(hazard).contains("ufw")));
}

#[test]
fn a_deleted_instance_answers_404_or_400() {
    let account = Account::new("vultr");
    let status_when_gone = |_| {
        let instance = path_of(create(&account, json!({})));
        account.wait(60);
        account.delete(&instance).is(204);
        account.wait(5);
        account.get(&instance).status
    };
    assert_eq!((0..12).map(status_when_gone).collect::<BTreeSet<_>>(), [400, 404].into());
    assert!(account.billing().is_empty());
}

#[test]
fn bad_input_is_refused_and_the_catalogue_proves_no_key() {
    let account = Account::new("vultr");
    create(&account, json!({"user_data": "#cloud-config"})).refused(400, "base64");
    create(&account, json!({"plan": "vc2-6c-16gb"})).refused(400, "not available");
    account.control("quirk", json!({"name": "address-not-allowed"}));
    account.get("/v2/account").refused(401, "Unauthorized IP address");
    account.get("/v2/plans").is(200);
}

#[test]
fn a_group_filters_only_once_it_has_a_rule() {
    let account = Account::new("vultr");
    let group =
        account.post("/v2/firewalls", json!({"description": "g"})).is(201)["firewall_group"]["id"]
            .clone();
    create(&account, json!({"firewall_group_id": group})).is(202);
    account.wait(60);
    assert!(account.passes("inbound", 80, "192.0.2.1"));
    let rules = format!("/v2/firewalls/{}/rules", text(&group));
    let rule = json!({"ip_type": "v4", "protocol": "tcp", "subnet": "0.0.0.0", "subnet_size": 0, "port": "22"});
    assert_eq!(account.post(&rules, rule.clone()).is(201)["firewall_rule"]["source"], "0.0.0.0/0");
    account.post(&rules, rule).refused(400, "already defined");
    assert!(!account.passes("inbound", 80, "192.0.2.1"));
}
