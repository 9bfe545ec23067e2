//! Regions and images, for a person to choose from.

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{ec2, needing};
use crate::catalogue::canonical;

pub fn regions(asked_in: &str) -> Result<Vec<Region>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Item {
        region_name: String,
        opt_in_status: Option<String>,
        #[serde(default)]
        geography_set: Value,
    }

    let call = ec2(asked_in, "DescribeRegions").with("AllRegions", true);
    let items: Vec<Item> = call.every("regionInfo").map_err(needing("ec2:DescribeRegions"))?;
    let regions = items.into_iter().map(|it| {
        Region::new(it.region_name, it.geography_set[0]["name"].as_str().unwrap_or_default())
            .available(it.opt_in_status.as_deref() != Some("not-opted-in"))
    });
    Ok(regions.collect())
}

/// Canonical's server images. A name has `*` for its date, so a launch takes the newest build.
pub fn images(region: &str) -> Result<Vec<Image>> {
    #[derive(Deserialize)]
    struct Item {
        name: String,
        architecture: String,
    }

    let items: Vec<Item> = ec2(region, "DescribeImages")
        .with("Owner.1", canonical(region))
        .with("MaxResults", 1000)
        .filter("name", "ubuntu/images/hvm-ssd*/ubuntu-*-server-*")
        .filter_any("architecture", &["x86_64", "arm64"])
        .filter("state", "available")
        .every("imagesSet")?;
    let images = items.iter().filter_map(|it| {
        let (series, _) = it.name.split_once("-server-")?;
        let release = text::last_segment(series).split('-').nth(2)?;
        let image = Image::new(format!("{series}-server-*"), format!("Ubuntu {release}"));
        Some(image.arch(Arch::arm_if(it.architecture == "arm64")))
    });
    Ok(images.collect())
}
