//! The token, and the privileges of the documented roles and no more.

use serde_json::{Map, json};

use super::api::{Error, Reply, data};
use crate::framework::{Request, World};

pub const TOKEN_ID: &str = "geass@pve!geass";
pub const TOKEN_SECRET: &str = "fa4e5ec2-e700-4000-8000-51a01a710000";

const ON_VMS: &str = "VM.Allocate VM.Audit VM.Clone VM.PowerMgmt VM.GuestAgent.Audit VM.Config.CPU \
    VM.Config.Memory VM.Config.Disk VM.Config.CDROM VM.Config.Network VM.Config.HWType VM.Config.Options";
const ON_DISKS: &str = "Datastore.AllocateSpace Datastore.Audit";
const ON_FILES: &str = "Datastore.Allocate Datastore.AllocateTemplate Datastore.Audit";

pub fn is_authentic(world: &World, request: &Request) -> bool {
    let expected = format!("PVEAPIToken={TOKEN_ID}={TOKEN_SECRET}");
    request.header("authorization") == Some(&expected) && !world.switches.revoked
}

fn privileges(world: &World, path: &str) -> Vec<&'static str> {
    let all = match Vec::from_iter(path.split('/').skip(1))[..] {
        ["vms", ..] if world.has_quirk("pool-only") => "",
        ["vms", ..] => ON_VMS,
        ["storage", "local" | "nas"] => ON_FILES,
        ["storage", "local-lvm" | "tank"] => ON_DISKS,
        ["sdn", "zones", "localnetwork", "vmbr0" | "vmbr1"] => "SDN.Use",
        ["nodes", ..] if !world.has_quirk("no-node-audit") => "Sys.Audit",
        _ => "",
    };
    let is_held = |name: &&str| match *name {
        "Datastore.Allocate" if world.has_quirk("no-iso-deletion") => false,
        name => !world.switches.read_only || name.ends_with("Audit"),
    };
    all.split_whitespace().filter(is_held).collect()
}

pub fn may(world: &World, path: &str, privilege: &str) -> bool {
    privileges(world, path).contains(&privilege)
}

pub fn check(world: &World, path: &str, privilege: &str) -> Result<(), Error> {
    match may(world, path, privilege) {
        true => Ok(()),
        false => Err(Error::Forbidden(format!("{path}, {privilege}"))),
    }
}

pub fn permissions(world: &World, request: &Request) -> Reply {
    request.only_params("path")?;
    let path = request.param("path").unwrap_or("/");
    let held: Map<_, _> =
        privileges(world, path).into_iter().map(|it| (it.into(), json!(1))).collect();
    data(json!({path: held}))
}
