use geass_sdk::prelude::*;

use crate::api::Project;
use crate::operations::Operation;
use crate::placement::Placement;
use crate::sizes::MachineType;
use crate::{firewalls, instances, sizes};

/// Most refusals for quota or stock come within this. `get` tells of the later ones.
const WATCH: Duration = Duration::from_secs(10);

fn image(project: &Project, request: &CreateRequest, arch: Arch) -> String {
    let arch = if arch == Arch::Arm64 { "arm64" } else { "amd64" };
    match request.image.as_deref().or(request.setting("image")) {
        Some(family) if family.starts_with("family/") => format!("global/images/{family}"),
        Some(image) => project.path_of("global/images", image),
        None => format!("projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-{arch}"),
    }
}

fn disk_type(request: &CreateRequest) -> Option<&str> {
    let is_old = request.size.split('-').next().is_some_and(sizes::gets_hard_disk);
    request.setting("diskType").or(is_old.then_some("pd-balanced"))
}

fn scheduling(request: &CreateRequest, kind: &MachineType) -> Option<Value> {
    if !request.spot {
        // A machine with GPUs cannot be migrated, which is the default.
        return (!kind.accelerators.is_empty())
            .then(|| json!({ "onHostMaintenance": "TERMINATE" }));
    }
    // By default a preempted machine only stops, and its disk bills.
    Some(json!({
        "provisioningModel": "SPOT",
        "instanceTerminationAction": "DELETE",
        "onHostMaintenance": "TERMINATE",
        "automaticRestart": false,
    }))
}

fn body(project: &Project, request: &CreateRequest, name: &str) -> Result<Value> {
    let zone = request.region()?;
    let kind = sizes::machine_type(project, zone, &request.size)?;
    let placement = Placement::of(project, zone, &request.settings)?;
    let tag = match request.setting("firewallTag") {
        _ if request.flag("skipFirewall") => None,
        Some(own) => Some(own.to_owned()),
        None => Some(firewalls::ensure(project, placement.firewall_network(), request)?),
    };
    let disk_types = format!("zones/{zone}/diskTypes");
    // No `serviceAccounts`, so the machine can reach no Google API.
    Ok(json!({
        "name": name,
        "machineType": format!("zones/{zone}/machineTypes/{}", request.size),
        "labels": request.labels,
        "tags": tag.map(|tag| json!({ "items": [tag] })),
        "disks": [{ "boot": true, "autoDelete": true, "initializeParams": {
            "sourceImage": image(project, request, kind.arch()),
            "diskSizeGb": request.setting("diskSizeGb"),
            "diskType": disk_type(request).map(|it| project.path_of(&disk_types, it)),
            "labels": request.labels,
        }}],
        "networkInterfaces": [{
            "network": placement.network,
            "subnetwork": placement.subnetwork,
            "accessConfigs": [{ "type": "ONE_TO_ONE_NAT" }],
        }],
        "metadata": { "items": [
            { "key": "user-data", "value": request.user_data },
            { "key": "enable-oslogin", "value": "FALSE" },
            { "key": "block-project-ssh-keys", "value": "TRUE" },
        ]},
        "scheduling": scheduling(request, &kind),
    }))
}

pub fn insert(project: &Project, request: &CreateRequest) -> Result<Created> {
    let (zone, name) = (request.region()?, instances::name_for(&request.name));
    let insert =
        project.api.post(path!("/zones/{}/instances", zone), &body(project, request, &name)?);
    let accepted = insert.query("requestId", request.attempt.token(zone)).json::<Operation>();
    let machine = |state| {
        instances::machine(project, zone, &name, state, request.labels.clone()).size(&request.size)
    };
    // Once the insert is accepted, a failure to watch it is no refusal.
    let failure = accepted.map(|it| it.watch(project, WATCH).ok().and_then(|it| it.failure()));
    match failure {
        Ok(None) => Ok(request.made(machine(State::Pending))),
        Ok(Some(taken)) | Err(taken) if taken.status == 409 => {
            match instances::by_name(project, zone, &name)? {
                Some(instance) => request.found(instance.explained(project)?),
                None => Err(taken.with_kind(ErrorKind::Unavailable)),
            }
        }
        // A repeat has the same requestId and would get this failure for ever, so the attempt ends.
        Ok(Some(failure)) if failure.is_temporary() => {
            Ok(request.made(machine(State::Gone).failure(failure)))
        }
        Ok(Some(refusal)) | Err(refusal) => Err(refusal),
    }
}
