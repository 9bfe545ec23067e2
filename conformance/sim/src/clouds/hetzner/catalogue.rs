//! Locations, server types, images and prices.

use serde_json::{Value, json};

use super::SIZE;
use super::api::{Error, Reply, listing};
use crate::framework::{Request, World, reply};

pub struct Location {
    id: u64,
    pub name: &'static str,
    city: &'static str,
    country: &'static str,
    pub network_zone: &'static str,
    /// Prices here, as a multiple of Europe's.
    markup: f64,
}

#[rustfmt::skip]
static LOCATIONS: [Location; 6] = [
    Location { id: 1, name: "fsn1", city: "Falkenstein", country: "DE", network_zone: "eu-central", markup: 1.0 },
    Location { id: 2, name: "nbg1", city: "Nuremberg", country: "DE", network_zone: "eu-central", markup: 1.0 },
    Location { id: 3, name: "hel1", city: "Helsinki", country: "FI", network_zone: "eu-central", markup: 1.0 },
    Location { id: 4, name: "ash", city: "Ashburn, VA", country: "US", network_zone: "us-east", markup: 1.25 },
    Location { id: 5, name: "hil", city: "Hillsboro, OR", country: "US", network_zone: "us-west", markup: 1.25 },
    Location { id: 6, name: "sin", city: "Singapore", country: "SG", network_zone: "ap-southeast", markup: 1.5 },
];

pub static DEFAULT_LOCATION: &Location = &LOCATIONS[0];

pub struct ServerType {
    id: u64,
    pub name: &'static str,
    cores: u32,
    memory_gb: u32,
    pub disk_gb: u32,
    hourly: f64,
    sold: &'static [&'static str],
    /// Still listed and priced, with a date of withdrawal that has passed.
    withdrawn: &'static [&'static str],
    /// Priced, and not listed.
    only_priced: &'static [&'static str],
}

const EUROPE: &[&str] = &["fsn1", "nbg1", "hel1"];
const AMERICA: &[&str] = &["ash", "hil"];
const EVERYWHERE: &[&str] = &["fsn1", "nbg1", "hel1", "ash", "hil", "sin"];

#[rustfmt::skip]
static SERVER_TYPES: [ServerType; 8] = [
    ServerType { id: 22, name: "cpx11", cores: 2, memory_gb: 2, disk_gb: 40, hourly: 0.0072, sold: AMERICA, withdrawn: EUROPE, only_priced: &[] },
    ServerType { id: 23, name: "cpx21", cores: 3, memory_gb: 4, disk_gb: 80, hourly: 0.0128, sold: AMERICA, withdrawn: &[], only_priced: EUROPE },
    ServerType { id: 45, name: "cax11", cores: 2, memory_gb: 4, disk_gb: 40, hourly: 0.0064, sold: EUROPE, withdrawn: &[], only_priced: &["ash"] },
    ServerType { id: 96, name: "ccx13", cores: 2, memory_gb: 8, disk_gb: 80, hourly: 0.0200, sold: EVERYWHERE, withdrawn: &[], only_priced: &[] },
    ServerType { id: 109, name: "cpx22", cores: 2, memory_gb: 4, disk_gb: 80, hourly: 0.0104, sold: &["fsn1", "nbg1", "hel1", "sin"], withdrawn: &[], only_priced: &[] },
    ServerType { id: 114, name: "cx23", cores: 2, memory_gb: 4, disk_gb: 40, hourly: 0.0056, sold: EUROPE, withdrawn: &[], only_priced: &[] },
    ServerType { id: 115, name: "cx33", cores: 4, memory_gb: 8, disk_gb: 80, hourly: 0.0088, sold: EUROPE, withdrawn: &[], only_priced: &[] },
    ServerType { id: 116, name: "cx43", cores: 8, memory_gb: 16, disk_gb: 160, hourly: 0.0152, sold: EUROPE, withdrawn: &[], only_priced: &[] },
];

pub static DEFAULT_TYPE: &ServerType = &SERVER_TYPES[5];

pub struct Image {
    id: u64,
    pub name: &'static str,
    architecture: &'static str,
}

static IMAGES: [Image; 6] = [
    Image { id: 67_794_396, name: "ubuntu-22.04", architecture: "x86" },
    Image { id: 103_908_130, name: "ubuntu-22.04", architecture: "arm" },
    Image { id: 114_690_387, name: "debian-12", architecture: "x86" },
    Image { id: 114_690_389, name: "debian-12", architecture: "arm" },
    Image { id: 161_547_269, name: "ubuntu-24.04", architecture: "x86" },
    Image { id: 161_547_270, name: "ubuntu-24.04", architecture: "arm" },
];

pub static DEFAULT_IMAGE: &Image = &IMAGES[4];

impl Location {
    pub fn find(reference: &str) -> Option<&'static Location> {
        LOCATIONS.iter().find(|it| it.name == reference || reference.parse() == Ok(it.id))
    }

    pub fn show(&self) -> Value {
        json!({
            "id": self.id, "name": self.name, "description": format!("{} DC Park 1", self.city),
            "city": self.city, "country": self.country, "latitude": 50.47612, "longitude": 12.370071,
            "network_zone": self.network_zone,
        })
    }
}

impl ServerType {
    pub fn find(reference: &str) -> Option<&'static ServerType> {
        SERVER_TYPES.iter().find(|it| it.name == reference || reference.parse() == Ok(it.id))
    }

    pub fn is_arm(&self) -> bool {
        self.name.starts_with("cax")
    }

    pub fn locations(&self) -> impl Iterator<Item = &'static Location> {
        LOCATIONS.iter().filter(|location| self.sold.contains(&location.name))
    }

    pub fn is_in_stock(&self, world: &World, location: &Location) -> bool {
        let short = (world.switches.stock_out && self.name == SIZE)
            || (self.name, location.name) == ("cx43", "fsn1");
        self.sold.contains(&location.name) && !short
    }

    fn prices(&self) -> Value {
        let lists = [self.sold, self.withdrawn, self.only_priced];
        let priced = LOCATIONS.iter().filter(|it| lists.iter().any(|list| list.contains(&it.name)));
        priced
            .map(|location| {
                let hourly = self.hourly * location.markup;
                json!({
                    "location": location.name, "price_hourly": price(hourly),
                    "price_monthly": price(hourly * 625.0),
                    "included_traffic": 21_990_232_555_520_u64, "price_per_tb_traffic": price(1.0),
                })
            })
            .collect()
    }

    pub fn show(&self, world: &World) -> Value {
        let locations = LOCATIONS.iter().filter_map(|location| {
            let deprecation = self.withdrawn.contains(&location.name).then(
                || json!({"announced": "2019-10-01T00:00:00Z", "unavailable_after": "2019-12-31T23:59:59Z"}),
            );
            // Still sold, with its end announced.
            let deprecation = deprecation.or((self.name == "cpx21" && self.sold.contains(&location.name)).then(
                || json!({"announced": "2019-10-01T00:00:00Z", "unavailable_after": "2099-12-31T23:59:59Z"}),
            ));
            (deprecation.is_some() || self.sold.contains(&location.name)).then(|| {
                json!({
                    "id": location.id, "name": location.name, "deprecation": deprecation,
                    "available": self.is_in_stock(world, location), "recommended": false,
                })
            })
        });
        json!({
            "id": self.id, "name": self.name, "description": self.name.to_uppercase(),
            "cores": self.cores, "memory": self.memory_gb, "disk": self.disk_gb,
            "deprecated": false, "deprecation": null, "storage_type": "local",
            "cpu_type": if self.name.starts_with("ccx") { "dedicated" } else { "shared" },
            "category": "cost_optimized", "architecture": if self.is_arm() { "arm" } else { "x86" },
            "prices": self.prices(), "locations": locations.collect::<Vec<_>>(),
        })
    }
}

impl Image {
    /// A name picks the build for the architecture. An id is one build.
    pub fn find(reference: &str, arm: bool) -> Option<&'static Image> {
        IMAGES.iter().find(|it| {
            (it.name == reference && it.is_arm() == arm) || reference.parse() == Ok(it.id)
        })
    }

    pub fn is_arm(&self) -> bool {
        self.architecture == "arm"
    }

    pub fn show(&self) -> Value {
        let (flavor, version) = self.name.split_once('-').unwrap_or_default();
        json!({
            "id": self.id, "type": "system", "status": "available", "name": self.name,
            "description": format!("{flavor} {version}"), "image_size": null, "disk_size": 5,
            "created": "2024-04-25T13:26:27Z", "created_from": null, "bound_to": null,
            "os_flavor": flavor, "os_version": version, "rapid_deploy": true,
            "protection": {"delete": false}, "deleted": null, "labels": {},
            "architecture": self.architecture,
        })
    }
}

fn price(net: f64) -> Value {
    json!({"net": format!("{net:.10}"), "gross": format!("{:.10}000000", net * 1.19)})
}

fn pricing() -> Value {
    let types =
        SERVER_TYPES.iter().map(|it| json!({"id": it.id, "name": it.name, "prices": it.prices()}));
    let addresses = LOCATIONS.iter().map(
        |it| json!({"location": it.name, "price_hourly": price(0.0008), "price_monthly": price(0.5)}),
    );
    json!({
        "currency": "EUR", "vat_rate": "19.000000", "server_types": types.collect::<Vec<_>>(),
        "primary_ips": [{"type": "ipv4", "prices": addresses.collect::<Vec<_>>()}],
        "floating_ips": [], "floating_ip": {"price_monthly": price(3.0)}, "load_balancer_types": [],
        "image": {"price_per_gb_month": price(0.011)}, "volume": {"price_per_gb_month": price(0.044)},
        "server_backup": {"percentage": "20.0000000000"},
    })
}

pub fn route(world: &World, request: &Request, path: &[&str]) -> Reply {
    match path {
        ["pricing"] => reply(200, "pricing", pricing()),
        ["locations"] => {
            let locations = LOCATIONS.iter().filter(|it| request.admits("name", it.name));
            listing(world, request, ("locations", "name"), locations, Location::show)
        }
        ["locations", id] => {
            let location = LOCATIONS.iter().find(|it| id.parse() == Ok(it.id));
            reply(200, "location", location.ok_or_else(|| Error::not_found("location"))?.show())
        }
        ["server_types"] => {
            let types = SERVER_TYPES.iter().filter(|it| request.admits("name", it.name));
            listing(world, request, ("server_types", "name"), types, |it| it.show(world))
        }
        ["server_types", id] => {
            let found = SERVER_TYPES.iter().find(|it| id.parse() == Ok(it.id));
            reply(
                200,
                "server_type",
                found.ok_or_else(|| Error::not_found("server_type"))?.show(world),
            )
        }
        ["images"] => {
            let images = IMAGES.iter().filter(|it| {
                request.admits("name", it.name)
                    && request.admits("architecture", it.architecture)
                    && request.admits("type", "system")
                    && request.admits("status", "available")
            });
            let list = ("images", "name architecture type status include_deprecated");
            listing(world, request, list, images, Image::show)
        }
        ["images", id] => {
            let image = IMAGES.iter().find(|it| id.parse() == Ok(it.id));
            reply(200, "image", image.ok_or_else(|| Error::not_found("image"))?.show())
        }
        _ => Err(Error::not_found("route")),
    }
}
