//! What a machine's disk is copied from: a file with the content type `import`, or a template's disk.

use geass_sdk::offers::Image;
use geass_sdk::prelude::*;
use serde::{Deserialize, Serialize};

use crate::cluster::{self, Guest};
use crate::seeds;
use crate::storage::{self, Storage, Volume};
use crate::vm::Config;

/// How Ubuntu names its 24.04 cloud image, in its daily builds and in its releases.
const UBUNTU: [&str; 2] = ["noble-server-cloudimg-amd64", "ubuntu-24.04-server-cloudimg-amd64"];
const UBUNTU_URL: &str =
    "https://cloud-images.ubuntu.com/noble/current/noble-server-cloudimg-amd64.img";
const LIFETIME: Duration = Duration::from_secs(60);

#[derive(Deserialize, Serialize)]
pub struct Source {
    pub volume: String,
    /// A template's firmware, where it is not the default.
    pub bios: Option<String>,
}

/// Newest first. An OVA is a whole appliance and no disk, and Proxmox runs on amd64.
fn files(api: &Api, node: &str, storages: &[Storage]) -> Result<Vec<Volume>> {
    let mut files = Vec::new();
    for storage in storages.iter().filter(|it| it.holds("import")) {
        files.extend(storage::content(api, node, &storage.name, "import")?);
    }
    files.retain(|file| [".qcow2", ".raw", ".vmdk"].iter().any(|end| file.volid.ends_with(end)));
    files.retain(|file| !["arm64", "aarch64"].iter().any(|arch| file.volid.contains(arch)));
    files.sort_by_key(|file| std::cmp::Reverse(file.ctime));
    Ok(files)
}

/// Proxmox copies a VM's disk only on that VM's node.
fn templates(api: &Api, node: &str) -> Result<Vec<Guest>> {
    let mut guests = cluster::guests(api)?;
    guests.retain(|guest| guest.is_template() && guest.node == node);
    Ok(guests)
}

pub fn all(api: &Api, node: &str) -> Result<Vec<Image>> {
    let files = files(api, node, &storage::of_node(api, node)?)?;
    let files = files.into_iter().map(|file| Image::new(file.volid, ""));
    let templates = templates(api, node)?.into_iter();
    Ok(files
        .chain(templates.map(|it| Image::new(it.vmid, format!("Template {}", it.name))))
        .collect())
}

fn of_template(api: &Api, node: &str, image: &str) -> Result<Source> {
    let mut named = templates(api, node)?;
    named.retain(|it| it.name == image || it.vmid.to_string() == image);
    let [template] = &named[..] else {
        let problem =
            if named.is_empty() { "no image or template" } else { "several templates called" };
        return Err(Error::invalid(format!(
            "the node {node} has {problem} {image:?}; give a volume such as \
             local:import/debian-12.qcow2, or the VMID of a template on that node"
        )));
    };
    let config = Config::read(api, node, template.vmid)?;
    let found =
        config.as_ref().and_then(|config| Some((config.boot_volume()?, config.get("bios"))));
    let (volume, bios) =
        found.ok_or_else(|| Error::invalid(format!("the template {image} has no disk")))?;
    Ok(Source { volume: volume.to_owned(), bios: bios.map(Into::into) })
}

/// Checks the request's storages too, so that no VM is made for a create that cannot succeed.
pub fn source(api: &Api, node: &str, request: &CreateRequest) -> Result<Source> {
    let (image, disks) = (request.image.as_deref(), request.required_setting("storage")?);
    cache::remember(&format!("source/{node}/{disks}/{image:?}"), LIFETIME, || {
        let storages = storage::of_node(api, node)?;
        storage::require(&storages, "the setting storage", disks, "images")?;
        storage::require(&storages, "the connection's isoStorage", &seeds::storage()?, "iso")?;
        let file = files(api, node, &storages)?.into_iter().find(|file| {
            let name = text::last_segment(&file.volid);
            match image {
                Some(image) => image == file.volid || image == name,
                None => UBUNTU.iter().any(|start| name.starts_with(start)),
            }
        });
        match (file, image) {
            (Some(file), _) => Ok(Source { volume: file.volid, bios: None }),
            (None, Some(image)) => of_template(api, node, image),
            (None, None) => Err(Error::invalid(format!(
                "the node {node} has no image of Ubuntu 24.04; allow the content type import on a \
                 storage such as local, and run there: pvesh create /nodes/{node}/storage/local/download-url \
                 --content import --filename {}.qcow2 --url {UBUNTU_URL}",
                UBUNTU[0]
            ))),
        }
    })
}
