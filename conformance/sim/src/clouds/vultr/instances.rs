//! Instances. A new one answers 404 and cannot be deleted; a deleted one may answer 400.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::api::{Error, Reply, date, listing};
use super::catalogue::{self, DEFAULT_PLAN, PLANS, Plan, SYSTEMS, System, UBUNTU};
use super::{REGION, Vultr};
use crate::framework::{
    Fields, Invalid, LONG_AGO, Machine, Request, SECOND, World, empty_reply, labels_from_tags,
    reply,
};

const GET_LAG: u64 = 12 * SECOND;
const ACTIVE_TIME: u64 = 35 * SECOND;
const BOOT_TIME: u64 = 60 * SECOND;
const DELETE_TIME: u64 = 2 * SECOND;
/// How long a deleted instance still counts against the limit.
const LIMIT_LAG: u64 = 10 * SECOND;
const INSTANCE_LIMIT: usize = 500;

const CREATE_FIELDS: &str = "region plan os_id label hostname tags user_data firewall_group_id backups \
    enable_ipv6 disable_public_ipv4 enable_vpc sshkey_id ddos_protection activation_email user_scheme";

pub struct Instance {
    pub tags: Vec<String>,
    /// The firewall group's id, or empty.
    pub group: String,
    hostname: String,
    plan: &'static Plan,
    system: System,
    region: &'static str,
}

impl Instance {
    pub fn new(tags: Vec<String>) -> Instance {
        let (group, hostname) = (String::new(), "vultr.guest".into());
        Instance { tags, group, hostname, plan: DEFAULT_PLAN, system: UBUNTU, region: REGION }
    }
}

pub fn machine(world: &mut World, label: &str, instance: Instance) -> Machine<Instance> {
    Machine {
        labels: labels_from_tags(&instance.tags, '='),
        image: instance.system.1.into(),
        public_ipv4: Some(world.ids.public_ipv4()),
        ..Machine::new(world.ids.uuid(), label, instance.region, instance.plan.id, instance)
    }
}

fn is_active(world: &World, instance: &Machine<Instance>) -> bool {
    world.has_passed(instance.created_at, ACTIVE_TIME)
}

fn show(world: &World, instance: &Machine<Instance>) -> Value {
    let (detail, active) = (&instance.detail, is_active(world, instance));
    let booted = world.now >= instance.ready_at;
    let server_status = match (active, booted) {
        _ if instance.is_busy(world) => "locked",
        (false, _) => "none",
        (true, false) => "installingbooting",
        (true, true) => "ok",
    };
    let kvm = format!(
        "https://my.vultr.com/subs/vps/novnc/api.php?data=FakeRootPwConsole{}",
        instance.id
    );
    json!({
        "id": instance.id, "label": instance.name, "hostname": detail.hostname, "tags": detail.tags, "tag": "",
        "region": instance.region, "plan": instance.size, "os": detail.system.1, "os_id": detail.system.0,
        "ram": detail.plan.ram_mb, "vcpu_count": detail.plan.vcpus,
        "disk": if active { detail.plan.disk_gb } else { 0 },
        "status": if active { "active" } else { "pending" }, "server_status": server_status,
        "power_status": if booted && instance.fails_to_start { "stopped" } else { "running" },
        "main_ip": instance.public_ipv4.as_deref().filter(|_| active).unwrap_or("0.0.0.0"),
        "internal_ip": instance.private_ipv4.as_deref().filter(|_| active).unwrap_or_default(),
        "netmask_v4": if active { "255.255.254.0" } else { "" }, "gateway_v4": "0.0.0.0",
        "v6_main_ip": "", "v6_network": "", "v6_network_size": 0, "allowed_bandwidth": 1,
        "kvm": if active { kvm.as_str() } else { "" }, "app_id": 0, "image_id": "", "features": [],
        "firewall_group_id": detail.group, "date_created": date(instance.created_at), "user_scheme": "root",
    })
}

fn read_tags(body: &Fields) -> Result<Option<Vec<String>>, Invalid> {
    let tags: Option<Vec<String>> = body.optional("tags")?;
    Invalid::unless(tags.as_ref().is_none_or(|tags| tags.len() <= 50), "tags", "are too many")?;
    Ok(tags)
}

fn read_user_data(body: &Fields) -> Result<String, Invalid> {
    let bytes = BASE64_STANDARD.decode(body.or_default::<&str>("user_data")?);
    let bytes = bytes.map_err(|_| Invalid::new("user_data", "must be base64 encoded"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn note_hazards(world: &mut World, body: &Fields, user_data: &str) -> Result<(), Invalid> {
    let backups = body.choice("backups", "enabled disabled", Some("disabled"))? == "enabled";
    world.hazard_if(backups, "An instance was made with backups, which bill.");
    world.hazard_if(
        body.or_default("ddos_protection")?,
        "An instance was made with DDoS protection, which bills.",
    );
    world.hazard_if(body.or_default("enable_ipv6")?, "An instance was made with IPv6.");
    world.hazard_if(
        body.or_default("activation_email")?,
        "An instance was made with an activation email.",
    );
    world.hazard_if(
        !user_data.contains("ufw"),
        "An instance's user data leaves ufw on, which lets in only TCP 22.",
    );
    world.hazard_if(
        !user_data.contains("linuxuser"),
        "An instance's user data leaves the vendor's second login, linuxuser, in place.",
    );
    Ok(())
}

impl Vultr {
    fn instance(&self, world: &World, id: &str) -> Result<&Machine<Instance>, Error> {
        let instance = self.instances.get(id).filter(|it| world.has_passed(it.created_at, GET_LAG));
        match instance.ok_or_else(|| self.missing(id))? {
            Machine { gone_at: Some(_), .. } => {
                Err(Error::new(400, "Server is pending destruction"))
            }
            instance => Ok(instance),
        }
    }

    /// The vendor has been seen to answer either way for a deleted instance, so half of them get each.
    fn missing(&self, id: &str) -> Error {
        if id >= "8" && self.deleted.iter().any(|(deleted, _)| deleted == id) {
            return Error::new(400, "invalid instance ID");
        }
        Error::new(404, "instance not found")
    }

    fn read_group(&self, body: &Fields) -> Result<Option<String>, Error> {
        let group: Option<String> = body.optional("firewall_group_id")?;
        if group.as_ref().is_some_and(|id| !id.is_empty() && self.group(id).is_err()) {
            return Err(Error::new(400, "Invalid firewall group ID."));
        }
        Ok(group)
    }

    fn check_limits(&self, world: &World) -> Result<(), Error> {
        let lingering = self.deleted.iter().filter(|(_, at)| !world.has_passed(*at, LIMIT_LAG));
        // Planted and populated instances do not count, so that they can be any number.
        let made = self.instances.iter().filter(|it| it.created_at != LONG_AGO);
        let counted = made.count() + lingering.count();
        let limit = if world.switches.quota || counted >= INSTANCE_LIMIT {
            "number of active instances"
        } else if world.has_quirk("monthly-fee-limit") {
            "monthly fee limit"
        } else {
            return Ok(());
        };
        Err(Error::new(
            400,
            &format!("Server add failed: You have reached the maximum {limit} for this account."),
        ))
    }

    pub fn get_instance(&self, world: &World, id: &str) -> Reply {
        reply(200, "instance", show(world, self.instance(world, id)?))
    }

    pub fn get_instance_part(
        &self,
        world: &World,
        request: &Request,
        id: &str,
        part: &str,
    ) -> Reply {
        let instance = self.instance(world, id)?;
        match part {
            "ipv4" => listing(
                world,
                request,
                ("ipv4s", "public_network"),
                &instance.public_ipv4,
                |ip| json!({"ip": ip, "netmask": "255.255.254.0", "type": "main_ip", "reverse": ""}),
            ),
            "vpcs" => listing(
                world,
                request,
                ("vpcs", ""),
                &instance.private_ipv4,
                |ip| json!({"id": "775e26b3-f67d-46b7-87ed-1a0457fb3a5e", "ip_address": ip}),
            ),
            _ => reply(
                200,
                "user_data",
                json!({"data": BASE64_STANDARD.encode(&instance.user_data)}),
            ),
        }
    }

    pub fn list_instances(&self, world: &World, request: &Request) -> Reply {
        Invalid::unless(request.params("tag").len() <= 1, "tag", "takes one tag")?;
        let tag = request.param("tag");
        let instances = self.instances.iter().filter(|it| {
            tag.is_none_or(|tag| it.detail.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)))
                && request.admits("label", &it.name)
                && request.admits("region", &it.region)
                && request.admits("hostname", &it.detail.hostname)
                && request.admits("firewall_group_id", &it.detail.group)
        });
        let list = ("instances", "tag label region hostname firewall_group_id");
        listing(world, request, list, instances, |instance| show(world, instance))
    }

    pub fn create_instance(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields(CREATE_FIELDS)?;
        let region = catalogue::region(body.required("region")?)?;
        let (plan, os_id): (&str, u64) = (body.required("plan")?, body.required("os_id")?);
        let plan = PLANS
            .iter()
            .find(|it| it.id == plan)
            .ok_or_else(|| Error::new(400, "Invalid plan chosen."))?;
        let system = SYSTEMS
            .into_iter()
            .find(|it| it.0 == os_id)
            .ok_or_else(|| Error::new(400, "Invalid os_id."))?;
        Invalid::unless(
            body.or_default::<Vec<&str>>("sshkey_id")?.is_empty(),
            "sshkey_id",
            "is not a key of this account",
        )?;
        body.choice("user_scheme", "root limited", Some("root"))?;
        let label: &str = body.or_default("label")?;
        let hostname = body.optional("hostname")?.unwrap_or(label).to_owned();
        let (tags, group) =
            (read_tags(&body)?.unwrap_or_default(), self.read_group(&body)?.unwrap_or_default());
        let user_data = read_user_data(&body)?;
        let ipv6_only = plan.id.ends_with("-v6") || body.or_default("disable_public_ipv4")?;
        let in_vpc: bool = body.or_default("enable_vpc")?;
        self.check_limits(world)?;
        if !plan.is_in_stock(world, region) {
            return Err(Error::new(400, "Plan is not available in the selected region."));
        }
        note_hazards(world, &body, &user_data)?;

        let detail = Instance { tags, group, hostname, plan, system, region };
        let mut instance = Machine { user_data, ..machine(world, label, detail) };
        instance.public_ipv4.take_if(|_| ipv6_only);
        instance.private_ipv4 = in_vpc.then(|| world.ids.private_ipv4());
        instance.boot(world, BOOT_TIME);
        let mut shown = show(world, &instance);
        shown["default_password"] = json!(world.ids.root_password());
        self.instances.add(instance);
        reply(202, "instance", shown)
    }

    pub fn update_instance(&mut self, world: &mut World, request: &Request, id: &str) -> Reply {
        let body = request.fields("label tags firewall_group_id")?;
        let (label, tags, group) =
            (body.optional("label")?, read_tags(&body)?, self.read_group(&body)?);
        if self.instance(world, id)?.is_busy(world) {
            return Err(Error::new(400, "Server is currently locked"));
        }
        let missing = self.missing(id);
        let instance = self.instances.get_mut(id).ok_or(missing)?;
        if let Some(tags) = tags {
            instance.labels = labels_from_tags(&tags, '=');
            instance.detail.tags = tags;
        }
        instance.name = label.unwrap_or_else(|| instance.name.clone());
        instance.detail.group = group.unwrap_or_else(|| instance.detail.group.clone());
        instance.touch(world);
        reply(202, "instance", show(world, instance))
    }

    pub fn delete_instance(&mut self, world: &mut World, id: &str) -> Reply {
        let missing = self.missing(id);
        let instance = self.instances.get_mut(id).ok_or(missing)?;
        let refusal = if !is_active(world, instance) {
            "This subscription is not currently active, you cannot destroy it."
        } else if instance.is_busy(world) {
            "Server is currently locked"
        } else {
            instance.delete(world, DELETE_TIME);
            return Ok(empty_reply(204));
        };
        Err(Error::new(500, &format!("Unable to destroy server: {refusal}")))
    }
}
