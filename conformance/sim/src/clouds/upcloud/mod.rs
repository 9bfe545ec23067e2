//! UpCloud: one sub-account, reached with a token or with its name and password.

mod api;
mod catalogue;
mod create;
mod firewall;
mod labels;
mod routes;
mod servers;
mod storages;

use serde_json::{Value, json};

use crate::framework::{
    AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, Outcome, PLANTED_PORT, PLANTED_SOURCE,
    Packet, Request, Response, Subject, World, lookalikes,
};
use servers::Server;
use storages::Storage;

const TOKEN: &str = "ucat_FAKETOKENFORTHESIMULATION0";
const USERNAME: &str = "geass-sub";
const PASSWORD: &str = "Fake-password-for-the-simulation-0";
const REGION: &str = "de-fra1";
const SIZE: &str = "2xCPU-4GB";

#[derive(Default)]
struct UpCloud {
    servers: Fleet<Server>,
    storages: Vec<Storage>,
}

pub fn new(_: &mut World) -> Box<dyn Cloud> {
    Box::new(UpCloud::default())
}

impl Cloud for UpCloud {
    fn info(&self, _: &World) -> Value {
        json!({
            "credentials": {"token": TOKEN},
            "otherCredentials": {"username": USERNAME, "password": PASSWORD},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "fi-hel2", "otherSize": "CLOUDNATIVE-2xCPU-4GB", "image": catalogue::DEBIAN.uuid,
            "sampleSettings": {"diskGb": "45"},
            "privateSettings": {},
        })
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["no-credits", "low-limits", "disk-labels-ignored"]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["attach", "hide-from-lists"]
    }

    fn other_not_found(&self) -> Option<Response> {
        Some(api::Error::missing("storage", catalogue::DEBIAN.uuid).into_response())
    }

    fn serves(&self, host: &str) -> bool {
        host == "api.upcloud.com"
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.servers
    }

    fn settle(&mut self, world: &mut World) {
        // A person's rule stays in the ledger: no delete could spare a server's own firewall.
        for server in self.servers.sweep(world) {
            for storage in &mut self.storages {
                storage.server.take_if(|id| *id == server.id);
            }
        }
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        self.answer(world, request)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        let mut bills = self.servers.billing(world);
        bills.extend(self.storages.iter().filter_map(|storage| storage.bill(world)));
        bills
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let server = self.servers.node(world, name)?;
        let mut inspection = server.inspection(world);
        inspection.running = servers::state(world, server) == "started";
        if let Some(storage) = self.storages_of(&server.id).next() {
            inspection.settings.insert("diskGb".into(), storage.size_gb.to_string());
            inspection.disk_gb = Some(storage.size_gb);
        }
        Ok(inspection)
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let (server, storage) = create::established(world, &like.name, like.labels);
            world.foreign.add(&storage.ledger_id());
            self.storages.push(storage);
            self.servers.add_foreign(world, server);
        }
        for like in lookalikes(cluster, name, 3) {
            let storage = Storage::new(world, &like.name, like.labels);
            world.foreign.add(&storage.ledger_id());
            self.storages.push(storage);
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        let server = self.servers.disown(world, name)?;
        for storage in self.storages.iter_mut().filter(|it| it.server.as_ref() == Some(&server.id))
        {
            storage.labels.clear();
            world.foreign.add(&storage.ledger_id());
        }
        Ok(())
    }

    fn attach(&mut self, world: &mut World, name: &str) -> Outcome {
        let server = Some(self.servers.node(world, name)?.id.clone());
        // With the title that the server's own disk has.
        let storage = Storage { server, ..Storage::new(world, name, Labels::new()) };
        world.foreign.add(&storage.ledger_id());
        self.storages.push(storage);
        Ok(())
    }

    fn plant_rule(&mut self, world: &mut World, subject: Subject) -> Outcome {
        let server = self.servers.node_mut(world, subject.node()?)?;
        server.detail.rules.plant(world, firewall::tcp_rule(PLANTED_PORT, PLANTED_SOURCE)?);
        Ok(())
    }

    fn probe(&self, world: &World, subject: Subject, packet: &Packet) -> Outcome<bool> {
        let server = self.servers.node(world, subject.node()?)?;
        Ok(!server.detail.firewall_on
            || firewall::passes(server.detail.rules.list(), &server.user_data, packet))
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        let (server, storage) = create::established(world, name, labels);
        self.storages.push(storage);
        self.servers.add(server);
        Ok(())
    }
}
