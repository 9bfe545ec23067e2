use geass_host::model::ErrorKind;
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn the_dry_run_names_a_missing_action_and_makes_nothing() {
    let cloud = Cloud::new("aws");
    assert_eq!(cloud.warnings().await, "");
    assert_eq!(cloud.billing(), json!([]));
    cloud.control("read-only", json!({ "on": true }));
    assert_says(&cloud.warnings().await, "ec2:RunInstances");
}

#[tokio::test(start_paused = true)]
async fn a_temporary_key_works_only_with_its_session_token() {
    let cloud = Cloud::with_credentials("aws", |info| info["temporaryCredentials"].clone());
    assert_says(&cloud.warnings().await, "temporary");
    cloud.create(|_| {}).await.unwrap();

    let cloud = Cloud::with_credentials("aws", |info| {
        let mut credentials = info["temporaryCredentials"].clone();
        credentials["sessionToken"] = "".into();
        credentials
    });
    assert_eq!(cloud.connection.verify().await.unwrap_err().kind, ErrorKind::Credentials);
}

#[tokio::test(start_paused = true)]
async fn sizes_leave_out_old_metal_and_huge_types() {
    let cloud = Cloud::new("aws");
    assert_eq!(cloud.size("eu-north-1", "t2.micro").await.unwrap().vcpus, 1);
    for size in ["m3.large", "a1.metal", "m6i.16xlarge"] {
        assert_eq!(cloud.size("eu-north-1", size).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_type_that_only_starts_with_t_gets_no_credit_option() {
    Cloud::new("aws").create(|request| request.size = "trn1.2xlarge".into()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_refusal_says_what_to_change() {
    let cloud = Cloud::new("aws");
    let no_vpc = cloud.create(|request| request.region = Some("us-west-2".into())).await;
    assert_says(&no_vpc.unwrap_err().message, "setting subnetId");
    let error =
        cloud.quirk("no-spot-role").create(|request| request.spot = true).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Permission);
    assert_says(&error.message, "create-service-linked-role");
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_cannot_delete_a_group_fails_only_the_removal() {
    let message = Cloud::new("aws").quirk("no-group-deletion").refused_removal().await;
    assert_says(&message, "allow ec2:DeleteSecurityGroup");
}

#[tokio::test(start_paused = true)]
async fn the_provider_id_has_the_zone() {
    let machine = Cloud::new("aws").create(|_| {}).await.unwrap();
    let id = machine.id.strip_prefix("eu-north-1/").unwrap();
    assert_eq!(machine.provider_id, Some(format!("aws:///eu-north-1a/{id}")));
}
