//! DigitalOcean: one team, and a token with the scopes that Geass asks for.

mod api;
mod catalogue;
mod droplets;
mod firewalls;
mod routes;
mod tags;

use serde_json::{Value, json};

use crate::framework::{
    Allowance, AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, MINUTE, Machine, Outcome,
    PLANTED_PORT, PLANTED_SOURCE, Packet, Request, Response, Rule, Subject, World, lookalikes,
    tags_from_labels,
};
use droplets::Droplet;
use firewalls::{Firewall, source_tags, tcp_rule};
use tags::Tags;

const TOKEN: &str = "dop_v1_fake000000000000000000000000000000000000000000000000000000000000";
const REGION: &str = "fra1";
const SIZE: &str = "s-2vcpu-4gb";
const USERS_FIREWALL: &str = "bb4b2611-3d72-467b-8602-280330ecd65c";
const USERS_VPC: &str = "5a4981aa-9653-4bd1-bef5-d6bff52042e4";

struct DigitalOcean {
    droplets: Fleet<Droplet>,
    firewalls: Vec<Firewall>,
    tags: Tags,
    per_minute: Allowance,
    per_hour: Allowance,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    world.foreign.add(&format!("vpc/{USERS_VPC}"));
    Box::new(DigitalOcean {
        droplets: Fleet::default(),
        firewalls: vec![Firewall::foreign(world, USERS_FIREWALL.into(), "my-firewall")],
        tags: Tags::default(),
        per_minute: Allowance::new(250, MINUTE),
        per_hour: Allowance::new(5000, 60 * MINUTE),
    })
}

impl DigitalOcean {
    fn established(&mut self, world: &mut World, name: &str, labels: &Labels) -> Machine<Droplet> {
        let tags = tags_from_labels(labels, ':').iter().map(|tag| self.tags.make(tag)).collect();
        droplets::machine(world, name, Droplet::new(tags))
    }

    fn firewalls_of<'a>(
        &'a self,
        droplet: &'a Machine<Droplet>,
    ) -> impl Iterator<Item = &'a Firewall> + Clone {
        self.firewalls.iter().filter(|firewall| firewall.covers(droplet))
    }
}

impl Cloud for DigitalOcean {
    fn info(&self, _: &World) -> Value {
        json!({
            "credentials": {"token": TOKEN},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "ams3", "otherSize": "s-4vcpu-8gb", "image": "debian-12-x64",
            "sampleSettings": {"firewallId": USERS_FIREWALL, "vpcUuid": USERS_VPC},
            "firewallSettings": ["firewallId"],
            "privateSettings": {},
        })
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["no-account-scope", "locked", "no-port-zero", "no-delete-scopes"]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["delay-labels", "hide-from-lists", "crowd-firewall"]
    }

    fn serves(&self, host: &str) -> bool {
        host == "api.digitalocean.com"
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.droplets
    }

    fn settle(&mut self, world: &mut World) {
        for droplet in self.droplets.sweep(world) {
            for firewall in &mut self.firewalls {
                firewall.droplet_ids.retain(|id| *id != droplet.number());
            }
        }
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        self.answer(world, request)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        self.droplets.billing(world)
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        let firewalls = self.firewalls.iter().map(Firewall::ledger_id);
        let serves_one =
            |tag: &&String| tag.starts_with("geass-firewall:") || tag.starts_with("geass-rule:");
        let tags = self.tags.names().filter(serves_one).map(|tag| format!("tag/{tag}"));
        Some(world.foreign.without(firewalls.chain(tags)))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let droplet = self.droplets.node(world, name)?;
        let mut inspection = droplet.inspection(world);
        if let Some(firewall) = self.firewalls_of(droplet).find(|it| it.is_foreign(world)) {
            inspection.settings.insert("firewallId".into(), firewall.id.clone());
        }
        inspection.settings.insert("vpcUuid".into(), droplet.detail.vpc_uuid());
        Ok(inspection)
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let droplet = self.established(world, &like.name, &like.labels);
            self.droplets.add_foreign(world, droplet);
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}"), 4) {
            let id = world.ids.uuid();
            self.firewalls.push(Firewall::foreign(world, id, &like.name));
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        self.droplets.disown(world, name).map(|droplet| droplet.detail.tags.clear())
    }

    fn crowd_firewall(&mut self, world: &mut World) -> Outcome {
        for number in 1..firewalls::MOST_DROPLETS {
            let droplet = self.established(world, &format!("member-{number}"), &Labels::new());
            let users = self.firewalls.iter_mut().filter(|it| it.id == USERS_FIREWALL);
            users.for_each(|firewall| firewall.droplet_ids.push(droplet.number()));
            self.droplets.add_foreign(world, droplet);
        }
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let droplet = self.droplets.node(world, subject.node()?)?;
        let firewall =
            self.firewalls.iter_mut().find(|it| it.covers(droplet) && !it.is_foreign(world));
        let firewall = firewall.ok_or("the machine has no firewall that Geass made")?;
        firewall.rules.plant(world, tcp_rule(PLANTED_PORT, PLANTED_SOURCE));
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let mut firewalls = self.firewalls_of(self.droplets.node(world, subject.node()?)?);
        let is_peers = |tag: &str| {
            let mut tagged =
                self.droplets.iter().filter(|it| it.detail.tags.iter().any(|it| it == tag));
            tagged.any(|droplet| droplet.is_peer_in(packet))
        };
        let admits = |rule: &Rule| {
            rule.matches(packet) || (rule.covers_port(packet) && source_tags(rule).any(is_peers))
        };
        // A firewall denies all that it does not allow, outbound too.
        Ok(firewalls.clone().next().is_none()
            || firewalls.any(|it| it.rules.list().iter().any(admits)))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        let droplet = self.established(world, name, &labels);
        self.droplets.add(droplet);
        Ok(())
    }
}
