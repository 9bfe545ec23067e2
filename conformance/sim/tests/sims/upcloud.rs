use serde_json::{Value, json};

use crate::account::{Account, Reply, text, with};

fn create(account: &Account, changes: Value) -> Reply {
    let disk = json!({"action": "clone", "storage": account.info["image"], "title": "root", "size": 80, "tier": "maxiops"});
    let interface = json!({"type": "public", "ip_addresses": {"ip_address": [{"family": "IPv4"}]}});
    let usual = json!({
        "zone": "de-fra1", "title": "n1", "hostname": "n1", "plan": "2xCPU-4GB", "metadata": "yes", "firewall": "on",
        "storage_devices": {"storage_device": [disk]}, "networking": {"interfaces": {"interface": [interface]}},
    });
    account.post("/1.3/server", json!({"server": with(usual, changes)}))
}

fn started(account: &Account, changes: Value) -> String {
    let uuid = text(&create(account, changes).is(202)["server"]["uuid"]);
    account.wait(30);
    format!("/1.3/server/{uuid}")
}

fn set_rules(account: &Account, server: &str, rules: Value) -> Reply {
    account.json(
        "PUT",
        &format!("{server}/firewall_rule"),
        json!({"firewall_rules": {"firewall_rule": rules}}),
    )
}

#[test]
fn only_a_stopped_server_goes_and_its_storage_stays_unless_named() {
    for (query, left) in [("", vec!["disk "]), ("?storages=1&backups=delete", vec![])] {
        let account = Account::new("upcloud");
        let server = started(&account, json!({}));
        let stopping =
            account.post(&format!("{server}/stop"), json!({"stop_server": {"stop_type": "hard"}}));
        assert_eq!(stopping.is(200)["server"]["state"], "started");
        account.delete(&format!("{server}{query}")).refused(409, "SERVER_STATE_ILLEGAL");
        account.wait(20);
        account.delete(&format!("{server}{query}")).is(204);
        account.get(&server).refused(404, "SERVER_NOT_FOUND");
        assert_eq!(account.billing(), left);
        assert_eq!(account.ledger("hazards").len(), usize::from(query.contains("backups")));
    }
}

#[test]
fn a_final_drop_cuts_off_replies_unless_they_are_let_in() {
    let account = Account::new("upcloud");
    let server = started(&account, json!({}));
    let drop = json!({"action": "drop", "direction": "in"});
    set_rules(&account, &server, json!([drop])).is(204);
    assert!(account.passes("outbound", 443, "192.0.2.1"));
    assert!(!account.passes("reply", 443, "192.0.2.1"));
    let replies = json!({
        "action": "accept", "direction": "in", "family": "IPv4", "protocol": "tcp",
        "destination_port_start": "32768", "destination_port_end": "60999",
    });
    set_rules(&account, &server, json!([replies, drop])).is(204);
    assert!(account.passes("reply", 443, "192.0.2.1"));
    assert!(!account.passes("inbound", 80, "192.0.2.1"));
    account.control("busy", json!({"name": "n1", "ms": 1000}));
    set_rules(&account, &server, json!([])).refused(409, "maintenance");
}

#[test]
fn rules_do_nothing_while_the_firewall_is_off() {
    let account = Account::new("upcloud");
    let server = started(&account, json!({"firewall": null}));
    set_rules(&account, &server, json!([{"action": "drop", "direction": "in"}])).is(204);
    assert!(account.passes("inbound", 80, "192.0.2.1"));
    assert_eq!(account.ledger("hazards").len(), 1);
}

#[test]
fn bad_input_is_refused_with_the_vendors_codes() {
    let account = Account::new("upcloud");
    create(&account, json!({"metadata": null})).refused(409, "METADATA_DISABLED_ON_CLOUD-INIT");
    create(&account, json!({"hostname": "N1"})).refused(400, "HOSTNAME_INVALID");
    create(&account, json!({"labels": {"label": [{"key": "k", "value": ""}]}}))
        .refused(400, "LABEL_INVALID");
    account.get("/1.3/server/invalid").refused(400, "SERVER_INVALID");
    assert!(account.billing().is_empty());
}
