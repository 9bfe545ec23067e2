//! What `install` and `push` read: a component, with the signature beside it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use geass_app::drivers::{Component, Package, Pull};
use geass_app::{Error, Result};
use geass_host::registry::Reference;
use geass_host::{DriverFile, Signature};

use crate::context::Context;
use crate::input;

#[derive(clap::Args)]
pub struct Source {
    /// The driver's detached signature or cosign bundle [default: FILE.sig, or else FILE.sigstore.json]
    #[arg(long, value_name = "PATH")]
    signature: Option<PathBuf>,
    /// PEM certificates to trust for the registry, beside the system's
    #[arg(long, value_name = "PATH")]
    ca_bundle: Option<PathBuf>,
}

impl Source {
    pub async fn fetch(&self, context: &Context, given: String) -> Result<Package> {
        let path = Path::new(&given);
        if path.exists() || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("wasm")) {
            return self.read(path);
        }
        given
            .parse::<Reference>()
            .map_err(|why| Error::invalid(format!("there is no file {given:?}, and {why}")))?;
        let pulled = context.run(Pull { reference: given, ca_bundle: self.ca_bundle()? }).await?;
        Ok(Package { signature: self.signature(None)?.or(pulled.signature), ..pulled })
    }

    pub fn read(&self, path: &Path) -> Result<Package> {
        let source =
            std::path::absolute(path).unwrap_or_else(|_| path.into()).display().to_string();
        let component = Component(DriverFile::read(path)?);
        Ok(Package { component, signature: self.signature(Some(path))?, source })
    }

    pub fn ca_bundle(&self) -> Result<Option<String>> {
        input::read_ca_bundle(self.ca_bundle.as_deref())
    }

    /// The signature that was named, or else the one beside `component`.
    fn signature(&self, component: Option<&Path>) -> Result<Option<String>> {
        let beside = component.and_then(Signature::file_beside);
        let Some(path) = self.signature.clone().or(beside) else { return Ok(None) };
        let unusable = |why: String| input::unusable("the signature", &path, why);
        let mut bytes = Vec::new();
        let read = File::open(&path)
            .and_then(|file| file.take(Signature::MAX_FILE_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| unusable(error.to_string()))?;
        Signature::parse(&bytes)
            .map(|it| Some(it.to_base64()))
            .map_err(|error| unusable(error.message))
    }
}
