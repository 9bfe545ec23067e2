//! Locations and images.

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

#[derive(Deserialize)]
struct Location {
    name: String,
    city: String,
    country: String,
}

#[derive(Deserialize)]
struct SystemImage {
    name: Option<String>,
    description: String,
    architecture: String,
    deprecated: Option<Value>,
    deprecation: Option<Value>,
}

pub fn locations(api: &Api) -> Result<Vec<Region>> {
    let locations: Vec<Location> = api::every(api.get("/locations"), "locations")?;
    let region = |it: Location| Region::new(it.name, format!("{}, {}", it.city, it.country));
    Ok(locations.into_iter().map(region).collect())
}

/// Every location has the same images.
pub fn images(api: &Api) -> Result<Vec<Image>> {
    let listing = api.get("/images").query("type", "system").query("status", "available");
    let images: Vec<SystemImage> = api::every(listing, "images")?;
    let images = images.into_iter().filter_map(|it| {
        let image = Image::new(it.name?, it.description)
            .arch(Arch::arm_if(it.architecture == "arm"))
            .deprecated(it.deprecated.or(it.deprecation).is_some());
        Some(image)
    });
    Ok(images.collect())
}
