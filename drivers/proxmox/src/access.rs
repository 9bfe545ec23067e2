//! The token's privileges. Lists leave out what it cannot see, without a word.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::{cluster, seeds};

const OLDEST_RELEASE: [u32; 2] = [8, 4];
const LIFETIME: Duration = Duration::from_secs(60);
const ON_VMS: [&str; 10] = [
    "VM.Allocate",
    "VM.Audit",
    "VM.PowerMgmt",
    "VM.Config.CDROM",
    "VM.Config.CPU",
    "VM.Config.Disk",
    "VM.Config.HWType",
    "VM.Config.Memory",
    "VM.Config.Network",
    "VM.Config.Options",
];
const ON_SEEDS: [&str; 3] = ["Datastore.Allocate", "Datastore.AllocateTemplate", "Datastore.Audit"];

#[derive(Deserialize)]
struct Version {
    release: String,
}

/// The privileges on a path, each with whether it reaches the paths below.
fn privileges(api: &Api, path: &str) -> Result<BTreeMap<String, u8>> {
    let by_path: BTreeMap<String, _> =
        api.get("/access/permissions").query("path", path).member("data")?;
    Ok(by_path.into_values().next().unwrap_or_default())
}

/// Fails unless a list of guests is whole. One that is not would hide machines and duplicate them.
pub fn require_sight(api: &Api) -> Result<()> {
    cache::remember("sees-vms", LIFETIME, || match privileges(api, "/vms")?.get("VM.Audit") {
        Some(1) => Ok(()),
        _ => Err(Error::new(
            ErrorKind::Permission,
            "the token lacks VM.Audit on /vms, so Proxmox hides VMs from it; grant that to the \
             token, and not only to its user or on a pool",
        )),
    })
}

pub fn verify(api: &Api) -> Result<Account> {
    let Version { release } = api.get("/version").member("data")?;
    let numbers = Vec::from_iter(release.split('.').map_while(|part| part.parse::<u32>().ok()));
    if numbers[..] < OLDEST_RELEASE[..] {
        return Err(Error::invalid(format!(
            "this is Proxmox VE {release}, whose errors do not say what failed; upgrade it to 8.4 or later"
        )));
    }
    let agent = if numbers[..] < [9][..] { "VM.Monitor" } else { "VM.GuestAgent.Audit" };
    let mut account =
        Account::new(format!("Proxmox VE {release} at {}", host::required_field("url")?));
    for (path, needed, least) in [
        ("/vms".to_owned(), &[&ON_VMS[..], &[agent]].concat()[..], 1),
        (format!("/storage/{}", seeds::storage()?), &ON_SEEDS, 0),
    ] {
        let held = privileges(api, &path)?;
        let is_missing = |name: &&str| held.get(*name).is_none_or(|reach| *reach < least);
        let missing = Vec::from_iter(needed.iter().copied().filter(is_missing)).join(", ");
        account =
            account.warn_if(!missing.is_empty(), format!("On {path}, the token lacks {missing}."));
    }
    let is_blind = cluster::nodes(api)?.iter().any(|it| it.is_online() && it.maxmem.is_none());
    Ok(account.warn_if(is_blind, "On /nodes, the token lacks Sys.Audit."))
}
