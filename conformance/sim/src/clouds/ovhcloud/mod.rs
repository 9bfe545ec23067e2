//! OVHcloud Public Cloud: one project of an account in Europe.

mod api;
mod catalogue;
mod error;
mod instances;

use serde_json::{Value, json};

use super::fixtures::{decode_user_data, settings};
use crate::framework::{
    AnyFleet, Bill, Cloud, Fleet, Inspection, Outcome, Request, Response, WithHeader, World,
};
use crate::signing::dated;
use crate::signing::tokens::Tokens;
use catalogue::{FLAVORS, OTHER_IMAGE, REGIONS, image_id, network_ids};

const CLIENT: &str = "0f0f0f0f0f0f0f0f";
const SECRET: &str = "FakeOvhcloudSecretForTheSimulationOnly00";
const PROJECT: &str = "0123456789abcdef0123456789abcdef";
const REGION: &str = REGIONS[0];
const SIZE: &str = "d2-4";

#[derive(Default)]
struct Ovhcloud {
    instances: Fleet<instances::Instance>,
    tokens: Tokens,
}

pub fn new(world: &mut World) -> Box<dyn Cloud> {
    world.foreign.add(&format!("network/{}", users_network()));
    Box::new(Ovhcloud::default())
}

fn users_network() -> String {
    let [_, in_region] = network_ids("private", REGION);
    in_region
}

impl Cloud for Ovhcloud {
    fn info(&self, _: &World) -> Value {
        let image = image_id(REGION, OTHER_IMAGE);
        json!({
            "credentials": {"clientId": CLIENT, "clientSecret": SECRET, "serviceName": PROJECT, "endpoint": "eu"},
            "region": REGION, "size": SIZE, "settings": {},
            "otherRegion": "BHS5", "otherSize": "b3-8", "image": image,
            "decoyImages": ["Ubuntu 24.04 - NVIDIA - v580", "Ubuntu 24.10"],
            "sampleSettings": {"imageId": image, "networkId": users_network(), "userDataBase64": "true", "skipFirewall": "true"},
            "firewallSettings": ["skipFirewall"],
            "userDataSettings": ["userDataBase64"],
            "privateSettings": {"networkId": users_network()},
        })
    }

    fn missing_controls(&self) -> &'static [&'static str] {
        &["busy", "plant-rule", "probe", "page-size", "populate"]
    }

    fn quirks(&self) -> &'static [&'static str] {
        &["narrow-rights", "project-suspended"]
    }

    fn extra_controls(&self) -> &'static [&'static str] {
        &["deny-prices"]
    }

    fn other_not_found(&self) -> Option<Response> {
        Some(error::Fault::not_found("project", PROJECT).reply())
    }

    fn serves(&self, host: &str) -> bool {
        let apis = ["eu.api.ovh.com", "ca.api.ovh.com", "api.us.ovhcloud.com"];
        apis.contains(&host) || ["www.ovh.com", "ca.ovh.com", "us.ovhcloud.com"].contains(&host)
    }

    fn fleet(&mut self) -> &mut dyn AnyFleet {
        &mut self.instances
    }

    fn settle(&mut self, world: &mut World) {
        self.instances.sweep(world);
    }

    fn api(&mut self, world: &mut World, request: &Request) -> Response {
        let response = self.answer(world, request).unwrap_or_else(error::Fault::reply);
        dated(world, response)
            .with_header("x-ovh-queryid", format!("EU.ext-1.{}", world.ids.hex(16)))
    }

    fn billing(&self, world: &World) -> Vec<Bill> {
        self.instances.billing(world)
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection> {
        let machine = self.instances.node(world, name)?;
        // User data is passed on as it came, so the machine reads encoded text as such.
        let is_encoded = decode_user_data(&machine.user_data).is_some_and(|text| !text.is_empty());
        Ok(Inspection {
            labels: None,
            settings: settings([
                ("imageId", Some(machine.image.clone())),
                ("networkId", machine.detail.private_network.clone()),
                ("userDataBase64", Some(is_encoded.to_string())),
                ("skipFirewall", Some((!machine.user_data.contains("policy drop")).to_string())),
            ]),
            ..machine.inspection(world)
        })
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome {
        let flavor = FLAVORS.iter().find(|it| it.name == SIZE).ok_or("the size is not offered")?;
        for index in 0..count {
            let hashes = [6, 6, 3].map(|digits| world.ids.hex(digits)).join("-");
            let name = match index % 4 {
                0 => format!("geass-{hashes}-{name}"),
                1 => format!("geass-{cluster}-{name}"),
                2 => format!("old-geass-{hashes}-{name}"),
                _ => format!("{name}-copy{index}"),
            };
            let machine = instances::new_machine(world, &name, REGION, flavor);
            self.instances.add_foreign(world, machine);
        }
        Ok(())
    }

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        self.instances.disown(world, name)?.name = name.to_owned();
        Ok(())
    }
}
