//! An instance's VNIC, which holds its addresses, and its boot volume, which can outlive it.

use serde_json::{Value, json};

use super::api::{Call, timestamp};
use super::error::{Answer, Fault};
use super::instances::{Instance, part_id, state};
use super::{COMPARTMENT, Oci};
use crate::framework::{Labels, Machine, SECOND, World, empty_reply, ok};

const ATTACHMENT_LISTED: u64 = 5 * SECOND;
const ATTACHED: u64 = 20 * SECOND;

#[derive(Clone)]
pub struct BootVolume {
    pub id: String,
    pub tags: Labels,
    position: u64,
    region: &'static str,
    domain: String,
    name: String,
    size_gb: u64,
    created_at: u64,
}

impl BootVolume {
    /// It does not get its instance's tags.
    pub fn of(machine: &Machine<Instance>) -> BootVolume {
        BootVolume {
            id: part_id("bootvolume", machine),
            tags: Labels::new(),
            position: machine.detail.position,
            region: machine.detail.region.name,
            domain: machine.detail.domain.clone(),
            name: format!("{} (Boot Volume)", machine.name),
            size_gb: machine.detail.boot_volume_gb,
            created_at: machine.created_at,
        }
    }

    fn show(self) -> Value {
        json!({
            "id": self.id, "compartmentId": COMPARTMENT, "availabilityDomain": self.domain,
            "displayName": self.name, "lifecycleState": "AVAILABLE", "freeformTags": self.tags,
            "sizeInGBs": self.size_gb, "sizeInMBs": self.size_gb * 1024, "timeCreated": timestamp(self.created_at),
        })
    }
}

fn attachment_state(world: &World, machine: &Machine<Instance>) -> &'static str {
    match state(world, machine) {
        "TERMINATED" => "DETACHED",
        "TERMINATING" => "DETACHING",
        _ if world.has_passed(machine.created_at, ATTACHED) => "ATTACHED",
        _ => "ATTACHING",
    }
}

impl Oci {
    pub fn list_vnic_attachments(&self, call: &Call) -> Answer {
        call.check_listing("availabilityDomain instanceId vnicId")?;
        let listed = self.in_region(call.region).into_iter().filter(|machine| {
            call.world.has_passed(machine.created_at, ATTACHMENT_LISTED)
                && call.request.admits("instanceId", &machine.id)
                && call.request.admits("availabilityDomain", &machine.detail.domain)
                && call.request.admits("vnicId", &part_id("vnic", machine))
        });
        call.page(listed.map(|machine| (machine.detail.position, machine)), 4, |machine| {
            let state = attachment_state(call.world, machine);
            json!({
                "id": part_id("vnicattachment", machine), "instanceId": machine.id, "nicIndex": 0,
                "compartmentId": COMPARTMENT, "availabilityDomain": machine.detail.domain,
                "lifecycleState": state, "subnetId": machine.detail.subnet, "displayName": null,
                "vnicId": (state != "ATTACHING").then(|| part_id("vnic", machine)),
                "timeCreated": timestamp(machine.created_at),
            })
        })
    }

    pub fn get_vnic(&self, call: &Call, id: &str) -> Answer {
        let machine = self.owner(call, "vnic", id)?;
        if attachment_state(call.world, machine) != "ATTACHED" {
            return Err(Fault::unknown());
        }
        let instance = &machine.detail;
        ok(json!({
            "id": id, "compartmentId": COMPARTMENT, "availabilityDomain": instance.domain,
            "lifecycleState": "AVAILABLE", "isPrimary": true, "displayName": machine.name,
            "publicIp": machine.public_ipv4, "privateIp": machine.private_ipv4,
            "subnetId": instance.subnet, "nsgIds": instance.security_groups,
            "hostnameLabel": instance.hostname, "timeCreated": timestamp(machine.created_at),
        }))
    }

    fn boot_volumes(&self, call: &Call) -> Vec<BootVolume> {
        let all =
            self.instances.iter().map(BootVolume::of).chain(self.loose_volumes.iter().cloned());
        let mut all: Vec<_> = all.filter(|volume| volume.region == call.region.name).collect();
        all.sort_by_key(|volume| volume.position);
        all
    }

    pub fn list_boot_volumes(&self, call: &Call) -> Answer {
        call.check_listing("availabilityDomain")?;
        let all = self.boot_volumes(call).into_iter();
        let all = all.filter(|volume| call.request.admits("availabilityDomain", &volume.domain));
        call.page(all.map(|volume| (volume.position, volume)), 4, BootVolume::show)
    }

    pub fn get_boot_volume(&self, call: &Call, id: &str) -> Answer {
        ok(self
            .boot_volumes(call)
            .into_iter()
            .find(|it| it.id == id)
            .ok_or_else(Fault::unknown)?
            .show())
    }

    pub fn delete_boot_volume(&mut self, call: &mut Call, id: &str) -> Answer {
        self.get_boot_volume(call, id)?;
        if self.loose_volumes.extract_if(.., |volume| volume.id == id).count() == 0 {
            let message =
                format!("Boot volume {id} may not be deleted while attached to an instance.");
            return Err(Fault::new(409, "Conflict", message));
        }
        call.world.foreign.remove(id);
        Ok(empty_reply(204))
    }
}
