//! Instances once they are launched.

use std::net::Ipv4Addr;

use super::api::{Call, is_managed, tag_set};
use super::catalogue::{Image, InstanceType, Subnet, check_id};
use super::error::{Answer, Fault};
use super::xml::Xml;
use super::{ACCOUNT, Aws};
use crate::framework::{Bill, Labels, MINUTE, Machine, NODE, SECOND, World, format_time};

/// How long a new instance is unknown to every call but a repeated launch.
const LAG: u64 = 25 * SECOND;
/// Under `delay-labels`.
const TAG_LAG: u64 = 50 * SECOND;
const SHUTDOWN: u64 = 45 * SECOND;
const SPOT_NOTICE: u64 = 2 * MINUTE;
const LISTED_WHEN_TERMINATED: u64 = 60 * MINUTE;

pub const USER_SHUTDOWN: &str = "Client.UserInitiatedShutdown: User initiated shutdown";
pub const SPOT_TERMINATION: &str = "Server.SpotInstanceTermination: Spot instance termination";
/// Successive late failures take turns.
const LATE_FAILURES: [&str; 2] = [
    "Server.InsufficientInstanceCapacity: Insufficient capacity to satisfy instance request",
    "Client.VolumeLimitExceeded: Volume limit exceeded",
];

pub struct Instance {
    pub position: u64,
    pub instance_type: &'static InstanceType,
    pub image: &'static Image,
    pub subnet: Subnet,
    /// Ids and names.
    pub groups: Vec<(String, String)>,
    pub volume: Volume,
    pub client_token: String,
    pub spot: bool,
    /// When its two minutes of notice began.
    pub interrupted_at: Option<u64>,
    pub protected: bool,
    pub state_reason: Option<&'static str>,
}

pub struct Volume {
    pub size_gb: u32,
    pub goes_with_instance: bool,
    pub tags: Labels,
}

impl Volume {
    /// As the images describe it.
    pub const ROOT: Volume = Volume { size_gb: 8, goes_with_instance: true, tags: Labels::new() };
}

impl Instance {
    pub fn new(
        world: &mut World,
        instance_type: &'static InstanceType,
        image: &'static Image,
        subnet: Subnet,
    ) -> Instance {
        Instance {
            position: world.ids.number(),
            instance_type,
            image,
            subnet,
            groups: Vec::new(),
            volume: Volume::ROOT,
            client_token: String::new(),
            spot: false,
            interrupted_at: None,
            protected: false,
            state_reason: None,
        }
    }
}

impl Aws {
    pub fn new_machine(
        &mut self,
        world: &mut World,
        region: &str,
        tags: Labels,
        detail: Instance,
    ) -> Machine<Instance> {
        self.launched += 1;
        let [a, b, c] = detail.subnet.network;
        let address = Ipv4Addr::new(a, b, c, 4).to_bits() + self.launched % 4000;
        let id = format!("i-0{}", world.ids.hex(16));
        let name = tags.get(NODE).cloned().unwrap_or_default();
        Machine {
            labels: tags,
            image: detail.image.id(region),
            private_ipv4: Some(Ipv4Addr::from_bits(address).to_string()),
            ..Machine::new(id, &name, region, detail.instance_type.name, detail)
        }
    }

    pub fn settle_instances(&mut self, world: &mut World) {
        for machine in self.instances.iter_mut() {
            let notice_ends = machine.detail.interrupted_at.map(|at| at + world.delay(SPOT_NOTICE));
            if notice_ends.is_some_and(|end| end <= world.now) && machine.gone_at.is_none() {
                (machine.gone_at, machine.detail.state_reason) =
                    (notice_ends, Some(SPOT_TERMINATION));
            }
            if machine.fails_to_start && machine.ready_at <= world.now && machine.gone_at.is_none()
            {
                machine.gone_at = Some(machine.ready_at);
                machine.detail.state_reason = Some(LATE_FAILURES[self.late_failures % 2]);
                self.late_failures += 1;
            }
        }
        for machine in self.instances.sweep(world) {
            let volume = &machine.detail.volume;
            if !volume.goes_with_instance {
                self.loose_volumes.push((part_id("vol", &machine), volume.tags.clone()));
            }
            self.terminated.push(machine);
        }
        // Not cut at the quick pace: a caller must be able to read why an instance ended.
        let is_listed = |at: u64| world.now < at + LISTED_WHEN_TERMINATED;
        self.terminated.retain(|machine| machine.gone_at.is_some_and(is_listed));
    }

    pub fn volume_bills(&self) -> impl Iterator<Item = Bill> {
        self.loose_volumes.iter().map(|(id, tags)| Bill::labelled("disk", id, tags))
    }

    pub fn visible(&self, call: &Call) -> Vec<&Machine<Instance>> {
        let mut all: Vec<_> = (self.instances.iter().chain(&self.terminated))
            .filter(|it| it.region == call.region && call.world.has_passed(it.created_at, LAG))
            .collect();
        all.sort_by_key(|machine| machine.detail.position);
        all
    }

    /// One unknown id fails the whole call.
    fn named(&self, call: &Call) -> Answer<Vec<&Machine<Instance>>> {
        let visible = self.visible(call);
        let find = |id: &str| {
            check_id("i", id, "InvalidInstanceID.Malformed")?;
            visible.iter().copied().find(|machine| machine.id == id).ok_or_else(|| {
                let message = format!("The instance ID '{id}' does not exist");
                Fault::bad("InvalidInstanceID.NotFound", message)
            })
        };
        call.params.strings("InstanceId").into_iter().map(find).collect()
    }

    pub fn describe_instances(&self, call: &Call) -> Answer {
        call.params.only("InstanceId.N Filter.N.Name Filter.N.Value.N MaxResults NextToken")?;
        let filters = call.params.filters(
            "instance-id instance-state-name client-token instance-type image-id subnet-id vpc-id \
             availability-zone instance.group-id tag: tag-key",
        )?;
        let passes = |machine: &Machine<Instance>| {
            filters
                .pass(shown_tags(call.world, machine), |filter| field(call.world, machine, filter))
        };
        let show = |machine| reservation(call.world, machine);
        if call.params.get("InstanceId.1").is_none() {
            let all = self.visible(call).into_iter().filter(|machine| passes(machine));
            let all = all.map(|machine| (machine.detail.position, machine));
            return call.page("reservationSet", all, (1000, Some(4)), show);
        }
        if call.params.get("MaxResults").is_some() {
            let message = "The parameter instancesSet cannot be used with the parameter maxResults";
            return Err(Fault::bad("InvalidParameterCombination", message));
        }
        let named = self.named(call)?.into_iter().filter(|machine| passes(machine));
        Ok(Xml::new().items("reservationSet", named.map(show)))
    }

    pub fn terminate_instances(&mut self, call: &mut Call) -> Answer {
        call.params.only("InstanceId.N Force SkipOsShutdown")?;
        call.params.require("InstanceId.1")?;
        let named = self.named(call)?;
        let any_foreign = named.iter().any(|machine| machine.is_foreign(call.world));
        call.world.hazard_if(any_foreign, "A request tried to terminate somebody else's instance.");
        call.authorize_write(named.iter().all(|machine| is_managed(&machine.labels)))?;
        if let Some(machine) = named.iter().find(|machine| machine.detail.protected) {
            let message = format!(
                "The instance '{}' may not be terminated. Modify its 'disableApiTermination' \
                 instance attribute and try again.",
                machine.id
            );
            return Err(Fault::bad("OperationNotPermitted", message));
        }
        let before: Vec<_> =
            named.iter().map(|it| (it.id.clone(), state(call.world, it))).collect();
        let changes = before.into_iter().map(|(id, previous)| {
            let current = self.instances.get_mut(&id).map_or(previous, |machine| {
                machine.delete(call.world, SHUTDOWN);
                machine.detail.state_reason.get_or_insert(USER_SHUTDOWN);
                state(call.world, machine)
            });
            Xml::new()
                .text("instanceId", id)
                .child("currentState", show_state(current))
                .child("previousState", show_state(previous))
        });
        Ok(Xml::new().items("instancesSet", changes))
    }
}

fn state(world: &World, machine: &Machine<Instance>) -> (u16, &'static str) {
    match machine.gone_at {
        Some(at) if at <= world.now => (48, "terminated"),
        Some(_) => (32, "shutting-down"),
        // The high byte of the code is for AWS's own use.
        None if machine.is_running(world) => (256 + 16, "running"),
        None => (0, "pending"),
    }
}

fn shown_tags<'a>(world: &World, machine: &'a Machine<Instance>) -> &'a Labels {
    static NONE: Labels = Labels::new();
    if world.has_applied_labels(machine.created_at, TAG_LAG) { &machine.labels } else { &NONE }
}

fn show_state((code, name): (u16, &str)) -> Xml {
    Xml::new().text("code", code).text("name", name)
}

fn field(world: &World, machine: &Machine<Instance>, filter: &str) -> Vec<String> {
    let detail = &machine.detail;
    let value: &str = match filter {
        "instance-id" => &machine.id,
        "instance-state-name" => state(world, machine).1,
        "client-token" => &detail.client_token,
        "instance-type" => &machine.size,
        "image-id" => &machine.image,
        "subnet-id" => &detail.subnet.id,
        "vpc-id" => &detail.subnet.vpc,
        "availability-zone" => &detail.subnet.zone,
        _ => return detail.groups.iter().map(|(id, _)| id.clone()).collect(),
    };
    vec![value.to_owned()]
}

/// The id of something that came with the instance.
fn part_id(prefix: &str, machine: &Machine<Instance>) -> String {
    machine.id.replacen('i', prefix, 1)
}

pub fn reservation(world: &World, machine: &Machine<Instance>) -> Xml {
    Xml::new()
        .text("reservationId", part_id("r", machine))
        .text("ownerId", ACCOUNT)
        .items("groupSet", [])
        .items("instancesSet", [show(world, machine)])
}

fn show(world: &World, machine: &Machine<Instance>) -> Xml {
    let (detail, state) = (&machine.detail, state(world, machine));
    let placement = Xml::new().text("availabilityZone", &detail.subnet.zone);
    let reason = detail.state_reason.or((state.1 == "pending").then_some("pending"));
    let reason = reason.map(|message| {
        let code = message.split(':').next().unwrap_or_default();
        Xml::new().child("stateReason", Xml::new().text("code", code).text("message", message))
    });
    Xml::new()
        .text("instanceId", &machine.id)
        .text("imageId", &machine.image)
        .child("instanceState", show_state(state))
        .text("amiLaunchIndex", 0)
        .text("instanceType", &machine.size)
        .text("launchTime", format_time(machine.created_at, "%Y-%m-%dT%H:%M:%S.000Z"))
        .child("placement", placement.text("tenancy", "default"))
        .append(if state.1 == "terminated" { Xml::new() } else { attachments(world, machine) })
        .append(reason.unwrap_or_default())
        .text("architecture", detail.image.architecture())
        .text("rootDeviceType", "ebs")
        .text("rootDeviceName", detail.image.root_device())
        .optional("instanceLifecycle", detail.spot.then_some("spot"))
        .text("virtualizationType", "hvm")
        .text("clientToken", &detail.client_token)
        .append(tag_set(shown_tags(world, machine)))
}

/// What a terminated instance no longer has.
fn attachments(world: &World, machine: &Machine<Instance>) -> Xml {
    let detail = &machine.detail;
    let network = || {
        let group =
            |(id, name): &(String, String)| Xml::new().text("groupId", id).text("groupName", name);
        Xml::new()
            .text("subnetId", &detail.subnet.id)
            .text("vpcId", &detail.subnet.vpc)
            .optional("privateIpAddress", machine.private_ipv4.as_ref())
            .items("groupSet", detail.groups.iter().map(group))
    };
    let interface = Xml::new().text("networkInterfaceId", part_id("eni", machine));
    let ebs = Xml::new()
        .text("volumeId", part_id("vol", machine))
        .text("status", "attached")
        .text("deleteOnTermination", detail.volume.goes_with_instance);
    let root = Xml::new().text("deviceName", detail.image.root_device()).child("ebs", ebs);
    let is_settled = world.has_passed(machine.created_at, LAG);
    Xml::new()
        .items("networkInterfaceSet", [interface.append(network()).text("status", "in-use")])
        .append(network())
        .optional("ipAddress", machine.public_ipv4.as_ref().filter(|_| is_settled))
        .items("blockDeviceMapping", is_settled.then_some(root))
}
