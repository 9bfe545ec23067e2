//! Vultr: one account. Nothing in it has a unique name.

mod api;
mod catalogue;
mod firewalls;
mod instances;
mod routes;

use serde_json::{Value, json};

use crate::framework::{
    Allowance, AnyFleet, Bill, Cloud, Direction, Fleet, Inspection, Labels, Outcome, PLANTED_PORT,
    PLANTED_SOURCE, Packet, Request, Response, SECOND, Subject, World, lookalikes,
    tags_from_labels,
};
use firewalls::Group;
use instances::Instance;

const API_KEY: &str = "FAKEVULTRKEYFORTHESIMULATIONONLY0000";
const REGION: &str = "fra";
const SIZE: &str = "vc2-2c-4gb";
const USERS_GROUP: &str = "cb676a46-66fd-4dfb-b839-443f2e6c0b60";

/// How long after an instance is made its group starts to filter.
const FILTER_LAG: u64 = 12 * SECOND;

struct Vultr {
    instances: Fleet<Instance>,
    /// The id of each deleted instance, and when it went.
    deleted: Vec<(String, u64)>,
    groups: Vec<Group>,
    allowance: Allowance,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    Box::new(Vultr {
        instances: Fleet::default(),
        deleted: Vec::new(),
        groups: vec![Group::foreign(world, USERS_GROUP.into(), "my-firewall")],
        allowance: Allowance::new(30, SECOND),
    })
}

impl Cloud for Vultr {
    fn info(&self, _: &World) -> Value {
        json!({
            "credentials": {"apiKey": API_KEY},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "sao", "otherSize": "vc2-4c-8gb", "image": "Debian 12 x64 (bookworm)",
            "sampleSettings": {"firewallGroupId": USERS_GROUP},
            "firewallSettings": ["firewallGroupId"],
        })
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["address-not-allowed", "monthly-fee-limit", "deploy-only"]
    }

    fn other_not_found(&self) -> Option<Response> {
        Some(api::Error::new(404, "Firewall group not found.").into_response())
    }

    fn serves(&self, host: &str) -> bool {
        host == "api.vultr.com"
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.instances
    }

    fn settle(&mut self, world: &mut World) {
        let gone = self.instances.sweep(world);
        self.deleted.extend(gone.into_iter().map(|it| (it.id, it.gone_at.unwrap_or_default())));
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        self.answer(world, request)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        self.instances.billing(world)
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        Some(world.foreign.without(self.groups.iter().map(Group::ledger_id)))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let instance = self.instances.node(world, name)?;
        let mut inspection = instance.inspection(world);
        if self.group(&instance.detail.group).is_ok_and(|group| group.is_foreign(world)) {
            inspection.settings.insert("firewallGroupId".into(), instance.detail.group.clone());
        }
        Ok(inspection)
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for (index, like) in lookalikes(cluster, name, count).into_iter().enumerate() {
            let mut tags = tags_from_labels(&like.labels, '=');
            if index % 3 == 2 {
                // The tag filter ignores letter case, so a list by the cluster's tag returns this.
                tags.push(format!("geass-cluster={cluster}").to_uppercase());
            }
            let instance = instances::machine(world, &like.name, Instance::new(tags));
            self.instances.add_foreign(world, instance);
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}"), 4) {
            let id = world.ids.uuid();
            self.groups.push(Group::foreign(world, id, &like.name));
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        self.instances.disown(world, name).map(|instance| instance.detail.tags.clear())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let id = &self.instances.node(world, subject.node()?)?.detail.group;
        let group = self.groups.iter_mut().find(|it| it.id == *id && !it.is_foreign(world));
        let group = group.ok_or("the machine has no firewall group that Geass made")?;
        let rule = group.number(firewalls::tcp_rule(PLANTED_PORT, PLANTED_SOURCE));
        group.rules.plant(world, rule);
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let instance = self.instances.node(world, subject.node()?)?;
        let rules = self.group(&instance.detail.group).map_or(&[][..], |group| group.rules.list());
        Ok(packet.direction() == Direction::Out
            || packet.private
            || rules.is_empty()
            || !world.has_passed(instance.created_at, FILTER_LAG)
            || rules.iter().any(|it| it.rule.matches(packet)))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        self.instances.add(instances::machine(
            world,
            name,
            Instance::new(tags_from_labels(&labels, '=')),
        ));
        Ok(())
    }
}
