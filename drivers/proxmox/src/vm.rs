//! Finds the VM that a machine's id stands for, and reads it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use geass_sdk::http::Request;
use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::property;
use crate::cluster;
use crate::id::{Id, Tags};

pub const BOOT_DISK: &str = "scsi0";
const BUSES: [&str; 5] = ["scsi", "virtio", "sata", "ide", "unused"];

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Config(BTreeMap<String, Value>);

pub struct Vm {
    pub id: Id,
    /// Where it is now.
    pub node: String,
    pub config: Config,
}

/// What has a machine's VMID.
pub enum Found {
    Ours(Vm),
    /// A VM that is being made, and has no marks yet. It may be anybody's.
    Unmarked,
    /// Nothing, or another guest that came later.
    Nothing,
}

#[derive(Deserialize)]
struct Status {
    status: String,
}

#[derive(Deserialize)]
struct AgentReply {
    result: Vec<Interface>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Interface {
    hardware_address: String,
    ip_addresses: Vec<Address>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Address {
    ip_address: String,
}

impl Config {
    /// `None` if the node has no such VM, which may be on another.
    pub fn read(api: &Api, node: &str, vmid: u32) -> Result<Option<Self>> {
        match api.get(path!("/nodes/{}/qemu/{}/config", node, vmid)).member("data") {
            Err(error) if error.mentions(&format!("/{vmid}.conf' does not exist")) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| *value == 1 || *value == "1")
    }

    /// Each drive's key and volume, without CD drives.
    pub fn disks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(key, value)| {
            let (bus, drive) =
                (key.trim_end_matches(|c: char| c.is_ascii_digit()), value.as_str()?);
            let is_disk = BUSES.contains(&bus) && property(drive, "media") != Some("cdrom");
            Some((key.as_str(), drive.split(',').next()?)).filter(|_| is_disk && bus != key)
        })
    }

    pub fn boot_volume(&self) -> Option<&str> {
        let order = self.get("boot").and_then(|boot| property(boot, "order")).unwrap_or_default();
        let rank = |key: &str| order.split(';').position(|it| it == key).unwrap_or(usize::MAX);
        let attached = self.disks().filter(|(key, _)| !key.starts_with("unused"));
        attached.min_by_key(|(key, _)| rank(key)).map(|(_, volume)| volume)
    }

    fn identify(self, id: &Id, node: &str) -> Found {
        let vm = Vm { id: id.clone(), node: node.to_owned(), config: self };
        let uuid = vm.config.get("smbios1").and_then(|it| property(it, "uuid"));
        if uuid == Some(&id.uuid()) || vm.tags().id(id.vmid).as_ref() == Some(id) {
            Found::Ours(vm)
        } else if uuid.is_none() && vm.config.get("lock") == Some("create") {
            Found::Unmarked
        } else {
            Found::Nothing
        }
    }
}

pub fn locate(api: &Api, id: &Id) -> Result<Found> {
    let doubt = match Config::read(api, &id.node, id.vmid) {
        Ok(Some(config)) => return Ok(config.identify(id, &id.node)),
        Ok(None) => Error::unavailable(format!("VM {} is moving to another node", id.vmid)),
        // The node may be down, and its VMs elsewhere.
        Err(error) if error.status >= 500 => error,
        Err(error) => return Err(error),
    };
    if !cluster::is_taken(api, id.vmid)? {
        return Ok(Found::Nothing);
    }
    match cluster::guests(api)?.into_iter().find(|guest| guest.vmid == id.vmid) {
        Some(guest) if !guest.is_vm() => Ok(Found::Nothing),
        Some(guest) if guest.node != id.node => {
            Ok(Config::read(api, &guest.node, id.vmid)?.ok_or(doubt)?.identify(id, &guest.node))
        }
        _ => Err(doubt),
    }
}

/// Shared address space (RFC 6598) is no more public than a private range.
fn is_private(address: Ipv4Addr) -> bool {
    address.is_private() || matches!(address.octets(), [100, 64..128, ..])
}

impl Vm {
    pub fn path(&self, rest: &str) -> String {
        path!("/nodes/{}/qemu/{}", self.node, self.id.vmid) + rest
    }

    pub fn tags(&self) -> Tags {
        Tags::parse(self.config.get("tags").unwrap_or_default())
    }

    /// Without them it is nobody's. A person who makes a template of it has taken it over too.
    pub fn labels(&self) -> Labels {
        let tags = self.tags();
        let is_marked = tags.id(self.id.vmid).is_some() && !self.config.is_set("template");
        if is_marked { tags.labels() } else { Labels::default() }
    }

    /// In Unix seconds, by the node's clock.
    pub fn created_at(&self) -> Option<u64> {
        property(self.config.get("meta")?, "ctime")?.parse().ok()
    }

    /// A change that Proxmox refuses unless the VM is still as it was read, however late it arrives.
    pub fn change(&self, api: &Api, method: &str, rest: &str, mut body: Value) -> Request {
        body["digest"] = json!(self.config.get("digest"));
        api.request(method, self.path(rest)).json_body(&body)
    }

    pub fn status(&self, api: &Api) -> Result<String> {
        Ok(api.get(self.path("/status/current")).member::<Status>("data")?.status)
    }

    /// What the guest agent reports for the first interface. Pods and overlays add others.
    fn address(&self, api: &Api) -> Result<Option<Ipv4Addr>> {
        let interfaces = match api.get(self.path("/agent/network-get-interfaces")).member("data") {
            Ok(AgentReply { result }) => result,
            Err(error)
                if error.status == 500
                    && ["agent", "not running", "timeout"].iter().any(|it| error.mentions(it)) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let net = self.config.get("net0").unwrap_or_default();
        let mac = net.split([',', '=']).nth(1).unwrap_or_default();
        let first = interfaces.iter().filter(|it| it.hardware_address.eq_ignore_ascii_case(mac));
        let mut addresses =
            first.flat_map(|it| &it.ip_addresses).flat_map(|it| it.ip_address.parse::<Ipv4Addr>());
        Ok(addresses.find(|address| !address.is_link_local()))
    }

    /// The machine, for a VM with that status. Its one address is the one that it is reached on, so
    /// it is the public one even on a LAN.
    pub fn machine(&self, status: &str, address: Option<Ipv4Addr>) -> Machine {
        let mut machine = (self.tags().machine(&self.id, status).region(&self.node))
            .public_ipv4(address.map(|it| it.to_string()))
            .private_ipv4(address.filter(|it| is_private(*it)).map(|it| it.to_string()));
        machine.created_at = self.created_at().map(|seconds| seconds.saturating_mul(1000));
        machine
    }

    /// The machine with its state and its address as they are now.
    pub fn describe(&self, api: &Api) -> Result<Machine> {
        let outline = self.machine("", None);
        if outline.incomplete || outline.state == State::Terminating {
            return Ok(outline);
        }
        let status = self.status(api)?;
        let address = if status == "running" { self.address(api)? } else { None };
        Ok(self.machine(&status, address))
    }
}
