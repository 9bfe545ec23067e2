//! The Geass driver for Hetzner Cloud.

mod api;
mod catalogue;
mod firewalls;
mod servers;
mod sizes;

use std::num::NonZeroU64;

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;

use crate::servers::Server;

const DEFAULT_IMAGE: &str = "ubuntu-24.04";

/// Public so that the benchmark can run it natively.
pub struct Hetzner(Api);

export_driver!(Hetzner);

impl Hetzner {
    fn find_by_name(&self, name: &str) -> Result<Option<Machine>> {
        let named: Vec<Server> = api::every(self.0.get("/servers").query("name", name), "servers")?;
        named.into_iter().next().map(|server| server.explained(&self.0)).transpose()
    }

    fn claim(&self, machine: &MachineRef) -> Result<Option<Server>> {
        let Ok(id) = machine.id.parse::<NonZeroU64>() else { return Ok(None) };
        let server: Option<Server> =
            self.0.get(path!("/servers/{}", id)).optional_member("server")?;
        server.map(|server| machine.check_owner(&server.labels).map(|()| server)).transpose()
    }
}

impl Driver for Hetzner {
    fn new() -> Result<Self> {
        Ok(Self(Api::new("https://api.hetzner.cloud/v1", api::explain)))
    }

    fn verify(&self) -> Result<Account> {
        self.0.get("/servers").query("per_page", 1).member::<Vec<Value>>("servers")?;
        Ok(Account::new("the token's project (Hetzner does not name it)").warn(
            "A read-only token passes this check and fails at the first machine: Hetzner cannot \
             tell the two apart without creating something.",
        ))
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        sizes::sold_in(&self.0, region)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        catalogue::locations(&self.0)
    }

    fn images(&self, _region: Option<&str>) -> Result<Vec<Image>> {
        catalogue::images(&self.0)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        if let Some(machine) = self.find_by_name(&request.name)? {
            return request.found(machine);
        }
        let network: Option<u64> = request.number("networkId")?;
        if request.private_address && network.is_none() {
            return Err(Error::invalid("a private address at Hetzner needs the setting networkId"));
        }
        let firewall = match request.number("firewallId")? {
            Some(own) => own,
            None => firewalls::ensure(&self.0, &firewall::desired(request))?,
        };
        let mut labels = request.labels.clone();
        if let Some(network) = network {
            labels.insert(servers::NETWORK_LABEL, network.to_string());
        }
        let body = json!({
            "name": request.name,
            "server_type": request.size,
            "image": request.image.as_deref().unwrap_or(DEFAULT_IMAGE),
            "location": request.region,
            "user_data": request.user_data,
            "labels": labels,
            "firewalls": [{ "firewall": firewall }],
            "networks": network.map(|network| [network]),
            "public_net": { "enable_ipv4": true, "enable_ipv6": false },
        });
        // Names are unique in a project, so the name is the idempotency token.
        match api::when_unlocked(|| self.0.post("/servers", &body).member::<Server>("server")) {
            Ok(server) => Ok(request.made(server.into())),
            Err(taken) if taken.code == "uniqueness_error" => {
                match self.find_by_name(&request.name)? {
                    Some(machine) => request.found(machine),
                    None => Err(taken.with_kind(ErrorKind::Unavailable)),
                }
            }
            Err(error) => Err(error),
        }
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        self.claim(machine)?.map(|server| server.explained(&self.0)).transpose()
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let selector = request.selector().to_tags('=').join(",");
        let servers: Vec<Server> =
            api::every(self.0.get("/servers").query("label_selector", selector), "servers")?;
        let wanted = servers.into_iter().filter(|server| request.wants(&server.labels));
        wanted
            .map(
                |server| {
                    if request.details { server.explained(&self.0) } else { Ok(server.into()) }
                },
            )
            .collect()
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        let Some(server) = self.claim(machine)? else { return Ok(Deletion::NotFound) };
        if server.status != "deleting" {
            match self.0.delete(path!("/servers/{}", server.id)).send_optional() {
                Err(error) if !api::is_locked(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(Deletion::InProgress)
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        firewalls::apply(&self.0, &request.firewall)
    }

    fn remove_firewall(&self, request: &FirewallRequest) -> Result<firewall::Removal> {
        firewalls::remove(&self.0, &request.firewall)
    }

    fn open_control_plane(&self, request: &AccessRequest) -> Result<()> {
        firewalls::set_access(&self.0, request, true)
    }

    fn close_control_plane(&self, request: &AccessRequest) -> Result<()> {
        firewalls::set_access(&self.0, request, false)
    }
}
