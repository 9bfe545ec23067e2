//! Plans and operating systems.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api;

/// "Ubuntu 24.04 LTS x64".
const DEFAULT_OS: u64 = 2284;
/// Vultr stops billing after this many hours of a month. The API's `hourly_cost` divides by 730.
const BILLED_HOURS: f64 = 672.0;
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
}

pub fn is_ipv6_only(plan: &str) -> bool {
    plan.ends_with("-v6")
}

pub fn sizes(api: &Api, region: &str) -> Result<Vec<Size>> {
    let in_stock: Vec<String> =
        api.get(path!("/regions/{}/availability", region)).member("available_plans")?;
    let sizes = api::every::<Plan>(api.get("/plans").query("type", "vc2"), "plans")?
        .into_iter()
        .filter(|plan| plan.kind == "vc2" && !is_ipv6_only(&plan.id))
        .filter(|plan| plan.locations.iter().any(|location| location == region))
        .map(|plan| {
            let local = plan.location_cost[region]["monthly_cost"].as_f64();
            Size::new(&plan.id, plan.vcpu_count, plan.ram)
                .disk_gb(plan.disk)
                .hourly(local.unwrap_or(plan.monthly_cost) / BILLED_HOURS, "USD")
                .available(in_stock.contains(&plan.id))
        });
    Ok(sizes.collect())
}

/// `image` is an id, or a name from Vultr's list in any letter case.
pub fn os_id(api: &Api, image: Option<&str>) -> Result<u64> {
    #[derive(Deserialize)]
    struct Os {
        id: u64,
        name: String,
    }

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
