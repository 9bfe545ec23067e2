//! Flexible addresses, which outlive their server and go on billing.

use serde_json::{Value, json};

use super::api::{Error, Reply, check_project, is_asked_for, listing};
use super::{PROJECT, REGION, Scaleway};
use crate::framework::{Bill, Request, World, empty_reply, labels_from_tags, reply};

pub struct Address {
    pub id: String,
    pub address: String,
    pub server: Option<String>,
    zone: &'static str,
    tags: Vec<String>,
}

impl Address {
    fn new(world: &mut World, zone: &'static str, tags: Vec<String>) -> Address {
        Address { id: world.ids.uuid(), address: world.ids.public_ipv4(), server: None, zone, tags }
    }

    pub fn foreign(world: &mut World, tags: Vec<String>) -> Address {
        let address = Address::new(world, REGION, tags);
        world.foreign.add(&address.ledger_id());
        address
    }

    pub fn ledger_id(&self) -> String {
        format!("address/{}", self.id)
    }

    pub fn bill(&self, world: &World) -> Option<Bill> {
        let alone = self.server.is_none() && !world.foreign.contains(&self.ledger_id());
        alone.then(|| Bill::labelled("address", &self.id, &labels_from_tags(&self.tags, '=')))
    }

    pub fn show(&self) -> Value {
        json!({
            "id": self.id, "address": self.address, "prefix": null, "reverse": null, "type": "routed_ipv4",
            "server": self.server.as_ref().map(|id| json!({"id": id})), "tags": self.tags, "zone": self.zone,
            "state": if self.server.is_some() { "attached" } else { "detached" },
            "organization": PROJECT, "project": PROJECT,
        })
    }
}

impl Scaleway {
    pub fn address(&self, zone: &str, id: &str) -> Result<&Address, Error> {
        let address = self.addresses.iter().find(|it| it.zone == zone && it.id == id);
        address.ok_or_else(|| Error::not_found("instance_ip", id))
    }

    pub fn list_addresses(&self, world: &World, request: &Request, zone: &str) -> Reply {
        let addresses = self
            .addresses
            .iter()
            .filter(|it| it.zone == zone && is_asked_for(request, &it.address, &it.tags));
        listing(world, request, ("ips", "project tags name type"), addresses, Address::show)
    }

    pub fn create_address(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &'static str,
    ) -> Reply {
        let body = request.fields("project tags server type")?;
        check_project(&body)?;
        body.choice("type", "routed_ipv4", Some("routed_ipv4"))?;
        let server = body
            .optional("server")?
            .map(|id| self.server(zone, id))
            .transpose()?
            .map(|it| it.id.clone());
        let address = Address { server, ..Address::new(world, zone, body.or_default("tags")?) };
        let shown = address.show();
        self.addresses.push(address);
        reply(201, "ip", shown)
    }

    pub fn delete_address(&mut self, world: &mut World, zone: &str, id: &str) -> Reply {
        world.foreign.remove(&self.address(zone, id)?.ledger_id());
        self.addresses.retain(|address| address.id != id);
        Ok(empty_reply(204))
    }
}
