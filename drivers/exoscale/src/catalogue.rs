//! Instance types, their prices, and templates.

use std::collections::BTreeMap;

use geass_sdk::offers::{Extras, Image, PriceList, Region};
use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Zone};

const DEFAULT_TEMPLATE: &str = "Linux Ubuntu 24.04 LTS 64-bit";
const DEFAULT_DISK_GIB: u64 = 50;
const CURRENCY: &str = "EUR";
const LIFETIME: Duration = Duration::from_secs(10 * 60);
/// A template is replaced at each build, so its id serves only one burst of creates.
const TEMPLATE_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Deserialize, Serialize)]
pub struct InstanceType {
    pub id: String,
    family: String,
    size: String,
    cpus: u32,
    memory: u64,
    #[serde(default)]
    gpus: u32,
    #[serde(default)]
    authorized: bool,
    #[serde(default)]
    zones: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Template {
    pub id: String,
    name: String,
    #[serde(default)]
    family: String,
    #[serde(default)]
    size: u64,
    #[serde(default, rename = "created-at")]
    created_at: String,
}

#[derive(Deserialize)]
struct ZoneName {
    name: String,
}

impl InstanceType {
    pub fn name(&self) -> String {
        format!("{}.{}", self.family, self.size)
    }

    /// Its key in the price list, without underscores: the family `gpua5000` is `gpu_a5000` there.
    fn price_key(&self) -> String {
        let family = if self.family == "standard" { "" } else { &self.family };
        format!("running{family}{}", self.size.replace('-', ""))
    }

    /// The family's name holds the model, from the fourth generation on.
    fn gpu_model(&self) -> String {
        let model = self.family.strip_prefix("gpu").filter(|model| model.len() > 1);
        model.unwrap_or_default().to_uppercase()
    }
}

impl Template {
    pub fn default_disk_gib(&self) -> u64 {
        self.size.div_ceil(1 << 30).max(DEFAULT_DISK_GIB)
    }
}

/// The types of every zone.
pub fn types(zone: &Zone) -> Result<Vec<InstanceType>> {
    cache::remember(&format!("types/{}", zone.name), LIFETIME, || {
        api::list(zone.api.get("/instance-type"), "instance-types")
    })
}

pub fn sizes(zone: &Zone) -> Result<Vec<Size>> {
    // The storage family needs a disk of terabytes, which its price leaves out.
    let is_sold = |it: &InstanceType| {
        it.authorized && it.family != "storage" && it.zones.contains(&zone.name)
    };
    let size = |kind: InstanceType| {
        let size = Size::new(kind.name(), kind.cpus, kind.memory >> 20);
        size.gpus(kind.gpus, kind.gpu_model())
    };
    Ok(types(zone)?.into_iter().filter(is_sold).map(size).collect())
}

/// Every zone has the same prices, and an instance's address is included.
pub fn prices(zone: &Zone) -> Result<PriceList> {
    let portal = Api::new("https://portal.exoscale.com/api/pricing", |_| None);
    let listed: BTreeMap<String, Value> =
        portal.get("/opencompute").member(&CURRENCY.to_lowercase())?;
    let hourly: BTreeMap<String, f64> = listed
        .into_iter()
        .filter_map(|(key, price)| Some((key.replace('_', ""), price.as_str()?.parse().ok()?)))
        .collect();
    let disk = hourly.get("volume").map(|per_gib| per_gib * DEFAULT_DISK_GIB as f64);
    let mut prices = PriceList::new(CURRENCY);
    for kind in types(zone)? {
        if let Some(price) = hourly.get(&kind.price_key()) {
            prices.add(kind.name(), false, *price, Extras::new(0.0, disk));
        }
    }
    Ok(prices)
}

pub fn zones(zone: &Zone) -> Result<Vec<Region>> {
    let zones: Vec<ZoneName> = api::list(zone.api.get("/zone"), "zones")?;
    Ok(zones.into_iter().map(|it| Region::new(it.name, "")).collect())
}

fn templates(zone: &Zone, visibility: &str) -> Result<Vec<Template>> {
    api::list(zone.api.get("/template").query("visibility", visibility), "templates")
}

/// The public list also has Windows and other makers' appliances.
pub fn images(zone: &Zone) -> Result<Vec<Image>> {
    let linux = templates(zone, "public")?.into_iter().filter(|it| it.name.contains("Linux"));
    let families: BTreeMap<_, _> = linux.map(|it| (it.name, it.family)).collect();
    Ok(families
        .into_iter()
        .map(|(name, family)| Image::new(name, family).arch(Arch::Amd64))
        .collect())
}

pub fn instance_type(zone: &Zone, name: &str) -> Result<InstanceType> {
    let mut named = types(zone)?.into_iter().filter(|it| it.name() == name);
    match named.find(|it| it.zones.contains(&zone.name)) {
        Some(kind) if kind.authorized => Ok(kind),
        Some(_) => Err(Error::new(
            ErrorKind::Quota,
            format!("this organisation may not use {name}; ask Exoscale's support to enable it"),
        )),
        None => Err(Error::invalid(format!(
            "{} has no instance type {name:?}; give a family and a size, such as standard.medium",
            zone.name
        ))),
    }
}

/// `image` is the id or the name of one of Exoscale's templates or else of the organisation's.
pub fn template(zone: &Zone, image: Option<&str>) -> Result<Template> {
    let image = image.unwrap_or(DEFAULT_TEMPLATE);
    let newest = |visibility| -> Result<Option<Template>> {
        let named = templates(zone, visibility)?
            .into_iter()
            .filter(|it| it.id == image || it.name.eq_ignore_ascii_case(image));
        Ok(named.max_by_key(|it| text::parse_time(&it.created_at)))
    };
    cache::remember(&format!("template/{}/{image}", zone.name), TEMPLATE_LIFETIME, || {
        let found = newest("public")?.map_or_else(|| newest("private"), |it| Ok(Some(it)))?;
        found.ok_or_else(|| {
            Error::invalid(format!(
                "{} has no template {image:?}; give a name such as {DEFAULT_TEMPLATE:?}, or an id",
                zone.name
            ))
        })
    })
}
