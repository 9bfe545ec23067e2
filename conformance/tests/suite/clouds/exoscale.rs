use std::time::Duration;

use geass_host::model::{Deletion, ErrorKind, MachineRef};
use serde_json::json;

use super::{Cloud, assert_says};

#[tokio::test(start_paused = true)]
async fn verify_names_the_key_and_warns_of_a_small_quota_and_a_narrow_role() {
    let cloud = Cloud::new("exoscale");
    assert_says(&cloud.connection.verify().await.unwrap().name, "geass in organisation 0a6");
    assert_eq!(cloud.warnings().await, "");
    assert_says(&cloud.quirk("new-account").warnings().await, "0 of its quota of 4");
    assert_eq!(cloud.quirk("narrow-role").warnings().await, "");
    assert_says(&cloud.quirk("no-security-groups").warnings().await, "securityGroupId");
}

#[tokio::test(start_paused = true)]
async fn sizes_are_those_that_the_organisation_may_use_in_the_zone() {
    let cloud = Cloud::new("exoscale");
    cloud.assert_price("ch-gva-2", "standard.extra-large", 0.184, "EUR").await;
    cloud.assert_price("ch-gva-2", "cpu.extra-large", 0.23, "EUR").await;
    cloud.assert_price("de-fra-1", "memory.huge", 0.28, "EUR").await;
    cloud.assert_price("at-vie-2", "gpua5000.small", 1.34, "EUR").await;
    let gpu = cloud.size("at-vie-2", "gpua5000.small").await.unwrap();
    assert_eq!((gpu.gpus, gpu.gpu_model.as_deref()), (1, Some("A5000")));
    for left_out in ["standard.mega", "memory.huge", "storage.extra-large"] {
        assert_eq!(cloud.size("ch-gva-2", left_out).await, None);
    }
    let error = cloud.create(|request| request.size = "standard.mega".into()).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Quota);
}

#[tokio::test(start_paused = true)]
async fn the_organisations_own_template_is_found_and_gets_a_disk_that_holds_it() {
    let cloud = Cloud::new("exoscale");
    let machine = cloud.create(|request| request.image = Some("golden".into())).await.unwrap();
    assert_eq!(cloud.inspect()["diskGb"], 80);
    assert_eq!(machine.provider_id, Some(machine.id.replace("ch-gva-2/", "exoscale://")));
}

#[tokio::test(start_paused = true)]
async fn a_private_address_needs_a_managed_network_before_anything_is_made() {
    let cloud = Cloud::new("exoscale");
    for (network, words) in [
        (None, "privateNetworkId"),
        (Some("5e7a0000-0000-4000-8000-000000000002"), "hands out no addresses"),
        (Some("5e7a0000-0000-4000-8000-000000000003"), "has no private network"),
    ] {
        let refused = cloud.create(|request| {
            request.private_address = true;
            request.settings.extend(network.map(|id| ("privateNetworkId".into(), id.into())));
        });
        assert_says(&refused.await.unwrap_err().message, words);
    }
    assert!(cloud.wire.writes.lock().unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_delete_whose_operation_fails_says_why_and_works_once_the_cause_is_gone() {
    let cloud = Cloud::new("exoscale");
    let machine = cloud.quirk("protected").create(|_| {}).await.unwrap();
    let reference = MachineRef::new(&machine.id, "prod".parse().unwrap());
    let delete_later = async || {
        tokio::time::sleep(Duration::from_secs(60)).await;
        cloud.connection.delete(&reference).await
    };
    assert_says(&delete_later().await.unwrap_err().message, "protected");
    cloud.control("quirk", json!({ "name": "protected", "on": false }));
    assert_eq!(delete_later().await, Ok(Deletion::InProgress));
    assert_eq!(delete_later().await, Ok(Deletion::Gone));
}
