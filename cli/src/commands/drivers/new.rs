use std::path::Path;

use geass_app::catalogue;
use geass_app::{Error, Result};
use geass_model::Name;
use serde_json::json;

use crate::context::Context;
use crate::project::{self, Language};
use crate::{dry_run, output};

/// Start a driver: a project with a working example, its simulation and tests
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers new acme
  geass drivers new acme --lang python")]
#[command(arg = crate::dry_run::flag())]
pub struct New {
    /// The driver's id, and the folder to write
    name: Name,
    /// The language of the driver
    #[arg(long, value_name = "LANGUAGE", default_value = "rust", ignore_case = true)]
    lang: Language,
}

impl New {
    pub fn run(self, context: &Context) -> Result<()> {
        let name = self.name.as_str();
        if catalogue::built_in()?.find(name).is_ok() {
            return Err(Error::conflict(format!(
                "{name} is a built-in driver; choose another name, such as my-{name}"
            )));
        }
        project::create(Path::new(name), &self.name, self.lang, &context.changes)?;
        if context.changes.is_dry_run() {
            let preview = context.changes.preview();
            return context.output.show(&preview, || dry_run::describe(&preview));
        }
        output::note(format!("Wrote a working driver. Next: cd {name} && geass conformance"));
        context
            .output
            .show(&json!({ "path": name, "id": name, "language": self.lang }), || name.to_owned())
    }
}
