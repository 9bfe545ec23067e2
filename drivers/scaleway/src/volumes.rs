//! Root volumes. One can outlive its server and inherits no tags, so it is given the server's
//! labels and id before anything could strand it.

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Zone};

/// A volume of either API.
#[derive(Deserialize)]
pub struct Volume {
    id: String,
    #[serde(default)]
    tags: Vec<String>,
    /// The Block API leaves it out of its own replies.
    volume_type: Option<String>,
    #[serde(alias = "creation_date")]
    created_at: Option<String>,
    server: Option<Holder>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Holder {
    id: String,
}

#[derive(Deserialize)]
struct Reference {
    product_resource_id: String,
}

impl Volume {
    /// The Instance API answers 404 for a block volume that exists.
    fn api<'a>(&self, zone: &'a Zone) -> &'a Api {
        if self.is_block() { &zone.block } else { &zone.instance }
    }

    /// Whether terminating its server would destroy it, where deleting the server would not.
    pub fn is_local(&self) -> bool {
        !self.is_block() && self.volume_type.as_deref() != Some("scratch")
    }

    fn is_block(&self) -> bool {
        self.volume_type.as_deref().is_none_or(|kind| kind == "sbs_volume")
    }

    pub fn labels(&self) -> Labels {
        Labels::from_tags(&self.tags, '=')
    }

    /// The server that it was made for, unless a person has since attached it to another.
    pub fn server_id(&self) -> Option<String> {
        let made_for = self.labels().get(labels::SERVER)?.to_owned();
        let block_holders = self.references.iter().map(|it| &it.product_resource_id);
        let mut holders = self.server.iter().map(|it| &it.id).chain(block_holders);
        holders.all(|holder| *holder == made_for).then_some(made_for)
    }

    pub fn is_attached(&self) -> bool {
        self.server.is_some() || !self.references.is_empty()
    }

    /// What is left of that server.
    pub fn as_machine(&self, zone: &Zone, server: &str) -> Machine {
        Machine::new(format!("{}/{server}", zone.name), State::Terminating, self.labels())
            .region(&zone.name)
            .created_at(self.created_at.as_deref().unwrap_or_default())
    }

    pub fn mark(&self, zone: &Zone, server: &str, mut labels: Labels) -> Result<()> {
        labels.insert(labels::SERVER, server);
        let body = json!({ "tags": labels.to_tags('=') });
        self.api(zone).patch(path!("/volumes/{}", self.id), &body).send_optional().map(drop)
    }

    /// Grows a block volume that is smaller.
    pub fn grow_to(&self, zone: &Zone, bytes: u64) -> Result<()> {
        let path = path!("/volumes/{}", self.id);
        if self.is_block() && zone.block.get(&path).member::<u64>("size")? < bytes {
            zone.block.patch(path, &json!({ "size": bytes })).send()?;
        }
        Ok(())
    }

    /// False while it is still in use, as it is for a moment after its server has gone.
    pub fn delete(&self, zone: &Zone) -> Result<bool> {
        let path = path!("/volumes/{}", self.id);
        if self.is_block() {
            let status: Option<String> = zone.block.get(&path).optional_member("status")?;
            if status.is_some_and(|status| status == "in_use") {
                return Ok(false);
            }
        }
        match self.api(zone).delete(path).send_optional() {
            Err(error) if api::is_busy(&error) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

/// The block and the local volumes that have one label.
pub fn labelled(zone: &Zone, key: &str, value: &str) -> Result<Vec<Volume>> {
    let block = zone.block.get("/volumes").query("project_id", &zone.project);
    let mut volumes: Vec<Volume> =
        api::every_counted(block.query("tags", format!("{key}={value}")), "volumes")?;
    volumes.extend(zone.labelled("volumes", &[(key, value)].into_iter().collect())?);
    volumes.retain(|volume| volume.labels().get(key) == Some(value));
    Ok(volumes)
}

/// The cluster's volumes that a server which no longer exists has left.
pub fn left_by(zone: &Zone, cluster: &str, server: &str) -> Result<Vec<Volume>> {
    let mut volumes = labelled(zone, labels::SERVER, server)?;
    volumes.retain(|volume| volume.labels().belong_to(cluster) && volume.server_id().is_some());
    Ok(volumes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_that_a_person_moved_to_another_server_is_no_leftover() {
        let server_id = |holders: Value| {
            let volume = json!({ "id": "v", "tags": ["geass-server=a"], "references": holders });
            Response::new(200, volume).json::<Volume>().unwrap().server_id()
        };
        assert_eq!(server_id(json!([])).as_deref(), Some("a"));
        assert_eq!(server_id(json!([{ "product_resource_id": "a" }])).as_deref(), Some("a"));
        assert_eq!(server_id(json!([{ "product_resource_id": "b" }])), None);
    }
}
