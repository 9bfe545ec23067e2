//! Boot volumes. Nova makes one with no name or metadata, and only logs a failure to delete it, so
//! it is given its server's labels before that server is deleted.

use geass_sdk::prelude::*;
use serde::Deserialize;

use crate::api::{self, Region};
use crate::flavors::Flavor;
use crate::images::Image;

const DEFAULT_GB: u64 = 30;
const BUSY: [&str; 4] = ["creating", "downloading", "detaching", "deleting"];

#[derive(Deserialize)]
pub struct Volume {
    id: String,
    status: String,
    pub metadata: Labels,
    #[serde(default, deserialize_with = "de::text")]
    pub created_at: String,
    #[serde(default)]
    attachments: Vec<Value>,
}

/// The boot volume of a new server, if it needs one or is asked to have one.
pub fn mapping(
    region: &Region,
    request: &CreateRequest,
    flavor: &Flavor,
    image: &Image,
) -> Result<Option<Value>> {
    let (size, kind) = (request.number::<u64>("rootVolumeGb")?, request.setting("volumeType"));
    if size.is_none() && kind.is_none() && flavor.disk > 0 {
        return Ok(None);
    }
    if region.cinder.is_none() {
        return Err(Error::invalid(format!(
            "the region {} has no block storage; choose a size with a disk, and set neither rootVolumeGb nor volumeType",
            region.name
        )));
    }
    Ok(Some(json!({
        "boot_index": 0,
        "source_type": "image",
        "uuid": image.id,
        "destination_type": "volume",
        "volume_size": size.unwrap_or(DEFAULT_GB.max(flavor.disk).max(image.least_gb())),
        "volume_type": kind,
        "delete_on_termination": true,
    })))
}

pub fn mark(region: &Region, id: &str, labels: &Labels) -> Result<()> {
    let Some(cinder) = &region.cinder else { return Ok(()) };
    let request = cinder.post(path!("/volumes/{}/metadata", id), &json!({ "metadata": labels }));
    if_exists(request.send(), |error| error.mentions(id)).map(drop)
}

/// The volumes with one label. Credentials that may not read volumes have marked none.
pub fn labelled(region: &Region, key: &str, value: &str) -> Result<Vec<Volume>> {
    let Some(cinder) = &region.cinder else { return Ok(Vec::new()) };
    let listing = cinder.get("/volumes/detail").query("metadata", json!({ key: value }));
    Ok(if_permitted(api::every(listing, "volumes"))?.unwrap_or_default())
}

impl Volume {
    /// The server that it was made for, unless a person has since attached it to another.
    pub fn server_id(&self) -> Option<String> {
        let made_for = self.metadata.get(labels::SERVER)?;
        self.attachments.iter().all(|it| it["server_id"] == made_for).then(|| made_for.to_owned())
    }

    pub fn is_attached(&self) -> bool {
        !self.attachments.is_empty()
    }

    /// Starts its deletion, unless Cinder is still working on it.
    pub fn delete(&self, region: &Region) -> Result<()> {
        let is_busy = BUSY.contains(&self.status.as_str());
        let Some(cinder) = region.cinder.as_ref().filter(|_| !is_busy) else { return Ok(()) };
        let refusal = match cinder.delete(path!("/volumes/{}", self.id)).send_optional() {
            Err(error) if error.kind == ErrorKind::Invalid => error,
            outcome => return outcome.map(drop),
        };
        let (id, status) = (&self.id, &self.status);
        let snapshots: Vec<Value> =
            cinder.get("/snapshots").query("volume_id", id).member("snapshots")?;
        if snapshots.is_empty() {
            return Err(Error::unavailable(format!("the boot volume {id} is {status}: {refusal}")));
        }
        Err(Error::conflict(format!(
            "the server is gone, and its boot volume {id} has snapshots; delete them, or keep the \
             volume with `openstack volume unset --property {} {id}`",
            labels::SERVER
        )))
    }
}
