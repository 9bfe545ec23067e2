//! Primary IPs and the user's private network.

use serde_json::{Value, json};

use super::api::{Error, Reply, Selector, listing};
use super::catalogue::{self, Location};
use super::{Hetzner, USERS_NETWORK};
use crate::framework::{LONG_AGO, Labels, Lookalike, Request, World, empty_reply, reply, rfc3339};

pub struct PrimaryIp {
    pub id: u64,
    pub address: String,
    pub auto_delete: bool,
    name: String,
    labels: Labels,
    location: &'static Location,
}

impl PrimaryIp {
    /// An address made with a server, which goes with it.
    pub fn new(world: &mut World, location: &'static Location) -> PrimaryIp {
        let (id, address) = (world.ids.number(), world.ids.public_ipv4());
        let name = format!("primary_ip-{id}");
        PrimaryIp { id, address, auto_delete: true, name, labels: Labels::new(), location }
    }

    pub fn foreign(world: &mut World, Lookalike { name, labels }: Lookalike) -> PrimaryIp {
        let ip = PrimaryIp::new(world, catalogue::DEFAULT_LOCATION);
        world.foreign.add(&ip.ledger_id());
        PrimaryIp { name, labels, auto_delete: false, ..ip }
    }

    pub fn ledger_id(&self) -> String {
        format!("address/{}", self.id)
    }

    fn show(&self, server: Option<u64>) -> Value {
        json!({
            "id": self.id, "name": self.name, "labels": self.labels, "created": rfc3339(LONG_AGO),
            "blocked": false, "location": self.location.show(), "ip": self.address, "dns_ptr": [],
            "protection": {"delete": false}, "type": "ipv4", "auto_delete": self.auto_delete,
            "assignee_type": "server", "assignee_id": server,
        })
    }
}

impl Hetzner {
    fn ips(&self) -> impl Iterator<Item = (&PrimaryIp, Option<u64>)> {
        let held = self
            .servers
            .iter()
            .filter_map(|it| Some((it.detail.ipv4.as_ref()?, Some(it.number()))));
        self.spare_ips.iter().map(|ip| (ip, None)).chain(held)
    }

    fn ip(&self, id: &str) -> Result<(&PrimaryIp, Option<u64>), Error> {
        self.ips()
            .find(|(ip, _)| id.parse() == Ok(ip.id))
            .ok_or_else(|| Error::not_found("primary_ip"))
    }

    pub fn list_ips(&self, world: &World, request: &Request) -> Reply {
        let selector = Selector::of(request)?;
        let ips = self.ips().filter(|(ip, _)| {
            selector.matches(&ip.labels)
                && request.admits("name", &ip.name)
                && request.admits("ip", &ip.address)
        });
        let list = ("primary_ips", "name label_selector ip");
        listing(world, request, list, ips, |(ip, server)| ip.show(server))
    }

    pub fn get_ip(&self, id: &str) -> Reply {
        let (ip, server) = self.ip(id)?;
        reply(200, "primary_ip", ip.show(server))
    }

    pub fn delete_ip(&mut self, world: &mut World, id: &str) -> Reply {
        let (ip, None) = self.ip(id)? else {
            return Err(Error::new(422, "must_be_unassigned", "primary IP must be unassigned"));
        };
        world.foreign.remove(&ip.ledger_id());
        self.spare_ips.retain(|ip| id.parse() != Ok(ip.id));
        Ok(empty_reply(204))
    }

    pub fn get_network(&self, id: &str) -> Reply {
        if id.parse() != Ok(USERS_NETWORK) {
            return Err(Error::not_found("network"));
        }
        let attached = self.servers.iter().filter(|server| server.private_ipv4.is_some());
        let servers: Vec<u64> = attached.map(|server| server.number()).collect();
        let subnet = json!({"type": "cloud", "ip_range": "10.0.0.0/16", "network_zone": "eu-central", "gateway": "10.0.0.1"});
        let network = json!({
            "id": USERS_NETWORK, "name": "my-network", "ip_range": "10.0.0.0/16",
            "subnets": [subnet], "routes": [], "servers": servers, "load_balancers": [],
            "protection": {"delete": false}, "labels": {}, "created": rfc3339(LONG_AGO),
            "expose_routes_to_vswitch": false,
        });
        reply(200, "network", network)
    }
}
