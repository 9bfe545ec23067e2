use std::time::Duration;

use geass_host::ReadPrices;
use geass_host::model::{
    CreateRequest, Deletion, ErrorKind, ListRequest, Machine, MachineRef, State,
};
use serde_json::json;

use super::{Cloud, assert_says};

const MINUTE: Duration = Duration::from_secs(60);

fn on_a_volume(request: &mut CreateRequest) {
    request.size = "v1.medium".into();
}

fn reference(machine: &Machine) -> MachineRef {
    MachineRef::new(&machine.id, "prod".parse().unwrap())
}

fn with_quirk(name: &str) -> Cloud {
    let cloud = Cloud::new("openstack");
    cloud.quirk(name);
    cloud
}

/// The machine as the first call of a create gives it.
async fn accepted(cloud: &Cloud) -> Machine {
    let (request, mut attempt) = (cloud.request(on_a_volume), cloud.connection.new_attempt());
    cloud.connection.create(&request, &mut attempt, async |_| Ok(())).await.unwrap().machine
}

#[tokio::test(start_paused = true)]
async fn a_password_logs_in_too() {
    let cloud = Cloud::with_credentials("openstack", |info| info["otherCredentials"].clone());
    assert!(cloud.create(|_| {}).await.unwrap().public_ipv4.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_region_that_the_catalog_lacks_never_calls_a_machine_gone() {
    let cloud = Cloud::new("openstack");
    let mut machine = cloud.create(|_| {}).await.unwrap();
    machine.id = machine.id.replace("RegionOne", "regionone");
    let error = cloud.connection.delete(&reference(&machine)).await.unwrap_err();
    assert_says(&error.message, "nearest first: RegionOne");
}

#[tokio::test(start_paused = true)]
async fn on_a_provider_network_the_fixed_address_is_the_public_one() {
    let cloud = with_quirk("provider-network");
    let machine = cloud.create(|_| {}).await.unwrap();
    tokio::time::sleep(MINUTE).await;
    let running = cloud.connection.get(&reference(&machine)).await.unwrap();
    assert_eq!(
        json!([running.public_ipv4, running.private_ipv4]),
        json!([cloud.inspect()["publicIPv4"], null])
    );
    assert_eq!(cloud.inspect()["settings"]["network"], "provider");
    cloud.delete(&machine).await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_could_not_be_reached_is_not_bought() {
    let set = |name: &'static str, value: &'static str| {
        move |request: &mut CreateRequest| drop(request.settings.insert(name.into(), value.into()))
    };
    for (quirk, (name, value), kind, words) in [
        ("two-networks", ("configDrive", "false"), ErrorKind::Invalid, "several networks fit"),
        ("two-networks", ("network", "storage"), ErrorKind::Invalid, "no router"),
        ("two-networks", ("network", "public"), ErrorKind::Invalid, "cannot use"),
        ("no-floating-ips", ("configDrive", "false"), ErrorKind::Quota, "floating IPs"),
        ("no-cinder", ("rootVolumeGb", "40"), ErrorKind::Invalid, "no block storage"),
    ] {
        let cloud = with_quirk(quirk);
        let error = cloud.create(set(name, value)).await.unwrap_err();
        assert_eq!((error.kind, cloud.billing()), (kind, json!([])), "{error}");
        assert_says(&error.message, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_floating_ip_that_outlived_its_server_is_found_and_released() {
    let cloud = Cloud::new("openstack");
    let machine = cloud.create(|_| {}).await.unwrap();
    cloud.delete_in_console(&machine).await;
    assert_eq!(cloud.billing()[0]["kind"], "address");
    let listed = cloud.connection.list(&ListRequest::new("prod".parse().unwrap())).await.unwrap();
    assert_eq!((&listed[0].id, listed[0].state), (&machine.id, State::Terminating));
    cloud.delete(&machine).await;
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_boot_volume_that_nova_fails_to_delete_is_found_and_deleted() {
    let cloud = with_quirk("volumes-stay");
    let machine = cloud.create(on_a_volume).await.unwrap();
    cloud.connection.delete(&reference(&machine)).await.unwrap();
    cloud.assert_only_its_disk_is_left_and_goes(&machine).await;
}

#[tokio::test(start_paused = true)]
async fn a_boot_volume_that_nova_gave_up_on_is_deleted() {
    let cloud = with_quirk("slow-volumes");
    let machine = accepted(&cloud).await;
    tokio::time::sleep(MINUTE).await;
    let failure = cloud.connection.get(&reference(&machine)).await.unwrap().failure.unwrap();
    assert_says(&failure.message, "did not finish being created");
    cloud.delete(&machine).await;
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_delete_waits_for_a_boot_volume_that_is_being_made() {
    let cloud = Cloud::new("openstack");
    cloud.delete(&accepted(&cloud).await).await;
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_boot_volume_with_a_persons_snapshot_is_a_conflict() {
    let cloud = with_quirk("volume-snapshots");
    let machine = cloud.create(on_a_volume).await.unwrap();
    cloud.connection.delete(&reference(&machine)).await.unwrap();
    tokio::time::sleep(MINUTE).await;
    let error = cloud.connection.delete(&reference(&machine)).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Conflict);
    assert_says(&error.message, "openstack volume unset");
}

#[tokio::test(start_paused = true)]
async fn a_soft_deleted_server_is_deleted_for_good() {
    let cloud = with_quirk("soft-delete");
    let machine = cloud.create(on_a_volume).await.unwrap();
    let first = cloud.connection.delete(&reference(&machine)).await.unwrap();
    assert_eq!(first, Deletion::InProgress);
    let listed = cloud.connection.list(&ListRequest::new("prod".parse().unwrap())).await.unwrap();
    assert_eq!((&listed[0].id, listed[0].state), (&machine.id, State::Terminating));
    cloud.delete(&machine).await;
    assert_eq!(cloud.billing(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_clouds_own_defaults_for_a_new_group_do_not_count() {
    let cloud = with_quirk("odd-group-defaults");
    cloud.create_behind_firewall().await.unwrap();
    let passes = |traffic: &str| {
        let packet = json!({"name": "web", "traffic": traffic, "protocol": "tcp", "port": 22, "address": "203.0.113.9"});
        cloud.control("probe", packet)["allowed"] == true
    };
    assert_eq!(["inbound", "outbound", "reply"].map(passes), [false, true, true]);
}

#[tokio::test(start_paused = true)]
async fn offers_tell_a_gpu_from_a_network_card_and_list_only_the_clouds_linux_images() {
    let cloud = Cloud::new("openstack");
    let offers = cloud.connection.offers(None, ReadPrices::Never).await.unwrap().offers;
    let with_gpus = offers.iter().filter(|it| it.size.gpus > 0);
    let with_gpus = Vec::from_iter(
        with_gpus.map(|it| (&*it.size.id, it.size.gpus, it.size.gpu_model.as_deref())),
    );
    assert_eq!(with_gpus, [("g1.large", 2, Some("a100"))]);
    let images = cloud.connection.images(None).await.unwrap();
    let expected =
        ["Ubuntu 24.04", "Debian 12", "Ubuntu 22.04", "Ubuntu 24.04", "Ubuntu 24.04 NVIDIA"];
    assert_eq!(Vec::from_iter(images.iter().map(|it| &it.description)), expected);
    // The project's snapshot has the first one's name, so only its id names it.
    assert_eq!(images.iter().position(|it| it.id != it.description), Some(0));
}
