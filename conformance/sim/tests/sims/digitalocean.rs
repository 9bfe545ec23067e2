use serde_json::{Value, json};

use crate::account::{Account, Reply, text, with};

fn create(account: &Account, changes: Value) -> Reply {
    let usual = json!({"name": "n1", "size": "s-2vcpu-4gb", "image": "ubuntu-24-04-x64", "region": "fra1", "tags": ["geass-cluster:c1"]});
    account.post("/v2/droplets", with(usual, changes))
}

#[test]
fn a_new_droplet_is_missing_from_reads_so_a_repeat_doubles_it() {
    let account = Account::new("digitalocean");
    let droplet = format!("/v2/droplets/{}", create(&account, json!({})).is(202)["droplet"]["id"]);
    let listed =
        || account.get("/v2/droplets?tag_name=geass-cluster:c1").is(200)["meta"]["total"].clone();
    account.get(&droplet).is(404);
    assert_eq!(listed(), 0);
    create(&account, json!({})).is(202);
    account.wait(30);
    assert_eq!(listed(), 2);
    let active = account.get(&droplet).is(200)["droplet"].clone();
    assert_eq!((&active["status"], &active["networks"]["v4"]), (&json!("active"), &json!([])));
    assert_eq!(account.ledger("hazards").len(), 2);
}

#[test]
fn quota_capacity_and_bad_input_differ_only_in_the_message() {
    let account = Account::new("digitalocean");
    create(&account, json!({"tags": ["a=b"]})).refused(422, "Tags may contain");
    create(&account, json!({"size": "s-2vcpu-4gb-amd"}))
        .refused(422, "not available in this region");
    account.get("/v2/droplets?tag_name=a&name=b").refused(422, "combined");
    account.control("quota", json!({"on": true}));
    create(&account, json!({})).refused(422, "droplet limit");
}

#[test]
fn a_firewall_needs_its_tag_first_and_blocks_outbound_by_default() {
    let account = Account::new("digitalocean");
    let rule = json!({"protocol": "tcp", "ports": "all", "sources": {"addresses": ["192.0.2.1"]}});
    let firewall =
        json!({"name": "geass-c1", "tags": ["geass-cluster:c1"], "inbound_rules": [rule]});
    account.post("/v2/firewalls", firewall.clone()).refused(422, "does not exist");
    create(&account, json!({})).is(202);
    assert_eq!(
        account.post("/v2/firewalls", firewall.clone()).is(202)["firewall"]["inbound_rules"][0]["ports"],
        "0"
    );
    account.post("/v2/firewalls", firewall).refused(409, "duplicate name");
    assert!(account.passes("inbound", 22, "192.0.2.1"));
    assert!(!account.passes("outbound", 443, "192.0.2.1"));
}

#[test]
fn attaching_to_the_users_firewall_is_no_change_and_adding_a_rule_is() {
    let account = Account::new("digitalocean");
    let firewall = format!("/v2/firewalls/{}", text(&account.info["sampleSettings"]["firewallId"]));
    let id = create(&account, json!({})).is(202)["droplet"]["id"].clone();
    let before = account.ledger("foreign");
    account.post(&format!("{firewall}/droplets"), json!({"droplet_ids": [id]})).is(204);
    assert_eq!(account.ledger("foreign"), before);
    let rule = json!({"protocol": "udp", "ports": "53", "sources": {"addresses": ["::/0"]}});
    account.post(&format!("{firewall}/rules"), json!({"inbound_rules": [rule]})).is(204);
    assert_ne!(account.ledger("foreign"), before);
}
