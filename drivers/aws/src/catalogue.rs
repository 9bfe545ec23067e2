//! What a launch chooses from: instance types, images and subnets.

use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::api::ec2;

const CANONICAL: &str = "099720109477";
const CANONICAL_IN_GOVCLOUD: &str = "513442679011";
const MAX_VCPUS: u32 = 32;
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstanceType {
    instance_type: String,
    v_cpu_info: Processors,
    memory_info: Memory,
    processor_info: Processor,
    burstable_performance_supported: Option<String>,
    #[serde(default)]
    supported_usage_classes: Vec<String>,
    #[serde(default)]
    gpu_info: Value,
}

#[derive(Deserialize)]
struct Processors {
    #[serde(rename = "defaultVCpus", deserialize_with = "de::number")]
    count: u32,
}

#[derive(Deserialize)]
struct Memory {
    #[serde(rename = "sizeInMiB", deserialize_with = "de::number")]
    mib: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Processor {
    supported_architectures: Vec<String>,
}

impl InstanceType {
    fn is_burstable(&self) -> bool {
        self.burstable_performance_supported.as_deref() == Some("true")
    }

    fn size(&self) -> Option<Size> {
        let gpus = self.gpu_info["gpus"].as_array().map_or(&[][..], Vec::as_slice);
        // A type with a part of a GPU counts 0.
        let count = |gpu: &Value| gpu["count"].as_str().and_then(|it| it.parse().ok()).unwrap_or(0);
        let model = gpus.first().and_then(|gpu| gpu["name"].as_str());
        let size = Size::new(&self.instance_type, self.v_cpu_info.count, self.memory_info.mib)
            .arch(self.arch()?)
            .gpus(
                gpus.iter().map(|gpu| count(gpu).max(1)).fold(0, u32::saturating_add),
                model.unwrap_or_default(),
            )
            // A Flex type is promised only a part of its processors.
            .dedicated_cpu(!self.is_burstable() && !self.instance_type.contains("-flex."))
            .spot(self.supported_usage_classes.iter().any(|class| class == "spot"));
        Some(size)
    }

    /// `None` for a Mac. Old types name `i386` first.
    fn arch(&self) -> Option<Arch> {
        self.processor_info.supported_architectures.iter().find_map(|name| match name.as_str() {
            "x86_64" => Some(Arch::Amd64),
            "arm64" => Some(Arch::Arm64),
            _ => None,
        })
    }
}

pub fn sizes(region: &str) -> Result<Vec<Size>> {
    let types: Vec<InstanceType> = ec2(region, "DescribeInstanceTypes")
        .with("MaxResults", 100)
        .filter("current-generation", true)
        .filter("bare-metal", false)
        .every("instanceTypeSet")?;
    let sizes = types.iter().filter(|it| (1..=MAX_VCPUS).contains(&it.v_cpu_info.count));
    Ok(sizes.filter_map(InstanceType::size).collect())
}

/// What a launch must know of an instance type.
#[derive(Deserialize, Serialize)]
pub struct Traits {
    pub arch: Arch,
    /// The name does not tell: `trn1` is not burstable.
    pub burstable: bool,
}

pub fn traits_of(region: &str, size: &str) -> Result<Traits> {
    cache::remember(&format!("type/{region}/{size}"), LIFETIME, || {
        let call = ec2(region, "DescribeInstanceTypes").with("InstanceType.1", size);
        let found = call
            .every::<InstanceType>("instanceTypeSet")?
            .pop()
            .and_then(|it| Some(Traits { arch: it.arch()?, burstable: it.is_burstable() }));
        found.ok_or_else(|| {
            Error::invalid(format!("{region} has no instance type {size} that runs Linux"))
        })
    })
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub image_id: String,
    /// Empty for an image that does not boot from EBS.
    #[serde(default)]
    pub root_device_name: String,
    #[serde(default)]
    pub block_device_mapping: Vec<Device>,
    #[serde(default)]
    creation_date: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub device_name: String,
    pub ebs: Option<Value>,
}

/// Anybody can publish an image under any name, so the owner is never left open.
pub fn canonical(region: &str) -> &'static str {
    if is_govcloud(region) { CANONICAL_IN_GOVCLOUD } else { CANONICAL }
}

pub fn is_govcloud(region: &str) -> bool {
    region.contains("-gov-")
}

/// The image with that id, or else the newest of Canonical's with that name.
pub fn image(region: &str, wanted: Option<&str>, arch: Arch) -> Result<Image> {
    let (in_name, in_api) =
        if arch == Arch::Arm64 { ("arm64", "arm64") } else { ("amd64", "x86_64") };
    let ubuntu = format!("ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{in_name}-server-*");
    let wanted = wanted.unwrap_or(&ubuntu);
    cache::remember(&format!("image/{region}/{in_api}/{wanted}"), LIFETIME, || {
        let call = ec2(region, "DescribeImages");
        let call = if wanted.starts_with("ami-") {
            call.with("ImageId.1", wanted)
        } else {
            call.with("Owner.1", canonical(region))
                .filter("name", wanted)
                .filter("architecture", in_api)
                .filter("state", "available")
        };
        let images: Vec<Image> = call.every("imagesSet")?;
        images.into_iter().filter(|it| !it.root_device_name.is_empty()).max_by(|a, b| a.creation_date.cmp(&b.creation_date)).ok_or_else(|| {
            Error::invalid(format!(
                "{region} has no {in_name} EBS image {wanted}; give an image's id (ami-...), or the \
                 name of one of Canonical's"
            ))
        })
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    pub subnet_id: String,
    pub vpc_id: String,
    availability_zone: String,
    map_public_ip_on_launch: Option<String>,
}

/// The subnets to try, in one VPC and in an order that never changes. There is at least one.
pub fn subnets(region: &str, named: Option<&str>, private: bool) -> Result<Vec<Subnet>> {
    let call = ec2(region, "DescribeSubnets");
    let call = match named {
        Some(id) => call.with("SubnetId.1", id),
        None => call.filter("default-for-az", true),
    };
    let mut subnets: Vec<Subnet> = call.every("subnetSet")?;
    let none_exists = subnets.is_empty();
    subnets.retain(|it| private || it.map_public_ip_on_launch.as_deref() == Some("true"));
    subnets.sort_by(|a, b| a.availability_zone.cmp(&b.availability_zone));
    match named {
        _ if !subnets.is_empty() => Ok(subnets),
        None if none_exists => Err(Error::invalid(format!(
            "{region} has no default VPC; name a subnet with the setting subnetId"
        ))),
        _ => Err(Error::invalid(format!(
            "{} gives instances no public address; turn that on in the subnet, name another with \
             the setting subnetId, or use private addresses",
            named.unwrap_or("the default VPC")
        ))),
    }
}
