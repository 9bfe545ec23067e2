//! Boot disks, which outlive their instance unless they were made with `autoDelete`.

use serde_json::{Value, json};

use super::Gcp;
use super::api::{Call, full_link, instance_target, link, path, without_nulls};
use super::catalogue::{IMAGES, Image};
use super::error::{Answer, Fault};
use super::operations::Change;
use crate::framework::{Labels, SECOND, World};

const DELETION: u64 = 2 * SECOND;

pub struct Disk {
    pub id: u64,
    pub name: String,
    pub zone: &'static str,
    pub image: &'static Image,
    pub size_gb: u64,
    pub disk_type: &'static str,
    pub labels: Labels,
    pub auto_delete: bool,
    pub gone_at: Option<u64>,
}

impl Disk {
    pub fn new(world: &mut World, zone: &'static str, name: &str) -> Disk {
        Disk {
            id: world.ids.number(),
            name: name.to_owned(),
            zone,
            image: &IMAGES[0],
            size_gb: 10,
            disk_type: "pd-standard",
            labels: Labels::new(),
            auto_delete: true,
            gone_at: None,
        }
    }

    pub fn target(&self) -> String {
        format!("zones/{}/disks/{}", self.zone, self.name)
    }

    fn show(&self, user: Option<&str>) -> Value {
        without_nulls(json!({
            "kind": "compute#disk", "id": self.id.to_string(), "name": self.name,
            "status": if self.gone_at.is_some() { "DELETING" } else { "READY" },
            "sizeGb": self.size_gb.to_string(), "sourceImage": full_link(&self.image.path()),
            "zone": link(&format!("zones/{}", self.zone)), "selfLink": link(&self.target()),
            "type": link(&format!("zones/{}/diskTypes/{}", self.zone, self.disk_type)),
            "labels": (!self.labels.is_empty()).then_some(&self.labels),
            "users": user.map(|name| [link(&instance_target(self.zone, name))]),
        }))
    }
}

impl Gcp {
    /// Each with the name of the instance that uses it.
    fn disks(&self) -> impl Iterator<Item = (&Disk, Option<&str>)> {
        let attached = self.instances.iter().map(|it| (&it.detail.disk, Some(it.name.as_str())));
        attached.chain(self.loose_disks.iter().map(|disk| (disk, None)))
    }

    pub fn shown_disks(&self, zone: Option<&str>) -> impl Iterator<Item = (u64, Value)> {
        let mut all: Vec<_> =
            self.disks().filter(|(it, _)| zone.is_none_or(|zone| zone == it.zone)).collect();
        all.sort_by_key(|(disk, _)| disk.id);
        all.into_iter().map(|(disk, user)| (disk.id, disk.show(user)))
    }

    pub fn get_disk(&self, zone: &str, name: &str) -> Answer {
        let found = self.disks().find(|(disk, _)| disk.zone == zone && disk.name == name);
        let missing = || Fault::not_found(&path(&format!("zones/{zone}/disks/{name}")));
        found.map(|(disk, user)| disk.show(user)).ok_or_else(missing)
    }

    pub fn delete_disk(&mut self, call: &mut Call, zone: &'static str, name: &str) -> Answer {
        self.write(call, Some(zone), |gcp, call| {
            call.caller
                .require("compute.disks.delete", &path(&format!("zones/{zone}/disks/{name}")))?;
            gcp.get_disk(zone, name)?;
            let disk =
                gcp.loose_disks.iter_mut().find(|disk| disk.zone == zone && disk.name == name);
            let disk = disk.ok_or_else(|| {
                let message =
                    format!("The disk resource '{name}' is already being used by an instance");
                Fault::new(400, "resourceInUseByAnotherResource", message)
            })?;
            let (target, ends_at) =
                (disk.target(), *disk.gone_at.get_or_insert(call.world.after(DELETION)));
            call.world.foreign.touch(&target);
            Ok(Change {
                kind: "delete",
                zone: Some(zone),
                target,
                target_id: disk.id,
                ends_at,
                failure: None,
            })
        })
    }
}
