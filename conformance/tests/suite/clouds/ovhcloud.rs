use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_host::model::ErrorKind;
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn verify_warns_of_rights_quota_and_a_suspended_project() {
    let cloud = Cloud::new("ovhcloud");
    assert_eq!(cloud.warnings().await, "");
    cloud.control("read-only", json!({ "on": true }));
    assert_says(&cloud.warnings().await, "apiovh:instance/create");
    cloud.control("quota", json!({ "on": true }));
    assert_says(&cloud.warnings().await, "quota in GRA11 is used up");
    assert_says(&cloud.quirk("project-suspended").warnings().await, "is suspended");
    assert_says(&cloud.quirk("narrow-rights").warnings().await, "quota/get");
}

#[tokio::test(start_paused = true)]
async fn sizes_are_linux_flavors_with_prices_and_either_unit_of_memory() {
    let cloud = Cloud::new("ovhcloud");
    cloud.assert_price("GRA11", "b3-8", 0.0465, "EUR").await;
    for region in ["GRA11", "BHS5"] {
        assert_eq!(cloud.size(region, "b3-8").await.unwrap().memory_mib, 8192);
        assert_eq!(cloud.size(region, "win-b2-7").await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stock_out_makes_no_failed_instance() {
    let cloud = Cloud::new("ovhcloud");
    cloud.control("stock-out", json!({ "on": true }));
    assert_eq!(cloud.create(|_| {}).await.unwrap_err().kind, ErrorKind::Capacity);
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn user_data_is_encoded_when_the_setting_says_so() {
    let cloud = Cloud::new("ovhcloud");
    let encode = [("userDataBase64".into(), "true".into())];
    cloud.create(|request| request.settings = encode.into()).await.unwrap();
    let held = cloud.control("inspect", json!({ "name": "web" }));
    let decoded = STANDARD.decode(held["userData"].as_str().unwrap()).unwrap();
    assert!(decoded.starts_with(b"#cloud-config"));
}
