//! RunInstances: what it refuses, its client tokens, and what it accepts that it should not be sent.

use super::api::{Call, is_managed};
use super::catalogue::{INSTANCE_TYPES, Image, InstanceType, Subnet, find_subnet, subnets};
use super::error::{Answer, Fault};
use super::groups::no_default_vpc;
use super::instances::{Instance, Volume, reservation};
use super::query::Params;
use super::xml::Xml;
use super::{Aws, SIZE};
use crate::clouds::fixtures::decode_user_data;
use crate::framework::{Machine, SECOND};

const BOOT: u64 = 40 * SECOND;
const MAX_USER_DATA: usize = 16 * 1024;
const PARAMETERS: &str = "ImageId InstanceType MinCount MaxCount ClientToken UserData KeyName \
    SubnetId SecurityGroupId.N Placement.AvailabilityZone EbsOptimized Monitoring.Enabled \
    DisableApiTermination InstanceInitiatedShutdownBehavior CreditSpecification.CpuCredits \
    IamInstanceProfile.Arn IamInstanceProfile.Name MetadataOptions.HttpTokens \
    MetadataOptions.HttpPutResponseHopLimit MetadataOptions.HttpEndpoint \
    MetadataOptions.HttpProtocolIpv6 MetadataOptions.InstanceMetadataTags \
    BlockDeviceMapping.N.DeviceName BlockDeviceMapping.N.Ebs.VolumeSize \
    BlockDeviceMapping.N.Ebs.VolumeType BlockDeviceMapping.N.Ebs.DeleteOnTermination \
    BlockDeviceMapping.N.Ebs.Encrypted TagSpecification.N.ResourceType \
    TagSpecification.N.Tag.N.Key TagSpecification.N.Tag.N.Value NetworkInterface.N.DeviceIndex \
    NetworkInterface.N.SubnetId NetworkInterface.N.SecurityGroupId.N \
    NetworkInterface.N.AssociatePublicIpAddress NetworkInterface.N.DeleteOnTermination \
    InstanceMarketOptions.MarketType InstanceMarketOptions.SpotOptions.SpotInstanceType \
    InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior \
    InstanceMarketOptions.SpotOptions.MaxPrice";

/// What a client token stands for, from its first use on, whether or not that made an instance.
pub struct TokenUse {
    params: Params,
    instance: Option<String>,
}

struct Placement {
    subnet: Subnet,
    /// Whether the caller chose the zone, which makes a token hold in that zone alone.
    is_zonal: bool,
    groups: Vec<(String, String)>,
    public: bool,
}

impl Aws {
    pub fn run_instances(&mut self, call: &mut Call) -> Answer {
        let params = call.params;
        params.only(PARAMETERS)?;
        let (instance_type, image) = read_hardware(call)?;
        let placement = self.read_placement(call, instance_type)?;
        let volume = read_volume(call, image)?;
        let user_data = read_user_data(params)?;
        let tags = call.tags("instance", &["instance", "volume"])?;
        let spot = params.one_of("InstanceMarketOptions.MarketType", &["spot"])?.is_some();
        let token = params.get("ClientToken").unwrap_or_default();
        if token.len() > 64 || !token.is_ascii() {
            return Err(Fault::value("clientToken", token));
        }
        // Attaching a role takes iam:PassRole, which the policy lacks.
        let role = params.get("IamInstanceProfile.Arn").or(params.get("IamInstanceProfile.Name"));
        call.authorize_write(is_managed(&tags) && role.is_none())?;

        let scope = if placement.is_zonal { &placement.subnet.zone } else { call.region };
        let key = (scope.to_owned(), token.to_owned());
        if let Some(reply) = self.repeated_launch(call, &key)? {
            return Ok(reply);
        }
        let mut used = TokenUse { params: params.clone(), instance: None };
        let outcome = check_room(call, instance_type, &placement.subnet.zone, spot).map(|()| {
            note_hazards(call, instance_type, image);
            let detail = Instance {
                client_token: token.to_owned(),
                groups: placement.groups,
                volume,
                spot,
                protected: params.get("DisableApiTermination") == Some("true"),
                ..Instance::new(call.world, instance_type, image, placement.subnet)
            };
            let mut machine = self.new_machine(call.world, call.region, tags, detail);
            machine.user_data = user_data;
            machine.public_ipv4 = placement.public.then(|| call.world.ids.public_ipv4());
            machine.boot(call.world, BOOT);
            used.instance = Some(machine.id.clone());
            let reply = reservation(call.world, &machine);
            self.instances.add(machine);
            reply
        });
        if !token.is_empty() {
            self.client_tokens.insert(key, used);
        }
        outcome
    }

    fn repeated_launch(&self, call: &Call, key: &(String, String)) -> Answer<Option<Xml>> {
        let Some(earlier) = self.client_tokens.get(key) else { return Ok(None) };
        if earlier.params != *call.params {
            let message = "Arguments on this idempotent request are inconsistent with arguments \
                           used in previous request(s).";
            return Err(Fault::bad("IdempotentParameterMismatch", message));
        }
        let show = |machine: &Machine<Instance>| reservation(call.world, machine);
        let existing = |id: &String| {
            self.instances.get(id).map(show).ok_or_else(|| {
                let message =
                    "The client token you have provided is associated with a terminated instance.";
                Fault::bad("IdempotentInstanceTerminated", message)
            })
        };
        earlier.instance.as_ref().map(existing).transpose()
    }

    fn read_placement(&self, call: &Call, instance_type: &InstanceType) -> Answer<Placement> {
        let interfaces = call.params.structures("NetworkInterface");
        let network = interfaces.first().unwrap_or(call.params);
        if !interfaces.is_empty() {
            if call.params.get("SubnetId").or(call.params.get("SecurityGroupId.1")).is_some() {
                let message = "Network interfaces and an instance-level subnet ID or security \
                               groups may not be specified on the same request";
                return Err(Fault::bad("InvalidParameterCombination", message));
            }
            network.require("DeviceIndex")?;
            network.one_of("DeviceIndex", &["0"])?;
        }
        let zone = call.params.get("Placement.AvailabilityZone");
        let fits =
            |it: &Subnet| zone.map_or(instance_type.is_offered_in(&it.zone), |z| z == it.zone);
        let subnet = match network.get("SubnetId") {
            Some(id) => find_subnet(call.region, id)?,
            None => (subnets(call.region).into_iter().find(|it| it.is_default && fits(it)))
                .ok_or_else(no_default_vpc)?,
        };
        let mut groups = Vec::new();
        for id in network.strings("SecurityGroupId") {
            let group = self.group(call, id)?;
            if group.vpc != subnet.vpc {
                let message = format!(
                    "Security group {id} and subnet {} belong to different networks.",
                    subnet.id
                );
                return Err(Fault::bad("InvalidParameter", message));
            }
            groups.push((group.id.clone(), group.name.clone()));
        }
        if groups.len() > 5 {
            let message = "The maximum number of security groups per interface has been reached.";
            return Err(Fault::bad("SecurityGroupsPerInterfaceLimitExceeded", message));
        }
        Ok(Placement {
            is_zonal: zone.or(network.get("SubnetId")).is_some(),
            public: network
                .typed("AssociatePublicIpAddress")?
                .unwrap_or(subnet.gives_public_address),
            groups,
            subnet,
        })
    }
}

fn read_hardware(call: &Call) -> Answer<(&'static InstanceType, &'static Image)> {
    let params = call.params;
    for count in ["MinCount", "MaxCount"] {
        params.require(count)?;
        params.typed::<std::num::NonZeroU32>(count)?;
    }
    params.one_of("MetadataOptions.HttpTokens", &["optional", "required"])?;
    let image = Image::find(call.region, params.require("ImageId")?)?;
    let name = params.get("InstanceType").unwrap_or("m1.small");
    let instance_type = INSTANCE_TYPES.iter().find(|it| it.name == name).ok_or_else(|| {
        Fault::bad("InvalidParameterValue", format!("Invalid value '{name}' for InstanceType."))
    })?;
    if !instance_type.architectures.contains(&image.architecture()) {
        let message = format!(
            "The architecture '{}' of the specified instance type does not match the architecture \
             '{}' of the specified AMI.",
            instance_type.architectures.join(","),
            image.architecture(),
        );
        return Err(Fault::bad("InvalidParameterValue", message));
    }
    let credits = params.one_of("CreditSpecification.CpuCredits", &["standard", "unlimited"])?;
    if credits.is_some() && !instance_type.is_burstable() {
        let message = format!("The {name} instance type does not support T2 Unlimited.");
        return Err(Fault::bad("InstanceCreditSpecification.NotSupported", message));
    }
    if let Some(name) = params.get("KeyName") {
        let message = format!("The key pair '{name}' does not exist");
        return Err(Fault::bad("InvalidKeyPair.NotFound", message));
    }
    Ok((instance_type, image))
}

fn read_volume(call: &Call, image: &Image) -> Answer<Volume> {
    let mut volume = Volume { tags: call.tags("volume", &["instance", "volume"])?, ..Volume::ROOT };
    for mapping in call.params.structures("BlockDeviceMapping") {
        mapping.one_of("Ebs.VolumeType", &["standard", "gp2", "gp3", "io1", "io2"])?;
        if mapping.require("DeviceName")? == image.root_device() {
            volume.size_gb = mapping.typed("Ebs.VolumeSize")?.unwrap_or(volume.size_gb);
            volume.goes_with_instance = mapping.typed("Ebs.DeleteOnTermination")?.unwrap_or(true);
        }
    }
    if !(Volume::ROOT.size_gb..=65_536).contains(&volume.size_gb) {
        let message = format!(
            "Volume of size {}GB does not fit the snapshot, expect size>= 8GB",
            volume.size_gb
        );
        return Err(Fault::bad("InvalidBlockDeviceMapping", message));
    }
    Ok(volume)
}

fn read_user_data(params: &Params) -> Answer<String> {
    match decode_user_data(params.get("UserData").unwrap_or_default()) {
        Some(text) if text.len() <= MAX_USER_DATA => Ok(text),
        Some(_) => Err(Fault::bad("InvalidParameterValue", "User data is limited to 16384 bytes")),
        None => Err(Fault::bad("InvalidParameterValue", "Invalid BASE64 encoding of user data.")),
    }
}

/// What a dry run cannot foresee.
fn check_room(call: &Call, instance_type: &InstanceType, zone: &str, spot: bool) -> Answer<()> {
    let (name, switches) = (instance_type.name, &call.world.switches);
    Err(if spot && call.world.has_quirk("no-spot-role") {
        let message = "The provided credentials do not have permission to create the \
                       service-linked role for EC2 Spot Instances.";
        Fault::new(403, "AuthFailure.ServiceLinkedRoleCreationNotPermitted", message)
    } else if !instance_type.is_offered_in(zone) {
        let message = format!(
            "Your requested instance type ({name}) is not supported in your requested \
             Availability Zone ({zone}). Please retry your request by not specifying an \
             Availability Zone or choosing {0}b, {0}c.",
            call.region
        );
        Fault::bad("Unsupported", message)
    } else if switches.quota && spot {
        Fault::bad("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
    } else if switches.quota {
        let message = "You have requested more vCPU capacity than your current vCPU limit of 32 \
                       allows for the instance bucket that the specified instance type belongs to.";
        Fault::bad("VcpuLimitExceeded", message)
    } else if switches.stock_out && name == SIZE {
        let message = format!(
            "We currently do not have sufficient {name} capacity in the Availability Zone you \
             requested ({zone})."
        );
        Fault::new(500, "InsufficientInstanceCapacity", message)
    } else {
        return Ok(());
    })
}

fn note_hazards(call: &mut Call, instance_type: &InstanceType, image: &Image) {
    let params = call.params;
    let is = |name: &str, wanted: &str| params.get(name) == Some(wanted);
    let default_credits =
        if instance_type.name.starts_with("t2.") { "standard" } else { "unlimited" };
    let credits = params.get("CreditSpecification.CpuCredits").unwrap_or(default_credits);
    let mappings = params.structures("BlockDeviceMapping");
    let volume_tags = call.tags("volume", &["instance", "volume"]).unwrap_or_default();
    let hazards = [
        (!is("MetadataOptions.HttpTokens", "required"), "An instance may use IMDSv1."),
        (
            !is("MetadataOptions.HttpPutResponseHopLimit", "1"),
            "An instance's metadata is not limited to one hop, so its pods can read it.",
        ),
        (
            instance_type.is_burstable() && credits == "unlimited",
            "A burstable instance has unlimited credits, which can bill beyond its price.",
        ),
        (!is("MaxCount", "1"), "One launch asked for more than one instance."),
        (params.get("ClientToken").is_none(), "A launch had no client token."),
        (!is_managed(&volume_tags), "An instance's volume was not tagged."),
        (
            mappings.iter().any(|it| it.get("DeviceName") != Some(image.root_device())),
            "A block device mapping does not name the image's root device, so it adds a volume.",
        ),
        (
            is("InstanceMarketOptions.SpotOptions.SpotInstanceType", "persistent"),
            "A spot request is persistent, so it launches again after a termination.",
        ),
        (image.flaw.is_some(), image.flaw.unwrap_or_default()),
    ];
    for (holds, sentence) in hazards {
        call.world.hazard_if(holds, sentence);
    }
}
