//! The insert of an instance: what is refused at once, and what fails inside the operation.

use serde_json::{Value, json};

use super::api::{Call, check_name, instance_target, path, relative};
use super::catalogue::{self, MACHINE_TYPES, MachineType, NETWORKS, named_network, region_of};
use super::disks::Disk;
use super::error::{Answer, Fault};
use super::instances::{self, Instance};
use super::operations::{Change, Failure};
use super::{Gcp, SIZE};
use crate::framework::{Fields, Invalid, Labels, Machine, SECOND, World};

const BOOT: u64 = 20 * SECOND;
const QUOTA_FAILS_AFTER: u64 = 6 * SECOND;
const STOCK_OUT_FAILS_AFTER: u64 = 7 * SECOND;
const LATE_FAILURE_AFTER: u64 = 100 * SECOND;
const MEMBERS: &str = "name description machineType zone disks networkInterfaces labels tags \
    metadata scheduling serviceAccounts canIpForward deletionProtection shieldedInstanceConfig";

impl Gcp {
    pub fn insert_instance(&mut self, call: &mut Call, zone: &'static str) -> Answer {
        self.write(call, Some(zone), |gcp, call| gcp.insert(call, zone))
    }

    fn insert(&mut self, call: &mut Call, zone: &'static str) -> Answer<Change> {
        let body = call.request.fields(MEMBERS)?;
        let name: &str = body.required("name")?;
        check_name("name", name)?;
        let target = instance_target(zone, name);
        call.caller.require("compute.instances.create", &path(&target))?;
        let mut machine = read_machine(call.world, body, zone, name)?;
        if self.instance(zone, name).is_ok() {
            return Err(Fault::already_exists(&path(&target)));
        }
        let disk = &machine.detail.disk;
        if !disk.labels.is_empty() {
            call.caller.require("compute.disks.setLabels", &path(&disk.target()))?;
        }
        if self.get_disk(zone, &disk.name).is_ok() {
            return Err(Fault::already_exists(&path(&disk.target())));
        }
        let doom = self.foresee_failure(call.world, &machine)?;
        note_hazards(call.world, body, &machine.detail)?;
        machine.created_at = call.world.now;
        machine.ready_at = call.world.after(doom.as_ref().map_or(BOOT, |(delay, _)| *delay));
        machine.fails_to_start = doom.is_some();
        let (target_id, ends_at) = (machine.number(), machine.ready_at);
        self.instances.add(machine);
        let failure = doom.map(|(_, failure)| failure);
        Ok(Change { kind: "insert", zone: Some(zone), target, target_id, ends_at, failure })
    }

    /// After how long, and how, the operation will fail.
    fn foresee_failure(
        &mut self,
        world: &mut World,
        machine: &Machine<Instance>,
    ) -> Answer<Option<(u64, Failure)>> {
        let exhausted = |code, advice: &str| {
            let zone = path(&format!("zones/{}", machine.region));
            let message = format!(
                "The zone '{zone}' does not have enough resources available to fulfill the request.  {advice}"
            );
            Failure { status: (503, "SERVICE UNAVAILABLE"), code, message }
        };
        Ok(if world.switches.quota {
            let message = format!(
                "Quota 'CPUS' exceeded.  Limit: 24.0 in region {}.",
                region_of(&machine.region)
            );
            // Both forms have been seen, so they take turns.
            self.quota_refusals += 1;
            if self.quota_refusals.is_multiple_of(2) {
                return Err(Fault::new(403, "quotaExceeded", message));
            }
            Some((
                QUOTA_FAILS_AFTER,
                Failure { status: (403, "FORBIDDEN"), code: "QUOTA_EXCEEDED", message },
            ))
        } else if world.switches.stock_out && machine.size == SIZE {
            let advice = "Try a different zone, or try again later.";
            Some((STOCK_OUT_FAILS_AFTER, exhausted("ZONE_RESOURCE_POOL_EXHAUSTED", advice)))
        } else if std::mem::take(&mut world.switches.fail_late) {
            let code = "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS";
            Some((LATE_FAILURE_AFTER, exhausted(code, "'(resource type:compute)'.")))
        } else {
            None
        })
    }
}

fn read_machine(
    world: &mut World,
    body: Fields,
    zone: &'static str,
    name: &str,
) -> Answer<Machine<Instance>> {
    let reference: &str = body.required("machineType")?;
    let wanted = relative(reference).strip_prefix(&format!("zones/{zone}/machineTypes/"));
    let wanted =
        wanted.ok_or_else(|| Fault::field("machineType", reference, "The URL is malformed."))?;
    let machine_type = (MACHINE_TYPES.iter())
        .find(|it| it.name == wanted && it.is_offered_in(zone) && !it.is_obsolete())
        .ok_or_else(|| {
            let why = format!("Machine type with name '{wanted}' does not exist in zone '{zone}'.");
            Fault::field("machineType", reference, &why)
        })?;
    let interface = only_one(
        body,
        "networkInterfaces",
        "name network subnetwork accessConfigs stackType nicType",
    )?;
    let (network, subnetwork) = read_network(interface, zone)?;
    let access = interface.objects("accessConfigs", "name type networkTier")?;
    for config in &access {
        config.choice("type", "ONE_TO_ONE_NAT", Some("ONE_TO_ONE_NAT"))?;
    }
    let tags = body.object("tags", "items")?.map(|tags| tags.or_default("items"));
    let tags: Vec<String> = tags.transpose()?.unwrap_or_default();
    tags.iter().try_for_each(|tag| check_name("tags.items", tag))?;
    let instance = Instance {
        machine_type,
        network,
        subnetwork,
        tags,
        disk: read_disk(world, body, zone, name, machine_type)?,
        metadata: read_metadata(body)?,
        scheduling: read_scheduling(body, machine_type)?,
        protected: body.or_default("deletionProtection")?,
        stopped: false,
    };
    let mut machine = instances::new_machine(world, name, read_labels(body)?, instance);
    machine.public_ipv4.take_if(|_| access.is_empty());
    Ok(machine)
}

fn only_one<'a>(body: Fields<'a>, list: &str, known: &str) -> Result<Fields<'a>, Invalid> {
    match body.objects(list, known)?.as_slice() {
        [one] => Ok(*one),
        _ => Err(Invalid::new(list, "must have exactly one item")),
    }
}

fn read_network(interface: Fields, zone: &str) -> Answer<(&'static str, &'static str)> {
    let network =
        interface.optional("network")?.map(|it| named_network("networkInterfaces[0].network", it));
    let network = network.transpose()?;
    let field = "networkInterfaces[0].subnetwork";
    let Some(reference) = interface.optional::<&str>("subnetwork")? else {
        let network = network.unwrap_or("default");
        let automatic = NETWORKS.into_iter().find(|(name, _)| *name == network).and_then(|it| it.1);
        let why = "Subnetwork should be specified for custom subnetmode network";
        return Ok((network, automatic.ok_or_else(|| Fault::field(field, "", why))?));
    };
    let name =
        relative(reference).strip_prefix(&format!("regions/{}/subnetworks/", region_of(zone)));
    match name.and_then(catalogue::find_subnetwork) {
        Some((name, its_network)) if network.is_none_or(|it| it == its_network) => {
            Ok((its_network, name))
        }
        Some(_) => {
            Err(Fault::field(field, reference, "Subnetwork does not belong to the network."))
        }
        None => Err(Fault::field(
            field,
            reference,
            "The referenced subnetwork resource cannot be found.",
        )),
    }
}

fn read_disk(
    world: &mut World,
    body: Fields,
    zone: &'static str,
    name: &str,
    machine_type: &MachineType,
) -> Answer<Disk> {
    let disk = only_one(body, "disks", "boot autoDelete type mode deviceName initializeParams")?;
    Invalid::unless(disk.or_default("boot")?, "disks[0].boot", "must be true for the first disk")?;
    let parameters = disk
        .required::<Fields>("initializeParams")?
        .only("sourceImage diskName diskSizeGb diskType labels")?;
    let image = catalogue::image(parameters.required("sourceImage")?)?;
    let incompatible = |feature: &str| {
        let message = format!(
            "[{feature}, {}] features are not compatible for creating instance.",
            machine_type.name
        );
        Err(Fault::new(400, "badRequest", message))
    };
    if image.is_arm() != machine_type.is_arm() {
        return incompatible(if image.is_arm() { "ARM64" } else { "X86_64" });
    }
    let size_gb = match parameters.optional::<&Value>("diskSizeGb")? {
        Some(size) => size.as_u64().or_else(|| size.as_str()?.parse().ok()),
        None => Some(10),
    };
    let size_gb = size_gb.filter(|size| (10..=65_536).contains(size));
    let size_gb = size_gb.ok_or_else(|| Invalid::new("diskSizeGb", "must be from 10 to 65536"))?;
    let hyper = machine_type.takes_only_hyperdisk();
    let disk_type = match parameters.optional::<&str>("diskType")? {
        None if hyper => "hyperdisk-balanced",
        None => "pd-standard",
        Some(reference) => {
            let wanted = relative(reference).strip_prefix(&format!("zones/{zone}/diskTypes/"));
            let known = ["pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced"];
            let why = "The URL is malformed, or names no disk type of this zone.";
            (known.into_iter().find(|known| Some(*known) == wanted))
                .ok_or_else(|| Fault::field("disks[0].initializeParams.diskType", reference, why))?
        }
    };
    if disk_type.starts_with("pd-") == hyper {
        return incompatible(disk_type);
    }
    let name = parameters.optional("diskName")?.unwrap_or(name);
    let (labels, auto_delete) = (read_labels(parameters)?, disk.or_default("autoDelete")?);
    Ok(Disk { image, size_gb, disk_type, labels, auto_delete, ..Disk::new(world, zone, name) })
}

fn read_labels(parent: Fields) -> Answer<Labels> {
    let labels: Labels = parent.or_default("labels")?;
    Invalid::unless(labels.len() <= 64, "labels", "may be at most 64")?;
    let is_plain = |text: &str| {
        text.chars().count() <= 63
            && text.chars().all(|c| c.is_lowercase() || c.is_ascii_digit() || "_-".contains(c))
    };
    for (key, value) in &labels {
        if !(is_plain(key) && key.starts_with(char::is_lowercase) && is_plain(value)) {
            let why = format!(
                "Label '{key}' violates format constraints. It can only contain lowercase letters, \
                 numeric characters, underscores and dashes, and can be at most 63 characters long."
            );
            return Err(Fault::field("labels", value, &why));
        }
    }
    Ok(labels)
}

fn read_metadata(body: Fields) -> Result<Labels, Invalid> {
    let items = body.object("metadata", "items")?.map(|it| it.objects("items", "key value"));
    let mut metadata = Labels::new();
    for item in items.transpose()?.unwrap_or_default() {
        let value: String = item.or_default("value")?;
        Invalid::unless(value.len() <= 256 * 1024, "metadata.items.value", "is over 262144 bytes")?;
        Invalid::unless(
            metadata.insert(item.required("key")?, value).is_none(),
            "metadata",
            "has a duplicate key",
        )?;
    }
    let total: usize = metadata.iter().map(|(key, value)| key.len() + value.len()).sum();
    Invalid::unless(total <= 512 * 1024, "metadata", "is over 512 KB")?;
    Ok(metadata)
}

/// Gives the scheduling as it reads back.
fn read_scheduling(body: Fields, machine_type: &MachineType) -> Result<Value, Invalid> {
    let known = "provisioningModel preemptible onHostMaintenance automaticRestart instanceTerminationAction";
    let given = body.object("scheduling", known)?;
    let maintenance =
        given.map(|it| it.optional::<&str>("onHostMaintenance")).transpose()?.flatten();
    Invalid::unless(
        !machine_type.has_gpu() || maintenance == Some("TERMINATE"),
        "scheduling.onHostMaintenance",
        "must be TERMINATE: instances with guest accelerators do not support live migration",
    )?;
    let Some(given) = given else {
        return Ok(instances::standard_scheduling());
    };
    if given.choice("provisioningModel", "STANDARD SPOT", Some("STANDARD"))? == "STANDARD" {
        let has_spot_terms =
            given.has("instanceTerminationAction") || given.or_default("preemptible")?;
        Invalid::unless(
            !has_spot_terms,
            "scheduling",
            "has terms that need the provisioning model SPOT",
        )?;
        let choices =
            if machine_type.name.starts_with("e2-") { "MIGRATE" } else { "MIGRATE TERMINATE" };
        let mut shown = instances::standard_scheduling();
        shown["onHostMaintenance"] =
            json!(given.choice("onHostMaintenance", choices, Some("MIGRATE"))?);
        return Ok(shown);
    }
    Invalid::unless(
        !given.or_default::<bool>("automaticRestart")?,
        "automaticRestart",
        "must be false for a spot instance",
    )?;
    Ok(json!({
        "provisioningModel": "SPOT", "preemptible": true, "automaticRestart": false,
        "onHostMaintenance": given.choice("onHostMaintenance", "TERMINATE", Some("TERMINATE"))?,
        "instanceTerminationAction": given.choice("instanceTerminationAction", "STOP DELETE", Some("STOP"))?,
    }))
}

fn note_hazards(world: &mut World, body: Fields, instance: &Instance) -> Result<(), Invalid> {
    let accounts: Vec<Fields> = body.or_default("serviceAccounts")?;
    world.hazard_if(!accounts.is_empty(), "An instance has a service account attached.");
    world.hazard_if(
        !instance.disk.image.has_cloud_init(),
        "An instance's image has no cloud-init, so nobody can log in.",
    );
    world.hazard_if(
        instance.disk.disk_type == "pd-standard",
        "An instance boots from a hard disk, which the older series get by default.",
    );
    world.hazard_if(
        !instance.metadata.get("enable-oslogin").is_some_and(|it| it.eq_ignore_ascii_case("false")),
        "An instance does not switch OS Login off, so the project's setting can stop its login.",
    );
    world.hazard_if(
        instance.scheduling["instanceTerminationAction"] == "STOP",
        "A spot instance only stops when it is preempted, and its disk goes on billing.",
    );
    Ok(())
}
