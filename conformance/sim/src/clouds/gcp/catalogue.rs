//! Zones, machine types, images and networks.

use serde_json::{Value, json};

use super::api::{full_link, link, path, relative, without_nulls};
use super::error::{Answer, Fault};
use super::{PROJECT, ZONES};

pub fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

pub fn show_zone(zone: &str) -> Value {
    json!({
        "kind": "compute#zone", "name": zone, "status": "UP", "selfLink": link(&format!("zones/{zone}")),
        "region": link(&format!("regions/{}", region_of(zone))),
    })
}

/// The project turns OS Login on, so a machine must turn it off.
pub fn project() -> Value {
    let items = json!([{"key": "enable-oslogin", "value": "TRUE"}]);
    json!({
        "kind": "compute#project", "id": "123456789012", "name": PROJECT,
        "commonInstanceMetadata": {"kind": "compute#metadata", "items": items},
        "quotas": [{"metric": "FIREWALLS", "limit": 100.0, "usage": 4.0}],
    })
}

pub struct MachineType {
    pub name: &'static str,
    pub cpus: u64,
    memory_mb: u64,
}

const fn machine_type(name: &'static str, cpus: u64, memory_mb: u64) -> MachineType {
    MachineType { name, cpus, memory_mb }
}

pub static MACHINE_TYPES: [MachineType; 10] = [
    machine_type("c3-standard-4-lssd", 4, 16_384),
    machine_type("g1-small", 1, 1740),
    machine_type("a2-highgpu-1g", 12, 87_040),
    machine_type("c4a-standard-2", 2, 8192),
    machine_type("e2-micro", 2, 1024),
    machine_type("n1-standard-1-d", 1, 3840),
    machine_type("n1-standard-2", 2, 7680),
    machine_type("n2-standard-128", 128, 524_288),
    machine_type("n2-standard-4", 4, 16_384),
    machine_type("e2-standard-2", 2, 8192),
];

impl MachineType {
    pub fn is_arm(&self) -> bool {
        self.name.starts_with("c4a-")
    }

    pub fn takes_only_hyperdisk(&self) -> bool {
        self.is_arm()
    }

    pub fn has_gpu(&self) -> bool {
        self.name.starts_with("a2-")
    }

    fn deprecation(&self) -> Option<Value> {
        match self.name {
            "g1-small" => Some(json!({"state": "DEPRECATED", "obsolete": "2099-01-01T00:00:00Z"})),
            _ => self.is_obsolete().then(|| json!({"state": "OBSOLETE"})),
        }
    }

    pub fn is_obsolete(&self) -> bool {
        self.name.ends_with("-d")
    }

    pub fn is_offered_in(&self, zone: &str) -> bool {
        !(self.is_arm() && zone == "europe-west4-b")
    }
}

pub fn machine_types(zone: &str) -> impl Iterator<Item = Value> {
    MACHINE_TYPES.iter().filter(|it| it.is_offered_in(zone)).map(move |it| {
        let architecture = if it.is_arm() { "ARM64" } else { "X86_64" };
        let gpu =
            json!([{"guestAcceleratorType": "nvidia-tesla-a100", "guestAcceleratorCount": 1}]);
        without_nulls(json!({
            "kind": "compute#machineType", "name": it.name, "zone": zone,
            "guestCpus": it.cpus, "memoryMb": it.memory_mb, "isSharedCpu": matches!(it.name, "e2-micro" | "g1-small"),
            "selfLink": link(&format!("zones/{zone}/machineTypes/{}", it.name)),
            // The oldest series states none.
            "architecture": (!it.name.starts_with("n1-")).then_some(architecture),
            "accelerators": it.has_gpu().then_some(gpu),
            "bundledLocalSsds": it.name.ends_with("-lssd").then(|| json!({"partitionCount": 1})),
            "deprecated": it.deprecation(),
        }))
    })
}

pub struct Image {
    project: &'static str,
    family: &'static str,
    name: &'static str,
}

pub static IMAGES: [Image; 4] = [
    Image {
        project: "ubuntu-os-cloud",
        family: "ubuntu-2404-lts-amd64",
        name: "ubuntu-2404-noble-amd64-v20250819",
    },
    Image {
        project: "ubuntu-os-cloud",
        family: "ubuntu-2404-lts-arm64",
        name: "ubuntu-2404-noble-arm64-v20250819",
    },
    Image {
        project: "ubuntu-os-cloud",
        family: "ubuntu-2204-lts",
        name: "ubuntu-2204-jammy-v20250815",
    },
    Image { project: "debian-cloud", family: "debian-12", name: "debian-12-bookworm-v20250812" },
];

impl Image {
    pub fn is_arm(&self) -> bool {
        self.family.ends_with("arm64")
    }

    pub fn has_cloud_init(&self) -> bool {
        self.project != "debian-cloud"
    }

    pub fn family_path(&self) -> String {
        format!("projects/{}/global/images/family/{}", self.project, self.family)
    }

    pub fn path(&self) -> String {
        format!("projects/{}/global/images/{}", self.project, self.name)
    }

    pub fn show(&self) -> Value {
        json!({
            "kind": "compute#image", "name": self.name, "family": self.family, "status": "READY",
            "architecture": if self.is_arm() { "ARM64" } else { "X86_64" }, "diskSizeGb": "10",
            "selfLink": full_link(&self.path()),
        })
    }
}

/// A project's images. Each family has an older build too, and one family has only such a build.
pub fn images_of(project: &str) -> Vec<Value> {
    let old = |name: &str, family: &str| json!({"kind": "compute#image", "name": name, "family": family, "deprecated": {"state": "DEPRECATED"}});
    let own = IMAGES.iter().filter(|image| image.project == project);
    let builds = own.flat_map(|image| {
        [old(&format!("{}-v20240101", image.family), image.family), image.show()]
    });
    builds.chain([old("ended-v20200101", "ended")]).collect()
}

pub fn image(reference: &str) -> Answer<&'static Image> {
    let wanted = relative(reference);
    let image = IMAGES.iter().find(|image| wanted == image.path() || wanted == image.family_path());
    image.ok_or_else(|| Fault::not_found(reference))
}

/// A network's name, and that of its subnetwork in each region if it makes those by itself.
pub const NETWORKS: [(&str, Option<&str>); 3] =
    [("default", Some("default")), ("my-network", Some("my-network")), ("custom-network", None)];
/// A subnetwork's name and its network. Each region has them all.
const SUBNETWORKS: [(&str, &str); 4] = [
    ("default", "default"),
    ("my-network", "my-network"),
    ("my-subnet", "my-network"),
    ("custom-subnet", "custom-network"),
];

/// The name of the network that a body refers to.
pub fn named_network(field: &str, reference: &str) -> Answer<&'static str> {
    let name = relative(reference).strip_prefix("global/networks/");
    let name = name.ok_or_else(|| Fault::field(field, reference, "The URL is malformed."))?;
    let network = NETWORKS.into_iter().find(|(known, _)| *known == name).map(|(name, _)| name);
    network.ok_or_else(|| {
        Fault::field(field, reference, "The referenced network resource cannot be found.")
    })
}

pub fn find_subnetwork(name: &str) -> Option<(&'static str, &'static str)> {
    SUBNETWORKS.into_iter().find(|(known, _)| *known == name)
}

pub fn network(name: &str) -> Answer {
    let relative = format!("global/networks/{name}");
    let network = NETWORKS.into_iter().find(|(known, _)| *known == name);
    let (_, automatic) = network.ok_or_else(|| Fault::not_found(&path(&relative)))?;
    Ok(json!({
        "kind": "compute#network", "name": name, "selfLink": link(&relative),
        "autoCreateSubnetworks": automatic.is_some(),
    }))
}

pub fn subnetwork(region: &str, name: &str) -> Answer {
    let relative = format!("regions/{region}/subnetworks/{name}");
    let found = find_subnetwork(name).filter(|_| ZONES.map(region_of).contains(&region));
    let (_, network) = found.ok_or_else(|| Fault::not_found(&path(&relative)))?;
    Ok(json!({
        "kind": "compute#subnetwork", "name": name, "selfLink": link(&relative),
        "network": link(&format!("global/networks/{network}")), "ipCidrRange": "10.128.0.0/16",
        "region": link(&format!("regions/{region}")),
    }))
}
