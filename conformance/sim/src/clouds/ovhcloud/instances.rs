//! Instances: no tags, no idempotency token, and names that need not be unique.

use serde_json::{Value, json};

use super::Ovhcloud;
use super::catalogue::{self, DEFAULT_IMAGE, FLAVORS, Flavor, IMAGES, image_id, network_ids};
use super::error::{Answer, Fault};
use crate::framework::{Fields, Invalid, Machine, NODE, SECOND, World, rfc3339};

const BOOT: u64 = 45 * SECOND;
const DELETION: u64 = 15 * SECOND;
/// OpenStack takes 65,535 bytes once they are in base64.
const MAX_USER_DATA: usize = 65_535 / 4 * 3;
const MEMBERS: &str =
    "name region flavorId imageId userData networks monthlyBilling sshKeyId availabilityZone";

pub struct Instance {
    flavor: &'static Flavor,
    /// As the create spelt it.
    pub private_network: Option<String>,
}

/// A running instance. The node's name, which controls go by, is kept as a label that no reply shows.
pub fn new_machine(
    world: &mut World,
    name: &str,
    region: &str,
    flavor: &'static Flavor,
) -> Machine<Instance> {
    let instance = Instance { flavor, private_network: None };
    let mut machine = Machine::new(world.ids.uuid(), name, region, flavor.name, instance);
    machine.image = image_id(region, DEFAULT_IMAGE);
    machine.public_ipv4 = Some(world.ids.public_ipv4());
    if let Some(node) = name.strip_prefix("geass-").and_then(|rest| rest.splitn(4, '-').nth(3)) {
        machine.labels.insert(NODE.into(), node.into());
    }
    machine
}

/// What a listing and a single instance have in common.
fn show(world: &World, machine: &Machine<Instance>) -> Value {
    let status = match machine.gone_at {
        Some(_) => "DELETING",
        None if world.now < machine.ready_at => "BUILD",
        // No field gives the reason.
        None if machine.fails_to_start => "ERROR",
        None => "ACTIVE",
    };
    let address = |ip: &str, kind: &str, version: u8| {
        let network = &network_ids(kind, &machine.region)[1];
        json!({"ip": ip, "type": kind, "version": version, "networkId": network, "gatewayIp": null})
    };
    let mut addresses = Vec::new();
    if world.now >= machine.ready_at && !machine.fails_to_start {
        addresses.extend(machine.private_ipv4.iter().map(|ip| address(ip, "private", 4)));
        if let Some(ip) = &machine.public_ipv4 {
            let ipv6 = format!("2001:db8::{}", ip.replace('.', ":"));
            addresses.extend([address(&ipv6, "public", 6), address(ip, "public", 4)]);
        }
    }
    json!({
        "id": machine.id, "name": machine.name, "region": machine.region, "status": status,
        "created": rfc3339(machine.created_at), "ipAddresses": addresses, "monthlyBilling": null,
        "planCode": machine.detail.flavor.plan_code(), "operationIds": [],
        "currentMonthOutgoingTraffic": null,
    })
}

/// The image is stated while the instance is being built, and `null` afterwards.
fn show_detail(world: &World, machine: &Machine<Instance>) -> Value {
    let image =
        IMAGES.into_iter().find(|(name, _)| image_id(&machine.region, name) == machine.image);
    let image = image.filter(|_| world.now < machine.ready_at);
    let mut shown = show(world, machine);
    shown["flavor"] = machine.detail.flavor.show(world, &machine.region);
    shown["image"] = json!(image.map(|image| catalogue::show_image(&machine.region, image)));
    shown["sshKey"] = Value::Null;
    shown["rescuePassword"] = Value::Null;
    shown
}

/// Gives whether the public network is among them, and the private one's id if that is.
fn read_networks(body: Fields, region: &str) -> Answer<(bool, Option<String>)> {
    let networks = body.objects("networks", "networkId ip")?;
    let (mut public, mut private) = (networks.is_empty(), None);
    for network in networks {
        let id: String = network.required("networkId")?;
        if network_ids("public", region).contains(&id) {
            public = true;
        } else if network_ids("private", region).contains(&id) {
            private = Some(id);
        } else {
            return Err(Fault::new(400, format!("Network {id} could not be found.")));
        }
    }
    Ok((public, private))
}

impl Ovhcloud {
    pub fn create_instance(&mut self, world: &mut World, body: &Value) -> Answer {
        let body = Fields::of(body, MEMBERS)?;
        let (name, region): (&str, _) =
            (body.required("name")?, catalogue::region(body.required("region")?)?);
        Invalid::unless((1..=255).contains(&name.len()), "name", "must have 1 to 255 characters")?;
        let (flavor_id, image): (&str, String) =
            (body.required("flavorId")?, body.required("imageId")?);
        let flavor = FLAVORS.iter().find(|flavor| flavor.id(region) == flavor_id);
        let flavor = flavor
            .ok_or_else(|| Fault::new(400, format!("Flavor {flavor_id} could not be found.")))?;
        let found = IMAGES.into_iter().find(|(name, _)| image_id(region, name) == image);
        let (image_name, system) =
            found.ok_or_else(|| Fault::new(400, format!("Image {image} could not be found.")))?;
        Invalid::unless(
            system == flavor.system(),
            "",
            "Image cannot be used with the chosen flavor",
        )?;
        Invalid::unless(!body.has("sshKeyId"), "sshKeyId", "names no key of this project")?;
        let user_data: String = body.or_default("userData")?;
        Invalid::unless(user_data.len() <= MAX_USER_DATA, "userData", "is too long")?;
        let (public, private_network) = read_networks(body, region)?;
        let monthly = body.or_default("monthlyBilling")?;
        if world.has_quirk("project-suspended") {
            return Err(Fault::new(403, "This project is suspended"));
        }
        if world.switches.quota {
            let message =
                "Quota exceeded for instances: Requested 1, but already used all instances";
            return Err(Fault::new(403, message));
        }
        world.hazard_if(monthly, "An instance was ordered with monthly billing.");
        world.hazard_if(
            image_name.contains("NVIDIA") || image_name.ends_with("24.10"),
            "An instance was made from an image whose name only resembles Ubuntu 24.04.",
        );
        let mut machine = Machine { image, user_data, ..new_machine(world, name, region, flavor) };
        machine.public_ipv4.take_if(|_| !public);
        machine.private_ipv4 = private_network.as_ref().map(|_| world.ids.private_ipv4());
        machine.detail.private_network = private_network;
        machine.boot(world, BOOT);
        // Only the flavor's `available` tells of a stock-out beforehand.
        machine.fails_to_start |= !flavor.is_in_stock(world);
        let shown = show_detail(world, &machine);
        self.instances.add(machine);
        Ok(shown)
    }

    pub fn get_instance(&self, world: &World, id: &str) -> Answer {
        let machine = self.instances.get(id).ok_or_else(|| Fault::not_found("Instance", id))?;
        Ok(show_detail(world, machine))
    }

    pub fn list_instances(&self, world: &World, regions: &[&str]) -> Value {
        let here =
            self.instances.iter().filter(|machine| regions.contains(&machine.region.as_str()));
        here.map(|machine| {
            let mut shown = show(world, machine);
            shown["flavorId"] = json!(machine.detail.flavor.id(&machine.region));
            shown["imageId"] = json!(machine.image);
            shown["sshKeyId"] = Value::Null;
            shown
        })
        .collect()
    }

    pub fn delete_instance(&mut self, world: &mut World, id: &str) -> Answer {
        let machine = self.instances.get_mut(id).ok_or_else(|| Fault::not_found("Instance", id))?;
        machine.delete(world, DELETION);
        Ok(Value::Null)
    }

    pub fn quota(&self, world: &World, region: &str) -> Value {
        let sum = |of: fn(&Flavor) -> u64| -> u64 {
            self.instances
                .iter()
                .filter(|it| it.region == region)
                .map(|it| of(it.detail.flavor))
                .sum()
        };
        let (count, cores, memory) =
            (sum(|_| 1), sum(|it| it.vcpus), sum(|it| it.memory_gb * 1024));
        let room = if world.switches.quota { 0 } else { 500 };
        json!({"region": region, "instance": {
            "usedInstances": count, "usedCores": cores, "usedRAM": memory,
            "maxInstances": count + room, "maxCores": cores + room * 8, "maxRam": memory + room * 32_768,
        }})
    }
}
