//! Floating IPs, which outlive their server and go on billing.

use serde_json::{Value, json};

use super::api::{Call, Error, Reply, resource};
use super::networks::{self, MAC_ADDRESS, PUBLIC};
use super::{OpenStack, PROJECT, Server};
use crate::framework::{Bill, Fields, Invalid, World, empty_reply, reply};

pub struct Address {
    id: String,
    pub region: String,
    pub address: String,
    pub description: String,
    pub server: Option<String>,
    /// The node and the cluster of the server that it last led to.
    node: (String, String),
    created_at: u64,
}

impl Address {
    pub fn new(world: &mut World, region: &str, description: &str) -> Address {
        Address {
            id: world.ids.uuid(),
            region: region.into(),
            address: world.ids.public_ipv4(),
            description: description.into(),
            server: None,
            node: Default::default(),
            created_at: world.now,
        }
    }

    pub fn lead_to(&mut self, server: &Server) {
        self.server = Some(server.id.clone());
        self.node = (server.node_name().into(), server.cluster().into());
    }

    pub fn ledger_id(&self) -> String {
        format!("address/{}", self.id)
    }

    pub fn bill(&self, world: &World) -> Option<Bill> {
        let alone = self.server.is_none() && !world.foreign.contains(&self.ledger_id());
        alone.then(|| Bill::new("address", &self.id, &self.node.0, &self.node.1))
    }
}

impl OpenStack {
    pub fn address_of(&self, server: &str) -> Option<&Address> {
        self.addresses.iter().find(|it| it.server.as_deref() == Some(server))
    }

    fn show_address(&self, address: &Address) -> Value {
        let region = &address.region;
        let server = address.server.as_ref().and_then(|id| self.servers.get(id));
        let details = server.map(|it| json!({
            "name": "", "network_id": it.detail.network.id(region), "mac_address": MAC_ADDRESS,
            "admin_state_up": true, "status": "ACTIVE", "device_id": it.id, "device_owner": "compute:nova",
        }));
        resource(
            &address.id,
            PROJECT,
            address.created_at,
            json!({
                "floating_ip_address": address.address, "floating_network_id": PUBLIC.id(region),
                "description": address.description, "status": if server.is_some() { "ACTIVE" } else { "DOWN" },
                "router_id": server.map(|_| networks::router_id(region)), "port_details": details,
                "port_id": server.map(|it| &it.detail.port), "fixed_ip_address": server.map(Server::fixed_address),
            }),
        )
    }

    pub fn list_addresses(&self, world: &World, call: &Call) -> Reply {
        let request = call.request;
        let holders = request.param("fixed_ip_address").map(|fixed| {
            Vec::from_iter(
                self.servers.iter().filter(|it| it.fixed_address() == fixed).map(|it| &it.id),
            )
        });
        let wanted = self.addresses.iter().filter(|it| {
            it.region == call.region
                && request.admits("project_id", PROJECT)
                && request.admits("description", &it.description)
                && holders
                    .as_ref()
                    .is_none_or(|ids| it.server.as_ref().is_some_and(|id| ids.contains(&id)))
        });
        let names = ("floatingips", "project_id description fixed_ip_address");
        call.listing(world, names, wanted, |it| it.id.clone(), |it| self.show_address(it))
    }

    /// The server whose port the body names, if a floating IP from that network can lead there.
    fn holder(
        &self,
        world: &World,
        call: &Call,
        body: Fields,
        external: &str,
    ) -> Result<Option<&Server>, Error> {
        let Some(port) = body.optional::<&str>("port_id")? else { return Ok(None) };
        let server = self
            .servers
            .iter()
            .find(|it| it.region == call.region && it.detail.port == port && it.has_port(world));
        let server = server.ok_or_else(|| Error::missing("PortNotFound", "Port", port))?;
        let fixed = server.fixed_address();
        if body.optional("fixed_ip_address")?.is_some_and(|given: &str| given != fixed) {
            return Err(Error::bad(format!("Port {port} does not have that fixed ip")));
        }
        if !server.detail.network.routed || external != PUBLIC.id(call.region) {
            let message = format!(
                "External network {external} is not reachable from the subnet of port {port}."
            );
            return Err(Error::new(404, "ExternalGatewayForFloatingIPNotFound", message));
        }
        if self.address_of(&server.id).is_some() {
            let message = format!(
                "Cannot associate a floating IP with port {port}, as {fixed} already has one."
            );
            return Err(Error::new(409, "FloatingIPPortAlreadyAssociated", message));
        }
        Ok(Some(server))
    }

    pub fn create_address(&mut self, world: &mut World, call: &Call) -> Reply {
        let body: Fields = call.request.fields("floatingip")?.required("floatingip")?;
        let body = body.only("floating_network_id port_id fixed_ip_address description")?;
        let (network, description): (&str, &str) =
            (body.required("floating_network_id")?, body.or_default("description")?);
        Invalid::unless(description.len() <= 255, "description", "exceeds maximum length of 255")?;
        let external = networks::find(world, call.region, network).filter(|it| it.external);
        external.ok_or_else(|| Error::missing("NetworkNotFound", "Network", network))?;
        if world.has_quirk("no-floating-ips") {
            return Err(Error::over_quota("floatingip"));
        }
        let server = self.holder(world, call, body, network)?;
        world.hazard_if(
            description.is_empty(),
            "A floating IP was made with no description, so nothing shows whose it is.",
        );
        world.hazard_if(
            server.is_some_and(|it| world.now < it.ready_at),
            "A floating IP was put on a server that is being built, whose port can still be replaced.",
        );
        let mut address = Address::new(world, call.region, description);
        server.into_iter().for_each(|server| address.lead_to(server));
        let shown = self.show_address(&address);
        self.addresses.push(address);
        reply(201, "floatingip", shown)
    }

    fn address_index(&self, call: &Call, id: &str) -> Result<usize, Error> {
        let index = self.addresses.iter().position(|it| it.region == call.region && it.id == id);
        index.ok_or_else(|| Error::missing("FloatingIPNotFound", "Floating IP", id))
    }

    pub fn move_address(&mut self, world: &mut World, call: &Call, id: &str) -> Reply {
        let index = self.address_index(call, id)?;
        let body: Fields = call.request.fields("floatingip")?.required("floatingip")?;
        let server = self.holder(
            world,
            call,
            body.only("port_id fixed_ip_address")?,
            &PUBLIC.id(call.region),
        )?;
        self.addresses[index].server = server.map(|it| it.id.clone());
        world.foreign.touch(&self.addresses[index].ledger_id());
        reply(200, "floatingip", self.show_address(&self.addresses[index]))
    }

    pub fn delete_address(&mut self, world: &mut World, call: &Call, id: &str) -> Reply {
        let address = self.addresses.remove(self.address_index(call, id)?);
        let server = address.server.as_ref().and_then(|id| self.servers.get(id));
        world.hazard_if(
            server.is_some_and(|it| it.gone_at.is_some()),
            "A floating IP was released while Nova was deleting its port, which can leave the port behind.",
        );
        world.foreign.remove(&address.ledger_id());
        Ok(empty_reply(204))
    }
}
