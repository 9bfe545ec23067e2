//! Storages. One stays and bills unless its server's delete says to take it too.

use serde_json::{Value, json};

use super::api::{Error, Reply, list, page, unwrap};
use super::catalogue::{TEMPLATES, Template};
use super::{REGION, UpCloud, labels};
use crate::framework::{Bill, Labels, Request, World, empty_reply, reply, rfc3339};

pub struct Storage {
    pub uuid: String,
    pub title: String,
    pub labels: Labels,
    pub size_gb: u64,
    pub tier: &'static str,
    pub zone: String,
    pub server: Option<String>,
    pub created_at: u64,
}

impl Storage {
    pub fn new(world: &mut World, title: &str, labels: Labels) -> Storage {
        let mut uuid = world.ids.uuid();
        uuid.replace_range(..2, "01");
        let (title, zone) = (title.to_owned(), REGION.to_owned());
        Storage {
            uuid,
            title,
            labels,
            size_gb: 80,
            tier: "maxiops",
            zone,
            server: None,
            created_at: world.now,
        }
    }

    pub fn ledger_id(&self) -> String {
        format!("disk/{}", self.uuid)
    }

    pub fn bill(&self, world: &World) -> Option<Bill> {
        let alone = self.server.is_none() && !world.foreign.contains(&self.ledger_id());
        alone.then(|| Bill::labelled("disk", &self.uuid, &self.labels))
    }

    /// The cloud adds labels of its own, which a request may not send back.
    fn show_labels(&self) -> Vec<Value> {
        [vec![json!({"key": "_os_architecture", "value": "64"})], labels::show(&self.labels)]
            .concat()
    }

    pub fn show_in_server(&self) -> Value {
        json!({
            "address": "virtio:0", "boot_disk": "0", "type": "disk", "labels": self.show_labels(),
            "storage": self.uuid, "storage_encrypted": "no", "storage_size": self.size_gb,
            "storage_tier": self.tier, "storage_title": self.title,
        })
    }

    /// A list does not say which server has the storage.
    fn show_in_list(&self) -> Value {
        json!({
            "uuid": self.uuid, "title": self.title, "access": "private", "type": "normal", "state": "online",
            "size": self.size_gb, "tier": self.tier, "zone": self.zone, "labels": self.show_labels(),
            "license": 0, "encrypted": "no", "created": rfc3339(self.created_at),
        })
    }

    fn show(&self) -> Value {
        let mut shown = self.show_in_list();
        shown["servers"] = json!({"server": self.server.as_slice()});
        shown["backups"] = json!({"backup": []});
        shown["backup_rule"] = json!({});
        shown
    }
}

/// Takes a delete's parameter `backups`. A driver makes none, so any that exist are a person's.
pub fn note_backups(world: &mut World, fate: Option<&str>) {
    world.hazard_if(fate.is_some_and(|it| it != "keep"), "A disk was deleted with its backups.");
}

impl UpCloud {
    fn storage(&self, uuid: &str) -> Result<&Storage, Error> {
        self.storages
            .iter()
            .find(|it| it.uuid == uuid)
            .ok_or_else(|| Error::missing("storage", uuid))
    }

    pub fn storages_of<'a>(&'a self, server: &'a str) -> impl Iterator<Item = &'a Storage> {
        self.storages.iter().filter(move |storage| storage.server.as_deref() == Some(server))
    }

    pub fn list_storages(&self, world: &World, request: &Request, with_public: bool) -> Reply {
        let templates =
            TEMPLATES.iter().filter(|_| with_public && request.param("label").is_none());
        let own = self.storages.iter().filter(|it| labels::are_asked_for(request, &it.labels));
        let all = own.map(Ok).chain(templates.map(Err));
        let page = page(world, request, "label", all)?;
        list("storage", page.map(|it| it.map_or_else(Template::show, Storage::show_in_list)).items)
    }

    pub fn get_storage(&self, uuid: &str) -> Reply {
        match Template::find(uuid) {
            Some(template) => reply(200, "storage", template.show()),
            None => reply(200, "storage", self.storage(uuid)?.show()),
        }
    }

    pub fn update_storage(&mut self, world: &mut World, request: &Request, uuid: &str) -> Reply {
        let body = unwrap(request.json()?, "storage", "title labels")?;
        let (title, labels) = (body.optional("title")?, labels::read_bare(&body)?);
        let storage = self
            .storages
            .iter_mut()
            .find(|it| it.uuid == uuid)
            .ok_or_else(|| Error::missing("storage", uuid))?;
        storage.title = title.unwrap_or_else(|| storage.title.clone());
        if body.has("labels") {
            storage.labels = labels;
        }
        world.foreign.touch(&storage.ledger_id());
        reply(202, "storage", storage.show())
    }

    pub fn delete_storage(&mut self, world: &mut World, request: &Request, uuid: &str) -> Reply {
        request.only_params("backups")?;
        note_backups(world, request.param("backups"));
        let storage = self.storage(uuid)?;
        if storage.server.is_some() {
            return Err(Error::new(
                409,
                "STORAGE_ATTACHED",
                "The storage is attached to a server.",
            ));
        }
        world.foreign.remove(&storage.ledger_id());
        self.storages.retain(|storage| storage.uuid != uuid);
        Ok(empty_reply(204))
    }
}
