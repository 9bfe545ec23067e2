//! Zones and images, for a person to choose from.

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Project};

const UBUNTU: &str = "projects/ubuntu-os-cloud/global/images";

pub fn zones(project: &Project) -> Result<Vec<Region>> {
    #[derive(Deserialize)]
    struct Zone {
        name: String,
        status: String,
    }

    let zones: Vec<Zone> = api::every(project.api.get("/zones"))?;
    Ok(zones.into_iter().map(|it| Region::new(it.name, "").available(it.status == "UP")).collect())
}

/// Ubuntu's families. Google's other public images have no cloud-init.
pub fn images(project: &Project) -> Result<Vec<Image>> {
    #[derive(Deserialize)]
    struct Build {
        name: String,
        family: Option<String>,
        architecture: Option<String>,
        #[serde(default)]
        deprecated: Value,
    }

    let listing = project.api.get(format!("https://compute.googleapis.com/compute/v1/{UBUNTU}"));
    let builds = api::every::<Build>(listing)?.into_iter();
    // A family stands for its newest build that is not deprecated.
    let current =
        builds.filter(|it| it.deprecated["state"].as_str().is_none_or(|it| it == "ACTIVE"));
    let images = current.filter_map(|it| {
        let image = Image::new(format!("{UBUNTU}/family/{}", it.family?), it.name);
        Some(image.arch(it.architecture.map(|it| Arch::arm_if(it == "ARM64"))))
    });
    Ok(images.collect())
}
