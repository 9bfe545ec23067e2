//! Storages, and uploads to them. An ISO belongs to no VM, and stays when the VM goes.

use serde_json::{Value, json};

use super::api::{Error, Reply, data};
use super::iso::{Seed, read_seed};
use super::tasks::Work;
use super::{Proxmox, REGION, access};
use crate::framework::{Bill, Invalid, LONG_AGO, Request, SECOND, World};

const COPY_TIME: u64 = 300;

/// Name, type, content types, and whether all nodes share it.
const STORAGES: [(&str, &str, &str, bool); 5] = [
    ("local", "dir", "iso,vztmpl,backup,import", false),
    ("local-lvm", "lvmthin", "images,rootdir", false),
    ("tank", "zfspool", "images,rootdir", false),
    ("nas", "nfs", "iso", true),
    ("private", "dir", "iso,images", false),
];

pub const UBUNTU: &str = "local:import/noble-server-cloudimg-amd64.qcow2";
pub const DEBIAN: &str = "local:import/debian-12-generic-amd64.qcow2";
/// What each node has, and the size of a disk made from it.
pub const IMPORTS: [(&str, &str); 5] = [
    ("local:import/appliance.ova", ""),
    (DEBIAN, "3G"),
    ("local:import/jammy-server-cloudimg-amd64.qcow2", "2252M"),
    ("local:import/noble-server-cloudimg-arm64.qcow2", "3584M"),
    (UBUNTU, "3584M"),
];

pub struct Iso {
    /// Empty on a shared storage.
    node: &'static str,
    pub volid: String,
    pub seed: Option<Seed>,
    /// That of the last VM that had it in a drive.
    pub cluster: String,
    created_at: u64,
}

impl Iso {
    pub fn new(node: &'static str, volid: String, seed: Option<Seed>, created_at: u64) -> Iso {
        let is_shared = STORAGES.iter().any(|it| it.3 && volid.starts_with(&format!("{}:", it.0)));
        let node = if is_shared { "" } else { node };
        Iso { node, volid, seed, cluster: String::new(), created_at }
    }

    pub fn foreign(world: &mut World, file: &str) -> Iso {
        let iso = Iso::new(REGION, format!("local:iso/{file}"), None, LONG_AGO);
        world.foreign.add(&iso.ledger_id());
        iso
    }

    pub fn is(&self, node: &str, volid: &str) -> bool {
        self.volid == volid && self.is_on(node)
    }

    fn is_on(&self, node: &str) -> bool {
        self.node.is_empty() || self.node == node
    }

    pub fn ledger_id(&self) -> String {
        format!("iso/{}/{}", self.node, self.volid)
    }

    pub fn bill(&self) -> Bill {
        let name = self.seed.as_ref().and_then(|seed| seed.value("local-hostname"));
        Bill::new("disk", &self.volid, name.unwrap_or_default(), &self.cluster)
    }
}

/// Fails unless the storage exists, takes that content, and the token has the privilege on it.
pub fn check(world: &World, name: &str, kind: &str, privilege: &str) -> Result<(), Error> {
    access::check(world, &format!("/storage/{name}"), privilege)?;
    match STORAGES.iter().find(|it| it.0 == name) {
        None => Err(format!("storage '{name}' does not exist").into()),
        Some(storage) if storage.2.split(',').any(|it| it == kind) => Ok(()),
        Some(_) => Err(format!("storage '{name}' does not support content-type '{kind}'").into()),
    }
}

pub fn list(world: &World, request: &Request) -> Reply {
    request.only_params("")?;
    let seen = STORAGES
        .iter()
        .filter(|it| access::may(world, &format!("/storage/{}", it.0), "Datastore.Audit"));
    let show = |(name, kind, content, shared): &(&str, &str, &str, bool)| {
        json!({
            "storage": name, "type": kind, "content": content, "shared": u8::from(*shared),
            "active": 1, "enabled": 1, "total": 1u64 << 46, "used": 0, "avail": 1u64 << 46,
        })
    };
    data(seen.map(show).collect::<Value>())
}

fn split<'a>(bytes: &'a [u8], at: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let place = bytes.windows(at.len()).position(|run| run == at)?;
    Some((&bytes[..place], &bytes[place + at.len()..]))
}

/// The content type, the file's name and the file. The file must be the last part.
fn read_multipart(request: &Request) -> Option<(&str, &str, &[u8])> {
    let boundary =
        request.header("content-type")?.strip_prefix("multipart/form-data; boundary=")?;
    let delimiter = format!("\r\n--{boundary}");
    let (mut rest, mut kind) = (request.body.strip_prefix(&delimiter.as_bytes()[2..])?, None);
    loop {
        let (head, after_head) = split(rest.strip_prefix(b"\r\n")?, b"\r\n\r\n")?;
        let (content, after_content) = split(after_head, delimiter.as_bytes())?;
        let disposition = str::from_utf8(head).ok()?.lines().next()?;
        match disposition.strip_prefix("Content-Disposition: form-data; name=")? {
            "\"content\"" => kind = str::from_utf8(content).ok(),
            named => {
                let file = named.strip_prefix("\"filename\"; filename=\"")?.strip_suffix('"')?;
                return after_content.starts_with(b"--").then_some((kind?, file, content));
            }
        }
        rest = after_content;
    }
}

impl Proxmox {
    pub fn content(&self, world: &World, request: &Request, node: &str, storage: &str) -> Reply {
        request.only_params("content")?;
        let kind = request.param("content").unwrap_or("iso");
        check(world, storage, kind, "Datastore.Audit")?;
        let isos =
            self.isos.iter().filter(|iso| iso.is_on(node)).map(|iso| (&*iso.volid, iso.created_at));
        let imports = IMPORTS.iter().filter(|it| it.0 != UBUNTU || !world.has_quirk("no-image"));
        let all = isos.chain(imports.map(|(volid, _)| (*volid, LONG_AGO)));
        let folder = format!("{storage}:{kind}/");
        let show = |(volid, created_at): (&str, u64)| {
            let format = volid.rsplit('.').next();
            json!({"volid": volid, "content": kind, "format": format, "size": 65536, "ctime": created_at / SECOND})
        };
        data(all.filter(|(volid, _)| volid.starts_with(&folder)).map(show).collect::<Value>())
    }

    pub fn upload(
        &mut self,
        world: &mut World,
        request: &Request,
        node: &'static str,
        storage: &str,
    ) -> Reply {
        let unreadable = || Error::NotImplemented("upload failed".into());
        let (kind, file, content) = read_multipart(request).ok_or_else(unreadable)?;
        Invalid::unless(kind == "iso", "content", "upload content type is not allowed")?;
        check(world, storage, kind, "Datastore.AllocateTemplate")?;
        Invalid::unless(file.len() <= 255, "filename", "value may only be 255 characters long")?;
        let file = file.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c), "_");
        Invalid::unless(
            file.ends_with(".iso") && !file.contains(".."),
            "filename",
            "wrong file extension",
        )?;
        let (volid, seed) = (format!("{storage}:iso/{file}"), read_seed(content));
        world.hazard_if(
            seed.as_ref().and_then(|seed| seed.value("instance-id")).is_none(),
            "An ISO was uploaded in which cloud-init finds no seed with an instance-id.",
        );
        // The task runs on the node that took the request, whichever node the file is for.
        self.tasks.start(
            world,
            (REGION, "imgcopy", ""),
            COPY_TIME,
            Work::Store { node, volid, seed },
        )
    }

    pub fn store(&mut self, world: &mut World, iso: Iso) {
        world.foreign.touch(&iso.ledger_id());
        self.isos.retain(|old| old.ledger_id() != iso.ledger_id());
        self.isos.push(iso);
    }

    pub fn delete_file(
        &mut self,
        world: &mut World,
        node: &'static str,
        storage: &str,
        volume: &str,
    ) -> Reply {
        check(world, storage, "iso", "Datastore.Allocate")?;
        let name = volume.strip_prefix(&format!("{storage}:")).unwrap_or(volume);
        Invalid::unless(name.starts_with("iso/"), "volume", "unable to parse volume ID")?;
        let work = Work::DeleteFile(format!("{storage}:{name}"));
        self.tasks.start(world, (node, "imgdel", storage), COPY_TIME, work)
    }

    pub fn drop_file(&mut self, world: &mut World, node: &str, volid: &str) {
        for iso in self.isos.extract_if(.., |iso| iso.is(node, volid)) {
            world.foreign.remove(&iso.ledger_id());
        }
    }
}
