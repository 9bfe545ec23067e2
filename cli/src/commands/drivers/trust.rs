use std::path::PathBuf;

use geass_app::Result;
use geass_host::TrustedKey;
use geass_model::Name;
use serde_json::json;

use crate::context::Context;
use crate::{input, output};

/// Add, remove or list the keys that may sign drivers
///
/// Once there is a key, a driver that none of them signed is neither installed nor run. Built-in
/// drivers are part of Geass itself.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  geass drivers trust ./author.pub
  geass drivers trust
  geass drivers trust --remove 3f1a9c07b2e4d856")]
pub struct Trust {
    /// An ECDSA P-256 public key to add, as PEM
    #[arg(conflicts_with = "remove")]
    key: Option<PathBuf>,
    /// Stop trusting the key with this id
    #[arg(long, value_name = "ID")]
    remove: Option<Name>,
}

impl Trust {
    pub fn run(self, context: &Context) -> Result<()> {
        let drivers = context.home()?.drivers();
        if let Some(path) = &self.key {
            let (key, pem) = input::read_trusted_key("the key", path)?;
            drivers.trust(&key, &pem)?;
        }
        self.remove.iter().try_for_each(|id| drivers.distrust(id))?;
        drivers.ids()?.iter().filter_map(|id| drivers.load(id).err()).for_each(output::warn);

        let ids: Vec<String> = drivers.trusted_keys()?.iter().map(TrustedKey::id).collect();
        if ids.is_empty() {
            output::note("No key is trusted, so signatures are not checked.");
        }
        let data: Vec<_> = ids.iter().map(|id| json!({ "id": id })).collect();
        context
            .output
            .show(&data, || output::table(["TRUSTED KEY"], ids.iter().map(|id| [id.clone()])))
    }
}
