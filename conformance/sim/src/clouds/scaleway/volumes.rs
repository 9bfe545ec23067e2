//! Volumes. A block volume outlives its server, and a local one outlives a plain `DELETE`. Neither
//! gets the server's tags, and each API answers 404 for the other's.

use serde_json::{Value, json};

use super::api::{Error, Reply, date, is_asked_for, listing, page};
use super::{PROJECT, Scaleway};
use crate::framework::{
    Bill, Invalid, Machine, Request, SECOND, World, empty_reply, json_reply, labels_from_tags,
    reply,
};

/// How long a block volume stays `in_use` after its server lets go of it.
const DETACH_TIME: u64 = 8 * SECOND;

pub struct Volume {
    pub id: String,
    pub size: u64,
    pub tags: Vec<String>,
    pub server: Option<String>,
    local: bool,
    zone: &'static str,
    name: String,
    created_at: u64,
    /// The server that let go of it last, and when.
    detached: Option<(String, u64)>,
}

impl Volume {
    pub fn new(
        world: &mut World,
        zone: &'static str,
        name: &str,
        local: bool,
        size: u64,
    ) -> Volume {
        let (id, name, created_at) = (world.ids.uuid(), name.to_owned(), world.now);
        Volume {
            id,
            size,
            tags: Vec::new(),
            server: None,
            local,
            zone,
            name,
            created_at,
            detached: None,
        }
    }

    pub fn into_foreign(self, world: &mut World) -> Volume {
        world.foreign.add(&self.ledger_id());
        self
    }

    pub fn ledger_id(&self) -> String {
        format!("disk/{}", self.id)
    }

    pub fn bill(&self, world: &World) -> Option<Bill> {
        let alone = self.server.is_none() && !world.foreign.contains(&self.ledger_id());
        alone.then(|| Bill::labelled("disk", &self.id, &labels_from_tags(&self.tags, '=')))
    }

    fn detach(&mut self, at: u64) {
        self.detached = self.server.take().map(|server| (server, at));
    }

    /// The server that the volume is in use by, as far as its API knows.
    fn user(&self, world: &World) -> Option<&String> {
        let lingering = self
            .detached
            .as_ref()
            .filter(|(_, at)| !self.local && !world.has_passed(*at, DETACH_TIME));
        self.server.as_ref().or(lingering.map(|(server, _)| server))
    }

    /// In a server, a block volume shows no size.
    pub fn show_in_server(&self) -> Value {
        let block = json!({"id": self.id, "volume_type": "sbs_volume", "state": "available", "zone": self.zone});
        let mut shown = if self.local { self.show_local() } else { block };
        shown["boot"] = json!(false);
        shown
    }

    pub fn show_local(&self) -> Value {
        json!({
            "id": self.id, "name": self.name, "volume_type": "l_ssd", "size": self.size, "tags": self.tags,
            "server": self.server.as_ref().map(|id| json!({"id": id})), "state": "available", "zone": self.zone,
            "organization": PROJECT, "project": PROJECT,
            "creation_date": date(self.created_at), "modification_date": date(self.created_at),
        })
    }

    pub fn show_block(&self, world: &World) -> Value {
        let references = self.user(world).map(|server| {
            json!({
                "id": self.id, "product_resource_type": "instance_server", "product_resource_id": server,
                "type": "exclusive", "status": if self.server.is_some() { "attached" } else { "detaching" },
            })
        });
        json!({
            "id": self.id, "name": self.name, "type": "sbs_5k", "size": self.size, "project_id": PROJECT,
            "status": if references.is_some() { "in_use" } else { "available" }, "references": references.as_slice(),
            "tags": self.tags, "zone": self.zone, "specs": {"perf_iops": 5000, "class": "sbs"},
            "created_at": date(self.created_at), "updated_at": date(self.created_at),
            "last_detached_at": self.detached.as_ref().map(|(_, at)| date(*at)),
        })
    }
}

impl Scaleway {
    pub fn volume(&self, zone: &str, id: &str, local: bool) -> Result<&Volume, Error> {
        let volume =
            self.volumes.iter().find(|it| (it.zone, it.id.as_str(), it.local) == (zone, id, local));
        volume.ok_or_else(|| Error::not_found(if local { "instance_volume" } else { "volume" }, id))
    }

    pub fn volumes_of<'a>(&'a self, server: &'a str) -> impl Iterator<Item = &'a Volume> {
        self.volumes.iter().filter(move |volume| volume.server.as_deref() == Some(server))
    }

    /// Detaches the volumes of a server that is gone. Termination takes the local ones with it.
    pub fn release_volumes<D>(&mut self, world: &mut World, server: &Machine<D>, keep_local: bool) {
        let gone_at = server.gone_at.filter(|at| *at > 0).unwrap_or(world.now);
        self.volumes.retain_mut(|volume| {
            if volume.server.as_ref() != Some(&server.id) {
                return true;
            }
            volume.detach(gone_at);
            let kept = !volume.local || keep_local;
            if !kept {
                world.foreign.remove(&volume.ledger_id());
            }
            kept
        });
    }

    pub fn list_local_volumes(&self, world: &World, request: &Request, zone: &str) -> Reply {
        let volumes = self.volumes.iter().filter(|it| {
            it.local
                && it.zone == zone
                && request.admits("volume_type", "l_ssd")
                && is_asked_for(request, &it.name, &it.tags)
        });
        listing(
            world,
            request,
            ("volumes", "project tags name volume_type"),
            volumes,
            Volume::show_local,
        )
    }

    pub fn list_block_volumes(&self, world: &World, request: &Request, zone: &str) -> Reply {
        let tags = request.params("tags");
        let volumes = self.volumes.iter().filter(|it| {
            // Unlike the Instance API's filter, this one is met by any one of the tags.
            let tagged = tags.is_empty() || it.tags.iter().any(|tag| tags.contains(&tag.as_str()));
            !it.local
                && it.zone == zone
                && tagged
                && it.name.contains(request.param("name").unwrap_or_default())
                && request.admits("volume_ids", &it.id)
                && request.admits("product_resource_id", it.user(world).map_or("", String::as_str))
        });
        let filters =
            "project_id tags name volume_ids product_resource_id order_by include_deleted";
        let page =
            page(world, request, "page_size", filters, volumes)?.map(|it| it.show_block(world));
        Ok(json_reply(200, &json!({"volumes": page.items, "total_count": page.total})))
    }

    pub fn update_volume(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &str,
        id: &str,
        local: bool,
    ) -> Reply {
        let old_size = self.volume(zone, id, local)?.size;
        let body = request.fields(if local { "name tags" } else { "name tags size perf_iops" })?;
        let (name, tags): (Option<String>, Option<Vec<String>>) =
            (body.optional("name")?, body.optional("tags")?);
        let size = body.optional("size")?.unwrap_or(old_size);
        Invalid::unless(size >= old_size, "size", "a volume cannot shrink")?;
        if let Some(volume) = self.volumes.iter_mut().find(|it| it.id == id) {
            volume.name = name.unwrap_or_else(|| volume.name.clone());
            volume.tags = tags.unwrap_or_else(|| volume.tags.clone());
            volume.size = size;
            world.foreign.touch(&volume.ledger_id());
        }
        let volume = self.volume(zone, id, local)?;
        if local {
            reply(200, "volume", volume.show_local())
        } else {
            Ok(json_reply(200, &volume.show_block(world)))
        }
    }

    pub fn delete_volume(&mut self, world: &mut World, zone: &str, id: &str, local: bool) -> Reply {
        let volume = self.volume(zone, id, local)?;
        if volume.user(world).is_some() {
            let status = if local { 400 } else { 412 };
            return Err(Error::precondition(
                status,
                "Volume is currently in use, deletion is not permitted.",
            ));
        }
        world.foreign.remove(&volume.ledger_id());
        self.volumes.retain(|volume| volume.id != id);
        Ok(empty_reply(204))
    }

    pub fn detach_volume(
        &mut self,
        world: &mut World,
        request: &Request,
        zone: &str,
        id: &str,
    ) -> Reply {
        let volume_id: &str = request.fields("volume_id")?.required("volume_id")?;
        self.idle_server(world, zone, id)?.touch(world);
        let volume = self
            .volumes
            .iter_mut()
            .find(|it| it.id == volume_id && it.server.as_deref() == Some(id));
        volume.ok_or_else(|| Error::not_found("instance_volume", volume_id))?.detach(world.now);
        reply(200, "server", self.show_server(world, self.server(zone, id)?))
    }
}
