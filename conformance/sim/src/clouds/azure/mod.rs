//! Microsoft Azure: one resource group for machines, and another that holds the user's networks.

mod api;
mod catalogue;
mod create;
mod error;
mod firewalls;
mod identity;
mod machines;
mod network;
mod prices;
mod resources;
mod routes;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::fixtures::{architecture, settings};
use crate::framework::{
    Allowances, AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, Lookalike, Machine, Outcome,
    Packet, Request, Response, Subject, WithHeader, World, lookalikes,
};
use crate::signing::dated;
use crate::signing::tokens::Tokens;
use catalogue::{OLDER_UBUNTU, Size, subnet_id};
use machines::{Vm, is_arm_image, machine_id};
use network::InlineInterface;
use resources::{Kind, Links, Resource, Resources};

const TENANT: &str = "11111111-aaaa-4aaa-8aaa-111111111111";
const CLIENT: &str = "22222222-bbbb-4bbb-8bbb-222222222222";
const SECRET: &str = "FakeAzureSecret~ForThe+Simulation_Only.0";
const SUBSCRIPTION: &str = "44444444-cccc-4ccc-8ccc-444444444444";
const GROUP: &str = "geass-machines";
const NETWORK_GROUP: &str = "my-networks";
const REGION: &str = "westeurope";
const OTHER_REGION: &str = "northeurope";
const SIZE: &str = "Standard_D2s_v5";
const VIRTUAL_NETWORK: &str = "10.0.0.0/16";

#[derive(Default)]
struct Azure {
    allowances: Allowances,
    machines: Fleet<Vm>,
    /// The names, in lower case, of spot machines that an eviction deleted.
    evicted: BTreeSet<String>,
    resources: Resources,
    operations: BTreeMap<String, api::Operation>,
    tokens: Tokens,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let mut azure = Azure::default();
    let mut firewall = Resource::new(world, Kind::Firewall, "my-nsg", REGION);
    firewall.id = users_firewall();
    world.foreign.add(&firewall.id);
    world.foreign.add(&subnet_id(REGION));
    azure.resources.add(firewall);
    Box::new(azure)
}

fn users_firewall() -> String {
    Kind::Firewall.id(NETWORK_GROUP, "my-nsg")
}

impl Azure {
    fn established(&mut self, world: &mut World, name: &str, tags: Labels) -> Outcome<Machine<Vm>> {
        let links = Links {
            configuration: "ipconfig1".into(),
            subnet: subnet_id(REGION),
            ..Links::default()
        };
        let inline =
            InlineInterface { name, links, goes_with_machine: true, address: Some((name, true)) };
        let interface = self.make_inline_interface(world, inline, REGION);
        self.resources.set_holder(&interface, Some(&machine_id(name)));
        let mut disk = Resource::new(world, Kind::Disk, &format!("{name}_disk1"), REGION);
        disk.tags = tags.clone();
        disk.holder = Some(machine_id(name));
        disk.goes_with_machine = true;
        let size = Size::find(SIZE).ok_or("the size is not in the catalogue")?;
        let vm = Vm { interface, disk: disk.id.clone(), ..Vm::new(world, size) };
        self.resources.add(disk);
        Ok(Machine { labels: tags, ..Machine::new(world.ids.uuid(), name, REGION, SIZE, vm) })
    }

    fn add_foreign(&mut self, world: &mut World, kind: Kind, like: Lookalike) {
        let mut resource = Resource::new(world, kind, &like.name, REGION);
        resource.tags = like.labels;
        if self.resources.get(&resource.id).is_none() {
            world.foreign.add(&resource.id);
            self.resources.add(resource);
        }
    }

    fn interface_of(&self, world: &World, node: &str) -> Outcome<&Resource> {
        let interface = self.resources.get(&self.machines.node(world, node)?.detail.interface);
        interface.ok_or_else(|| format!("the machine of {node} has no interface"))
    }
}

impl Cloud for Azure {
    fn info(&self, _: &World) -> Value {
        let credentials = json!({
            "tenantId": TENANT, "clientId": CLIENT, "clientSecret": SECRET,
            "subscriptionId": SUBSCRIPTION, "resourceGroup": GROUP,
        });
        json!({
            "credentials": credentials,
            "region": REGION, "size": SIZE, "settings": {"subnetId": subnet_id(REGION)},
            "otherRegion": OTHER_REGION, "otherSettings": {"subnetId": subnet_id(OTHER_REGION)},
            "otherSize": "Standard_D4s_v5", "arm64Size": "Standard_D2ps_v5",
            "image": "Debian:debian-12:12-gen2:latest",
            "sampleSettings": {"nsgId": users_firewall(), "imageVersion": OLDER_UBUNTU, "diskGb": "64"},
            "firewallSettings": ["nsgId"],
            "privateSettings": {},
        })
    }

    fn missing_controls(&self) -> &'static [&'static str] {
        &[]
    }

    fn quirks(&self) -> &'static [&'static str] {
        &[
            "narrow-role",
            "no-subnet-join",
            "provider-unregistered",
            "group-deleted",
            "no-group-deletion",
        ]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["deny-prices", "attach"]
    }

    fn other_not_found(&self) -> Option<Response> {
        let message = format!("Resource group '{GROUP}' could not be found.");
        Some(error::Fault::new(404, "ResourceGroupNotFound", message).reply())
    }

    fn serves(&self, host: &str) -> bool {
        matches!(host, "management.azure.com" | "login.microsoftonline.com" | "prices.azure.com")
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.machines
    }

    fn settle(&mut self, world: &mut World) {
        for machine in self.machines.sweep(world) {
            self.resources.release(world, &machine.detail.interface);
            self.resources.release(world, &machine.detail.disk);
            self.resources.detach_from(&machine_id(&machine.name));
        }
        self.resources.sweep(world);
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        let response = self.answer(world, request).unwrap_or_else(error::Fault::reply);
        dated(world, response).with_header("x-ms-request-id", world.ids.uuid())
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        self.machines.billing(world).into_iter().chain(self.resources.billing(world)).collect()
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        Some(world.foreign.without(self.resources.firewall_ids()))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let (machine, interface) =
            (self.machines.node(world, name)?, self.interface_of(world, name)?);
        let vm = &machine.detail;
        let address = interface.links.address.as_ref().and_then(|id| self.resources.get(id));
        let image =
            ["id", "publisher", "offer", "sku", "version"].map(|part| vm.image[part].as_str());
        Ok(Inspection {
            running: machine.is_running(world) && !vm.deallocated,
            arch: architecture(vm.size.is_arm()),
            image_arch: architecture(is_arm_image(&vm.image)),
            image: image.into_iter().flatten().collect::<Vec<_>>().join(":"),
            spot: vm.eviction.is_some(),
            disk_gb: Some(vm.disk_gb),
            public_ipv4: address.map(|address| address.ip.clone()),
            private_ipv4: Some(interface.ip.clone()),
            settings: settings([
                ("subnetId", Some(interface.links.subnet.clone())),
                ("nsgId", interface.links.firewall.clone()),
                ("imageVersion", vm.image["version"].as_str().map(String::from)),
                ("diskGb", Some(vm.disk_gb.to_string())),
            ]),
            ..machine.inspection(world)
        })
    }

    fn reclaim(&mut self, world: &mut World, name: &str) -> Outcome {
        let machine = self.machines.node_mut(world, name)?;
        if machine.detail.eviction == Some("Deallocate") {
            machine.detail.deallocated = true;
            return Ok(());
        }
        if machine.detail.eviction.is_some() {
            self.evicted.insert(machine.name.to_lowercase());
        }
        self.machines.reclaim(world, name)
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            if self.machine(&like.name).is_err() {
                let machine = self.established(world, &like.name, like.labels)?;
                self.machines.add_foreign(world, machine);
            }
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}-{REGION}"), 3) {
            self.add_foreign(world, Kind::Firewall, like);
        }
        for kind in [Kind::Address, Kind::Disk] {
            for like in lookalikes(cluster, name, 3) {
                self.add_foreign(world, kind, like);
            }
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        let address = self.interface_of(world, name)?.links.address.clone();
        let vm = &self.machines.disown(world, name)?.detail;
        for id in [&vm.interface, &vm.disk].into_iter().chain(&address) {
            if let Some(part) = self.resources.get_mut(id) {
                part.tags.clear();
                world.foreign.add(&part.id);
            }
        }
        Ok(())
    }

    fn attach(&mut self, world: &mut World, name: &str) -> Outcome {
        let interface = self.interface_of(world, name)?.id.clone();
        for (kind, part, holder) in
            [(Kind::Disk, "data", machine_id(name)), (Kind::Address, "front", interface)]
        {
            let mut resource = Resource::new(world, kind, &format!("{name}-{part}"), REGION);
            resource.holder = Some(holder);
            world.foreign.add(&resource.id);
            self.resources.add(resource);
        }
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let id = self.interface_of(world, subject.node()?)?.links.firewall.clone();
        let firewall =
            id.filter(|id| !world.foreign.contains(id)).and_then(|id| self.resources.get_mut(&id));
        let firewall = firewall.ok_or("the machine has no security group that Geass made")?;
        firewalls::plant_rule(world, firewall).map_err(|_| "the security group is full".into())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let id = self.interface_of(world, subject.node()?)?.links.firewall.as_ref();
        Ok(firewalls::allows(id.and_then(|id| self.resources.get(id)), packet))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        let machine = self.established(world, name, labels)?;
        self.machines.add(machine);
        Ok(())
    }
}
