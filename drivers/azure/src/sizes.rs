//! Sizes come from Resource SKUs, or from the older list where the role may not read those.

use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::Group;

#[derive(Deserialize, Serialize)]
pub struct Offer {
    name: String,
    vcpus: u32,
    memory_gib: f64,
    available: bool,
    gpus: u32,
    /// In RFC 3339, or empty.
    retires_at: String,
    pub arch: Arch,
    pub spot: bool,
    pub first_generation_only: bool,
}

impl Offer {
    /// What a name alone tells. In `Standard_E8-2ps_v5`, 2 of 8 cores are on, and `p` means Arm.
    fn by_name(name: &str, cores: u32, memory_gib: f64) -> Self {
        let model = name.split('_').nth(1).unwrap_or_default();
        let active = model.split_once('-').map(|(_, it)| it.trim_end_matches(char::is_alphabetic));
        Self {
            name: name.to_owned(),
            vcpus: active.and_then(|active| active.parse().ok()).unwrap_or(cores),
            memory_gib,
            available: true,
            gpus: 0,
            retires_at: String::new(),
            arch: Arch::arm_if(model.contains('p')),
            spot: true,
            first_generation_only: false,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sku {
    resource_type: String,
    name: String,
    #[serde(default)]
    locations: Vec<String>,
    #[serde(default)]
    capabilities: Vec<Capability>,
    #[serde(default)]
    restrictions: Vec<Value>,
}

#[derive(Deserialize)]
struct Capability {
    name: String,
    value: String,
}

/// Azure writes `11/15/2028`, and the year 9999 for no date.
fn retirement(date: &str) -> Option<String> {
    let (month, rest) = date.split_once('/')?;
    let (day, year) = rest.split_once('/')?;
    (year != "9999").then(|| format!("{year}-{month:0>2}-{day:0>2}T00:00:00Z"))
}

impl Sku {
    fn offer(&self) -> Option<Offer> {
        let can = |name: &str| {
            self.capabilities.iter().find(|it| it.name == name).map(|it| it.value.as_str())
        };
        let vcpus = can("vCPUsAvailable").or(can("vCPUs"))?.parse().ok()?;
        let guess = Offer::by_name(&self.name, vcpus, can("MemoryGB")?.parse().ok()?);
        Some(Offer {
            arch: can("CpuArchitectureType").map_or(guess.arch, |it| Arch::arm_if(it == "Arm64")),
            // Geass names no zone, so a restriction on some zones does not matter.
            available: self.restrictions.iter().all(|it| it["type"] == "Zone"),
            gpus: can("GPUs")
                .and_then(|it| it.parse::<f64>().ok())
                .map_or(0, |it| it.ceil() as u32),
            retires_at: can("RetirementDateUtc").and_then(retirement).unwrap_or_default(),
            spot: can("LowPriorityCapable") != Some("False"),
            first_generation_only: can("HyperVGenerations") == Some("V1"),
            ..guess
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VmSize {
    name: String,
    number_of_cores: u32,
    #[serde(rename = "memoryInMB")]
    memory_mib: f64,
}

/// Every size of the location, read afresh and kept for later creates.
pub fn offers(group: &Group, location: &str) -> Result<Vec<Offer>> {
    let skus = group.subscription.get("/providers/Microsoft.Compute/skus");
    let filter = format!("location eq '{location}'");
    let skus = skus.query("api-version", "2021-07-01").query("$filter", filter);
    let offers: Vec<Offer> = match if_permitted(group.every::<Sku>(skus))? {
        Some(skus) => skus
            .iter()
            .filter(|sku| sku.resource_type == "virtualMachines")
            .filter(|sku| sku.locations.iter().any(|it| it.eq_ignore_ascii_case(location)))
            .filter_map(Sku::offer)
            .collect(),
        None => {
            let path = path!("/providers/Microsoft.Compute/locations/{}/vmSizes", location);
            let listing = group.subscription.get(path).query("api-version", "2024-11-01");
            let offer =
                |it: &VmSize| Offer::by_name(&it.name, it.number_of_cores, it.memory_mib / 1024.0);
            group.every(listing)?.iter().map(offer).collect()
        }
    };
    cache::set(&format!("sizes/{location}"), &offers, Duration::from_secs(3600));
    Ok(offers)
}

/// A role that may read no sizes can still create; the name must then do.
pub fn offer(group: &Group, location: &str, size: &str) -> Result<Offer> {
    let known = match cache::get(&format!("sizes/{location}")) {
        None => if_permitted(offers(group, location))?,
        cached => cached,
    };
    let Some(known) = known else { return Ok(Offer::by_name(size, 0, 0.0)) };
    known
        .into_iter()
        .find(|offer| offer.name.eq_ignore_ascii_case(size))
        .ok_or_else(|| Error::invalid(format!("{location} has no size {size}; see `geass sizes`")))
}

pub fn sold_in(group: &Group, location: &str) -> Result<Vec<Size>> {
    let offers = offers(group, location)?;
    let sizes = offers.iter().map(|offer| {
        Size::with_gib(&offer.name, offer.vcpus, offer.memory_gib)
            .arch(offer.arch)
            .available(offer.available)
            .gpus(offer.gpus, "")
            .dedicated_cpu(!offer.name.starts_with("Standard_B"))
            .retires_at(&offer.retires_at)
            .spot(offer.spot)
    });
    Ok(sizes.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_architecture_and_the_active_cores() {
        for (name, arch, vcpus) in [
            ("Standard_D8plds_v5", Arch::Arm64, 8),
            ("Standard_D8_v2_Promo", Arch::Amd64, 8),
            ("Standard_NP8s", Arch::Amd64, 8),
            ("Standard_E8-2s_v3", Arch::Amd64, 2),
        ] {
            let offer = Offer::by_name(name, 8, 1.0);
            assert_eq!((offer.arch, offer.vcpus), (arch, vcpus), "{name}");
        }
    }
}
