use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Project};

const FOR_MACHINES: &[&str] = &[
    "compute.disks.create",
    "compute.disks.setLabels",
    "compute.globalOperations.get",
    "compute.instances.create",
    "compute.instances.delete",
    "compute.instances.get",
    "compute.instances.setLabels",
    "compute.instances.setMetadata",
    "compute.instances.setTags",
    "compute.machineTypes.get",
    "compute.machineTypes.list",
    "compute.subnetworks.get",
    "compute.subnetworks.use",
    "compute.subnetworks.useExternalIp",
    "compute.zoneOperations.get",
    "compute.zoneOperations.list",
];
const FOR_FIREWALLS: &[&str] = &[
    "compute.firewalls.create",
    "compute.firewalls.get",
    "compute.firewalls.update",
    "compute.networks.updatePolicy",
];
const QUOTAS: [&str; 3] = ["CPUS", "INSTANCES", "IN_USE_ADDRESSES"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Held {
    permissions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Region {
    quotas: Vec<Quota>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Quota {
    metric: String,
    limit: f64,
    usage: f64,
}

fn with_permissions(account: Account, project: &Project) -> Result<Account> {
    let manager = Api::new("https://cloudresourcemanager.googleapis.com/v1", api::explain);
    let asked = json!({ "permissions": ([FOR_MACHINES, FOR_FIREWALLS].concat()) });
    let test = manager.post(path!("/projects/{}:testIamPermissions", project.id), &asked);
    let held = if_permitted(test.send().and_then(|reply| reply.json::<Held>()))?;
    let Some(Held { permissions }) = held else {
        return Ok(account.warn(
            "Permissions could not be checked: that needs the Cloud Resource Manager API. Without \
             roles/compute.securityAdmin, a machine needs the setting firewallTag or skipFirewall.",
        ));
    };
    let cures = [
        (FOR_MACHINES, "Grant roles/compute.instanceAdmin.v1."),
        (FOR_FIREWALLS, "Grant roles/compute.securityAdmin, or use firewallTag or skipFirewall."),
    ];
    Ok(cures.into_iter().fold(account, |account, (needed, cure)| {
        let mut missing = needed.to_vec();
        missing.retain(|name| !permissions.iter().any(|held| held == name));
        let warning = format!("The service account lacks {}. {cure}", missing.join(", "));
        account.warn_if(!missing.is_empty(), warning)
    }))
}

pub fn account(project: &Project) -> Result<Account> {
    project.api.get("/aggregated/instances").query("maxResults", 1).json::<Value>()?;
    let who = host::field("clientEmail").unwrap_or_else(|| "a federated identity".into());
    let name = format!("{} ({who})", project.id);
    let account = with_permissions(Account::new(name), project)?;
    let Some(zone) = host::default_region() else { return Ok(account) };
    let region = api::region_of(&zone);
    let details: Option<Region> =
        if_permitted(project.api.get(path!("/regions/{}", region)).json())?;
    let quotas = details.unwrap_or_default().quotas.into_iter();
    let used_up = quotas
        .filter(|it| QUOTAS.contains(&it.metric.as_str()) && (0.0..=it.usage).contains(&it.limit));
    Ok(used_up.fold(account, |account, Quota { metric, limit, .. }| {
        account.warn(format!("The quota {metric} in {region}, {limit}, is used up."))
    }))
}
