//! Regions, and the types that they sell.

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const REGION_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Type {
    id: String,
    class: String,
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
    // It names only premium and GPU types, so a type that it leaves out is sold.
    let stock: Vec<Stock> = api.get(path!("/regions/{}/availability", region)).json()?;
    let sizes = api::every::<Type>(api.get("/linode/types"))?
        .into_iter()
        .filter(|kind| kind.gpus == 0 && !matches!(kind.class.as_str(), "gpu" | "accelerated"))
        .filter(|kind| has_premium || kind.class != "premium")
        .filter(|kind| stock.iter().all(|it| it.available || it.plan != kind.id))
        .map(|kind| {
            let local = kind.region_prices.iter().find(|price| price.id.as_deref() == Some(region));
            Size::new(&kind.id, kind.vcpus, kind.memory)
                .disk_gb(kind.disk / 1024)
                .hourly(local.unwrap_or(&kind.price).hourly, "USD")
        });
    Ok(sizes.collect())
}
