use geass_sdk::prelude::*;

use crate::api::{Call, ec2};
use crate::catalogue::{self, Image, Subnet};
use crate::firewalls::Vpc;
use crate::groups;
use crate::instances::Reservation;

const DRY_RUN_SIZE: &str = "t3.medium";

/// What a real launch and a dry run share.
fn run_instances(region: &str, size: &str, image: &Image, labels: &Labels) -> Call {
    ec2(region, "RunInstances")
        .with("ImageId", &image.image_id)
        .with("InstanceType", size)
        .with("MinCount", 1)
        .with("MaxCount", 1)
        // One hop keeps pods from the metadata service, and so from the user data.
        .with("MetadataOptions.HttpTokens", "required")
        .with("MetadataOptions.HttpPutResponseHopLimit", 1)
        .tag("instance", labels)
        .tag("volume", labels)
}

/// Every volume of the image goes with the instance, whatever the image says.
fn with_volumes(call: Call, image: &Image, root_gb: Option<u32>) -> Call {
    let volumes = image.block_device_mapping.iter().filter(|device| device.ebs.is_some());
    let others = volumes.map(|it| &it.device_name).filter(|name| **name != image.root_device_name);
    let devices = [&image.root_device_name].into_iter().chain(others).zip(1..);
    let call = devices.fold(call, |call, (device, n)| {
        call.with(format!("BlockDeviceMapping.{n}.DeviceName"), device)
            .with(format!("BlockDeviceMapping.{n}.Ebs.DeleteOnTermination"), true)
    });
    call.with_if("BlockDeviceMapping.1.Ebs.VolumeSize", root_gb)
        .with("BlockDeviceMapping.1.Ebs.VolumeType", "gp3")
}

pub fn launch(region: &str, request: &CreateRequest) -> Result<Machine> {
    let traits = catalogue::traits_of(region, &request.size)?;
    let image = catalogue::image(region, request.image.as_deref(), traits.arch)?;
    let subnets = catalogue::subnets(region, request.setting("subnetId"), request.private_address)?;
    let mut group_ids = Vec::from_iter(request.setting("securityGroupId").map(str::to_owned));
    let group_is_ours = group_ids.is_empty();

    let mut tags = request.labels.clone();
    tags.insert("Name", &request.name);
    let call = run_instances(region, &request.size, &image, &tags)
        .with("UserData", text::base64(&request.user_data))
        // The default, unlimited, can bill beyond the hourly price.
        .with_if("CreditSpecification.CpuCredits", traits.burstable.then_some("standard"))
        .with_if("InstanceMarketOptions.MarketType", request.spot.then_some("spot"));
    let call = with_volumes(call, &image, request.number("diskGb")?);

    let launch_in = |subnet: &Subnet| {
        if group_ids.is_empty() {
            group_ids = Vpc::lock(region, &subnet.vpc_id, &request.cluster).ensure(request)?;
        }
        let call = call.clone().with("SubnetId", &subnet.subnet_id);
        let call = (group_ids.iter().zip(1..))
            .fold(call, |call, (id, n)| call.with(format!("SecurityGroupId.{n}"), id))
            .with("ClientToken", request.attempt.token(&subnet.subnet_id));
        let send = || call.send::<Reservation>();
        if group_is_ours { groups::once_visible(send) } else { send() }
    };
    let mut reservation = match request.attempt.in_first_zone_with_capacity(&subnets, launch_in) {
        // The token is spent. Once a look-up would show its instance, an empty one proves that
        // there is none, and a refusal makes the caller begin a new attempt.
        Err(spent) if spent.code.starts_with("Idempotent") => {
            request.attempt.require_settled()?;
            return Err(spent.with_kind(ErrorKind::Invalid).with_advice("create it again"));
        }
        outcome => outcome?,
    };
    let instance = reservation.instances_set.pop().ok_or_else(|| {
        Error::new(ErrorKind::OutcomeUnknown, "EC2 accepted the launch and named no instance")
    })?;
    // The reply to a launch may not show the tags yet.
    let mut machine = instance.into_machine(region);
    (machine.name, machine.labels) = (request.name.clone(), tags);
    Ok(machine)
}

/// Asks whether a launch would be permitted. It says nothing of quota or capacity.
pub fn dry_run(region: &str) -> Result<()> {
    let image = catalogue::image(region, None, Arch::Amd64)?;
    let subnets = catalogue::subnets(region, None, true)?;
    let call = run_instances(region, DRY_RUN_SIZE, &image, &Labels::of_cluster("dry-run"))
        .with_if("SubnetId", subnets.first().map(|subnet| &subnet.subnet_id))
        .with("DryRun", true);
    match call.send::<Value>() {
        Err(error) if error.code != "DryRunOperation" => Err(error),
        _ => Ok(()),
    }
}
