//! Instance types, and the image and root volume that each boots from.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Zone};

const DEFAULT_IMAGE: &str = "ubuntu_noble";
const GB: u64 = 1_000_000_000;
/// An image has 10 GB, which is too little for a node.
const DEFAULT_ROOT_BYTES: u64 = 30 * GB;
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Type {
    ncpus: u32,
    ram: u64,
    arch: String,
    hourly_price: f64,
    gpu: Option<u32>,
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
        .filter(|(name, kind)| {
            !name.ends_with("-WIN") && !kind.end_of_service && kind.gpu.unwrap_or(0) == 0
        })
        .map(|(name, kind)| {
            let short = stock.iter().any(|(of, it)| *of == name && it.availability == "shortage");
            Size::new(name, kind.ncpus, kind.ram >> 20)
                .disk_gb(kind.local_bytes() / GB)
                .arch(Arch::arm_if(kind.arch == "arm64"))
                .hourly(kind.hourly_price, "EUR")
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
    let block =
        json!({ "volume_type": "sbs_volume", "size": block_bytes.unwrap_or(DEFAULT_ROOT_BYTES) });
    let label = request.image.as_deref().unwrap_or(DEFAULT_IMAGE);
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
