use std::path::PathBuf;

use geass_app::Result;
use serde_json::json;

use crate::context::Context;
use crate::project::{Built, Project};

/// Build a project's driver, and print the path of its file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers build
  geass drivers build ./acme -o json")]
pub struct Build {
    /// A folder that `geass drivers new` wrote
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

impl Build {
    pub fn run(self, context: &Context) -> Result<()> {
        let Built { path, file } = Project::open(&self.folder)?.build()?;
        let path = path.display().to_string();
        let data = json!({ "path": path, "id": file.manifest().id, "digest": file.digest() });
        context.output.show(&data, || path)
    }
}
