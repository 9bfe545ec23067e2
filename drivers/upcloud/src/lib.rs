//! The Geass driver for UpCloud.

mod account;
mod api;
mod catalogue;
mod disks;
mod rules;
mod servers;

use geass_sdk::offers::{Image, Region};
use geass_sdk::prelude::*;

use crate::disks::Disk;
use crate::servers::Server;

/// The login that the user data makes. Left to itself, UpCloud would give the keys to root.
const USER: &str = "geass";

struct UpCloud(Api);

export_driver!(UpCloud);

impl UpCloud {
    fn claim(&self, machine: &MachineRef) -> Result<Option<Server>> {
        if !text::is_uuid(&machine.id) {
            return Ok(None);
        }
        let server = Server::read(&self.0, &machine.id)?;
        server.map(|server| machine.check_owner(&server.labels()).map(|()| server)).transpose()
    }

    /// The server that an earlier create of the request's name made.
    fn find(&self, request: &CreateRequest) -> Result<Option<Server>> {
        if let Some(known) = request.known_machine() {
            return self.claim(&known);
        }
        let named = servers::labelled(&self.0, labels::NODE, &request.name)?;
        let Some(listed) = request.pick(named, Server::machine) else { return Ok(None) };
        let unreadable =
            || Error::unavailable(format!("server {} is listed and cannot be read", listed.uuid));
        Server::read(&self.0, &listed.uuid)?.ok_or_else(unreadable).map(Some)
    }

    fn make(&self, request: &CreateRequest) -> Result<Server> {
        let interfaces = ["public", "utility"].map(
            |kind| json!({ "type": kind, "ip_addresses": { "ip_address": [{ "family": "IPv4" }] } }),
        );
        let keys = Some(&request.authorized_keys).filter(|keys| !keys.is_empty());
        let server = json!({
            "title": request.name,
            "hostname": request.name,
            "zone": request.region,
            "plan": request.size,
            "labels": { "label": api::write_labels(&request.labels) },
            "storage_devices": { "storage_device": [catalogue::disk(&self.0, request)?] },
            "networking": { "interfaces": { "interface": interfaces } },
            "user_data": request.user_data,
            // A cloud-init template needs the first, and rules do nothing without the second.
            "metadata": "yes",
            "firewall": "on",
            "login_user": {
                "username": USER,
                "create_password": "no",
                "ssh_keys": keys.map(|keys| json!({ "ssh_key": keys })),
            },
            "password_delivery": "none",
            "remote_access_enabled": "no",
        });
        self.0.post("/server", &json!({ "server": server })).member("server")
    }
}

impl Driver for UpCloud {
    fn new() -> Result<Self> {
        Ok(Self(Api::new("https://api.upcloud.com/1.3", api::explain)))
    }

    fn verify(&self) -> Result<Account> {
        account::verify(&self.0)
    }

    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>> {
        catalogue::sizes(&self.0, text::required_region(region)?)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        catalogue::zones(&self.0)
    }

    fn images(&self, _region: Option<&str>) -> Result<Vec<Image>> {
        catalogue::images(&self.0)
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        if let Some(server) = self.find(request)? {
            return request.found(server.finish(&self.0, request)?);
        }
        request.attempt.require_settled()?;
        rules::check(&firewall::desired(request))?;
        Ok(request.made(self.make(request)?.machine().incomplete(true)))
    }

    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>> {
        match self.claim(machine)? {
            Some(server) => Ok(Some(server.machine())),
            None => Ok(disks::left_by(&self.0, machine)?.first().map(Disk::as_machine)),
        }
    }

    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        let (key, value) = request.label();
        // Disks come first, so that a server made meanwhile is not taken for one that has gone.
        let mut disks = disks::labelled(&self.0, key, value)?;
        let mut servers = servers::labelled(&self.0, key, value)?;
        servers.retain(|server| request.wants(&server.labels()));
        disks.retain(|disk| request.wants(&disk.labels()));
        let mut machines = Vec::new();
        for server in &servers {
            let labels = server.labels();
            let mut own: Vec<Disk> = disks.extract_if(.., |disk| disk.came_with(&labels)).collect();
            // One attempt has two disks if its first server was deleted before anybody knew of it.
            if own.len() > 1 {
                let loose = disks::loose_among(&self.0, &own)?;
                own.retain(|disk| loose.iter().all(|it| it.uuid != disk.uuid));
                machines.extend(loose.iter().map(Disk::as_machine));
            }
            // A disk with no labels yet shows only in its server.
            let must_read = request.details || own.is_empty();
            let whole = if must_read { Server::read(&self.0, &server.uuid)? } else { None };
            machines.push(whole.map_or_else(|| server.machine_with(&own), |it| it.machine()));
        }
        machines.extend(disks::loose_among(&self.0, &disks)?.iter().map(Disk::as_machine));
        Ok(machines)
    }

    fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        if let Some(server) = self.claim(machine)? {
            return server.remove(&self.0).map(|()| Deletion::InProgress);
        }
        let left = disks::left_by(&self.0, machine)?;
        for disk in &left {
            api::unless_busy(
                self.0.delete(path!("/storage/{}", disk.uuid)).query("backups", "keep"),
            )?;
        }
        Ok(if left.is_empty() { Deletion::NotFound } else { Deletion::InProgress })
    }

    fn apply_firewall(&self, request: &FirewallRequest) -> Result<()> {
        rules::check(&request.firewall)?;
        let mut listed = servers::labelled(&self.0, labels::CLUSTER, &request.firewall.cluster)?;
        listed.retain(|server| server.labels().belong_to(&request.firewall.cluster));
        let update = |server: &Server| match server.is_lost() {
            true => Ok(()),
            false => rules::update(&self.0, &server.uuid, &request.firewall),
        };
        let mut outcome = Ok(());
        for machine in &request.machines {
            let updated = match listed.iter().find(|server| server.uuid == machine.id) {
                Some(server) => update(server),
                None => self.claim(machine).and_then(|found| found.iter().try_for_each(update)),
            };
            // A server in maintenance must not hold up the others.
            match updated {
                Err(error) if error.not_found => {}
                Err(error) if api::is_busy(&error) || error.kind == ErrorKind::Conflict => {
                    outcome = Err(error)
                }
                updated => updated?,
            }
        }
        outcome
    }

    fn remove_firewall(&self, _request: &FirewallRequest) -> Result<firewall::Removal> {
        // The rules go with their server.
        Ok(firewall::Removal::Removed)
    }
}
