//! Instances once they are inserted.

use serde_json::{Value, json};

use super::api::{Call, instance_target, link, path, timestamp, without_nulls};
use super::catalogue::{MachineType, region_of};
use super::disks::Disk;
use super::error::{Answer, Fault};
use super::operations::{Change, Failure};
use super::{Gcp, ZONES};
use crate::framework::{Labels, Machine, SECOND, World};

const PROVISIONING: u64 = 5 * SECOND;
const DELETION: u64 = 45 * SECOND;

pub struct Instance {
    pub machine_type: &'static MachineType,
    pub network: &'static str,
    pub subnetwork: &'static str,
    pub tags: Vec<String>,
    pub disk: Disk,
    pub metadata: Labels,
    pub scheduling: Value,
    pub protected: bool,
    pub stopped: bool,
}

pub fn standard_scheduling() -> Value {
    json!({
        "provisioningModel": "STANDARD", "preemptible": false, "automaticRestart": true,
        "onHostMaintenance": "MIGRATE",
    })
}

pub fn new_machine(
    world: &mut World,
    name: &str,
    labels: Labels,
    instance: Instance,
) -> Machine<Instance> {
    Machine {
        labels,
        image: instance.disk.image.family_path(),
        user_data: instance.metadata.get("user-data").cloned().unwrap_or_default(),
        public_ipv4: Some(world.ids.public_ipv4()),
        private_ipv4: Some(world.ids.private_ipv4().replacen("10.0.", "10.128.", 1)),
        ..Machine::new(
            world.ids.number(),
            name,
            instance.disk.zone,
            instance.machine_type.name,
            instance,
        )
    }
}

fn status(world: &World, machine: &Machine<Instance>) -> &'static str {
    match machine.gone_at {
        Some(_) => "STOPPING",
        // This is "stopped", not "gone".
        None if machine.detail.stopped => "TERMINATED",
        None if machine.is_running(world) => "RUNNING",
        None if world.has_passed(machine.created_at, PROVISIONING) => "STAGING",
        None => "PROVISIONING",
    }
}

fn show(world: &World, machine: &Machine<Instance>) -> Value {
    let (instance, zone, status) = (&machine.detail, &machine.region, status(world, machine));
    let is_placed = status != "PROVISIONING";
    let access = machine.public_ipv4.as_ref().map(|address| {
        [without_nulls(json!({
            "kind": "compute#accessConfig", "type": "ONE_TO_ONE_NAT", "name": "external-nat",
            "natIP": (is_placed && !instance.stopped && !machine.fails_to_start).then_some(address),
        }))]
    });
    let interface = without_nulls(json!({
        "kind": "compute#networkInterface", "name": "nic0", "accessConfigs": access,
        "network": link(&format!("global/networks/{}", instance.network)),
        "subnetwork": link(&format!("regions/{}/subnetworks/{}", region_of(zone), instance.subnetwork)),
        "networkIP": machine.private_ipv4.as_ref().filter(|_| is_placed),
    }));
    let metadata = instance.metadata.iter().map(|(key, value)| json!({"key": key, "value": value}));
    without_nulls(json!({
        "kind": "compute#instance", "id": machine.id, "name": machine.name, "status": status,
        "creationTimestamp": timestamp(machine.created_at),
        "zone": link(&format!("zones/{zone}")), "selfLink": link(&instance_target(zone, &machine.name)),
        "machineType": link(&format!("zones/{zone}/machineTypes/{}", machine.size)),
        "labels": (!machine.labels.is_empty()).then_some(&machine.labels),
        "tags": without_nulls(json!({"items": (!instance.tags.is_empty()).then_some(&instance.tags)})),
        "metadata": {"kind": "compute#metadata", "items": metadata.collect::<Vec<_>>()},
        "networkInterfaces": [interface], "scheduling": instance.scheduling,
        "deletionProtection": instance.protected,
        "disks": [{
            "kind": "compute#attachedDisk", "type": "PERSISTENT", "mode": "READ_WRITE", "boot": true,
            "index": 0, "source": link(&instance.disk.target()), "autoDelete": instance.disk.auto_delete,
            "diskSizeGb": instance.disk.size_gb.to_string(),
        }],
    }))
}

impl Gcp {
    pub fn instance(&self, zone: &str, name: &str) -> Answer<&Machine<Instance>> {
        let found = self
            .instances
            .iter()
            .find(|it| it.region == zone && (it.name == name || it.id == name));
        found.ok_or_else(|| Fault::not_found(&path(&instance_target(zone, name))))
    }

    pub fn get_instance(&self, world: &World, zone: &str, name: &str) -> Answer {
        Ok(show(world, self.instance(zone, name)?))
    }

    pub fn shown_instances(
        &self,
        world: &World,
        zone: Option<&str>,
    ) -> impl Iterator<Item = (u64, Value)> {
        let here =
            self.instances.iter().filter(move |it| zone.is_none_or(|zone| zone == it.region));
        here.map(|machine| (machine.number(), show(world, machine)))
    }

    pub fn delete_instance(&mut self, call: &mut Call, zone: &'static str, name: &str) -> Answer {
        self.write(call, Some(zone), |gcp, call| {
            let full_name = path(&instance_target(zone, name));
            call.caller.require("compute.instances.delete", &full_name)?;
            let id = gcp.instance(zone, name)?.id.clone();
            let machine = gcp.instances.get_mut(&id).ok_or_else(|| Fault::not_found(&full_name))?;
            if machine.is_busy(call.world) {
                return Err(Fault::not_ready(&full_name));
            }
            if machine.detail.protected {
                let why = "Resource cannot be deleted if it's protected against deletion.";
                return Err(Fault::field("deletionProtection", "true", why));
            }
            // A second delete waits for the first, and then finds nothing.
            let failure = machine.gone_at.map(|_| Failure {
                status: (404, "NOT FOUND"),
                code: "RESOURCE_NOT_FOUND",
                message: format!("The resource '{full_name}' was not found"),
            });
            machine.delete(call.world, DELETION);
            let (target, ends_at) =
                (instance_target(zone, &machine.name), machine.gone_at.unwrap_or_default());
            Ok(Change {
                kind: "delete",
                zone: Some(zone),
                target,
                target_id: machine.number(),
                ends_at,
                failure,
            })
        })
    }

    pub fn region(&self, world: &World, region: &str) -> Answer {
        let name = format!("regions/{region}");
        if !ZONES.map(region_of).contains(&region) {
            return Err(Fault::not_found(&path(&name)));
        }
        let here = self.instances.iter().filter(|it| region_of(&it.region) == region);
        let usage: u64 = here.map(|machine| machine.detail.machine_type.cpus).sum();
        let limit = if world.switches.quota { usage } else { usage + 1000 };
        Ok(json!({
            "kind": "compute#region", "name": region, "status": "UP", "selfLink": link(&name),
            "quotas": [{"metric": "CPUS", "limit": limit as f64, "usage": usage as f64}],
        }))
    }
}
