//! Regions, the types that they sell, and images.

use geass_sdk::offers::{Extras, Image, Region};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const REGION_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Type {
    id: String,
    #[serde(default)]
    label: String,
    class: String,
    successor: Option<String>,
    vcpus: u32,
    memory: u64,
    disk: u64,
    #[serde(default)]
    gpus: u32,
    price: Price,
    #[serde(default)]
    region_prices: Vec<Price>,
}

#[derive(Deserialize)]
struct Price {
    id: Option<String>,
    hourly: Option<f64>,
}

#[derive(Deserialize)]
struct Stock {
    plan: String,
    available: bool,
}

impl Type {
    /// Only the label names it: "Dedicated 32GB + RTX6000 GPU x1", or "RTX4000 Ada x1 Small".
    fn gpu_model(&self) -> &str {
        let gpus = self.label.rsplit("+ ").next().unwrap_or_default();
        gpus.split_once(" x").map_or("", |(model, _)| model.trim_end_matches(" GPU"))
    }
}

fn can(api: &Api, region: &str, capability: &str) -> Result<bool> {
    let all: Vec<String> = cache::remember(&format!("region/{region}"), REGION_LIFETIME, || {
        let found = api.get(path!("/regions/{}", region)).optional_member("capabilities")?;
        found.ok_or_else(|| Error::invalid(format!("Linode has no region {region}")))
    })?;
    Ok(all.iter().any(|it| it == capability))
}

/// Without Metadata a machine gets no user data, and so never learns its key.
pub fn require_usable(api: &Api, region: &str) -> Result<()> {
    if can(api, region, "Metadata")? {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "Linode's region {region} lacks Metadata, by which a machine gets its login; choose another"
    )))
}

pub fn sizes(api: &Api, region: &str) -> Result<Vec<Size>> {
    let has_premium = can(api, region, "Premium Plans")?;
    let has_gpus = can(api, region, "GPU Linodes")?;
    // It names only premium and GPU types, so a type that it leaves out is sold.
    let stock: Vec<Stock> = api.get(path!("/regions/{}/availability", region)).json()?;
    let sizes = api::every::<Type>(api.get("/linode/types"))?
        .into_iter()
        .filter(|kind| kind.class != "accelerated" && (has_gpus || kind.class != "gpu"))
        .filter(|kind| has_premium || kind.class != "premium")
        .filter(|kind| stock.iter().all(|it| it.available || it.plan != kind.id))
        .map(|kind| {
            let local = kind.region_prices.iter().find(|price| price.id.as_deref() == Some(region));
            Size::new(&kind.id, kind.vcpus, kind.memory)
                .disk_gb(kind.disk / 1024)
                .hourly(local.unwrap_or(&kind.price).hourly, "USD")
                .extras(Extras::INCLUDED)
                .gpus(kind.gpus, kind.gpu_model())
                .dedicated_cpu(!matches!(kind.class.as_str(), "nanode" | "standard"))
                .retiring(kind.successor.is_some())
        });
    Ok(sizes.collect())
}

pub fn regions(api: &Api) -> Result<Vec<Region>> {
    #[derive(Deserialize)]
    struct Place {
        id: String,
        label: String,
        status: String,
        capabilities: Vec<String>,
    }

    let regions = api::every::<Place>(api.get("/regions"))?.into_iter().map(|it| {
        let has = |needed: &&str| it.capabilities.iter().any(|it| it == needed);
        let usable = it.status == "ok" && ["Linodes", "Metadata"].iter().all(has);
        Region::new(it.id, it.label).available(usable)
    });
    Ok(regions.collect())
}

/// The public images that have cloud-init.
pub fn images(api: &Api) -> Result<Vec<Image>> {
    #[derive(Deserialize)]
    struct Build {
        id: String,
        label: String,
        is_public: bool,
        deprecated: bool,
        #[serde(default)]
        capabilities: Vec<String>,
    }

    let builds = api::every::<Build>(api.get("/images")).map_err(|error| match error.kind {
        ErrorKind::Permission => error.with_advice("give the token the scope images:read_only"),
        _ => error,
    })?;
    let usable = builds
        .into_iter()
        .filter(|it| it.is_public && it.capabilities.iter().any(|it| it == "cloud-init"));
    Ok(usable
        .map(|it| Image::new(it.id, it.label).arch(Arch::Amd64).deprecated(it.deprecated))
        .collect())
}
