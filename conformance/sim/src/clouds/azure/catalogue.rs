//! Locations, sizes, images and the user's subnets.

use serde_json::{Value, json};

use super::NETWORK_GROUP;
use super::api::{Call, group_id, no_route};
use super::error::{Answer, Fault};
use crate::clouds::cursor::numbered;
use crate::framework::ok;

pub const LOCATIONS: [&str; 4] = ["westeurope", "northeurope", "eastus2", "swedencentral"];

pub struct Size {
    pub name: &'static str,
    pub cores: u64,
    memory_gb: u64,
    pub dollars_an_hour: f64,
}

const fn size(name: &'static str, cores: u64, memory_gb: u64, dollars_an_hour: f64) -> Size {
    Size { name, cores, memory_gb, dollars_an_hour }
}

pub static SIZES: [Size; 8] = [
    size("Standard_NC4as_T4_v3", 4, 28, 0.658),
    size("Standard_B1ms", 1, 2, 0.024),
    size("Standard_D2_v2_Promo", 2, 7, 0.136),
    size("Standard_E8-2s_v3", 8, 64, 0.64),
    size("Standard_M8ms", 8, 218, 2.142),
    size("Standard_D4s_v5", 4, 16, 0.23),
    size("Standard_D2ps_v5", 2, 8, 0.092),
    size("Standard_D2s_v5", 2, 8, 0.115),
];

impl Size {
    pub fn find(name: &str) -> Option<&'static Size> {
        SIZES.iter().find(|size| size.name.eq_ignore_ascii_case(name))
    }

    pub fn is_arm(&self) -> bool {
        self.name == "Standard_D2ps_v5"
    }

    /// Listed, but not for this subscription.
    pub fn is_restricted(&self) -> bool {
        self.name == "Standard_M8ms"
    }

    pub fn can_be_spot(&self) -> bool {
        !self.name.starts_with("Standard_B")
    }

    fn sku(&self, location: &str) -> Value {
        let usable = if self.name.contains("-2") { 2 } else { self.cores };
        let flag = |holds| if holds { "True" } else { "False" }.to_owned();
        let capabilities = [
            ("MaxResourceVolumeMB", "0".to_owned()),
            ("OSVhdSizeMB", "1047552".to_owned()),
            ("vCPUs", self.cores.to_string()),
            ("vCPUsAvailable", usable.to_string()),
            ("MemoryGB", self.memory_gb.to_string()),
            ("HyperVGenerations", if self.is_arm() { "V2" } else { "V1,V2" }.to_owned()),
            ("LowPriorityCapable", flag(self.can_be_spot())),
            ("PremiumIO", flag(!self.name.ends_with("Promo"))),
            ("CpuArchitectureType", if self.is_arm() { "Arm64" } else { "x64" }.to_owned()),
        ];
        let retirement = if self.name.contains("_v2") { "05/01/2098" } else { "01/01/9999" };
        let capabilities = (capabilities.into_iter())
            .chain(self.name.starts_with("Standard_N").then(|| ("GPUs", "1".to_owned())))
            .chain([("RetirementDateUtc", retirement.to_owned())])
            .map(|(name, value)| json!({"name": name, "value": value}));
        let restriction = |kind: &str, info: Value| {
            json!({
                "type": kind, "values": [location], "restrictionInfo": info,
                "reasonCode": "NotAvailableForSubscription",
            })
        };
        // A restriction on one zone leaves the size usable by a machine that names no zone.
        let restrictions = match self.name {
            _ if self.is_restricted() => {
                vec![restriction("Location", json!({"locations": [location]}))]
            }
            "Standard_D4s_v5" => {
                vec![restriction("Zone", json!({"locations": [location], "zones": ["3"]}))]
            }
            _ => Vec::new(),
        };
        json!({
            "resourceType": "virtualMachines", "name": self.name, "tier": "Standard",
            "size": self.name.trim_start_matches("Standard_"), "locations": [location],
            "locationInfo": [{"location": location, "zones": ["1", "2", "3"], "zoneDetails": []}],
            "capabilities": Vec::from_iter(capabilities),
            "restrictions": restrictions,
        })
    }
}

pub fn locations() -> Value {
    let physical = LOCATIONS.map(|name| (name, "Physical"));
    let all = physical.into_iter().chain([("europe", "Logical")]).map(|(name, kind)| {
        json!({"name": name, "displayName": name.to_uppercase(), "type": "Region", "metadata": {"regionType": kind}})
    });
    json!({"value": Vec::from_iter(all)})
}

pub fn vm_sizes() -> Value {
    let show = |size: &Size| {
        json!({
            "name": size.name, "numberOfCores": size.cores, "memoryInMB": size.memory_gb * 1024,
            "osDiskSizeInMB": 1_047_552, "resourceDiskSizeInMB": 0, "maxDataDiskCount": 4,
        })
    };
    json!({"value": SIZES.iter().map(show).collect::<Vec<_>>()})
}

pub fn skus(call: &Call) -> Answer {
    // Azure ignores a filter that is not on the location.
    let filter = call.request.param("$filter").unwrap_or_default().to_lowercase();
    let wanted = filter.strip_prefix("location eq '").and_then(|rest| rest.strip_suffix('\''));
    let locations = LOCATIONS.into_iter().filter(|it| wanted.is_none_or(|wanted| wanted == *it));
    let skus = locations.flat_map(|location| {
        let others = [("availabilitySets", "Aligned"), ("disks", "Premium_LRS")].map(|(kind, name)| {
            json!({"resourceType": kind, "name": name, "locations": [location], "restrictions": []})
        });
        others.into_iter().chain(SIZES.iter().map(move |size| size.sku(location)))
    });
    call.page(numbered(skus), 5, |sku| sku)
}

pub struct Image {
    publisher: &'static str,
    offer: &'static str,
    sku: &'static str,
    /// Oldest first.
    versions: [&'static str; 2],
}

pub const OLDER_UBUNTU: &str = "24.04.202507010";
const UBUNTU_VERSIONS: [&str; 2] = [OLDER_UBUNTU, "24.04.202508210"];
static IMAGES: [Image; 3] = [
    Image {
        publisher: "Canonical",
        offer: "ubuntu-24_04-lts",
        sku: "server",
        versions: UBUNTU_VERSIONS,
    },
    Image {
        publisher: "Canonical",
        offer: "ubuntu-24_04-lts",
        sku: "server-arm64",
        versions: UBUNTU_VERSIONS,
    },
    Image {
        publisher: "Debian",
        offer: "debian-12",
        sku: "12-gen2",
        versions: ["0.20250703.2162", "0.20250814.2204"],
    },
];

impl Image {
    fn offered(publisher: &str, offer: &str) -> impl Iterator<Item = &'static Image> {
        IMAGES.iter().filter(move |image| {
            image.publisher.eq_ignore_ascii_case(publisher)
                && image.offer.eq_ignore_ascii_case(offer)
        })
    }

    /// The exact version of a marketplace image, if there is such an image.
    pub fn resolve([publisher, offer, sku, version]: [&str; 4]) -> Option<&'static str> {
        let image = Image::offered(publisher, offer).find(|it| it.sku.eq_ignore_ascii_case(sku))?;
        image.versions.into_iter().rfind(|known| version == "latest" || *known == version)
    }
}

/// The one image that the user made.
pub fn custom_image() -> String {
    format!("{}/providers/Microsoft.Compute/images/my-image", group_id(NETWORK_GROUP))
}

pub fn images(call: &Call, location: &str, publisher: &str, offer: &str, path: &[&str]) -> Answer {
    let entry = |name: &str| json!({"location": location, "name": name, "id": format!("{}/{name}", call.request.path)});
    let mut offered = Image::offered(publisher, offer);
    let body = match path {
        [] => Some(Vec::from_iter(offered.map(|image| entry(image.sku))))
            .filter(|it| !it.is_empty())
            .map(Value::from),
        [sku, "versions"] => {
            offered.find(|it| it.sku == *sku).map(|it| json!(it.versions.map(entry)))
        }
        [sku, "versions", version] => {
            Image::resolve([publisher, offer, sku, version]).map(|exact| {
                let architecture = if sku.ends_with("arm64") { "Arm64" } else { "x64" };
                json!({
                    "location": location, "name": exact, "id": call.request.path,
                    "properties": {"hyperVGeneration": "V2", "architecture": architecture},
                })
            })
        }
        _ => return Err(no_route()),
    };
    ok(body.ok_or_else(|| Fault::new(404, "NotFound", "Artifact: VMImage was not found."))?)
}

pub fn subnet_id(location: &str) -> String {
    let network = format!("providers/Microsoft.Network/virtualNetworks/vnet-{location}");
    format!("{}/{network}/subnets/nodes", group_id(NETWORK_GROUP))
}

pub fn subnet(id: &str) -> Answer {
    let known = LOCATIONS.into_iter().map(subnet_id).find(|known| known.eq_ignore_ascii_case(id));
    let id =
        known.ok_or_else(|| Fault::new(404, "NotFound", format!("Resource {id} not found.")))?;
    ok(json!({
        "name": "nodes", "id": id, "type": "Microsoft.Network/virtualNetworks/subnets",
        "properties": {"provisioningState": "Succeeded", "addressPrefix": super::VIRTUAL_NETWORK},
    }))
}

/// Takes a display name such as `West Europe` too.
pub fn location(name: &str) -> Answer<&'static str> {
    let plain = name.replace(' ', "").to_lowercase();
    LOCATIONS.into_iter().find(|known| *known == plain).ok_or_else(|| {
        let message = format!(
            "The provided location '{name}' is not available for this resource type. List of \
             available regions is '{}'.",
            LOCATIONS.join(",")
        );
        Fault::bad("LocationNotAvailableForResourceType", message)
    })
}
