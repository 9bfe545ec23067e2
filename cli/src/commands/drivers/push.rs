use std::path::PathBuf;

use geass_app::Result;
use geass_host::DriverFile;
use geass_host::registry::{self, Reference};
use serde_json::json;

use super::source::{Source, docker_login};
use crate::context::Context;
use crate::output;

/// Publish a driver in an OCI registry, with Docker's stored login
///
/// It prints the reference with its digest.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers push ./acme.wasm registry.example.com/drivers/acme:1.0.0")]
pub struct Push {
    /// The component
    file: PathBuf,
    /// Where to: REGISTRY/REPOSITORY:TAG
    reference: Reference,
    #[command(flatten)]
    source: Source,
}

impl Push {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (file, signature) =
            (DriverFile::read(&self.file)?, self.source.signature(Some(&self.file))?);
        let (transport, login) = (self.source.transport()?, docker_login(&self.reference));
        output::note(format!(
            "Pushing {}, {}.",
            file.manifest().id,
            if signature.is_some() { "with its signature" } else { "unsigned" }
        ));
        let pinned =
            registry::push(&transport, &self.reference, login.as_ref(), &file, signature.as_ref())
                .await?;
        let data = json!({ "reference": pinned.to_string(), "digest": file.digest(), "signed": signature.is_some() });
        context.output.show(&data, || pinned.to_string())
    }
}
