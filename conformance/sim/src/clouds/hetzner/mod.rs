//! Hetzner Cloud: one project.

mod actions;
mod addresses;
mod api;
mod catalogue;
mod firewalls;
mod keys;
mod routes;
mod servers;

use serde_json::{Value, json};

use super::fixtures::architecture;
use crate::framework::{
    Allowance, AnyFleet, Bill, Cloud, Direction, Fleet, Inspection, Labels, MINUTE, Outcome,
    PLANTED_PORT, PLANTED_SOURCE, Packet, Request, Response, Subject, World, lookalikes,
};
use actions::Actions;
use addresses::PrimaryIp;
use firewalls::{Firewall, tcp_rule};
use servers::Server;

const TOKEN: &str = "FakeHetznerTokenForTheSimulationOnly0000000000000000000000000000";
const REGION: &str = "fsn1";
const SIZE: &str = "cx23";
const USERS_FIREWALL: u64 = 4_100_001;
const CONTROL_PLANE_FIREWALL: u64 = 4_100_002;
const USERS_NETWORK: u64 = 5_200_001;

struct Hetzner {
    servers: Fleet<Server>,
    firewalls: Vec<Firewall>,
    /// Those that no server holds.
    spare_ips: Vec<PrimaryIp>,
    ssh_keys: Vec<Value>,
    actions: Actions,
    allowance: Allowance,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let mut users = Firewall::foreign(world, USERS_FIREWALL, "my-firewall", Labels::new());
    users.rules.replace(world, vec![tcp_rule(22, "0.0.0.0/0")]);
    let mut control_plane = Firewall::new(CONTROL_PLANE_FIREWALL, "control-plane", Labels::new());
    control_plane.rules.plant(world, tcp_rule(22, PLANTED_SOURCE));
    world.foreign.add(&format!("network/{USERS_NETWORK}"));
    Box::new(Hetzner {
        servers: Fleet::default(),
        firewalls: vec![users, control_plane],
        spare_ips: Vec::new(),
        ssh_keys: Vec::new(),
        actions: Actions::default(),
        allowance: Allowance::new(3600, 60 * MINUTE),
    })
}

impl Hetzner {
    fn firewalls_of(&self, world: &World, subject: Subject) -> Outcome<Vec<&Firewall>> {
        let all = self.firewalls.iter();
        match subject {
            Subject::Node(name) => {
                let server = self.servers.node(world, name)?;
                Ok(all.filter(|firewall| firewall.covers(server)).collect())
            }
            Subject::Target(id) => match self.firewall(id) {
                Ok(firewall) => Ok(vec![firewall]),
                Err(_) => Err(format!("there is no firewall {id}")),
            },
        }
    }
}

impl Cloud for Hetzner {
    fn info(&self, _: &World) -> Value {
        let network = USERS_NETWORK.to_string();
        json!({
            "credentials": {"token": TOKEN},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "hel1", "otherSize": "cx33", "arm64Size": "cax11",
            "image": "debian-12",
            "sampleSettings": {"firewallId": USERS_FIREWALL.to_string(), "networkId": network},
            "firewallSettings": ["firewallId"],
            "privateSettings": {"networkId": network},
            "controlPlaneFirewall": {"target": CONTROL_PLANE_FIREWALL.to_string(), "region": REGION},
        })
    }

    fn serves(&self, host: &str) -> bool {
        host == "api.hetzner.cloud"
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.servers
    }

    fn settle(&mut self, world: &mut World) {
        for server in self.servers.sweep(world) {
            for firewall in &mut self.firewalls {
                firewall.release(world, &server);
            }
            self.spare_ips.extend(server.detail.ipv4.filter(|ip| !ip.auto_delete));
        }
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        self.answer(world, request)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        // The only addresses that can be without a server are foreign ones.
        self.servers.billing(world)
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        Some(
            world.foreign.without(
                self.firewalls
                    .iter()
                    .filter(|it| it.id != CONTROL_PLANE_FIREWALL)
                    .map(Firewall::ledger_id),
            ),
        )
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let server = self.servers.node(world, name)?;
        let mut inspection = server.inspection(world);
        inspection.arch = architecture(server.detail.server_type.is_arm());
        inspection.image_arch = architecture(server.detail.image.is_arm());
        let firewalls = self.firewalls_of(world, Subject::Node(name))?;
        if let Some(firewall) = firewalls.iter().find(|firewall| firewall.is_foreign(world)) {
            inspection.settings.insert("firewallId".into(), firewall.id.to_string());
        }
        if server.private_ipv4.is_some() {
            inspection.settings.insert("networkId".into(), USERS_NETWORK.to_string());
        }
        Ok(inspection)
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let server = servers::established(world, &like.name, like.labels);
            self.servers.add_foreign(world, server);
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}"), 3) {
            let id = world.ids.number();
            self.firewalls.push(Firewall::foreign(world, id, &like.name, like.labels));
        }
        for like in lookalikes(cluster, name, 3) {
            self.spare_ips.push(PrimaryIp::foreign(world, like));
        }
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let firewalls = self.firewalls_of(world, subject)?;
        let id = firewalls.iter().find(|it| !it.is_foreign(world)).map(|it| it.id);
        let firewall = self.firewalls.iter_mut().find(|it| Some(it.id) == id);
        let firewall = firewall.ok_or("the machine has no firewall that Geass made")?;
        firewall.rules.plant(world, tcp_rule(PLANTED_PORT, PLANTED_SOURCE));
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        if packet.private {
            // Firewalls filter the public interface only.
            return Ok(true);
        }
        let firewalls = self.firewalls_of(world, subject)?;
        let mut rules = firewalls.iter().flat_map(|firewall| firewall.rules.list());
        let unfiltered = match packet.direction() {
            Direction::In => firewalls.is_empty(),
            Direction::Out => rules.clone().all(|rule| rule.direction == Direction::In),
        };
        Ok(unfiltered || rules.any(|rule| rule.matches(packet)))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        self.servers.add(servers::established(world, name, labels));
        Ok(())
    }
}
