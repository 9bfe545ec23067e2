//! A server is made stopped. Starting it and removing it each take several calls.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Zone};
use crate::catalogue;
use crate::volumes::Volume;

const UNDO_INTERVAL: Duration = Duration::from_secs(2);
const UNDO_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub struct Server {
    pub id: String,
    state: String,
    commercial_type: String,
    creation_date: Option<String>,
    tags: Vec<String>,
    #[serde(default)]
    public_ips: Vec<Address>,
    #[serde(default)]
    volumes: BTreeMap<String, Volume>,
}

#[derive(Deserialize)]
struct Address {
    address: String,
    family: String,
}

impl Server {
    pub fn read(zone: &Zone, id: &str) -> Result<Option<Self>> {
        // The older form of the error names no kind of resource.
        if_exists(zone.instance.get(path!("/servers/{}", id)).member("server"), |error| {
            error.code == "unknown_resource" || error.mentions("instance_server")
        })
    }

    pub fn labels(&self) -> Labels {
        Labels::from_tags(&self.tags, '=')
    }

    pub fn is_stopped(&self) -> bool {
        self.state == "stopped"
    }

    pub fn machine(&self, zone: &Zone) -> Machine {
        let state = match self.state.as_str() {
            "running" => State::Running,
            "stopped" | "stopped in place" | "stopping" | "locked" => State::Stopped,
            _ => State::Pending,
        };
        let address = self.public_ips.iter().find(|address| address.family == "inet");
        Machine::new(format!("{}/{}", zone.name, self.id), state, self.labels())
            .region(&zone.name)
            .size(&self.commercial_type)
            .public_ipv4(address.map(|it| it.address.clone()))
            .provider_id(format!("scaleway://instance/{}/{}", zone.name, self.id))
            .created_at(self.creation_date.as_deref().unwrap_or_default())
    }

    /// The machine, saying why it is stopped: its create was cut short, or it did not start.
    pub fn explained(&self, zone: &Zone) -> Result<Machine> {
        let machine = self.machine(zone);
        Ok(match self.state.as_str() {
            "stopped" if !self.has_user_data(zone)? => machine.incomplete(true),
            "stopping" => machine,
            state => machine.expect_started(state),
        })
    }

    fn has_user_data(&self, zone: &Zone) -> Result<bool> {
        let keys = zone.instance.get(path!("/servers/{}/user_data", self.id));
        let keys: Option<Vec<String>> = keys.optional_member("user_data")?;
        Ok(keys.into_iter().flatten().any(|key| key == "cloud-init"))
    }

    /// The only volume that Geass made. Any other is a person's or a storage driver's.
    fn root(&self) -> Option<&Volume> {
        self.volumes.get("0")
    }

    fn mark_root(&self, zone: &Zone) -> Result<()> {
        self.root().map_or(Ok(()), |root| root.mark(zone, &self.id, self.labels()))
    }

    fn act(&self, zone: &Zone, action: &str) -> Result<()> {
        let path = path!("/servers/{}/action", self.id);
        zone.instance.post(path, &json!({ "action": action })).send().map(drop)
    }

    /// Takes whichever steps of a create are missing. User data that it has is never replaced.
    pub fn start(&self, zone: &Zone, request: &CreateRequest) -> Result<()> {
        if !self.has_user_data(zone)? {
            self.mark_root(zone)?;
            if let Some((root, bytes)) = self.root().zip(catalogue::late_root_bytes(request)) {
                root.grow_to(zone, bytes)?;
            }
            let path = path!("/servers/{}/user_data/cloud-init", self.id);
            zone.instance
                .request("PATCH", path)
                .body("text/plain", request.user_data.as_str())
                .send()?;
        }
        self.act(zone, "poweron")
    }

    /// Removes the server if its state allows. Its root volume may stay, marked. Any other volume
    /// and any flexible address is a person's, and is left detached.
    pub fn remove(&self, zone: &Zone) -> Result<()> {
        if matches!(self.state.as_str(), "starting" | "stopping") {
            return Ok(());
        }
        self.mark_root(zone)?;
        let holds_others_data = self.volumes.iter().any(|(key, it)| key != "0" && it.is_local());
        let outcome = if self.is_stopped() {
            zone.instance.delete(path!("/servers/{}", self.id)).send().map(drop)
        } else if holds_others_data {
            self.act(zone, "poweroff")
        } else {
            self.act(zone, "terminate")
        };
        outcome.or_else(|it| if it.not_found || api::is_busy(&it) { Ok(()) } else { Err(it) })
    }

    /// Removes a server that never started, and its volume. What this leaves stays listed.
    pub fn undo(&self, zone: &Zone) -> Result<()> {
        self.remove(zone)?;
        let Some(root) = self.root() else { return Ok(()) };
        host::poll(UNDO_INTERVAL, UNDO_PATIENCE, || Ok(root.delete(zone)?.then_some(())))?
            .ok_or_else(|| Error::unavailable("its volume is still in use"))
    }
}
