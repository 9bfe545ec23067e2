//! Amazon EC2 and STS: one account, and a user whose policy is the one that Geass documents.

mod api;
mod catalogue;
mod error;
mod groups;
mod instances;
mod launch;
mod pricing;
mod query;
mod roles;
mod routes;
mod spot;
mod xml;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fixtures::{architecture, settings};
use crate::framework::{
    Allowances, AnyFleet, Bill, Cloud, Direction, Fleet, Inspection, Labels, Machine, Outcome,
    PLANTED_PORT, Packet, Request, Response, Subject, World, lookalikes,
};
use crate::signing::dated;
use crate::signing::sigv4::Key;
use catalogue::{DEBIAN, INSTANCE_TYPES, UBUNTU, default_vpc, fixed_id, subnets, users_vpc};
use groups::{Group, Ingress};
use instances::{Instance, SPOT_TERMINATION, USER_SHUTDOWN};

const ACCOUNT: &str = "123456789012";
const USER_ARN: &str = "arn:aws:iam::123456789012:user/geass";
const REGION: &str = "eu-north-1";
const SIZE: &str = "t3.medium";
const USERS_GROUP: &str = "my-group";
const CONTROL_PLANE_GROUP: &str = "control-plane";

const SECRET: &str = "FakeAwsSecret/ForTheSimulationOnly+00000";
const KEYS: [Key; 2] = [
    Key { id: "AKIAFAKESIMULATION00", secret: SECRET, session_token: None },
    Key {
        id: "ASIAFAKESIMULATION00",
        secret: SECRET,
        session_token: Some("FakeAwsSessionToken//ForTheSimulationOnly+0="),
    },
];

#[derive(Default)]
struct Aws {
    allowances: Allowances,
    instances: Fleet<Instance>,
    terminated: Vec<Machine<Instance>>,
    /// The ids and tags of volumes that outlived their instance.
    loose_volumes: Vec<(String, Labels)>,
    groups: Vec<Group>,
    /// By region or zone, and token.
    client_tokens: BTreeMap<(String, String), launch::TokenUse>,
    sessions: roles::Sessions,
    launched: u32,
    late_failures: usize,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let mut aws = Aws::default();
    aws.add_foreign_group(world, "default", Labels::new());
    aws.add_foreign_group(world, USERS_GROUP, Labels::new());
    let mut control_plane =
        Group::established(REGION, users_vpc(REGION), CONTROL_PLANE_GROUP, Labels::new());
    control_plane.rules.plant(world, Ingress::planted(22));
    aws.groups.push(control_plane);
    world.foreign.add(&format!("network/{}", users_subnet()));
    Box::new(aws)
}

fn users_subnet() -> String {
    fixed_id("subnet", REGION, "added")
}

impl Aws {
    fn add_foreign_group(&mut self, world: &mut World, name: &str, tags: Labels) {
        let group = Group::established(REGION, default_vpc(REGION).unwrap_or_default(), name, tags);
        if !world.foreign.contains(&group.ledger_id()) {
            world.foreign.add(&group.ledger_id());
            self.groups.push(group);
        }
    }

    fn established(
        &mut self,
        world: &mut World,
        name: &str,
        tags: Labels,
    ) -> Outcome<Machine<Instance>> {
        let instance_type = INSTANCE_TYPES.iter().find(|it| it.name == SIZE);
        let subnet = subnets(REGION).into_iter().find(|subnet| subnet.is_default);
        let (instance_type, subnet) =
            instance_type.zip(subnet).ok_or("there is no default subnet")?;
        let detail = Instance::new(world, instance_type, &UBUNTU, subnet);
        let mut machine = self.new_machine(world, REGION, tags, detail);
        machine.name = name.to_owned();
        machine.labels.insert("Name".into(), name.into());
        machine.public_ipv4 = Some(world.ids.public_ipv4());
        Ok(machine)
    }

    fn group_ids(&self, world: &World, subject: Subject) -> Outcome<Vec<String>> {
        match subject {
            Subject::Node(name) => {
                let groups = &self.instances.node(world, name)?.detail.groups;
                Ok(groups.iter().map(|(id, _)| id.clone()).collect())
            }
            Subject::Target(id) if self.groups.iter().any(|it| it.id == id) => Ok(vec![id.into()]),
            Subject::Target(id) => Err(format!("there is no security group {id}")),
        }
    }
}

impl Cloud for Aws {
    fn info(&self, _: &World) -> Value {
        let group = |name: &str| self.groups.iter().find(|it| it.name == name).map(|it| &it.id);
        let [lasting, temporary] = &KEYS;
        json!({
            "credentials": {"accessKeyId": lasting.id, "secretAccessKey": SECRET, "region": REGION},
            "temporaryCredentials": {
                "accessKeyId": temporary.id, "secretAccessKey": SECRET, "region": REGION,
                "sessionToken": temporary.session_token,
            },
            "role": {"arn": roles::ROLE_ARN, "externalId": roles::EXTERNAL_ID, "audience": roles::AUDIENCE},
            "region": REGION, "size": SIZE, "settings": {},
            "decoyImages": ["ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-amd64-server-*"],
            "regionsNeedingSettings": ["us-west-2"],
            "otherRegion": "us-east-1", "otherSize": "m6i.large", "arm64Size": "t4g.medium",
            "image": DEBIAN.id(REGION),
            "sampleSettings": {
                "subnetId": users_subnet(), "securityGroupId": group(USERS_GROUP), "diskGb": "64",
            },
            "firewallSettings": ["securityGroupId"],
            "privateSettings": {},
            "controlPlaneFirewall": {"target": group(CONTROL_PLANE_GROUP), "region": REGION},
        })
    }

    fn missing_controls(&self) -> &'static [&'static str] {
        &["expire-tokens", "busy"]
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["no-spot-role", "no-group-deletion", "machines-only"]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["deny-prices", "interrupt", "delay-labels"]
    }

    fn other_not_found(&self) -> Option<Response> {
        let message = "The security group 'sg-00000000000000000' does not exist";
        Some(error::Fault::bad("InvalidGroup.NotFound", message).ec2_reply("0"))
    }

    fn serves(&self, host: &str) -> bool {
        routes::endpoint(host).is_some()
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.instances
    }

    fn settle(&mut self, world: &mut World) {
        self.settle_instances(world);
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        let response = self.answer(world, request);
        dated(world, response)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        self.instances.billing(world).into_iter().chain(self.volume_bills()).collect()
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        let groups = self.groups.iter().filter(|group| group.name != CONTROL_PLANE_GROUP);
        Some(world.foreign.without(groups.map(Group::ledger_id)))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let machine = self.instances.node(world, name)?;
        let detail = &machine.detail;
        Ok(Inspection {
            arch: architecture(detail.instance_type.is_arm()),
            image_arch: architecture(detail.image.architecture() == "arm64"),
            spot: detail.spot,
            disk_gb: Some(detail.volume.size_gb.into()),
            settings: settings([
                ("subnetId", Some(detail.subnet.id.clone())),
                ("securityGroupId", detail.groups.first().map(|(id, _)| id.clone())),
                ("diskGb", Some(detail.volume.size_gb.to_string())),
            ]),
            ..machine.inspection(world)
        })
    }

    fn reclaim(&mut self, world: &mut World, name: &str) -> Outcome {
        let machine = self.instances.node_mut(world, name)?;
        let reason = if machine.detail.spot { SPOT_TERMINATION } else { USER_SHUTDOWN };
        machine.detail.state_reason = Some(reason);
        machine.gone_at = Some(world.now);
        Ok(())
    }

    fn interrupt(&mut self, world: &mut World, name: &str) -> Outcome {
        let machine = self.instances.node_mut(world, name)?;
        if !machine.detail.spot {
            return Err(format!("the machine of {name} is no spot instance"));
        }
        machine.detail.interrupted_at.get_or_insert(world.now);
        Ok(())
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let machine = self.established(world, &like.name, like.labels)?;
            self.instances.add_foreign(world, machine);
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}"), 3) {
            self.add_foreign_group(world, &like.name, like.labels);
        }
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let ids = self.group_ids(world, subject)?;
        let group = (self.groups.iter_mut())
            .find(|group| ids.first() == Some(&group.id))
            .filter(|group| !world.foreign.contains(&group.ledger_id()))
            .ok_or("the instance has no security group that Geass made")?;
        group.rules.plant(world, Ingress::planted(PLANTED_PORT));
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let ids = self.group_ids(world, subject)?;
        let groups = self.groups.iter().filter(|group| ids.contains(&group.id));
        let mut rules = groups.flat_map(|group| group.rules.list());
        Ok(packet.direction() == Direction::Out || rules.any(|rule| rule.admits(self, packet)))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        let machine = self.established(world, name, labels)?;
        self.instances.add(machine);
        Ok(())
    }
}
