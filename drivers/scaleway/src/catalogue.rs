//! Instance types, and the image and root volume that each boots from.

use std::collections::BTreeMap;

use geass_sdk::offers::Extras;
use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Zone};

const DEFAULT_IMAGE: &str = "ubuntu_noble";
/// GPU types cannot boot the plain image.
const DEFAULT_GPU_IMAGE: &str = "ubuntu_noble_gpu_os_13_nvidia";
const GB: u64 = 1_000_000_000;
/// An image has 10 GB, which is too little for a node.
const DEFAULT_ROOT_BYTES: u64 = 30 * GB;
/// What Scaleway advises for that image.
const GPU_ROOT_BYTES: u64 = 125 * GB;
/// Euros an hour, rounded from Scaleway's published prices. The Instance API does not state them.
const ADDRESS_PRICE: f64 = 0.004;
const BLOCK_GB_PRICE: f64 = 0.00012;
const LOCAL_GB_PRICE: f64 = 0.00004;
/// The starts of the names of the ranges. The API does not tell them apart.
const SHARED: [&str; 7] = ["BASIC", "COPARM", "DEV", "GP1", "PLAY", "PRO", "STARDUST"];
const DEDICATED: [&str; 5] = ["COMPUTE", "ENT", "MEMORY", "POP", "STANDARD"];
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Type {
    ncpus: u32,
    ram: u64,
    arch: String,
    hourly_price: f64,
    gpu: Option<u32>,
    #[serde(default)]
    gpu_info: Value,
    #[serde(default)]
    end_of_service: bool,
    volumes_constraint: Option<LocalDisk>,
}

#[derive(Serialize, Deserialize)]
struct LocalDisk {
    max_size: u64,
}

#[derive(Deserialize)]
struct Stock {
    availability: String,
}

#[derive(Serialize, Deserialize)]
struct Image {
    id: String,
    #[serde(rename = "type")]
    storage: String,
    compatible_commercial_types: Vec<String>,
}

impl Type {
    fn local_bytes(&self) -> u64 {
        self.volumes_constraint.as_ref().map_or(0, |disk| disk.max_size)
    }

    fn gpus(&self) -> u32 {
        self.gpu.unwrap_or(0)
    }

    /// The image, and the size of a block root volume, of a request that names no image.
    fn defaults(&self) -> (&'static str, u64) {
        if self.gpus() > 0 {
            (DEFAULT_GPU_IMAGE, GPU_ROOT_BYTES)
        } else {
            (DEFAULT_IMAGE, DEFAULT_ROOT_BYTES)
        }
    }

    fn disk_price(&self) -> f64 {
        match self.local_bytes() {
            0 => (self.defaults().1 / GB) as f64 * BLOCK_GB_PRICE,
            local => (local / GB) as f64 * LOCAL_GB_PRICE,
        }
    }
}

fn is_dedicated(name: &str) -> Option<bool> {
    let is_in = |ranges: &[&str]| ranges.iter().any(|range| name.starts_with(range));
    (is_in(&SHARED) || is_in(&DEDICATED)).then(|| is_in(&DEDICATED))
}

fn types(zone: &Zone) -> Result<Vec<(String, Type)>> {
    cache::remember(&format!("types/{}", zone.name), LIFETIME, || {
        api::every::<BTreeMap<_, _>>(zone.instance.get("/products/servers"), "servers")
    })
}

pub fn sizes(zone: &Zone) -> Result<Vec<Size>> {
    let listing = zone.instance.get("/products/servers/availability");
    let stock = api::every::<BTreeMap<String, Stock>>(listing, "servers")?;
    let sizes = types(zone)?
        .into_iter()
        .filter(|(name, kind)| !name.ends_with("-WIN") && !kind.end_of_service)
        .map(|(name, kind)| {
            let short = stock.iter().any(|(of, it)| *of == name && it.availability == "shortage");
            Size::new(&name, kind.ncpus, kind.ram >> 20)
                .disk_gb(kind.local_bytes() / GB)
                .arch(Arch::arm_if(kind.arch == "arm64"))
                .hourly(kind.hourly_price, "EUR")
                .extras(Extras::new(ADDRESS_PRICE, kind.disk_price()))
                .gpus(kind.gpus(), kind.gpu_info["gpu_name"].as_str().unwrap_or_default())
                .dedicated_cpu(is_dedicated(&name))
                .available(!short)
        });
    Ok(sizes.collect())
}

/// The size to grow a block root volume to. An image given by its id may be local, or larger than
/// the default, so its create states no size.
pub fn late_root_bytes(request: &CreateRequest) -> Option<u64> {
    let is_id = request.image.as_deref().is_some_and(text::is_uuid);
    (is_id && request.setting("rootVolumeGb").is_none()).then_some(DEFAULT_ROOT_BYTES)
}

/// The image's id and the root volume. One label names an image for each architecture and for each
/// kind of storage.
pub fn boot(zone: &Zone, request: &CreateRequest) -> Result<(String, Option<Value>)> {
    let (size, place) = (&request.size, &zone.name);
    let (_, kind) = types(zone)?.into_iter().find(|(name, _)| name == size).ok_or_else(|| {
        Error::invalid(format!("Scaleway has no size {size} in {place}; see `geass sizes`"))
    })?;
    let block_bytes = request.number::<u64>("rootVolumeGb")?.map(|gb| gb.saturating_mul(GB));
    let (label, root_bytes) =
        request.image.as_deref().map_or(kind.defaults(), |named| (named, DEFAULT_ROOT_BYTES));
    let block = json!({ "volume_type": "sbs_volume", "size": block_bytes.unwrap_or(root_bytes) });
    if text::is_uuid(label) {
        return Ok((label.to_owned(), block_bytes.map(|_| block)));
    }
    let images: Vec<Image> = cache::remember(&format!("images/{place}/{label}"), LIFETIME, || {
        let listing = zone.global.get("/marketplace/v2/local-images");
        api::every_counted(listing.query("image_label", label).query("zone", place), "local_images")
    })?;
    let fitting = |storage: &str| {
        let fits =
            |it: &&Image| it.storage == storage && it.compatible_commercial_types.contains(size);
        images.iter().find(fits).map(|image| image.id.clone())
    };
    let local =
        fitting("instance_local").filter(|_| kind.local_bytes() > 0 && block_bytes.is_none());
    match (local, fitting("instance_sbs")) {
        (Some(id), _) => {
            Ok((id, Some(json!({ "volume_type": "l_ssd", "size": kind.local_bytes() }))))
        }
        (None, Some(id)) => Ok((id, Some(block))),
        (None, None) => Err(Error::invalid(format!(
            "{size} cannot boot the image {label} in {place}; choose another image or size"
        ))),
    }
}
