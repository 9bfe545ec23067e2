use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const CURRENCY_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Deserialize)]
struct ServerType {
    name: String,
    cores: u32,
    memory: f64,
    disk: f64,
    architecture: String,
    prices: Vec<LocalPrice>,
    /// Only this says where the type is sold: there are prices for other places too.
    locations: Vec<Location>,
}

#[derive(Deserialize)]
struct LocalPrice {
    location: String,
    price_hourly: Amount,
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
struct Pricing {
    currency: String,
}

impl Location {
    fn is_withdrawn(&self) -> bool {
        let end = self.deprecation.as_ref().and_then(|it| text::parse_time(&it.unavailable_after));
        end.is_some_and(|end| end <= host::now())
    }
}

/// With no region, each type is listed at its lowest price.
pub fn sold_in(api: &Api, region: Option<&str>) -> Result<Vec<Size>> {
    let types: Vec<ServerType> = api::every(api.get("/server_types"), "server_types")?;
    text::check_region(
        region,
        types.iter().flat_map(|it| &it.locations).map(|it| it.name.as_str()),
    )?;
    let currency = cache::remember("currency", CURRENCY_LIFETIME, || {
        Ok(api.get("/pricing").member::<Pricing>("pricing")?.currency)
    })?;
    let sizes = types.into_iter().filter_map(|kind| {
        let here = |location: &&Location| region.is_none_or(|region| region == location.name);
        let sold: Vec<&Location> =
            kind.locations.iter().filter(here).filter(|it| !it.is_withdrawn()).collect();
        let prices =
            kind.prices.iter().filter(|price| sold.iter().any(|it| it.name == price.location));
        let size = Size::with_gib(&kind.name, kind.cores, kind.memory)
            .disk_gb(kind.disk as u64)
            .arch(Arch::arm_if(kind.architecture == "arm"))
            .hourly(prices.map(|price| price.price_hourly.net).reduce(f64::min), &currency)
            .available(sold.iter().any(|location| location.available != Some(false)));
        (!sold.is_empty()).then_some(size)
    });
    Ok(sizes.collect())
}
