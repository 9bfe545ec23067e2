use std::time::Duration;

use geass_host::model::{Arch, ErrorKind, ListRequest, State};
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn verify_names_the_missing_actions_or_says_that_it_cannot() {
    let cloud = Cloud::new("azure");
    let warnings = cloud.warnings().await;
    assert_says(&warnings, "AADSTS7000222");
    assert!(!warnings.contains("lacks"), "{warnings}");
    cloud.control("read-only", json!({ "on": true }));
    assert_says(&cloud.warnings().await, "Microsoft.Compute/virtualMachines/write");
    cloud.control("read-only", json!({ "on": false }));
    assert_says(&cloud.quirk("narrow-role").warnings().await, "could not be checked");
    assert!(cloud.quirk("group-deleted").connection.verify().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn sizes_have_the_linux_price_and_the_subscriptions_restrictions() {
    let cloud = Cloud::new("azure");
    cloud.assert_price("westeurope", "Standard_D2s_v5", 0.115, "USD").await;
    assert!(!cloud.size("westeurope", "Standard_M8ms").await.unwrap().available);
    assert!(cloud.size("westeurope", "Standard_D4s_v5").await.unwrap().available);
}

#[tokio::test(start_paused = true)]
async fn sizes_are_the_same_from_skus_and_from_the_older_list() {
    let cloud = Cloud::new("azure");
    for _with_skus_then_without in 0..2 {
        for (id, arch) in [
            ("Standard_D2ps_v5", Arch::Arm64),
            ("Standard_D2_v2_Promo", Arch::Amd64),
            ("Standard_E8-2s_v3", Arch::Amd64),
        ] {
            let size = cloud.size("westeurope", id).await.unwrap();
            assert_eq!((size.arch, size.vcpus), (arch, 2), "{id}");
        }
        cloud.quirk("narrow-role");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_subnet_leaves_no_address() {
    let cloud = Cloud::new("azure");
    let error = cloud.quirk("no-subnet-join").create(|_| {}).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Permission);
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn what_a_refused_create_leaves_is_listed_and_then_used() {
    let cloud = Cloud::new("azure");
    cloud.control("quota", json!({ "on": true }));
    assert_says(&cloud.create(|_| {}).await.unwrap_err().message, "listed as machine web");
    let listed = cloud.connection.list(&ListRequest::new("prod".parse().unwrap())).await.unwrap();
    assert_eq!((&*listed[0].id, listed[0].state), ("web", State::Terminating));

    cloud.control("quota", json!({ "on": false }));
    tokio::time::sleep(Duration::from_secs(15)).await;
    cloud.create(|_| {}).await.unwrap();
    assert_eq!(cloud.billing().as_array().unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_machine_needs_no_ssh_key() {
    Cloud::new("azure").create(|request| request.authorized_keys.clear()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_role_that_cannot_delete_a_group_is_told_and_fails_only_the_removal() {
    const ACTION: &str = "Microsoft.Network/networkSecurityGroups/delete";
    let cloud = Cloud::new("azure");
    assert_says(&cloud.quirk("no-group-deletion").warnings().await, ACTION);
    assert_says(&cloud.refused_removal().await, ACTION);
}

#[tokio::test(start_paused = true)]
async fn the_provider_id_has_the_resource_group_in_lower_case() {
    let cloud = Cloud::with_credentials("azure", |info| {
        let mut credentials = info["credentials"].clone();
        credentials["resourceGroup"] = "Geass-Machines".into();
        credentials
    });
    assert_eq!(
        cloud.create(|_| {}).await.unwrap().provider_id.unwrap(),
        "azure:///subscriptions/44444444-cccc-4ccc-8ccc-444444444444/resourceGroups/geass-machines\
         /providers/Microsoft.Compute/virtualMachines/web"
    );
}
