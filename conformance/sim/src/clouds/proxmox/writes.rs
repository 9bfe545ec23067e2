//! The calls that change a VM, as far as they are judged before their task.

use super::api::{Error, Options, Reply, data, parameters, properties, vmid};
use super::guests::{self, NEVER, Vm, labels_of};
use super::storage::{self, IMPORTS};
use super::tasks::Work;
use super::{Proxmox, TEMPLATE_DISK, access};
use crate::framework::{Invalid, Request, SECOND, World, is_hostname};

const CREATE_TIME: u64 = 400;
/// With `delay-labels`.
const SLOW_CREATE_TIME: u64 = 20 * SECOND;
const IMPORT_TIME: u64 = 15 * SECOND;
const SHORT_TIME: u64 = 400;
const START_TIME: u64 = 1400;
const LOCK_PATIENCE: u64 = 10 * SECOND;

/// Each option that is modelled, and the privilege that setting it takes.
const OPTIONS: [(&str, &str); 16] = [
    ("agent", "Options"),
    ("bios", "Options"),
    ("boot", "Disk"),
    ("cores", "CPU"),
    ("cpu", "CPU"),
    ("description", "Options"),
    ("ide2", "CDROM"),
    ("memory", "Memory"),
    ("name", "Options"),
    ("net0", "Network"),
    ("onboot", "Options"),
    ("ostype", "Options"),
    ("scsi0", "Disk"),
    ("scsihw", "HWType"),
    ("serial0", "HWType"),
    ("smbios1", "HWType"),
];

pub fn lock_timeout(vmid: u32) -> String {
    format!("can't lock file '/var/lock/qemu-server/lock-{vmid}.conf' - got timeout")
}

/// Fails for a locked VM, and for a digest that is given and is not the configuration's.
pub fn check_unchanged(world: &World, vm: &Vm, digest: Option<&String>) -> Result<(), String> {
    if digest.is_some_and(|digest| *digest != vm.digest(world)) {
        return Err("checksum mismatch (file change by other user?)".into());
    }
    vm.config(world).get("lock").map_or(Ok(()), |lock| Err(format!("VM is locked ({lock})")))
}

fn normalised_tags(text: &str) -> Result<String, Invalid> {
    let mut tags = Vec::from_iter(text.split([';', ',', ' ']).map(str::to_ascii_lowercase));
    let is_tag = |tag: &String| {
        tag.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && tag.chars().all(|c| c.is_ascii_alphanumeric() || "_+.-".contains(c))
    };
    Invalid::unless(tags.iter().all(is_tag), "tags", "invalid format - invalid characters in tag")?;
    tags.sort();
    tags.dedup();
    Ok(tags.join(";"))
}

fn check_drive(world: &World, key: &str, drive: &str) -> Result<(), Error> {
    let (volume, keys) = properties(drive);
    let (storage, name) =
        volume.split_once(':').ok_or_else(|| Error::parameter(key, "invalid format"))?;
    let is_known = |it: &&str| ["media", "import-from", "discard", "iothread"].contains(it);
    Invalid::unless(keys.keys().all(is_known), key, "invalid format - format error")?;
    if name.starts_with("iso/") {
        let is_cd = keys.get("media") == Some(&"cdrom");
        Invalid::unless(is_cd, key, "explicit 'media=cdrom' is required for iso images")?;
        return storage::check(world, storage, "iso", "Datastore.Audit");
    }
    let source = keys.get("import-from").filter(|_| name == "0");
    let source =
        source.ok_or_else(|| Error::parameter(key, "'import-from' requires special syntax"))?;
    if *source != TEMPLATE_DISK
        && IMPORTS.iter().all(|(volid, size)| volid != source || size.is_empty())
    {
        return Err(format!("volume '{source}' does not exist").into());
    }
    storage::check(world, storage, "images", "Datastore.AllocateSpace")
}

/// The request's options, once each is valid and allowed, and its one other parameter.
fn read_options(
    world: &mut World,
    request: &Request,
    other: &str,
) -> Result<(Options, Option<String>), Error> {
    let known = OPTIONS.map(|(name, _)| name).join(" ");
    let mut options = parameters(request, &format!("{known} tags {other}"))?;
    let other = options.remove(other);
    for (key, value) in &mut options {
        let privilege = OPTIONS.iter().find(|(name, _)| name == key).map_or("Options", |it| it.1);
        access::check(world, "/vms", &format!("VM.Config.{privilege}"))?;
        match key.as_str() {
            "name" => Invalid::unless(
                is_hostname(value),
                key,
                "invalid format - value does not look like a valid DNS name",
            )?,
            "cores" | "memory" => Invalid::unless(
                value.parse::<u32>().is_ok_and(|it| it > 0),
                key,
                "type check ('integer') failed",
            )?,
            "tags" if world.has_quirk("tags-restricted") => {
                return Err(Error::Forbidden("/, Sys.Modify".into()));
            }
            "tags" => *value = normalised_tags(value)?,
            "scsi0" | "ide2" => check_drive(world, key, value)?,
            "net0" => {
                let (model, keys) = properties(value);
                Invalid::unless(model == "virtio", key, "invalid format - format error")?;
                let bridge = keys.get("bridge").unwrap_or(&"");
                access::check(world, &format!("/sdn/zones/localnetwork/{bridge}"), "SDN.Use")?;
                *value = value.replacen(model, &format!("{model}={}", guests::new_mac(world)), 1);
            }
            _ => {}
        }
    }
    Ok((options, other))
}

impl Proxmox {
    pub fn add_strangers_vm(&mut self, world: &mut World, vmid: u32, node: &'static str) {
        let vm = guests::guest(world, vmid, node, "database", &[("tags", "prod")]);
        self.guests.add_foreign(world, vm);
    }

    /// The VMID is taken before the reply, and the VM has nothing but its lock until the task ends.
    pub fn create(&mut self, world: &mut World, request: &Request, node: &'static str) -> Reply {
        access::check(world, "/vms", "VM.Allocate")?;
        let (options, given) = read_options(world, request, "vmid")?;
        let vmid = vmid(&given.unwrap_or_default())?;
        if world.has_quirk("vmid-raced") && !std::mem::replace(&mut self.has_raced, true) {
            self.add_strangers_vm(world, vmid, node);
        }
        if let Some(other) = self.with_vmid(vmid).map(|vm| vm.detail.node) {
            return Err(format!(
                "unable to create VM {vmid} - VM {vmid} already exists on node '{other}'"
            )
            .into());
        }
        world.hazard_if(
            !options.contains_key("tags"),
            "A VM was made without tags, so no list shows whose it is.",
        );
        let mut vm = guests::guest(world, vmid, node, options.get("name").map_or("", |it| it), &[]);
        vm.boot(world, 0);
        (vm.labels, vm.ready_at, vm.detail.is_on) = (labels_of(&options), NEVER, false);
        vm.detail.options = Options::from([("lock".into(), "create".into())]);
        self.guests.add(vm);
        let takes = if options.contains_key("scsi0") { IMPORT_TIME } else { CREATE_TIME };
        let takes = if world.switches.labels_late { SLOW_CREATE_TIME } else { takes };
        self.tasks.start(world, (node, "qmcreate", &vmid.to_string()), takes, Work::Create(options))
    }

    /// A `POST` is a task, and a `PUT` is done at once.
    pub fn configure(
        &mut self,
        world: &mut World,
        request: &Request,
        node: &'static str,
        vmid: u32,
    ) -> Reply {
        let (options, digest) = read_options(world, request, "digest")?;
        let vm = self.vm(node, vmid)?;
        if vm.detail.held_until > world.now {
            return Err(lock_timeout(vmid).into());
        }
        check_unchanged(world, vm, digest.as_ref())?;
        world.hazard_if(
            digest.is_none(),
            "A VM was changed without a digest, although its VMID may be another's by then.",
        );
        if request.method == "PUT" {
            self.apply(world, node, vmid, options)?;
            return data(());
        }
        let takes = if options.contains_key("scsi0") { IMPORT_TIME } else { SHORT_TIME };
        self.start_locked(world, (node, "qmconfig", vmid), takes, Work::Configure(options))
    }

    /// Starts a task that waits for the lock on the VM's configuration, and then holds it.
    fn start_locked(
        &mut self,
        world: &mut World,
        (node, kind, vmid): (&'static str, &'static str, u32),
        takes_ms: u64,
        work: Work,
    ) -> Reply {
        let (vm, subject) = (self.vm(node, vmid)?, vmid.to_string());
        vm.touch(world);
        if vm.detail.held_until > world.after(LOCK_PATIENCE) {
            return self.tasks.start(world, (node, kind, &subject), LOCK_PATIENCE, Work::TimeOut);
        }
        let ends_at = vm.detail.held_until.max(world.now) + world.delay(takes_ms);
        vm.detail.held_until = ends_at;
        self.tasks.start_until(world, (node, kind, &subject), ends_at, work)
    }

    pub fn resize(
        &mut self,
        world: &mut World,
        request: &Request,
        node: &'static str,
        vmid: u32,
    ) -> Reply {
        access::check(world, "/vms", "VM.Config.Disk")?;
        let work = Work::Resize(parameters(request, "disk size digest")?);
        self.start_locked(world, (node, "resize", vmid), SHORT_TIME, work)
    }

    pub fn switch(
        &mut self,
        world: &mut World,
        request: &Request,
        node: &'static str,
        vmid: u32,
        on: bool,
    ) -> Reply {
        access::check(world, "/vms", "VM.PowerMgmt")?;
        parameters(request, "")?;
        match on {
            true => self.start_locked(world, (node, "qmstart", vmid), START_TIME, Work::Start),
            false => self.start_locked(world, (node, "qmstop", vmid), SHORT_TIME, Work::Stop),
        }
    }

    pub fn destroy(
        &mut self,
        world: &mut World,
        request: &Request,
        node: &'static str,
        vmid: u32,
    ) -> Reply {
        access::check(world, "/vms", "VM.Allocate")?;
        request.only_params("purge destroy-unreferenced-disks")?;
        let vm = self.vm(node, vmid)?;
        if vm.detail.is_on {
            return Err(format!("VM {vmid} is running - destroy failed").into());
        }
        world.hazard_if(
            request.param("purge") != Some("1"),
            "A VM was destroyed without purge, so backup jobs take in the next VM of its id.",
        );
        self.start_locked(world, (node, "qmdestroy", vmid), START_TIME, Work::Destroy)
    }
}
