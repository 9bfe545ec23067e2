//! Servers. Their labels are metadata, which Nova cannot filter by, so tags repeat those that
//! Geass searches for.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::addresses::{self, FloatingIp};
use crate::api::{self, Region};
use crate::volumes;

const TAG_LIMIT: usize = 60;
/// The metadata that says how a server is reached: [`FIXED`], or the network of its floating IP.
pub const PUBLIC_ADDRESS: &str = "geass-public-address";
pub const FIXED: &str = "fixed";
/// Nova waits three minutes for a boot volume by default, and operators often allow more.
const VOLUME_PATIENCE: Duration = Duration::from_secs(15 * 60);

#[derive(Deserialize)]
pub struct Server {
    pub id: String,
    status: String,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task: Option<String>,
    tenant_id: String,
    metadata: Labels,
    created: String,
    flavor: Value,
    /// `""` if it boots from a volume.
    image: Value,
    #[serde(default)]
    addresses: BTreeMap<String, Vec<Value>>,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    zone: Option<String>,
    #[serde(default, rename = "os-extended-volumes:volumes_attached")]
    volumes: Vec<AttachedVolume>,
    fault: Option<Value>,
    #[serde(default)]
    locked: bool,
}

#[derive(Deserialize)]
pub struct Identified {
    pub id: String,
}

#[derive(Deserialize)]
struct AttachedVolume {
    id: String,
    delete_on_termination: bool,
}

pub fn tags(labels: &Labels) -> Vec<String> {
    labels.to_tags('=').iter().map(|tag| text::shorten(tag, TAG_LIMIT)).collect()
}

/// The servers with the tags of all these labels. Only their metadata proves whose they are.
pub fn tagged(region: &Region, labels: &Labels) -> Result<Vec<Server>> {
    api::every(region.nova.get("/servers/detail").query("tags", tags(labels).join(",")), "servers")
}

/// The ids of all the project's servers, whatever their tags.
pub fn ids(region: &Region) -> Result<Vec<String>> {
    let servers: Vec<Identified> = api::every(region.nova.get("/servers"), "servers")?;
    Ok(servers.into_iter().map(|it| it.id).collect())
}

pub fn provider_id(server: &str) -> String {
    format!("openstack:///{server}")
}

impl Server {
    /// Another project's server is missing, even for an administrator.
    pub fn read(region: &Region, id: &str) -> Result<Option<Self>> {
        let read = || {
            let server = region.nova.get(path!("/servers/{}", id)).member::<Self>("server");
            if_exists(server, |error| error.code == "itemNotFound" && error.mentions(id))
        };
        let mut server = read()?;
        // Nova reads a server and its metadata apart, and a deletion can end between the two.
        let is_blank =
            |it: &Self| it.state() == State::Terminating && it.metadata == Labels::default();
        if server.as_ref().is_some_and(is_blank) {
            host::sleep(Duration::from_secs(1));
            server = read()?;
        }
        match server {
            Some(server) if server.tenant_id == region.project()? => Ok(Some(server)),
            _ => Ok(None),
        }
    }

    pub fn labels(&self) -> Labels {
        self.metadata.iter().filter(|(key, _)| *key != PUBLIC_ADDRESS).collect()
    }

    /// The labels of its volume and its address.
    fn marks(&self) -> Labels {
        let mut labels = self.labels();
        labels.insert(labels::SERVER, &self.id);
        labels
    }

    fn state(&self) -> State {
        match (self.status.as_str(), self.task.as_deref()) {
            ("DELETED" | "SOFT_DELETED", _) | (_, Some("deleting" | "soft-deleting")) => {
                State::Terminating
            }
            ("ACTIVE" | "MIGRATING" | "PASSWORD" | "VERIFY_RESIZE", _) => State::Running,
            (
                "ERROR" | "SHUTOFF" | "PAUSED" | "SUSPENDED" | "RESCUE" | "SHELVED"
                | "SHELVED_OFFLOADED",
                _,
            ) => State::Stopped,
            _ => State::Pending,
        }
    }

    fn fixed_address(&self) -> Option<&str> {
        let mut all = self.addresses.values().flatten();
        all.find(|it| it["version"] == 4 && it["OS-EXT-IPS:type"] != "floating")?["addr"].as_str()
    }

    fn floating_network(&self) -> Option<&str> {
        self.metadata.get(PUBLIC_ADDRESS).filter(|it| *it != FIXED)
    }

    fn fault(&self) -> Option<&str> {
        self.fault.as_ref()?["message"].as_str()
    }

    fn failure(&self) -> Option<Error> {
        let words = self.fault().unwrap_or("the server is in ERROR, and Nova gives no reason");
        let error = Error::unavailable(words.trim()).with_kind_by_words(&[
            ("no valid host", ErrorKind::Capacity),
            ("exhausted all hosts", ErrorKind::Capacity),
            ("no more ip addresses", ErrorKind::Capacity),
            ("quota", ErrorKind::Quota),
            ("LimitExceeded", ErrorKind::Quota),
        ]);
        (self.status == "ERROR").then_some(error)
    }

    /// The machine, given the floating IPs that may lead to it. Nova's own record of those lags.
    pub fn machine(&self, region: &Region, floating: &[FloatingIp]) -> Machine {
        let fixed = self.fixed_address();
        let floating = floating.iter().find(|it| it.leads_to(&self.id, fixed));
        let direct = fixed.filter(|_| self.metadata.get(PUBLIC_ADDRESS) == Some(FIXED));
        let is_private =
            |it: &&str| direct.is_none() || it.parse().is_ok_and(|it: Ipv4Addr| it.is_private());
        let state = self.state();
        let lacks_address = self.floating_network().is_some() && floating.is_none();
        Machine::new(region.machine_id(&self.id), state, self.labels())
            .region(&region.name)
            .zone(self.zone.clone().filter(|zone| !zone.is_empty()))
            .size(self.flavor["original_name"].as_str().unwrap_or_default())
            .public_ipv4(
                floating.map(|it| it.floating_ip_address.as_str()).or(direct).map(str::to_owned),
            )
            .private_ipv4(fixed.filter(is_private).map(str::to_owned))
            .provider_id(provider_id(&self.id))
            .created_at(&self.created)
            .failure(self.failure())
            .incomplete(lacks_address && matches!(state, State::Pending | State::Running))
    }

    /// The machine, with its floating IP looked up.
    pub fn look_up(&self, region: &Region) -> Result<Machine> {
        let floating = match self.fixed_address().filter(|_| self.status != "BUILD") {
            Some(fixed) => addresses::list(region, Some(("fixed_ip_address", fixed)))?,
            None => Vec::new(),
        };
        Ok(self.machine(region, &floating))
    }

    /// Gives it the floating IP that it lacks. That waits until it runs, because a build that moves
    /// to another host gets a new port.
    pub fn finish(&self, region: &Region) -> Result<Machine> {
        let machine = self.look_up(region)?;
        let is_due = machine.incomplete && machine.state == State::Running;
        let Some((network, fixed)) =
            self.floating_network().zip(self.fixed_address()).filter(|_| is_due)
        else {
            return Ok(machine);
        };
        match addresses::associate(region, &self.marks(), fixed, network) {
            Ok(address) => Ok(self.machine(region, &[address])),
            Err(error) => machine.after_step(Err(error)),
        }
    }

    /// The volumes that should go with it. One that took too long to make is known only from the
    /// fault, and Nova leaves it behind.
    fn own_volumes(&self) -> Vec<&str> {
        if self.image.is_object() {
            return Vec::new();
        }
        let attached =
            self.volumes.iter().filter(|it| it.delete_on_termination).map(|it| it.id.as_str());
        let before =
            self.fault().and_then(|words| words.split_once(" did not finish being created"));
        let abandoned = before.and_then(|(words, _)| words.rsplit(' ').next());
        attached.chain(abandoned.filter(|id| text::is_uuid(id))).collect()
    }

    /// Takes the next step of its deletion, if it can take one now. Its floating IP must wait until
    /// it has gone: released meanwhile, it makes Neutron answer 404 for the port, which Nova then leaves.
    pub fn delete(&self, region: &Region) -> Result<()> {
        let machine = self.machine(region, &[]);
        let is_soft_deleted = self.status == "SOFT_DELETED" && self.task.is_none();
        // A volume that is being made is not shown yet, and could not be found again.
        let awaits_volume = self.status == "BUILD"
            && !self.image.is_object()
            && self.volumes.is_empty()
            && machine.is_younger_than(VOLUME_PATIENCE);
        if awaits_volume || (machine.state == State::Terminating && !is_soft_deleted) {
            return Ok(());
        }
        if self.locked {
            host::log(
                host::Level::Warn,
                format!("the server {} is locked; unlock it to let its deletion go on", self.id),
            );
            return Ok(());
        }
        let marks = self.marks();
        self.own_volumes().into_iter().try_for_each(|id| volumes::mark(region, id, &marks))?;
        let deletion = if is_soft_deleted {
            // Until the cloud reclaims it, it would hold its volume, its port and its quota.
            let action = region.nova.request("POST", path!("/servers/{}/action", self.id));
            action.body("application/json", r#"{"forceDelete":null}"#)
        } else {
            region.nova.delete(path!("/servers/{}", self.id))
        };
        match if_exists(deletion.send(), |error| error.mentions(&self.id)) {
            Err(busy) if busy.code == "conflictingRequest" => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
