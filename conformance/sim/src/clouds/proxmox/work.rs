//! What each task does when it ends.

use super::api::{Options, properties};
use super::guests::{NEVER, labels_of};
use super::storage::{IMPORTS, Iso};
use super::tasks::Work;
use super::writes::{check_unchanged, lock_timeout};
use super::{NODES, PRIVATE_BRIDGE, Proxmox, SIZE, TEMPLATE_DISK, TEMPLATE_NAME};
use crate::framework::{SECOND, World};

/// Until the guest agent is installed and answers.
const BOOT_TIME: u64 = 30 * SECOND;
const QEMU_FAILED: &str = "start failed: QEMU exited with code 1";

/// A size such as `4G` or `3584M`.
pub fn mib(size: &str) -> Option<u64> {
    match size.split_at_checked(size.len().checked_sub(1)?)? {
        (number, "G") => number.parse::<u64>().ok()?.checked_mul(1024),
        (number, "M") => number.parse().ok(),
        _ => None,
    }
}

impl Proxmox {
    pub fn finish_tasks(&mut self, world: &mut World) {
        while let Some((pid, work)) = self.tasks.take_due(world) {
            let task = self.tasks.get(pid);
            let (node, at, vmid) =
                (task.node, task.ends_at, task.subject.parse().unwrap_or_default());
            // Leftovers make a destroy warn, and that is a success too.
            let success = if matches!(work, Work::Destroy) { "WARNINGS: 1" } else { "OK" };
            let outcome = self.perform(world, (node, vmid), at, work);
            self.tasks.end(pid, outcome.map_or_else(|log| log, |()| success.into()));
        }
    }

    fn perform(
        &mut self,
        world: &mut World,
        (node, vmid): (&'static str, u32),
        at: u64,
        work: Work,
    ) -> Result<(), String> {
        match work {
            Work::TimeOut => return Err(lock_timeout(vmid)),
            Work::Store { node, volid, seed } => self.store(world, Iso::new(node, volid, seed, at)),
            Work::DeleteFile(volid) => self.drop_file(world, node, &volid),
            Work::Create(mut options) => {
                options
                    .insert("meta".into(), format!("creation-qemu=10.1.2,ctime={}", at / SECOND));
                options
                    .entry("smbios1".into())
                    .or_insert_with(|| format!("uuid={}", world.ids.uuid()));
                self.vm(node, vmid)?.detail.options.clear();
                if let Err(why) = self.apply(world, node, vmid, options) {
                    self.vm(node, vmid)?.gone_at = Some(at);
                    return Err(format!("unable to create VM {vmid} - {why}"));
                }
            }
            Work::Configure(options) => self.apply(world, node, vmid, options)?,
            Work::Resize(request) => self.grow(world, node, vmid, &request)?,
            Work::Start => self.power_on(world, node, vmid, at)?,
            Work::Stop => {
                let vm = self.vm(node, vmid)?;
                check_unchanged(world, vm, None)?;
                world.hazard_if(
                    vm.config(world) != vm.detail.options,
                    "A VM was stopped to be destroyed, although a person had protected it or added a disk.",
                );
                if std::mem::take(&mut vm.detail.is_on) {
                    (vm.detail.switched_at, vm.ready_at) = (at, NEVER);
                }
            }
            Work::Destroy => {
                let vm = self.vm(node, vmid)?;
                check_unchanged(world, vm, None)?;
                if vm.detail.is_on {
                    return Err(format!("VM {vmid} is running - destroy failed"));
                }
                vm.gone_at = Some(at);
                self.sweep(world);
            }
        }
        Ok(())
    }

    pub fn apply(
        &mut self,
        world: &mut World,
        node: &str,
        vmid: u32,
        mut options: Options,
    ) -> Result<(), String> {
        let cluster = self.vm(node, vmid)?.cluster().to_owned();
        if let Some((volid, _)) = options.get("ide2").map(|drive| properties(drive)) {
            let iso = self.isos.iter_mut().find(|iso| iso.is(node, volid));
            iso.ok_or_else(|| format!("volume '{volid}' does not exist"))?.cluster = cluster;
        }
        let template_is_here =
            self.guests.iter().any(|it| it.name == TEMPLATE_NAME && it.detail.node == node);
        let vm = self.vm(node, vmid)?;
        if let Some(drive) = options.remove("scsi0") {
            let (volume, keys) = properties(&drive);
            let (storage, source) = (
                volume.trim_end_matches(":0"),
                keys.get("import-from").copied().unwrap_or_default(),
            );
            if world.has_quirk("storage-busy")
                && !std::mem::replace(&mut vm.detail.has_met_busy_storage, true)
            {
                return Err(format!(
                    "can't lock file '/var/lock/pve-manager/pve-storage-{storage}' - got timeout"
                ));
            }
            if world.has_quirk("storage-full") {
                return Err("copy failed: No space left on device".into());
            }
            if source == TEMPLATE_DISK && !template_is_here {
                return Err("owner VM 9000 not on local node".into());
            }
            world.hazard_if(
                !vm.option("scsi0").is_empty(),
                "A VM's disk was replaced by a second copy.",
            );
            world.hazard_if(source.contains("arm64"), "A disk was made from an image for Arm.");
            let size = IMPORTS.iter().find(|it| it.0 == source).map_or("50G", |it| it.1);
            options.insert("scsi0".into(), format!("{storage}:vm-{vmid}-disk-0,size={size}"));
            vm.image = if source == TEMPLATE_DISK { TEMPLATE_NAME } else { source }.to_owned();
        }
        vm.detail.options.extend(options);
        vm.labels = labels_of(&vm.detail.options);
        vm.size = format!("{}vcpu-{}gb", vm.option("cores"), vm.memory_bytes() >> 30);
        vm.touch(world);
        Ok(())
    }

    fn grow(
        &mut self,
        world: &World,
        node: &str,
        vmid: u32,
        request: &Options,
    ) -> Result<(), String> {
        let vm = self.vm(node, vmid)?;
        check_unchanged(world, vm, request.get("digest"))?;
        let [disk, size] = ["disk", "size"].map(|key| request.get(key).map_or("", String::as_str));
        let (volume, keys) = properties(vm.option(disk));
        let now = keys.get("size").ok_or_else(|| format!("disk '{disk}' does not exist"))?;
        if mib(size) < mib(now) {
            return Err("shrinking disks is not supported".into());
        }
        let drive = format!("{volume},size={size}");
        vm.detail.options.insert(disk.into(), drive);
        Ok(())
    }

    fn power_on(
        &mut self,
        world: &mut World,
        node: &str,
        vmid: u32,
        at: u64,
    ) -> Result<(), String> {
        let volid = properties(self.vm(node, vmid)?.option("ide2")).0.to_owned();
        let iso = self.isos.iter().find(|iso| iso.is(node, &volid));
        let user_data = iso.map(|iso| iso.seed.as_ref().map(|seed| seed.user_data.clone()));
        let vm = self.vm(node, vmid)?;
        check_unchanged(world, vm, None)?;
        let cpus = NODES.iter().find(|it| it.0 == node).map_or(0, |it| it.1);
        if vm.detail.is_on {
            return Err(format!("VM {vmid} already running"));
        } else if vm.option("cores").parse::<u32>().is_ok_and(|cores| cores > cpus) {
            return Err(format!("MAX {cpus} vcpus allowed per VM on this node"));
        } else if user_data.is_none() && !volid.is_empty() {
            return Err(format!("volume '{volid}' does not exist"));
        } else if world.switches.stock_out && vm.size == SIZE {
            return Err(format!(
                "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory\n{QEMU_FAILED}"
            ));
        } else if vm.fails_to_start {
            return Err(format!("kvm: Host doesn't support requested features\n{QEMU_FAILED}"));
        }
        world.hazard_if(
            vm.option("scsi0").is_empty() || !vm.option("boot").starts_with("order=scsi0"),
            "A VM was started with no disk to boot from.",
        );
        world.hazard_if(
            vm.option("cpu").is_empty() || vm.option("serial0").is_empty(),
            "A VM was started with the processor kvm64 or no serial port, where some images do not boot.",
        );
        (vm.detail.is_on, vm.detail.switched_at, vm.ready_at) =
            (true, at, at + world.delay(BOOT_TIME));
        if vm.public_ipv4.is_none() {
            vm.user_data = user_data.flatten().unwrap_or_default();
            let is_private = properties(vm.option("net0")).1.get("bridge") == Some(&PRIVATE_BRIDGE);
            vm.private_ipv4 = is_private.then(|| world.ids.private_ipv4());
            vm.public_ipv4 = vm.private_ipv4.clone().or_else(|| Some(world.ids.public_ipv4()));
        }
        Ok(())
    }
}
