//! Linode: one account, and a token for Linodes, Firewalls and IPs.

mod api;
mod catalogue;
mod filter;
mod firewalls;
mod instances;
mod names;
mod routes;

use serde_json::{Value, json};

use crate::framework::{
    Allowance, AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, MINUTE, Machine, Outcome,
    PLANTED_PORT, PLANTED_SOURCE, Packet, Request, Response, SECOND, Subject, World, lookalikes,
};
use firewalls::Firewall;
use instances::Instance;

const TOKEN: &str = "fake0linode0token00000000000000000000000000000000000000000000000";
const REGION: &str = "eu-west";
const SIZE: &str = "g6-standard-2";
const USERS_FIREWALL: u64 = 3_118_155;

struct Linode {
    instances: Fleet<Instance>,
    firewalls: Vec<Firewall>,
    creates: Allowance,
    lists: Allowance,
    others: Allowance,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    Box::new(Linode {
        instances: Fleet::default(),
        firewalls: vec![Firewall::foreign(world, USERS_FIREWALL, "my-firewall", Vec::new())],
        creates: Allowance::new(20, 15 * SECOND),
        lists: Allowance::new(200, MINUTE),
        others: Allowance::new(1600, MINUTE),
    })
}

impl Linode {
    /// A Linode has at most one enabled firewall.
    fn firewall_of(&self, instance: &Machine<Instance>) -> Option<&Firewall> {
        self.firewalls.iter().find(|it| it.enabled && instance.detail.firewalls.contains(&it.id))
    }
}

impl Cloud for Linode {
    fn info(&self, _: &World) -> Value {
        json!({
            "credentials": {"token": TOKEN},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "id-cgk", "otherSize": "g6-standard-4", "image": "linode/debian12",
            "sampleSettings": {"firewallId": USERS_FIREWALL.to_string()},
            "firewallSettings": ["firewallId"],
            "privateSettings": {},
        })
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["all-scopes", "account-backups", "linode-interfaces-only", "restricted-user"]
    }

    fn serves(&self, host: &str) -> bool {
        host == "api.linode.com"
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.instances
    }

    fn settle(&mut self, world: &mut World) {
        self.instances.sweep(world);
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        self.answer(world, request)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        self.instances.billing(world)
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        Some(world.foreign.without(self.firewalls.iter().map(Firewall::ledger_id)))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let instance = self.instances.node(world, name)?;
        let mut inspection = instance.inspection(world);
        if let Some(firewall) = self.firewall_of(instance).filter(|it| it.is_foreign(world)) {
            inspection.settings.insert("firewallId".into(), firewall.id.to_string());
        }
        Ok(inspection)
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let instance = instances::established(world, &names::fit(&like.name, 64), &like.labels);
            self.instances.add_foreign(world, instance);
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}"), 4) {
            let (id, tags) = (world.ids.number(), names::tags(&like.labels));
            self.firewalls.push(Firewall::foreign(world, id, &names::fit(&like.name, 32), tags));
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        self.instances.disown(world, name).map(|instance| instance.detail.tags.clear())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let ids = &self.instances.node(world, subject.node()?)?.detail.firewalls;
        let firewall =
            self.firewalls.iter_mut().find(|it| ids.contains(&it.id) && !it.is_foreign(world));
        let firewall = firewall.ok_or("the machine has no firewall that Geass made")?;
        firewall.rules.plant(world, firewalls::tcp_rule(PLANTED_PORT, PLANTED_SOURCE));
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let instance = self.instances.node(world, subject.node()?)?;
        Ok(self.firewall_of(instance).is_none_or(|firewall| firewall.passes(packet)))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        self.instances.add(instances::established(world, &names::fit(name, 64), &labels));
        Ok(())
    }
}
