//! Zones and images, for a person to choose from.

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Zone};

/// No call lists them. Each region has its city, and its number of zones.
const REGIONS: [(&str, &str, u8); 4] = [
    ("fr-par", "Paris, FR", 3),
    ("it-mil", "Milan, IT", 1),
    ("nl-ams", "Amsterdam, NL", 3),
    ("pl-waw", "Warsaw, PL", 3),
];

pub fn zones() -> Vec<Region> {
    let zones = REGIONS.into_iter().flat_map(|(region, city, zones)| {
        (1..=zones).map(move |number| Region::new(format!("{region}-{number}"), city))
    });
    zones.collect()
}

/// The marketplace's distributions, which it does not list by zone.
pub fn images(zone: &Zone) -> Result<Vec<Image>> {
    #[derive(Deserialize)]
    struct Entry {
        label: String,
        name: String,
        categories: Vec<String>,
        valid_until: Option<String>,
    }

    let mut images = Vec::new();
    for (arch, name) in [(Arch::Amd64, "x86_64"), (Arch::Arm64, "arm64")] {
        let listing = zone.global.get("/marketplace/v2/images").query("arch", name);
        let entries = api::every_counted::<Entry>(listing, "images")?.into_iter();
        let linux = entries.filter(|it| {
            it.categories.iter().any(|it| it == "distribution") && !it.label.starts_with("windows")
        });
        images.extend(linux.map(|it| {
            Image::new(it.label, it.name).arch(arch).deprecated(it.valid_until.is_some())
        }));
    }
    Ok(images)
}
