//! Flavors and images. Their ids differ between regions.

use serde_json::{Value, json};

use super::api::{Call, Error, Reply, with};
use super::{OPERATOR, PROJECT};
use crate::clouds::fixtures::{stable_hex, stable_uuid};
use crate::framework::{Labels, World, ok};

pub struct Flavor {
    pub name: &'static str,
    pub vcpus: u64,
    pub ram: u64,
    pub disk: u64,
    specs: &'static [(&'static str, &'static str)],
}

const fn flavor(
    name: &'static str,
    vcpus: u64,
    ram: u64,
    disk: u64,
    specs: &'static [(&'static str, &'static str)],
) -> Flavor {
    Flavor { name, vcpus, ram, disk, specs }
}

pub static FLAVORS: [Flavor; 7] = [
    flavor("m1.medium", 2, 4096, 40, &[]),
    flavor("m1.small", 1, 2048, 20, &[("hw:cpu_policy", "shared")]),
    flavor("m1.large", 4, 8192, 80, &[("hw:cpu_policy", "dedicated")]),
    flavor("v1.medium", 2, 4096, 0, &[]),
    flavor("a1.medium", 2, 4096, 40, &[("trait:HW_ARCH_AARCH64", "required")]),
    flavor("g1.large", 8, 32768, 100, &[("pci_passthrough:alias", "mlx5:1,a100:2")]),
    flavor("n1.large", 8, 32768, 100, &[("pci_passthrough:alias", "mlx5:1")]),
];

impl Flavor {
    pub fn id(&self, region: &str) -> String {
        stable_uuid(&["flavor", region, self.name])
    }

    pub fn is_arm(&self) -> bool {
        self.name.starts_with("a1.")
    }

    pub fn extra_specs(&self) -> Labels {
        self.specs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
    }
}

pub fn list_flavors(world: &World, call: &Call) -> Reply {
    let show = |it: &Flavor| {
        let id = it.id(call.region);
        json!({
            "id": id, "name": it.name, "vcpus": it.vcpus, "ram": it.ram, "disk": it.disk, "swap": "",
            "OS-FLV-EXT-DATA:ephemeral": 0, "OS-FLV-DISABLED:disabled": false, "rxtx_factor": 1.0,
            "os-flavor-access:is_public": true, "description": null, "extra_specs": it.extra_specs(),
            "links": call.links("flavors", &id),
        })
    };
    call.listing(world, ("flavors", ""), &FLAVORS, |it| it.id(call.region), show)
}

pub struct Image {
    pub name: &'static str,
    /// The distribution and its version, which whoever uploads an image may leave out.
    system: Option<(&'static str, &'static str)>,
    pub arm: bool,
    /// `public`, the project's `snapshot`, or `shared` by a stranger.
    source: &'static str,
    month: u8,
    /// Why no driver should choose it.
    pub hazard: Option<&'static str>,
}

const fn image(
    name: &'static str,
    system: Option<(&'static str, &'static str)>,
    month: u8,
) -> Image {
    Image { name, system, arm: false, source: "public", month, hazard: None }
}

const NOBLE: Option<(&str, &str)> = Some(("ubuntu", "24.04"));
pub const LEAST_DISK_GB: u64 = 4;

/// Newest first, as Glance lists them.
pub static IMAGES: [Image; 8] = [
    Image {
        source: "shared",
        hazard: Some("a stranger's image"),
        ..image("ubuntu-24.04", NOBLE, 9)
    },
    Image {
        source: "snapshot",
        hazard: Some("a snapshot of another server"),
        ..image("Ubuntu 24.04", NOBLE, 8)
    },
    Image { hazard: Some("a variant of Ubuntu"), ..image("Ubuntu 24.04 NVIDIA", NOBLE, 7) },
    image("Windows Server 2025", None, 6),
    Image { arm: true, ..image("Ubuntu 24.04", NOBLE, 5) },
    image("Debian 12", None, 4),
    image("Ubuntu 24.04", NOBLE, 3),
    image("Ubuntu 22.04", Some(("ubuntu", "22.04")), 2),
];
pub static UBUNTU: &Image = &IMAGES[6];

impl Image {
    pub fn id(&self, region: &str) -> String {
        stable_uuid(&["image", region, &self.month.to_string()])
    }

    fn show(&self, region: &str) -> Value {
        let (id, time) = (self.id(region), format!("2025-{:02}-01T00:00:00Z", self.month));
        let source = match self.source {
            "snapshot" => {
                json!({"visibility": "private", "owner": PROJECT, "image_type": "snapshot"})
            }
            "shared" => json!({"visibility": "shared", "owner": stable_hex(&["stranger"])}),
            _ => json!({"visibility": "public", "owner": OPERATOR}),
        };
        let common = json!({
            "id": id, "name": self.name, "status": "active", "created_at": time, "updated_at": time,
            "architecture": if self.arm { "aarch64" } else { "x86_64" },
            "disk_format": "qcow2", "container_format": "bare", "size": 600_000_000,
            "virtual_size": LEAST_DISK_GB << 30, "min_ram": 0, "min_disk": 0, "protected": false,
            "os_hidden": false, "checksum": stable_hex(&[&id]), "os_hash_algo": "sha512",
            "os_hash_value": stable_hex(&[&id]).repeat(4), "tags": [], "stores": "file",
            "self": format!("/v2/images/{id}"), "file": format!("/v2/images/{id}/file"), "schema": "/v2/schemas/image",
        });
        let system = self.system.map(|it| json!({"os_distro": it.0, "os_version": it.1}));
        with(with(common, source), system.unwrap_or_default())
    }
}

pub fn find_image(region: &str, id: &str) -> Option<&'static Image> {
    IMAGES.iter().find(|image| image.id(region) == id)
}

pub fn list_images(world: &World, call: &Call) -> Reply {
    call.filtered(
        world,
        ("images", "status name"),
        IMAGES.iter().map(|it| it.show(call.region)).collect(),
    )
}

pub fn get_image(call: &Call, id: &str) -> Reply {
    let missing = || Error::new(404, "", format!("No image found with ID {id}"));
    ok(find_image(call.region, id).ok_or_else(missing)?.show(call.region))
}
