//! What a create chooses from: flavors, images and networks. Their ids differ by region.

use std::collections::BTreeMap;

use geass_sdk::offers::{Extras, PriceList};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

const DEFAULT_IMAGE: &str = "Ubuntu 24.04";
const LIFETIME: Duration = Duration::from_secs(3600);
const PRICE_UNITS: f64 = 100_000_000.0;
/// OVHcloud has stated memory in MB and in GB. No flavor has this much in GB, or less in MB.
const LEAST_MB: u64 = 1800;
/// The range, its GPU, and the GB of memory that come with each one. Flavors do not state GPUs.
const GPU_RANGES: [(&str, &str, u32); 9] = [
    ("t1", "V100", 45),
    ("t2", "V100S", 45),
    ("a10", "A10", 45),
    ("a100", "A100", 180),
    ("h100", "H100", 380),
    ("h200", "H200", 240),
    ("l4", "L4", 90),
    ("l40s", "L40S", 90),
    ("rtx5000", "Quadro RTX 5000", 28),
];
const SHARED_RANGES: [&str; 2] = ["d2", "s1"];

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

    fn range(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }

    /// A name holds its range and its memory: `t1-le-90` has two.
    fn gpus(&self) -> Option<(u32, &str)> {
        let (_, model, gb_each) = GPU_RANGES.into_iter().find(|it| it.0 == self.range())?;
        let gb: u32 = self.name.split('-').find_map(|part| part.parse().ok())?;
        Some((gb.div_ceil(gb_each), model))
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
    let sizes = flavors.iter().filter(|flavor| flavor.is_linux()).map(|flavor| {
        let (gpus, model) = flavor.gpus().unwrap_or_default();
        Size::new(&flavor.name, flavor.vcpus, flavor.memory_mib())
            .disk_gb(flavor.disk)
            .gpus(gpus, model)
            .dedicated_cpu(!SHARED_RANGES.contains(&flavor.range()))
            .available(flavor.available != Some(false))
    });
    Ok(sizes.collect())
}

pub fn prices(project: &Api, region: &str) -> Result<PriceList> {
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
    let mut list = PriceList::new(locale.currency_code);
    for flavor in flavors(project, region)?.into_iter().filter(Flavor::is_linux) {
        let addon = addons.iter().find(|addon| flavor.plan_codes["hourly"] == addon.plan_code);
        if let Some(pricing) = addon.and_then(|addon| addon.pricings.first()) {
            list.add(flavor.name, false, pricing.price / PRICE_UNITS, Extras::INCLUDED);
        }
    }
    Ok(list)
}

#[derive(Deserialize)]
pub struct Image {
    id: String,
    pub name: String,
    status: String,
}

/// The region's active Linux images.
pub fn images(project: &Api, region: &str) -> Result<Vec<Image>> {
    let mut images: Vec<Image> =
        project.get("/image").query("region", region).query("osType", "linux").json()?;
    images.retain(|it| it.status.eq_ignore_ascii_case("active"));
    Ok(images)
}

/// The id of the image with that name, or `wanted` itself if it is an id, as a snapshot's is.
pub fn image(project: &Api, region: &str, wanted: Option<&str>) -> Result<String> {
    let wanted = wanted.unwrap_or(DEFAULT_IMAGE);
    if text::is_uuid(wanted) {
        return Ok(wanted.to_owned());
    }
    // The whole name: "Ubuntu 24.04 - UEFI" and the like are other products.
    let mut active = images(project, region)?.into_iter();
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
