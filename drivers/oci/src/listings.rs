//! Regions and images, for a person to choose from.

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Compartment};

const ALLOW_REGIONS: &str = "add the policy `Allow group geass to inspect tenancies in tenancy`";

/// Those that the tenancy subscribes to.
pub fn regions(asked_in: &str) -> Result<Vec<Region>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Subscription {
        region_name: String,
        region_key: String,
        status: String,
    }

    let path = path!("/tenancies/{}/regionSubscriptions", host::required_field("tenancyOcid")?);
    let all: Vec<Subscription> =
        api::identity(asked_in).get(path).json().map_err(|error| match error.kind {
            ErrorKind::Permission => error.with_advice(ALLOW_REGIONS),
            _ => error,
        })?;
    let region = |it: Subscription| {
        Region::new(it.region_name, it.region_key).available(it.status == "READY")
    };
    Ok(all.into_iter().map(region).collect())
}

/// Oracle's own Linux builds, without those that only GPU shapes boot.
pub fn images(compartment: &Compartment) -> Result<Vec<Image>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Build {
        id: String,
        display_name: String,
        operating_system: String,
        compartment_id: Option<String>,
    }

    let listing = compartment.listing("/images").query("lifecycleState", "AVAILABLE");
    let builds = api::every::<Build>(listing)?.into_iter().filter(|it| {
        it.compartment_id.is_none()
            && it.operating_system != "Windows"
            && !it.display_name.contains("GPU")
    });
    let images = builds.map(|it| {
        let arch = Arch::arm_if(it.display_name.contains("aarch64"));
        Image::new(it.id, it.display_name).arch(arch)
    });
    Ok(images.collect())
}
