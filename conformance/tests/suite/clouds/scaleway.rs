use std::time::Duration;

use geass_host::model::{ErrorKind, MachineRef};
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn verify_does_without_the_projects_name() {
    let cloud = Cloud::new("scaleway");
    assert_says(&cloud.connection.verify().await.unwrap().name, "Project ");
    assert_says(&cloud.warnings().await, "expiry date");
}

#[tokio::test(start_paused = true)]
async fn sizes_leave_out_windows_and_retired_types() {
    let cloud = Cloud::new("scaleway");
    cloud.assert_price("it-mil-1", "PLAY2-NANO", 0.027, "EUR").await;
    let local = cloud.size("fr-par-1", "DEV1-M").await.unwrap();
    assert_eq!((local.memory_mib, local.disk_gb), (4096, 40));
    for left_out in ["POP2-2C-8G-WIN", "START1-S"] {
        assert_eq!(cloud.size("fr-par-1", left_out).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stock_out_at_power_on_leaves_nothing_behind() {
    let cloud = Cloud::new("scaleway");
    cloud.control("stock-out", json!({ "on": true }));
    assert_eq!(cloud.create(|_| {}).await.unwrap_err().kind, ErrorKind::Capacity);
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_block_volume_that_outlived_its_server_is_found_and_deleted() {
    let cloud = Cloud::new("scaleway");
    let machine = cloud.create(|_| {}).await.unwrap();
    cloud.delete_in_console(&machine).await;
    cloud.assert_only_its_disk_is_left_and_goes(&machine).await;
}

#[tokio::test(start_paused = true)]
async fn the_local_volume_that_a_stopped_server_leaves_is_deleted() {
    let cloud = Cloud::new("scaleway");
    cloud.control("fail-late", json!({}));
    let machine = cloud.create(|request| request.size = "DEV1-M".into()).await.unwrap();
    tokio::time::sleep(Duration::from_secs(300)).await;
    cloud.connection.delete(&MachineRef::new(&machine.id, "prod".parse().unwrap())).await.unwrap();
    cloud.assert_only_its_disk_is_left_and_goes(&machine).await;
}

#[tokio::test(start_paused = true)]
async fn a_block_root_volume_has_30_gb_however_the_image_is_named() {
    let by_label = Cloud::new("scaleway");
    by_label.create(|_| {}).await.unwrap();
    let creates = by_label.wire.writes.lock().unwrap().clone();
    let create = creates.iter().find(|it| it.url.ends_with("/servers")).unwrap();
    let body: serde_json::Value = serde_json::from_slice(&create.body).unwrap();
    let by_id = Cloud::new("scaleway");
    by_id.create(|request| request.image = body["image"].as_str().map(Into::into)).await.unwrap();
    assert_eq!([by_label, by_id].map(|cloud| cloud.inspect()["diskGb"].take()), [30, 30]);
}
