use geass_host::model::ErrorKind;
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn verify_names_each_missing_scope() {
    let cloud = Cloud::new("linode");
    let warnings = cloud.warnings().await;
    assert_says(&warnings, "Without account:read_only");
    assert!(!warnings.contains("lacks"), "{warnings}");
    cloud.control("read-only", json!({ "on": true }));
    assert_says(&cloud.warnings().await, "lacks the scope linodes:read_write");
    assert_says(&cloud.warnings().await, "lacks the scope firewall:read_write");
}

#[tokio::test(start_paused = true)]
async fn verify_reads_the_account_when_the_token_may() {
    let cloud = Cloud::new("linode");
    assert_eq!(cloud.quirk("all-scopes").warnings().await, "");
    assert_says(&cloud.quirk("account-backups").warnings().await, "billed for backups");
    assert_says(&cloud.quirk("linode-interfaces-only").warnings().await, "will be refused");
    assert_says(&cloud.quirk("restricted-user").warnings().await, "restricted");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_says_what_to_change() {
    let cloud = Cloud::new("linode");
    let error = cloud.create(|request| request.region = Some("ap-west".into())).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert_says(&error.message, "lacks Metadata");
    let error = cloud.quirk("linode-interfaces-only").create(|_| {}).await.unwrap_err();
    assert_says(&error.message, "interfaces_for_new_linodes to anything");
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn sizes_have_the_regions_price_and_only_what_it_sells() {
    let cloud = Cloud::new("linode");
    cloud.assert_price("eu-west", "g6-standard-2", 0.036, "USD").await;
    cloud.assert_price("id-cgk", "g6-standard-2", 0.043, "USD").await;
    assert_eq!(cloud.size("us-ord", "g7-premium-2").await.unwrap().disk_gb, 80);
    assert_eq!(cloud.size("eu-west", "g7-premium-2").await, None);
    assert_eq!(cloud.size("eu-west", "g1-gpu-rtx6000-1").await, None);
}

#[tokio::test(start_paused = true)]
async fn a_key_too_long_for_a_tag_comes_back() {
    let (key, value) = ("k".repeat(63), "v".repeat(63));
    let labels = [(key.clone(), value.clone())];
    let machine = Cloud::new("linode").create(|request| request.labels = labels.into()).await;
    assert_eq!(machine.unwrap().labels[&key], value);
}
