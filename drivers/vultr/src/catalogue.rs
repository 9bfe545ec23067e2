//! Plans, regions and operating systems.

use std::collections::BTreeMap;

use geass_sdk::offers::{Extras, Image, Region, per_hour};
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

/// "Ubuntu 24.04 LTS x64".
const DEFAULT_OS: u64 = 2284;
/// Vultr stops billing after this many hours of a month. The API's `hourly_cost` divides by 730.
const BILLED_HOURS: f64 = 672.0;
/// The kinds of plan that boot from a disk of their own. The first three share their processors.
const KINDS: [&str; 5] = ["vc2", "vhf", "vhp", "voc", "vcg"];
/// The families of system that are Linux with cloud-init.
const LINUX: [&str; 7] =
    ["almalinux", "centos", "debian", "fedora", "opensuse", "rockylinux", "ubuntu"];
const OS_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Plan {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    vcpu_count: u32,
    ram: u64,
    disk: u64,
    monthly_cost: f64,
    locations: Vec<String>,
    #[serde(default)]
    location_cost: Value,
    invoice_type: Option<String>,
    deploy_ondemand: Option<bool>,
    gpu_type: Option<String>,
    /// A number, or a fraction as text.
    #[serde(default, deserialize_with = "de::text")]
    gpu_count: String,
}

#[derive(Deserialize)]
struct Os {
    id: u64,
    name: String,
    #[serde(default)]
    arch: String,
    #[serde(default)]
    family: String,
}

impl Plan {
    fn hourly(&self, region: &str) -> f64 {
        let monthly =
            self.location_cost[region]["monthly_cost"].as_f64().unwrap_or(self.monthly_cost);
        // GPU plans bill every hour of a month.
        if self.invoice_type.as_deref() == Some("hourly") {
            per_hour(monthly)
        } else {
            monthly / BILLED_HOURS
        }
    }

    fn gpus(&self) -> u32 {
        if self.kind == "vcg" { self.gpu_count.parse().unwrap_or(1) } else { 0 }
    }
}

pub fn is_ipv6_only(plan: &str) -> bool {
    plan.ends_with("-v6")
}

pub fn sizes(api: &Api, region: &str) -> Result<Vec<Size>> {
    let in_stock: Vec<String> =
        api.get(path!("/regions/{}/availability", region)).member("available_plans")?;
    let sizes = api::every::<Plan>(api.get("/plans"), "plans")?
        .into_iter()
        .filter(|plan| KINDS.contains(&plan.kind.as_str()) && plan.deploy_ondemand != Some(false))
        .filter(|plan| !is_ipv6_only(&plan.id))
        .filter(|plan| plan.locations.iter().any(|location| location == region))
        .map(|plan| {
            Size::new(&plan.id, plan.vcpu_count, plan.ram)
                .disk_gb(plan.disk)
                .hourly(plan.hourly(region), "USD")
                .extras(Extras::INCLUDED)
                .gpus(plan.gpus(), plan.gpu_type.as_deref().unwrap_or_default())
                .dedicated_cpu(!KINDS[..3].contains(&plan.kind.as_str()))
                .available(in_stock.contains(&plan.id))
        });
    Ok(sizes.collect())
}

pub fn regions(api: &Api) -> Result<Vec<Region>> {
    #[derive(Deserialize)]
    struct Place {
        id: String,
        city: String,
        country: String,
    }

    let places: Vec<Place> = api::every(api.get("/regions"), "regions")?;
    Ok(places
        .into_iter()
        .map(|it| Region::new(it.id, format!("{}, {}", it.city, it.country)))
        .collect())
}

pub fn images(api: &Api) -> Result<Vec<Image>> {
    let all = api::every::<Os>(api.get("/os"), "os")?.into_iter();
    let linux = all.filter(|os| os.arch == "x64" && LINUX.contains(&os.family.as_str()));
    Ok(linux.map(|os| Image::new(os.id, os.name).arch(Arch::Amd64)).collect())
}

/// `image` is an id, or a name from Vultr's list in any letter case.
pub fn os_id(api: &Api, image: Option<&str>) -> Result<u64> {
    let Some(image) = image else { return Ok(DEFAULT_OS) };
    if let Ok(id) = image.parse() {
        return Ok(id);
    }
    let ids: BTreeMap<String, u64> = cache::remember("os", OS_LIFETIME, || {
        let all: Vec<Os> = api::every(api.get("/os"), "os")?;
        Ok(all.into_iter().map(|os| (os.name.to_lowercase(), os.id)).collect())
    })?;
    ids.get(&image.to_lowercase()).copied().ok_or_else(|| {
        Error::invalid(format!(
            "Vultr has no image {image:?}; give a name such as \"Ubuntu 24.04 LTS x64\", or its id"
        ))
    })
}
