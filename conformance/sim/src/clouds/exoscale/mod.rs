//! Exoscale: one organisation, with a host for each zone.

mod api;
mod catalogue;
mod groups;
mod instances;
mod networks;
mod operations;
mod routes;

use serde_json::{Value, json};

use crate::framework::{
    AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, Machine, Outcome, PLANTED_PORT,
    PLANTED_SOURCE, Packet, Request, Response, Subject, World, lookalikes,
};
use crate::signing::dated;
use groups::Group;
use instances::Instance;
use operations::{Effect, Operations};

const API_KEY: &str = "EXO000000000000000000000000";
const API_SECRET: &str = "FakeExoscaleSecretForTheSimulationOnly-0000";
const PORTAL: &str = "portal.exoscale.com";
const REGION: &str = "ch-gva-2";
const SIZE: &str = "standard.medium";
const DEFAULT_GROUP: &str = "5ec00000-0000-4000-8000-000000000001";
const USERS_GROUP: &str = "5ec00000-0000-4000-8000-000000000002";

struct Exoscale {
    instances: Fleet<Instance>,
    deleted: Vec<Machine<Instance>>,
    groups: Vec<Group>,
    operations: Operations,
    /// The zone of the request that is being answered.
    zone: &'static str,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let groups = [(DEFAULT_GROUP, "default"), (USERS_GROUP, "my-firewall")];
    Box::new(Exoscale {
        instances: Fleet::default(),
        deleted: Vec::new(),
        groups: groups.map(|(id, name)| Group::foreign(world, id.into(), name)).into(),
        operations: Operations::default(),
        zone: REGION,
    })
}

impl Exoscale {
    fn groups_of<'a>(&'a self, instance: &'a Machine<Instance>) -> impl Iterator<Item = &'a Group> {
        self.groups.iter().filter(|group| instance.detail.groups.contains(&group.id))
    }
}

impl Cloud for Exoscale {
    fn info(&self, _: &World) -> Value {
        json!({
            "credentials": {"apiKey": API_KEY, "apiSecret": API_SECRET},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "de-fra-1", "otherSize": "standard.large",
            "image": "Linux Debian 12 (Bookworm) 64-bit",
            "sampleSettings": {
                "securityGroupId": USERS_GROUP, "privateNetworkId": networks::MANAGED, "diskGb": "120",
            },
            "firewallSettings": ["securityGroupId"],
            "privateSettings": {"privateNetworkId": networks::MANAGED},
        })
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["deny-prices", "hide-from-lists"]
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["narrow-role", "no-security-groups", "duplicates-accepted", "protected", "new-account"]
    }

    fn other_not_found(&self) -> Option<Response> {
        Some(api::Error::not_found().into_response())
    }

    fn serves(&self, host: &str) -> bool {
        host == PORTAL || routes::zone_of(host).is_some()
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.instances
    }

    fn settle(&mut self, world: &mut World) {
        self.deleted.extend(self.instances.sweep(world));
        for (subject, effect) in self.operations.take_due(world) {
            match effect {
                Effect::None | Effect::Fail { .. } => {}
                Effect::AddGroup { name, description } => {
                    self.add_group(subject, name, description)
                }
                Effect::DeleteGroup => self.drop_group(world, &subject),
                Effect::AddRule(rule) => self.edit_rules(world, &subject, |rules| rules.push(rule)),
                Effect::DeleteRule(id) => {
                    self.edit_rules(world, &subject, |rules| rules.retain(|it| it.id != id))
                }
                Effect::Attach { instance } => self.join_network(world, &instance, subject),
            }
        }
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        let response = self.route(world, request).unwrap_or_else(api::Error::into_response);
        dated(world, response)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        self.instances.billing(world)
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        Some(world.foreign.without(self.groups.iter().map(Group::ledger_id)))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let instance = self.instances.node(world, name)?;
        let detail = &instance.detail;
        let group = self.groups_of(instance).find(|group| group.is_foreign(world));
        let settings = [
            ("securityGroupId", group.map(|group| group.id.clone())),
            ("privateNetworkId", detail.networks.first().cloned()),
            ("diskGb", Some(detail.disk_gb.to_string())),
        ];
        let settings = settings.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        let (settings, disk_gb) = (settings.collect(), Some(detail.disk_gb));
        Ok(Inspection { settings, disk_gb, ..instance.inspection(world) })
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let instance = instances::old_machine(world, &like.name, like.labels);
            self.instances.add_foreign(world, instance);
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}"), 4) {
            let id = world.ids.uuid();
            self.groups.push(Group::foreign(world, id, &like.name));
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        self.instances.disown(world, name).map(|instance| instance.detail.labels.clear())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let ids = &self.instances.node(world, subject.node()?)?.detail.groups;
        let group = self.groups.iter_mut().find(|it| ids.contains(&it.id) && !it.is_foreign(world));
        let group = group.ok_or("the machine has no security group that Geass made")?;
        let rule = groups::tcp_rule(world, PLANTED_PORT, PLANTED_SOURCE);
        group.rules.plant(world, rule);
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let instance = self.instances.node(world, subject.node()?)?;
        Ok(packet.private || groups::pass(self.groups_of(instance), packet))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        self.instances.add(instances::old_machine(world, name, labels));
        Ok(())
    }
}
