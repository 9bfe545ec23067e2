//! What a create chooses from: flavors, images and networks. Their ids differ by region.

use std::collections::BTreeMap;

use geass_sdk::host::Level;
use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api;

const DEFAULT_IMAGE: &str = "Ubuntu 24.04";
const LIFETIME: Duration = Duration::from_secs(3600);
const PRICE_UNITS: f64 = 100_000_000.0;
/// OVHcloud has stated memory in MB and in GB. No flavor has this much in GB, or less in MB.
const LEAST_MB: u64 = 1800;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Flavor {
    pub id: String,
    name: String,
    os_type: String,
    vcpus: u32,
    ram: u64,
    disk: u64,
    pub available: Option<bool>,
    /// How many more of it the project may start.
    pub quota: Option<i64>,
    #[serde(default)]
    plan_codes: Value,
}

impl Flavor {
    fn is_linux(&self) -> bool {
        self.os_type.eq_ignore_ascii_case("linux")
    }

    fn memory_mib(&self) -> u64 {
        if self.ram < LEAST_MB { self.ram * 1024 } else { self.ram }
    }
}

fn flavors(project: &Api, region: &str) -> Result<Vec<Flavor>> {
    project.get("/flavor").query("region", region).json().map_err(|error| {
        if matches!(error.status, 400 | 404) && error.kind == ErrorKind::Invalid {
            error.with_advice(format!("check that the project has enabled {region}"))
        } else {
            error
        }
    })
}

/// Read afresh, for its stock and quota.
pub fn flavor(project: &Api, region: &str, name: &str) -> Result<Flavor> {
    let mut linux = flavors(project, region)?.into_iter().filter(Flavor::is_linux);
    linux.find(|flavor| flavor.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Error::invalid(format!(
            "the project has no Linux flavor {name} in {region}; see `geass sizes`, and check \
             that the project has enabled the region"
        ))
    })
}

/// The name of each flavor by its id, which is all that a listed instance has.
pub fn flavor_names(project: &Api, region: &str) -> Result<BTreeMap<String, String>> {
    cache::remember(&format!("flavors/{region}"), LIFETIME, || {
        Ok(flavors(project, region)?.into_iter().map(|it| (it.id, it.name)).collect())
    })
}

pub fn sizes(project: &Api, region: &str) -> Result<Vec<Size>> {
    let flavors = flavors(project, region)?;
    let prices = cache::remember("prices", LIFETIME, fetch_prices).unwrap_or_else(|error| {
        host::log(Level::Warn, format!("sizes have no prices: {error}"));
        Prices::default()
    });
    let sizes = flavors.iter().filter(|flavor| flavor.is_linux()).map(|flavor| {
        let price = flavor.plan_codes["hourly"].as_str().and_then(|code| prices.hourly.get(code));
        Size::new(&flavor.name, flavor.vcpus, flavor.memory_mib())
            .disk_gb(flavor.disk)
            .hourly(price.copied(), &prices.currency)
            .available(flavor.available != Some(false))
    });
    Ok(sizes.collect())
}

#[derive(Default, Deserialize, Serialize)]
struct Prices {
    currency: String,
    hourly: BTreeMap<String, f64>,
}

fn fetch_prices() -> Result<Prices> {
    #[derive(Deserialize)]
    struct Catalog {
        locale: Locale,
        addons: Vec<Addon>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Locale {
        currency_code: String,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Addon {
        plan_code: String,
        pricings: Vec<Pricing>,
    }
    #[derive(Deserialize)]
    struct Pricing {
        price: f64,
    }

    let catalog = api::at("/1.0/order/catalog")?.get("/public/cloud");
    let Catalog { locale, addons } =
        catalog.query("ovhSubsidiary", host::required_field("subsidiary")?).json()?;
    let hourly = addons
        .into_iter()
        .filter_map(|addon| Some((addon.plan_code, addon.pricings.first()?.price / PRICE_UNITS)));
    Ok(Prices { currency: locale.currency_code, hourly: hourly.collect() })
}

/// The id of the image with that name, or `wanted` itself if it is an id, as a snapshot's is.
pub fn image(project: &Api, region: &str, wanted: Option<&str>) -> Result<String> {
    #[derive(Deserialize)]
    struct Image {
        id: String,
        name: String,
        status: String,
    }

    let wanted = wanted.unwrap_or(DEFAULT_IMAGE);
    if text::is_uuid(wanted) {
        return Ok(wanted.to_owned());
    }
    let images: Vec<Image> =
        project.get("/image").query("region", region).query("osType", "linux").json()?;
    // The whole name: "Ubuntu 24.04 - UEFI" and the like are other products.
    let mut active = images.into_iter().filter(|it| it.status.eq_ignore_ascii_case("active"));
    let found = active.find(|it| it.id == wanted || it.name.eq_ignore_ascii_case(wanted));
    found.map(|image| image.id).ok_or_else(|| {
        Error::invalid(format!("{region} has no image {wanted}; give an image's name or id"))
    })
}

pub fn public_network(project: &Api, region: &str) -> Result<String> {
    #[derive(Deserialize)]
    struct Network {
        id: String,
        name: String,
        #[serde(default, deserialize_with = "de::or_default")]
        regions: Vec<Value>,
    }

    let networks: Vec<Network> = project.get("/network/public").json()?;
    let here = networks.into_iter().filter(|network| {
        network.regions.is_empty() || network.regions.iter().any(|it| it["region"] == region)
    });
    // Bare metal has a public network of its own.
    here.min_by_key(|network| network.name != "Ext-Net").map(|network| network.id).ok_or_else(
        || Error::invalid(format!("{region} has no public network; give the setting networkId")),
    )
}
