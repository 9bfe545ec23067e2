//! Instances once they are launched, and the work requests that launched them.

use serde_json::{Value, json};

use super::api::{Call, timestamp};
use super::catalogue::{DEFAULT_IMAGE, Image, Shape};
use super::error::{Answer, Fault};
use super::network::PUBLIC;
use super::regions::Region;
use super::{COMPARTMENT, Oci};
use crate::framework::{Labels, Machine, SECOND, World, empty_reply, ok};

pub const TERMINATION: u64 = 95 * SECOND;

pub struct Instance {
    pub position: u64,
    pub region: &'static Region,
    pub domain: String,
    pub shape: &'static Shape,
    pub ocpus: f64,
    pub memory_gb: f64,
    pub image: &'static Image,
    pub boot_volume_gb: u64,
    pub keeps_boot_volume: bool,
    pub preemptible: bool,
    pub subnet: String,
    pub security_groups: Vec<String>,
    pub hostname: Option<String>,
    pub metadata: Labels,
}

impl Instance {
    pub fn new(
        world: &mut World,
        region: &'static Region,
        shape: &'static Shape,
        domain: String,
    ) -> Instance {
        Instance {
            position: world.ids.number(),
            region,
            domain,
            shape,
            ocpus: shape.ocpus,
            memory_gb: shape.memory_gb,
            image: &DEFAULT_IMAGE,
            boot_volume_gb: 47,
            keeps_boot_volume: false,
            preemptible: false,
            subnet: region.ocid("subnet", PUBLIC),
            security_groups: Vec::new(),
            hostname: None,
            metadata: Labels::new(),
        }
    }
}

pub fn new_machine(
    world: &mut World,
    name: &str,
    labels: Labels,
    instance: Instance,
) -> Machine<Instance> {
    let region = instance.region;
    let id = format!("ocid1.instance.oc1.{}.{}", region.spelling, world.ids.alphanumeric(60));
    let size = match instance.shape.is_flexible() {
        true => format!("{}:{}:{}", instance.shape.name, instance.ocpus, instance.memory_gb),
        false => instance.shape.name.to_owned(),
    };
    Machine {
        labels,
        image: region.ocid("image", instance.image.name),
        public_ipv4: Some(world.ids.public_ipv4()),
        private_ipv4: Some(world.ids.private_ipv4()),
        ..Machine::new(id, name, region.name, &size, instance)
    }
}

/// The id of something that came with the instance.
pub fn part_id(resource_type: &str, machine: &Machine<Instance>) -> String {
    machine.id.replacen("instance", resource_type, 1)
}

/// There is no failed state: a launch that fails ends terminated.
pub fn state(world: &World, machine: &Machine<Instance>) -> &'static str {
    match machine.gone_at {
        Some(at) if at <= world.now => "TERMINATED",
        Some(_) => "TERMINATING",
        None if machine.is_running(world) => "RUNNING",
        None => "PROVISIONING",
    }
}

/// Shows the user data too, as Oracle does.
pub fn show(world: &World, machine: &Machine<Instance>) -> Value {
    let instance = &machine.detail;
    let vcpus = instance.ocpus * if instance.shape.is_arm() { 1.0 } else { 2.0 };
    let action = json!({"type": "TERMINATE", "preserveBootVolume": instance.keeps_boot_volume});
    json!({
        "id": machine.id, "displayName": machine.name, "compartmentId": COMPARTMENT,
        "region": instance.region.spelling, "availabilityDomain": instance.domain,
        "faultDomain": "FAULT-DOMAIN-1", "lifecycleState": state(world, machine),
        "timeCreated": timestamp(machine.created_at), "imageId": machine.image,
        "sourceDetails": {"sourceType": "image", "imageId": machine.image, "bootVolumeSizeInGBs": null},
        "shape": instance.shape.name,
        "shapeConfig": {
            "ocpus": instance.ocpus, "memoryInGBs": instance.memory_gb, "vcpus": vcpus as u64,
            "processorDescription": instance.shape.processor,
        },
        "preemptibleInstanceConfig": instance.preemptible.then(|| json!({"preemptionAction": action})),
        "freeformTags": machine.labels, "definedTags": {}, "metadata": instance.metadata,
        "extendedMetadata": {}, "dedicatedVmHostId": null, "timeMaintenanceRebootDue": null,
    })
}

impl Oci {
    /// The region's instances, terminated ones too, oldest first.
    pub fn in_region(&self, region: &Region) -> Vec<&Machine<Instance>> {
        let all = self.instances.iter().chain(&self.terminated);
        let mut all: Vec<_> = all.filter(|machine| machine.region == region.name).collect();
        all.sort_by_key(|machine| machine.detail.position);
        all
    }

    /// The instance with this id, or with which the thing that has this id came.
    pub fn owner(&self, call: &Call, resource_type: &str, id: &str) -> Answer<&Machine<Instance>> {
        let mut all = self.in_region(call.region).into_iter();
        all.find(|machine| part_id(resource_type, machine) == id).ok_or_else(Fault::unknown)
    }

    pub fn get_instance(&self, call: &Call, id: &str) -> Answer {
        ok(show(call.world, self.owner(call, "instance", id)?))
    }

    pub fn list_instances(&self, call: &Call) -> Answer {
        call.check_listing("availabilityDomain displayName lifecycleState sortBy sortOrder")?;
        let request = call.request;
        let mut all = self.in_region(call.region);
        all.retain(|machine| {
            request.admits("displayName", &machine.name)
                && request.admits("availabilityDomain", &machine.detail.domain)
                && request
                    .param("lifecycleState")
                    .is_none_or(|it| it.eq_ignore_ascii_case(state(call.world, machine)))
        });
        let by_time = request.param("sortBy") == Some("TIMECREATED");
        let newest_first = request.param("sortOrder").map_or(by_time, |order| order == "DESC");
        if newest_first {
            all.reverse();
        }
        let position = |it: &Machine<Instance>| {
            if newest_first { !it.detail.position } else { it.detail.position }
        };
        call.page(all.into_iter().map(|it| (position(it), it)), 4, |it| show(call.world, it))
    }

    pub fn terminate(&mut self, call: &mut Call, id: &str) -> Answer {
        call.request.only_params("preserveBootVolume preserveDataVolumesCreatedAtLaunch")?;
        self.owner(call, "instance", id)?;
        if let Some(machine) = self.instances.get_mut(id).filter(|it| it.gone_at.is_none()) {
            if machine.is_busy(call.world) {
                let message = format!("instance {id} is currently being modified, try again later");
                return Err(Fault::new(409, "Conflict", message));
            }
            machine.detail.keeps_boot_volume =
                call.request.param("preserveBootVolume") == Some("true");
            machine.delete(call.world, TERMINATION);
        }
        Ok(empty_reply(204))
    }

    pub fn work_requests(&self, call: &Call, route: &[&str]) -> Answer {
        let has_failed = |machine: &Machine<Instance>| {
            machine.fails_to_start && machine.ready_at <= call.world.now
        };
        let show = |machine: &Machine<Instance>| {
            let is_over = machine.ready_at <= call.world.now;
            let status = if has_failed(machine) {
                "FAILED"
            } else if is_over {
                "SUCCEEDED"
            } else {
                "IN_PROGRESS"
            };
            json!({
                "id": part_id("coreservicesworkrequest", machine), "operationType": "LaunchInstance",
                "status": status, "compartmentId": COMPARTMENT, "percentComplete": if is_over { 100.0 } else { 0.0 },
                "resources": [{"actionType": "CREATED", "entityType": "instance", "identifier": machine.id}],
                "timeAccepted": timestamp(machine.created_at), "timeFinished": is_over.then(|| timestamp(machine.ready_at)),
            })
        };
        match route {
            [] => {
                call.check_listing("resourceId")?;
                let all = self.in_region(call.region).into_iter();
                let all = all.filter(|machine| call.request.admits("resourceId", &machine.id));
                call.page(all.map(|machine| (machine.detail.position, machine)), 4, show)
            }
            [id] => ok(show(self.owner(call, "coreservicesworkrequest", id)?)),
            [id, "errors"] => {
                let machine = self.owner(call, "coreservicesworkrequest", id)?;
                let error = json!({
                    "code": "InternalError", "message": "Out of host capacity.",
                    "timestamp": timestamp(machine.ready_at),
                });
                ok(json!(has_failed(machine).then_some(error).as_slice()))
            }
            _ => Err(Fault::unknown()),
        }
    }
}
