use geass_host::model::ErrorKind;
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn verify_names_a_missing_permission_and_a_refused_address() {
    let cloud = Cloud::new("vultr");
    assert_eq!(cloud.warnings().await, "");
    cloud.control("read-only", json!({ "on": true }));
    assert_says(&cloud.warnings().await, "lacks the permission provisioning");
    let error = cloud.quirk("address-not-allowed").connection.verify().await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Credentials);
    assert_says(&error.message, "Unauthorized IP address");
    assert_says(&error.message, "access control list");
}

#[tokio::test(start_paused = true)]
async fn an_hour_is_a_672nd_of_the_regions_month() {
    let cloud = Cloud::new("vultr");
    cloud.assert_price("fra", "vc2-2c-4gb", 20.0 / 672.0, "USD").await;
    cloud.assert_price("sao", "vc2-2c-4gb", 30.0 / 672.0, "USD").await;
    cloud.assert_price("ewr", "vc2-1c-0.5gb", 3.5 / 672.0, "USD").await;
    assert!(!cloud.size("fra", "vc2-6c-16gb").await.unwrap().available);
    for left_out in ["vc2-1c-0.5gb-v6", "vc2-1c-0.5gb"] {
        assert_eq!(cloud.size("fra", left_out).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn the_spending_limit_is_a_quota() {
    let error = Cloud::new("vultr").quirk("monthly-fee-limit").create(|_| {}).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Quota);
}

#[tokio::test(start_paused = true)]
async fn a_user_who_may_deploy_and_not_destroy_is_warned() {
    let cloud = Cloud::new("vultr");
    assert_says(&cloud.quirk("deploy-only").warnings().await, "permission subscriptions");
}
