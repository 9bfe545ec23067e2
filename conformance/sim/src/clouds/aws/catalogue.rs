//! What a region offers: instance types, images and subnets.

use super::ACCOUNT;
use super::api::Call;
use super::error::{Answer, Fault};
use super::xml::Xml;
use crate::clouds::cursor::numbered;
use crate::clouds::fixtures::stable_hex;
use crate::framework::Labels;

/// Those that the account has enabled. It has no default VPC in the last.
pub const REGIONS: [&str; 5] =
    ["eu-north-1", "us-east-1", "eu-west-1", "eu-central-1", "us-west-2"];
const CANONICAL: &str = "099720109477";

pub fn fixed_id(prefix: &str, region: &str, name: &str) -> String {
    format!("{prefix}-0{}", &stable_hex(&[region, name])[..16])
}

pub struct InstanceType {
    pub name: &'static str,
    vcpus: u32,
    memory_mib: u32,
    pub architectures: &'static [&'static str],
}

const X86: &[&str] = &["x86_64"];
const fn instance_type(
    name: &'static str,
    vcpus: u32,
    memory_mib: u32,
    architectures: &'static [&'static str],
) -> InstanceType {
    InstanceType { name, vcpus, memory_mib, architectures }
}

pub static INSTANCE_TYPES: [InstanceType; 10] = [
    instance_type("g4dn.xlarge", 4, 16_384, X86),
    instance_type("m6i.16xlarge", 64, 262_144, X86),
    instance_type("trn1.2xlarge", 8, 32_768, X86),
    instance_type("m3.large", 2, 7680, X86),
    instance_type("t2.micro", 1, 1024, &["i386", "x86_64"]),
    instance_type("a1.metal", 16, 32_768, &["arm64"]),
    instance_type("c7i.xlarge", 4, 8192, X86),
    instance_type("m6i.large", 2, 8192, X86),
    instance_type("t4g.medium", 2, 4096, &["arm64"]),
    instance_type("t3.medium", 2, 4096, X86),
];

impl InstanceType {
    pub fn is_burstable(&self) -> bool {
        ["t2.", "t3.", "t4g."].iter().any(|family| self.name.starts_with(family))
    }

    pub fn is_arm(&self) -> bool {
        self.architectures == ["arm64"]
    }

    /// A region's first zone has no Arm hosts.
    pub fn is_offered_in(&self, zone: &str) -> bool {
        !(self.is_arm() && zone.ends_with('a'))
    }

    /// On demand, in the cheapest region.
    pub fn dollars_an_hour(&self) -> f64 {
        let gpu = if self.has_gpu() { 0.334 } else { 0.0 };
        let share = if self.is_burstable() { 0.65 } else { 1.0 };
        share * (0.016 * f64::from(self.vcpus) + 0.008 * f64::from(self.memory_mib) / 1024.0) + gpu
    }

    fn has_gpu(&self) -> bool {
        self.name.starts_with("g4dn.")
    }

    fn is_current(&self) -> bool {
        !self.name.starts_with("m3.")
    }

    fn is_metal(&self) -> bool {
        self.name.ends_with(".metal")
    }

    fn field(&self, filter: &str) -> Vec<String> {
        vec![match filter {
            "instance-type" => self.name.to_owned(),
            "current-generation" => self.is_current().to_string(),
            "bare-metal" => self.is_metal().to_string(),
            "burstable-performance-supported" => self.is_burstable().to_string(),
            "vcpu-info.default-vcpus" => self.vcpus.to_string(),
            "memory-info.size-in-mib" => self.memory_mib.to_string(),
            "supported-virtualization-type" => "hvm".to_owned(),
            "supported-root-device-type" => "ebs".to_owned(),
            "supported-usage-class" => return vec!["on-demand".into(), "spot".into()],
            _ => return self.architectures.iter().map(|name| name.to_string()).collect(),
        }]
    }

    fn show(&self) -> Xml {
        let gpu = Xml::new().text("name", "T4").text("manufacturer", "NVIDIA").text("count", 1);
        let gpus =
            self.has_gpu().then(|| Xml::new().child("gpuInfo", Xml::new().items("gpus", [gpu])));
        Xml::new()
            .text("instanceType", self.name)
            .text("currentGeneration", self.is_current())
            .texts("supportedUsageClasses", &["on-demand", "spot"])
            .texts("supportedRootDeviceTypes", &["ebs"])
            .texts("supportedVirtualizationTypes", &["hvm"])
            .text("bareMetal", self.is_metal())
            .child("processorInfo", Xml::new().texts("supportedArchitectures", self.architectures))
            .child("vCpuInfo", Xml::new().text("defaultVCpus", self.vcpus))
            .child("memoryInfo", Xml::new().text("sizeInMiB", self.memory_mib))
            .text("instanceStorageSupported", false)
            .text("burstablePerformanceSupported", self.is_burstable())
            .append(gpus.unwrap_or_default())
    }
}

pub fn describe_regions(call: &Call) -> Answer {
    call.params.only("AllRegions")?;
    let all = call.params.typed("AllRegions")? == Some(true);
    let enabled = REGIONS.map(|name| (name, "opt-in-not-required"));
    let regions = enabled.into_iter().chain(all.then_some(("af-south-1", "not-opted-in")));
    let regions = regions.map(|(name, status)| {
        Xml::new()
            .text("regionName", name)
            .text("regionEndpoint", format!("ec2.{name}.amazonaws.com"))
            .text("optInStatus", status)
    });
    Ok(Xml::new().items("regionInfo", regions))
}

pub fn describe_instance_types(call: &Call) -> Answer {
    call.params.only("InstanceType.N Filter.N.Name Filter.N.Value.N MaxResults NextToken")?;
    let filters = call.params.filters(
        "instance-type current-generation bare-metal burstable-performance-supported \
         vcpu-info.default-vcpus memory-info.size-in-mib supported-virtualization-type \
         supported-root-device-type supported-usage-class processor-info.supported-architecture",
    )?;
    let named = call.params.strings("InstanceType");
    if let Some(name) = named.iter().find(|name| INSTANCE_TYPES.iter().all(|it| it.name != **name))
    {
        let message = format!("The following supplied instance types do not exist: [{name}]");
        return Err(Fault::bad("InvalidInstanceType", message));
    }
    let types = numbered(&INSTANCE_TYPES)
        .filter(|(_, it)| named.is_empty() || named.contains(&it.name))
        .filter(|(_, it)| filters.pass(&Labels::new(), |filter| it.field(filter)));
    call.page("instanceTypeSet", types, (100, Some(5)), InstanceType::show)
}

pub struct Image {
    name: &'static str,
    owner: &'static str,
    created: &'static str,
    /// Why a driver that chose it went wrong.
    pub flaw: Option<&'static str>,
}

macro_rules! noble {
    ($rest:literal) => {
        concat!("ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-", $rest)
    };
}

const STALE: Option<&str> = Some("An instance was launched from an Ubuntu that is not the newest.");
const fn image(
    name: &'static str,
    owner: &'static str,
    created: &'static str,
    flaw: Option<&'static str>,
) -> Image {
    Image { name, owner, created, flaw }
}

pub static UBUNTU: Image = image(noble!("amd64-server-20250821"), CANONICAL, "2025-08-21", None);
pub static DEBIAN: Image =
    image("debian-12-amd64-20250814-2204", "136693071363", "2025-08-14", None);
/// Another account's, and not shared.
static PRIVATE: Image = image("private-appliance", "210987654321", "2025-01-01", None);
static IMAGES: [&Image; 9] = [
    &image(noble!("amd64-server-20250305"), CANONICAL, "2025-03-05", STALE),
    &image(noble!("arm64-server-20250305"), CANONICAL, "2025-03-05", STALE),
    &image(
        noble!("amd64-server-20251001"),
        "444455556666",
        "2025-10-01",
        Some("An instance was launched from a stranger's image that is named like Ubuntu's."),
    ),
    &UBUNTU,
    &image(noble!("arm64-server-20250821"), CANONICAL, "2025-08-21", None),
    &image(noble!("amd64-server-20250610"), CANONICAL, "2025-06-10", STALE),
    &image(
        "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-amd64-server-20250912",
        CANONICAL,
        "2025-09-12",
        STALE,
    ),
    &DEBIAN,
    &PRIVATE,
];

impl Image {
    pub fn find(region: &str, id: &str) -> Answer<&'static Image> {
        check_id("ami", id, "InvalidAMIID.Malformed")?;
        match IMAGES.into_iter().find(|image| image.id(region) == id) {
            Some(image) if image.owner == PRIVATE.owner => {
                Err(Fault::bad("AuthFailure", format!("Not authorized for images: [{id}]")))
            }
            Some(image) => Ok(image),
            None => {
                let message = format!("The image id '[{id}]' does not exist");
                Err(Fault::bad("InvalidAMIID.NotFound", message))
            }
        }
    }

    pub fn id(&self, region: &str) -> String {
        fixed_id("ami", region, self.name)
    }

    pub fn architecture(&self) -> &'static str {
        if self.name.contains("arm64") { "arm64" } else { "x86_64" }
    }

    pub fn root_device(&self) -> &'static str {
        if self.name.starts_with("ubuntu") { "/dev/sda1" } else { "/dev/xvda" }
    }

    fn field(&self, region: &str, filter: &str) -> String {
        match filter {
            "image-id" => return self.id(region),
            "name" => self.name,
            "owner-id" => self.owner,
            "architecture" => self.architecture(),
            "state" => "available",
            "virtualization-type" => "hvm",
            "root-device-type" => "ebs",
            "image-type" => "machine",
            _ => "true",
        }
        .to_owned()
    }

    fn show(&self, region: &str) -> Xml {
        let ebs = Xml::new().text("volumeSize", 8).text("deleteOnTermination", true);
        let root = Xml::new().text("deviceName", self.root_device());
        Xml::new()
            .text("imageId", self.id(region))
            .text("imageState", "available")
            .text("imageOwnerId", self.owner)
            .text("creationDate", format!("{}T07:12:45.000Z", self.created))
            .text("isPublic", true)
            .text("architecture", self.architecture())
            .text("imageType", "machine")
            .text("name", self.name)
            .text("rootDeviceType", "ebs")
            .text("rootDeviceName", self.root_device())
            .items("blockDeviceMapping", [root.child("ebs", ebs.text("volumeType", "gp3"))])
            .text("virtualizationType", "hvm")
    }
}

pub fn describe_images(call: &Call) -> Answer {
    call.params.only(
        "ImageId.N Owner.N IncludeDeprecated Filter.N.Name Filter.N.Value.N MaxResults NextToken",
    )?;
    let filters = call.params.filters(
        "image-id name owner-id architecture state virtualization-type root-device-type \
         image-type is-public ena-support",
    )?;
    let (ids, owners) = (call.params.strings("ImageId"), call.params.strings("Owner"));
    for id in &ids {
        Image::find(call.region, id)?;
    }
    let images = numbered(IMAGES)
        .filter(|(_, it)| it.owner != PRIVATE.owner)
        .filter(|(_, it)| owners.is_empty() || owners.contains(&it.owner))
        .filter(|(_, it)| ids.is_empty() || ids.contains(&it.id(call.region).as_str()))
        .filter(|(_, it)| filters.pass(&Labels::new(), |name| vec![it.field(call.region, name)]));
    call.page("imagesSet", images, (1000, None), |image| image.show(call.region))
}

#[derive(Clone)]
pub struct Subnet {
    pub id: String,
    pub vpc: String,
    pub zone: String,
    /// The first three numbers of its addresses.
    pub network: [u8; 3],
    pub is_default: bool,
    pub gives_public_address: bool,
}

pub fn default_vpc(region: &str) -> Option<String> {
    (region != "us-west-2").then(|| fixed_id("vpc", region, "default"))
}

pub fn users_vpc(region: &str) -> String {
    fixed_id("vpc", region, "user's")
}

/// The default ones, one that the user added to the default VPC, and two in the user's own VPC.
pub fn subnets(region: &str) -> Vec<Subnet> {
    let subnet = |(name, zone, network): (&str, char, [u8; 3])| {
        Some(Subnet {
            id: fixed_id("subnet", region, name),
            vpc: if network[0] == 10 { users_vpc(region) } else { default_vpc(region)? },
            zone: format!("{region}{zone}"),
            network,
            is_default: name.starts_with("default"),
            gives_public_address: name != "private",
        })
    };
    let all = [
        ("private", 'b', [10, 0, 0]),
        ("public", 'b', [10, 0, 16]),
        ("default a", 'a', [172, 31, 0]),
        ("default b", 'b', [172, 31, 16]),
        ("default c", 'c', [172, 31, 32]),
        ("added", 'c', [172, 31, 48]),
    ];
    all.into_iter().filter_map(subnet).collect()
}

pub fn find_subnet(region: &str, id: &str) -> Answer<Subnet> {
    subnets(region).into_iter().find(|subnet| subnet.id == id).ok_or_else(|| {
        Fault::bad("InvalidSubnetID.NotFound", format!("The subnet ID '{id}' does not exist"))
    })
}

pub fn describe_subnets(call: &Call) -> Answer {
    call.params.only("SubnetId.N Filter.N.Name Filter.N.Value.N MaxResults NextToken")?;
    let filters = call.params.filters(
        "subnet-id vpc-id availability-zone default-for-az defaultForAz map-public-ip-on-launch \
         state tag: tag-key",
    )?;
    let ids = call.params.strings("SubnetId");
    for id in &ids {
        find_subnet(call.region, id)?;
    }
    let field = |subnet: &Subnet, filter: &str| match filter {
        "subnet-id" => subnet.id.clone(),
        "vpc-id" => subnet.vpc.clone(),
        "availability-zone" => subnet.zone.clone(),
        "map-public-ip-on-launch" => subnet.gives_public_address.to_string(),
        "state" => "available".to_owned(),
        _ => subnet.is_default.to_string(),
    };
    let subnets = numbered(subnets(call.region))
        .filter(|(_, it)| ids.is_empty() || ids.contains(&it.id.as_str()))
        .filter(|(_, it)| filters.pass(&Labels::new(), |name| vec![field(it, name)]));
    call.page("subnetSet", subnets, (1000, None), |subnet| {
        let [a, b, c] = subnet.network;
        Xml::new()
            .text("subnetId", subnet.id)
            .text("state", "available")
            .text("ownerId", ACCOUNT)
            .text("vpcId", subnet.vpc)
            .text("cidrBlock", format!("{a}.{b}.{c}.0/20"))
            .text("availableIpAddressCount", 4091)
            .text("availabilityZone", subnet.zone)
            .text("defaultForAz", subnet.is_default)
            .text("mapPublicIpOnLaunch", subnet.gives_public_address)
    })
}

/// An id is a prefix, a hyphen, and 8 or 17 hexadecimal digits.
pub fn check_id(prefix: &str, id: &str, code: &'static str) -> Answer<()> {
    match id.split_once('-') {
        Some((start, digits))
            if start == prefix
                && matches!(digits.len(), 8 | 17)
                && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) =>
        {
            Ok(())
        }
        _ => Err(Fault::bad(code, format!("Invalid id: \"{id}\" (expecting \"{prefix}-...\")"))),
    }
}
