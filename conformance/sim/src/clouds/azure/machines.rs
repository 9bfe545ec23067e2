//! Virtual machines once they are made.

use serde_json::{Value, json};

use super::api::{Call, group_id};
use super::catalogue::Size;
use super::error::{Answer, Fault};
use super::{Azure, GROUP};
use crate::framework::{Machine, SECOND, WithHeader, World, empty_reply, json_reply, ok, rfc3339};

const DELETION: u64 = 35 * SECOND;
/// A machine runs for this long before its provisioning is over.
const RUNNING_WHILE_CREATING: u64 = 30 * SECOND;
const TYPE: &str = "Microsoft.Compute/virtualMachines";

pub struct Vm {
    pub position: u64,
    pub size: &'static Size,
    pub image: Value,
    pub os_profile: Value,
    pub interface: String,
    pub disk: String,
    pub disk_gb: u64,
    /// The eviction policy of a spot machine.
    pub eviction: Option<&'static str>,
    pub deallocated: bool,
    pub revision: u64,
}

impl Vm {
    pub fn new(world: &mut World, size: &'static Size) -> Vm {
        Vm {
            position: world.ids.number(),
            size,
            image: json!({}),
            os_profile: json!({}),
            interface: String::new(),
            disk: String::new(),
            disk_gb: 30,
            eviction: None,
            deallocated: false,
            revision: 1,
        }
    }
}

pub fn machine_id(name: &str) -> String {
    format!("{}/providers/{TYPE}/{name}", group_id(GROUP))
}

pub fn etag(machine: &Machine<Vm>) -> String {
    format!("\"{}\"", machine.detail.revision)
}

pub fn is_arm_image(image: &Value) -> bool {
    image["sku"].as_str().is_some_and(|sku| sku.ends_with("arm64"))
}

pub fn allocation_failure() -> Value {
    json!({
        "code": "AllocationFailed",
        "message": "Allocation failed. We do not have sufficient capacity for the requested VM size in this region.",
    })
}

pub fn check_not_busy(world: &World, machine: &Machine<Vm>) -> Answer<()> {
    let message = "Another operation on this or dependent resource is in progress.";
    match machine.is_busy(world) {
        true => Err(Fault::new(409, "AnotherOperationInProgress", message)),
        false => Ok(()),
    }
}

fn provisioning_state(world: &World, machine: &Machine<Vm>) -> &'static str {
    match machine.gone_at {
        Some(_) => "Deleting",
        None if world.now < machine.ready_at => "Creating",
        None if machine.fails_to_start => "Failed",
        None => "Succeeded",
    }
}

fn instance_view(world: &World, machine: &Machine<Vm>) -> Value {
    let status = |code: String, display: String| json!({"code": code, "level": "Info", "displayStatus": display});
    let state = provisioning_state(world, machine).to_lowercase();
    let mut statuses = vec![match state.as_str() {
        "failed" => json!({
            "code": "ProvisioningState/failed/AllocationFailed", "level": "Error",
            "displayStatus": "Provisioning failed", "message": allocation_failure()["message"],
        }),
        _ => status(format!("ProvisioningState/{state}"), format!("Provisioning {state}")),
    }];
    // A machine that was never allocated has no power state.
    if !machine.fails_to_start {
        let power = match world.has_passed(machine.created_at, RUNNING_WHILE_CREATING) {
            _ if machine.detail.deallocated => "deallocated",
            true => "running",
            false => "starting",
        };
        statuses.push(status(format!("PowerState/{power}"), format!("VM {power}")));
    }
    json!({"statuses": statuses})
}

impl Azure {
    pub fn machine(&self, name: &str) -> Answer<&Machine<Vm>> {
        self.machines.iter().find(|it| it.name.eq_ignore_ascii_case(name)).ok_or_else(|| match self
            .evicted
            .contains(&name.to_lowercase())
        {
            true => Fault::new(404, "NotFound", "The entity was not found in this Azure location."),
            false => Fault::not_found(TYPE, name),
        })
    }

    pub fn machine_mut(&mut self, name: &str) -> Answer<&mut Machine<Vm>> {
        let machine = self.machines.iter_mut().find(|it| it.name.eq_ignore_ascii_case(name));
        machine.ok_or_else(|| Fault::not_found(TYPE, name))
    }

    pub fn show(&self, world: &World, machine: &Machine<Vm>) -> Value {
        let vm = &machine.detail;
        let option = |id: &str| match self.resources.get(id) {
            Some(part) if part.goes_with_machine => "Delete",
            _ => "Detach",
        };
        // The letter case of ids varies within one reply.
        let interface = vm.interface.replace("resourceGroups", "resourcegroups");
        let mut properties = json!({
            "vmId": machine.id, "timeCreated": rfc3339(machine.created_at),
            "provisioningState": provisioning_state(world, machine),
            "hardwareProfile": {"vmSize": machine.size},
            "osProfile": vm.os_profile,
            "storageProfile": {
                "imageReference": vm.image, "dataDisks": [],
                "osDisk": {
                    "osType": "Linux", "name": vm.disk.rsplit('/').next(), "createOption": "FromImage",
                    "diskSizeGB": vm.disk_gb, "deleteOption": option(&vm.disk),
                    "managedDisk": {"id": vm.disk.replacen(GROUP, &GROUP.to_uppercase(), 1)},
                },
            },
            "networkProfile": {"networkInterfaces": [
                {"id": interface, "properties": {"primary": true, "deleteOption": option(&vm.interface)}},
            ]},
        });
        if let Some(policy) = vm.eviction {
            properties["priority"] = json!("Spot");
            properties["evictionPolicy"] = json!(policy);
            properties["billingProfile"] = json!({"maxPrice": -1.0});
        }
        let mut shown = json!({
            "name": machine.name, "id": machine_id(&machine.name), "type": TYPE,
            "location": machine.region, "etag": etag(machine), "properties": properties,
        });
        if !machine.labels.is_empty() {
            shown["tags"] = json!(machine.labels);
        }
        shown
    }

    pub fn get_machine(&self, call: &Call, name: &str) -> Answer {
        let machine = self.machine(name)?;
        let mut shown = self.show(call.world, machine);
        if call.request.param("$expand") == Some("instanceView") {
            shown["properties"]["instanceView"] = instance_view(call.world, machine);
        }
        Ok(json_reply(200, &shown).with_header("etag", etag(machine)))
    }

    pub fn get_instance_view(&self, call: &Call, name: &str) -> Answer {
        ok(instance_view(call.world, self.machine(name)?))
    }

    pub fn list_machines(&self, call: &Call) -> Answer {
        let narrows = ["$expand", "$filter"].iter().any(|name| call.request.param(name).is_some());
        if narrows && self.machines.iter().next().is_some() {
            let message = "Filter and Expand Instance View are only supported when Virtual Machine \
                           Scale Set resource filter is applied";
            return Err(Fault::bad("BadRequest", message));
        }
        let all = self.machines.iter().map(|machine| (machine.detail.position, machine));
        call.page(all, 4, |machine| {
            let mut shown = self.show(call.world, machine);
            shown["id"] =
                json!(machine_id(&machine.name).replacen(GROUP, &GROUP.to_uppercase(), 1));
            shown
        })
    }

    pub fn delete_machine(&mut self, call: &mut Call, name: &str) -> Answer {
        let Ok(machine) = self.machine_mut(name) else { return Ok(empty_reply(204)) };
        check_not_busy(call.world, machine)?;
        machine.delete(call.world, DELETION);
        let (location, ends_at) = (machine.region.clone(), machine.gone_at.unwrap_or_default());
        self.accepted(call, empty_reply(202), &location, ends_at, None)
    }

    pub fn usages(&self, world: &World, location: &str) -> Value {
        let usage = |(name, label, spot_only): (&str, &str, bool)| {
            let counted = (self.machines.iter())
                .filter(|it| it.region == location && it.detail.eviction.is_some() == spot_only);
            let used: u64 = counted.map(|machine| machine.detail.size.cores).sum();
            json!({
                "unit": "Count", "currentValue": used, "name": {"value": name, "localizedValue": label},
                "limit": if world.switches.quota { used } else { used + 1000 },
            })
        };
        let quotas = [
            ("cores", "Total Regional vCPUs", false),
            ("lowPriorityCores", "Total Regional Low-priority vCPUs", true),
        ];
        json!({"value": quotas.map(usage)})
    }
}
