use std::collections::BTreeSet;
use std::time::Duration;

use geass_host::model::{ErrorKind, MachineRef};
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn a_lost_policy_is_not_a_machine_that_is_gone() {
    let cloud = Cloud::new("oci");
    assert_says(&cloud.warnings().await, "manage network-security-groups");
    let made = cloud.create(|_| {}).await.unwrap();
    tokio::time::sleep(Duration::from_secs(300)).await;
    let (connection, cluster) = (&cloud.quirk("policy-lost").connection, "prod".parse().unwrap());
    let reference = MachineRef::new(&made.id, cluster);
    assert_eq!(connection.get(&reference).await.unwrap_err().kind, ErrorKind::Permission);
    assert_eq!(connection.delete(&reference).await.unwrap_err().kind, ErrorKind::Permission);
    assert_says(&connection.verify().await.unwrap_err().message, "manage instance-family");
}

#[tokio::test(start_paused = true)]
async fn sizes_count_vcpus_and_any_point_of_a_flex_range_can_be_made() {
    let cloud = Cloud::new("oci");
    let vcpus = async |id| cloud.size("eu-frankfurt-1", id).await.map(|size| size.vcpus);
    assert_eq!(vcpus("VM.Standard.E4.Flex:2:8").await, Some(4));
    assert_eq!(vcpus("VM.Standard.A1.Flex:2:8").await, Some(2));
    assert_eq!((vcpus("BM.Standard2.52").await, vcpus("VM.GPU3.1").await), (None, Some(12)));
    let unlisted = "VM.Standard.E4.Flex:3:7";
    assert_eq!(
        cloud.create(|request| request.size = unlisted.into()).await.unwrap().size,
        unlisted
    );
}

#[tokio::test(start_paused = true)]
async fn a_stock_out_tries_each_domain_once_with_a_token_of_its_own() {
    let cloud = Cloud::new("oci");
    cloud.control("stock-out", json!({ "on": true }));
    assert_eq!(cloud.create(|_| {}).await.unwrap_err().kind, ErrorKind::Capacity);
    let writes = cloud.wire.writes.lock().unwrap();
    let tokens: BTreeSet<_> = writes.iter().map(|it| it.header("opc-retry-token")).collect();
    assert_eq!((writes.len(), tokens.len()), (3, 3));
    for (write, number) in writes.iter().zip(1..) {
        assert_says(&String::from_utf8_lossy(&write.body), &format!("AD-{number}"));
    }
}

#[tokio::test(start_paused = true)]
async fn more_labels_than_an_instance_takes_are_refused() {
    let labels = (0..7).map(|number| (format!("key{number}"), "value".into())).collect();
    let error = Cloud::new("oci").create(|request| request.labels = labels).await.unwrap_err();
    assert_says(&error.message, "give fewer labels");
}

#[tokio::test(start_paused = true)]
async fn the_policy_for_availability_domains_is_spelt_out() {
    const POLICY: &str = "Allow group geass to inspect compartments in tenancy";
    let cloud = Cloud::new("oci");
    assert_says(&cloud.quirk("no-inspect").warnings().await, POLICY);
    assert_says(&cloud.create(|_| {}).await.unwrap_err().message, POLICY);
}

#[tokio::test(start_paused = true)]
async fn without_the_policy_for_groups_a_machine_needs_a_setting() {
    let cloud = Cloud::new("oci");
    let error = cloud.quirk("no-group-policy").create_behind_firewall().await.unwrap_err();
    assert_eq!((error.kind, cloud.billing()), (ErrorKind::Permission, json!([])));
    assert_says(&error.message, "Allow group geass to manage network-security-groups");

    // An existing machine has no group, so there is nothing to change or remove.
    let request = cloud.firewall_request(&["22"]);
    cloud.connection.apply_firewall(&request).await.unwrap();
    let skipping = cloud.create(|create| {
        create.firewall = Some(request.firewall.clone());
        create.settings.insert("skipFirewall".into(), "true".into());
    });
    skipping.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_provider_id_is_the_ocid() {
    let machine = Cloud::new("oci").create(|_| {}).await.unwrap();
    assert_eq!(machine.provider_id.as_deref(), machine.id.strip_prefix("eu-frankfurt-1/"));
}
