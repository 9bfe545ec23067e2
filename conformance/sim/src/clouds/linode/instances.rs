//! Linodes. A label is unique in the account, which is the only guard against a duplicate.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::api::{Error, Reply, date, page};
use super::catalogue::{DEFAULT_TYPE, IMAGES, REGIONS, Type, WITHOUT_METADATA};
use super::filter::Filter;
use super::{Linode, REGION, names};
use crate::framework::{Fields, Invalid, Labels, Machine, Request, SECOND, World, ok};

const PROVISION_TIME: u64 = 40 * SECOND;
const BOOT_TIME: u64 = 60 * SECOND;
const RESTART_TIME: u64 = 20 * SECOND;
const DELETE_TIME: u64 = 3 * SECOND;

const CREATE_FIELDS: &str = "region type image label tags root_pass authorized_keys authorized_users \
    metadata firewall_id interface_generation interfaces booted backups_enabled private_ip group \
    swap_size disk_encryption";

const NO_CAPACITY: &str = "The Linode plan you chose is not currently available in the selected \
    region. Please select another region or plan type, or contact Support for assistance.";
const OVER_LIMIT: &str = "You've reached a limit for the number of active services on your account. \
    Please contact Support to request an increase and provide the total number of services you may need.";

pub struct Instance {
    pub tags: Vec<String>,
    pub firewalls: Vec<u64>,
    /// Whether it has configuration interfaces, and not Linode interfaces.
    pub legacy: bool,
    plan: &'static Type,
    backups: bool,
}

fn machine(world: &mut World, label: &str, region: &str, instance: Instance) -> Machine<Instance> {
    Machine {
        labels: names::labels(&instance.tags),
        image: IMAGES[0].into(),
        public_ipv4: Some(world.ids.public_ipv4()),
        ..Machine::new(world.ids.number(), label, region, instance.plan.id, instance)
    }
}

/// A running Linode that no request made.
pub fn established(world: &mut World, label: &str, labels: &Labels) -> Machine<Instance> {
    let tags = names::tags(labels);
    machine(
        world,
        label,
        REGION,
        Instance { tags, firewalls: vec![], legacy: true, plan: DEFAULT_TYPE, backups: false },
    )
}

fn status(world: &World, instance: &Machine<Instance>) -> &'static str {
    if instance.gone_at.is_some() {
        "deleting"
    } else if instance.is_running(world) {
        "running"
    } else if world.now >= instance.ready_at {
        "offline"
    } else if world.has_passed(instance.created_at, PROVISION_TIME) {
        "booting"
    } else {
        "provisioning"
    }
}

fn show(world: &World, instance: &Machine<Instance>) -> Value {
    let detail = &instance.detail;
    // One flat list, in which nothing says which address is public.
    let ipv4: Vec<_> = instance.private_ipv4.iter().chain(&instance.public_ipv4).collect();
    json!({
        "id": instance.number(), "label": instance.name, "status": status(world, instance), "group": "",
        "created": date(instance.created_at), "updated": date(instance.created_at),
        "type": instance.size, "region": instance.region, "image": instance.image, "tags": detail.tags,
        "ipv4": ipv4, "ipv6": format!("2001:db8::{:x}/128", instance.number() % 0x10000),
        "specs": detail.plan.specs(), "backups": {"enabled": detail.backups, "available": false},
        "hypervisor": "kvm", "watchdog_enabled": true, "has_user_data": !instance.user_data.is_empty(),
        "placement_group": null, "lke_cluster_id": null, "capabilities": [],
        "interface_generation": if detail.legacy { "legacy_config" } else { "linode" },
    })
}

fn check_login(body: &Fields) -> Result<(), Invalid> {
    let keys: Vec<&str> = body.or_default("authorized_keys")?;
    let is_key = |key: &&str| key.split(' ').nth(1).is_some() && !key.contains('\n');
    Invalid::unless(
        keys.iter().all(is_key),
        "authorized_keys",
        "SSH Key must be one line, with its type",
    )?;
    let users: Vec<&str> = body.or_default("authorized_users")?;
    let Some(password) = body.optional::<&str>("root_pass")? else {
        let problem = "Must provide valid root_pass, authorized_keys, or authorized_users";
        return Invalid::unless(!keys.is_empty() || !users.is_empty(), "", problem);
    };
    Invalid::unless(
        (7..=128).contains(&password.len()),
        "root_pass",
        "Length must be 7-128 characters",
    )?;
    let kinds = [
        char::is_ascii_lowercase,
        char::is_ascii_uppercase,
        char::is_ascii_digit,
        char::is_ascii_punctuation,
    ];
    let kinds = kinds.iter().filter(|kind| password.chars().any(|c| kind(&c))).count();
    Invalid::unless(
        password.len() >= 11 && kinds >= 2,
        "root_pass",
        "Password does not meet strength requirement",
    )
}

fn read_user_data(body: &Fields, region: &str) -> Result<String, Invalid> {
    let Some(metadata) = body.object("metadata", "user_data")? else { return Ok(String::new()) };
    let problem = "The Metadata service is not currently available in this datacenter.";
    Invalid::unless(region != WITHOUT_METADATA, "metadata", problem)?;
    let bytes = BASE64_STANDARD.decode(metadata.or_default::<&str>("user_data")?);
    let bytes = bytes.map_err(|_| Invalid::new("metadata.user_data", "Must be base64 encoded"))?;
    Invalid::unless(
        bytes.len() <= 16384,
        "metadata.user_data",
        "Must be at most 16384 bytes when decoded",
    )?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

struct Networking {
    legacy: bool,
    public: bool,
    private: bool,
    firewall: Option<u64>,
}

fn read_networking(world: &World, body: &Fields) -> Result<Networking, Invalid> {
    let (firewall, private) = (body.optional("firewall_id")?, body.or_default("private_ip")?);
    if body.choice("interface_generation", "legacy_config linode", Some("linode"))?
        == "legacy_config"
    {
        let problem = "This account's settings allow only Linode interfaces for new Linodes";
        Invalid::unless(
            !world.has_quirk("linode-interfaces-only"),
            "interface_generation",
            problem,
        )?;
        body.objects("interfaces", "purpose label ipam_address primary")?;
        return Ok(Networking { legacy: true, public: true, private, firewall });
    }
    Invalid::unless(
        firewall.is_none(),
        "firewall_id",
        "Give a Linode interface's firewall in interfaces",
    )?;
    Invalid::unless(!private, "private_ip", "Linode interfaces do not support a private IP")?;
    let interfaces = body.objects("interfaces", "firewall_id public default_route")?;
    let public = interfaces.iter().find(|interface| interface.has("public"));
    let firewall = public.map(|interface| interface.optional("firewall_id")).transpose()?.flatten();
    Ok(Networking { legacy: false, public: public.is_some(), private, firewall })
}

impl Linode {
    pub fn instance(&self, id: &str) -> Result<&Machine<Instance>, Error> {
        self.instances.get(id).ok_or_else(Error::not_found)
    }

    fn idle_instance(&mut self, world: &World, id: &str) -> Result<&mut Machine<Instance>, Error> {
        let instance = self.instances.get_mut(id).ok_or_else(Error::not_found)?;
        if instance.is_busy(world) { Err(Error::new(400, "Linode busy.")) } else { Ok(instance) }
    }

    fn check_instance_label(&self, label: &str) -> Result<(), Invalid> {
        names::check_label(label, 64)?;
        let taken = self.instances.iter().any(|it| it.name.eq_ignore_ascii_case(label));
        Invalid::unless(!taken, "label", "Label must be unique among your linodes")
    }

    pub fn get_instance(&self, world: &World, id: &str) -> Reply {
        ok(show(world, self.instance(id)?))
    }

    pub fn get_ips(&self, id: &str) -> Reply {
        let instance = self.instance(id)?;
        let show = |address: &Option<String>, public: bool| -> Vec<Value> {
            let show = |it| json!({"address": it, "public": public, "type": "ipv4", "linode_id": instance.number(), "region": instance.region});
            address.iter().map(show).collect()
        };
        let (public, private) =
            (show(&instance.public_ipv4, true), show(&instance.private_ipv4, false));
        ok(
            json!({"ipv4": {"public": public, "private": private, "shared": [], "reserved": [], "vpc": []}}),
        )
    }

    pub fn list_instances(&self, world: &World, request: &Request) -> Reply {
        let filter = Filter::of(request, "id label region tags")?;
        let instances = self.instances.iter().filter(|it| {
            filter.matches(&json!({"id": it.number(), "label": it.name, "region": it.region, "tags": it.detail.tags}))
        });
        page(world, request, instances, |instance| show(world, instance))
    }

    pub fn create_instance(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields(CREATE_FIELDS)?;
        let (region, image): (&str, &str) = (body.required("region")?, body.required("image")?);
        Invalid::unless(REGIONS.contains(&region), "region", "is not valid")?;
        Invalid::unless(IMAGES.contains(&image), "image", "is not valid")?;
        let plan = Type::find(body.required("type")?)
            .ok_or_else(|| Invalid::new("type", "A valid plan type by that ID was not found"))?;
        let tags = names::read_tags(&body)?.unwrap_or_default();
        let user_data = read_user_data(&body, region)?;
        check_login(&body)?;
        let Networking { legacy, public, private, firewall } = read_networking(world, &body)?;
        let known = firewall.is_none_or(|id| self.firewalls.iter().any(|it| it.id == id));
        Invalid::unless(known, "firewall_id", "Firewall not found")?;
        let booted = body.optional("booted")?.unwrap_or(true);
        let asks_for_backups: bool = body.or_default("backups_enabled")?;
        let label =
            body.optional("label")?.unwrap_or_else(|| format!("linode{}", world.ids.number()));
        self.check_instance_label(&label)?;
        if world.has_quirk("restricted-user") && !tags.is_empty() {
            return Err(Error::new(403, "Unauthorized"));
        }
        if world.switches.quota {
            return Err(Error::new(400, OVER_LIMIT));
        }
        if !plan.can_be_had(world, region) {
            return Err(Error::new(403, NO_CAPACITY));
        }

        world.hazard_if(asks_for_backups, "A Linode was made with backups, which bill.");
        let backups = asks_for_backups || world.has_quirk("account-backups");
        let detail =
            Instance { tags, firewalls: firewall.into_iter().collect(), legacy, plan, backups };
        let mut instance =
            Machine { user_data, image: image.into(), ..machine(world, &label, region, detail) };
        instance.public_ipv4.take_if(|_| !public);
        instance.private_ipv4 =
            private.then(|| world.ids.private_ipv4().replacen("10.0.0.", "192.168.128.", 1));
        instance.boot(world, BOOT_TIME);
        instance.fails_to_start |= !booted;
        let shown = show(world, &instance);
        self.instances.add(instance);
        ok(shown)
    }

    pub fn update_instance(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        let body = request.fields("label tags")?;
        let (label, tags) = (body.optional::<String>("label")?, names::read_tags(&body)?);
        if let Some(label) = &label
            && *label != self.instance(id)?.name
        {
            self.check_instance_label(label)?;
        }
        let instance = self.idle_instance(world, id)?;
        instance.name = label.unwrap_or_else(|| instance.name.clone());
        if let Some(tags) = tags {
            instance.labels = names::labels(&tags);
            instance.detail.tags = tags;
        }
        instance.touch(world);
        ok(show(world, instance))
    }

    pub fn boot_instance(&mut self, world: &mut World, id: &str) -> Reply {
        let instance = self.idle_instance(world, id)?;
        if status(world, instance) != "offline" {
            return Err(Error::new(400, "Linode busy."));
        }
        instance.fails_to_start = false;
        instance.ready_at = world.after(RESTART_TIME);
        instance.touch(world);
        ok(json!({}))
    }

    pub fn delete_instance(&mut self, world: &mut World, id: &str) -> Reply {
        self.idle_instance(world, id)?.delete(world, DELETE_TIME);
        ok(json!({}))
    }
}
