//! Volumes. Nova makes a boot volume with no name or metadata, and Cinder deletes in its own time.

use serde_json::{Value, json};

use super::api::{Call, Error, Reply};
use super::{OpenStack, PROJECT, Server};
use crate::clouds::fixtures::stable_uuid;
use crate::framework::{Bill, Labels, SECOND, World, empty_reply, format_time, reply};

pub const TYPES: [&str; 2] = ["__DEFAULT__", "fast"];
const DELETION_MS: u64 = 8 * SECOND;

pub struct Volume {
    pub id: String,
    region: String,
    pub size: u64,
    pub kind: &'static str,
    pub metadata: Labels,
    /// The server that holds it.
    pub server: Option<String>,
    pub delete_on_termination: bool,
    /// The node and the cluster of the server that it was made for.
    node: (String, String),
    created_at: u64,
    /// When its image has been copied to it.
    pub ready_at: u64,
    pub gone_at: Option<u64>,
}

impl Volume {
    pub fn new(world: &mut World, region: &str, size: u64, server: Option<&Server>) -> Volume {
        Volume {
            id: world.ids.uuid(),
            region: region.into(),
            size,
            kind: TYPES[0],
            metadata: Labels::new(),
            server: server.map(|it| it.id.clone()),
            delete_on_termination: false,
            node: server.map(|it| (it.node_name().into(), it.cluster().into())).unwrap_or_default(),
            created_at: world.now,
            ready_at: world.now,
            gone_at: None,
        }
    }

    pub fn ledger_id(&self) -> String {
        format!("disk/{}", self.id)
    }

    pub fn bill(&self, world: &World) -> Option<Bill> {
        let alone = self.server.is_none() && !world.foreign.contains(&self.ledger_id());
        alone.then(|| Bill::new("disk", &self.id, &self.node.0, &self.node.1))
    }

    fn status(&self, world: &World) -> &'static str {
        match self {
            Volume { gone_at: Some(_), .. } => "deleting",
            Volume { ready_at, .. } if world.now < *ready_at => "downloading",
            Volume { server: Some(_), .. } => "in-use",
            _ => "available",
        }
    }

    fn has_snapshot(&self, world: &World) -> bool {
        world.has_quirk("volume-snapshots") && self.gone_at.is_none()
    }

    /// Starts its deletion, if Cinder allows one.
    pub fn delete(&mut self, world: &mut World) -> bool {
        let is_allowed = self.status(world) == "available" && !self.has_snapshot(world);
        if is_allowed {
            world.foreign.remove(&self.ledger_id());
            self.gone_at = Some(world.after(DELETION_MS));
        }
        is_allowed
    }

    fn show(&self, world: &World, call: &Call) -> Value {
        let time = format_time(self.created_at, "%Y-%m-%dT%H:%M:%S.000000");
        let attachments = self.server.iter().map(|server| {
            json!({
                "id": self.id, "volume_id": self.id, "attachment_id": stable_uuid(&[&self.id]),
                "server_id": server, "host_name": null, "device": "/dev/sda", "attached_at": time,
            })
        });
        json!({
            "id": self.id, "status": self.status(world), "size": self.size, "name": "", "description": "",
            "volume_type": self.kind, "metadata": self.metadata, "availability_zone": "nova",
            "created_at": time, "updated_at": time, "bootable": "true", "encrypted": false, "multiattach": false,
            "snapshot_id": null, "source_volid": null, "os-vol-tenant-attr:tenant_id": PROJECT,
            "attachments": Vec::from_iter(attachments), "links": call.links("volumes", &self.id),
        })
    }
}

impl OpenStack {
    fn volume(&mut self, call: &Call, id: &str) -> Result<&mut Volume, Error> {
        let volume = self.volumes.iter_mut().find(|it| it.region == call.region && it.id == id);
        volume.ok_or_else(|| Error::missing("", "Volume", id))
    }

    pub fn list_volumes(&self, world: &World, call: &Call) -> Reply {
        let filter = call.request.param("metadata").map(serde_json::from_str::<Labels>).transpose();
        let filter = filter.map_err(|_| Error::bad("The metadata filter is not a dictionary."))?;
        let wanted = self.volumes.iter().filter(|it| {
            it.region == call.region
                && filter.iter().flatten().all(|(key, value)| it.metadata.get(key) == Some(value))
        });
        call.listing(
            world,
            ("volumes", "metadata"),
            wanted,
            |it| it.id.clone(),
            |it| it.show(world, call),
        )
    }

    pub fn list_snapshots(&self, world: &World, call: &Call) -> Reply {
        let volumes =
            self.volumes.iter().filter(|it| it.region == call.region && it.has_snapshot(world));
        let show = |it: &Volume| json!({"id": stable_uuid(&["snapshot", &it.id]), "volume_id": it.id, "status": "available", "size": it.size});
        call.filtered(world, ("snapshots", "volume_id"), volumes.map(show).collect())
    }

    pub fn mark_volume(&mut self, world: &mut World, call: &Call, id: &str) -> Reply {
        let metadata: Labels = call.request.fields("metadata")?.required("metadata")?;
        let volume = self.volume(call, id)?;
        volume.metadata.extend(metadata);
        world.foreign.touch(&volume.ledger_id());
        reply(200, "metadata", json!(volume.metadata))
    }

    pub fn delete_volume(&mut self, world: &mut World, call: &Call, id: &str) -> Reply {
        call.request.only_params("")?;
        if self.volume(call, id)?.delete(world) {
            return Ok(empty_reply(202));
        }
        Err(Error::bad(
            "Invalid volume: Volume status must be available or error and must not be attached or have snapshots.",
        ))
    }
}
