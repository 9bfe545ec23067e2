use geass_sdk::offers::Extras;
use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api;

const PRICING_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Deserialize)]
struct ServerType {
    name: String,
    cores: u32,
    memory: f64,
    disk: f64,
    architecture: String,
    cpu_type: Option<String>,
    prices: Vec<LocalPrice>,
    /// Only this says where the type is sold: there are prices for other places too.
    locations: Vec<Location>,
}

#[derive(Deserialize, Serialize)]
struct LocalPrice {
    location: String,
    price_hourly: Amount,
}

#[derive(Deserialize, Serialize)]
struct Amount {
    #[serde(deserialize_with = "de::number")]
    net: f64,
}

#[derive(Deserialize)]
struct Location {
    name: String,
    available: Option<bool>,
    deprecation: Option<Deprecation>,
}

#[derive(Deserialize)]
struct Deprecation {
    unavailable_after: String,
}

#[derive(Deserialize, Serialize)]
struct Pricing {
    currency: String,
    #[serde(default)]
    primary_ips: Vec<AddressPrices>,
}

#[derive(Deserialize, Serialize)]
struct AddressPrices {
    r#type: String,
    prices: Vec<LocalPrice>,
}

impl Location {
    fn sold_until(&self) -> Option<&str> {
        Some(&self.deprecation.as_ref()?.unavailable_after)
    }

    fn is_withdrawn(&self) -> bool {
        self.sold_until().and_then(text::parse_time).is_some_and(|end| end <= host::now())
    }
}

fn lowest(prices: &[LocalPrice], sold: &[&Location]) -> Option<f64> {
    let prices = prices.iter().filter(|price| sold.iter().any(|it| it.name == price.location));
    prices.map(|price| price.price_hourly.net).reduce(f64::min)
}

/// With no region, each type is listed at its lowest price.
pub fn sold_in(api: &Api, region: Option<&str>) -> Result<Vec<Size>> {
    let types: Vec<ServerType> = api::every(api.get("/server_types"), "server_types")?;
    text::check_region(
        region,
        types.iter().flat_map(|it| &it.locations).map(|it| it.name.as_str()),
    )?;
    let pricing: Pricing =
        cache::remember("pricing", PRICING_LIFETIME, || api.get("/pricing").member("pricing"))?;
    let ipv4 = pricing.primary_ips.iter().find(|it| it.r#type == "ipv4");
    let sizes = types.into_iter().filter_map(|kind| {
        let here = |location: &&Location| region.is_none_or(|region| region == location.name);
        let sold: Vec<&Location> =
            kind.locations.iter().filter(here).filter(|it| !it.is_withdrawn()).collect();
        // It retires once its last location has withdrawn it.
        let ends: Option<Vec<&str>> = sold.iter().map(|it| it.sold_until()).collect();
        let end = ends.into_iter().flatten().max_by_key(|end| text::parse_time(end));
        let size = Size::with_gib(&kind.name, kind.cores, kind.memory)
            .disk_gb(kind.disk as u64)
            .arch(Arch::arm_if(kind.architecture == "arm"))
            .dedicated_cpu(kind.cpu_type.map(|it| it == "dedicated"))
            .retires_at(end.unwrap_or_default())
            .hourly(lowest(&kind.prices, &sold), &pricing.currency)
            .extras(Extras::new(ipv4.and_then(|it| lowest(&it.prices, &sold)), 0.0))
            .available(sold.iter().any(|location| location.available != Some(false)));
        (!sold.is_empty()).then_some(size)
    });
    Ok(sizes.collect())
}
