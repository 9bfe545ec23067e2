use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};

use crate::account::{Account, NOW, Reply, text, with};

const MEDIUM: &str = "7e000000-0000-4000-8000-000000000003";
const UBUNTU: &str = "7e3b0000-0000-4000-8000-000000000002";

struct Exoscale(Account);

impl Exoscale {
    fn new() -> Self {
        Self(Account::new("exoscale"))
    }

    fn signed(&self, zone: &str, seconds_ahead: u64, call: &str, body: Value) -> Reply {
        let (method, path) = call.split_once(' ').unwrap();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (credentials, expires) = (&self.0.info["credentials"], NOW / 1000 + seconds_ahead);
        let key = hmac::Key::new(hmac::HMAC_SHA256, text(&credentials["apiSecret"]).as_bytes());
        let message = format!("{method} /v2{path}\n{body}\n\n\n{expires}");
        let signature = BASE64_STANDARD.encode(hmac::sign(&key, message.as_bytes()));
        let id = text(&credentials["apiKey"]);
        let request = http::Request::builder()
            .method(method)
            .uri(format!("https://api-{zone}.exoscale.com/v2{path}"))
            .header("content-type", "application/json")
            .header(
                "authorization",
                format!("EXO2-HMAC-SHA256 credential={id},expires={expires},signature={signature}"),
            );
        self.0.send(request, body)
    }

    fn call(&self, call: &str, body: Value) -> Reply {
        self.signed("ch-gva-2", 600, call, body)
    }

    fn get(&self, path: &str) -> Reply {
        self.call(&format!("GET {path}"), Value::Null)
    }

    fn create(&self, changes: Value) -> Reply {
        let usual = json!({
            "name": "n1", "instance-type": {"id": MEDIUM}, "template": {"id": UBUNTU}, "disk-size": 10,
        });
        self.call("POST /instance", with(usual, changes))
    }
}

fn subject(operation: Reply) -> String {
    text(&operation.is(200)["reference"]["id"])
}

#[test]
fn expires_is_a_deadline_and_the_catalogue_proves_no_key() {
    let cloud = Exoscale::new();
    cloud.get("/instance").is(200);
    cloud.signed("ch-gva-2", 0, "GET /instance", Value::Null).refused(403, "signature");
    cloud.0.send(http::Request::get("/v2/instance"), "").refused(403, "Invalid key");
    cloud.0.send(http::Request::get("/v2/instance-type"), "").is(200);
    cloud.get("/organization").refused(403, "role policy");
}

#[test]
fn bad_input_is_refused() {
    let cloud = Exoscale::new();
    cloud.create(json!({"user-data": "#cloud-config"})).refused(400, "bad request");
    cloud.create(json!({"user-data": "A".repeat(32772)})).refused(400, "32768");
    cloud.create(json!({"disk-size": 9})).refused(400, "disk-size");
    cloud.create(json!({"labels": {"team": "7"}})).refused(400, "labels");
    cloud.get("/instance/n1").refused(400, "UUID");
    assert!(cloud.0.billing().is_empty());
}

#[test]
fn an_instance_is_listed_late_in_one_zone_and_counts_after_it_is_gone() {
    let cloud = Exoscale::new();
    let path = format!("/instance/{}", subject(cloud.create(json!({}))));
    assert_eq!(cloud.get("/instance").is(200)["instances"], json!([]));
    assert_eq!(cloud.get(&path).is(200)["state"], "starting");
    cloud.0.wait(40);
    cloud.signed("de-fra-1", 600, &format!("GET {path}"), Value::Null).is(404);
    cloud.call(&format!("DELETE {path}"), Value::Null).is(200);
    for (state, seconds) in [("destroying", 10), ("expunging", 10), ("destroyed", 280)] {
        assert_eq!(cloud.get(&path).is(200)["state"], state);
        cloud.0.wait(seconds);
    }
    cloud.get(&path).is(404);
    assert!(cloud.0.billing().is_empty());
    assert_eq!(cloud.get("/quota").is(200)["quotas"][2]["usage"], 1);
}

#[test]
fn a_stock_out_shows_only_in_the_operation_and_leaves_an_instance() {
    let cloud = Exoscale::new();
    cloud.0.control("stock-out", json!({}));
    let operation = format!("/operation/{}", text(&cloud.create(json!({})).is(200)["id"]));
    assert_eq!(cloud.get(&operation).is(200)["state"], "pending");
    cloud.0.wait(5);
    assert_eq!(cloud.get(&operation).is(200)["reason"], "unavailable");
    assert_eq!(cloud.0.billing(), ["machine n1"]);
}

#[test]
fn a_group_exists_once_its_operation_ends_and_one_egress_rule_closes_the_rest() {
    let cloud = Exoscale::new();
    let id = subject(cloud.call("POST /security-group", json!({"name": "g"})));
    let group = format!("/security-group/{id}");
    cloud.get(&group).is(404);
    cloud.0.wait(1);
    assert_eq!(cloud.get(&group).is(200).get("rules"), None);
    cloud.create(json!({"security-groups": [{"id": id}]})).is(200);
    let passes = |port| cloud.0.passes("outbound", port, "192.0.2.1");
    assert_eq!([443, 25].map(passes), [true, false]);
    assert!(!cloud.0.passes("inbound", 22, "192.0.2.1"));
    let rule = json!({
        "flow-direction": "egress", "protocol": "tcp", "start-port": 53, "end-port": 53,
        "network": "0.0.0.0/0",
    });
    assert_eq!(subject(cloud.call(&format!("POST {group}/rules"), rule)), id);
    cloud.0.wait(1);
    assert_eq!([443, 53].map(passes), [false, true]);
    cloud.call(&format!("DELETE {group}"), Value::Null).refused(409, "in use");
}
