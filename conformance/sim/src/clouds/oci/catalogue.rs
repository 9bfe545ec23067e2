//! Shapes and images.

use serde_json::{Value, json};

use super::api::{Call, timestamp};
use super::error::{Answer, Fault};
use super::regions::Region;
use super::{SHAPE, TENANCY};
use crate::clouds::cursor::numbered;
use crate::framework::ok;

pub struct Shape {
    pub name: &'static str,
    pub processor: &'static str,
    pub ocpus: f64,
    pub memory_gb: f64,
}

const AMD: &str = "2.55 GHz AMD EPYC™ 7J13 (Milan)";
const INTEL: &str = "2.0 GHz Intel® Xeon® Platinum 8167M (Skylake)";
const fn shape(name: &'static str, processor: &'static str, ocpus: f64, memory_gb: f64) -> Shape {
    Shape { name, processor, ocpus, memory_gb }
}

pub static SHAPES: [Shape; 6] = [
    shape("BM.Standard2.52", INTEL, 52.0, 768.0),
    shape("VM.GPU3.1", INTEL, 6.0, 90.0),
    shape("VM.Standard.E2.1.Micro", "2.0 GHz AMD EPYC™ 7551 (Naples)", 1.0, 1.0),
    shape("VM.Standard2.2", INTEL, 2.0, 30.0),
    shape("VM.Standard.A1.Flex", "3.0 GHz Ampere® Altra™", 1.0, 6.0),
    shape(SHAPE, AMD, 1.0, 16.0),
];

impl Shape {
    pub const MAX_OCPUS: f64 = 64.0;
    pub const MAX_GB_PER_OCPU: f64 = 64.0;
    pub const MAX_MEMORY_GB: f64 = 512.0;

    pub fn find(name: &str) -> Answer<&'static Shape> {
        let shape = SHAPES.iter().find(|shape| shape.name == name);
        shape.ok_or_else(|| Fault::invalid(format!("Invalid shape: {name}")))
    }

    pub fn is_arm(&self) -> bool {
        self.processor.contains("Ampere")
    }

    pub fn is_flexible(&self) -> bool {
        self.name.ends_with(".Flex")
    }

    fn has_gpu(&self) -> bool {
        self.name.contains("GPU")
    }

    pub fn is_offered_in(&self, domain: &str) -> bool {
        match self.name {
            _ if self.is_arm() => domain.ends_with('3'),
            SHAPE | "VM.Standard2.2" => true,
            _ => domain.ends_with('1'),
        }
    }

    fn show(&self, domain: &str) -> Value {
        let flexible = |options: Value| self.is_flexible().then_some(options);
        json!({
            "shape": self.name, "availabilityDomain": domain, "processorDescription": self.processor,
            "ocpus": self.ocpus, "memoryInGBs": self.memory_gb, "gpus": u8::from(self.has_gpu()),
            "gpuDescription": self.has_gpu().then_some("NVIDIA® Tesla® V100"),
            "localDisks": 0, "localDisksTotalSizeInGBs": null, "isFlexible": self.is_flexible(),
            "billingType": if self.name.ends_with("Micro") { "ALWAYS_FREE" } else { "PAID" },
            "ocpuOptions": flexible(json!({"min": 1.0, "max": Shape::MAX_OCPUS})),
            "memoryOptions": flexible(json!({
                "minInGBs": 1.0, "maxInGBs": Shape::MAX_MEMORY_GB, "defaultPerOcpuInGBs": self.memory_gb,
                "minPerOcpuInGBs": 1.0, "maxPerOcpuInGBs": Shape::MAX_GB_PER_OCPU,
            })),
        })
    }
}

/// A shape has a row for each domain that offers it.
pub fn list_shapes(call: &Call) -> Answer {
    call.check_listing("availabilityDomain imageId shape")?;
    let request = call.request;
    let wanted =
        request.param("availabilityDomain").map(|it| call.region.domain(it)).transpose()?;
    let image =
        request.param("imageId").map(|id| Image::find(call.region, id).ok_or_else(Fault::unknown));
    let (image, domains) = (image.transpose()?, call.region.domains());
    let rows = domains.iter().flat_map(|domain| SHAPES.iter().map(move |shape| (shape, domain)));
    let rows = numbered(rows).filter(|(_, (shape, domain))| {
        shape.is_offered_in(domain)
            && wanted.as_ref().is_none_or(|wanted| wanted == *domain)
            && request.admits("shape", shape.name)
            && image.is_none_or(|image| image.runs_on(shape))
    });
    call.page(rows, 6, |(shape, domain)| shape.show(domain))
}

pub fn capacity_report(call: &Call) -> Answer {
    let body = call.request.fields("compartmentId availabilityDomain shapeAvailabilities")?;
    if body.required::<&str>("compartmentId")? != TENANCY {
        return Err(Fault::invalid("The compartment must be the root compartment."));
    }
    let domain = call.region.domain(body.required("availabilityDomain")?)?;
    let mut rows = Vec::new();
    for asked in
        body.objects("shapeAvailabilities", "instanceShape instanceShapeConfig faultDomain")?
    {
        let shape = Shape::find(asked.required("instanceShape")?)?;
        let status = match shape.is_offered_in(&domain) {
            false => "HARDWARE_NOT_SUPPORTED",
            true if call.world.switches.stock_out && shape.name == SHAPE => "OUT_OF_HOST_CAPACITY",
            true => "AVAILABLE",
        };
        rows.push(json!({"instanceShape": shape.name, "availabilityStatus": status}));
    }
    ok(json!({
        "compartmentId": TENANCY, "availabilityDomain": domain, "shapeAvailabilities": rows,
        "timeCreated": timestamp(call.world.now),
    }))
}

pub struct Image {
    pub name: &'static str,
    system: &'static str,
    version: &'static str,
    created: &'static str,
}

const UBUNTU: &str = "Canonical Ubuntu";
const fn image(
    name: &'static str,
    system: &'static str,
    version: &'static str,
    created: &'static str,
) -> Image {
    Image { name, system, version, created }
}

pub const OTHER_IMAGE: &str = "Canonical-Ubuntu-22.04-2025.07.23-0";
pub static DEFAULT_IMAGE: Image =
    image("Canonical-Ubuntu-24.04-2025.08.20-0", UBUNTU, "24.04", "2025-08-20");
/// The first page has no Ubuntu, and the newest 24.04 builds are not the plain one.
static IMAGES: [&Image; 10] = [
    &image(
        "Windows-Server-2022-Standard-Edition-VM-2025.09.09-0",
        "Windows",
        "Server 2022 Standard",
        "2025-09-09",
    ),
    &image("Oracle-Linux-9.6-2025.08.31-0", "Oracle Linux", "9", "2025-08-31"),
    &image("Oracle-Linux-8.10-2025.08.31-0", "Oracle Linux", "8", "2025-08-31"),
    &image("Oracle-Linux-9.6-aarch64-2025.08.31-0", "Oracle Linux", "9", "2025-08-31"),
    &image("Canonical-Ubuntu-24.04-2025.05.20-0", UBUNTU, "24.04", "2025-05-20"),
    &image("Canonical-Ubuntu-24.04-Minimal-2025.08.24-0", UBUNTU, "24.04 Minimal", "2025-08-24"),
    &image("Canonical-Ubuntu-24.04-Gen2-GPU-2025.08.23-0", UBUNTU, "24.04", "2025-08-23"),
    &image("Canonical-Ubuntu-24.04-aarch64-2025.08.22-0", UBUNTU, "24.04", "2025-08-22"),
    &DEFAULT_IMAGE,
    &image(OTHER_IMAGE, UBUNTU, "22.04", "2025-07-23"),
];

impl Image {
    pub fn find(region: &Region, id: &str) -> Option<&'static Image> {
        IMAGES.into_iter().find(|image| region.ocid("image", image.name) == id)
    }

    pub fn is_arm(&self) -> bool {
        self.name.contains("aarch64")
    }

    pub fn runs_on(&self, shape: &Shape) -> bool {
        self.is_arm() == shape.is_arm() && self.name.contains("GPU") == shape.has_gpu()
    }

    fn show(&self, region: &Region) -> Value {
        json!({
            "id": region.ocid("image", self.name), "displayName": self.name, "compartmentId": null,
            "operatingSystem": self.system, "operatingSystemVersion": self.version,
            "lifecycleState": "AVAILABLE", "createImageAllowed": true, "sizeInMBs": 47_694,
            "timeCreated": format!("{}T09:30:00.000Z", self.created), "freeformTags": {}, "definedTags": {},
        })
    }
}

pub fn get_image(call: &Call, id: &str) -> Answer {
    ok(Image::find(call.region, id).ok_or_else(Fault::unknown)?.show(call.region))
}

pub fn list_images(call: &Call) -> Answer {
    call.check_listing(
        "displayName operatingSystem operatingSystemVersion shape sortBy sortOrder lifecycleState",
    )?;
    let request = call.request;
    let shape = request.param("shape").map(Shape::find).transpose()?;
    let mut images = IMAGES;
    let default_order = match request.param("sortBy") {
        None => "ASC",
        Some("TIMECREATED") => {
            images.sort_by_key(|image| image.created);
            "DESC"
        }
        Some("DISPLAYNAME") => {
            images.sort_by_key(|image| image.name);
            "ASC"
        }
        Some(other) => return Err(Fault::invalid(format!("Invalid sortBy: {other}"))),
    };
    if request.param("sortOrder").unwrap_or(default_order) == "DESC" {
        images.reverse();
    }
    let images = numbered(images).filter(|(_, image)| {
        request.admits("displayName", image.name)
            && request.admits("operatingSystem", image.system)
            && request.admits("operatingSystemVersion", image.version)
            && request.admits("lifecycleState", "AVAILABLE")
            && shape.is_none_or(|shape| image.runs_on(shape))
    });
    call.page(images, 4, |image| image.show(call.region))
}
