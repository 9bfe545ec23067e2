//! Google prices cores, memory, GPUs and local SSDs apart, so a machine type's price is their sum.

use geass_sdk::offers::{Extras, PriceList, per_hour};
use geass_sdk::prelude::*;

use crate::api::{self, Project};
use crate::sizes::{self, MachineType};
use crate::skus::{self, Rates};

/// The default of the setting `diskSizeGb`.
const DEFAULT_DISK_GB: f64 = 30.0;
/// Google's own default there is Balanced Persistent Disk. Later series get Hyperdisk Balanced.
const BALANCED_BY_DEFAULT: [&str; 3] = ["c3", "c3d", "m3"];
const LOCAL_SSD_GIB: f64 = 375.0;
/// Other series have SKUs and partition sizes of their own.
const PLAIN_LOCAL_SSD: [&str; 4] = ["a2", "a3", "c3", "c3d"];
/// What may stand between a series and "Core" or "Ram".
const QUALIFIERS: [&str; 5] = [
    "Instance",
    "AMD Instance",
    "Arm Instance",
    "Predefined Instance",
    "Memory-optimized Instance",
];

fn gpu_sku(model: &str) -> Option<&'static str> {
    Some(match model {
        "nvidia-l4" => "Nvidia L4 GPU",
        "nvidia-tesla-a100" => "Nvidia Tesla A100 GPU",
        "nvidia-a100-80gb" => "Nvidia Tesla A100 80GB GPU",
        "nvidia-h100-80gb" => "Nvidia H100 80GB GPU",
        _ => return None,
    })
}

/// `None` unless every part has a rate: a part of a price would make the type look cheap.
fn hourly(kind: &MachineType, rates: &Rates, spot: bool) -> Option<f64> {
    let (series, rate) = (kind.series(), |name: &str| rates.of(name, spot));
    let cores = match kind.name.as_str() {
        "f1-micro" => return rate("Micro Instance with burstable CPU"),
        "g1-small" => return rate("Small Instance with 1 VCPU"),
        "e2-micro" => 0.25,
        "e2-small" => 0.5,
        "e2-medium" => 1.0,
        _ => kind.guest_cpus.into(),
    };
    let stems = match series {
        "c2" => vec!["Compute optimized".to_owned(), "Compute optimized Instance".to_owned()],
        _ => QUALIFIERS.map(|words| format!("{} {words}", series.to_uppercase())).into(),
    };
    let part = |part: &str| stems.iter().find_map(|stem| rate(&format!("{stem} {part}")));
    let mut sum = part("Core")? * cores + part("Ram")? * kind.memory_mb as f64 / 1024.0;
    for gpus in &kind.accelerators {
        sum += rate(gpu_sku(&gpus.model)?)? * f64::from(gpus.count);
    }
    if let Some(partitions) =
        kind.bundled_local_ssds["partitionCount"].as_f64().filter(|it| *it > 0.0)
    {
        let gib_month =
            rate("SSD backed Local Storage").filter(|_| PLAIN_LOCAL_SSD.contains(&series))?;
        sum += per_hour(gib_month * partitions * LOCAL_SSD_GIB);
    }
    Some(sum)
}

fn extras(series: &str, rates: &Rates, spot: bool) -> Extras {
    let terms = if spot { "Spot Preemptible" } else { "Standard" };
    let address = format!("External IP Charge on a {terms} VM");
    let is_balanced = sizes::gets_hard_disk(series) || BALANCED_BY_DEFAULT.contains(&series);
    let disk = if is_balanced { "Balanced PD Capacity" } else { "Hyperdisk Balanced Capacity" };
    let disk = rates.of(disk, false).map(|gib_month| per_hour(gib_month * DEFAULT_DISK_GB));
    Extras::new(rates.of(&address, false).or(rates.of(&address, true)), disk)
}

pub fn list(project: &Project, zone: &str) -> Result<PriceList> {
    let rates = skus::rates_in(api::region_of(zone))?;
    let mut list = PriceList::new("USD");
    for kind in sizes::types_in(project, zone)? {
        for spot in [false, true] {
            if let Some(hourly) = hourly(&kind, &rates, spot) {
                list.add(&kind.name, spot, hourly, extras(kind.series(), &rates, spot));
            }
        }
    }
    Ok(list)
}
