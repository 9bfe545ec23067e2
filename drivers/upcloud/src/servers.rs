use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Label, Wrapped};
use crate::disks::Disk;
use crate::rules;

/// A list leaves out addresses and disks.
#[derive(Deserialize)]
pub struct Server {
    pub uuid: String,
    state: String,
    zone: String,
    plan: String,
    created: Option<u64>,
    #[serde(default)]
    labels: Wrapped<Label>,
    #[serde(default)]
    ip_addresses: Wrapped<Address>,
    #[serde(default)]
    storage_devices: Wrapped<Disk>,
}

#[derive(Deserialize)]
struct Address {
    access: String,
    address: Option<String>,
}

/// The servers that have one label. The cloud's rule for several labels at once is not known.
pub fn labelled(api: &Api, key: &str, value: &str) -> Result<Vec<Server>> {
    api::every(api.get("/server").query("label", format!("{key}={value}")), "servers")
}

impl Server {
    pub fn read(api: &Api, uuid: &str) -> Result<Option<Self>> {
        let server = api.get(path!("/server/{}", uuid)).member("server");
        if_exists(server, |error| error.code.starts_with("SERVER_"))
    }

    pub fn labels(&self) -> Labels {
        api::read_labels(self.labels.iter())
    }

    /// The disk that it was made with. A person's can have any title, but is not the first.
    fn own_disk(&self) -> Option<&Disk> {
        let (labels, disks) = (self.labels(), || self.storage_devices.iter());
        let titled = disks().next().filter(|first| first.is_only_titled_for(&labels));
        disks().find(|disk| disk.came_with(&labels)).or(titled)
    }

    pub fn machine(&self) -> Machine {
        self.machine_with(self.own_disk())
    }

    /// Its disk is marked after its rules are written, so an unmarked disk shows that the create is
    /// not finished, at no cost in requests.
    pub fn machine_with<'a>(&self, own: impl IntoIterator<Item = &'a Disk>) -> Machine {
        let state = match self.state.as_str() {
            "started" => State::Running,
            "stopped" | "error" => State::Stopped,
            "pending_delete" => State::Terminating,
            _ => State::Pending,
        };
        let ipv4 = |access: &str| {
            let addresses = self.ip_addresses.iter().filter(|it| it.access == access);
            addresses.filter_map(|it| it.address.clone()).find(|address| !address.contains(':'))
        };
        let broken = || Error::unavailable("UpCloud has put the server in the state \"error\"");
        let on_its_way = matches!(state, State::Pending | State::Running);
        let mut machine = Machine::new(&self.uuid, state, self.labels())
            .region(&self.zone)
            .size(&self.plan)
            .public_ipv4(ipv4("public"))
            .private_ipv4(ipv4("utility"))
            .provider_id(format!("upcloud:////{}", self.uuid))
            .failure((self.state == "error").then(broken))
            .incomplete(on_its_way && own.into_iter().any(|disk| !disk.is_marked()));
        machine.created_at = self.created.map(|seconds| seconds.saturating_mul(1000));
        machine.expect_started(&self.state)
    }

    fn mark_disk(&self, api: &Api) -> Result<()> {
        let unmarked = self.own_disk().filter(|disk| !disk.is_marked());
        unmarked.map_or(Ok(()), |disk| disk.mark(api, &self.uuid, self.labels()))
    }

    /// Takes the steps of a create that must wait until the server has left maintenance.
    pub fn finish(&self, api: &Api, request: &CreateRequest) -> Result<Machine> {
        if self.state != "started" {
            return Ok(self.machine());
        }
        match rules::update(api, &self.uuid, &firewall::desired(request))
            .and_then(|()| self.mark_disk(api))
        {
            Ok(()) => Ok(self.machine().incomplete(false)),
            Err(error) if api::is_busy(&error) => Ok(self.machine()),
            failed => self.machine().after_step(failed),
        }
    }

    /// Whether it is past taking rules.
    pub fn is_lost(&self) -> bool {
        matches!(self.state.as_str(), "pending_delete" | "error")
    }

    /// Stops a started server, and deletes a stopped one. Geass makes no backups, so any stay.
    pub fn remove(&self, api: &Api) -> Result<()> {
        let path = path!("/server/{}", self.uuid);
        let only_its_own_disk =
            self.own_disk().is_some() && self.storage_devices.iter().count() == 1;
        api::unless_busy(match self.state.as_str() {
            "started" => {
                api.post(format!("{path}/stop"), &json!({ "stop_server": { "stop_type": "hard" } }))
            }
            "stopped" | "error" if only_its_own_disk => {
                api.delete(path).query("storages", 1).query("backups", "keep")
            }
            // `storages=1` would take a person's or a storage driver's disk too, so ours goes later.
            "stopped" | "error" => self.mark_disk(api).map(|()| api.delete(path))?,
            _ => return Ok(()),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use geass_sdk::testing::FakeHost;

    use super::*;

    fn requests_to_remove(second_disk: Option<Value>) -> Vec<String> {
        let ours = json!([{ "key": "geass-cluster", "value": "prod" }]);
        let disks: Vec<Value> =
            [json!({ "storage": "root", "labels": ours })].into_iter().chain(second_disk).collect();
        let server = json!({
            "uuid": "s", "state": "stopped", "zone": "z", "plan": "p",
            "labels": { "label": ours }, "storage_devices": { "storage_device": disks },
        });
        let server: Server = Response::new(200, server).json().unwrap();
        let (sent, requests) = mpsc::channel();
        let host = FakeHost::new(move |request| {
            sent.send(format!("{} {}", request.method, request.url)).unwrap();
            Response::new(204, "")
        });
        host.run(|| server.remove(&Api::new("", api::explain))).unwrap();
        requests.try_iter().collect()
    }

    #[test]
    fn a_disk_that_somebody_attached_is_not_deleted_with_the_server() {
        assert_eq!(requests_to_remove(None), ["DELETE /server/s?storages=1&backups=keep"]);
        let attached = requests_to_remove(Some(json!({ "storage": "data" })));
        assert_eq!(attached, ["PUT /storage/root", "DELETE /server/s"]);
    }
}
