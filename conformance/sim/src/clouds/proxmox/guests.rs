//! VMs, templates and containers, and the calls that read them.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value, json};

use super::api::{Error, Options, Reply, data, properties, vmid};
use super::{NODES, Proxmox, access};
use crate::framework::{Labels, Machine, Request, SECOND, World, labels_from_tags};

/// How old the names and states in `/cluster/resources` can be.
const STATISTICS_LAG: u64 = 10 * SECOND;
const NUMBERS: [&str; 4] = ["cores", "onboot", "protection", "template"];
pub const NEVER: u64 = u64::MAX;

pub type Vm = Machine<Guest>;

pub struct Guest {
    pub vmid: u32,
    pub node: &'static str,
    pub options: Options,
    pub is_container: bool,
    pub is_on: bool,
    /// When it was last switched on or off.
    pub switched_at: u64,
    /// Until when a task holds the lock on its configuration file.
    pub held_until: u64,
    pub has_met_busy_storage: bool,
}

/// A guest that has been there for a long time. Its id in the ledger is never used twice.
pub fn guest(
    world: &mut World,
    vmid: u32,
    node: &'static str,
    name: &str,
    options: &[(&str, &str)],
) -> Vm {
    let mut all = Options::from([("name".into(), name.into()), ("cores".into(), "1".into())]);
    all.insert("memory".into(), "1024".into());
    all.insert("smbios1".into(), format!("uuid={}", world.ids.uuid()));
    all.extend(options.iter().map(|(key, value)| (key.to_string(), value.to_string())));
    let guest = Guest {
        vmid,
        node,
        is_container: false,
        is_on: !all.contains_key("template"),
        options: all,
        switched_at: 0,
        held_until: 0,
        has_met_busy_storage: false,
    };
    let id = format!("{vmid}-{}", world.ids.hex(6));
    Machine { labels: labels_of(&guest.options), ..Machine::new(id, name, node, "", guest) }
}

/// Geass writes a label as the tag `key.value`.
pub fn labels_of(options: &Options) -> Labels {
    let tags = options.get("tags").into_iter().flat_map(|tags| tags.split(';'));
    labels_from_tags(&Vec::from_iter(tags.map(String::from)), '.')
}

pub fn new_mac(world: &mut World) -> String {
    let [a, b, c] = [(); 3].map(|()| world.ids.hex(2).to_uppercase());
    format!("BC:24:11:{a}:{b}:{c}")
}

impl Vm {
    pub fn option(&self, key: &str) -> &str {
        self.detail.options.get(key).map_or("", String::as_str)
    }

    /// Its options, with those that a control or a quirk gives it.
    pub fn config(&self, world: &World) -> Options {
        let (mut config, vmid) = (self.detail.options.clone(), self.detail.vmid);
        if self.is_busy(world) {
            config.insert("lock".into(), "backup".into());
        }
        if self.detail.is_on && world.has_quirk("protected") {
            config.insert("protection".into(), "1".into());
        }
        if self.detail.is_on && world.has_quirk("added-disk") {
            config.insert("scsi2".into(), format!("local-lvm:vm-{vmid}-disk-1,size=100G"));
        }
        config
    }

    pub fn digest(&self, world: &World) -> String {
        hex::encode(digest(
            &SHA1_FOR_LEGACY_USE_ONLY,
            json!(self.config(world)).to_string().as_bytes(),
        ))
    }

    pub fn memory_bytes(&self) -> u64 {
        self.option("memory").parse::<u64>().unwrap_or(512) << 20
    }

    fn resource(&self, world: &World) -> Value {
        let Guest { vmid, node, is_container, is_on, switched_at, .. } = self.detail;
        let kind = if is_container { "lxc" } else { "qemu" };
        let mut shown = json!({"id": format!("{kind}/{vmid}"), "type": kind, "vmid": vmid, "node": node, "status": "unknown"});
        for (key, value) in
            self.config(world).into_iter().filter(|(key, _)| key == "tags" || key == "lock")
        {
            shown[key] = json!(value);
        }
        if world.has_passed(self.created_at, STATISTICS_LAG) && super::is_online(world, node) {
            let seems_on = is_on == world.has_passed(switched_at, STATISTICS_LAG);
            shown["status"] = json!(if seems_on { "running" } else { "stopped" });
            shown["name"] = json!(self.name);
            shown["template"] = json!(u8::from(self.option("template") == "1"));
            shown["maxmem"] = json!(self.memory_bytes());
            shown["mem"] = json!(if seems_on { self.memory_bytes() / 2 } else { 0 });
        }
        shown
    }

    pub fn get_config(&self, world: &World) -> Reply {
        let mut shown = json!({"digest": self.digest(world)});
        for (key, value) in self.config(world) {
            let number = value.parse::<u64>().ok().filter(|_| NUMBERS.contains(&&*key));
            shown[key] = number.map_or_else(|| json!(value), |number| json!(number));
        }
        data(shown)
    }

    pub fn get_status(&self) -> Reply {
        let status = if self.detail.is_on { "running" } else { "stopped" };
        data(
            json!({"vmid": self.detail.vmid, "status": status, "qmpstatus": status, "ha": {"managed": 0}, "disk": 0}),
        )
    }

    /// The agent answers once first boot has installed it. It writes a MAC in lower case.
    pub fn get_interfaces(&self, world: &World) -> Reply {
        let refusal = if self.option("agent") != "1" {
            "No QEMU guest agent configured".to_owned()
        } else if !self.detail.is_on {
            format!("VM {} is not running", self.detail.vmid)
        } else if !self.is_running(world) || !self.user_data.contains("qemu-guest-agent") {
            "QEMU guest agent is not running".to_owned()
        } else {
            let interface = |name: &str, mac: &str, addresses: &[&str]| {
                let show = |address: &&str| {
                    let kind = if address.contains(':') { "ipv6" } else { "ipv4" };
                    json!({"ip-address": address, "ip-address-type": kind, "prefix": 16})
                };
                json!({"name": name, "hardware-address": mac, "ip-addresses": Vec::from_iter(addresses.iter().map(show))})
            };
            let mac =
                properties(self.option("net0")).0.trim_start_matches("virtio=").to_lowercase();
            return data(json!({"result": [
                interface("lo", "00:00:00:00:00:00", &["127.0.0.1", "::1"]),
                interface("cni0", "0a:58:0a:2a:00:01", &["10.42.0.1"]),
                interface("eth0", &mac, &["fe80::1", self.public_ipv4.as_deref().unwrap_or_default()]),
            ]}));
        };
        Err(refusal.into())
    }
}

impl Proxmox {
    pub fn with_vmid(&self, vmid: u32) -> Option<&Vm> {
        self.guests.iter().find(|guest| guest.detail.vmid == vmid)
    }

    /// A VM that is on another node is missing in the same words as one that is gone.
    pub fn vm(&mut self, node: &str, vmid: u32) -> Result<&mut Vm, String> {
        let is_it = |it: &&mut Vm| {
            it.detail.vmid == vmid && it.detail.node == node && !it.detail.is_container
        };
        let missing =
            || format!("Configuration file 'nodes/{node}/qemu-server/{vmid}.conf' does not exist");
        self.guests.iter_mut().find(is_it).ok_or_else(missing)
    }

    pub fn lowest_free_vmid(&self) -> u32 {
        let mut taken = Vec::from_iter(self.guests.iter().map(|guest| guest.detail.vmid));
        taken.sort_unstable();
        (100..).find(|vmid| taken.binary_search(vmid).is_err()).unwrap_or_default()
    }

    /// It reserves nothing, and answers with text.
    pub fn next_id(&self, request: &Request) -> Reply {
        request.only_params("vmid")?;
        match request.param("vmid").map(vmid).transpose()? {
            Some(vmid) if self.with_vmid(vmid).is_some() => {
                Err(Error::parameter("vmid", format!("VM {vmid} already exists")))
            }
            asked => data(asked.unwrap_or_else(|| self.lowest_free_vmid()).to_string()),
        }
    }

    pub fn resources(&self, world: &World, request: &Request) -> Reply {
        request.only_params("type")?;
        let is_seen = access::may(world, "/vms", "VM.Audit") && !world.switches.hidden_from_lists;
        let seen = self.guests.iter().filter(|_| is_seen && request.admits("type", "vm"));
        data(seen.map(|guest| guest.resource(world)).collect::<Value>())
    }
}

pub fn nodes(world: &World) -> Reply {
    let show = |(name, cpus, gib): &(&str, u32, u64)| {
        let mut shown = json!({"node": name, "id": format!("node/{name}"), "type": "node", "status": "offline"});
        if super::is_online(world, name) {
            shown["status"] = json!("online");
            if access::may(world, "/nodes", "Sys.Audit") {
                shown["maxcpu"] = json!(cpus);
                shown["maxmem"] = json!(gib << 30);
            }
        }
        shown
    };
    data(NODES.iter().map(show).collect::<Value>())
}
