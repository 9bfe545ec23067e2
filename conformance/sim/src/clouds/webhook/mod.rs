//! Somebody's own service that keeps the webhook contract, under the path `/geass`.

mod api;

use serde_json::{Value, json};

use crate::framework::{
    AnyFleet, Bill, Cloud, Fleet, Inspection, Labels, Machine, Outcome, Request, Response, World,
    lookalikes,
};

const TOKEN: &str = "fake-webhook-token-for-the-simulation-only";
const REGION: &str = "rack-1";
const SIZE: &str = "small";

#[derive(Default)]
struct Webhook {
    machines: Fleet<Asked>,
}

/// The rest of the create request.
#[derive(Default)]
struct Asked {
    spot: bool,
    settings: Labels,
}

pub fn new(_: &mut World) -> Box<dyn Cloud> {
    Box::new(Webhook::default())
}

fn established(world: &mut World, name: &str, labels: Labels) -> Machine<Asked> {
    let id = format!("m-{}", world.ids.hex(12));
    let public_ipv4 = Some(world.ids.public_ipv4());
    Machine { labels, public_ipv4, ..Machine::new(id, name, REGION, SIZE, Asked::default()) }
}

impl Cloud for Webhook {
    fn info(&self, world: &World) -> Value {
        let origin = world.url.as_deref().unwrap_or("https://machines.example.test");
        json!({
            "credentials": {"url": format!("{origin}/geass"), "token": TOKEN},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "rack-2", "otherSize": "medium", "arm64Size": "small-arm",
            "image": "debian-12",
            "sampleSettings": {"shelf": "b2", "any name": "any value"},
            "privateSettings": {},
        })
    }

    // The contract has no way to say "no capacity", "over quota", "not yet" or "may not write".
    fn missing_controls(&self) -> &'static [&'static str] {
        &[
            "stock-out",
            "quota",
            "fail-late",
            "read-only",
            "expire-tokens",
            "busy",
            "plant-rule",
            "probe",
            "page-size",
        ]
    }

    fn serves(&self, _: &str) -> bool {
        true
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.machines
    }

    fn settle(&mut self, world: &mut World) {
        self.machines.sweep(world);
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        self.answer(world, request)
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        self.machines.billing(world)
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let machine = self.machines.node(world, name)?;
        let arch = api::arch(&machine.size);
        Ok(Inspection {
            arch: arch.into(),
            image_arch: arch.into(),
            spot: machine.detail.spot,
            settings: machine.detail.settings.clone(),
            ..machine.inspection(world)
        })
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        for like in lookalikes(cluster, name, count) {
            let machine = established(world, &like.name, like.labels);
            self.machines.add_foreign(world, machine);
        }
        Ok(())
    }

    fn populate(&mut self, world: &mut World, name: &str, labels: Labels) -> Outcome {
        self.machines.add(established(world, name, labels));
        Ok(())
    }
}
