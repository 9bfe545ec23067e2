//! Zones, plans, prices and templates.

use serde_json::{Value, json};

use super::api::{Reply, limit, list};
use crate::framework::{Invalid, Page, Request, reply};

pub const ZONES: [&str; 6] = ["de-fra1", "fi-hel1", "fi-hel2", "nl-ams1", "uk-lon1", "us-nyc1"];

pub struct Plan {
    pub name: &'static str,
    pub cores: u32,
    pub memory_mb: u32,
    /// The GB and tier of the storage that it includes.
    pub storage: Option<(u64, &'static str)>,
    family: &'static str,
    /// In hundredths of the currency, for an hour.
    price: f64,
}

#[rustfmt::skip]
pub static PLANS: [Plan; 8] = [
    Plan { name: "1xCPU-1GB", cores: 1, memory_mb: 1024, storage: Some((25, "maxiops")), family: "general_purpose", price: 0.744 },
    Plan { name: "2xCPU-4GB", cores: 2, memory_mb: 4096, storage: Some((80, "maxiops")), family: "general_purpose", price: 2.9761 },
    Plan { name: "4xCPU-8GB", cores: 4, memory_mb: 8192, storage: Some((160, "maxiops")), family: "general_purpose", price: 5.9523 },
    Plan { name: "DEV-2xCPU-4GB", cores: 2, memory_mb: 4096, storage: Some((60, "standard")), family: "developer", price: 2.6785 },
    Plan { name: "CLOUDNATIVE-2xCPU-4GB", cores: 2, memory_mb: 4096, storage: None, family: "cloud_native", price: 2.2321 },
    Plan { name: "HIMEM-2xCPU-8GB", cores: 2, memory_mb: 8192, storage: Some((100, "maxiops")), family: "premium", price: 5.9523 },
    Plan { name: "PREMIUM-4xCPU-16GB", cores: 4, memory_mb: 16384, storage: Some((150, "maxiops")), family: "premium", price: 12.5 },
    Plan { name: "GPU-8xCPU-64GB-1xL40S", cores: 8, memory_mb: 65536, storage: None, family: "gpu", price: 111.1 },
];

pub static DEFAULT_PLAN: &Plan = &PLANS[1];

pub struct Template {
    pub uuid: &'static str,
    pub cloud_init: bool,
    title: &'static str,
}

#[rustfmt::skip]
pub static TEMPLATES: [Template; 5] = [
    Template { uuid: "01000000-0000-4000-8000-000010060200", cloud_init: false, title: "Windows Server 2016 Datacenter" },
    Template { uuid: "01000000-0000-4000-8000-000020070100", cloud_init: true, title: "Debian GNU/Linux 12 (Bookworm)" },
    Template { uuid: "01000000-0000-4000-8000-000030220200", cloud_init: true, title: "Ubuntu Server 22.04 LTS (Jammy Jellyfish)" },
    Template { uuid: "01000000-0000-4000-8000-000030700200", cloud_init: true, title: "Ubuntu Server 24.04 LTS (with NVIDIA drivers & CUDA)" },
    Template { uuid: "01000000-0000-4000-8000-000030240200", cloud_init: true, title: "Ubuntu Server 24.04 LTS (Noble Numbat)" },
];

pub static DEBIAN: &Template = &TEMPLATES[1];

impl Plan {
    pub fn is_current(&self) -> bool {
        !self.name.starts_with("HIMEM")
    }

    /// The list of plans is the same for every zone. Only a zone's prices show what it sells.
    pub fn is_sold_in(&self, zone: &str) -> bool {
        !self.name.starts_with("PREMIUM") || zone == "fi-hel2"
    }

    fn show(&self) -> Value {
        let mut plan = json!({
            "name": self.name, "core_number": self.cores, "memory_amount": self.memory_mb, "family": self.family,
            "current_offering": if self.is_current() { "yes" } else { "no" }, "public_traffic_out": 4096,
            "storage_size": self.storage.map_or(0, |it| it.0), "storage_tier": self.storage.map(|it| it.1),
        });
        if self.family == "gpu" {
            plan["gpu_amount"] = json!(1);
            plan["gpu_model"] = json!("NVIDIA L40S");
        }
        plan
    }
}

impl Template {
    pub fn find(uuid: &str) -> Option<&'static Template> {
        TEMPLATES.iter().find(|template| template.uuid == uuid)
    }

    pub fn show(&self) -> Value {
        json!({
            "uuid": self.uuid, "title": self.title, "type": "template", "access": "public", "size": 4,
            "state": "online", "license": 0, "encrypted": "no", "labels": [], "servers": {"server": []},
            "template_type": if self.cloud_init { "cloud-init" } else { "native" },
        })
    }
}

pub fn zones() -> Reply {
    list(
        "zone",
        ZONES.iter().map(|id| json!({"id": id, "description": id, "public": "yes"})).collect(),
    )
}

pub fn plans() -> Reply {
    list("plan", PLANS.iter().map(Plan::show).collect())
}

pub fn prices(request: &Request) -> Reply {
    request.only_params("zone")?;
    let zones = ZONES.iter().filter(|zone| request.admits("zone", zone)).map(|zone| {
        let markup = if zone.starts_with("fi-") { 1.5 } else { 1.0 };
        let mut prices = json!({"name": zone, "firewall": {"amount": 1, "price": 0.56}, "ipv4_address": {"amount": 1, "price": 0.336}, "storage_hdd": {"amount": 1, "price": 0.0078}});
        for plan in PLANS.iter().filter(|plan| plan.is_sold_in(zone)) {
            let price = (plan.price * markup * 10_000.0).round() / 10_000.0;
            prices[format!("server_plan_{}", plan.name)] = json!({"amount": 1, "price": price});
        }
        prices
    });
    let zones: Vec<_> = zones.collect();
    Invalid::unless(!zones.is_empty(), "zone", "is not a zone")?;
    reply(200, "prices", json!({"currency": "EUR", "zone": zones}))
}

pub fn templates(request: &Request) -> Reply {
    request.only_params("limit offset search sort_by order_by")?;
    let found = TEMPLATES
        .iter()
        .filter(|it| it.title.contains(request.param("search").unwrap_or_default()));
    let page = Page::at(found, request.number_param("offset")?.unwrap_or(0), limit(request)?);
    // Only a single storage names its servers.
    let mut templates = page.map(Template::show).items;
    templates.iter_mut().filter_map(Value::as_object_mut).for_each(|it| drop(it.remove("servers")));
    list("storage", templates)
}
