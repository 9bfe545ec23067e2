//! OpenStack: one project in two regions, each with Nova, Neutron, Glance and Cinder.

mod addresses;
mod api;
mod catalogue;
mod create;
mod groups;
mod keystone;
mod networks;
mod routes;
mod servers;
mod volumes;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fixtures::{architecture, settings, stable_uuid};
use crate::framework::{
    AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, Machine, Outcome, PLANTED_PORT,
    PLANTED_SOURCE, Packet, Request, Response, Subject, World, lookalikes, tags_from_labels,
};
use crate::signing::tokens::Tokens;
use addresses::Address;
use api::{Error, Service};
use groups::Group;
use servers::Detail;
use volumes::Volume;

const PROJECT: &str = "00000000000040008000000000000001";
/// The project of the cloud's own networks and images.
const OPERATOR: &str = "000000000000400080000000000000ad";
const REGIONS: [&str; 2] = ["RegionOne", "RegionTwo"];
const SIZE: &str = "m1.medium";
const USERS_GROUP: &str = "my group";
const CONTROL_PLANES_GROUP: &str = "c0417201-0000-4000-8000-000000000001";

type Server = Machine<Detail>;

#[derive(Default)]
struct OpenStack {
    tokens: Tokens,
    servers: Fleet<Detail>,
    /// The number of each deleted server, by its id.
    deleted: BTreeMap<String, u64>,
    volumes: Vec<Volume>,
    addresses: Vec<Address>,
    groups: Vec<Group>,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let mut cloud = OpenStack::default();
    for (region, name) in
        [(REGIONS[0], "default"), (REGIONS[1], "default"), (REGIONS[0], USERS_GROUP)]
    {
        cloud.groups.push(
            Group::new(world, region, stable_uuid(&[region, name]), name).into_foreign(world),
        );
    }
    let mut control_plane =
        Group::new(world, REGIONS[0], CONTROL_PLANES_GROUP.into(), "control-plane");
    control_plane.plant(world, 22, PLANTED_SOURCE);
    cloud.groups.push(control_plane);
    Box::new(cloud)
}

impl OpenStack {
    /// A server that has long been running, and its floating IP.
    fn established(world: &mut World, name: &str, labels: Labels) -> (Server, Address) {
        let mut detail =
            Detail::new(world, &catalogue::FLAVORS[0], catalogue::UBUNTU, &networks::PRIVATE);
        detail.tags = tags_from_labels(&labels, '=');
        let server = Server {
            labels,
            private_ipv4: Some(world.ids.private_ipv4()),
            ..Server::new(world.ids.uuid(), name, REGIONS[0], SIZE, detail)
        };
        let mut address = Address::new(world, REGIONS[0], "");
        address.lead_to(&server);
        (server, address)
    }

    fn add_foreign_address(&mut self, world: &mut World, address: Address) {
        world.foreign.add(&address.ledger_id());
        self.addresses.push(address);
    }

    fn add_foreign_volume(&mut self, world: &mut World, volume: Volume) {
        world.foreign.add(&volume.ledger_id());
        self.volumes.push(volume);
    }

    /// The ids of the groups that guard a subject.
    fn groups_of(&self, world: &World, subject: Subject) -> Outcome<Vec<String>> {
        match subject {
            Subject::Node(name) => Ok(self.servers.node(world, name)?.detail.groups.clone()),
            Subject::Target(CONTROL_PLANES_GROUP) => Ok(vec![CONTROL_PLANES_GROUP.into()]),
            Subject::Target(other) => {
                Err(format!("{other} is not the control plane's security group"))
            }
        }
    }
}

impl Cloud for OpenStack {
    fn info(&self, world: &World) -> Value {
        let url = keystone::root(world, "identity");
        json!({
            "credentials": {
                "authUrl": format!("{url}/v3"), "applicationCredentialId": keystone::APPLICATION_ID,
                "applicationCredentialSecret": keystone::APPLICATION_SECRET,
            },
            "otherCredentials": {
                "authUrl": url, "username": keystone::USER, "password": keystone::PASSWORD,
                "projectName": keystone::PROJECT_NAME,
            },
            "region": REGIONS[0], "size": SIZE, "settings": {},
            "otherRegion": REGIONS[1], "otherSize": "v1.medium", "arm64Size": "a1.medium",
            "image": "Debian 12",
            "decoyImages": ["Ubuntu 24.04 NVIDIA"],
            "sampleSettings": {
                "network": "campus", "floatingNetwork": "public", "securityGroups": USERS_GROUP,
                "rootVolumeGb": "35", "volumeType": volumes::TYPES[1], "availabilityZone": servers::ZONES[1],
                "configDrive": "true",
            },
            "firewallSettings": ["securityGroups"],
            "privateSettings": {},
            "controlPlaneFirewall": {"target": CONTROL_PLANES_GROUP, "region": REGIONS[0]},
        })
    }

    fn missing_controls(&self) -> &'static [&'static str] {
        &[]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["attach", "hide-from-lists"]
    }

    fn other_not_found(&self) -> Option<Response> {
        Some(Error::missing("", "Flavor", SIZE).show(Service::Nova))
    }

    fn quirks(&self) -> &'static [&'static str] {
        &[
            "provider-network",
            "two-networks",
            "no-floating-ips",
            "odd-group-defaults",
            "soft-delete",
            "no-cinder",
            "slow-volumes",
            "volumes-stay",
            "volume-snapshots",
        ]
    }

    fn serves(&self, host: &str) -> bool {
        host.ends_with(".openstack.example.test")
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.servers
    }

    fn settle(&mut self, world: &mut World) {
        self.volumes.retain(|volume| volume.gone_at.is_none_or(|at| world.now < at));
        for server in self.servers.sweep(world) {
            self.release(world, &server);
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
        let made = self.groups.iter().filter(|group| group.id != CONTROL_PLANES_GROUP);
        Some(world.foreign.without(made.map(Group::ledger_id)))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let server = self.servers.node(world, name)?;
        let (detail, address) = (&server.detail, self.address_of(&server.id));
        let root = self
            .volumes
            .iter()
            .find(|it| detail.boots_from_volume && it.server.as_ref() == Some(&server.id));
        let groups = self.groups.iter().filter(|it| detail.groups.contains(&it.id));
        Ok(Inspection {
            running: server.is_running(world) && !detail.soft_deleted,
            arch: architecture(detail.flavor.is_arm()),
            image_arch: architecture(detail.image.arm),
            public_ipv4: address.map(|it| it.address.clone()).or(server.public_ipv4.clone()),
            disk_gb: Some(root.map_or(detail.flavor.disk, |it| it.size)),
            settings: settings([
                ("network", Some(detail.network.name.into())),
                ("floatingNetwork", address.map(|_| networks::PUBLIC.name.into())),
                (
                    "securityGroups",
                    Some(Vec::from_iter(groups.map(|it| it.name.as_str())).join(",")),
                ),
                ("rootVolumeGb", root.map(|it| it.size.to_string())),
                ("volumeType", root.map(|it| it.kind.into())),
                ("availabilityZone", Some(detail.zone.into())),
                ("configDrive", Some(detail.config_drive.to_string())),
            ]),
            ..server.inspection(world)
        })
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let (mut server, address) = OpenStack::established(world, &like.name, like.labels);
            // Tags are for anyone to copy, and prove nothing.
            server
                .detail
                .tags
                .extend(["geass-managed=true".into(), format!("geass-cluster={cluster}")]);
            self.add_foreign_address(world, address);
            self.servers.add_foreign(world, server);
        }
        for like in lookalikes(cluster, name, 3) {
            let server = world.ids.uuid();
            let mut volume = Volume::new(world, REGIONS[0], 10, None);
            volume.metadata = like.labels;
            volume.metadata.insert("geass-server".into(), server.clone());
            self.add_foreign_volume(world, volume);
            let address =
                Address::new(world, REGIONS[0], &format!("geass:{cluster}2//{name}/{server}"));
            self.add_foreign_address(world, address);
        }
        for description in
            [String::new(), format!("geass(geass-cluster={cluster}2,geass-managed=true)")]
        {
            let id = world.ids.uuid();
            let mut group = Group::new(world, REGIONS[0], id, &format!("geass-{cluster}"));
            group.description = description;
            self.groups.push(group.into_foreign(world));
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        let server = self.servers.disown(world, name)?;
        server.detail.tags.clear();
        // The floating IP keeps its description, as it would if a person took the server over.
        for address in self.addresses.iter().filter(|it| it.server.as_ref() == Some(&server.id)) {
            world.foreign.add(&address.ledger_id());
        }
        Ok(())
    }

    /// The person's floating IP takes the place of the one that the machine had.
    fn attach(&mut self, world: &mut World, name: &str) -> Outcome {
        let server = self.servers.node(world, name)?;
        for address in &mut self.addresses {
            address.server.take_if(|id| *id == server.id);
        }
        let mut address = Address::new(world, &server.region, "");
        address.lead_to(server);
        let volume = Volume::new(world, &server.region, 1, Some(server));
        self.add_foreign_address(world, address);
        self.add_foreign_volume(world, volume);
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let ids = self.groups_of(world, subject)?;
        let group = self
            .groups
            .iter_mut()
            .find(|it| ids.contains(&it.id) && !world.foreign.contains(&it.ledger_id()));
        group.ok_or("the machine has no security group that Geass made")?.plant(
            world,
            PLANTED_PORT,
            PLANTED_SOURCE,
        );
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let ids = self.groups_of(world, subject)?;
        Ok(self.groups.iter().any(|group| ids.contains(&group.id) && group.passes(packet)))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        let (server, mut address) = OpenStack::established(world, name, labels);
        let pool = server.labels.get("geass-pool").map_or("", String::as_str);
        address.description = format!("geass:{}/{pool}/{name}/{}", server.cluster(), server.id);
        self.addresses.push(address);
        self.servers.add(server);
        Ok(())
    }
}
