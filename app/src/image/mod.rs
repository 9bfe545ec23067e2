//! The operator's container image, made from a Linux program with no container engine.

mod archive;
mod root;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use geass_host::registry::{self, Reference};
use geass_host::transport::HttpTransport;
use geass_model::Arch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::archive::Image;
use crate::drivers::login;
use crate::{App, Error, Kind, Operation, Result};

/// Writes the image as an archive, pushes it, or both.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Build {
    /// A `geass` for Linux.
    pub binary: PathBuf,
    pub file: Option<PathBuf>,
    /// The image's name in the archive, with its tag.
    pub name: String,
    /// A reference with a tag.
    pub push: Option<String>,
    /// PEM certificates to trust for the registry.
    pub ca_bundle: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Built {
    /// As a Deployment gives it.
    pub image: String,
    /// Of the manifest.
    pub digest: String,
    pub architecture: Arch,
    pub file: Option<PathBuf>,
}

fn failed(error: std::io::Error) -> Error {
    Error::new(Kind::System, format!("cannot write the image: {error}"))
}

fn build(binary: &Path) -> Result<(Image, Arch)> {
    let unusable = |why| Error::invalid(format!("cannot use {}: {why}", binary.display()));
    let root = root::Root::of(binary).map_err(unusable)?;
    Ok((Image::new(&root).map_err(failed)?, root.architecture))
}

/// An archive for a server to import.
pub(crate) struct Packed {
    /// It changes with the content, and leads to no registry.
    pub name: String,
    pub arch: Arch,
    pub archive: Arc<[u8]>,
}

impl Packed {
    pub fn of(binary: &Path) -> Result<Self> {
        let (image, arch) = build(binary)?;
        let digest = registry::digest(&image.manifest).replace("sha256:", "");
        let name = format!("localhost/geass:{digest:.12}");
        Ok(Self { archive: image.write(&name, Vec::new()).map_err(failed)?.into(), name, arch })
    }
}

impl Operation for Build {
    type Response = Built;

    async fn run(self, app: &App) -> Result<Built> {
        let name = archive::full_name(&self.name)?;
        let target = self.push.as_deref().map(str::parse::<Reference>).transpose()?;
        let (image, architecture) = build(&self.binary)?;
        if let Some(path) = &self.file {
            image.save(&name, path).map_err(failed)?;
        }
        let mut pushed = None;
        if let Some(reference) = &target {
            let (transport, login) =
                (HttpTransport::new(self.ca_bundle.as_deref())?, login(app, reference));
            let blobs = [&image.config[..], &image.layer];
            pushed = Some(
                registry::publish(&transport, reference, login.as_ref(), &image.manifest, &blobs)
                    .await?,
            );
        }
        Ok(Built {
            image: pushed.map_or(self.name, |it| it.to_string()),
            digest: registry::digest(&image.manifest),
            architecture,
            file: self.file,
        })
    }
}
