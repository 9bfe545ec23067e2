//! What `install` and `push` share: signatures beside files, and the way to a registry.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use geass_app::Result;
use geass_host::Signature;
use geass_host::registry::{Login, Reference};
use geass_host::transport::HttpTransport;

use crate::{input, output};

const MAX_SIGNATURE_FILE_BYTES: u64 = 4096;

#[derive(clap::Args)]
pub struct Source {
    /// The driver's detached signature [default: FILE.sig, if there is one]
    #[arg(long, value_name = "PATH")]
    signature: Option<PathBuf>,
    /// PEM certificates to trust for the registry, beside the system's
    #[arg(long, value_name = "PATH")]
    ca_bundle: Option<PathBuf>,
}

impl Source {
    /// The signature that was named, or else the one beside `component`.
    pub fn signature(&self, component: Option<&Path>) -> Result<Option<Signature>> {
        let beside =
            component.map(|path| path.with_added_extension("sig")).filter(|path| path.exists());
        let Some(path) = self.signature.clone().or(beside) else { return Ok(None) };
        let unusable = |why: String| input::unusable("the signature", &path, why);
        let mut bytes = Vec::new();
        let read = File::open(&path)
            .and_then(|file| file.take(MAX_SIGNATURE_FILE_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| unusable(error.to_string()))?;
        Signature::parse(&bytes).map(Some).map_err(|error| unusable(error.message))
    }

    pub fn transport(&self) -> Result<HttpTransport> {
        let bundle = self.ca_bundle.as_deref().map(input::read_ca_bundle).transpose()?;
        Ok(HttpTransport::new(bundle.as_deref())?)
    }
}

/// A public driver needs no login, so a broken Docker set-up is only a warning.
pub fn docker_login(reference: &Reference) -> Option<Login> {
    Login::from_docker(reference.registry()).inspect_err(|error| output::warn(error)).ok()?
}
