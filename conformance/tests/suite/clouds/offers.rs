//! Each cloud's prices, extras and GPUs, against figures worked out from its simulation's or its
//! vendor's list.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use geass_host::ReadPrices;
use geass_host::model::{ErrorKind, MachineRef, Offers, Size};
use serde_json::{Value, json};

use super::{Cloud, assert_says};
use crate::{HOST, built_in};

const MONTH: f64 = 730.0;

async fn offers(cloud: &Cloud, region: &str) -> Offers {
    cloud.connection.offers(Some(region), ReadPrices::Always).await.unwrap()
}

#[track_caller]
fn find<'a>(offers: &'a Offers, id: &str, spot: bool) -> &'a Size {
    let found = offers.offers.iter().find(|it| it.size.id == id && it.spot == spot);
    &found.unwrap_or_else(|| panic!("{id} (spot: {spot}) is not in {offers:?}")).size
}

#[track_caller]
fn assert_near(got: Option<f64>, wanted: f64) {
    assert!(got.is_some_and(|got| (got - wanted).abs() < 1e-6), "{got:?} is not {wanted}");
}

#[track_caller]
fn assert_extras(size: &Size, address: f64, disk: f64) {
    assert_near(size.address_hourly_price, address);
    assert_near(size.disk_hourly_price, disk);
}

/// The size of the disk that a create makes by default, which the disk's price must be for.
async fn default_disk_gb(cloud: &Cloud) -> f64 {
    cloud.create(|_| {}).await.unwrap();
    cloud.inspect()["diskGb"].as_f64().unwrap()
}

/// A real price list, from the vendors' files.
fn real(path: &str) -> Option<Value> {
    let Some(directory) = std::env::var_os("GEASS_VENDOR_DIR") else {
        println!("skipped: GEASS_VENDOR_DIR is not set");
        return None;
    };
    Some(
        serde_json::from_slice(
            &std::fs::read(std::path::Path::new(&directory).join(path)).unwrap(),
        )
        .unwrap(),
    )
}

#[tokio::test(start_paused = true)]
async fn aws_has_the_linux_price_and_the_dearest_zones_spot_price() {
    let cloud = Cloud::new("aws");
    let (virginia, stockholm) =
        (offers(&cloud, "us-east-1").await, offers(&cloud, "eu-north-1").await);
    assert_near(find(&virginia, "m6i.large", false).hourly_price, 0.096);
    assert_near(find(&stockholm, "m6i.large", false).hourly_price, 0.108);
    assert_near(find(&virginia, "m6i.large", true).hourly_price, 0.096 * 0.4);
    let disk = 0.08 * default_disk_gb(&cloud).await / MONTH;
    assert_extras(find(&virginia, "m6i.large", true), 0.005, disk);
}

#[tokio::test(start_paused = true)]
async fn aws_keeps_the_prices_that_the_policy_allows_and_names_each_missing_action() {
    let cloud = Cloud::new("aws");
    let refusal =
        "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>";
    cloud.stand_in("DescribeSpotPriceHistory", 403, refusal);
    let partial = offers(&cloud, "us-east-1").await;
    assert_near(find(&partial, "m6i.large", false).hourly_price, 0.096);
    assert_eq!(find(&partial, "m6i.large", true).hourly_price, None);
    assert_says(&partial.warnings.concat(), "allow ec2:DescribeSpotPriceHistory");

    let cloud = Cloud::new("aws");
    let unpriced = offers(cloud.quirk("machines-only"), "us-east-1").await;
    assert_says(&unpriced.warnings.concat(), "allow pricing:GetProducts");
    assert_says(&unpriced.warnings.concat(), "allow ec2:DescribeSpotPriceHistory");
    assert_says(
        &cloud.connection.regions().await.unwrap_err().message,
        "allow ec2:DescribeRegions",
    );
    let machine = cloud.create(|request| request.spot = true).await.unwrap();
    let machine = [MachineRef::new(machine.id, "prod".parse().unwrap())];
    let error = cloud.connection.interruptions(&machine).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Permission);
    assert_says(&error.message, "allow ec2:DescribeSpotInstanceRequests");
}

#[tokio::test(start_paused = true)]
async fn a_throttled_price_list_holds_back_no_create() {
    let cloud = Cloud::new("aws");
    cloud.stand_in(
        "api.pricing",
        400,
        r#"{"__type":"ThrottlingException","message":"Rate exceeded"}"#,
    );
    assert_says(&offers(&cloud, "eu-north-1").await.warnings.concat(), "Rate exceeded");
    let began = tokio::time::Instant::now();
    cloud.create(|_| {}).await.unwrap();
    assert!(began.elapsed() < Duration::from_secs(5), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_notice_comes_while_the_machine_is_there_and_says_when_it_goes() {
    for (id, lead) in [("aws", 120), ("gcp", 30)] {
        let cloud = Cloud::new(id);
        let machine = cloud.create(|request| request.spot = true).await.unwrap();
        tokio::time::sleep(Duration::from_secs(300)).await;
        cloud.control("interrupt", json!({ "name": "web" }));
        let machine = [MachineRef::new(machine.id, "prod".parse().unwrap())];
        let notices = cloud.connection.interruptions(&machine).await.unwrap();
        let left = notices[0].at.unwrap().since(cloud.connection.now()).as_secs();
        assert!((lead - 1..=lead).contains(&left) && cloud.billing() != json!([]), "{id}: {left}");

        tokio::time::sleep(Duration::from_secs(lead + 1)).await;
        assert_eq!(cloud.billing(), json!([]));
        assert_eq!(cloud.connection.interruptions(&machine).await.unwrap(), notices);
    }
}

#[tokio::test(start_paused = true)]
async fn googles_price_is_the_sum_of_a_types_parts() {
    let cloud = Cloud::new("gcp");
    let iowa = offers(&cloud, "us-central1-b").await;
    for (id, hourly) in [
        ("e2-standard-2", 2.0 * 0.02 + 8.0 * 0.003),
        ("e2-micro", 0.25 * 0.02 + 0.003),
        ("g1-small", 0.025),
        ("n1-standard-2", 2.0 * 0.03 + 7.5 * 0.004),
        ("n2-standard-4", 4.0 * 0.031 + 16.0 * 0.0042),
        ("c4a-standard-2", 2.0 * 0.03 + 8.0 * 1.073_741_824 * 0.003),
        ("a2-highgpu-1g", 12.0 * 0.032 + 85.0 * 0.004 + 2.9),
        ("c3-standard-4-lssd", 4.0 * 0.035 + 16.0 * 0.004 + 375.0 * 0.08 / MONTH),
    ] {
        assert_near(find(&iowa, id, false).hourly_price, hourly);
        assert_near(find(&iowa, id, true).hourly_price, hourly * 0.3);
    }
    let holland = offers(&cloud, "europe-west4-a").await;
    assert_near(find(&holland, "e2-standard-2", false).hourly_price, 0.064 * 1.1);
    let gb = default_disk_gb(&cloud).await;
    assert_extras(find(&iowa, "e2-standard-2", false), 0.005, 0.1 * gb / MONTH);
    assert_extras(find(&holland, "c4a-standard-2", true), 0.0025, 0.088 * gb / MONTH);
}

#[tokio::test(start_paused = true)]
async fn googles_whole_list_fits_the_default_limits_and_is_read_once_for_all_zones() {
    let cloud = Cloud::new("gcp");
    let began = Instant::now();
    let iowa = offers(cloud.quirk("whole-price-list"), "us-central1-b").await;
    let took = began.elapsed();
    assert_eq!(iowa.warnings, [""; 0]);
    assert_near(find(&iowa, "e2-standard-2", false).hourly_price, 0.064);
    offers(&cloud, "europe-west4-a").await;
    let answered = cloud.wire.answered.lock().unwrap();
    let pages = Vec::from_iter(answered.iter().filter(|it| it.0.contains("/skus")).map(|it| it.1));
    let bytes: usize = pages.iter().sum();
    println!("{bytes} bytes in {} pages took {took:?}, with the simulation's time", pages.len());
    assert!((46_000_000..50_000_000).contains(&bytes), "{bytes}");
}

#[tokio::test(start_paused = true)]
async fn oracle_prices_ocpus_and_memory_past_the_free_tier_and_preemptible_at_half() {
    let all = offers(&Cloud::new("oci"), "eu-frankfurt-1").await;
    for (id, hourly) in [
        ("VM.Standard.E4.Flex:2:8", 2.0 * 0.025 + 8.0 * 0.002),
        ("VM.Standard.A1.Flex:2:8", 2.0 * 0.01 + 8.0 * 0.002),
        ("VM.Standard2.2", 2.0 * 0.064),
        ("VM.GPU3.1", 3.0),
    ] {
        assert_near(find(&all, id, false).hourly_price, hourly);
        assert_near(find(&all, id, true).hourly_price, hourly / 2.0);
    }
    assert_extras(find(&all, "VM.Standard2.2", false), 0.0, 47.0 * 0.045 / MONTH);
    assert!(!all.offers.iter().any(|it| it.spot && it.size.id.ends_with("Micro")));
}

#[tokio::test(start_paused = true)]
async fn azure_offers_spot_only_where_the_size_allows_it() {
    let cloud = Cloud::new("azure");
    let all = offers(&cloud, "westeurope").await;
    assert_near(find(&all, "Standard_D2s_v5", true).hourly_price, 0.115 / 8.0);
    assert!(!all.offers.iter().any(|it| it.spot && it.size.id == "Standard_B1ms"));
    assert_extras(find(&all, "Standard_D2s_v5", false), 0.005, 2.4 / MONTH);
    assert!((17.0..=32.0).contains(&default_disk_gb(&cloud).await), "the disk is no E4");
}

#[tokio::test(start_paused = true)]
async fn real_price_lists_give_the_vendors_prices() {
    let Some(e2) = real("gcp/prices/skus-e2-2026.json") else { return };
    let skus = [
        e2,
        real("gcp/prices/skus-2023.json").unwrap(),
        real("gcp/prices/skus-a2-gpu-2023.json").unwrap(),
    ];
    let skus = Vec::from_iter(skus.iter().flat_map(|it| it["skus"].as_array().unwrap()));
    let cloud = Cloud::new("gcp");
    cloud.stand_in("/skus", 200, json!({ "skus": skus }).to_string());
    let all = offers(&cloud, "us-central1-b").await;
    assert_near(find(&all, "e2-standard-2", false).hourly_price, 0.067_011_42);
    assert_near(find(&all, "e2-standard-2", true).hourly_price, 0.040_212);
    assert_near(find(&all, "a2-highgpu-1g", false).hourly_price, 3.673_385);
    assert_eq!(find(&all, "a2-highgpu-1g", true).hourly_price, None);

    let cloud = Cloud::new("oci");
    cloud.stand_in("/products/", 200, real("oci/prices/products-usd.json").unwrap().to_string());
    let all = offers(&cloud, "eu-frankfurt-1").await;
    assert_near(find(&all, "VM.Standard.E4.Flex:2:8", false).hourly_price, 0.062);
    assert_near(find(&all, "VM.Standard.A1.Flex:2:8", false).hourly_price, 0.032);
    assert_near(find(&all, "VM.GPU3.1", false).hourly_price, 2.95);
    assert_extras(find(&all, "VM.Standard2.2", false), 0.0, 47.0 * 0.0425 / MONTH);

    // The simulations do not sell the recorded sizes, so those get the names of some that they do.
    let rows = real("azure/prices/retail-rows-francecentral.json").unwrap();
    let page = json!({ "Items": rows["items"] }).to_string().replace("D2s_v3", "D2s_v5");
    let cloud = Cloud::new("azure");
    cloud.stand_in("/retail/prices", 200, page.replace("Standard_B1s", "Standard_B1ms"));
    let all = offers(&cloud, "westeurope").await;
    assert_near(find(&all, "Standard_D2s_v5", false).hourly_price, 0.112);
    assert_near(find(&all, "Standard_D2s_v5", true).hourly_price, 0.024_696);
    assert_near(find(&all, "Standard_B1ms", false).hourly_price, 0.0118);

    let text =
        |name: &str| real(&format!("aws/prices/get-products-{name}.json")).unwrap().to_string();
    let cloud = Cloud::new("aws");
    cloud.stand_in("Compute Instance", 200, text("m4-large").replace("m4.large", "m6i.large"));
    cloud.stand_in("volumeApiName", 200, text("gp2").replace("gp2", "gp3"));
    let all = offers(&cloud, "eu-central-1").await;
    assert_near(find(&all, "m6i.large", false).hourly_price, 0.12);
    assert_near(find(&all, "m6i.large", false).disk_hourly_price, 0.119 * 30.0 / MONTH);
}

#[tokio::test(start_paused = true)]
async fn each_cloud_reports_gpus_dedicated_processors_retirement_and_extras() {
    let gpu = |count: u32, model: &str| json!({ "gpus": count, "gpuModel": model });
    let cpu =
        |dedicated: bool| json!({ "dedicatedCpu": dedicated, "gpus": null, "retiring": null });
    let extras =
        |address: f64, disk: f64| json!({ "addressHourlyPrice": address, "diskHourlyPrice": disk });
    for (cloud, region, id, wanted) in [
        ("aws", "us-east-1", "g4dn.xlarge", gpu(1, "T4")),
        ("aws", "us-east-1", "t3.medium", cpu(false)),
        ("aws", "us-east-1", "trn1.2xlarge", cpu(true)),
        ("azure", "eastus2", "Standard_NC4as_T4_v3", json!({ "gpus": 1 })),
        ("azure", "eastus2", "Standard_B1ms", cpu(false)),
        ("azure", "eastus2", "Standard_D2s_v5", cpu(true)),
        (
            "azure",
            "eastus2",
            "Standard_D2_v2_Promo",
            json!({ "retiring": true, "retiresAt": "2098-05-01T00:00:00Z" }),
        ),
        ("digitalocean", "nyc3", "s-2vcpu-4gb-amd", cpu(false)),
        ("digitalocean", "nyc3", "g-2vcpu-8gb", cpu(true)),
        ("digitalocean", "nyc3", "g-2vcpu-8gb", extras(0.0, 0.0)),
        ("gcp", "us-central1-b", "a2-highgpu-1g", gpu(1, "nvidia-tesla-a100")),
        ("gcp", "us-central1-b", "e2-micro", cpu(false)),
        ("gcp", "us-central1-b", "n2-standard-4", cpu(true)),
        (
            "gcp",
            "us-central1-b",
            "g1-small",
            json!({ "retiring": true, "retiresAt": "2099-01-01T00:00:00Z" }),
        ),
        ("hetzner", "fsn1", "ccx13", cpu(true)),
        ("hetzner", "fsn1", "cx23", cpu(false)),
        ("hetzner", "fsn1", "cx23", extras(0.0008, 0.0)),
        ("hetzner", "ash", "cpx11", json!({ "retiring": null })),
        (
            "hetzner",
            "ash",
            "cpx21",
            json!({ "retiring": true, "retiresAt": "2099-12-31T23:59:59Z" }),
        ),
        ("linode", "us-ord", "g1-gpu-rtx6000-1", gpu(1, "RTX6000")),
        ("linode", "us-ord", "g6-dedicated-2", cpu(true)),
        ("oci", "uk-london-1", "VM.GPU3.1", gpu(1, "NVIDIA® Tesla® V100")),
        ("oci", "uk-london-1", "VM.Standard.E2.1.Micro", cpu(false)),
        ("ovhcloud", "GRA11", "t1-45", gpu(1, "V100")),
        ("ovhcloud", "GRA11", "d2-2", cpu(false)),
        ("ovhcloud", "GRA11", "b3-8", extras(0.0, 0.0)),
        ("scaleway", "fr-par-1", "L4-1-24G", gpu(1, "L4")),
        ("scaleway", "fr-par-1", "PLAY2-NANO", cpu(false)),
        ("scaleway", "fr-par-1", "PLAY2-NANO", extras(0.004, 30.0 * 0.00012)),
        ("upcloud", "de-fra1", "GPU-8xCPU-64GB-1xL40S", gpu(1, "NVIDIA L40S")),
        (
            "upcloud",
            "de-fra1",
            "2xCPU-4GB",
            json!({ "diskHourlyPrice": 0.0, "addressHourlyPrice": null }),
        ),
        (
            "upcloud",
            "de-fra1",
            "CLOUDNATIVE-2xCPU-4GB",
            json!({ "diskHourlyPrice": 0.0078 / 100.0 * 25.0 }),
        ),
        ("vultr", "fra", "vcg-a100-3c-30g-20vram", gpu(1, "NVIDIA_A100")),
        ("vultr", "fra", "vcg-a100-3c-30g-20vram", json!({ "hourlyPrice": 450.0 / MONTH })),
        ("vultr", "fra", "vhf-2c-4gb", cpu(false)),
    ] {
        let size = json!(Cloud::new(cloud).size(region, id).await.unwrap());
        for (field, value) in wanted.as_object().unwrap() {
            assert_eq!(&size[field], value, "{field} of {size} at {cloud}");
        }
    }
}

/// An installed driver of that id starts with what its connections approved before it had offers.
#[tokio::test(start_paused = true)]
async fn a_connection_that_approved_no_price_list_loses_only_prices() {
    for (id, new_calls) in [
        ("aws", &["pricing", "DescribeSpot", "DescribeRegions"][..]),
        ("gcp", &["cloudbilling", "ubuntu-os-cloud"]),
        ("oci", &["apexapps", "regionSubscriptions"]),
    ] {
        let (mut cloud, file) = (Cloud::new(id), built_in(id));
        let mut approved: BTreeSet<String> = file.manifest().permissions();
        approved.retain(|permission| !new_calls.iter().any(|new| permission.contains(new)));
        cloud.connection =
            HOST.load(&file).unwrap().connect(cloud.config.clone().approved(approved)).unwrap();
        let all = cloud.connection.offers(None, ReadPrices::IfMissing).await.unwrap();
        assert!(
            !all.offers.is_empty() && all.offers.iter().all(|it| it.size.hourly_price.is_none())
        );
        assert_says(&all.warnings.concat(), "connections approve");
        cloud.connection.verify().await.unwrap();
        cloud.create(|_| {}).await.unwrap();
    }
}
