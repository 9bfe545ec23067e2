//! Regions, plans, stock and operating systems.

use serde_json::{Value, json};

use super::SIZE;
use super::api::{Error, Reply, listing};
use crate::framework::{Request, World, reply};

/// Id, city, country and continent.
const REGIONS: [[&str; 4]; 6] = [
    ["ams", "Amsterdam", "NL", "Europe"],
    ["ewr", "New Jersey", "US", "North America"],
    ["fra", "Frankfurt", "DE", "Europe"],
    ["lhr", "London", "GB", "Europe"],
    ["sao", "Sao Paulo", "BR", "South America"],
    ["sgp", "Singapore", "SG", "Asia"],
];

const EVERYWHERE: &[&str] = &["ams", "ewr", "fra", "lhr", "sao", "sgp"];

pub struct Plan {
    pub id: &'static str,
    pub vcpus: u32,
    pub ram_mb: u32,
    pub disk_gb: u32,
    monthly: f64,
    locations: &'static [&'static str],
}

#[rustfmt::skip]
pub static PLANS: [Plan; 9] = [
    Plan { id: "vc2-1c-0.5gb-v6", vcpus: 1, ram_mb: 512, disk_gb: 10, monthly: 2.5, locations: EVERYWHERE },
    Plan { id: "vc2-1c-0.5gb", vcpus: 1, ram_mb: 512, disk_gb: 10, monthly: 3.5, locations: &["ewr"] },
    Plan { id: "vc2-1c-1gb", vcpus: 1, ram_mb: 1024, disk_gb: 25, monthly: 5.0, locations: EVERYWHERE },
    Plan { id: "vc2-2c-2gb", vcpus: 2, ram_mb: 2048, disk_gb: 65, monthly: 15.0, locations: EVERYWHERE },
    Plan { id: "vc2-2c-4gb", vcpus: 2, ram_mb: 4096, disk_gb: 80, monthly: 20.0, locations: EVERYWHERE },
    Plan { id: "vc2-4c-8gb", vcpus: 4, ram_mb: 8192, disk_gb: 160, monthly: 40.0, locations: EVERYWHERE },
    Plan { id: "vc2-6c-16gb", vcpus: 6, ram_mb: 16384, disk_gb: 320, monthly: 80.0, locations: EVERYWHERE },
    Plan { id: "vhf-2c-4gb", vcpus: 2, ram_mb: 4096, disk_gb: 128, monthly: 24.0, locations: EVERYWHERE },
    Plan { id: "vcg-a100-3c-30g-20vram", vcpus: 3, ram_mb: 30720, disk_gb: 350, monthly: 450.0, locations: &["ewr", "fra"] },
];

pub static DEFAULT_PLAN: &Plan = &PLANS[4];

/// Id, name and family.
pub type System = (u64, &'static str, &'static str);

pub const UBUNTU: System = (2284, "Ubuntu 24.04 LTS x64", "ubuntu");

pub const SYSTEMS: [System; 6] = [
    (159, "Custom", "iso"),
    (501, "Windows 2022 Standard x64", "windows"),
    (1743, "Ubuntu 22.04 LTS x64", "ubuntu"),
    (1869, "Rocky Linux 9 x64", "rockylinux"),
    (2136, "Debian 12 x64 (bookworm)", "debian"),
    UBUNTU,
];

impl Plan {
    /// Being listed for a region does not mean being in stock there.
    pub fn is_in_stock(&self, world: &World, region: &str) -> bool {
        let short = (world.switches.stock_out && self.id == SIZE)
            || (self.id, region) == ("vc2-6c-16gb", "fra");
        self.locations.contains(&region) && !short
    }

    fn kind(&self) -> &'static str {
        self.id.split('-').next().unwrap_or_default()
    }

    fn is_asked_for(&self, request: &Request) -> bool {
        request.param("type") == Some("all") || request.admits("type", self.kind())
    }

    fn show(&self) -> Value {
        // The API's own hourly cost divides by 730, though a month bills for 672 hours.
        let hourly = |monthly: f64| (monthly / 730.0 * 1000.0).round() / 1000.0;
        let amount = |cost: f64| if cost.fract() == 0.0 { json!(cost as u64) } else { json!(cost) };
        let mut location_cost = json!({});
        if self.locations.contains(&"sao") {
            let monthly = self.monthly * 1.5;
            location_cost["sao"] =
                json!({"monthly_cost": amount(monthly), "hourly_cost": hourly(monthly)});
        }
        let mut plan = json!({
            "id": self.id, "type": self.kind(), "vcpu_count": self.vcpus, "ram": self.ram_mb,
            "disk": self.disk_gb, "disk_count": 1, "bandwidth": 1024, "locations": self.locations,
            "monthly_cost": amount(self.monthly), "hourly_cost": hourly(self.monthly),
            "location_cost": location_cost, "deploy_ondemand": true, "invoice_type": "monthly",
        });
        if self.kind() == "vcg" {
            (plan["invoice_type"], plan["gpu_type"]) = (json!("hourly"), json!("NVIDIA_A100"));
        }
        plan
    }
}

pub fn region(id: &str) -> Result<&'static str, Error> {
    EVERYWHERE
        .iter()
        .copied()
        .find(|known| *known == id)
        .ok_or_else(|| Error::new(400, "Invalid region."))
}

pub fn plans(world: &World, request: &Request) -> Reply {
    let plans = PLANS.iter().filter(|plan| plan.is_asked_for(request));
    listing(world, request, ("plans", "type os"), plans, Plan::show)
}

pub fn systems(world: &World, request: &Request) -> Reply {
    let show =
        |(id, name, family)| json!({"id": id, "name": name, "arch": "x64", "family": family});
    listing(world, request, ("os", ""), SYSTEMS, show)
}

pub fn regions(world: &World, request: &Request) -> Reply {
    listing(
        world,
        request,
        ("regions", ""),
        REGIONS,
        |[id, city, country, continent]| json!({"id": id, "city": city, "country": country, "continent": continent, "options": []}),
    )
}

pub fn availability(world: &World, request: &Request, id: &str) -> Reply {
    request.only_params("type")?;
    let region = region(id)?;
    let plans =
        PLANS.iter().filter(|plan| plan.is_asked_for(request) && plan.is_in_stock(world, region));
    reply(200, "available_plans", plans.map(|plan| plan.id).collect())
}
