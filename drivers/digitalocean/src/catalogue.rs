//! Sizes, regions and images.

use geass_sdk::offers::{Extras, Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

#[derive(Deserialize)]
struct Offer {
    slug: String,
    vcpus: u32,
    memory: u64,
    disk: u64,
    price_hourly: f64,
    available: bool,
    regions: Vec<String>,
    /// Its class, such as "Basic AMD" or "CPU-Optimized".
    description: Option<String>,
    gpu_info: Option<Value>,
}

pub fn is_gpu(size: &str) -> bool {
    size.starts_with("gpu-")
}

pub fn sizes(api: &Api, region: Option<&str>) -> Result<Vec<Size>> {
    let offers: Vec<Offer> = api::every(api.get("/sizes"), "sizes")?;
    text::check_region(region, offers.iter().flat_map(|it| &it.regions).map(String::as_str))?;
    let sizes = offers
        .into_iter()
        .filter(|offer| offer.gpu_info.is_none() && !is_gpu(&offer.slug))
        .filter(|offer| offer.regions.iter().any(|sold| region.is_none_or(|here| here == sold)))
        .map(|offer| {
            Size::new(offer.slug, offer.vcpus, offer.memory)
                .disk_gb(offer.disk)
                .hourly(offer.price_hourly, "USD")
                .extras(Extras::INCLUDED)
                .dedicated_cpu(offer.description.map(|class| !class.starts_with("Basic")))
                .available(offer.available)
        });
    Ok(sizes.collect())
}

pub fn regions(api: &Api) -> Result<Vec<Region>> {
    #[derive(Deserialize)]
    struct Place {
        slug: String,
        name: String,
        available: bool,
    }

    let places: Vec<Place> = api::every(api.get("/regions"), "regions")?;
    Ok(places.into_iter().map(|it| Region::new(it.slug, it.name).available(it.available)).collect())
}

pub fn images(api: &Api, region: Option<&str>) -> Result<Vec<Image>> {
    #[derive(Deserialize)]
    struct Distribution {
        slug: Option<String>,
        distribution: String,
        name: String,
        regions: Vec<String>,
        status: String,
    }

    let all: Vec<Distribution> =
        api::every(api.get("/images").query("type", "distribution"), "images")?;
    let here = all.into_iter().filter(|it| {
        it.status == "available" && region.is_none_or(|here| it.regions.iter().any(|it| it == here))
    });
    let images = here.filter_map(|it| {
        let slug = it.slug.filter(|slug| !is_gpu(slug))?;
        Some(Image::new(slug, format!("{} {}", it.distribution, it.name)).arch(Arch::Amd64))
    });
    Ok(images.collect())
}
