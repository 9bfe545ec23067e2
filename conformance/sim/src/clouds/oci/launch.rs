//! LaunchInstance: what it refuses, and its retry tokens.

use serde_json::Value;

use super::api::{Call, check_compartment, read_tags};
use super::catalogue::{Image, Shape};
use super::error::{Answer, Fault};
use super::instances::{self, Instance};
use super::network::{PRIVATE, find_subnet};
use super::regions::Region;
use super::{Oci, SHAPE};
use crate::clouds::fixtures::decode_user_data;
use crate::framework::{
    Fields, Invalid, MINUTE, Machine, SECOND, WithHeader, World, is_hostname, json_reply,
};

const BOOT: u64 = 110 * SECOND;
const TOKEN_LIFE: u64 = 24 * 60 * MINUTE;
/// So many launches may run into a stock-out within the window before they are throttled.
const STOCK_OUT_TRIES: usize = 6;
const STOCK_OUT_WINDOW: u64 = 10 * SECOND;
const MEMBERS: &str = "availabilityDomain compartmentId displayName shape shapeConfig sourceDetails \
    createVnicDetails metadata freeformTags definedTags preemptibleInstanceConfig instanceOptions \
    agentConfig availabilityConfig launchOptions faultDomain isPvEncryptionInTransitEnabled";

pub struct TokenUse {
    body: Value,
    used_at: u64,
    instance: Option<String>,
}

impl Oci {
    pub fn launch(&mut self, call: &mut Call) -> Answer {
        let body = call.request.json()?;
        let token = call.request.header("opc-retry-token");
        Invalid::unless(
            token.is_none_or(|it| (1..=64).contains(&it.len())),
            "opc-retry-token",
            "must have 1 to 64 characters",
        )?;
        let key = token.map(|token| (call.region.name, token.to_owned()));
        let earlier = key.as_ref().and_then(|key| self.retry_tokens.get(key));
        if let Some(earlier) = earlier.filter(|it| call.world.now < it.used_at + TOKEN_LIFE) {
            let machine = earlier
                .instance
                .as_ref()
                .map(|id| self.instances.get(id).filter(|it| it.gone_at.is_none()));
            match machine {
                Some(None) => {
                    let message = "The retry token was used in an earlier request whose resource has since been deleted.";
                    return Err(Fault::new(409, "InvalidatedRetryToken", message));
                }
                _ if earlier.body != *body => {
                    return Err(Fault::new(
                        409,
                        "Conflict",
                        "The retry token was used with a different request.",
                    ));
                }
                Some(Some(machine)) => return accepted(call.world, machine),
                None => {}
            }
        }
        let mut machine = read_machine(call, Fields::of(body, MEMBERS)?)?;
        for id in &machine.detail.security_groups {
            let group = self.group(call.region, id).ok_or_else(|| Fault::related(id))?;
            group.check_available(call.world)?;
        }
        let room = self.check_room(call.world, &machine.detail);
        if let Some(key) = key {
            let instance = room.is_ok().then(|| machine.id.clone());
            self.retry_tokens
                .insert(key, TokenUse { body: body.clone(), used_at: call.world.now, instance });
        }
        room?;
        call.world.hazard_if(token.is_none(), "A launch had no retry token.");
        call.world.hazard_if(
            !["iptables", "INPUT", "FORWARD"].iter().all(|word| machine.user_data.contains(word)),
            "An instance's user data does not open input and forwarding in the image's iptables.",
        );
        machine.boot(call.world, BOOT);
        let reply = accepted(call.world, &machine);
        self.instances.add(machine);
        reply
    }

    fn check_room(&mut self, world: &World, instance: &Instance) -> Answer<()> {
        let clashes = |other: &Machine<Instance>| {
            other.detail.subnet == instance.subnet && other.detail.hostname == instance.hostname
        };
        if let Some(name) =
            instance.hostname.as_ref().filter(|_| self.instances.iter().any(clashes))
        {
            return Err(Fault::invalid(format!(
                "Hostname {name} is already used in subnet {}",
                instance.subnet
            )));
        }
        if world.switches.quota {
            let message = "The following service limits were exceeded: standard-e4-core-count. \
                           Request a service limit increase from the service limits page in the console. ";
            return Err(Fault::new(400, "LimitExceeded", message));
        }
        if world.switches.stock_out && instance.shape.name == SHAPE {
            self.stock_outs.retain(|at| !world.has_passed(*at, STOCK_OUT_WINDOW));
            if self.stock_outs.len() >= STOCK_OUT_TRIES {
                return Err(Fault::too_many_requests());
            }
            self.stock_outs.push(world.now);
            return Err(Fault::new(500, "InternalError", "Out of host capacity."));
        }
        Ok(())
    }
}

fn accepted(world: &World, machine: &Machine<Instance>) -> Answer {
    let reply = json_reply(200, &instances::show(world, machine));
    Ok(reply
        .with_header("opc-work-request-id", instances::part_id("coreservicesworkrequest", machine)))
}

fn read_machine(call: &mut Call, body: Fields) -> Answer<Machine<Instance>> {
    let region = call.region;
    check_compartment(body.required("compartmentId")?)?;
    let domain = region.domain(body.required("availabilityDomain")?)?;
    let shape = Shape::find(body.required("shape")?)?;
    if !shape.is_offered_in(&domain) {
        return Err(Fault::unknown());
    }
    let mut instance = Instance::new(call.world, region, shape, domain);
    read_shape_config(body, &mut instance)?;
    read_source(body.required("sourceDetails")?, &mut instance)?;
    let public = read_vnic(region, body.required("createVnicDetails")?, &mut instance)?;
    if let Some(config) = body.object("preemptibleInstanceConfig", "preemptionAction")? {
        let action =
            config.required::<Fields>("preemptionAction")?.only("type preserveBootVolume")?;
        action.choice("type", "TERMINATE", None)?;
        instance.preemptible = true;
        instance.keeps_boot_volume = action.or_default("preserveBootVolume")?;
    }
    instance.metadata = body.or_default("metadata")?;
    let size: usize = instance.metadata.iter().map(|(key, value)| key.len() + value.len()).sum();
    Invalid::unless(size <= 32_000, "metadata", "is larger than 32000 bytes")?;
    let user_data = decode_user_data(instance.metadata.get("user_data").map_or("", String::as_str));
    let user_data =
        user_data.ok_or_else(|| Fault::invalid("Invalid user_data: it must be base64-encoded"))?;
    let name = body.optional("displayName")?.unwrap_or("instance");
    Invalid::unless(
        (1..=255).contains(&name.len()),
        "displayName",
        "must have 1 to 255 characters",
    )?;
    let mut machine = instances::new_machine(call.world, name, read_tags(body)?, instance);
    machine.user_data = user_data;
    machine.public_ipv4.take_if(|_| !public);
    Ok(machine)
}

fn read_shape_config(body: Fields, instance: &mut Instance) -> Answer<()> {
    let shape = instance.shape;
    let config = body.object("shapeConfig", "ocpus memoryInGBs")?;
    let number = |name| -> Result<Option<f64>, Invalid> {
        let value = config.map(|it| it.optional::<&Value>(name)).transpose()?.flatten();
        value
            .map(|it| it.as_f64().ok_or_else(|| Invalid::new(name, "must be a number")))
            .transpose()
    };
    let (ocpus, memory) = (number("ocpus")?, number("memoryInGBs")?);
    if !shape.is_flexible() {
        let is_own = ocpus.is_none_or(|it| it == shape.ocpus)
            && memory.is_none_or(|it| it == shape.memory_gb);
        return Ok(Invalid::unless(is_own, "shapeConfig", "cannot change a fixed shape")?);
    }
    let ocpus =
        ocpus.ok_or_else(|| Fault::invalid("Invalid ShapeConfig: a flexible shape needs ocpus"))?;
    let memory = memory.unwrap_or(ocpus * shape.memory_gb);
    let most_memory = Shape::MAX_MEMORY_GB.min(ocpus * Shape::MAX_GB_PER_OCPU);
    let sound = ocpus.fract() == 0.0
        && (1.0..=Shape::MAX_OCPUS).contains(&ocpus)
        && (ocpus..=most_memory).contains(&memory);
    Invalid::unless(
        sound,
        "shapeConfig",
        "has a number of OCPUs or a ratio of memory that the shape does not allow",
    )?;
    (instance.ocpus, instance.memory_gb) = (ocpus, memory);
    Ok(())
}

fn read_source(source: Fields, instance: &mut Instance) -> Answer<()> {
    source.only("sourceType imageId bootVolumeSizeInGBs bootVolumeVpusPerGB")?;
    source.choice("sourceType", "image", None)?;
    let id = source.required("imageId")?;
    instance.image = Image::find(instance.region, id).ok_or_else(|| Fault::related(id))?;
    if !instance.image.runs_on(instance.shape) {
        return Err(Fault::invalid(format!(
            "Shape {} is not valid for image {id}.",
            instance.shape.name
        )));
    }
    if let Some(size) = source.optional("bootVolumeSizeInGBs")? {
        Invalid::unless(
            (50..=32_768).contains(&size),
            "bootVolumeSizeInGBs",
            "must be from 50 to 32768",
        )?;
        instance.boot_volume_gb = size;
    }
    Ok(())
}

/// Says whether the instance gets a public address.
fn read_vnic(region: &Region, vnic: Fields, instance: &mut Instance) -> Answer<bool> {
    vnic.only("subnetId assignPublicIp nsgIds displayName hostnameLabel freeformTags assignPrivateDnsRecord skipSourceDestCheck")?;
    instance.subnet = vnic.required("subnetId")?;
    let is_private = find_subnet(region, &instance.subnet)
        .ok_or_else(|| Fault::related(&instance.subnet))?
        == PRIVATE;
    let public = vnic.optional("assignPublicIp")?.unwrap_or(!is_private);
    if public && is_private {
        return Err(Fault::invalid(format!(
            "Public IP addresses are prohibited in subnet {}",
            instance.subnet
        )));
    }
    instance.security_groups = vnic.or_default("nsgIds")?;
    Invalid::unless(instance.security_groups.len() <= 5, "nsgIds", "may be at most 5")?;
    instance.hostname = vnic.optional("hostnameLabel")?;
    let is_label =
        instance.hostname.as_deref().is_none_or(|it| is_hostname(it) && !it.contains('.'));
    Invalid::unless(is_label, "hostnameLabel", "is not a host name")?;
    read_tags(vnic)?;
    Ok(public)
}
