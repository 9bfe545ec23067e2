//! The flags that read a vendor's own variables and files.

use std::path::PathBuf;

use geass_app::connections::Settings;
use geass_app::connections::import::{Import, MAX_FILE_BYTES};
use geass_app::store::SavedConnection;
use geass_app::{Error, Result};
use geass_model::Name;

use crate::context::Context;
use crate::input;

#[derive(clap::Args)]
#[group(id = "import")]
pub struct Flags {
    /// Use what the vendor's own tool would: its variables, or else its files
    #[arg(long, conflicts_with = "from_file")]
    from_env: bool,
    /// Read a file of the vendor's, or a .env file; - is standard input
    #[arg(long, value_name = "PATH")]
    from_file: Option<PathBuf>,
    /// The profile or context in the vendor's files [default: the active one]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

impl Flags {
    pub fn is_empty(&self) -> bool {
        !self.from_env && self.from_file.is_none() && self.profile.is_none()
    }

    /// Adds to `settings` what the other flags did not give.
    pub fn fill(
        &self,
        context: &Context,
        provider: &str,
        existing: Option<(&Name, &SavedConnection)>,
        settings: &mut Settings,
    ) -> Result<()> {
        let path = self.from_file.as_deref();
        let text = path.map(|path| {
            input::read_text(path, MAX_FILE_BYTES).map_err(|why| {
                match input::is_like_a_path(path) {
                    true => input::unusable("--from-file", path, why),
                    false => {
                        Error::invalid(format!("cannot use --from-file: {why}; give a file's path"))
                    }
                }
            })
        });
        let text = text.transpose()?;
        let file = path.zip(text.as_deref());
        Import { file, profile: self.profile.as_deref(), existing }
            .fill(context, provider, settings)
    }
}
