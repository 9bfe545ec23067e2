//! Zones, commercial types, stock and images.

use serde_json::{Map, Value, json};

use super::api::{Error, Reply, counted, date, page};
use super::{GB, PROJECT, REGION, SIZE};
use crate::framework::{Invalid, LONG_AGO, Request, World, json_reply, reply};

pub const ZONES: [&str; 10] = [
    "fr-par-1", "fr-par-2", "fr-par-3", "nl-ams-1", "nl-ams-2", "nl-ams-3", "pl-waw-1", "pl-waw-2",
    "pl-waw-3", "it-mil-1",
];

/// Label and name.
const SYSTEMS: [(&str, &str); 4] = [
    ("ubuntu_noble", "Ubuntu 24.04 Noble Numbat"),
    ("ubuntu_jammy", "Ubuntu 22.04 Jammy Jellyfish"),
    ("debian_bookworm", "Debian Bookworm"),
    ("ubuntu_noble_gpu_os_13_nvidia", "Ubuntu Noble GPU OS 13 (Nvidia)"),
];

/// A commercial type.
pub struct Offer {
    pub name: &'static str,
    pub arm: bool,
    /// 0 for a type that boots only from block storage.
    pub local_gb: u64,
    cpus: u32,
    ram_gib: u64,
    hourly: f64,
}

#[rustfmt::skip]
static OFFERS: [Offer; 8] = [
    Offer { name: "BASIC2-A2C-4G", arm: true, local_gb: 0, cpus: 2, ram_gib: 4, hourly: 0.023 },
    Offer { name: "DEV1-M", arm: false, local_gb: 40, cpus: 3, ram_gib: 4, hourly: 0.0198 },
    Offer { name: "DEV1-S", arm: false, local_gb: 20, cpus: 2, ram_gib: 2, hourly: 0.0088 },
    Offer { name: "L4-1-24G", arm: false, local_gb: 0, cpus: 8, ram_gib: 48, hourly: 0.75 },
    Offer { name: "PLAY2-NANO", arm: false, local_gb: 0, cpus: 2, ram_gib: 4, hourly: 0.027 },
    Offer { name: "POP2-2C-8G-WIN", arm: false, local_gb: 0, cpus: 2, ram_gib: 8, hourly: 0.1823 },
    Offer { name: "PRO2-XS", arm: false, local_gb: 0, cpus: 4, ram_gib: 16, hourly: 0.11 },
    Offer { name: "START1-S", arm: false, local_gb: 50, cpus: 2, ram_gib: 2, hourly: 0.008 },
];

pub static DEFAULT_OFFER: &Offer = &OFFERS[4];

impl Offer {
    pub fn find(zone: &str, name: &str) -> Option<&'static Offer> {
        Offer::all(zone).find(|offer| offer.name == name)
    }

    fn all(zone: &str) -> impl Iterator<Item = &'static Offer> {
        OFFERS.iter().filter(move |offer| zone != "it-mil-1" || offer.local_gb == 0)
    }

    fn has_gpu(&self) -> bool {
        self.name.starts_with("L4")
    }

    pub fn is_retired(&self) -> bool {
        self.name.starts_with("START1")
    }

    pub fn is_in_stock(&self, world: &World) -> bool {
        self.name != "PRO2-XS" && !(world.switches.stock_out && self.name == SIZE)
    }

    fn show(&self) -> Value {
        json!({
            "arch": arch(self.arm), "ncpus": self.cpus, "ram": self.ram_gib << 30,
            "gpu": u8::from(self.has_gpu()),
            "gpu_info": self.has_gpu().then(|| json!({"gpu_manufacturer": "NVIDIA", "gpu_name": "L4"})), "alt_names": [],
            "hourly_price": self.hourly, "monthly_price": (self.hourly * 73_000.0).round() / 100.0,
            "volumes_constraint": {"min_size": 0, "max_size": self.local_gb * GB},
            "per_volume_constraint": {"l_ssd": {"min_size": self.local_gb.min(1) * GB, "max_size": self.local_gb.min(1) * 800 * GB}},
            "capabilities": {"block_storage": true, "boot_types": ["local", "rescue"]},
            "end_of_service": self.is_retired(),
        })
    }
}

pub fn arch(arm: bool) -> &'static str {
    if arm { "arm64" } else { "x86_64" }
}

/// One build of a system: a label names one for each zone, architecture and kind of storage.
#[derive(Clone, Copy)]
pub struct Image {
    pub label: &'static str,
    pub name: &'static str,
    pub arm: bool,
    pub local: bool,
    zone: &'static str,
    number: u32,
}

impl Image {
    pub const DEFAULT: Image = Image {
        label: SYSTEMS[0].0,
        name: SYSTEMS[0].1,
        arm: false,
        local: false,
        zone: REGION,
        number: 2,
    };

    fn all() -> impl Iterator<Item = Image> {
        let builds = [(true, false), (false, true), (false, false)];
        let all = ZONES.into_iter().flat_map(move |zone| {
            SYSTEMS.into_iter().flat_map(move |system| builds.map(|build| (zone, system, build)))
        });
        all.zip(0..).map(|((zone, (label, name), (arm, local)), number)| Image {
            label,
            name,
            arm,
            local,
            zone,
            number,
        })
    }

    /// The image that a create means by an id, or by a label.
    pub fn find(zone: &str, reference: &str, arm: bool, local: bool) -> Option<Image> {
        Image::all().filter(|it| it.zone == zone).find(|it| {
            (it.label, it.arm, it.local) == (reference, arm, local) || it.id() == reference
        })
    }

    pub fn boots(&self, offer: &Offer) -> bool {
        self.arm == offer.arm
            && (!self.local || offer.local_gb > 0)
            && self.label.contains("gpu") == offer.has_gpu()
            && !offer.name.ends_with("-WIN")
    }

    fn id(&self) -> String {
        format!("6d3c053e-c728-4294-b23a-{:012}", self.number)
    }

    fn kind(&self) -> &'static str {
        if self.local { "instance_local" } else { "instance_sbs" }
    }

    fn show_in_marketplace(self) -> Value {
        let types: Vec<_> =
            Offer::all(self.zone).filter(|it| self.boots(it)).map(|it| it.name).collect();
        json!({
            "id": self.id(), "label": self.label, "arch": arch(self.arm), "zone": self.zone,
            "type": self.kind(), "compatible_commercial_types": types,
        })
    }

    pub fn show(&self) -> Value {
        let (kind, size) = if self.local { ("l_ssd", 10 * GB) } else { ("sbs_snapshot", 0) };
        json!({
            "id": self.id(), "name": self.name, "arch": arch(self.arm), "zone": self.zone, "public": true,
            "organization": PROJECT, "project": PROJECT, "state": "available", "tags": [], "from_server": "",
            "root_volume": {"id": self.id(), "name": "", "volume_type": kind, "size": size}, "extra_volumes": {},
            "creation_date": date(LONG_AGO), "modification_date": date(LONG_AGO), "default_bootscript": null,
        })
    }
}

/// The lists of types are maps by name, and are paged all the same.
fn offer_map(
    world: &World,
    request: &Request,
    zone: &str,
    show: impl Fn(&Offer) -> Value,
) -> Reply {
    let page = page(world, request, "per_page", "", Offer::all(zone))?;
    let offers: Map<_, _> =
        page.items.iter().map(|offer| (offer.name.to_owned(), show(offer))).collect();
    Ok(counted(request, &page, &json!({"servers": offers})))
}

pub fn list_offers(world: &World, request: &Request, zone: &str) -> Reply {
    offer_map(world, request, zone, Offer::show)
}

pub fn list_stock(world: &World, request: &Request, zone: &str) -> Reply {
    offer_map(world, request, zone, |offer| {
        let plenty = if offer.name == "DEV1-S" { "scarce" } else { "available" };
        json!({"availability": if offer.is_in_stock(world) { plenty } else { "shortage" }})
    })
}

/// The marketplace's entries, each of which stands for all of its builds.
pub fn list_labels(world: &World, request: &Request) -> Reply {
    let systems = SYSTEMS
        .into_iter()
        .zip(0..)
        .filter(|((label, _), _)| !label.contains("gpu") || request.admits("arch", arch(false)));
    let page = page(world, request, "page_size", "arch include_eol order_by", systems)?.map(|((label, name), number)| {
        json!({
            "id": format!("1123148c-7660-4cb2-9fd3-{number:012}"), "label": label, "name": name, "description": name,
            "categories": [if label.contains("gpu") { "Machine Learning" } else { "distribution" }],
            "logo": "", "created_at": date(LONG_AGO), "updated_at": date(LONG_AGO), "valid_until": null,
        })
    });
    Ok(json_reply(200, &json!({"images": page.items, "total_count": page.total})))
}

pub fn list_images(world: &World, request: &Request) -> Reply {
    let label =
        request.param("image_label").ok_or_else(|| Invalid::new("image_label", "is required"))?;
    if !SYSTEMS.iter().any(|system| system.0 == label) {
        return Err(Error::not_found("MarketplaceImage", label));
    }
    let images = Image::all().filter(|it| {
        it.label == label
            && request.admits("zone", it.zone)
            && request.admits("type", it.kind())
            && request.admits("arch", arch(it.arm))
    });
    let page = page(world, request, "page_size", "image_label zone type arch order_by", images)?
        .map(Image::show_in_marketplace);
    Ok(json_reply(200, &json!({"local_images": page.items, "total_count": page.total})))
}

pub fn get_local_image(id: &str) -> Reply {
    let image = Image::all()
        .find(|it| it.id() == id)
        .ok_or_else(|| Error::not_found("MarketplaceLocalImage", id))?;
    Ok(json_reply(200, &image.show_in_marketplace()))
}

pub fn get_image(zone: &str, id: &str) -> Reply {
    let image = Image::all().find(|it| it.zone == zone && it.id() == id);
    reply(200, "image", image.ok_or_else(|| Error::not_found("instance_image", id))?.show())
}

pub fn default_group_id(zone: &str) -> String {
    format!(
        "da505169-540e-4c2b-b0da-{:012}",
        ZONES.iter().position(|known| *known == zone).unwrap_or_default()
    )
}
