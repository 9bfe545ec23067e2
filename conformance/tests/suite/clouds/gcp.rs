use std::time::Duration;

use geass_host::model::{Deletion, ErrorKind, MachineRef, State};
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn verify_names_the_missing_permissions_or_says_that_it_cannot() {
    let cloud = Cloud::new("gcp");
    assert_eq!(cloud.warnings().await, "");
    assert_says(&cloud.quirk("no-firewall-role").warnings().await, "compute.firewalls.create");
    assert_says(&cloud.quirk("resource-manager-off").warnings().await, "could not be checked");
    cloud.control("quota", json!({ "on": true }));
    assert_says(&cloud.warnings().await, "is used up");
}

#[tokio::test(start_paused = true)]
async fn without_the_firewall_role_a_machine_needs_a_setting() {
    let cloud = Cloud::new("gcp");
    let error = cloud.quirk("no-firewall-role").create(|_| {}).await.unwrap_err();
    assert_says(&error.message, "compute.firewalls.create");
    assert_eq!(cloud.billing(), json!([]));
    let skip = [("skipFirewall".into(), "true".into())];
    cloud.create(|request| request.settings = skip.into()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_reason_for_a_late_failure_outlives_the_instance() {
    let cloud = Cloud::new("gcp");
    cloud.control("fail-late", json!({}));
    let made = cloud.create(|_| {}).await.unwrap();
    tokio::time::sleep(Duration::from_secs(200)).await;
    let machine = cloud.connection.get(&MachineRef::new(&made.id, "prod".parse().unwrap())).await;
    let machine = machine.unwrap();
    assert_eq!((machine.state, machine.failure.unwrap().kind), (State::Gone, ErrorKind::Capacity));
}

#[tokio::test(start_paused = true)]
async fn sizes_leave_out_obsolete_types() {
    let cloud = Cloud::new("gcp");
    assert_eq!(cloud.size("europe-west4-a", "n1-standard-2").await.unwrap().memory_mib, 7680);
    assert_eq!(cloud.size("europe-west4-a", "n1-standard-1-d").await, None);
}

#[tokio::test(start_paused = true)]
async fn verify_names_what_a_custom_role_leaves_out() {
    let warnings = Cloud::new("gcp").quirk("custom-role").warnings().await;
    for missing in
        ["disks.setLabels", "globalOperations.get", "machineTypes.list", "subnetworks.get"]
    {
        assert_says(&warnings, missing);
    }
}

#[tokio::test(start_paused = true)]
async fn every_series_boots_from_an_ssd_that_it_takes() {
    for (size, disk) in [
        ("n1-standard-2", "pd-balanced"),
        ("n2-standard-4", "pd-balanced"),
        ("c4a-standard-2", "hyperdisk-balanced"),
    ] {
        let cloud = Cloud::new("gcp");
        cloud.create(|request| request.size = size.into()).await.unwrap();
        assert_eq!(cloud.inspect()["settings"]["diskType"], disk);
    }
}

#[tokio::test(start_paused = true)]
async fn a_removal_names_the_permission_that_it_lacks() {
    let cloud = Cloud::new("gcp");
    let machine = cloud.create_behind_firewall().await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    cloud.delete(&machine).await;
    let request = cloud.quirk("no-firewall-role").firewall_request(&[]);
    let error = cloud.connection.remove_firewall(&request).await.unwrap_err();
    assert_says(&error.message, "compute.firewalls.delete");
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_lost_its_labels_still_holds_its_firewall() {
    let cloud = Cloud::new("gcp");
    cloud.create_behind_firewall().await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    cloud.control("disown", json!({ "name": "web" }));
    let removal = cloud.connection.remove_firewall(&cloud.firewall_request(&[])).await;
    assert_eq!(removal, Ok(Deletion::InProgress));
}

#[tokio::test(start_paused = true)]
async fn the_provider_id_has_the_project_and_the_zone() {
    let machine = Cloud::new("gcp").create(|_| {}).await.unwrap();
    assert_eq!(machine.provider_id.unwrap(), "gce://geass-simulation/europe-west4-a/web");
}

#[tokio::test(start_paused = true)]
async fn a_rule_is_not_deleted_before_the_one_that_an_abandoned_call_inserted_filters() {
    let cloud = Cloud::new("gcp");
    cloud.create_behind_firewall().await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    let wider = cloud.firewall_request(&["22-23"]);
    let apply = || cloud.connection.apply_firewall(&wider);
    tokio::time::timeout(Duration::from_secs(1), apply()).await.unwrap_err();

    let ssh = json!({
        "name": "web", "traffic": "inbound", "protocol": "tcp", "port": 22, "address": "192.0.2.10",
    });
    let watch = async {
        while cloud.control("probe", ssh.clone())["allowed"] == true {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::select! {
        applied = apply() => applied.unwrap(),
        () = watch => panic!("SSH was closed"),
    }
}
