//! Proxmox VE: one cluster of three nodes, which other people use too.

mod access;
mod api;
mod guests;
mod iso;
mod routes;
mod storage;
mod tasks;
mod work;
mod writes;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::framework::{
    AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, Outcome, Request, Response, World,
    lookalikes, tags_from_labels,
};
use api::{Error, properties};
use guests::{Guest, Vm};
use storage::Iso;
use tasks::Tasks;

const HOST: &str = "pve1.example.test";
const REGION: &str = "pve1";
const OTHER_REGION: &str = "PVE2";
/// Name, processors and GiB of memory. The first holds any test's machines.
const NODES: [(&str, u32, u64); 3] =
    [(REGION, 128, 65536), (OTHER_REGION, 8, 16), ("pve3", 32, 128)];
const SIZE: &str = "2vcpu-4gb";
/// DHCP gives private addresses there, and public ones on `vmbr0`.
const PRIVATE_BRIDGE: &str = "vmbr1";
const TEMPLATE_NAME: &str = "golden";
const TEMPLATE_DISK: &str = "local-lvm:base-9000-disk-1";
const SAMPLE_VMIDS: (u32, u32) = (5000, 5999);

struct Proxmox {
    guests: Fleet<Guest>,
    isos: Vec<Iso>,
    tasks: Tasks,
    has_raced: bool,
    populated: u32,
}

fn is_online(world: &World, node: &str) -> bool {
    node != "pve3" && !(node == OTHER_REGION && world.has_quirk("node-down"))
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let isos = vec![Iso::foreign(world, "debian-12-netinst.iso")];
    let (guests, tasks) = (Fleet::default(), Tasks::default());
    let mut cluster = Proxmox { guests, isos, tasks, has_raced: false, populated: 0 };
    let template = [
        ("template", "1"),
        ("bios", "ovmf"),
        ("boot", "order=ide2;virtio1;net0"),
        ("ide2", "local-lvm:vm-9000-cloudinit,media=cdrom"),
        ("scsi0", "local-lvm:base-9000-disk-0,size=1G"),
        ("virtio1", &format!("{TEMPLATE_DISK},size=50G")),
    ];
    let template = guests::guest(world, 9000, REGION, TEMPLATE_NAME, &template);
    let mut container = guests::guest(world, 101, OTHER_REGION, "dns", &[("memory", "4096")]);
    container.detail.is_container = true;
    cluster.add_strangers_vm(world, 100, REGION);
    cluster.guests.add_foreign(world, container);
    cluster.guests.add_foreign(world, template);
    Box::new(cluster)
}

/// A VM as Geass would have left it, with the tag that names the VM `marked_as`.
fn tagged(world: &mut World, vmid: u32, marked_as: u32, name: &str, labels: &Labels) -> Vm {
    let mut tags = tags_from_labels(labels, '.');
    tags.push(format!("geass-id.{REGION}.{marked_as}-{}", world.ids.hex(8)));
    tags.push("geass-size.1vcpu-1gb".into());
    let net = format!("virtio={},bridge=vmbr0", guests::new_mac(world));
    let options = [("tags", &*tags.join(";")), ("net0", &net), ("agent", "1")];
    let mut vm = guests::guest(world, vmid, REGION, name, &options);
    (vm.user_data, vm.public_ipv4) = ("# qemu-guest-agent".into(), Some(world.ids.public_ipv4()));
    vm
}

impl Proxmox {
    fn sweep(&mut self, world: &mut World) {
        for gone in self.guests.sweep(world) {
            if world.has_quirk("vmid-reused") {
                self.add_strangers_vm(world, gone.detail.vmid, gone.detail.node);
            }
        }
    }
}

impl Cloud for Proxmox {
    fn info(&self, world: &World) -> Value {
        let url = world.url.clone().unwrap_or_else(|| format!("https://{HOST}:8006"));
        json!({
            "credentials": {
                "url": url, "tokenId": access::TOKEN_ID, "tokenSecret": access::TOKEN_SECRET,
                "isoStorage": "local",
            },
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": OTHER_REGION, "otherSize": "4vcpu-8gb", "image": storage::DEBIAN,
            "sampleSettings": {
                "storage": "tank", "diskGb": "64", "bridge": PRIVATE_BRIDGE, "vlan": "20", "cpuType": "host",
                "vmidRange": format!("{}-{}", SAMPLE_VMIDS.0, SAMPLE_VMIDS.1), "skipFirewall": "true",
            },
            "firewallSettings": ["skipFirewall"],
            "privateSettings": {"bridge": PRIVATE_BRIDGE},
        })
    }

    // There are no quotas or rate limits, and the datacenter's firewall is off, as it is by default.
    fn missing_controls(&self) -> &'static [&'static str] {
        &["expire-tokens", "quota", "throttle", "plant-rule", "probe", "page-size"]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["attach", "delay-labels", "hide-from-lists"]
    }

    fn quirks(&self) -> &'static [&'static str] {
        &[
            "old-release",
            "pool-only",
            "no-node-audit",
            "no-iso-deletion",
            "tags-restricted",
            "no-image",
            "storage-busy",
            "storage-full",
            "vmid-raced",
            "vmid-reused",
            "migrated",
            "node-down",
            "protected",
            "added-disk",
        ]
    }

    fn other_not_found(&self) -> Option<Response> {
        Some(Error::Died("volume 'local:iso/other.iso' does not exist".into()).into_response())
    }

    fn serves(&self, host: &str) -> bool {
        host == HOST
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.guests
    }

    fn settle(&mut self, world: &mut World) {
        self.finish_tasks(world);
        self.sweep(world);
        if world.has_quirk("migrated") {
            for vm in
                self.guests.iter_mut().filter(|vm| vm.is_running(world) && !vm.is_foreign(world))
            {
                let is_home = vm.region == REGION;
                vm.detail.node = if is_home { OTHER_REGION } else { REGION };
            }
        }
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        self.route(world, request).unwrap_or_else(Error::into_response)
    }

    /// An ISO counts while no VM has it in a drive.
    fn billing(&self, world: &World) -> Vec<Bill> {
        let held = BTreeSet::from_iter(
            self.guests.iter().filter_map(|vm| vm.option("ide2").split(',').next()),
        );
        let is_loose =
            |iso: &&Iso| !held.contains(&*iso.volid) && !world.foreign.contains(&iso.ledger_id());
        let mut bills = self.guests.billing(world);
        bills.extend(self.isos.iter().filter(is_loose).map(Iso::bill));
        bills
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let vm = self.guests.node(world, name)?;
        let ((volume, disk), (_, net)) =
            (properties(vm.option("scsi0")), properties(vm.option("net0")));
        let disk_gb = disk.get("size").and_then(|size| work::mib(size)).map(|mib| mib / 1024);
        let (first, last) = SAMPLE_VMIDS;
        let settings = [
            ("storage", volume.split(':').next().map(String::from)),
            ("diskGb", disk_gb.map(|it| it.to_string())),
            ("bridge", net.get("bridge").map(|it| it.to_string())),
            ("vlan", net.get("tag").map(|it| it.to_string())),
            ("cpuType", Some(vm.option("cpu").into())),
            ("bios", Some(vm.option("bios").into())),
            (
                "vmidRange",
                (first..=last).contains(&vm.detail.vmid).then(|| format!("{first}-{last}")),
            ),
            ("skipFirewall", Some((!vm.user_data.contains("policy drop")).to_string())),
        ];
        let settings = settings.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        Ok(Inspection { settings: settings.collect(), disk_gb, ..vm.inspection(world) })
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for (index, mut like) in lookalikes(cluster, name, count).into_iter().enumerate() {
            let (vmid, is_clone) = (self.lowest_free_vmid(), index % 3 == 2);
            if is_clone {
                // A person's clone of a machine has all of its tags.
                like.labels = crate::framework::geass_labels(cluster, None, name, "0");
            }
            let vm = tagged(world, vmid, vmid + u32::from(is_clone), &like.name, &like.labels);
            self.guests.add_foreign(world, vm);
        }
        for like in lookalikes(cluster, &format!("geass.{cluster}.{name}"), 2) {
            self.isos.push(Iso::foreign(world, &format!("{}.iso", like.name)));
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        let vm = self.guests.disown(world, name)?;
        vm.detail.options.remove("tags");
        let volid = properties(vm.option("ide2")).0;
        for iso in self.isos.iter().filter(|iso| iso.volid == volid) {
            world.foreign.add(&iso.ledger_id());
        }
        Ok(())
    }

    /// As a storage plugin does: the volume is named after another VMID, and outlives this VM.
    fn attach(&mut self, world: &mut World, name: &str) -> Outcome {
        let volume = format!("local-lvm:vm-9999-pvc-{}", world.ids.hex(8));
        let vm = self.guests.node_mut(world, name)?;
        vm.detail.options.insert("scsi1".into(), format!("{volume},size=10G"));
        world.foreign.add(&format!("disk/{volume}"));
        Ok(())
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        self.populated += 1;
        let vmid = 100_000 + self.populated;
        self.guests.add(tagged(world, vmid, vmid, name, &labels));
        Ok(())
    }
}
