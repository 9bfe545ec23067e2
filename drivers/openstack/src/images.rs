//! Images. Every cloud names them in its own way, and a name need not be unique.

use geass_sdk::offers;
use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Region};

/// Glance's default page holds 25.
const PAGE_SIZE: u32 = 1000;
/// What the name of a plain Ubuntu may hold, besides numbers. Any other word marks a variant, such
/// as one for GPUs or bare metal.
const PLAIN_WORDS: &str =
    "ubuntu noble numbat lts server cloud cloudimg image img raw qcow latest x amd arm aarch bit";

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub id: String,
    #[serde(default, deserialize_with = "de::text")]
    name: String,
    visibility: String,
    owner: Option<String>,
    created_at: String,
    #[serde(default, deserialize_with = "de::or_default")]
    min_disk: u64,
    virtual_size: Option<u64>,
    disk_format: Option<String>,
    os_type: Option<String>,
    os_distro: Option<String>,
    os_version: Option<String>,
    architecture: Option<String>,
    hw_architecture: Option<String>,
    image_type: Option<String>,
    /// Only on a snapshot of a server that boots from a volume.
    block_device_mapping: Option<String>,
}

impl Image {
    /// The smallest disk that it fits on.
    pub fn least_gb(&self) -> u64 {
        self.min_disk.max(self.virtual_size.unwrap_or(0).div_ceil(1 << 30))
    }

    pub fn arch(&self) -> Arch {
        let stated = self.hw_architecture.as_ref().or(self.architecture.as_ref());
        let words = stated.unwrap_or(&self.name).to_ascii_lowercase();
        Arch::arm_if(words.contains("aarch64") || words.contains("arm64"))
    }

    fn is_for_linux(&self) -> bool {
        let mut words = self.os_type.iter().chain(&self.os_distro).chain([&self.name]);
        !words.any(|it| it.to_ascii_lowercase().contains("windows"))
            && !matches!(self.disk_format.as_deref(), Some("iso" | "aki" | "ari"))
    }

    /// A snapshot inherits the properties of its server's image.
    fn is_snapshot(&self) -> bool {
        matches!(self.image_type.as_deref(), Some("snapshot" | "backup"))
            || self.block_device_mapping.is_some()
    }

    fn is_named_ubuntu(&self) -> bool {
        let name = self.name.to_ascii_lowercase();
        let mut words = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|it| !it.is_empty());
        let numbers = format!(".{}.", name.replace(|c: char| !c.is_ascii_digit(), "."));
        let release =
            name.contains("noble") || [".24.04.", ".2404."].iter().any(|it| numbers.contains(it));
        (name.contains("ubuntu") || name.contains("noble"))
            && release
            && words.all(|word| PLAIN_WORDS.split(' ').any(|plain| plain == word))
    }

    fn is_described_as_ubuntu(&self) -> bool {
        self.os_distro.as_ref().is_some_and(|it| it.eq_ignore_ascii_case("ubuntu"))
            && self.os_version.as_ref().is_some_and(|it| it.starts_with("24.04"))
    }
}

fn active(region: &Region) -> Result<Vec<Image>> {
    let listing = region.glance.get("/images").query("status", "active").query("limit", PAGE_SIZE);
    api::every(listing, "images")
}

/// The cloud's own images that can boot Linux, each by its name unless that is not unique.
pub fn offered(region: &Region) -> Result<Vec<offers::Image>> {
    let all = active(region)?;
    let offer = |image: &Image| {
        let is_unique =
            all.iter().filter(|it| it.name == image.name && it.arch() == image.arch()).count() == 1;
        let id = if is_unique && !image.name.is_empty() { &image.name } else { &image.id };
        offers::Image::new(id, &image.name).arch(image.arch())
    };
    Ok(all.iter().filter(|it| it.visibility == "public" && it.is_for_linux()).map(offer).collect())
}

fn names(images: &[Image]) -> String {
    Vec::from_iter(images.iter().map(|it| format!("{} ({})", it.name, it.id))).join(", ")
}

/// The newest plain Ubuntu 24.04, the cloud's before the project's; or else the only image whose
/// properties say that it is one. Another project's image is never the default.
fn ubuntu(mut images: Vec<Image>, arch: Arch, project: &str) -> Result<Image> {
    let is_trusted = |it: &Image| it.visibility == "public" || it.owner.as_deref() == Some(project);
    images
        .retain(|it| is_trusted(it) && it.is_for_linux() && !it.is_snapshot() && it.arch() == arch);
    let (plain, mut others): (Vec<_>, Vec<_>) =
        images.into_iter().partition(Image::is_named_ubuntu);
    let rank = |it: &Image| (it.visibility == "public", it.created_at.clone(), it.id.clone());
    if let Some(newest) = plain.into_iter().max_by_key(rank) {
        return Ok(newest);
    }
    others.retain(Image::is_described_as_ubuntu);
    if others.len() > 1 {
        let names = names(&others);
        return Err(Error::invalid(format!(
            "several images may be Ubuntu 24.04: {names}; name one"
        )));
    }
    others.pop().ok_or_else(|| {
        Error::invalid("this cloud has no image of Ubuntu 24.04 for this size; name an image")
    })
}

fn named(region: &Region, name: &str, arch: Arch) -> Result<Image> {
    let missing = || Error::invalid(format!("the region {} has no image {name}", region.name));
    if text::is_uuid(name) {
        return region.glance.get(path!("/images/{}", name)).optional()?.ok_or_else(missing);
    }
    // Glance's own filter would read `in:` in a name as an operator.
    let mut images = Vec::from_iter(active(region)?.into_iter().filter(|it| it.name == name));
    if images.iter().any(|it| it.arch() == arch) {
        images.retain(|it| it.arch() == arch);
    }
    if images.len() > 1 {
        let names = names(&images);
        return Err(Error::invalid(format!(
            "several images have that name: {names}; give one's ID"
        )));
    }
    images.pop().ok_or_else(missing)
}

pub fn find(region: &Region, name: Option<&str>, arch: Arch) -> Result<Image> {
    let key = format!("image/{}/{arch:?}/{}", region.name, name.unwrap_or_default());
    cache::remember(&key, api::BURST, || match name {
        Some(name) => named(region, name, arch),
        None => ubuntu(active(region)?, arch, &region.project()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(name: &str, mut more: Value) -> Image {
        for (key, value) in
            [("id", name), ("name", name), ("visibility", "public"), ("created_at", "1")]
        {
            if more[key].is_null() {
                more[key] = value.into();
            }
        }
        Response::new(200, more).json().unwrap()
    }

    #[test]
    fn a_plain_ubuntu_is_told_from_its_variants() {
        for (name, expected) in [
            ("Ubuntu 24.04", true),
            ("Ubuntu 24.04 LTS Noble Numbat", true),
            ("ubuntu-24.04-x86_64", true),
            ("ubuntu-2404-server-cloudimg-amd64-20260101.qcow2", true),
            ("noble-server-cloudimg-amd64", true),
            ("Ubuntu 22.04", false),
            ("Ubuntu 22.04 20240401", false),
            ("Baremetal - Ubuntu 24.04", false),
            ("Ubuntu 24.04 NVIDIA", false),
            ("image 24.04", false),
        ] {
            assert_eq!(image(name, json!({})).is_named_ubuntu(), expected, "{name}");
        }
    }

    #[test]
    fn the_default_is_never_a_snapshot_a_strangers_image_or_a_guess() {
        let described = |name| image(name, json!({ "os_distro": "ubuntu", "os_version": "24.04" }));
        let choose = |images| ubuntu(images, Arch::Amd64, "ours").map(|it| it.id);
        let images = vec![
            image("Ubuntu 24.04", json!({ "id": "old" })),
            image("Ubuntu 24.04", json!({ "id": "new", "created_at": "2" })),
            image("Ubuntu 24.04", json!({ "created_at": "3", "image_type": "snapshot" })),
            image("Ubuntu 24.04", json!({ "created_at": "3", "architecture": "aarch64" })),
            described("GPU"),
        ];
        assert_eq!(choose(images).as_deref(), Ok("new"));
        assert!(
            choose(vec![image(
                "Ubuntu 24.04",
                json!({ "visibility": "shared", "owner": "theirs" })
            )])
            .is_err()
        );
        assert_eq!(choose(vec![described("base")]).as_deref(), Ok("base"));
        assert!(choose(vec![described("GPU"), described("base")]).unwrap_err().mentions("GPU"));
    }
}
