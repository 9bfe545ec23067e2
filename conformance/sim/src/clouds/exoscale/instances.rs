//! Instances. Nothing about one is unique, and lists show a new one late.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::api::{Error, Reply, read_reference, read_text, references, uuid};
use super::catalogue::{self, DEFAULT_TYPE, InstanceType, TYPES, Template, UBUNTU};
use super::operations::Effect;
use super::{DEFAULT_GROUP, Exoscale, REGION, SIZE};
use crate::framework::{
    Fields, Invalid, LONG_AGO, Labels, MINUTE, Machine, Request, SECOND, World, ok, reply, rfc3339,
};

const LIST_LAG: u64 = 10 * SECOND;
const ADDRESS_LAG: u64 = 15 * SECOND;
const BOOT_TIME: u64 = 39 * SECOND;
const STOCK_OUT_TIME: u64 = 5 * SECOND;
const DELETE_TIME: u64 = 12 * SECOND;
const EXPUNGE_TIME: u64 = 4 * SECOND;
/// How long a deleted instance shows as `destroyed`, and how long it counts against the quota.
const DESTROYED_TIME: u64 = 20 * SECOND;
const QUOTA_LAG: u64 = 6 * MINUTE;

const CREATE_FIELDS: &str = "name instance-type template disk-size security-groups labels user-data \
    public-ip-assignment auto-start";
/// The documented rule for values has no room for some of Geass's, which then carry this in front.
const ESCAPE: &str = "v+";

pub struct Instance {
    /// As the API holds them. The machine's own are what they stand for.
    pub labels: Labels,
    pub groups: Vec<String>,
    pub networks: Vec<String>,
    pub disk_gb: u64,
    kind: &'static InstanceType,
    template: &'static Template,
}

fn machine(world: &mut World, name: &str, zone: &str, instance: Instance) -> Machine<Instance> {
    let meant = |(key, value): (&String, &String)| {
        (key.clone(), value.strip_prefix(ESCAPE).unwrap_or(value).to_owned())
    };
    Machine {
        labels: instance.labels.iter().map(meant).collect(),
        image: instance.template.name.into(),
        public_ipv4: Some(world.ids.public_ipv4()),
        ..Machine::new(world.ids.uuid(), name, zone, &instance.kind.name(), instance)
    }
}

/// One that has run for a long time.
pub fn old_machine(world: &mut World, name: &str, mut labels: Labels) -> Machine<Instance> {
    for value in labels.values_mut().filter(|it| it.starts_with(|c: char| c.is_ascii_digit())) {
        value.insert_str(0, ESCAPE);
    }
    let (groups, networks) = (vec![DEFAULT_GROUP.into()], Vec::new());
    let instance =
        Instance { labels, groups, networks, disk_gb: 50, kind: DEFAULT_TYPE, template: UBUNTU };
    machine(world, name, REGION, instance)
}

fn state(world: &World, instance: &Machine<Instance>) -> &'static str {
    match instance.gone_at {
        Some(at) if at <= world.now => "destroyed",
        Some(at) if at <= world.after(EXPUNGE_TIME) => "expunging",
        Some(_) => "destroying",
        None if world.now < instance.ready_at => "starting",
        None if instance.fails_to_start => "error",
        None if instance.is_busy(world) => "migrating",
        None => "running",
    }
}

/// An item of a list, which has fewer fields than the instance by itself.
fn summary(world: &World, instance: &Machine<Instance>) -> Value {
    let detail = &instance.detail;
    let assignment = if instance.public_ipv4.is_some() { "inet4" } else { "none" };
    let mut shown = json!({
        "id": instance.id, "name": instance.name, "state": state(world, instance),
        "created-at": rfc3339(instance.created_at), "labels": detail.labels,
        "instance-type": {"id": detail.kind.id()}, "template": {"id": detail.template.id(&instance.region)},
        "security-groups": references(&detail.groups), "private-networks": references(&detail.networks),
        "public-ip-assignment": assignment,
    });
    if let Some(address) = &instance.public_ipv4
        && world.has_passed(instance.created_at, ADDRESS_LAG)
    {
        shown["public-ip"] = json!(address);
    }
    shown
}

fn read_labels(body: &Fields) -> Result<Labels, Invalid> {
    let labels: Labels = body.or_default("labels")?;
    let fits = |value: &String| {
        value.len() <= 128
            && value.starts_with(|c: char| !c.is_ascii_digit())
            && value.chars().all(|c| c.is_ascii_alphanumeric() || "*+!-_?".contains(c))
    };
    Invalid::unless(labels.values().all(fits), "labels", "should be valid label values")?;
    Ok(labels)
}

fn read_user_data(body: &Fields) -> Result<String, Error> {
    let Some(text) = body.optional::<&str>("user-data")? else { return Ok(String::new()) };
    let fits = (1..=32768).contains(&text.len());
    Invalid::unless(fits, "user-data", "should be between 1 and 32768 characters")?;
    let bytes = BASE64_STANDARD.decode(text).map_err(|_| Error::new(400, "bad request"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Exoscale {
    /// The instances of the request's zone, with those that were deleted a moment ago.
    fn shown<'a>(&'a self, world: &'a World) -> impl Iterator<Item = &'a Machine<Instance>> {
        let lately = self.deleted_within(world, DESTROYED_TIME);
        self.instances.iter().chain(lately).filter(|it| it.region == self.zone)
    }

    fn deleted_within<'a>(
        &'a self,
        world: &'a World,
        ms: u64,
    ) -> impl Iterator<Item = &'a Machine<Instance>> {
        self.deleted.iter().filter(move |it| !world.has_passed(it.gone_at.unwrap_or_default(), ms))
    }

    pub fn instance(&self, id: &str) -> Result<&Machine<Instance>, Error> {
        let instance = self.instances.get(uuid(id)?).filter(|it| it.region == self.zone);
        instance.ok_or_else(Error::not_found)
    }

    pub fn get_instance(&self, world: &World, id: &str) -> Reply {
        let id = uuid(id)?;
        let instance = self.shown(world).find(|it| it.id == id).ok_or_else(Error::not_found)?;
        let mut shown = summary(world, instance);
        shown["disk-size"] = json!(instance.detail.disk_gb);
        shown["block-storage-volumes"] = json!([]);
        if !instance.user_data.is_empty() {
            shown["user-data"] = json!(BASE64_STANDARD.encode(&instance.user_data));
        }
        ok(shown)
    }

    /// The syntax of the `labels` filter is not documented, so it is refused.
    pub fn list_instances(&self, world: &World, request: &Request) -> Reply {
        request.only_params("")?;
        let listed = self.shown(world).filter(|it| {
            world.has_passed(it.created_at, LIST_LAG) && !world.switches.hidden_from_lists
        });
        reply(200, "instances", listed.map(|it| summary(world, it)).collect())
    }

    /// How many instances count against the quota, and the quota.
    pub fn usage(&self, world: &World) -> (usize, usize) {
        // Planted and populated instances do not count, so that they can be any number.
        let counted = self.instances.iter().chain(self.deleted_within(world, QUOTA_LAG));
        let usage = counted.filter(|it| it.created_at != LONG_AGO).count();
        let limit = if world.has_quirk("new-account") { 4 } else { 2000 };
        (usage, if world.switches.quota { usage } else { limit })
    }

    fn read_instance(&self, body: &Fields) -> Result<Instance, Error> {
        let kind = read_reference(body, "instance-type")?;
        let kind = TYPES.iter().find(|it| it.id() == kind).ok_or_else(Error::not_found)?;
        Invalid::unless(kind.zones.contains(&self.zone), "instance-type", "is not in this zone")?;
        if !kind.authorized {
            return Err(Error::new(403, "Forbidden"));
        }
        let template = catalogue::template(self.zone, read_reference(body, "template")?)?;
        let disk_gb: u64 = body.required("disk-size")?;
        let fits = (10..=51200).contains(&disk_gb);
        Invalid::unless(fits, "disk-size", "should be an Integer between 10 51200")?;
        Invalid::unless(disk_gb >= template.gib, "disk-size", "is smaller than the template")?;
        let mut groups = Vec::new();
        for group in body.objects("security-groups", "id")? {
            groups.push(self.group(group.required("id")?)?.id.clone());
        }
        if groups.is_empty() {
            groups.push(DEFAULT_GROUP.into());
        }
        let (labels, networks) = (read_labels(body)?, Vec::new());
        Ok(Instance { labels, groups, networks, disk_gb, kind, template })
    }

    pub fn create_instance(&mut self, world: &mut World, request: &Request) -> Reply {
        let body = request.fields(CREATE_FIELDS)?;
        let (name, user_data) = (read_text(&body, "name")?, read_user_data(&body)?);
        let assignment = body.choice("public-ip-assignment", "inet4 dual none", Some("inet4"))?;
        let detail = self.read_instance(&body)?;
        let (usage, limit) = self.usage(world);
        if usage >= limit {
            return Err(Error::new(409, "Usage of resource 'instance' has been exceeded"));
        }
        world.hazard_if(assignment == "dual", "An instance was made with IPv6.");
        world.hazard_if(detail.template.is_stale, "An instance was made from an outdated build.");
        world.hazard_if(
            body.optional("auto-start")? == Some(false),
            "An instance was made switched off, and its disk bills.",
        );
        world.hazard_if(
            detail.groups.iter().any(|group| group == DEFAULT_GROUP),
            "An instance was put in the default security group.",
        );

        let is_short = world.switches.stock_out && detail.kind.name() == SIZE;
        let takes = if is_short { STOCK_OUT_TIME } else { BOOT_TIME };
        let mut instance = Machine { user_data, ..machine(world, name, self.zone, detail) };
        instance.public_ipv4.take_if(|_| assignment == "none");
        instance.boot(world, takes);
        instance.fails_to_start |= is_short;
        let effect = match (is_short, instance.fails_to_start) {
            (true, _) => {
                Effect::Fail { reason: "unavailable", message: "Unable to place the instance" }
            }
            (_, true) => Effect::Fail { reason: "fault", message: "Unable to start the instance" },
            _ => Effect::None,
        };
        let id = instance.id.clone();
        self.instances.add(instance);
        self.operations.start(world, self.zone, ("instance", &id), takes, effect)
    }

    pub fn delete_instance(&mut self, world: &mut World, id: &str) -> Reply {
        let instance = self.instance(id)?;
        if world.now < instance.ready_at || instance.is_busy(world) || instance.gone_at.is_some() {
            return Err(Error::new(409, "Conflict"));
        }
        if world.has_quirk("protected") {
            let effect = Effect::Fail { reason: "forbidden", message: "The instance is protected" };
            return self.operations.start(world, self.zone, ("instance", id), SECOND / 4, effect);
        }
        self.instances.get_mut(id).ok_or_else(Error::not_found)?.delete(world, DELETE_TIME);
        self.operations.start(world, self.zone, ("instance", id), DELETE_TIME, Effect::None)
    }
}
