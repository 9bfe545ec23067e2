//! Oracle Cloud: one compartment of one tenancy.

mod api;
mod attachments;
mod catalogue;
mod error;
mod groups;
mod instances;
mod launch;
mod network;
mod prices;
mod regions;
mod routes;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fixtures::{architecture, settings};
use crate::framework::{
    AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, MINUTE, Machine, Outcome, PLANTED_PORT,
    PLANTED_SOURCE, Packet, Request, Response, Subject, WithHeader, World, lookalikes,
};
use crate::signing::{dated, key};
use attachments::BootVolume;
use catalogue::{OTHER_IMAGE, Shape};
use groups::Group;
use instances::Instance;
use network::{PUBLIC, security_list_admits};
use regions::REGIONS;

const TENANCY: &str = "ocid1.tenancy.oc1..aaaaaaaasimulatedtenancy";
const COMPARTMENT: &str = "ocid1.compartment.oc1..aaaaaaaasimulatedcompartment";
const USER: &str = "ocid1.user.oc1..aaaaaaaasimulateduser";
const SHAPE: &str = "VM.Standard.E4.Flex";
const USERS_GROUPS: [&str; 2] = ["first", "second"];
const LISTED_WHEN_TERMINATED: u64 = 12 * 60 * MINUTE;

#[derive(Default)]
struct Oci {
    instances: Fleet<Instance>,
    terminated: Vec<Machine<Instance>>,
    loose_volumes: Vec<BootVolume>,
    groups: Vec<Group>,
    /// By region and token.
    retry_tokens: BTreeMap<(&'static str, String), launch::TokenUse>,
    /// When launches last ran into a stock-out.
    stock_outs: Vec<u64>,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let mut oci = Oci::default();
    for name in USERS_GROUPS {
        oci.add_foreign_group(world, name, Labels::new());
    }
    for group in &mut oci.groups {
        group.plant_rule(world, 10_250, "0.0.0.0/0");
    }
    world.foreign.add(&REGIONS[0].ocid("subnet", PUBLIC));
    Box::new(oci)
}

impl Oci {
    fn add_foreign_group(&mut self, world: &mut World, name: &str, tags: Labels) {
        let group = Group::established(world, &REGIONS[0], name, tags);
        if !world.foreign.contains(&group.id) {
            world.foreign.add(&group.id);
            self.groups.push(group);
        }
    }
}

fn established(world: &mut World, name: &str, labels: Labels) -> Outcome<Machine<Instance>> {
    let (region, shape) =
        (&REGIONS[0], Shape::find(SHAPE).map_err(|_| "the shape is not offered")?);
    let [domain, ..] = region.domains();
    let instance =
        Instance { ocpus: 2.0, memory_gb: 8.0, ..Instance::new(world, region, shape, domain) };
    Ok(instances::new_machine(world, name, labels, instance))
}

impl Cloud for Oci {
    fn info(&self, _: &World) -> Value {
        let [region, other, _] = &REGIONS;
        let credentials = json!({
            "tenancyOcid": TENANCY, "userOcid": USER, "compartmentOcid": COMPARTMENT,
            "fingerprint": key::FINGERPRINT, "privateKey": key::PRIVATE_PEM,
        });
        let image = region.ocid("image", OTHER_IMAGE);
        json!({
            "credentials": credentials,
            "region": region.name, "size": format!("{SHAPE}:2:8"),
            "settings": {"subnetId": region.ocid("subnet", PUBLIC)},
            "otherRegion": other.name, "otherSettings": {"subnetId": other.ocid("subnet", PUBLIC)},
            "otherSize": "VM.Standard2.2", "arm64Size": "VM.Standard.A1.Flex:2:8", "image": image,
            "sampleSettings": {
                "availabilityDomain": region.domains()[1], "imageId": image,
                "nsgId": USERS_GROUPS.map(|name| region.ocid("networksecuritygroup", name)).join(","), "diskSizeGb": "64",
                "skipFirewall": "true",
            },
            "firewallSettings": ["nsgId", "skipFirewall"],
            "privateSettings": {},
            "openPorts": ["22/tcp"],
        })
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["policy-lost", "no-inspect", "no-group-policy"]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["deny-prices"]
    }

    fn other_not_found(&self) -> Option<Response> {
        Some(error::Fault::unknown().reply())
    }

    fn serves(&self, host: &str) -> bool {
        routes::endpoint(host).is_some() || host == prices::HOST
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.instances
    }

    fn settle(&mut self, world: &mut World) {
        for machine in self.instances.iter_mut() {
            if machine.fails_to_start && machine.ready_at <= world.now {
                machine.gone_at = Some(machine.ready_at);
                machine.detail.keeps_boot_volume = false;
            }
        }
        for machine in self.instances.sweep(world) {
            if machine.detail.keeps_boot_volume {
                self.loose_volumes.push(BootVolume::of(&machine));
            }
            self.terminated.push(machine);
        }
        let is_listed = |at: u64| world.now < at + LISTED_WHEN_TERMINATED;
        self.terminated.retain(|machine| machine.gone_at.is_some_and(is_listed));
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        let response = self.answer(world, request).unwrap_or_else(error::Fault::reply);
        dated(world, response).with_header("opc-request-id", world.ids.hex(32))
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        let volumes =
            self.loose_volumes.iter().filter(|volume| !world.foreign.contains(&volume.id));
        let volumes = volumes.map(|volume| Bill::labelled("disk", &volume.id, &volume.tags));
        self.instances.billing(world).into_iter().chain(volumes).collect()
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        Some(world.foreign.without(self.groups.iter().map(|group| group.id.clone())))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let machine = self.instances.node(world, name)?;
        let instance = &machine.detail;
        let only_foreign = instance.security_groups.iter().all(|id| world.foreign.contains(id));
        Ok(Inspection {
            arch: architecture(instance.shape.is_arm()),
            image_arch: architecture(instance.image.is_arm()),
            spot: instance.preemptible,
            disk_gb: Some(instance.boot_volume_gb),
            settings: settings([
                ("subnetId", Some(instance.subnet.clone())),
                ("availabilityDomain", Some(instance.domain.clone())),
                ("imageId", Some(machine.image.clone())),
                ("nsgId", Some(instance.security_groups.join(",")).filter(|ids| !ids.is_empty())),
                ("skipFirewall", Some(only_foreign.to_string())),
                ("diskSizeGb", Some(instance.boot_volume_gb.to_string())),
            ]),
            ..machine.inspection(world)
        })
    }

    fn reclaim(&mut self, world: &mut World, name: &str) -> Outcome {
        self.instances.node_mut(world, name)?.gone_at = Some(world.now);
        Ok(())
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let machine = established(world, &like.name, like.labels)?;
            self.instances.add_foreign(world, machine);
        }
        for like in lookalikes(cluster, name, 3) {
            let mut volume = BootVolume::of(&established(world, &like.name, Labels::new())?);
            volume.tags = like.labels;
            world.foreign.add(&volume.id);
            self.loose_volumes.push(volume);
        }
        for like in lookalikes(cluster, &format!("geass-{cluster}"), 3) {
            self.add_foreign_group(world, &like.name, like.labels);
        }
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let ids = &self.instances.node(world, subject.node()?)?.detail.security_groups;
        let group = (self.groups.iter_mut())
            .find(|group| ids.contains(&group.id) && !world.foreign.contains(&group.id))
            .ok_or("the instance has no network security group that Geass made")?;
        group.plant_rule(world, PLANTED_PORT, PLANTED_SOURCE);
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let instance = &self.instances.node(world, subject.node()?)?.detail;
        Ok(security_list_admits(packet) || self.groups_admit(instance, packet))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        self.instances.add(established(world, name, labels)?);
        Ok(())
    }
}
