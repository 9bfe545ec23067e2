//! Google Compute Engine: one project.

mod api;
mod billing;
mod catalogue;
mod disks;
mod error;
mod federation;
mod filter;
mod firewalls;
mod identity;
mod insert;
mod instances;
mod operations;
mod routes;

use serde_json::{Value, json};

use super::fixtures::{architecture, settings};
use crate::framework::{
    Allowances, AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, Machine, Outcome, PLANTED_PORT,
    PLANTED_SOURCE, Packet, Request, Response, Subject, World, lookalikes,
};
use crate::signing::dated;
use crate::signing::tokens::Tokens;
use catalogue::{MACHINE_TYPES, NETWORKS};
use disks::Disk;
use instances::Instance;

const PROJECT: &str = "geass-simulation";
const ZONES: [&str; 3] = ["europe-west4-a", "europe-west4-b", "us-central1-b"];
const ZONE: &str = ZONES[0];
const SIZE: &str = "e2-standard-2";
const USERS_TAG: &str = "my-tag";
const OTHER_IMAGE: &str = "projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts";

#[derive(Default)]
struct Gcp {
    allowances: Allowances,
    instances: Fleet<Instance>,
    loose_disks: Vec<Disk>,
    firewalls: Vec<firewalls::Firewall>,
    operations: Vec<operations::Operation>,
    tokens: Tokens,
    quota_refusals: u64,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    let mut gcp = Gcp::default();
    // The default network comes open to SSH and RDP from everywhere, and to itself.
    let rules = [
        tcp_rule("default-allow-ssh", "default", None, 22, "0.0.0.0/0"),
        tcp_rule("default-allow-rdp", "default", None, 3389, "0.0.0.0/0"),
        json!({
            "name": "default-allow-internal", "priority": 65_534, "sourceRanges": ["10.128.0.0/9"],
            "allowed": [{"IPProtocol": "tcp", "ports": ["0-65535"]}, {"IPProtocol": "udp", "ports": ["0-65535"]}],
        }),
        tcp_rule("my-rule", "default", Some(USERS_TAG), 10_250, PLANTED_SOURCE),
    ];
    for mut rule in rules {
        rule["priority"] = json!(if rule["name"] == "my-rule" { 1000 } else { 65_534 });
        let planted = gcp.plant_firewall(world, &rule);
        debug_assert!(planted.is_ok());
    }
    for (name, _) in NETWORKS {
        world.foreign.add(&format!("global/networks/{name}"));
    }
    Box::new(gcp)
}

fn tcp_rule(name: &str, network: &str, tag: Option<&str>, port: u16, source: &str) -> Value {
    json!({
        "name": name, "network": format!("global/networks/{network}"), "targetTags": tag.as_slice(),
        "sourceRanges": [source], "allowed": [{"IPProtocol": "tcp", "ports": [port.to_string()]}],
    })
}

fn established(world: &mut World, name: &str, labels: Labels) -> Outcome<Machine<Instance>> {
    let instance = Instance {
        machine_type: MACHINE_TYPES
            .iter()
            .find(|it| it.name == SIZE)
            .ok_or("the size is not offered")?,
        network: "default",
        subnetwork: "default",
        tags: Vec::new(),
        disk: Disk { labels: labels.clone(), ..Disk::new(world, ZONE, name) },
        metadata: Labels::new(),
        scheduling: instances::standard_scheduling(),
        protected: false,
        stopped: false,
    };
    Ok(instances::new_machine(world, name, labels, instance))
}

impl Cloud for Gcp {
    fn info(&self, _: &World) -> Value {
        json!({
            "credentials": {"serviceAccountKey": identity::key_file()},
            "externalAccount": federation::configuration(), "project": PROJECT,
            "region": ZONE, "size": SIZE, "settings": {},
            "otherRegion": "us-central1-b", "otherSize": "n2-standard-4", "arm64Size": "c4a-standard-2",
            "image": OTHER_IMAGE,
            "sampleSettings": {
                "network": "my-network", "subnetwork": "my-subnet", "image": OTHER_IMAGE,
                "diskSizeGb": "64", "diskType": "pd-ssd", "firewallTag": USERS_TAG, "skipFirewall": "true",
            },
            "firewallSettings": ["firewallTag", "skipFirewall"],
            "privateSettings": {},
        })
    }

    fn missing_controls(&self) -> &'static [&'static str] {
        &[]
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["no-firewall-role", "resource-manager-off", "custom-role", "whole-price-list"]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["deny-prices", "interrupt"]
    }

    fn other_not_found(&self) -> Option<Response> {
        Some(error::Fault::not_found(&format!("projects/{PROJECT}")).reply())
    }

    fn serves(&self, host: &str) -> bool {
        matches!(
            host.strip_suffix(".googleapis.com"),
            Some(
                "compute"
                    | "oauth2"
                    | "sts"
                    | "iamcredentials"
                    | "cloudresourcemanager"
                    | "cloudbilling"
            )
        )
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.instances
    }

    fn settle(&mut self, world: &mut World) {
        // An instance whose insert fails vanishes, disk and all.
        for machine in self.instances.iter_mut() {
            if machine.fails_to_start && machine.ready_at <= world.now {
                machine.gone_at = Some(machine.ready_at);
            }
        }
        let gone = self.instances.sweep(world).into_iter().filter(|it| !it.fails_to_start);
        self.loose_disks.extend(gone.map(|it| it.detail.disk).filter(|disk| !disk.auto_delete));
        let now = world.now;
        for disk in self.loose_disks.extract_if(.., |disk| disk.gone_at.is_some_and(|at| at <= now))
        {
            world.foreign.remove(&disk.target());
        }
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        let response = self.answer(world, request).unwrap_or_else(error::Fault::reply);
        dated(world, response)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        let disks = self.loose_disks.iter().filter(|disk| !world.foreign.contains(&disk.target()));
        let disks = disks.map(|disk| Bill::labelled("disk", &disk.target(), &disk.labels));
        self.instances.billing(world).into_iter().chain(disks).collect()
    }

    fn firewall_ids(&self, world: &World) -> Option<Vec<String>> {
        Some(world.foreign.without(self.firewalls.iter().map(firewalls::Firewall::ledger_id)))
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let machine = self.instances.node(world, name)?;
        let (instance, disk) = (&machine.detail, &machine.detail.disk);
        Ok(Inspection {
            running: machine.is_running(world) && !instance.stopped,
            arch: architecture(instance.machine_type.is_arm()),
            image_arch: architecture(disk.image.is_arm()),
            spot: instance.scheduling["provisioningModel"] == "SPOT",
            disk_gb: Some(disk.size_gb),
            public_ipv4: machine.public_ipv4.clone().filter(|_| !instance.stopped),
            settings: settings([
                ("network", Some(instance.network.to_owned())),
                ("subnetwork", Some(instance.subnetwork.to_owned())),
                ("image", Some(machine.image.clone())),
                ("diskSizeGb", Some(disk.size_gb.to_string())),
                ("diskType", Some(disk.disk_type.to_owned())),
                ("firewallTag", instance.tags.iter().find(|tag| *tag == USERS_TAG).cloned()),
                (
                    "skipFirewall",
                    Some(instance.tags.iter().all(|tag| tag == USERS_TAG).to_string()),
                ),
            ]),
            ..machine.inspection(world)
        })
    }

    fn interrupt(&mut self, world: &mut World, name: &str) -> Outcome {
        if !self.note_preemption(world, name)? {
            return Err(format!("the machine of {name} is no spot instance"));
        }
        self.instances.node_mut(world, name)?.delete(world, operations::PREEMPTION);
        Ok(())
    }

    fn reclaim(&mut self, world: &mut World, name: &str) -> Outcome {
        self.note_preemption(world, name)?;
        let instance = &mut self.instances.node_mut(world, name)?.detail;
        instance.stopped = instance.scheduling["instanceTerminationAction"] == "STOP";
        if instance.stopped { Ok(()) } else { self.instances.reclaim(world, name) }
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let machine = established(world, &like.name, like.labels)?;
            self.instances.add_foreign(world, machine);
        }
        for like in lookalikes(cluster, &format!("{name}-disk"), 3) {
            let disk = Disk { labels: like.labels, ..Disk::new(world, ZONE, &like.name) };
            world.foreign.add(&disk.target());
            self.loose_disks.push(disk);
        }
        for like in lookalikes(cluster, &format!("geass-{cluster:.48}"), 3) {
            let rule = tcp_rule(&like.name, "default", Some(&like.name), 22, PLANTED_SOURCE);
            self.plant_firewall(world, &rule)
                .map_err(|_| format!("{} cannot name a rule", like.name))?;
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        let disk = &mut self.instances.disown(world, name)?.detail.disk;
        disk.labels.clear();
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let instance = &self.instances.node(world, subject.node()?)?.detail;
        let tag = instance.tags.iter().find(|tag| *tag != USERS_TAG);
        let tag = tag.ok_or("the machine has no network tag that Geass made")?;
        let rule = tcp_rule(
            &format!("{tag:.55}-office"),
            instance.network,
            Some(tag),
            PLANTED_PORT,
            PLANTED_SOURCE,
        );
        self.plant_firewall(world, &rule).map_err(|_| "the tag cannot name a rule".into())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        Ok(self.allows(world, &self.instances.node(world, subject.node()?)?.detail, packet))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        self.instances.add(established(world, name, labels)?);
        Ok(())
    }
}
