use geass_host::model::{CreateRequest, ErrorKind};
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

#[tokio::test(start_paused = true)]
async fn a_full_firewall_names_the_tag_with_which_it_takes_any_number() {
    let cloud = Cloud::new("digitalocean");
    let info = cloud.wire.simulation.info();
    let id = info["sampleSettings"]["firewallId"].as_str().unwrap();
    let create = async |name: &str| {
        let change = |request: &mut CreateRequest| {
            request.name = name.parse().unwrap();
            request.settings.insert("firewallId".into(), id.into());
        };
        cloud.create(change).await
    };
    cloud.control("crowd-firewall", json!({}));
    create("tenth").await.unwrap();
    let tag = format!("geass-firewall-id:{id}");
    assert_says(&create("web").await.unwrap_err().message, &tag);

    let token = info["credentials"]["token"].as_str().unwrap();
    let apply = http::Request::post(format!("https://api.digitalocean.com/v2/firewalls/{id}/tags"))
        .header("authorization", format!("Bearer {token}"))
        .header("content-type", "application/json");
    assert_eq!(cloud.wire.handle(apply, json!({ "tags": [tag] }).to_string().into()).status(), 204);
    create("web").await.unwrap();
    assert_eq!(cloud.inspect()["settings"]["firewallId"], id);
}

#[tokio::test(start_paused = true)]
async fn outbound_rules_do_not_depend_on_port_zero() {
    Cloud::new("digitalocean").quirk("no-port-zero").create(|_| {}).await.unwrap();
}
