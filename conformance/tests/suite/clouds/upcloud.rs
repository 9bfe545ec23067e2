use std::time::Duration;

use geass_host::model::{ErrorKind, ListRequest};
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn a_password_works_and_a_token_wins_over_it() {
    let by_password = Cloud::with_credentials("upcloud", |info| info["otherCredentials"].clone());
    by_password.create(|_| {}).await.unwrap();
    let wrong = Cloud::with_credentials(
        "upcloud",
        |info| json!({ "username": info["otherCredentials"]["username"], "password": "not-the-password" }),
    );
    assert_eq!(wrong.connection.verify().await.unwrap_err().kind, ErrorKind::Credentials);
    let both = Cloud::with_credentials(
        "upcloud",
        |info| json!({ "token": info["credentials"]["token"], "username": "x", "password": "not-the-password" }),
    );
    both.connection.verify().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn verify_warns_of_low_limits_and_no_credits() {
    let cloud = Cloud::new("upcloud");
    assert!(!cloud.warnings().await.contains("only"));
    assert_says(&cloud.quirk("low-limits").warnings().await, "only 4 CPU cores");
    assert_says(&cloud.warnings().await, "only 2 public IPv4 addresses");
    assert_says(&cloud.quirk("no-credits").warnings().await, "no credits");
    assert_eq!(cloud.create(|_| {}).await.unwrap_err().kind, ErrorKind::Quota);
}

#[tokio::test(start_paused = true)]
async fn prices_come_in_hundredths_and_show_what_a_zone_sells() {
    let cloud = Cloud::new("upcloud");
    cloud.assert_price("de-fra1", "2xCPU-4GB", 0.029761, "EUR").await;
    cloud.assert_price("fi-hel2", "PREMIUM-4xCPU-16GB", 0.1875, "EUR").await;
    for left_out in ["PREMIUM-4xCPU-16GB", "HIMEM-2xCPU-8GB"] {
        assert_eq!(cloud.size("de-fra1", left_out).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_with_no_disk_gets_25_gb() {
    let cloud = Cloud::new("upcloud");
    cloud.create(|request| request.size = "CLOUDNATIVE-2xCPU-4GB".into()).await.unwrap();
    assert_eq!(cloud.control("inspect", json!({ "name": "web" }))["settings"]["diskGb"], "25");
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_outlived_its_server_is_found_with_any_label_key() {
    let cloud = Cloud::new("upcloud");
    let labels = [("a".into(), "1".into()), ("k".repeat(63), "2".into())];
    let machine = cloud.create(|request| request.labels = labels.clone().into()).await.unwrap();
    assert!(labels.iter().all(|(key, value)| machine.labels[key] == *value));
    cloud.delete_in_console(&machine).await;
    cloud.assert_only_its_disk_is_left_and_goes(&machine).await;
}

#[tokio::test(start_paused = true)]
async fn a_disk_whose_labels_were_ignored_is_labelled_after_the_rules_are_written() {
    let cloud = Cloud::new("upcloud");
    let machine = cloud.quirk("disk-labels-ignored").create(|_| {}).await.unwrap();
    let kubelet = json!({
        "name": "web", "traffic": "inbound", "protocol": "tcp", "port": 10250, "address": "203.0.113.9",
    });
    assert_eq!(cloud.control("probe", kubelet)["allowed"], false);
    cloud.delete_in_console(&machine).await;
    cloud.assert_only_its_disk_is_left_and_goes(&machine).await;
}

#[tokio::test(start_paused = true)]
async fn a_disk_that_never_got_labels_goes_with_its_server_and_a_persons_stays() {
    for attached in [0, 1] {
        let cloud = Cloud::new("upcloud");
        cloud.quirk("disk-labels-ignored");
        let (request, mut attempt) = (cloud.request(|_| {}), cloud.connection.new_attempt());
        let made = cloud.connection.create(&request, &mut attempt, async |_| Ok(())).await.unwrap();
        tokio::time::sleep(Duration::from_secs(60)).await;
        let mut listing = ListRequest::new(request.cluster);
        listing.details = false;
        assert!(cloud.connection.list(&listing).await.unwrap()[0].incomplete);
        if attached == 1 {
            cloud.control("attach", json!({ "name": "web" }));
        }
        cloud.delete(&made.machine).await;
        assert_eq!(cloud.billing(), json!([]));
        assert_eq!(cloud.ledger()["foreign"].as_array().unwrap().len(), attached);
    }
}
