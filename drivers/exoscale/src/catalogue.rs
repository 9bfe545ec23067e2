//! Instance types, their prices, and templates.

use std::collections::BTreeMap;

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
    authorized: bool,
    #[serde(default)]
    zones: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Template {
    pub id: String,
    name: String,
    #[serde(default)]
    size: u64,
    #[serde(default, rename = "created-at")]
    created_at: String,
}

/// Hourly prices, by keys without their underscores: a family such as `gpua5000` is `gpu_a5000` there.
#[derive(Deserialize, Serialize)]
struct Prices(BTreeMap<String, f64>);

impl Prices {
    fn read() -> Result<Self> {
        cache::remember("prices", LIFETIME, || {
            let portal = Api::new("https://portal.exoscale.com/api/pricing", |_| None);
            let listed: BTreeMap<String, Value> =
                portal.get("/opencompute").member(&CURRENCY.to_lowercase())?;
            let prices = listed.into_iter().filter_map(|(key, price)| {
                Some((key.replace('_', ""), price.as_str()?.parse().ok()?))
            });
            Ok(Self(prices.collect()))
        })
    }

    fn of(&self, kind: &InstanceType) -> Option<f64> {
        let family = if kind.family == "standard" { "" } else { &kind.family };
        self.0.get(&format!("running{family}{}", kind.size.replace('-', ""))).copied()
    }
}

impl InstanceType {
    pub fn name(&self) -> String {
        format!("{}.{}", self.family, self.size)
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
    let (types, prices) = (types(zone)?, Prices::read()?);
    // The storage family needs a disk of terabytes, which its price leaves out.
    let sold = |it: &&InstanceType| it.authorized && it.family != "storage";
    let sizes = types.iter().filter(sold).filter(|it| it.zones.contains(&zone.name)).map(|kind| {
        Size::new(kind.name(), kind.cpus, kind.memory >> 20).hourly(prices.of(kind), CURRENCY)
    });
    Ok(sizes.collect())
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
        let listing = zone.api.get("/template").query("visibility", visibility);
        let all: Vec<Template> = api::list(listing, "templates")?;
        let named =
            all.into_iter().filter(|it| it.id == image || it.name.eq_ignore_ascii_case(image));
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
