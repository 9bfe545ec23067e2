use serde_json::{Value, json};

use crate::account::{text, with};
use crate::signer::{Signer, form};

const INSTANCES: &str = "zones/europe-west4-a/instances";

fn url(path: &str) -> String {
    format!("https://compute.googleapis.com/compute/v1/projects/geass-simulation/{path}")
}

fn instance() -> Value {
    let image = "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64";
    json!({
        "name": "n1", "machineType": "zones/europe-west4-a/machineTypes/e2-standard-2",
        "labels": {"geass-node": "n1"}, "tags": {"items": ["geass-c1"]},
        "disks": [{"boot": true, "initializeParams": {"sourceImage": image}}],
        "networkInterfaces": [{"accessConfigs": [{"type": "ONE_TO_ONE_NAT"}]}],
    })
}

#[test]
fn an_assertion_needs_its_signature_and_a_good_clock() {
    let mut gcp = Signer::new("gcp");
    let good = gcp.assertion();
    gcp.skew = 600;
    gcp.log_in().refused(400, "reasonable timeframe");
    let forged = format!(
        "{}.{}",
        good.rsplit_once('.').unwrap().0,
        gcp.assertion().rsplit_once('.').unwrap().1
    );
    gcp.trade(&forged).refused(400, "Invalid JWT Signature.");
    gcp.skew = 0;
    gcp.log_in().is(200);
    gcp.control("throttle", json!({"ms": 1000}));
    gcp.read(&url("zones")).refused(403, "rateLimitExceeded");
    gcp.control("expire-tokens", json!({}));
    gcp.read(&url("zones")).refused(401, "authError");
}

#[test]
fn permissions_can_be_tested() {
    let gcp = Signer::new("gcp");
    gcp.control("read-only", json!({"on": true}));
    let test = "https://cloudresourcemanager.googleapis.com/v1/projects/geass-simulation:testIamPermissions";
    let asked = json!({"permissions": ["compute.firewalls.create", "compute.firewalls.get"]});
    assert_eq!(
        gcp.call("POST", test, &asked).is(200),
        json!({"permissions": ["compute.firewalls.get"]})
    );
    gcp.call("POST", &url(INSTANCES), &instance()).refused(403, "compute.instances.create");
    gcp.control("read-only", json!({"on": false}));
    gcp.control("quirk", json!({"name": "no-firewall-role"}));
    gcp.call("POST", &url(INSTANCES), &instance()).is(200);
    gcp.remove(&url("global/firewalls/my-rule")).refused(403, "compute.firewalls.delete");
    gcp.control("quirk", json!({"name": "resource-manager-off"}));
    gcp.call("POST", test, &asked).refused(403, "accessNotConfigured");
}

#[test]
fn a_stock_out_fails_inside_the_operation_and_a_request_id_swallows_the_retry() {
    let gcp = Signer::new("gcp");
    gcp.control("stock-out", json!({"on": true}));
    let insert = url(&format!("{INSTANCES}?requestId=11111111-1111-4111-8111-111111111111"));
    let operation = gcp.call("POST", &insert, &instance()).is(200);
    gcp.read(&url(&format!("{INSTANCES}/n1"))).refused(200, "PROVISIONING");
    gcp.wait(7);
    gcp.read(&url(&format!("{INSTANCES}/n1"))).refused(404, "notFound");
    let filter = form(&[("filter", &format!("targetLink = {}", operation["targetLink"]))]);
    gcp.read(&url(&format!("zones/europe-west4-a/operations?{filter}")))
        .refused(200, "POOL_EXHAUSTED");
    gcp.control("stock-out", json!({"on": false}));
    assert_eq!(gcp.call("POST", &insert, &instance()).is(200)["name"], operation["name"]);
    assert!(gcp.billing().is_empty());
}

#[test]
fn a_disk_stays_without_auto_delete() {
    let gcp = Signer::new("gcp");
    gcp.call("POST", &url(INSTANCES), &with(instance(), json!({"labels": {"a": "Big"}})))
        .refused(400, "Label");
    gcp.call("POST", &url(INSTANCES), &instance()).is(200);
    gcp.call("POST", &url(INSTANCES), &instance()).refused(409, "alreadyExists");
    assert!(gcp.has_hazard("OS Login"));
    gcp.remove(&url(&format!("{INSTANCES}/n1"))).is(200);
    gcp.wait(60);
    assert_eq!(gcp.billing(), ["disk "]);
    gcp.remove(&url("zones/europe-west4-a/disks/n1")).is(200);
    gcp.wait(5);
    assert!(gcp.billing().is_empty());
}

#[test]
fn an_empty_source_means_everyone() {
    let gcp = Signer::new("gcp");
    gcp.call("POST", &url(INSTANCES), &instance()).is(200);
    let rule = json!({
        "name": "geass-c1", "targetTags": ["geass-c1"], "sourceRanges": ["192.0.2.1"],
        "allowed": [{"IPProtocol": "tcp", "ports": ["10250"]}],
    });
    gcp.call("POST", &url("global/firewalls"), &rule).is(200);
    let patch =
        || gcp.call("PATCH", &url("global/firewalls/geass-c1"), &json!({"sourceRanges": []}));
    patch().refused(400, "resourceNotReady");
    assert!(!gcp.passes("inbound", 10_250, "192.0.2.1"), "the insert has not ended");
    gcp.wait(4);
    assert!(
        gcp.passes("inbound", 10_250, "192.0.2.1") && !gcp.passes("inbound", 10_250, "192.0.2.2")
    );
    assert!(gcp.passes("inbound", 22, "192.0.2.2"), "the default network lets everyone's SSH in");
    patch().is(200);
    assert!(gcp.passes("inbound", 10_250, "192.0.2.2") && gcp.has_hazard("everyone"));
}

#[test]
fn listings_are_filtered_and_paged() {
    let gcp = Signer::new("gcp");
    gcp.control("plant", json!({"cluster": "c1", "name": "n1", "count": 5}));
    gcp.control("populate", json!({"cluster": "c1", "count": 6}));
    let list = |filter: &str, token: &str| {
        gcp.read(&url(&format!(
            "aggregated/instances?{}",
            form(&[("filter", filter), ("pageToken", token)])
        )))
    };
    let ours = r#"(labels.geass-managed = "true") (labels.geass-cluster = "c1")"#;
    let last = list(ours, &text(&list(ours, "").is(200)["nextPageToken"])).is(200);
    assert_eq!(last["items"]["zones/europe-west4-a"]["instances"].as_array().unwrap().len(), 1);
    assert_eq!(last["items"]["zones/us-central1-b"]["warning"]["code"], "NO_RESULTS_ON_PAGE");
    list("(name = a) (name eq b)", "").refused(400, "filter");
}

#[test]
fn a_source_tag_stands_for_private_addresses_and_the_default_network_trusts_itself() {
    let gcp = Signer::new("gcp");
    gcp.call("POST", &url(INSTANCES), &instance()).is(200);
    assert!(gcp.passes_from_itself(9100)[0]);
    for rule in [
        json!({"name": "a", "priority": 65_000, "denied": [{"IPProtocol": "all"}]}),
        json!({"name": "b", "sourceTags": ["geass-c1"], "allowed": [{"IPProtocol": "tcp", "ports": ["80"]}]}),
    ] {
        gcp.call("POST", &url("global/firewalls"), &rule).is(200);
    }
    gcp.wait(4);
    assert_eq!([80, 9100].map(|port| gcp.passes_from_itself(port)), [[true, false], [false; 2]]);
    gcp.remove(&url("global/firewalls/a")).is(200);
    assert_eq!(gcp.ledger("firewalls"), ["global/firewalls/b"]);
}
