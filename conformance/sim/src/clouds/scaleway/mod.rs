//! Scaleway: one project, and a key that may use Instances and Block Storage in it.

mod addresses;
mod api;
mod catalogue;
mod groups;
mod power;
mod routes;
mod servers;
mod volumes;

use serde_json::{Value, json};

use super::fixtures::architecture;
use crate::framework::{
    AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, Outcome, PLANTED_PORT, PLANTED_SOURCE,
    Packet, Request, Response, Subject, World, json_reply, lookalikes, tags_from_labels,
};
use addresses::Address;
use groups::Group;
use servers::Server;
use volumes::Volume;

const SECRET_KEY: &str = "fa4efa4e-0000-4000-8000-5ec2e75ec2e7";
const PROJECT: &str = "00000000-0000-4000-8000-000000000001";
const REGION: &str = "fr-par-1";
const SIZE: &str = "PLAY2-NANO";
const GB: u64 = 1_000_000_000;
const USERS_GROUP: &str = "ac437fb1-732d-4fe7-ac39-713c5d0d730e";

struct Scaleway {
    servers: Fleet<Server>,
    volumes: Vec<Volume>,
    /// Flexible addresses. A dynamic one is part of its server.
    addresses: Vec<Address>,
    groups: Vec<Group>,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let mut groups: Vec<_> =
        catalogue::ZONES.iter().map(|zone| Group::project_default(world, zone)).collect();
    groups.push(Group::foreign(world, USERS_GROUP.into(), "my-group", Vec::new()));
    Box::new(Scaleway {
        servers: Fleet::default(),
        volumes: Vec::new(),
        addresses: Vec::new(),
        groups,
    })
}

impl Cloud for Scaleway {
    fn info(&self, _: &World) -> Value {
        json!({
            "credentials": {"secretKey": SECRET_KEY, "projectId": PROJECT},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "nl-ams-1", "otherSize": "DEV1-M", "arm64Size": "BASIC2-A2C-4G",
            "image": "debian_bookworm",
            "sampleSettings": {"securityGroupId": USERS_GROUP, "rootVolumeGb": "35"},
            "firewallSettings": ["securityGroupId"],
        })
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["attach", "hide-from-lists"]
    }

    fn other_not_found(&self) -> Option<Response> {
        let api::Error(status, body) = api::Error::not_found("instance_image", PROJECT);
        Some(json_reply(status, &body))
    }

    fn serves(&self, host: &str) -> bool {
        host == "api.scaleway.com"
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.servers
    }

    fn settle(&mut self, world: &mut World) {
        for server in self.servers.iter_mut() {
            power::settle(world, server);
        }
        for server in self.servers.sweep(world) {
            self.release_volumes(world, &server, server.detail.keeps_local_volumes);
            for address in &mut self.addresses {
                address.server.take_if(|id| *id == server.id);
            }
        }
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        self.answer(world, request)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        let mut bills = self.servers.billing(world);
        bills.extend(self.volumes.iter().filter_map(|volume| volume.bill(world)));
        bills.extend(self.addresses.iter().filter_map(|address| address.bill(world)));
        bills
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        Some(world.foreign.without(self.groups.iter().map(Group::ledger_id)))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let server = self.servers.node(world, name)?;
        let mut inspection = server.inspection(world);
        inspection.arch = architecture(server.detail.offer.arm);
        inspection.image_arch = architecture(server.detail.image.arm);
        if let Some(address) =
            self.addresses.iter().find(|it| it.server.as_ref() == Some(&server.id))
        {
            inspection.public_ipv4 = Some(address.address.clone());
        }
        if self.group_of(server).is_some_and(|group| group.is_foreign(world)) {
            inspection.settings.insert("securityGroupId".into(), server.detail.group.clone());
        }
        if let Some(root) = self.volumes_of(&server.id).next() {
            inspection.settings.insert("rootVolumeGb".into(), (root.size / GB).to_string());
            inspection.disk_gb = Some(root.size / GB);
        }
        Ok(inspection)
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let (server, volume) = servers::established(world, &like.name, &like.labels);
            self.volumes.push(volume.into_foreign(world));
            self.servers.add_foreign(world, server);
        }
        for like in lookalikes(cluster, name, 3) {
            let tags = tags_from_labels(&like.labels, '=');
            let mut volume = Volume::new(world, REGION, &like.name, false, 10 * GB);
            volume.tags.clone_from(&tags);
            self.volumes.push(volume.into_foreign(world));
            self.addresses.push(Address::foreign(world, tags));
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}"), 4) {
            let (id, tags) = (world.ids.uuid(), tags_from_labels(&like.labels, '='));
            self.groups.push(Group::foreign(world, id, &like.name, tags));
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        let server = self.servers.disown(world, name)?;
        server.detail.tags.clear();
        for volume in self.volumes.iter_mut().filter(|it| it.server.as_ref() == Some(&server.id)) {
            volume.tags.clear();
            world.foreign.add(&volume.ledger_id());
        }
        Ok(())
    }

    fn attach(&mut self, world: &mut World, name: &str) -> Outcome {
        let server = self.servers.node(world, name)?;
        let mut address = Address::foreign(world, Vec::new());
        address.server = Some(server.id.clone());
        self.addresses.push(address);
        let kinds = if server.detail.offer.local_gb > 0 { &[false, true][..] } else { &[false] };
        for local in kinds {
            let mut volume = Volume::new(world, REGION, name, *local, GB);
            volume.server = Some(server.id.clone());
            self.volumes.push(volume.into_foreign(world));
        }
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let id = &self.servers.node(world, subject.node()?)?.detail.group;
        let group = self.groups.iter_mut().find(|it| it.id == *id && !it.is_foreign(world));
        let group = group.ok_or("the machine has no security group that Geass made")?;
        let rule = groups::tcp_rule(world, PLANTED_PORT, PLANTED_SOURCE);
        group.rules.plant(world, rule);
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let server = self.servers.node(world, subject.node()?)?;
        Ok(self.group_of(server).is_none_or(|group| group.passes(packet)))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        let (server, mut volume) = servers::established(world, name, &labels);
        volume.tags.clone_from(&server.detail.tags);
        self.volumes.push(volume);
        self.servers.add(server);
        Ok(())
    }
}
