//! Regions, sizes, images and VPCs.

use serde_json::{Value, json};

use super::api::{Error, Reply, listing};
use super::{REGION, SIZE, USERS_VPC};
use crate::framework::{LONG_AGO, Request, World, reply, rfc3339};

pub const REGIONS: [&str; 7] = ["nyc3", "ams3", "fra1", "lon1", "sfo3", "nyc2", "atl1"];

/// Listed, and closed to new Droplets.
pub const CLOSED_REGION: &str = "nyc2";

const OPEN: &[&str] = &["nyc3", "ams3", "fra1", "lon1", "sfo3", "atl1"];

pub struct Size {
    pub slug: &'static str,
    pub vcpus: u32,
    pub memory_mb: u32,
    pub disk_gb: u32,
    hourly: f64,
    regions: &'static [&'static str],
    available: bool,
}

#[rustfmt::skip]
pub static SIZES: [Size; 8] = [
    Size { slug: "s-1vcpu-1gb", vcpus: 1, memory_mb: 1024, disk_gb: 25, hourly: 0.00893, regions: OPEN, available: true },
    Size { slug: "gpu-h100x1-80gb", vcpus: 20, memory_mb: 245_760, disk_gb: 720, hourly: 3.39, regions: OPEN, available: true },
    Size { slug: "s-2vcpu-2gb", vcpus: 2, memory_mb: 2048, disk_gb: 60, hourly: 0.02679, regions: OPEN, available: true },
    Size { slug: "s-2vcpu-4gb-amd", vcpus: 2, memory_mb: 4096, disk_gb: 80, hourly: 0.04167, regions: &["nyc3", "sfo3"], available: true },
    Size { slug: "s-2vcpu-4gb", vcpus: 2, memory_mb: 4096, disk_gb: 80, hourly: 0.03571, regions: OPEN, available: true },
    Size { slug: "s-4vcpu-8gb", vcpus: 4, memory_mb: 8192, disk_gb: 160, hourly: 0.07143, regions: OPEN, available: true },
    Size { slug: "c-4", vcpus: 4, memory_mb: 8192, disk_gb: 50, hourly: 0.125, regions: OPEN, available: false },
    Size { slug: "g-2vcpu-8gb", vcpus: 2, memory_mb: 8192, disk_gb: 25, hourly: 0.09375, regions: OPEN, available: true },
];

pub static DEFAULT_SIZE: &Size = &SIZES[4];

pub struct Image {
    id: u64,
    pub slug: &'static str,
    distribution: &'static str,
    name: &'static str,
}

#[rustfmt::skip]
pub static IMAGES: [Image; 3] = [
    Image { id: 195_932_981, slug: "ubuntu-24-04-x64", distribution: "Ubuntu", name: "24.04 (LTS) x64" },
    Image { id: 159_651_797, slug: "ubuntu-22-04-x64", distribution: "Ubuntu", name: "22.04 (LTS) x64" },
    Image { id: 191_457_505, slug: "debian-12-x64", distribution: "Debian", name: "12 x64" },
];

impl Size {
    pub fn is_gpu(&self) -> bool {
        self.slug.starts_with("gpu-")
    }

    fn class(&self) -> &'static str {
        match self.slug.split('-').next() {
            Some("s") if self.slug.ends_with("-amd") => "Basic AMD",
            Some("s") => "Basic",
            Some("c") => "CPU-Optimized",
            _ => "General Purpose",
        }
    }

    fn is_available(&self, world: &World) -> bool {
        self.available && !(world.switches.stock_out && self.slug == SIZE)
    }

    pub fn can_be_had(&self, world: &World, region: &str) -> bool {
        self.is_available(world) && self.regions.contains(&region)
    }

    pub fn show(&self, world: &World) -> Value {
        let mut size = json!({
            "slug": self.slug, "memory": self.memory_mb, "vcpus": self.vcpus, "disk": self.disk_gb,
            "transfer": 4.0, "price_hourly": self.hourly, "price_monthly": (self.hourly * 672.0).round(),
            "regions": self.regions, "available": self.is_available(world), "description": self.class(),
            "disk_info": [{"type": "local", "size": {"amount": self.disk_gb, "unit": "gib"}}],
        });
        if self.is_gpu() {
            size["gpu_info"] =
                json!({"count": 1, "model": "nvidia_h100", "vram": {"amount": 80, "unit": "gib"}});
        }
        size
    }
}

impl Image {
    pub fn find(reference: &str) -> Option<&'static Image> {
        IMAGES.iter().find(|image| image.slug == reference || reference.parse() == Ok(image.id))
    }

    pub fn show(&self) -> Value {
        json!({
            "id": self.id, "slug": self.slug, "name": self.name, "distribution": self.distribution,
            "description": format!("{} {}", self.distribution, self.name), "type": "base",
            "public": true, "regions": ["nyc3", "ams3", "fra1", "lon1", "sfo3"], "min_disk_size": 7,
            "size_gigabytes": 3.76, "created_at": rfc3339(LONG_AGO), "status": "available", "tags": [],
        })
    }
}

/// A region names sizes that the account cannot have, too.
pub fn show_region(slug: &str) -> Value {
    let sizes = SIZES.iter().filter(|size| size.regions.contains(&slug)).map(|size| size.slug);
    json!({
        "slug": slug, "name": slug.to_uppercase(), "available": slug != CLOSED_REGION,
        "features": ["backups", "ipv6", "metadata", "install_agent"],
        "sizes": sizes.chain(["m-32vcpu-256gb"]).collect::<Vec<_>>(),
    })
}

pub fn default_vpc(region: &str) -> String {
    let index = REGIONS.iter().position(|known| *known == region).unwrap_or_default();
    format!("e0fe0f4d-596a-465e-a902-{index:012}")
}

/// Each VPC's id and region.
pub fn vpcs() -> impl Iterator<Item = (String, &'static str)> {
    REGIONS
        .into_iter()
        .map(|region| (default_vpc(region), region))
        .chain([(USERS_VPC.into(), REGION)])
}

fn show_vpc((id, region): (String, &str)) -> Value {
    let default = id != USERS_VPC;
    json!({
        "id": id, "urn": format!("do:vpc:{id}"), "region": region, "ip_range": "10.0.0.0/16",
        "name": if default { format!("default-{region}") } else { "my-vpc".into() },
        "description": "", "default": default, "created_at": rfc3339(LONG_AGO),
    })
}

pub fn route(world: &World, request: &Request, path: &[&str]) -> Reply {
    match path {
        ["sizes"] => listing(world, request, ("sizes", ""), &SIZES, |size| size.show(world)),
        ["regions"] => listing(world, request, ("regions", ""), REGIONS, show_region),
        ["images"] => listing(world, request, ("images", "type"), &IMAGES, Image::show),
        ["images", id] => reply(200, "image", Image::find(id).ok_or_else(Error::not_found)?.show()),
        ["vpcs"] => listing(world, request, ("vpcs", ""), vpcs(), show_vpc),
        ["vpcs", id] => reply(
            200,
            "vpc",
            show_vpc(vpcs().find(|vpc| vpc.0 == *id).ok_or_else(Error::not_found)?),
        ),
        _ => Err(Error::not_found()),
    }
}
