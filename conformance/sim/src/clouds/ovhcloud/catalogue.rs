//! Regions, and their flavors, images and networks, each with an id of its own in every region.

use serde_json::{Value, json};

use super::SIZE;
use super::error::{Answer, Fault};
use crate::clouds::fixtures::stable_uuid;
use crate::framework::{Invalid, LONG_AGO, Request, World, rfc3339};

/// Those that the project has enabled. The last still states memory in megabytes.
pub const REGIONS: [&str; 3] = ["GRA11", "SBG5", "BHS5"];

pub fn region(name: &str) -> Answer<&'static str> {
    let region = REGIONS.into_iter().find(|known| *known == name);
    region.ok_or_else(|| Fault::new(400, format!("Invalid region parameter: {name}")))
}

pub fn show_region(name: &str) -> Value {
    json!({
        "name": name, "status": "UP", "type": "region", "ipCountries": [],
        "continentCode": if name == "BHS5" { "NA" } else { "EU" },
        "datacenterLocation": name.trim_end_matches(|c: char| c.is_ascii_digit()),
        "services": [{"name": "instance", "status": "UP", "endpoint": "https://compute.example/"}],
    })
}

pub struct Flavor {
    pub name: &'static str,
    pub vcpus: u64,
    pub memory_gb: u64,
    disk_gb: u64,
    /// In hundred-millionths of a euro.
    hourly_price: u64,
}

const fn flavor(
    name: &'static str,
    vcpus: u64,
    memory_gb: u64,
    disk_gb: u64,
    hourly_price: u64,
) -> Flavor {
    Flavor { name, vcpus, memory_gb, disk_gb, hourly_price }
}

pub static FLAVORS: [Flavor; 7] = [
    flavor("win-b2-7", 2, 7, 50, 18_680_000),
    flavor("bm-s1", 4, 32, 960, 50_000_000),
    flavor("d2-2", 1, 2, 25, 991_000),
    flavor("t1-45", 8, 45, 400, 165_000_000),
    flavor("c3-16", 8, 16, 200, 16_600_000),
    flavor("b3-8", 2, 8, 50, 4_650_000),
    flavor(SIZE, 2, 4, 50, 1_980_000),
];

impl Flavor {
    pub fn id(&self, region: &str) -> String {
        stable_uuid(&[region, self.name])
    }

    pub fn system(&self) -> &'static str {
        match self.name.split('-').next() {
            Some("win") => "windows",
            Some("bm") => "baremetal-linux",
            _ => "linux",
        }
    }

    pub fn is_in_stock(&self, world: &World) -> bool {
        self.name != "t1-45" && !(world.switches.stock_out && self.name == SIZE)
    }

    pub fn plan_code(&self) -> String {
        format!("{}.consumption", self.name)
    }

    pub fn show(&self, world: &World, region: &str) -> Value {
        json!({
            "id": self.id(region), "name": self.name, "region": region, "osType": self.system(),
            "vcpus": self.vcpus, "ram": self.memory_gb * if region == "BHS5" { 1024 } else { 1 },
            "disk": self.disk_gb, "type": "ovh.ssd.eg", "inboundBandwidth": 250, "outboundBandwidth": 250,
            "available": self.is_in_stock(world), "quota": if world.switches.quota { 0 } else { 500 },
            "planCodes": {"hourly": self.plan_code(), "monthly": format!("{}.monthly.postpaid", self.name)},
            "capabilities": [{"name": "resize", "enabled": true}],
        })
    }
}

pub fn flavors(world: &World, regions: &[&str]) -> Vec<Value> {
    regions.iter().flat_map(|region| FLAVORS.iter().map(|it| it.show(world, region))).collect()
}

pub const DEFAULT_IMAGE: &str = "Ubuntu 24.04";
pub const OTHER_IMAGE: &str = "Debian 12";
/// Names and systems. Several names hold the plain Ubuntu's.
pub const IMAGES: [(&str, &str); 7] = [
    ("Baremetal - Ubuntu 24.04", "baremetal-linux"),
    ("Ubuntu 24.04 - NVIDIA - v580", "linux"),
    ("Ubuntu 24.10", "linux"),
    ("Windows Server 2022 Standard (Desktop)", "windows"),
    (DEFAULT_IMAGE, "linux"),
    ("Ubuntu 22.04", "linux"),
    (OTHER_IMAGE, "linux"),
];

pub fn image_id(region: &str, name: &str) -> String {
    stable_uuid(&[region, name])
}

pub fn show_image(region: &str, (name, system): (&str, &str)) -> Value {
    json!({
        "id": image_id(region, name), "name": name, "region": region, "type": system,
        "status": "active", "visibility": "public", "user": "ubuntu", "creationDate": rfc3339(LONG_AGO),
        "minDisk": 0, "minRam": 0, "size": 3.5, "flavorType": null, "planCode": null, "tags": [],
    })
}

pub fn images(regions: &[&str]) -> Vec<Value> {
    regions.iter().flat_map(|region| IMAGES.map(|image| show_image(region, image))).collect()
}

/// The ids by which a create in the region can name the `public` or the `private` network.
pub fn network_ids(kind: &str, region: &str) -> [String; 2] {
    let everywhere =
        if kind == "public" { stable_uuid(&[kind]) } else { "pn-1000001_7".to_owned() };
    [everywhere, stable_uuid(&[region, kind])]
}

pub fn network(kind: &str) -> Value {
    let regions = REGIONS.map(|region| {
        json!({"region": region, "status": "ACTIVE", "openstackId": network_ids(kind, region)[1]})
    });
    let (name, vlan) = if kind == "public" { ("Ext-Net", 0) } else { ("my-network", 7) };
    json!({
        "id": network_ids(kind, "")[0], "name": name, "type": kind, "status": "ACTIVE",
        "vlanId": vlan, "regions": regions,
    })
}

/// The public catalogue, which needs no credentials.
pub fn prices(request: &Request) -> Answer {
    let subsidiary = request
        .param("ovhSubsidiary")
        .ok_or_else(|| Invalid::new("ovhSubsidiary", "is required"))?;
    let currency = match subsidiary {
        "FR" | "DE" | "ES" | "FI" | "IE" | "IT" | "NL" | "PT" | "EU" => "EUR",
        "GB" => "GBP",
        _ => {
            return Err(
                Invalid::new("ovhSubsidiary", "is not a subsidiary of this endpoint").into()
            );
        }
    };
    let addon = |code: String, price: u64, (unit, kind): (&str, &str)| {
        json!({
            "planCode": code, "invoiceName": code, "product": "publiccloud-instance", "pricingType": kind,
            "addonFamilies": [], "configurations": [],
            "pricings": [{
                "price": price, "tax": price / 5, "type": kind, "description": unit, "interval": 1,
                "intervalUnit": unit, "capacities": ["consumption"], "mode": "default", "phase": 0,
                "commitment": 0, "mustBeCompleted": false, "strategy": "tiered",
                "quantity": {"min": 1, "max": null}, "repeat": {"min": 1, "max": null},
            }],
        })
    };
    let addons = FLAVORS.iter().flat_map(|flavor| {
        [
            addon(
                format!("{}.monthly.postpaid", flavor.name),
                flavor.hourly_price * 360,
                ("month", "rental"),
            ),
            addon(flavor.plan_code(), flavor.hourly_price, ("hour", "consumption")),
        ]
    });
    Ok(json!({
        "catalogId": 1, "locale": {"currencyCode": currency, "subsidiary": subsidiary, "taxRate": 20.0},
        "addons": addons.collect::<Vec<_>>(), "plans": [], "products": [], "planFamilies": [],
    }))
}
