use serde_json::{Value, json};

use crate::account::{Reply, text};
use crate::signer::Signer;

fn url(ovh: &Signer, path: &str) -> String {
    format!("https://eu.api.ovh.com/1.0/cloud/project/{}/{path}", ovh.field("serviceName"))
}

fn flavor(ovh: &Signer, region: &str) -> Value {
    let flavors = ovh.read(&url(ovh, &format!("flavor?region={region}"))).is(200);
    flavors.as_array().unwrap().iter().find(|it| it["name"] == ovh.info["size"]).unwrap().clone()
}

fn create(ovh: &Signer, flavor_of: &str) -> Reply {
    let body = json!({
        "name": "geass-abc123-def456-789-n-1", "region": "GRA11",
        "flavorId": flavor(ovh, flavor_of)["id"], "imageId": ovh.info["image"],
    });
    ovh.call("POST", &url(ovh, "instance"), &body)
}

#[test]
fn nothing_stops_a_duplicate_and_ids_belong_to_one_region() {
    let ovh = Signer::new("ovhcloud");
    create(&ovh, "BHS5").refused(400, "Flavor");
    let id = text(&create(&ovh, "GRA11").is(200)["id"]);
    create(&ovh, "GRA11").is(200);
    assert_eq!(ovh.billing(), ["machine n-1", "machine n-1"]);
    ovh.remove(&url(&ovh, &format!("instance/{id}"))).is(200);
    ovh.wait(60);
    ovh.read(&url(&ovh, &format!("instance/{id}"))).is(404);
    assert_eq!(ovh.read(&url(&ovh, "instance")).is(200)[0]["ipAddresses"][0]["version"], 6);
    assert_eq!(
        (&flavor(&ovh, "GRA11")["ram"], &flavor(&ovh, "BHS5")["ram"]),
        (&json!(4), &json!(4096))
    );
}

#[test]
fn a_stock_out_ends_in_an_error_that_bills() {
    let ovh = Signer::new("ovhcloud");
    ovh.control("stock-out", json!({"on": true}));
    assert_eq!(flavor(&ovh, "GRA11")["available"], false);
    let id = text(&create(&ovh, "GRA11").is(200)["id"]);
    ovh.wait(60);
    assert_eq!(ovh.read(&url(&ovh, &format!("instance/{id}"))).is(200)["status"], "ERROR");
    assert_eq!(ovh.billing(), ["machine n-1"]);
}

#[test]
fn quota_and_missing_rights_are_both_403() {
    let mut ovh = Signer::new("ovhcloud");
    ovh.control("quota", json!({"on": true}));
    create(&ovh, "GRA11").refused(403, "Quota");
    ovh.control("read-only", json!({"on": true}));
    let right = "publicCloudProject:apiovh:instance/create";
    create(&ovh, "GRA11").refused(403, right);
    let urn = text(&ovh.read(url(&ovh, "").trim_end_matches('/')).is(200)["iam"]["urn"]);
    let check = format!("https://eu.api.ovh.com/v2/iam/resource/{urn}/authorization/check");
    assert_eq!(
        ovh.call("POST", &check, &json!({"actions": [right]})).is(200)["unauthorizedActions"],
        json!([right])
    );
    ovh.control("revoke", json!({"on": true}));
    ovh.read(&url(&ovh, "instance")).is(401);
    ovh.log_in().refused(401, "invalid_client");
}

#[test]
fn narrow_rights_make_machines_and_a_suspended_project_does_not() {
    let ovh = Signer::new("ovhcloud");
    ovh.control("quirk", json!({"name": "narrow-rights"}));
    ovh.read(&url(&ovh, "quota")).refused(403, "quota/get");
    create(&ovh, "GRA11").is(200);
    ovh.control("quirk", json!({"name": "project-suspended"}));
    create(&ovh, "GRA11").refused(403, "suspended");
}
