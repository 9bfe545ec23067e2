use geass_host::model::ErrorKind;
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn verify_warns_of_the_limit_a_lock_and_a_missing_scope() {
    let cloud = Cloud::new("digitalocean");
    assert_eq!(cloud.warnings().await.lines().count(), 1);
    cloud.control("quota", json!({ "on": true }));
    assert_says(&cloud.warnings().await, "its limit is");
    assert_says(&cloud.quirk("locked").warnings().await, "status is locked");
    assert_says(&cloud.quirk("no-account-scope").warnings().await, "account:read");
}

#[tokio::test(start_paused = true)]
async fn sizes_are_the_regions_own_and_have_no_gpu() {
    let cloud = Cloud::new("digitalocean");
    cloud.assert_price("nyc3", "s-2vcpu-4gb-amd", 0.04167, "USD").await;
    assert_eq!(cloud.size("fra1", "s-2vcpu-4gb-amd").await, None);
    assert_eq!(cloud.size("fra1", "gpu-h100x1-80gb").await, None);
    assert!(!cloud.size("fra1", "c-4").await.unwrap().available);
}

#[tokio::test(start_paused = true)]
async fn no_droplet_is_made_that_would_be_lost_or_left_open() {
    let cloud = Cloud::new("digitalocean");
    let gpu = cloud.create(|request| request.size = "gpu-h100x1-80gb".into()).await;
    let missing = [("firewallId".into(), "00000000-0000-4000-8000-00000000dead".into())];
    let open = cloud.create(|request| request.settings = missing.into()).await;
    assert_eq!([gpu, open].map(|it| it.unwrap_err().kind), [ErrorKind::Invalid; 2]);
    assert_eq!(cloud.billing(), json!([]));
}
