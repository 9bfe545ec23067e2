//! A disk outlives its server unless the delete says otherwise. The create asks for the machine's
//! labels on it, and its last step writes them again, with the server's id.

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Label, Wrapped};

#[derive(Deserialize)]
pub struct Disk {
    /// A server's reply calls it `storage`.
    #[serde(alias = "storage")]
    pub uuid: String,
    #[serde(alias = "storage_title")]
    title: Option<String>,
    #[serde(default)]
    labels: Vec<Label>,
    /// Only a reply about this one disk has it.
    #[serde(default)]
    servers: Wrapped<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    zone: Option<String>,
    created: Option<String>,
}

impl Disk {
    pub fn labels(&self) -> Labels {
        api::read_labels(&self.labels)
    }

    /// Whether it was made with a server that has these labels.
    pub fn came_with(&self, server: &Labels) -> bool {
        let own = self.labels();
        [labels::CLUSTER, labels::NODE, labels::ATTEMPT]
            .iter()
            .all(|key| own.get(key) == server.get(key))
    }

    /// How a server's own disk looks if UpCloud ignored the labels in the create.
    pub fn is_only_titled_for(&self, server: &Labels) -> bool {
        self.labels().get(labels::CLUSTER).is_none()
            && self.title.as_deref().is_some_and(|title| Some(title) == server.get(labels::NODE))
    }

    pub fn is_marked(&self) -> bool {
        self.labels().get(labels::SERVER).is_some()
    }

    pub fn mark(&self, api: &Api, server: &str, of_server: Labels) -> Result<()> {
        let mut labels: Labels = of_server.into_iter().chain(self.labels()).collect();
        labels.insert(labels::SERVER, server);
        let body = json!({ "storage": { "labels": api::write_labels(&labels) } });
        api.put(path!("/storage/{}", self.uuid), &body).send().map(drop)
    }

    /// What is left of its server. A disk stranded before it got that id goes by its own.
    pub fn as_machine(&self) -> Machine {
        let labels = self.labels();
        let id = labels.get(labels::SERVER).unwrap_or(&self.uuid).to_owned();
        Machine::new(id, State::Terminating, labels)
            .region(self.zone.clone().unwrap_or_default())
            .created_at(self.created.as_deref().unwrap_or_default())
    }
}

/// The disks that have one label. A backup or template that a person made of one is not among them.
pub fn labelled(api: &Api, key: &str, value: &str) -> Result<Vec<Disk>> {
    let listing = api.get("/storage/private").query("label", format!("{key}={value}"));
    let mut disks: Vec<Disk> = api::every(listing, "storages")?;
    disks.retain(|disk| {
        disk.kind.as_deref() == Some("normal") && disk.labels().get(key) == Some(value)
    });
    Ok(disks)
}

/// Those that still exist and that no server holds, as they are now.
pub fn loose_among(api: &Api, disks: &[Disk]) -> Result<Vec<Disk>> {
    let mut loose = Vec::new();
    for Disk { uuid, .. } in disks {
        let disk = api.get(path!("/storage/{}", uuid)).member::<Disk>("storage");
        let disk = if_exists(disk, |error| error.code.starts_with("STORAGE_"))?;
        loose.extend(disk.filter(|disk| disk.servers.iter().next().is_none()));
    }
    Ok(loose)
}

/// The cluster's disks that are all that is left of a machine.
pub fn left_by(api: &Api, machine: &MachineRef) -> Result<Vec<Disk>> {
    let mut disks = labelled(api, labels::CLUSTER, &machine.cluster)?;
    disks.retain(|it| it.labels().belong_to(&machine.cluster) && it.as_machine().id == machine.id);
    loose_among(api, &disks)
}
