//! Zones, instance types, templates and the price list. None needs a key.

use serde_json::{Map, Value, json};

use super::api::{Error, Reply, uuid};
use crate::framework::{Invalid, Request, ok, reply};

pub const GIB: u64 = 1 << 30;

pub const ZONES: &[&str] = &[
    "ch-gva-2", "ch-dk-2", "at-vie-1", "de-fra-1", "bg-sof-1", "de-muc-1", "at-vie-2", "hr-zag-1",
];

pub struct InstanceType {
    number: u8,
    pub family: &'static str,
    size: &'static str,
    cpus: u32,
    memory_mib: u64,
    pub authorized: bool,
    pub zones: &'static [&'static str],
    /// Its key in the price list, after `running_`, and the price.
    price: (&'static str, &'static str),
}

#[rustfmt::skip]
pub static TYPES: [InstanceType; 11] = [
    InstanceType { number: 1, family: "standard", size: "micro", cpus: 1, memory_mib: 512, authorized: true, zones: ZONES, price: ("micro", "0.00700000") },
    InstanceType { number: 2, family: "standard", size: "small", cpus: 2, memory_mib: 2048, authorized: true, zones: ZONES, price: ("small", "0.02300000") },
    InstanceType { number: 3, family: "standard", size: "medium", cpus: 2, memory_mib: 4096, authorized: true, zones: ZONES, price: ("medium", "0.04600000") },
    InstanceType { number: 4, family: "standard", size: "large", cpus: 4, memory_mib: 8192, authorized: true, zones: ZONES, price: ("large", "0.09200000") },
    InstanceType { number: 5, family: "standard", size: "extra-large", cpus: 4, memory_mib: 16384, authorized: true, zones: ZONES, price: ("extra_large", "0.18400000") },
    InstanceType { number: 6, family: "standard", size: "mega", cpus: 12, memory_mib: 65536, authorized: false, zones: ZONES, price: ("mega", "0.73600000") },
    InstanceType { number: 7, family: "cpu", size: "extra-large", cpus: 8, memory_mib: 16384, authorized: true, zones: ZONES, price: ("cpu_extra_large", "0.23000000") },
    InstanceType { number: 8, family: "memory", size: "huge", cpus: 4, memory_mib: 32768, authorized: true, zones: &["de-fra-1"], price: ("memory_huge", "0.28000000") },
    InstanceType { number: 9, family: "storage", size: "extra-large", cpus: 4, memory_mib: 16384, authorized: true, zones: ZONES, price: ("storage_extra_large", "0.14000000") },
    InstanceType { number: 10, family: "gpu2", size: "small", cpus: 12, memory_mib: 57344, authorized: false, zones: &["at-vie-1"], price: ("gpu2_small", "1.37000000") },
    InstanceType { number: 11, family: "gpua5000", size: "small", cpus: 12, memory_mib: 57344, authorized: true, zones: &["at-vie-2"], price: ("gpu_a5000_small", "1.34000000") },
];

pub static DEFAULT_TYPE: &InstanceType = &TYPES[2];

impl InstanceType {
    pub fn id(&self) -> String {
        format!("7e000000-0000-4000-8000-{:012}", self.number)
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.family, self.size)
    }

    fn show(&self) -> Value {
        let mut shown = json!({
            "id": self.id(), "family": self.family, "size": self.size, "cpus": self.cpus,
            "memory": self.memory_mib << 20, "authorized": self.authorized, "zones": self.zones,
        });
        if self.family.starts_with("gpu") {
            shown["gpus"] = json!(1);
        }
        shown
    }
}

pub struct Template {
    number: u8,
    pub name: &'static str,
    family: &'static str,
    pub gib: u64,
    visibility: &'static str,
    built: &'static str,
    /// A newer build has its name.
    pub is_stale: bool,
}

#[rustfmt::skip]
pub static TEMPLATES: [Template; 7] = [
    Template { number: 1, name: "Linux Ubuntu 24.04 LTS 64-bit", family: "ubuntu", gib: 10, visibility: "public", built: "2025-09-01", is_stale: true },
    Template { number: 2, name: "Linux Ubuntu 24.04 LTS 64-bit", family: "ubuntu", gib: 10, visibility: "public", built: "2025-12-01", is_stale: false },
    Template { number: 3, name: "Linux Ubuntu 22.04 LTS 64-bit", family: "ubuntu", gib: 10, visibility: "public", built: "2025-12-02", is_stale: false },
    Template { number: 4, name: "Linux Debian 12 (Bookworm) 64-bit", family: "debian", gib: 10, visibility: "public", built: "2025-12-01", is_stale: false },
    Template { number: 5, name: "Windows Server 2022", family: "windows", gib: 50, visibility: "public", built: "2025-11-20", is_stale: false },
    Template { number: 6, name: "Linux Ubuntu 24.04 LTS 64-bit", family: "ubuntu", gib: 10, visibility: "public", built: "2025-06-01", is_stale: true },
    Template { number: 7, name: "golden", family: "other", gib: 80, visibility: "private", built: "2025-10-01", is_stale: false },
];

pub static UBUNTU: &Template = &TEMPLATES[1];

impl Template {
    /// Each zone has its own copy.
    pub fn id(&self, zone: &str) -> String {
        let place = ZONES.iter().position(|it| *it == zone).unwrap_or_default();
        format!("7e3b0000-{place:04}-4000-8000-{:012}", self.number)
    }

    fn show(&self, zone: &str) -> Value {
        json!({
            "id": self.id(zone), "name": self.name, "family": self.family, "size": self.gib * GIB,
            "visibility": self.visibility, "boot-mode": "uefi", "password-enabled": true,
            "build": format!("{}-0a1b2c", self.built), "created-at": format!("{}T09:00:00Z", self.built),
        })
    }
}

pub fn template(zone: &str, id: &str) -> Result<&'static Template, Error> {
    let id = uuid(id)?;
    TEMPLATES.iter().find(|it| it.id(zone) == id).ok_or_else(Error::not_found)
}

pub fn get_template(zone: &str, id: &str) -> Reply {
    ok(template(zone, id)?.show(zone))
}

pub fn templates(zone: &str, request: &Request) -> Reply {
    request.only_params("visibility family")?;
    let visibility = request.param("visibility").unwrap_or("public");
    let is_known = matches!(visibility, "public" | "private");
    Invalid::unless(is_known, "visibility", "should be public or private")?;
    let wanted =
        |it: &&Template| it.visibility == visibility && request.admits("family", it.family);
    reply(200, "templates", TEMPLATES.iter().filter(wanted).map(|it| it.show(zone)).collect())
}

/// Every zone lists the types of all.
pub fn instance_types() -> Reply {
    reply(200, "instance-types", TYPES.iter().map(InstanceType::show).collect())
}

pub fn zones() -> Reply {
    let show =
        |name| json!({"name": name, "api-endpoint": format!("https://api-{name}.exoscale.com/v2")});
    reply(200, "zones", ZONES.iter().map(show).collect())
}

pub fn prices() -> Reply {
    let running = TYPES.iter().map(|it| (format!("running_{}", it.price.0), json!(it.price.1)));
    let mut prices: Map<String, Value> = running.collect();
    for (key, price) in
        [("volume", "0.00014000"), ("volume_data", "0.00006000"), ("traffic_free", "0E-8")]
    {
        prices.insert(key.into(), json!(price));
    }
    ok(json!({"chf": prices, "eur": prices, "usd": prices}))
}
