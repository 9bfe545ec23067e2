//! Regions, types, availability and images.

use serde_json::{Value, json};

use super::SIZE;
use super::api::{Error, Reply, date, listing};
use crate::framework::{LONG_AGO, Request, World, ok};

pub const REGIONS: [&str; 7] =
    ["us-east", "us-ord", "ap-west", "eu-west", "eu-central", "ap-south", "id-cgk"];

pub const WITHOUT_METADATA: &str = "ap-west";

const PREMIUM_REGION: &str = "us-ord";
/// Prices here are a fifth higher.
const DEAR_REGION: &str = "id-cgk";

pub const IMAGES: [&str; 3] = ["linode/ubuntu24.04", "linode/ubuntu22.04", "linode/debian12"];

pub struct Type {
    pub id: &'static str,
    class: &'static str,
    vcpus: u32,
    memory_mb: u32,
    disk_mb: u32,
    hourly: f64,
}

#[rustfmt::skip]
pub static TYPES: [Type; 8] = [
    Type { id: "g6-nanode-1", class: "nanode", vcpus: 1, memory_mb: 1024, disk_mb: 25_600, hourly: 0.0075 },
    Type { id: "g1-gpu-rtx6000-1", class: "gpu", vcpus: 8, memory_mb: 32_768, disk_mb: 655_360, hourly: 1.5 },
    Type { id: "g6-standard-1", class: "standard", vcpus: 1, memory_mb: 2048, disk_mb: 51_200, hourly: 0.018 },
    Type { id: "g7-premium-2", class: "premium", vcpus: 2, memory_mb: 4096, disk_mb: 81_920, hourly: 0.0645 },
    Type { id: "g6-standard-2", class: "standard", vcpus: 2, memory_mb: 4096, disk_mb: 81_920, hourly: 0.036 },
    Type { id: "g6-standard-4", class: "standard", vcpus: 4, memory_mb: 8192, disk_mb: 163_840, hourly: 0.072 },
    Type { id: "g6-dedicated-2", class: "dedicated", vcpus: 2, memory_mb: 4096, disk_mb: 81_920, hourly: 0.054 },
    Type { id: "g7-highmem-1", class: "highmem", vcpus: 2, memory_mb: 24_576, disk_mb: 20_480, hourly: 0.09 },
];

pub static DEFAULT_TYPE: &Type = &TYPES[4];

impl Type {
    pub fn find(id: &str) -> Option<&'static Type> {
        TYPES.iter().find(|known| known.id == id)
    }

    pub fn can_be_had(&self, world: &World, region: &str) -> bool {
        match self.class {
            "premium" | "gpu" => region == PREMIUM_REGION,
            _ => !(world.switches.stock_out && self.id == SIZE),
        }
    }

    pub fn specs(&self) -> Value {
        let gpus = u8::from(self.class == "gpu");
        json!({"disk": self.disk_mb, "memory": self.memory_mb, "vcpus": self.vcpus, "gpus": gpus, "transfer": 4000})
    }

    fn show(&self) -> Value {
        let monthly = |hourly: f64| (hourly * 666.0).round();
        let dear = (self.hourly * 1200.0).round() / 1000.0;
        let mut shown = self.specs();
        shown["id"] = json!(self.id);
        let gpu = if self.class == "gpu" { " + RTX6000 GPU x1" } else { "" };
        shown["label"] = json!(format!("Linode {}GB{gpu}", self.memory_mb / 1024));
        shown["class"] = json!(self.class);
        shown["price"] = json!({"hourly": self.hourly, "monthly": monthly(self.hourly)});
        shown["region_prices"] =
            json!([{"id": DEAR_REGION, "hourly": dear, "monthly": monthly(dear)}]);
        shown["successor"] = Value::Null;
        shown
    }
}

fn show_region(id: &str) -> Value {
    let mut capabilities =
        vec!["Linodes", "Backups", "Block Storage", "Cloud Firewall", "Linode Interfaces"];
    capabilities.extend((id != WITHOUT_METADATA).then_some("Metadata"));
    capabilities.extend((id == PREMIUM_REGION).then_some("Premium Plans"));
    capabilities.extend((id == PREMIUM_REGION).then_some("GPU Linodes"));
    json!({"id": id, "label": id, "country": id.get(..2), "capabilities": capabilities, "status": "ok", "site_type": "core"})
}

/// Only premium and GPU plans are ever listed, so a plan that is missing may still be sold.
fn availability<'a>(world: &'a World, region: &'a str) -> impl Iterator<Item = Value> {
    let listed = TYPES.iter().filter(|it| matches!(it.class, "premium" | "gpu"));
    listed.map(move |it| json!({"region": region, "plan": it.id, "available": it.can_be_had(world, region)}))
}

fn show_image(id: &str) -> Value {
    json!({
        "id": id, "label": id, "capabilities": ["cloud-init"], "is_public": true, "deprecated": false,
        "status": "available", "type": "manual", "size": 3500, "created": date(LONG_AGO),
    })
}

pub fn route(world: &World, request: &Request, path: &[&str]) -> Reply {
    match path {
        ["regions"] => listing(world, request, "id", REGIONS.map(show_region)),
        ["regions", "availability"] => {
            let all = REGIONS.iter().flat_map(|region| availability(world, region));
            listing(world, request, "region plan available", all)
        }
        ["regions", id] if REGIONS.contains(id) => ok(show_region(id)),
        ["regions", id, "availability"] if REGIONS.contains(id) => {
            ok(availability(world, id).collect())
        }
        ["linode", "types"] => {
            listing(world, request, "class label gpus memory vcpus", TYPES.iter().map(Type::show))
        }
        ["linode", "types", id] => ok(Type::find(id).ok_or_else(Error::not_found)?.show()),
        ["images"] => listing(world, request, "label is_public deprecated", IMAGES.map(show_image)),
        ["images", id @ ..] if IMAGES.contains(&id.join("/").as_str()) => {
            ok(show_image(&id.join("/")))
        }
        _ => Err(Error::not_found()),
    }
}
