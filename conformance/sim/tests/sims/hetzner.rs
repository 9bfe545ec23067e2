use geass_sim::Pace;
use serde_json::{Value, json};

use crate::account::{Account, Reply, text, with};

fn create(account: &Account, changes: Value) -> Reply {
    let usual = json!({
        "name": "n1", "server_type": "cx23", "image": "ubuntu-24.04", "location": "fsn1",
        "public_net": {"enable_ipv6": false}, "user_data": "runcmd: [chage -d 1 -M -1 root]",
    });
    account.post("/v1/servers", with(usual, changes))
}

#[test]
fn creates_are_refused_with_the_vendors_codes() {
    let account = Account::new("hetzner");
    create(&account, json!({"datacenter": "fsn1-dc14"})).refused(422, "invalid_input");
    create(&account, json!({"labels": {"a": "-b"}})).refused(422, "labels");
    create(&account, json!({"server_type": "cpx11"})).refused(422, "unsupported location");
    create(&account, json!({"server_type": "cax11", "location": "ash"}))
        .refused(422, "unsupported location");
    for (control, status, code) in [
        ("stock-out", 412, "resource_unavailable"),
        ("quota", 403, "resource_limit_exceeded"),
        ("read-only", 401, "token_readonly"),
    ] {
        account.control(control, json!({"on": true}));
        create(&account, json!({})).refused(status, code);
        account.control(control, json!({"on": false}));
    }
    create(&account, json!({})).is(201);
    create(&account, json!({})).refused(409, "uniqueness_error");
    assert!(account.ledger("hazards").is_empty());
}

#[test]
fn the_vendors_defaults_are_hazards() {
    let account = Account::new("hetzner");
    let created = create(&account, json!({"public_net": null, "user_data": ""})).is(201);
    assert!(created["root_password"].is_string());
    assert_eq!(account.ledger("hazards").len(), 2);
}

#[test]
fn a_server_that_fails_late_is_off_and_bills_until_deleted() {
    let account = Account::new("hetzner");
    account.control("fail-late", json!({}));
    let created = create(&account, json!({})).is(201);
    let server = format!("/v1/servers/{}", created["server"]["id"]);
    account.wait(60);
    assert_eq!(account.get(&server).is(200)["server"]["status"], "off");
    let start = format!("/v1/actions/{}", created["next_actions"][0]["id"]);
    assert_eq!(account.get(&start).is(200)["action"]["status"], "error");
    account.delete(&server).is(200);
    assert_eq!(account.billing(), ["machine n1"]);
    account.wait(5);
    account.get(&server).refused(404, "not_found");
    assert!(account.billing().is_empty());
}

#[test]
fn the_quick_pace_boots_within_a_second() {
    let account = Account::paced("hetzner", Pace::Quick);
    create(&account, json!({})).is(201);
    assert_eq!(account.control("inspect", json!({"name": "n1"}))["running"], false);
    account.wait(1);
    assert_eq!(account.control("inspect", json!({"name": "n1"}))["running"], true);
}

#[test]
fn set_rules_loses_a_foreign_rule_that_is_not_written_back() {
    let account = Account::new("hetzner");
    let firewall =
        format!("/v1/firewalls/{}", text(&account.info["controlPlaneFirewall"]["target"]));
    let set_rules =
        |rules| account.post(&format!("{firewall}/actions/set_rules"), json!({"rules": rules}));
    let before = account.ledger("foreign");
    set_rules(account.get(&firewall).is(200)["firewall"]["rules"].clone()).is(201);
    assert_eq!(account.ledger("foreign"), before);
    let host_bits = json!([{"direction": "in", "protocol": "tcp", "port": "22", "source_ips": ["192.0.2.1/24"]}]);
    set_rules(host_bits).refused(422, "host bits");
    set_rules(json!([])).is(201);
    assert_eq!(account.ledger("foreign").len(), before.len() - 1);
}

#[test]
fn a_firewall_drops_what_it_does_not_name() {
    let account = Account::new("hetzner");
    let rule =
        json!({"direction": "in", "protocol": "tcp", "port": "22", "source_ips": ["192.0.2.0/24"]});
    let firewall = account.post("/v1/firewalls", json!({"name": "f", "rules": [rule]})).is(201);
    create(&account, json!({"firewalls": [{"firewall": firewall["firewall"]["id"]}]})).is(201);
    assert!(account.passes("inbound", 22, "192.0.2.9"));
    assert!(!account.passes("inbound", 22, "198.51.100.9"));
    assert!(account.passes("reply", 443, "198.51.100.9"));
    assert!(!account.passes("inbound", 8443, "198.51.100.9"));
    account.control("plant-rule", json!({"name": "n1"}));
    assert!(account.passes("inbound", 8443, "198.51.100.9"));
}
